//! `warpline check` and `warpline convert`.

use serde_json::Value;

use crate::harness::{Outcome, Process, assert_has, warpline};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

/// Runs in a folder that holds these files.
fn run(files: &[(&str, &str)], args: &[&str]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    Process::spawn(warpline(args).current_dir(folder.path())).finish()
}

#[test]
fn a_valid_file_prints_its_tree_with_shares() {
    let checked = run(&[], &["check", &format!("{EXAMPLES}/two-teams.toml")]);
    assert_eq!((checked.code, checked.stderr.as_str()), (Some(0), ""));
    let prod = checked.stdout.lines().find(|line| line.starts_with("root.prod")).unwrap();
    assert_has(prod, "12G, 6 vcores");

    let folder = format!("{EXAMPLES}/hadoop-capacity");
    let sized = run(&[], &["check", &folder, "--memory", "64G", "--vcores", "16", "--json"]);
    let verdict: Value = serde_json::from_str(&sized.stdout).unwrap();
    assert_eq!(
        (&verdict["policy"], &verdict["queues"][1]["share"]),
        (&"capacity".into(), &"40G, 10 vcores".into())
    );
}

#[test]
fn errors_exit_with_1_and_warnings_only_when_strict() {
    let file = [(
        "fair.xml",
        "<allocations><queue name=\"a\">\n<weight>-1</weight>\n<maxResource/></queue></allocations>",
    )];
    let refused = run(&file, &["check", "fair.xml"]);
    assert_eq!((refused.code, refused.stdout.as_str()), (Some(1), ""));
    assert_has(
        &refused.stderr,
        "fair.xml:2: error: weight: -1 is negative\nfair.xml:3: warning: maxResource:",
    );
    let verdict: Value =
        serde_json::from_str(&run(&file, &["check", "fair.xml", "--json"]).stdout).unwrap();
    assert_eq!((&verdict["valid"], &verdict["diagnostics"][0]["line"]), (&false.into(), &2.into()));

    let misspelt = [("warpline.toml", "polcy = \"fifo\"")];
    assert_eq!(run(&misspelt, &["check", "."]).code, Some(0));
    assert_eq!(run(&misspelt, &["check", ".", "--strict"]).code, Some(1));
    assert_has(&run(&[], &["check", "gone.toml"]).stderr, "gone.toml: error: no such file");
}

#[test]
fn a_converted_folder_checks_the_same_and_nothing_is_overwritten() {
    for example in ["hadoop-fair", "hadoop-capacity"] {
        let folder = format!("{EXAMPLES}/{example}");
        let toml = run(&[], &["convert", &folder]).stdout;
        assert_eq!(
            run(&[("w.toml", &toml)], &["check", "w.toml"]).stdout,
            run(&[], &["check", &folder]).stdout
        );
        assert_has(
            &run(&[("w.toml", "")], &["convert", &folder, "-o", "w.toml"]).stderr,
            "cannot write w.toml",
        );
    }
}
