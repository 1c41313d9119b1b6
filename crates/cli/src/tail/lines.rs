//! Holds back half a line until its end comes, so that the lines of different runs do not mix.

use std::io::{self, Read, Seek, Write};

use tempfile::SpooledTempFile;

/// More of one line waits in a temporary file, since many runs may each have one.
const IN_MEMORY: usize = 1 << 20;
/// A longer line is passed on in pieces.
const LONGEST_LINE: usize = 256 << 20;

pub(super) struct Lines {
    partial: SpooledTempFile,
    length: usize,
}

impl Default for Lines {
    fn default() -> Self {
        Self { partial: SpooledTempFile::new(IN_MEMORY), length: 0 }
    }
}

impl Lines {
    /// Returns the lines that `bytes` complete.
    pub(super) fn push(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let starts_a_character = |byte: &u8| byte & 0xc0 != 0x80;
        let end = match bytes.iter().rposition(|&byte| byte == b'\n') {
            Some(newline) => Some(newline + 1),
            None if self.length + bytes.len() > LONGEST_LINE => {
                Some(bytes.iter().rposition(starts_a_character).unwrap_or(bytes.len()))
            }
            None => None,
        };
        let (ending, rest) = bytes.split_at(end.unwrap_or(0));
        let mut whole = if end.is_some() { self.take()? } else { Vec::new() };
        whole.extend_from_slice(ending);
        self.partial.write_all(rest)?;
        self.length += rest.len();
        Ok(whole)
    }

    /// The line that has no end yet.
    pub(super) fn take(&mut self) -> io::Result<Vec<u8>> {
        let Self { mut partial, length } = std::mem::take(self);
        let mut bytes = Vec::with_capacity(length);
        partial.rewind()?;
        partial.read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_line_waits_for_its_end() {
        let (mut lines, long) = (Lines::default(), "é".repeat(IN_MEMORY));
        let pieces = ["one\ntw", "o", &long, "\nthree\nfo"]
            .map(|arrival| lines.push(arrival.as_bytes()).unwrap());
        assert!(
            pieces
                == ["one\n".into(), String::new(), String::new(), format!("two{long}\nthree\n")]
                    .map(Vec::from)
        );
        assert_eq!(lines.take().unwrap(), b"fo");
    }
}
