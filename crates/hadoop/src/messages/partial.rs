//! Decodes a message but for some fields, which are left where they lie in the request.

use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint};

use crate::error::{Exception, Result};

/// An entry of two bytes can take a hundred times that once it is decoded.
const MAX_FIELDS: usize = 2_500_000;

/// `take` gets the number and the bytes of each of `fields`, which are strings or messages.
#[inline]
pub(crate) fn decode_without<'a, M: Message + Default>(
    mut bytes: &'a [u8],
    fields: &[u32],
    mut take: impl FnMut(u32, &'a [u8]),
) -> Result<M> {
    let mut message = M::default();
    for _ in 0..=MAX_FIELDS {
        if bytes.is_empty() {
            return Ok(message);
        }
        match decode_key(&mut bytes)? {
            (field, WireType::LengthDelimited) if fields.contains(&field) => {
                let length = decode_varint(&mut bytes)?.try_into().unwrap_or(usize::MAX);
                let cut = || Exception::Malformed.because("a field is longer than its message");
                take(field, bytes.split_off(..length).ok_or_else(cut)?);
            }
            (field, kind) => {
                message.merge_field(field, kind, &mut bytes, DecodeContext::default())?
            }
        }
    }
    Err(Exception::Yarn.because(format!("a call may have {MAX_FIELDS} entries")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::messages::{Resource, ResourceRequest};

    #[test]
    fn a_message_of_too_many_entries_is_refused() {
        let read = |count| {
            decode_without::<ResourceRequest>(&[2 << 3 | 2, 0].repeat(count), &[2], |_, _| {})
                .is_ok()
        };
        assert!(read(MAX_FIELDS) && !read(MAX_FIELDS + 1));
    }

    #[test]
    fn it_agrees_with_prost_wherever_a_message_is_cut() {
        let size = Some(Resource { memory: 1024, vcores: 1, others: Vec::new() });
        let (location, label) = ("h".repeat(200), Some("gpu".into()));
        let bytes = ResourceRequest { location, size, label, ..Default::default() }.encode_to_vec();
        for cut in (0..=bytes.len()).map(|length| &bytes[..length]) {
            let mut location = String::new();
            let rest =
                decode_without(cut, &[2], |_, it| location = str::from_utf8(it).unwrap().into());
            let whole = rest.ok().map(|rest| ResourceRequest { location, ..rest });
            assert_eq!(whole, ResourceRequest::decode(cut).ok());
        }
    }
}
