//! Arguments, variables and paths that are not UTF-8, inside ordinary strings.
//!
//! None of them can hold a NUL, so a NUL and two hexadecimal digits stand for a byte above 0x7f.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// UTF-8 stays as it is.
pub fn escape(raw: impl AsRef<OsStr>) -> String {
    let mut text = String::new();
    for chunk in raw.as_ref().as_bytes().utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\0{byte:02x}")));
    }
    text
}

/// A NUL that begins no escape stays a NUL.
pub fn unescape(text: &str) -> OsString {
    let mut parts = text.split('\0');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte @ 0x80..) => bytes.extend([byte].iter().chain(&part.as_bytes()[2..])),
            _ => bytes.extend([0].iter().chain(part.as_bytes())),
        }
    }
    OsString::from_vec(bytes)
}

/// For people to read.
pub fn shown(text: &str) -> String {
    unescape(text).to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_as_they_were() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let bytes = std::iter::repeat_with(|| random.u8(1..)).take(8).collect();
            let raw = OsString::from_vec(bytes);
            assert_eq!(unescape(&escape(&raw)), raw);
        }
        assert_eq!(escape("é \\0ff"), "é \\0ff");
    }

    #[test]
    fn an_escape_cannot_spell_ascii() {
        for text in ["a\0", "a\x003d", "\0zz", "\0é", "\0+f"] {
            assert_eq!(unescape(text), OsStr::new(text));
        }
    }
}
