//! Accepts connections and answers their calls, in whatever order they finish.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ipnet::IpNet;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval_at, sleep, timeout};
use warpline_config::Protection;
use warpline_kerberos::Login;
use warpline_service::{RpcActivity, check_peer};

use super::channel::{Channel, Side};
use super::frame::{PING_CALL, PROTOBUF_KIND, SASL_CALL};
use super::{Protocol, frame, handshake};
use crate::error::{Exception, RemoteError, Result};
use crate::messages::{CallHeader, MethodHeader};

const MAX_CONNECTIONS: usize = 100_000;
/// Past this many, a connection's further calls wait in its socket.
const MAX_CALLS_IN_FLIGHT: usize = 256;
/// A ticket from Active Directory can have 64 KiB.
const MAX_HANDSHAKE_FRAME: usize = 80 << 10;
const FLUSH_BYTES: usize = 64 << 10;
/// For the handshake, and for the peer to take what we write.
const PATIENCE: Duration = Duration::from_secs(60);
/// A connection that brings no whole frame in one such period is closed. A waiting client pings every minute.
const IDLE_PERIOD: Duration = Duration::from_secs(120);
const LEAVE_PATIENCE: Duration = Duration::from_secs(2);
const OVERLOAD_PAUSE: Duration = Duration::from_millis(50);
const OVERLOAD_TRIES: u32 = 1000;

/// Who may connect, with what proof, and how much they may send at once.
pub(crate) struct Admission {
    /// Beside loopback.
    pub(crate) networks: Vec<IpNet>,
    pub(crate) max_frame_bytes: usize,
    /// Set under Kerberos.
    pub(crate) login: Option<Login>,
    pub(crate) protection: Vec<Protection>,
}

/// Runs until it is dropped, which closes its connections too.
pub(crate) async fn listen<F: Future<Output: Send> + Send + 'static>(
    listener: TcpListener,
    serve: impl Fn(TcpStream, IpAddr) -> F,
) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, peer)) => drop(connections.spawn(serve(stream, peer.ip()))),
                Err(error) => {
                    tracing::warn!("cannot accept an RPC connection: {error}");
                    sleep(Duration::from_secs(1)).await;
                }
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

pub(crate) async fn connect<P: Protocol>(
    stream: TcpStream,
    peer: IpAddr,
    protocol: &P,
    admission: &Admission,
    activity: &RpcActivity,
) {
    let _open = activity.open();
    let _ = stream.set_nodelay(true);
    let mut channel = Channel::new(stream, Side::Server, MAX_HANDSHAKE_FRAME);
    let conversation = async {
        check_peer(&admission.networks, peer)
            .map_err(|cause| Exception::AccessControl.because(cause))?;
        let opening =
            Box::pin(timeout(PATIENCE, handshake::open(protocol, &mut channel, peer, admission)));
        let session = opening
            .await
            .map_err(|_| Exception::Malformed.because("the handshake timed out"))??;
        converse(&mut channel, protocol, &session, admission.max_frame_bytes, activity).await
    };
    let outcome: Result<()> = conversation.await;
    match outcome.as_ref().map_err(|error| (error.kind, error)) {
        Ok(()) | Err((Exception::Stopping | Exception::Overloaded, _)) => {}
        Err((kind, error)) => {
            if kind == Exception::Malformed {
                tracing::debug!(%peer, "closing an RPC connection: {error}");
            } else {
                tracing::warn!(%peer, "refusing an RPC connection: {error}");
            }
            let _ = timeout(LEAVE_PATIENCE, take_leave(&mut channel, error)).await;
        }
    }
}

/// In place of a conversation.
pub(crate) async fn refuse(stream: TcpStream, error: RemoteError) {
    let mut channel = Channel::new(stream, Side::Server, 0);
    let _ = timeout(LEAVE_PATIENCE, take_leave(&mut channel, &error)).await;
}

async fn take_leave(channel: &mut Channel, error: &RemoteError) -> std::io::Result<u64> {
    let mut out = Vec::new();
    frame::put_fatal(&mut out, SASL_CALL, error);
    channel.send(&out).await?;
    let stream = channel.stream();
    stream.shutdown().await?;
    // Closing with input unread would reset the connection, and the peer might never see why.
    tokio::io::copy(stream, &mut tokio::io::sink()).await
}

async fn converse<P: Protocol>(
    channel: &mut Channel,
    protocol: &P,
    session: &P::Session,
    limit: usize,
    activity: &RpcActivity,
) -> Result<()> {
    let (mut calls, mut out) = (FuturesUnordered::new(), Vec::new());
    let (mut idle_check, mut was_active) =
        (interval_at(Instant::now() + IDLE_PERIOD, IDLE_PERIOD), false);
    loop {
        // Writing comes after reading, so that calls that arrived together are answered in one write.
        tokio::select! {
            biased;
            Some((call, outcome)) = calls.next() => match outcome {
                Err(error @ RemoteError { kind: Exception::Stopping | Exception::Malformed, .. }) => return Err(error),
                outcome => frame::put_reply(&mut out, call, &outcome),
            },
            next = channel.next(), if calls.len() < MAX_CALLS_IN_FLIGHT && out.len() < FLUSH_BYTES => {
                let mut frame = match next {
                    Ok(frame) => frame,
                    Err(error) if error.kind() == ErrorKind::InvalidData => {
                        let cause = format!("a frame is longer than ipc.maximum.data.length, {limit} bytes");
                        return Err(Exception::Malformed.because(cause));
                    }
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error.into()),
                    Err(_) => return Ok(()),
                };
                was_active = true;
                let call: CallHeader = frame::take(&mut frame)?;
                match call.call_id {
                    PING_CALL => {}
                    0.. if call.kind == PROTOBUF_KIND => {
                        calls.push(async move {
                            let (started, received) = (Instant::now(), frame.len());
                            let outcome = answer(protocol, session, frame).await;
                            let sent = outcome.as_ref().map_or(0, Vec::len);
                            activity.record(started.elapsed(), received, sent);
                            (call, outcome)
                        });
                    }
                    _ => return Err(Exception::Malformed.because("a frame is not a protobuf call")),
                }
            }
            () = async {}, if !out.is_empty() => {
                if !matches!(timeout(PATIENCE, channel.send(&out)).await, Ok(Ok(()))) {
                    return Ok(());
                }
                out.clear();
                out.shrink_to(2 * FLUSH_BYTES);
            }
            _ = idle_check.tick() => {
                if !std::mem::take(&mut was_active) && calls.is_empty() {
                    return Ok(());
                }
            }
        }
    }
}

async fn answer<P: Protocol>(
    protocol: &P,
    session: &P::Session,
    mut frame: Bytes,
) -> Result<Vec<u8>> {
    let MethodHeader { method, protocol: name, .. } = frame::take(&mut frame)?;
    let request = frame::take_part(&mut frame)?;
    if !name.strip_prefix("org.apache.hadoop.").is_some_and(|name| P::PROTOCOLS.contains(&name)) {
        return Err(
            Exception::NoSuchProtocol.because(format!("this port does not speak {name:.200}"))
        );
    }
    let mut tries = 1;
    loop {
        match protocol.call(session, &method, request.clone()).await {
            Err(error) if error.kind == Exception::Overloaded && tries < OVERLOAD_TRIES => {
                tries += 1
            }
            outcome => return outcome,
        }
        sleep(OVERLOAD_PAUSE).await;
    }
}
