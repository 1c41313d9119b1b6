//! Replies in JSON or XML, as the `Accept` header asks.

use std::collections::BTreeMap;
use std::convert::Infallible;

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use warpline_http::ApiError;

use super::xml;

/// How many items of a listing are encoded between two chances for other requests to run.
const ITEMS_PER_CHUNK: usize = 24;
const CHUNK_CAPACITY: usize = 96 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Xml,
}

impl Format {
    /// XML only when it is preferred to JSON. A browser, which asks for HTML first, gets JSON.
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let accept =
            headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let accept = accept.to_ascii_lowercase();
        let quality = |suffix: &str| {
            let offers = accept.split(',').filter_map(|offer| {
                let mut parts = offer.split(';').map(str::trim);
                parts.next().filter(|media_type| media_type.ends_with(suffix))?;
                Some(parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0))
            });
            offers.fold(0.0, f32::max)
        };
        if quality("/xml") > quality("/json").max(quality("/html")) {
            Self::Xml
        } else {
            Self::Json
        }
    }

    /// `{"root": value}` or `<root>value</root>`.
    pub(crate) fn wrapped(self, root: &str, value: &impl Serialize) -> Response {
        match self {
            Self::Json => self.flat(root, &BTreeMap::from([(root, value)])),
            Self::Xml => self.flat(root, value),
        }
    }

    /// `value` alone in JSON, and `<root>value</root>` in XML.
    pub(crate) fn flat(self, root: &str, value: &impl Serialize) -> Response {
        let mut out = if self == Self::Xml { xml::DECLARATION.into() } else { Vec::new() };
        match self.encode(&mut out, root, value) {
            Ok(()) => self.respond(out.into()),
            Err(error) => ApiError::internal(error).into_response(),
        }
    }

    /// `{"root": {"name": [...]}}`, streamed, so that a long listing is never whole in memory.
    /// `describe` is given each item and an [`Encoder`] to put its description in.
    pub(crate) fn listing<T: Send + 'static>(
        self,
        root: &'static str,
        name: &'static str,
        items: Vec<T>,
        describe: impl Fn(T, Encoder<'_>) -> serde_json::Result<()> + Send + 'static,
    ) -> Response {
        if items.is_empty() {
            return self.wrapped(root, &serde_json::Map::new());
        }
        let (head, separator, tail) = match self {
            Self::Json => (format!(r#"{{"{root}":{{"{name}":["#), ",", "]}}".to_owned()),
            Self::Xml => (format!("{}<{root}>", xml::DECLARATION), "", format!("</{root}>")),
        };
        let chunks = stream::iter(items).enumerate().chunks(ITEMS_PER_CHUNK).map(move |chunk| {
            let mut out = Vec::with_capacity(CHUNK_CAPACITY);
            for (position, item) in chunk {
                out.extend_from_slice(if position == 0 {
                    head.as_bytes()
                } else {
                    separator.as_bytes()
                });
                describe(item, Encoder { format: self, name, out: &mut out })?;
            }
            Ok::<_, serde_json::Error>(out)
        });
        self.respond(Body::from_stream(chunks.chain(stream::iter([Ok(tail.into_bytes())]))))
    }

    fn encode(
        self,
        out: &mut Vec<u8>,
        name: &str,
        value: &impl Serialize,
    ) -> serde_json::Result<()> {
        match self {
            Self::Json => serde_json::to_writer(out, value),
            Self::Xml => {
                let mut element = String::new();
                xml::write(&mut element, name, &serde_json::to_value(value)?);
                out.extend_from_slice(element.as_bytes());
                Ok(())
            }
        }
    }

    fn respond(self, body: Body) -> Response {
        let media_type = match self {
            Self::Json => "application/json;charset=utf-8",
            Self::Xml => "application/xml;charset=utf-8",
        };
        ([(header::CONTENT_TYPE, media_type)], body).into_response()
    }
}

/// The place of one item in a listing.
pub(crate) struct Encoder<'a> {
    format: Format,
    name: &'static str,
    out: &'a mut Vec<u8>,
}

impl Encoder<'_> {
    pub(crate) fn put(self, value: &impl Serialize) -> serde_json::Result<()> {
        self.format.encode(self.out, self.name, value)
    }
}

impl<S: Sync> FromRequestParts<S> for Format {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(&parts.headers))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn xml_is_sent_only_to_those_who_prefer_it() {
        for (accept, format) in [
            ("*/*", Format::Json),
            ("application/xml", Format::Xml),
            ("Text/XML; charset=utf-8", Format::Xml),
            ("application/json, application/xml", Format::Json),
            ("application/json;q=0.5, application/xml", Format::Xml),
            ("text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", Format::Json),
        ] {
            let headers = HeaderMap::from_iter([(header::ACCEPT, accept.parse().unwrap())]);
            assert_eq!(Format::of(&headers), format, "{accept}");
        }
    }
}
