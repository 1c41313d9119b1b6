//! The one encoding of stored values: the format's number, then Protocol Buffers' tagged fields.
//!
//! A field that a record lacks reads as zero, empty or `None`, and one that the reader does not
//! know is passed over. So a record grows by a field with a new tag. A tag is never used again.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::Arc;

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

use crate::FORMAT;

/// Bytes that are not the record that they should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a record cannot be read")]
pub struct Garbled;

/// What can be stored. [`records!`](crate::records) and [`enums!`](crate::enums) implement it.
///
/// The context `C` is whatever the owner of a table needs to spell its values. Being the owner's
/// own type, it also lets the owner store the types of other crates.
pub trait Field<C>: Sized {
    /// Whether its tag may occur any number of times, none included.
    const REPEATS: bool = false;

    fn write(&self, tag: u32, out: &mut Writer<'_, C>);

    fn read(tag: u32, input: &mut Reader<'_, C>) -> Result<Self, Garbled>;

    /// Only bytes have lists of their own kind.
    #[doc(hidden)]
    const LIST_REPEATS: bool = true;

    #[doc(hidden)]
    fn write_list(items: &[Self], tag: u32, out: &mut Writer<'_, C>) {
        items.iter().for_each(|item| out.item(tag, item));
    }

    #[doc(hidden)]
    fn read_list(tag: u32, input: &mut Reader<'_, C>) -> Result<Vec<Self>, Garbled> {
        std::iter::from_fn(|| Option::read(tag, input).transpose()).collect()
    }
}

/// A value as it is stored: the record is field 1.
pub fn encode<C>(record: &impl Field<C>, context: &C) -> Vec<u8> {
    let mut out = Writer { bytes: Vec::with_capacity(256), context };
    out.bytes.push(FORMAT);
    out.item(1, record);
    out.bytes
}

pub fn decode<C, T: Field<C>>(value: &[u8], context: &C) -> Result<T, Garbled> {
    let bytes = value.strip_prefix(&[FORMAT]).ok_or(Garbled)?;
    Option::read(1, &mut Reader { bytes, context })?.ok_or(Garbled)
}

/// Fields must be written, and read, in the order of their tags.
pub struct Writer<'a, C> {
    bytes: Vec<u8>,
    pub context: &'a C,
}

impl<C> Writer<'_, C> {
    pub fn number(&mut self, tag: u32, number: u64) {
        encode_key(tag, WireType::Varint, &mut self.bytes);
        encode_varint(number, &mut self.bytes);
    }

    pub fn bytes(&mut self, tag: u32, bytes: &[u8]) {
        encode_key(tag, WireType::LengthDelimited, &mut self.bytes);
        encode_varint(bytes.len() as u64, &mut self.bytes);
        self.bytes.extend_from_slice(bytes);
    }

    pub fn record(&mut self, tag: u32, fields: impl FnOnce(&mut Self)) {
        encode_key(tag, WireType::LengthDelimited, &mut self.bytes);
        let start = self.bytes.len();
        fields(self);
        let length = self.bytes.len() - start;
        encode_varint(length as u64, &mut self.bytes);
        let prefix = self.bytes.len() - start - length;
        self.bytes[start..].rotate_right(prefix);
    }

    /// Exactly one occurrence of the tag, so that `Some` of an empty list is not taken for `None`.
    fn item<T: Field<C>>(&mut self, tag: u32, item: &T) {
        if T::REPEATS { self.record(tag, |out| item.write(1, out)) } else { item.write(tag, self) }
    }
}

pub struct Reader<'a, C> {
    bytes: &'a [u8],
    pub context: &'a C,
}

enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a, C> Reader<'a, C> {
    /// The next occurrence of `tag`, and what follows it. Fields of lower tags are dropped.
    fn peek(&mut self, tag: u32) -> Result<Option<(Value<'a>, &'a [u8])>, Garbled> {
        while !self.bytes.is_empty() {
            let mut rest = self.bytes;
            let (found, kind) = decode_key(&mut rest).map_err(|_| Garbled)?;
            if found > tag {
                break;
            }
            let number = decode_varint(&mut rest).map_err(|_| Garbled)?;
            let value = match kind {
                WireType::Varint => Value::Number(number),
                WireType::LengthDelimited => {
                    let length = usize::try_from(number).map_err(|_| Garbled)?;
                    Value::Bytes(rest.split_off(..length).ok_or(Garbled)?)
                }
                _ => return Err(Garbled),
            };
            if found == tag {
                return Ok(Some((value, rest)));
            }
            self.bytes = rest;
        }
        Ok(None)
    }

    fn take(&mut self, tag: u32) -> Result<Option<Value<'a>>, Garbled> {
        let Some((value, rest)) = self.peek(tag)? else { return Ok(None) };
        self.bytes = rest;
        Ok(Some(value))
    }

    pub fn number(&mut self, tag: u32) -> Result<u64, Garbled> {
        match self.take(tag)? {
            None => Ok(0),
            Some(Value::Number(number)) => Ok(number),
            Some(Value::Bytes(_)) => Err(Garbled),
        }
    }

    pub fn bytes(&mut self, tag: u32) -> Result<&'a [u8], Garbled> {
        match self.take(tag)? {
            None => Ok(&[]),
            Some(Value::Bytes(bytes)) => Ok(bytes),
            Some(Value::Number(_)) => Err(Garbled),
        }
    }

    pub fn record(&mut self, tag: u32) -> Result<Self, Garbled> {
        Ok(Self { bytes: self.bytes(tag)?, context: self.context })
    }

    fn text(&mut self, tag: u32) -> Result<&'a str, Garbled> {
        std::str::from_utf8(self.bytes(tag)?).map_err(|_| Garbled)
    }
}

/// Gives each field of each struct its tag. A field that is left out does not compile; those that
/// are not to be stored are named after a semicolon, and read as their default.
#[macro_export]
macro_rules! records {
    ($context:ty; $(
        $type:ty { $($tag:literal $field:ident),* $(,)? $(; $($unstored:ident),*)? }
    )*) => {$(
        const _: () = assert!($crate::are_ascending(&[$($tag),*]), "tags must ascend from 1");

        impl $crate::Field<$context> for $type {
            fn write(&self, tag: u32, out: &mut $crate::Writer<'_, $context>) {
                out.record(tag, |out| {
                    $($crate::Field::write(&self.$field, $tag, out);)*
                });
            }

            fn read(
                tag: u32,
                input: &mut $crate::Reader<'_, $context>,
            ) -> ::core::result::Result<Self, $crate::Garbled> {
                let input = &mut input.record(tag)?;
                Ok(Self {
                    $($field: $crate::Field::read($tag, input)?,)*
                    $($($unstored: Default::default(),)*)?
                })
            }
        }
    )*};
}

/// Gives each variant of each plain enum its number. One that is left out does not compile.
#[macro_export]
macro_rules! enums {
    ($context:ty; $($type:ty { $($number:literal $variant:ident),* $(,)? })*) => {$(
        impl $crate::Field<$context> for $type {
            fn write(&self, tag: u32, out: &mut $crate::Writer<'_, $context>) {
                out.number(tag, match self { $(Self::$variant => $number),* });
            }

            #[deny(unreachable_patterns)]
            fn read(
                tag: u32,
                input: &mut $crate::Reader<'_, $context>,
            ) -> ::core::result::Result<Self, $crate::Garbled> {
                match input.number(tag)? {
                    $($number => Ok(Self::$variant),)*
                    _ => Err($crate::Garbled),
                }
            }
        }
    )*};
}

#[doc(hidden)]
pub const fn are_ascending(mut tags: &[u32]) -> bool {
    let mut last = 0;
    while let [tag, rest @ ..] = tags {
        if *tag <= last {
            return false;
        }
        (last, tags) = (*tag, rest);
    }
    true
}

