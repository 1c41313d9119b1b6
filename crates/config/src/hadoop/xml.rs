//! An XML file as a tree of elements, each with its line.

use std::borrow::Cow;

use xml::common::Position;
use xml::reader::{ErrorKind, ParserConfig, XmlEvent};

use crate::diagnostic::{Origin, Report};

/// Deeper than any queue tree, and shallow enough to walk by recursion.
const MAX_DEPTH: usize = 128;
/// In all of a configuration's files. An element takes far more memory than its bytes.
const MAX_ELEMENTS: usize = 1_000_000;

#[derive(Debug)]
pub(crate) struct Element {
    /// Without its namespace prefix.
    pub(crate) name: String,
    /// Not a `Vec`, which would keep the parser's spare capacity for every element.
    attributes: Box<[(String, String)]>,
    pub(crate) children: Vec<Element>,
    /// The text directly inside, untrimmed: spaces matter in an access list.
    pub(crate) text: String,
    pub(crate) origin: Origin,
}

impl Element {
    pub(crate) fn parse(bytes: &[u8], file: &Origin, report: &Report) -> Option<Self> {
        let decoded = in_declared_encoding(bytes);
        let bytes = decoded.as_ref().map_or(bytes, |text| text.as_bytes());
        let config = ParserConfig::new()
            .override_encoding(decoded.is_some().then_some(xml::Encoding::Utf8))
            .ignore_invalid_encoding_declarations(decoded.is_some())
            .cdata_to_characters(true)
            .whitespace_to_characters(true)
            .allow_multiple_root_elements(false);
        let mut reader = config.create_reader(bytes);
        let mut open: Vec<Self> = Vec::new();
        let mut root = None;
        loop {
            let event = reader.next();
            let line = reader.position().row as usize + 1;
            if let Ok(XmlEvent::StartElement { .. }) = event {
                report.elements.update(|count| count + 1);
            }
            match event {
                Ok(_) if report.elements.get() > MAX_ELEMENTS => {
                    let limit = format!("a configuration may have {MAX_ELEMENTS} XML elements");
                    report.error(&file.at_line(line), limit);
                    return None;
                }
                Ok(XmlEvent::StartElement { .. }) if open.len() == MAX_DEPTH => {
                    report
                        .error(&file.at_line(line), format!("elements may nest {MAX_DEPTH} deep"));
                    return None;
                }
                Ok(XmlEvent::StartElement { name, attributes, .. }) => open.push(Self {
                    origin: file.at_line(line).with_key(&name.local_name),
                    name: name.local_name,
                    attributes: attributes
                        .into_iter()
                        .map(|pair| (pair.name.local_name, pair.value))
                        .collect(),
                    children: Vec::new(),
                    text: String::new(),
                }),
                Ok(XmlEvent::EndElement { .. }) => match (open.pop(), open.last_mut()) {
                    (closed, Some(parent)) => parent.children.extend(closed),
                    (closed, None) => root = closed,
                },
                Ok(XmlEvent::Characters(text)) => {
                    open.last_mut().into_iter().for_each(|open| open.text += &text)
                }
                // The parser takes such an entity for empty, where Hadoop would read the file that it names.
                Ok(XmlEvent::Doctype { syntax })
                    if syntax.split("<!ENTITY").skip(1).any(is_external) =>
                {
                    report.error(
                        &file.at_line(line),
                        "external entities are not read; use <xi:include href=\"FILE\"/>",
                    );
                    return None;
                }
                Ok(XmlEvent::EndDocument) => return root,
                Ok(_) => {}
                Err(error) => {
                    let at = file.at_line(error.position().row as usize + 1);
                    report.error(&at, describe(&error, bytes, open.last()));
                    return None;
                }
            }
        }
    }

    pub(crate) fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The last child of that name: in Hadoop's files the last one wins.
    pub(crate) fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().rfind(|child| child.name == name)
    }
}

fn is_external(entity: &str) -> bool {
    entity.split_whitespace().take(3).any(|word| word == "SYSTEM" || word == "PUBLIC")
}

/// The text of a file that declares an encoding such as GBK, which Java reads and the parser does not.
fn in_declared_encoding(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let declaration =
        str::from_utf8(bytes.strip_prefix(b"<?xml")?.split(|byte| *byte == b'>').next()?).ok()?;
    let label = declaration.split_once("encoding")?.1.split(['"', '\'']).nth(1)?;
    let encoding = encoding_rs::Encoding::for_label(label.as_bytes())?.output_encoding();
    Some(encoding.decode_without_bom_handling(bytes).0)
}

fn describe(error: &xml::reader::Error, file: &[u8], innermost: Option<&Element>) -> String {
    let cause = match error.kind() {
        ErrorKind::Syntax(cause) => cause.to_string(),
        ErrorKind::UnexpectedEof => "the file ends too soon".to_owned(),
        ErrorKind::Utf8(_) | ErrorKind::Io(_) => {
            "this line is not in the file's encoding; save it as UTF-8".to_owned()
        }
        _ => error.to_string(),
    };
    let inside = innermost.and_then(|open| {
        Some(format!(" (inside the <{}> of line {})", open.name, open.origin.line?))
    });
    let line = file.split(|byte| *byte == b'\n').nth(error.position().row as usize);
    let line = line
        .and_then(|line| str::from_utf8(line).ok())
        .map(str::trim)
        .filter(|line| (1..200).contains(&line.len()));
    let quoted = line.map(|line| format!(", in `{line}`")).unwrap_or_default();
    format!("not well-formed XML: {cause}{quoted}{}", inside.unwrap_or_default())
}
