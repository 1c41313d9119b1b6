//! Keeps the reference in `docs/cli.md` equal to what the parser accepts.

use std::fmt::Write;
use std::{env, fs};

use clap::{Arg, Command, CommandFactory};

use crate::Cli;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/cli.md");
const MARKER: &str =
    "<!-- Generated below: UPDATE_DOCS=1 cargo test -p warpline-cli reference -->\n";

fn describe(command: &Command, path: &str, page: &mut String) {
    for command in command
        .get_subcommands()
        .filter(|command| !command.is_hide_set() && command.get_name() != "help")
    {
        let path = format!("{path} {}", command.get_name());
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        writeln!(page, "\n### `{path}`\n\n{about}.").unwrap();
        table(command.get_arguments().filter(|arg| !arg.is_global_set()), page);
        describe(command, &path, page);
    }
}

fn table<'a>(args: impl Iterator<Item = &'a Arg>, page: &mut String) {
    let shown = args
        .filter(|arg| !arg.is_hide_set() && !["help", "version"].contains(&arg.get_id().as_str()));
    let rows: String = shown.map(row).collect();
    if !rows.is_empty() {
        write!(page, "\n| Argument | Meaning |\n|---|---|\n{rows}").unwrap();
    }
}

fn row(arg: &Arg) -> String {
    let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let mut meaning = arg.get_help().map(ToString::to_string).unwrap_or_default();
    if arg.get_action().takes_values() {
        let choices: Vec<String> =
            arg.get_possible_values().iter().map(|value| value.get_name().into()).collect();
        if !choices.is_empty() {
            write!(meaning, ": {}", choices.join(", ")).unwrap();
        }
        if let [default] = arg.get_default_values() {
            write!(meaning, " [default: {}]", default.display()).unwrap();
        }
    }
    if let Some(variable) = arg.get_env() {
        write!(meaning, "; or set `{}`", variable.display()).unwrap();
    }
    format!(
        "| `{short}{}` | {} |\n",
        arg.to_string().replace('|', "\\|"),
        meaning.replace('|', "\\|")
    )
}

#[test]
fn the_reference_is_current() {
    let mut cli = Cli::command();
    cli.build();
    let written = fs::read_to_string(PAGE).unwrap();
    let mut page =
        format!("{}{MARKER}", written.split_once(MARKER).expect("the page has its marker").0);
    page.push_str("\nEvery command takes these, before or after its name.\n");
    table(cli.get_arguments(), &mut page);
    describe(&cli, "warpline", &mut page);
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, page).unwrap();
    } else {
        assert!(written == page, "docs/cli.md is out of date: {MARKER}");
    }
}
