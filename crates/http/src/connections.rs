//! HTTP connections: how many there may be, and how long a slow or silent client may keep one.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{ConnectInfo, Request};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use axum::{Extension, Router};
use futures_util::{StreamExt, stream};
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use crate::error::ApiError;
use crate::local::Peer;

const MAX_CONNECTIONS: usize = 10_000;
/// Past the limit, at most this many are told so at a time. Any more are closed without a word.
const MAX_REFUSING: usize = 64;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// How long a refusal may take, and how long a client may go on sending after its last reply.
const BRIEFLY: Duration = Duration::from_secs(2);

/// Marks a request on one of the last connections. These are kept for requests that are answered at once,
/// so that those who wait or follow cannot lock out a kill.
#[derive(Clone, Copy)]
pub struct Crowded;

impl Crowded {
    pub fn refusal() -> ApiError {
        let cause = "the server has no connection to spare for a stream; try again in a moment";
        ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    connections: usize,
    /// For a request's head, which includes the pause before it, and again for its body.
    sending: Duration,
    /// For a client that takes nothing of a reply.
    receiving: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        // The other half of the files is for the store, the logs and Hadoop's RPC.
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self {
            connections: (files / 2).min(MAX_CONNECTIONS as u64) as usize,
            sending: Duration::from_secs(30),
            receiving: Duration::from_secs(60),
        }
    }
}

/// Serves until `stopping` is cancelled and the requests in flight have been answered.
/// `shaped` gives the refusal of one connection too many the shape of the routes' own.
pub async fn serve(
    mut listener: impl Listener<Addr: Into<Peer> + Copy>,
    tls: Option<TlsAcceptor>,
    router: Router,
    shaped: fn(Router) -> Router,
    limits: Limits,
    stopping: CancellationToken,
) {
    let (mut lasting, mut brief, mut refusing) = (JoinSet::new(), JoinSet::new(), JoinSet::new());
    let most_brief = limits.connections / 4;
    let crowded = router.clone().layer(Extension(Crowded)).layer(map_response(answer_and_close));
    let full = shaped(refusal(limits.connections));
    while let Some((stream, peer)) = stopping.run_until_cancelled(listener.accept()).await {
        for connections in [&mut lasting, &mut brief, &mut refusing] {
            while connections.try_join_next().is_some() {}
        }
        let with = |router: &Router| {
            converse(stream, tls.clone(), peer.into(), router.clone(), limits, stopping.clone())
        };
        if lasting.len() < limits.connections - most_brief {
            lasting.spawn(with(&router));
        } else if brief.len() < most_brief {
            brief.spawn(with(&crowded));
        } else if refusing.len() < most_brief.clamp(1, MAX_REFUSING) {
            let conversation = with(&full);
            refusing.spawn(async { timeout(BRIEFLY, conversation).await.unwrap_or_default() });
        }
    }
    drop(listener);
    while lasting.join_next().await.is_some() || brief.join_next().await.is_some() {}
}

async fn answer_and_close(response: Response) -> Response {
    let is_endless = response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind == "text/event-stream");
    let response = if is_endless { Crowded::refusal().into_response() } else { response };
    ([(header::CONNECTION, "close")], response).into_response()
}

fn refusal(limit: usize) -> Router {
    let cause = format!("the server is at its limit of {limit} connections; try again in a moment");
    let error = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause);
    let refuse = ([(header::CONNECTION, "close")], error);
    Router::new().fallback(refuse)
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    tls: Option<TlsAcceptor>,
    Peer { address: peer, account }: Peer,
    router: Router,
    limits: Limits,
    stopping: CancellationToken,
) {
    let stream = match tls.filter(|_| account.is_none()) {
        None => Either::Left(stream),
        Some(tls) => {
            match stopping.run_until_cancelled(timeout(limits.sending, tls.accept(stream))).await {
                Some(Ok(Ok(secured))) => Either::Right(secured),
                _ => return tracing::debug!(%peer, "no TLS handshake"),
            }
        }
    };
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(limits.receiving));
    let mut stream = pin!(stream);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        account.map(|account| request.extensions_mut().insert(account));
        answer(router.clone(), request, limits.sending)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits.sending).max_buf_size(MAX_HEAD_BYTES);
    {
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream.as_mut()), service));
        match stopping.run_until_cancelled(connection.as_mut()).await {
            Some(Err(error)) if !error.is_parse() => return tracing::debug!(%peer, "{error}"),
            Some(_) => {}
            None => {
                connection.as_mut().graceful_shutdown();
                return connection.await.unwrap_or_default();
            }
        }
    }
    // Closing with bytes unread would reset the connection, and the client would miss the refusal.
    let _ = timeout(BRIEFLY, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}

/// A body that a route leaves unread ends the connection, unannounced, and so fails the client's next request.
/// A short one is therefore read first, and after any other the end is announced.
async fn answer(
    router: Router,
    request: Request<Incoming>,
    patience: Duration,
) -> Result<Response, Infallible> {
    let (head, body) = request.into_parts();
    let length = body.size_hint().exact().filter(|&length| length <= MAX_HEAD_BYTES as u64);
    let body = match length {
        Some(0) => Body::empty(),
        Some(_) => {
            Body::from_stream(stream::iter([to_bytes(within(patience, body), usize::MAX).await]))
        }
        None => within(patience, body),
    };
    let mut response = router.oneshot(Request::from_parts(head, body)).await?;
    if length.is_none() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(response)
}

