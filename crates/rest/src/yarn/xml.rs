//! YARN's XML is its JSON spelt differently: a field is an element, and a list repeats its element.

use std::fmt::Write;

use serde_json::map::Entry;
use serde_json::{Map, Value};
use xml::escape::escape_str_pcdata;
use xml::reader::{EventReader, XmlEvent};

pub(super) const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
const MAX_DEPTH: usize = 32;

/// The content of a document's root element. Every leaf is a string.
pub(super) fn parse(document: &[u8]) -> Result<Value, String> {
    let mut open: Vec<(Map<String, Value>, String)> = Vec::new();
    for event in EventReader::new(document) {
        match event.map_err(|error| error.to_string())? {
            XmlEvent::Doctype { .. } => return Err("a DOCTYPE is not taken".into()),
            XmlEvent::StartElement { .. } if open.len() == MAX_DEPTH => {
                return Err(format!("elements nest deeper than the limit of {MAX_DEPTH}"));
            }
            XmlEvent::StartElement { .. } => open.push(Default::default()),
            XmlEvent::Characters(more) | XmlEvent::CData(more) | XmlEvent::Whitespace(more) => {
                if let Some((_, text)) = open.last_mut() {
                    text.push_str(&more);
                }
            }
            XmlEvent::EndElement { name } => {
                let (fields, text) = open.pop().unwrap_or_default();
                let value =
                    if fields.is_empty() { Value::String(text) } else { Value::Object(fields) };
                match open.last_mut() {
                    Some((siblings, _)) => add_field(siblings, name.local_name, value),
                    None => return Ok(value),
                }
            }
            _ => {}
        }
    }
    Err("it has no root element".into())
}

fn add_field(fields: &mut Map<String, Value>, name: String, value: Value) {
    match fields.entry(name) {
        Entry::Vacant(entry) => drop(entry.insert(value)),
        Entry::Occupied(entry) => match entry.into_mut() {
            Value::Array(items) => items.push(value),
            first => *first = Value::Array(vec![first.take(), value]),
        },
    }
}

/// Appends `value` as an element called `name`.
pub(super) fn write(out: &mut String, name: &str, value: &Value) {
    // Writing to a string cannot fail.
    let _ = match value {
        Value::Null => Ok(()),
        Value::Array(items) => return items.iter().for_each(|item| write(out, name, item)),
        Value::Object(fields) => return write_object(out, name, fields),
        Value::String(text) => {
            // XML has no way to spell these characters, not even escaped.
            let unspellable =
                |c: char| (c < ' ' && !"\t\n\r".contains(c)) || "\u{fffe}\u{ffff}".contains(c);
            write!(
                out,
                "<{name}>{}</{name}>",
                escape_str_pcdata(&text.replace(unspellable, "\u{fffd}"))
            )
        }
        scalar => write!(out, "<{name}>{scalar}</{name}>"),
    };
}

fn write_object(out: &mut String, name: &str, fields: &Map<String, Value>) {
    // The scheduler's reply names a Java subclass in `type`, which XML carries as an attribute.
    let subclass = fields
        .get("type")
        .and_then(Value::as_str)
        .filter(|_| matches!(name, "schedulerInfo" | "queue"));
    out.extend(["<", name]);
    if let Some(subclass) = subclass {
        out.extend([
            r#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type=""#,
            subclass,
            "\"",
        ]);
    }
    out.push('>');
    for (key, value) in fields.iter().filter(|(key, _)| subclass.is_none() || *key != "type") {
        write(out, key, value);
    }
    out.extend(["</", name, ">"]);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_written_reads_back() {
        let value = json!({ "name": "</name> & \"more\"", "tags": { "tag": ["a", "b", "c"] } });
        let mut document = String::from(DECLARATION);
        write(&mut document, "app", &value);
        assert_eq!(parse(document.as_bytes()), Ok(value));
    }

    #[test]
    fn control_characters_leave_the_document_well_formed() {
        let mut document = String::new();
        write(&mut document, "name", &json!("a\u{1b}b"));
        assert_eq!(parse(document.as_bytes()), Ok(json!("a\u{fffd}b")));
    }

    #[test]
    fn cut_deep_and_self_expanding_documents_are_refused() {
        assert!(parse(b"<app><name>a</name>").is_err());
        let entity = br#"<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>"#;
        assert!(parse(entity).unwrap_err().contains("DOCTYPE"));
        assert!(parse("<a>".repeat(100_000).as_bytes()).unwrap_err().contains("limit of 32"));
    }

    #[test]
    fn fuzzed_xml_bodies() {
        let example = r#"<?xml version="1.0"?><app xmlns:x="y"><x:name>a &amp; &#98;</x:name>
            <tags><tag><![CDATA[<1>]]></tag><tag/><!-- c --></tags></app>"#;
        warpline_fuzz::fuzz(1000, &[example], |input| {
            let Ok(value) = parse(input) else { return false };
            let mut document = String::new();
            write(&mut document, "app", &value);
            parse(document.as_bytes()).unwrap();
            true
        });
    }
}
