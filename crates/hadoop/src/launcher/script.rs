//! Gets a run's command and environment past a NodeManager unchanged, and unseen.
//!
//! A NodeManager pastes both into a shell script between double quotes, rewrites `{{`, `}}` and `<LOG_DIR>`
//! in them, and copies that script to the container's logs. So we write the script ourselves, and send it
//! among the container's credentials, which the node only puts in a private file.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use warpline_node::{Inheritance, LIMITS, UNLIMITED, UNREADABLE, raw, script};
use warpline_service::LaunchSpec;

/// The secret's alias, and the start of its line in the file of credentials.
pub(super) const ALIAS: &str = "warpline-script";
/// These describe the submitter's shell and machine.
const LEFT_BEHIND: [&str; 4] = ["HOSTNAME", "OLDPWD", "PWD", "SHLVL"];
/// Bash does not let a script set these.
const READ_ONLY: [&str; 5] = ["BASHOPTS", "EUID", "PPID", "SHELLOPTS", "UID"];
/// Calls `run`, with its output going through pipes.
const KEEPER: &str = include_str!("keeper.bash");

/// As [`Launch::outputs`](warpline_service::Launch::outputs) gives them.
type Outputs = ([Option<String>; 2], bool);

/// The container's command. The script ends with an `exit` of its own.
pub(super) fn command() -> String {
    let script =
        format!("grep -a ^{ALIAS}: '$HADOOP_TOKEN_FILE_LOCATION' | cut -d: -f2 | base64 -d");
    format!(
        "source <({script}) '<LOG_DIR>'; echo cannot read its command from its credentials >&2; exit 126"
    )
}

/// The script, as a line that `grep` can find in a binary file. A variable without a value is unset.
pub(super) fn secret(
    spec: &LaunchSpec,
    variables: &BTreeMap<String, Option<String>>,
    outputs: Outputs,
) -> Vec<u8> {
    let script = format!("run() {{\n{}}}\n{KEEPER}", body(spec, variables, outputs));
    format!("\n{ALIAS}:{}\n", BASE64_STANDARD.encode(script)).into()
}

fn body(
    spec: &LaunchSpec,
    variables: &BTreeMap<String, Option<String>>,
    outputs: Outputs,
) -> String {
    // The node's own, which would change the command's locale or pass this script on to jobs that it submits.
    let mut lines = vec![
        "unset HADOOP_TOKEN_FILE_LOCATION MALLOC_ARENA_MAX LANG LANGUAGE \"${!LC_@}\" TZ"
            .to_owned(),
    ];
    let mut words: Vec<_> = spec.commands.iter().map(|word| quote(word)).collect();
    if let (Some(text), Some(name)) = (&spec.texts.script, spec.commands.first()) {
        // In the container's own folder, which the node removes.
        let copy = format!("\"$PWD\"/script/{}", quote(script::file_name(name)));
        lines.push(format!(
            "warpline_copy={copy}; mkdir -pm 700 script && printf %s {} >\"$warpline_copy\" || exit 126",
            quote(text)
        ));
        let interpreter = script::interpreter(text).into_iter().map(quote);
        words.splice(..1, interpreter.chain(["\"$warpline_copy\"".into()]));
    }
    lines.extend(inherit(&spec.inheritance));
    lines.extend(redirect(outputs));
    let (plain, odd): (Vec<_>, Vec<_>) = (variables.iter())
        .filter(|(name, _)| !LEFT_BEHIND.contains(&name.as_str()))
        .partition(|(name, _)| is_exportable(name));
    // The command's first words are found while `PATH` is still the node's.
    lines.push("set --".into());
    if spec.inheritance.nice.is_some() || !odd.is_empty() {
        let nice = spec.inheritance.nice.map_or("0".into(), |nice| format!("{nice} - $(nice)"));
        lines.push(format!("step=$(({nice})); ((step > 0)) || step=0"));
        // `env` would take a program with `=` in its name for a variable.
        lines.push(format!(
            "((step + {} == 0)) || set -- \"$(type -P nice)\" -n $step --",
            odd.len()
        ));
    }
    if !odd.is_empty() {
        let pairs = odd
            .iter()
            .filter_map(|(name, value)| Some(quote(&format!("{name}={}", value.as_ref()?))));
        lines.push(format!(
            "set -- \"$(type -P env)\" -- {} \"$@\"",
            Vec::from_iter(pairs).join(" ")
        ));
    }
    if let Some(folder) = &spec.cwd {
        let remark = quote(&format!("warpline: this node has no folder {folder}; running in"));
        lines.push(format!("cd -- {} 2>/dev/null || echo {remark} \"$PWD\" >&2", quote(folder)));
    }
    lines.extend(plain.into_iter().map(|(name, value)| match value {
        // Bash would remark on a locale that this node lacks.
        Some(value) => format!("export {name}={} 2>/dev/null", quote(value)),
        None => format!("unset {name}"),
    }));
    lines.push(format!("exec -- \"$@\" {}\n", words.join(" ")));
    lines.join("\n")
}

