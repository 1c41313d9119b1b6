//! Reads a value as loosely as YARN does, which is also what makes untyped XML readable:
//! `"8"` where a number is due, one item where a list is, and `""` for an empty object.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::{Error, Map, Value};

pub(super) struct Lenient(pub(super) Value);

impl Lenient {
    /// The number or truth value that a string spells, or else the value as it is.
    fn unquoted(self) -> Value {
        let spelt = self.0.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        spelt.filter(|value| value.is_number() || value.is_boolean()).unwrap_or(self.0)
    }
}

impl<'de> IntoDeserializer<'de, Error> for Lenient {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! unquote {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.unquoted().$method(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Lenient {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Array(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.into_iter().map(Lenient)))
            }
            Value::Object(fields) => {
                let present = fields.into_iter().filter(|(_, value)| !value.is_null());
                visitor.visit_map(MapDeserializer::new(
                    present.map(|(key, value)| (key, Lenient(value))),
                ))
            }
            scalar => scalar.deserialize_any(visitor),
        }
    }

    unquote! {
        deserialize_bool deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let list = if self.0.is_array() { self } else { Lenient(Value::Array(vec![self.0])) };
        list.deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Object(_) => self.deserialize_any(visitor),
            Value::String(text) if text.trim().is_empty() => {
                Value::Object(Map::new()).deserialize_map(visitor)
            }
            other => other.deserialize_map(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.0.deserialize_enum(name, variants, visitor)
    }

    forward_to_deserialize_any! { char str string bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, Default, Deserialize, PartialEq)]
    #[serde(default)]
    struct Sample {
        name: String,
        size: Option<u32>,
        tags: Vec<String>,
        inner: Option<Box<Sample>>,
    }

    #[test]
    fn loose_spellings_read_like_strict_ones() {
        let loose = json!({ "name": "7", "size": " 8 ", "tags": "a", "inner": "" });
        let strict = json!({ "name": "7", "size": 8, "tags": ["a"], "inner": {} });
        assert_eq!(
            Sample::deserialize(Lenient(loose)).unwrap(),
            Sample::deserialize(strict).unwrap()
        );
    }

    #[test]
    fn a_wrong_type_is_still_refused_by_its_path() {
        for (body, path) in [
            (json!({ "inner": { "size": "lots" } }), "inner.size"),
            (json!({ "size": -1 }), "size"),
            (json!({ "name": 7 }), "name"),
            (json!({ "inner": [1] }), "inner"),
        ] {
            let error = serde_path_to_error::deserialize::<_, Sample>(Lenient(body)).unwrap_err();
            assert_eq!(error.path().to_string(), path);
        }
    }
}
