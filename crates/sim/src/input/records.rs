//! JSON files as streams of objects, of which one is in memory at a time.

use std::cell::Cell;
use std::fmt;
use std::io::{self, Read};

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{Input, number};

/// A JSON object whose numbers may also be spelled as strings. A null counts as absent.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a>(&'a Map<String, Value>);

impl<'a> Object<'a> {
    pub(crate) fn has(self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub(crate) fn get(self, key: &str) -> Option<&'a Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    pub(crate) fn keys(self) -> impl Iterator<Item = &'a str> {
        self.0.keys().map(String::as_str)
    }

    /// A name; an empty one counts as absent.
    pub(crate) fn text(self, key: &str) -> Option<String> {
        let text = spelled(self.get(key)?);
        (!text.is_empty()).then_some(text)
    }

    pub(crate) fn is_true(self, key: &str) -> bool {
        self.text(key).is_some_and(|text| text.eq_ignore_ascii_case("true"))
    }

    pub(crate) fn real(self, key: &str) -> Result<Option<f64>, String> {
        self.get(key).map(|value| number::real(key, &spelled(value))).transpose()
    }

    pub(crate) fn whole(self, key: &str) -> Result<Option<u64>, String> {
        self.get(key).map(|value| number::whole(key, &spelled(value))).transpose()
    }

    pub(crate) fn required(self, key: &str) -> Result<u64, String> {
        self.whole(key)?.ok_or_else(|| format!("{key} is missing"))
    }

    /// A figure for which Hadoop writes 0 or -1 when it has none.
    pub(crate) fn positive(self, key: &str) -> Result<Option<u64>, String> {
        Ok(self.real(key)?.filter(|&value| value >= 1.0).map(|value| value as u64))
    }

    pub(crate) fn object(self, key: &str) -> Result<Option<Self>, String> {
        self.get(key).map(|value| as_object(key, value)).transpose()
    }

    /// The items of a list. A lone item, which Hadoop's older replies leave unwrapped, is a list of one.
    pub(crate) fn items(self, key: &str) -> &'a [Value] {
        match self.get(key) {
            Some(Value::Array(items)) => items,
            Some(item) => std::slice::from_ref(item),
            None => &[],
        }
    }

    pub(crate) fn objects(self, key: &str) -> Result<Vec<Self>, String> {
        self.items(key).iter().map(|item| as_object(key, item)).collect()
    }

    pub(crate) fn texts(self, key: &str) -> Vec<String> {
        self.items(key).iter().map(spelled).collect()
    }

    pub(crate) fn wholes(self, key: &str) -> Result<Vec<u64>, String> {
        self.items(key).iter().map(|item| number::whole(key, &spelled(item))).collect()
    }

    pub(crate) fn reals(self, key: &str) -> Result<Vec<f64>, String> {
        self.items(key).iter().map(|item| number::real(key, &spelled(item))).collect()
    }
}

fn as_object<'a>(key: &str, value: &'a Value) -> Result<Object<'a>, String> {
    value.as_object().map(Object).ok_or_else(|| format!("{key} should hold JSON objects"))
}

fn spelled(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned())
}

/// Calls `visit` with each object and the line where it starts, until it returns an error.
///
/// Objects may follow one another, sit in a list, or sit in a REST reply's `envelope`, as
/// `["apps", "app"]` describes `{"apps": {"app": [...]}}`.
pub(crate) fn for_each_record(
    input: Input,
    envelope: [&'static str; 2],
    mut visit: impl FnMut(u64, Object<'_>) -> Result<(), String>,
) -> Result<(), String> {
    let position = Position { line: Cell::new(1), more: Cell::new(false) };
    let mut stream = Stream { position: &position, envelope, visit: &mut visit, stopped: None };
    let mut json = serde_json::Deserializer::from_reader(Counted(input.stream, &position));
    loop {
        position.more.set(false);
        let Err(error) = Records(&mut stream).deserialize(&mut json) else { continue };
        return match stream.stopped {
            Some(cause) => Err(cause),
            None if error.is_eof() && !position.more.get() => Ok(()),
            None if error.is_eof() => Err(format!("the file is cut short: {error}")),
            None => Err(error.to_string()),
        };
    }
}

struct Position {
    line: Cell<u64>,
    /// Whether anything but white space has been read since the last whole value.
    more: Cell<bool>,
}

/// Follows the parser, which takes one byte at a time.
struct Counted<'a, R>(R, &'a Position);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        for &byte in &buffer[..read] {
            if byte == b'\n' {
                self.1.line.set(self.1.line.get() + 1);
            } else if !byte.is_ascii_whitespace() {
                self.1.more.set(true);
            }
        }
        Ok(read)
    }
}

struct Stream<'a> {
    position: &'a Position,
    envelope: [&'static str; 2],
    visit: &'a mut dyn FnMut(u64, Object<'_>) -> Result<(), String>,
    stopped: Option<String>,
}

/// An object, or a list of them.
struct Records<'s, 'a>(&'s mut Stream<'a>);

impl<'de> DeserializeSeed<'de> for Records<'_, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Records<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object or a list of them")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Records(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let line = self.0.position.line.get();
        let (mut record, mut is_envelope) = (Map::new(), false);
        while let Some(key) = entries.next_key::<String>()? {
            let value = if key == self.0.envelope[0] {
                entries.next_value_seed(Envelope(self.0))?
            } else {
                Some(entries.next_value()?)
            };
            match value {
                Some(value) => _ = record.insert(key, value),
                None => is_envelope = true,
            }
        }
        if !is_envelope && let Err(cause) = (self.0.visit)(line, Object(&record)) {
            self.0.stopped = Some(cause);
            return Err(de::Error::custom("stopped"));
        }
        Ok(())
    }
}

/// What follows an envelope's outer key. A list there is an ordinary field, and is handed back.
struct Envelope<'s, 'a>(&'s mut Stream<'a>);

impl<'de> DeserializeSeed<'de> for Envelope<'_, '_> {
    type Value = Option<Value>;

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Envelope<'_, '_> {
    type Value = Option<Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an object with the list {:?}", self.0.envelope[1])
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        Value::deserialize(SeqAccessDeserializer::new(items)).map(Some)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        while let Some(key) = entries.next_key::<String>()? {
            if key == self.0.envelope[1] {
                entries.next_value_seed(Records(self.0))?;
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(None)
    }
}