/// The copiers are no children of the command, and outlast the signals that end it.
fn redirect((files, are_one): Outputs) -> Vec<String> {
    let copy = |(descriptor, path): (u8, Option<String>)| {
        let path = quote(&path?);
        Some(format!(
            "mkdir -p -- \"$(dirname -- {path})\" && : >{path} || exit 126
            exec {descriptor}> >(trap '' $signals; {{ tee -a -- {path} || : >\"$logs/unwritten\"; }} <&0 >&{descriptor} &); wait $!"
        ))
    };
    (1..).zip(files).filter_map(copy).chain(are_one.then(|| "exec 2>&1".into())).collect()
}

fn inherit(inheritance: &Inheritance) -> Vec<String> {
    let input = if inheritance.has_input { UNREADABLE } else { "/dev/null" };
    let mut lines = vec![format!("exec <{input}")];
    lines.extend(inheritance.umask.map(|mask| format!("umask {mask:03o}")));
    lines.extend(
        inheritance.ignored_signals.iter().map(|signal| format!("trap '' {signal} 2>/dev/null")),
    );
    lines.extend(LIMITS.iter().filter_map(|limit| {
        let (option, unit) = limit.ulimit;
        let soft = match *inheritance.limits.get(limit.name)? {
            UNLIMITED => "unlimited".into(),
            soft => (soft / unit).to_string(),
        };
        Some(format!("{{ ulimit -S -{option} {soft} || ulimit -S -{option} hard; }} 2>/dev/null"))
    }));
    lines
}

fn is_exportable(name: &str) -> bool {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_word && name.starts_with(|first: char| !first.is_ascii_digit()) && !READ_ONLY.contains(&name)
}

/// In ASCII, so that the node's locale cannot matter.
fn quote(text: &str) -> String {
    format!("$'{}'", raw::unescape(text).into_vec().escape_ascii())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use super::*;

    fn shell(script: &str) -> LaunchSpec {
        LaunchSpec { commands: ["sh", "-c", script].map(String::from).into(), ..Default::default() }
    }

    /// Returns the exit code and both outputs.
    fn run_as_a_node_would(spec: &LaunchSpec, variables: &[(&str, &str)]) -> (i32, String, String) {
        let logs = tempfile::tempdir().unwrap();
        let variables =
            variables.iter().map(|&(name, value)| (name.into(), Some(value.into()))).collect();
        let outputs = ([spec.output.clone(), spec.error.clone()], spec.inheritance.merges_output);
        let tokens = logs.path().join("tokens");
        fs::write(&tokens, [b"HDTS\0\0\x01\xff", &*secret(spec, &variables, outputs)].concat())
            .unwrap();
        let command = command().replace("<LOG_DIR>", logs.path().to_str().unwrap());
        let mut shell = Command::new("bash");
        shell.arg("-c").arg(format!("exec bash -c \"{command}\"")).process_group(0);
        shell.current_dir(&logs);
        let node =
            shell.env("HADOOP_TOKEN_FILE_LOCATION", tokens).env("LANG", "C").output().unwrap();
        assert_eq!(String::from_utf8_lossy(&node.stderr), "", "the node would log this");
        let read = |name| fs::read(logs.path().join(name)).unwrap().escape_ascii().to_string();
        (node.status.code().unwrap(), read("stdout"), read("stderr"))
    }

    #[test]
    fn arguments_and_variables_arrive_as_they_were_given() {
        let (odd, long) = ("it's \"$HOME\" `id` \\ {{X}} <LOG_DIR> é\0ff\n!", "x".repeat(100_000));
        let mut spec = shell(
            r#"printf '%s|' "$0" "$ODD" "${#LONG}" "$PWD" "$LANG$HADOOP_TOKEN_FILE_LOCATION"; exit 3"#,
        );
        spec.commands.push(odd.into());
        spec.cwd = Some("/".into());
        let outcome = run_as_a_node_would(&spec, &[("ODD", odd), ("LONG", &long)]);
        let odd = raw::unescape(odd).into_vec().escape_ascii().to_string();
        assert_eq!(outcome, (3, format!("{odd}|{odd}|100000|/||"), String::new()));

        spec.commands = ["printenv", "UID", "not; a name"].map(String::from).into();
        assert_eq!(run_as_a_node_would(&spec, &[("UID", "7"), ("not; a name", "1")]).1, r"7\n1\n");
    }

    #[test]
    fn a_script_travels_with_its_run_and_output_goes_to_files_as_well() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name).to_str().map(String::from);
        let mut spec = LaunchSpec::default();
        (spec.commands, spec.cwd) = (vec!["gone/a b.sh".into(), "it's".into()], Some("/".into()));
        spec.texts.script =
            Some("#!/bin/sh -u\necho \"${0##*/} $1\"; echo 2 >&2; echo 3; exit 4".into());
        (spec.output, spec.error) = (path("new/out"), path("err"));
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!(
            run_as_a_node_would(&spec, &[]),
            (4, r"a b.sh it\'s\n3\n".into(), r"2\n".into())
        );
        assert_eq!([read("new/out"), read("err")], ["a b.sh it's\n3\n", "2\n"]);

        (spec.error, spec.inheritance.merges_output) = (None, true);
        assert_eq!(run_as_a_node_would(&spec, &[]).2, "");
        assert_eq!(read("new/out"), "a b.sh it's\n2\n3\n");
        spec.output = path("err/below");
        assert_eq!(run_as_a_node_would(&spec, &[]).0, 126);
        (spec.output, spec.texts.script) = (Some("/dev/full".into()), Some("echo".into()));
        assert_eq!(run_as_a_node_would(&spec, &[]).0, 125);
    }

    #[test]
    fn a_missing_folder_and_a_missing_program_are_named() {
        let mut spec = LaunchSpec::default();
        (spec.commands, spec.cwd) =
            (vec!["no-such-program".into()], Some("/no/such/folder".into()));
        let (code, _, errors) = run_as_a_node_would(&spec, &[]);
        assert_eq!(code, 127);
        assert!(
            errors.contains("no folder /no/such/folder") && errors.contains("no-such-program"),
            "{errors}"
        );
    }

    #[test]
    fn output_survives_being_opened_again_and_a_signal_and_a_process_left_behind() {
        let script = "for i in 1 2 3; do echo $i > /dev/stdout; echo $i > /dev/stderr; done; sleep 600 & kill $$";
        assert_eq!(
            run_as_a_node_would(&shell(script), &[]),
            (143, r"1\n2\n3\n".into(), r"1\n2\n3\n".into())
        );
    }

    #[test]
    fn a_run_has_its_inheritance_and_three_descriptors() {
        let mut spec = shell(
            "umask; ulimit -n; ulimit -s; nice; kill -HUP $$; ls /proc/$$/fd; cat /dev/stdin || echo failed",
        );
        spec.inheritance = Inheritance {
            umask: Some(0o27),
            nice: Some(19),
            limits: [("nofile".into(), 99), ("stack".into(), 1 << 20)].into(),
            ignored_signals: vec![1],
            has_input: true,
            ..Inheritance::default()
        };
        assert_eq!(run_as_a_node_would(&spec, &[]).1, r"0027\n99\n1024\n19\n0\n1\n2\nfailed\n");
    }
}
