//! The names in a keytab file. Its keys are the library's business.

use std::collections::BTreeSet;

/// `None` if it is not a keytab.
pub(crate) fn principals(bytes: &[u8]) -> Option<BTreeSet<String>> {
    let (mut rest, mut found) = (bytes.strip_prefix(&[5, 2])?, BTreeSet::new());
    while let Some((size, after)) = rest.split_first_chunk() {
        let size = i32::from_be_bytes(*size);
        let entry;
        (entry, rest) = after.split_at_checked(size.unsigned_abs() as usize)?;
        match size {
            0 => break,
            // What a removed key has left.
            ..0 => {}
            1.. => drop(found.insert(principal(entry)?)),
        }
    }
    Some(found)
}

fn principal(mut entry: &[u8]) -> Option<String> {
    fn count(rest: &mut &[u8]) -> Option<usize> {
        Some(u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?).into())
    }
    let parts = count(&mut entry)?;
    let mut text = || {
        let length = count(&mut entry)?;
        Some(String::from_utf8_lossy(entry.split_off(..length)?))
    };
    let realm = text()?;
    let parts = (0..parts).map(|_| text()).collect::<Option<Vec<_>>>()?;
    Some(format!("{}@{realm}", parts.join("/")))
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// A keytab with a hole after each entry.
    pub(crate) fn with(names: &[&str]) -> Vec<u8> {
        let mut file = vec![5, 2];
        for name in names {
            let mut entry = Vec::from((name.split('/').count() as u16).to_be_bytes());
            for part in ["EXAMPLE.COM"].into_iter().chain(name.split('/')) {
                entry.extend((part.len() as u16).to_be_bytes().iter().chain(part.as_bytes()));
            }
            entry.extend([0; 13]);
            file.extend((entry.len() as i32).to_be_bytes().into_iter().chain(entry));
            file.extend((-3i32).to_be_bytes().into_iter().chain([0; 3]));
        }
        file
    }

    #[test]
    fn each_principal_is_listed_once() {
        let found = principals(&with(&["rm/a", "ada", "rm/a"])).unwrap();
        assert_eq!(Vec::from_iter(found), ["ada@EXAMPLE.COM", "rm/a@EXAMPLE.COM"]);
    }

    #[test]
    fn fuzzed_keytabs() {
        warpline_fuzz::fuzz(3000, &[with(&["rm/a", "ada"])], |input| {
            principals(input).inspect(|found| assert!(found.len() <= input.len() / 8)).is_some()
        });
    }
}
