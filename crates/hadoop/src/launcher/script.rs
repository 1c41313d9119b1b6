//! Gets a run's command and environment past a NodeManager unchanged.
//!
//! A NodeManager pastes both into a shell script between double quotes, and rewrites `{{`, `}}` and `<LOG_DIR>`
//! in them. So we write the script ourselves, and send it in base64.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// Linux takes at most 128 KiB in one variable.
const PIECE_BYTES: usize = 48 << 10;
/// These describe the submitter's shell and machine.
const LEFT_BEHIND: [&str; 4] = ["HOSTNAME", "OLDPWD", "PWD", "SHLVL"];

/// Returns the container's command and its variables.
pub(super) fn wrap(
    command: &[String],
    variables: &BTreeMap<String, String>,
    folder: Option<&str>,
) -> (String, Vec<(String, String)>) {
    let mut script = String::from("unset \"${!WARPLINE_SCRIPT_@}\"\n");
    for (name, value) in variables.iter().filter(|(name, _)| is_exportable(name)) {
        // The shell keeps a few names, such as UID, to itself.
        script += &format!("export {name}={} 2>/dev/null\n", quote(value));
    }
    if let Some(folder) = folder {
        let remark = quote(&format!("warpline: this node has no folder {folder}; running in"));
        script += &format!("cd -- {} 2>/dev/null || echo {remark} \"$PWD\" >&2\n", quote(folder));
    }
    script += "exec --";
    command.iter().for_each(|word| script += &format!(" {}", quote(word)));

    let pieces = script.as_bytes().chunks(PIECE_BYTES).enumerate();
    let pieces: Vec<_> = pieces
        .map(|(number, piece)| (format!("WARPLINE_SCRIPT_{number}"), BASE64_STANDARD.encode(piece)))
        .collect();
    let names: Vec<_> = pieces.iter().map(|(name, _)| name.as_str()).collect();
    let reader = format!("source <(printenv {} | base64 -d)", names.join(" "));
    (format!("{reader} ><LOG_DIR>/stdout 2><LOG_DIR>/stderr"), pieces)
}

fn is_exportable(name: &str) -> bool {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_word
        && name.starts_with(|first: char| !first.is_ascii_digit())
        && !LEFT_BEHIND.contains(&name)
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;

    /// Returns the exit code and both outputs.
    fn run_as_a_node_would(
        command: &[&str],
        variables: &[(&str, &str)],
        folder: &str,
    ) -> (i32, String, String) {
        let logs = tempfile::tempdir().unwrap();
        let command: Vec<_> = command.iter().map(|&word| word.into()).collect();
        let variables =
            variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let (command, pieces) = wrap(&command, &variables, Some(folder));
        let command = command.replace("<LOG_DIR>", logs.path().to_str().unwrap());
        let mut shell = Command::new("bash");
        let status = shell
            .arg("-c")
            .arg(format!("exec bash -c \"{command}\""))
            .envs(pieces)
            .status()
            .unwrap();
        let read = |name| fs::read_to_string(logs.path().join(name)).unwrap();
        (status.code().unwrap(), read("stdout"), read("stderr"))
    }

    #[test]
    fn arguments_and_variables_arrive_as_they_were_given() {
        let odd = "it's \"$HOME\" `id` \\ {{X}} <LOG_DIR> é\n!";
        let long = "x".repeat(100_000);
        let variables = [("ODD", odd), ("LONG", &long), ("UID", "7"), ("not; a name", "1")];
        let show = r#"printf '%s|' "$0" "$ODD" "${#LONG}" "$PWD" "$WARPLINE_SCRIPT_0"; exit 3"#;
        let outcome = run_as_a_node_would(&["sh", "-c", show, odd], &variables, "/");
        assert_eq!(outcome, (3, format!("{odd}|{odd}|100000|/||"), String::new()));
    }

    #[test]
    fn a_missing_folder_and_a_missing_program_are_named() {
        let (code, _, errors) = run_as_a_node_would(&["no-such-program"], &[], "/no/such/folder");
        assert_eq!(code, 127);
        assert!(
            errors.contains("no folder /no/such/folder") && errors.contains("no-such-program"),
            "{errors}"
        );
    }
}
