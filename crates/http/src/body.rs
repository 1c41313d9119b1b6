//! Request bodies. A refusal names the field at fault.

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use serde::de::{DeserializeOwned, Deserializer};
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::Result;
use crate::error::ApiError;

pub const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_VALUES: usize = 500_000;
/// Bodies above this size, or of no stated size, take turns.
const SMALL_BYTES: u64 = 256 << 10;
const MAX_LARGE_AT_ONCE: usize = 64;

/// A JSON body, whatever its `Content-Type` says, so that `curl -d` is enough. No body reads as `{}`.
pub struct JsonBody<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        typed(parse_json(&read_body(request).await?)?).map(Self)
    }
}

pub async fn read_body(request: Request) -> Result<Bytes> {
    static LARGE_BODIES: Semaphore = Semaphore::const_new(MAX_LARGE_AT_ONCE);
    let too_large = |limit| ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, limit);
    let too_long =
        || too_large(format!("the body is larger than the limit of {} MiB", MAX_BODY_BYTES >> 20));
    let length = request.headers().get(header::CONTENT_LENGTH);
    let _turn = match length.and_then(|length| length.to_str().ok()?.parse::<u64>().ok()) {
        Some(length) if length > MAX_BODY_BYTES as u64 => return Err(too_long()),
        Some(..=SMALL_BYTES) => None,
        None if request.body().is_end_stream() => None,
        _ => Some(LARGE_BODIES.try_acquire().map_err(|_| {
            let cause = format!("the limit of {MAX_LARGE_AT_ONCE} large bodies at once is reached; try again in a moment");
            ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause)
        })?),
    };
    let bytes =
        Bytes::from_request(request, &()).await.map_err(|rejection| match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => too_long(),
            status => ApiError::new(status, rejection.body_text()),
        })?;
    if most_values(&bytes) > MAX_VALUES {
        return Err(too_large(format!(
            "the body has more than the limit of {MAX_VALUES} commas, brackets and tags"
        )));
    }
    Ok(bytes)
}

/// A value takes far more memory than its text. Each follows one of these marks, and in JSON none is inside a string.
fn most_values(body: &[u8]) -> usize {
    let is_json = body.trim_ascii_start().starts_with(b"{");
    let (mut in_string, mut is_escaped) = (false, false);
    let is_mark = |&&byte: &&u8| {
        in_string ^= is_json && byte == b'"' && !is_escaped;
        is_escaped = in_string && byte == b'\\' && !is_escaped;
        !in_string && b",[{<".contains(&byte)
    };
    body.iter().filter(is_mark).count()
}

pub fn parse_json(bytes: &[u8]) -> Result<Value> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if bytes.is_empty() {
        return Ok(Value::Object(Default::default()));
    }
    match serde_json::from_slice(bytes) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err(ApiError::invalid("the body must be a JSON object")),
        Err(cause) => Err(ApiError::invalid(format!("the body is not valid JSON: {cause}"))),
    }
}

pub fn typed<'de, T: DeserializeOwned>(source: impl Deserializer<'de>) -> Result<T> {
    serde_path_to_error::deserialize(source).map_err(ApiError::invalid)
}