/// The same body, but it fails if it has not all come in `time`.
fn within(time: Duration, body: Incoming) -> Body {
    let deadline = Instant::now() + time;
    Body::from_stream(stream::unfold(
        Body::new(body).into_data_stream(),
        move |mut chunks| async move {
            let chunk = match timeout_at(deadline, chunks.next()).await {
                Ok(chunk) => chunk?.map_err(io::Error::other),
                Err(_) => {
                    let cause = format!("the body did not arrive within the limit of {time:?}");
                    Err(io::Error::new(io::ErrorKind::TimedOut, cause))
                }
            };
            Some((chunk, chunks))
        },
    ))
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use axum::body::Bytes;
    use axum::routing::{get, post};
    use serde_json::Value;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream};

    use super::*;
    use crate::body::JsonBody;

    const LONG: Duration = Duration::from_secs(600);
    const SHORT: Duration = Duration::from_millis(300);
    const PATIENCE: Duration = Duration::from_secs(60);
    const GET: &str = "GET / HTTP/1.1\r\nConnection: close\r\n\r\n";

    async fn start(limits: Limits) -> SocketAddr {
        let endless = async || {
            Body::from_stream(stream::repeat(Bytes::from(vec![0; 1 << 16])).map(io::Result::Ok))
        };
        let router = Router::new()
            .route("/", get(async || "served").post(async || "ignored"))
            .route("/endless", get(endless))
            .route("/body", post(async |_: JsonBody<Value>| "read"));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve(
            listener,
            None,
            router,
            |router| router,
            limits,
            CancellationToken::new(),
        ));
        address
    }

    async fn open(address: SocketAddr, sent: &str) -> TcpStream {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(sent.as_bytes()).await.unwrap();
        stream
    }

    /// All that the server sends until it closes the connection.
    async fn rest_of(mut stream: TcpStream) -> String {
        let mut reply = String::new();
        let _ = timeout(PATIENCE, stream.read_to_string(&mut reply)).await.expect("it stays open");
        reply
    }

    async fn wait_until_served(address: SocketAddr) {
        let deadline = Instant::now() + PATIENCE;
        while !rest_of(open(address, GET).await).await.ends_with("served") {
            assert!(Instant::now() < deadline, "no connection was given up");
            tokio::time::sleep(SHORT).await;
        }
    }

    #[tokio::test]
    async fn a_client_that_falls_silent_is_cut_off() {
        let address = start(Limits { connections: 9, sending: SHORT, receiving: LONG }).await;
        for (sent, answer) in [
            ("", ""),
            ("GET / HTTP/1.1\r\nHost", ""),
            ("GET / HTTP/1.1\r\n\r\n", "served"),
            ("POST /body HTTP/1.1\r\nContent-Length: 9\r\n\r\n{", "limit of 300ms"),
        ] {
            let reply = rest_of(open(address, sent).await).await;
            assert!(reply.contains(answer), "{sent:?}: {reply}");
        }
    }

    #[tokio::test]
    async fn a_body_that_no_route_reads_does_not_fail_the_next_request() {
        let address = start(Limits { connections: 9, sending: LONG, receiving: LONG }).await;
        let mut stream = open(address, "POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n").await;
        tokio::time::sleep(SHORT).await;
        stream.write_all(format!("{{}}{GET}").as_bytes()).await.unwrap();
        assert!(rest_of(stream).await.ends_with("served"));
        let long = open(address, "POST / HTTP/1.1\r\nContent-Length: 999999\r\n\r\n").await;
        assert!(rest_of(long).await.contains("connection: close"));
    }

    #[tokio::test]
    async fn a_client_that_does_not_read_gives_up_its_place() {
        let address = start(Limits { connections: 1, sending: LONG, receiving: SHORT }).await;
        let _stalled = open(address, "GET /endless HTTP/1.1\r\n\r\n").await;
        wait_until_served(address).await;
    }

    #[tokio::test]
    async fn past_the_limit_newcomers_are_told_when_to_return_and_the_others_carry_on() {
        let address = start(Limits { connections: 1, sending: LONG, receiving: LONG }).await;
        let mut first = open(address, "").await;
        let refused = rest_of(open(address, GET).await).await;
        for part in ["HTTP/1.1 503", "retry-after: 1", "limit of 1 connections"] {
            assert!(refused.contains(part), "{refused}");
        }
        first.write_all(GET.as_bytes()).await.unwrap();
        assert!(rest_of(first).await.ends_with("served"));
        wait_until_served(address).await;
    }

    #[tokio::test]
    async fn the_last_connections_are_not_kept_open() {
        let address = start(Limits { connections: 4, sending: LONG, receiving: LONG }).await;
        let _idle = [open(address, "").await, open(address, "").await, open(address, "").await];
        let reply = rest_of(open(address, "GET / HTTP/1.1\r\n\r\n").await).await;
        assert!(reply.contains("connection: close") && reply.ends_with("served"), "{reply}");
    }

    #[tokio::test]
    async fn an_oversized_head_or_body_is_refused_without_being_read() {
        let address = start(Limits { connections: 9, sending: LONG, receiving: LONG }).await;
        let long_head = format!("GET / HTTP/1.1\r\nCookie: {}\r\n\r\n", "a".repeat(1 << 18));
        for (sent, status) in [
            (long_head.as_str(), "HTTP/1.1 431"),
            ("POST /body HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", "HTTP/1.1 413"),
        ] {
            let reply = rest_of(open(address, sent).await).await;
            assert!(reply.starts_with(status), "{reply}");
        }
    }
}