/// Each with how it is written, and how it is read.
macro_rules! scalars {
    ($($type:ty: |$value:ident| $kind:ident($written:expr), |$stored:ident = $read:ident| $result:expr;)*) => {$(
        impl<C> Field<C> for $type {
            fn write(&self, tag: u32, out: &mut Writer<'_, C>) {
                let $value = self;
                out.$kind(tag, $written);
            }

            fn read(tag: u32, input: &mut Reader<'_, C>) -> Result<Self, Garbled> {
                let $stored = input.$read(tag)?;
                Ok($result)
            }
        }
    )*};
}

scalars! {
    bool: |it| number((*it).into()), |n = number| n != 0;
    u32: |it| number((*it).into()), |n = number| narrow(n)?;
    u64: |it| number(*it), |n = number| n;
    usize: |it| number(*it as u64), |n = number| narrow(n)?;
    i32: |it| number(zigzag((*it).into())), |n = number| narrow(unzigzag(n))?;
    i64: |it| number(zigzag(*it)), |n = number| unzigzag(n);
    f64: |it| number(it.to_bits()), |n = number| f64::from_bits(n);
    String: |it| bytes(it.as_bytes()), |text = text| text.into();
    Arc<str>: |it| bytes(it.as_bytes()), |text = text| text.into();
    OsString: |it| bytes(it.as_bytes()), |raw = bytes| OsString::from_vec(raw.into());
    PathBuf: |it| bytes(it.as_os_str().as_bytes()), |raw = bytes| OsString::from_vec(raw.into()).into();
}

fn narrow<T: TryInto<U>, U>(wide: T) -> Result<U, Garbled> {
    wide.try_into().map_err(|_| Garbled)
}

fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

impl<C> Field<C> for u8 {
    const LIST_REPEATS: bool = false;

    fn write(&self, tag: u32, out: &mut Writer<'_, C>) {
        out.number(tag, (*self).into());
    }

    fn read(tag: u32, input: &mut Reader<'_, C>) -> Result<Self, Garbled> {
        narrow(input.number(tag)?)
    }

    fn write_list(items: &[Self], tag: u32, out: &mut Writer<'_, C>) {
        out.bytes(tag, items);
    }

    fn read_list(tag: u32, input: &mut Reader<'_, C>) -> Result<Vec<Self>, Garbled> {
        input.bytes(tag).map(Vec::from)
    }
}

impl<C, T: Field<C>> Field<C> for Option<T> {
    const REPEATS: bool = true;

    fn write(&self, tag: u32, out: &mut Writer<'_, C>) {
        self.iter().for_each(|item| out.item(tag, item));
    }

    fn read(tag: u32, input: &mut Reader<'_, C>) -> Result<Self, Garbled> {
        match input.peek(tag)? {
            None => Ok(None),
            Some(_) if T::REPEATS => T::read(1, &mut input.record(tag)?).map(Some),
            Some(_) => T::read(tag, input).map(Some),
        }
    }
}

impl<C, T: Field<C>> Field<C> for Vec<T> {
    const REPEATS: bool = T::LIST_REPEATS;

    fn write(&self, tag: u32, out: &mut Writer<'_, C>) {
        T::write_list(self, tag, out);
    }

    fn read(tag: u32, input: &mut Reader<'_, C>) -> Result<Self, Garbled> {
        T::read_list(tag, input)
    }
}

impl<C, T: Field<C>> Field<C> for Arc<[T]> {
    const REPEATS: bool = T::LIST_REPEATS;

    fn write(&self, tag: u32, out: &mut Writer<'_, C>) {
        T::write_list(self, tag, out);
    }

    fn read(tag: u32, input: &mut Reader<'_, C>) -> Result<Self, Garbled> {
        T::read_list(tag, input).map(Self::from)
    }
}

impl<C, T: Field<C>> Field<C> for Arc<T> {
    const REPEATS: bool = T::REPEATS;

    fn write(&self, tag: u32, out: &mut Writer<'_, C>) {
        T::write(self, tag, out);
    }

    fn read(tag: u32, input: &mut Reader<'_, C>) -> Result<Self, Garbled> {
        T::read(tag, input).map(Self::new)
    }
}

impl<C, K: Field<C> + Ord, V: Field<C>> Field<C> for BTreeMap<K, V> {
    const REPEATS: bool = true;

