//! The files that travel with a job: its lines and its script.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use warpline_node::raw;

/// A request has 16 MiB, with its environment.
const MAX_BYTES: u64 = 15 << 20;

/// A mark of byte order decides the encoding. Without one, the bytes stay as they are.
fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read = || {
        let source: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        text.take(MAX_BYTES + 1).read_to_end(&mut bytes)
    };
    let length = read().with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        length as u64 <= MAX_BYTES,
        "{} is larger than {} MiB",
        path.display(),
        MAX_BYTES >> 20
    );
    Ok(bytes)
}

pub(super) fn script(path: &Path) -> Result<String> {
    let bytes = read(path)?;
    let name = path.display();
    ensure!(!bytes.contains(&0), "{name} is not a script; give a program after --");
    ensure!(!bytes.trim_ascii().is_empty(), "{name} is empty");
    Ok(raw::escape(std::ffi::OsStr::from_bytes(&bytes)))
}

pub(super) fn lines(path: &Path) -> Result<Vec<String>> {
    lines_in(&read(path)?).with_context(|| format!("cannot take the lines of {}", path.display()))
}

/// Each without the space around it. A tab at either end stays, since it marks an empty column.
fn lines_in(bytes: &[u8]) -> Result<Vec<String>> {
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let text = text.split('\0').next().unwrap_or_default();
    if text.len() < bytes.len() {
        let line = text.replace("\r\n", "\n").matches(['\r', '\n']).count() + 1;
        bail!("line {line} is not UTF-8 text; save the file as UTF-8");
    }
    // Files that were joined with `cat` keep their marks of byte order.
    let is_space = |c: char| c != '\t' && (c.is_whitespace() || matches!(c, '\u{feff}' | '\u{1a}'));
    let lines = text.split(['\r', '\n']).map(|line| line.trim_matches(is_space));
    let mut lines = Vec::from_iter(lines.filter(|line| !line.trim().is_empty()).map(String::from));
    // A spreadsheet saves an empty row as its separators.
    for separator in [',', ';'] {
        let is_empty_row = |line: &String| line.chars().all(|c| c == separator);
        if lines.iter().all(|line| line.contains(separator)) {
            lines.retain(|line| !is_empty_row(line));
        }
    }
    ensure!(!lines.is_empty(), "all of them are blank");
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_of(bytes: &[u8]) -> Result<Vec<String>> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, bytes)?;
        lines(file.path())
    }

    #[test]
    fn a_file_gives_the_same_lines_however_it_was_saved() {
        let wide = "\u{feff}é $(x)\r\n\tb\r\n".encode_utf16().flat_map(u16::to_le_bytes);
        for bytes in [
            "é $(x)\n\tb".as_bytes(),
            "\u{feff}é $(x) \r\n\r\n \t \r\n\u{feff}\tb\u{a0}\r\n\u{1a}".as_bytes(),
            "\r  é $(x)\r\tb\r".as_bytes(),
            &Vec::from_iter(wide),
        ] {
            assert_eq!(lines_of(bytes).unwrap(), ["é $(x)", "\tb"]);
        }
        assert_eq!(lines_of(b"a,,1\n,,\n,b,\n").unwrap(), ["a,,1", ",b,"]);
        assert_eq!(lines_of(b"a\n,\n;").unwrap(), ["a", ",", ";"]);
    }

    #[test]
    fn what_cannot_be_read_for_sure_is_refused_with_its_line() {
        for (bytes, cause) in [
            (&b"a\r\n\r\ncaf\xe9\n"[..], "line 3 is not"),
            (b"a\0b\0", "line 1"),
            (b" \n", "blank"),
        ] {
            assert!(format!("{:#}", lines_of(bytes).unwrap_err()).contains(cause));
        }
    }
}
