//! A script that travels with its job. It is given to its interpreter, since the folder of its copy may forbid programs.

/// The words that go before the script's path, as the kernel reads them from its first line; without one, a shell.
pub fn interpreter(text: &str) -> Vec<&str> {
    const BLANK: [char; 2] = [' ', '\t'];
    let line = text.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
    match line.trim_matches(BLANK) {
        "" => vec!["/bin/sh"],
        line => line.splitn(2, BLANK).map(|word| word.trim_matches(BLANK)).collect(),
    }
}

/// The name for a copy of the script that was submitted as `path`.
pub fn file_name(path: &str) -> &str {
    match path.rsplit('/').next() {
        None | Some("" | "." | "..") => "script",
        Some(name) => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_names_a_program_and_at_most_one_argument() {
        assert_eq!(interpreter("#! /usr/bin/env \t-S perl -w \nx"), ["/usr/bin/env", "-S perl -w"]);
        assert_eq!(interpreter("#!/bin/bash"), ["/bin/bash"]);
        assert_eq!(interpreter("echo\n#!/bin/bash"), ["/bin/sh"]);
        assert_eq!(["a/b.sh", "a/..", "/"].map(file_name), ["b.sh", "script", "script"]);
    }
}
