//! Request bodies as YARN's clients send them.

use axum::extract::{FromRequest, Request};
use axum::http::header;
use serde::de::DeserializeOwned;
use serde_json::Value;
use warpline_http::{ApiError, Result, parse_json, read_body, typed};

use super::lenient::Lenient;
use super::xml;

/// A body of YARN's API, which some clients wrap in a root key.
pub(crate) trait Rooted {
    const ROOT: &'static str;
}

/// A body as YARN's clients send it: XML or JSON, wrapped in its root key or flat.
pub(crate) struct YarnBody<T>(pub(crate) T);

impl<S: Send + Sync, T: DeserializeOwned + Rooted> FromRequest<S> for YarnBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let media_type =
            request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let is_xml =
            media_type.is_some_and(|media_type| media_type.to_ascii_lowercase().contains("xml"));
        let bytes = read_body(request).await?;
        let value = if is_xml {
            xml::parse(&bytes)
                .map_err(|cause| ApiError::invalid(format!("the body is not valid XML: {cause}")))?
        } else {
            without_root(parse_json(&bytes)?, T::ROOT)
        };
        typed(Lenient(value)).map(Self)
    }
}

fn without_root(mut value: Value, root: &str) -> Value {
    let wrapped =
        value.as_object().is_some_and(|fields| fields.len() == 1) && value[root].is_object();
    if wrapped { value[root].take() } else { value }
}