    fn write(&self, tag: u32, out: &mut Writer<'_, C>) {
        for (key, value) in self {
            out.record(tag, |out| {
                key.write(1, out);
                value.write(2, out);
            });
        }
    }

    fn read(tag: u32, input: &mut Reader<'_, C>) -> Result<Self, Garbled> {
        <(K, V)>::read_list(tag, input).map(Self::from_iter)
    }
}

impl<C> Field<C> for Range<u64> {
    fn write(&self, tag: u32, out: &mut Writer<'_, C>) {
        (self.start, self.end).write(tag, out);
    }

    fn read(tag: u32, input: &mut Reader<'_, C>) -> Result<Self, Garbled> {
        Field::read(tag, input).map(|(start, end)| start..end)
    }
}

/// A tuple is a record whose tags count from 1.
macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<C, $($part: Field<C>),*> Field<C> for ($($part,)*) {
            fn write(&self, tag: u32, out: &mut Writer<'_, C>) {
                out.record(tag, |out| {
                    $(self.$index.write($index + 1, out);)*
                });
            }

            fn read(tag: u32, input: &mut Reader<'_, C>) -> Result<Self, Garbled> {
                let input = &mut input.record(tag)?;
                Ok(($($part::read($index + 1, input)?,)*))
            }
        }
    )*};
}

tuples!((X 0, Y 1)(X 0, Y 1, Z 2));

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[derive(Debug, Default, PartialEq)]
    struct Earlier {
        name: String,
        retired: u64,
        groups: Option<Vec<String>>,
    }

    #[derive(Debug, Default, PartialEq)]
    struct Later {
        name: String,
        groups: Option<Vec<String>>,
        nice: i32,
        parts: Vec<Earlier>,
        files: BTreeMap<PathBuf, Option<Vec<u8>>>,
        cache: u32,
    }

    records! { ();
        Earlier { 1 name, 2 retired, 3 groups }
        Later { 1 name, 3 groups, 4 nice, 5 parts, 20 files; cache }
    }

    fn later() -> Later {
        let part = |groups| Earlier { name: "x".repeat(200), retired: u64::MAX, groups };
        Later {
            name: "näme".into(),
            groups: Some(vec![String::new(), "staff".into()]),
            nice: i32::MIN,
            parts: vec![part(None), Earlier::default(), part(Some(Vec::new()))],
            files: [("absent".into(), None), ("empty".into(), Some(Vec::new()))].into(),
            cache: 0,
        }
    }

    #[test]
    fn empty_is_not_absent() {
        assert_eq!(decode(&encode(&later(), &()), &()), Ok(later()));
    }

    #[test]
    fn a_record_gains_and_loses_fields_without_a_new_format() {
        let earlier = Earlier { name: "näme".into(), retired: 7, groups: later().groups };
        let grown = Later { name: "näme".into(), groups: later().groups, ..Later::default() };
        assert_eq!(decode(&encode(&earlier, &()), &()), Ok(grown));
        assert_eq!(decode(&encode(&later(), &()), &()), Ok(Earlier { retired: 0, ..earlier }));
    }

    #[test]
    fn any_reader_of_protocol_buffers_can_read_it() {
        #[derive(Message, PartialEq)]
        struct Record {
            #[prost(string, tag = 1)]
            name: String,
            #[prost(sint32, tag = 4)]
            nice: i32,
        }
        #[derive(Message)]
        struct Stored {
            #[prost(message, required, tag = 1)]
            record: Record,
        }
        let record = Stored::decode(&encode(&later(), &())[1..]).unwrap().record;
        assert_eq!(record, Record { name: "näme".into(), nice: i32::MIN });
    }

    #[test]
    fn a_cut_value_or_one_of_another_format_is_refused() {
        let mut value = encode(&later(), &());
        for length in 0..value.len() {
            assert_eq!(decode::<_, Later>(&value[..length], &()), Err(Garbled), "{length}");
        }
        for format in [FORMAT - 1, FORMAT + 1] {
            value[0] = format;
            assert_eq!(decode::<_, Later>(&value, &()), Err(Garbled));
        }
    }
}
