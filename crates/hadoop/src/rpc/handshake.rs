//! The server's side of a connection, up to its first call.

use bytes::Bytes;
use futures_util::StreamExt;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::digest::{self, Exchange};
use super::frame::{self, CONTEXT_CALL, Frames, MAGIC, PING_CALL, SASL_CALL, WITH_SASL};
use super::{Identity, Protocol};
use crate::error::{Exception, RemoteError, Result};
use crate::messages::{CallHeader, ConnectionContext, Sasl, SaslAuth};

pub(super) fn token_auth(challenge: Option<Vec<u8>>) -> SaslAuth {
    let [method, mechanism, protocol, server_id] =
        ["TOKEN", "DIGEST-MD5", "", "default"].map(String::from);
    SaslAuth { method, mechanism, protocol, server_id, challenge }
}

pub(super) async fn open<P: Protocol>(
    protocol: &P,
    frames: &mut Frames<TcpStream>,
    peer: std::net::IpAddr,
) -> Result<P::Session> {
    let mut opening = [0; 7];
    frames.get_mut().read_exact(&mut opening).await.map_err(broken)?;
    if !opening.starts_with(MAGIC) {
        return Err(Exception::Malformed.because("this port speaks version 9 of Hadoop's RPC"));
    }
    let mut session = None;
    if opening[6] == WITH_SASL {
        expect(frames, SASL_CALL).await?;
        let mut confirmation = None;
        if P::DEMANDS_TOKEN {
            let (identifier, proof) = challenge(protocol, frames).await?;
            session = Some(protocol.open(peer, Identity::Token(identifier)).await?);
            confirmation = Some(proof);
        }
        // A success without a challenge tells the client to go on with simple authentication.
        send(frames, Sasl { state: Sasl::SUCCESS, token: confirmation, auths: Vec::new() }).await?;
    }
    let context: ConnectionContext = frame::take(&mut expect(frames, CONTEXT_CALL).await?)?;
    match session {
        Some(session) => Ok(session),
        None => protocol.open(peer, Identity::Claimed(context.user.unwrap_or_default())).await,
    }
}

/// Returns the identifier of the token that was proved, and our own proof.
async fn challenge(
    protocol: &impl Protocol,
    frames: &mut Frames<TcpStream>,
) -> Result<(Vec<u8>, Vec<u8>)> {
    let nonce = digest::nonce();
    let auths = vec![token_auth(Some(digest::challenge(&nonce)))];
    send(frames, Sasl { state: Sasl::NEGOTIATE, token: None, auths }).await?;
    let answer: Sasl = frame::take(&mut expect(frames, SASL_CALL).await?)?;
    let verify = || {
        let (exchange, proof) = Exchange::from_response(answer.token.as_deref()?, &nonce)?;
        let identifier = exchange.identifier()?;
        let password = protocol.password(&identifier)?;
        exchange
            .is_proved(&proof, &password)
            .then(|| (identifier, exchange.confirmation(&password)))
    };
    verify().ok_or_else(|| {
        Exception::InvalidToken.because("the token was not issued here, or its key has expired")
    })
}

/// The body of the next frame, which must be of this kind.
async fn expect(frames: &mut Frames<TcpStream>, call_id: i32) -> Result<Bytes> {
    loop {
        let next = frames.next().await.ok_or_else(|| broken("the peer hung up"))?;
        let mut frame = next.map_err(broken)?.freeze();
        match frame::take::<CallHeader>(&mut frame)?.call_id {
            PING_CALL => {}
            found if found == call_id => return Ok(frame),
            found => return Err(broken(format!("expected call {call_id}, but found {found}"))),
        }
    }
}

async fn send(frames: &mut Frames<TcpStream>, message: Sasl) -> Result<()> {
    let (mut out, call) = (Vec::new(), CallHeader { call_id: SASL_CALL, ..Default::default() });
    frame::put_reply(&mut out, call, &Ok(message.encode_to_vec()));
    frames.get_mut().write_all(&out).await.map_err(broken)
}

fn broken(cause: impl ToString) -> RemoteError {
    Exception::Malformed.because(cause)
}
