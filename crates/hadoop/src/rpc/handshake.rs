//! The server's side of a connection, up to its first call.

use std::net::IpAddr;

use bytes::Bytes;
use tokio::io::AsyncReadExt;
use warpline_config::Protection;
use warpline_kerberos::{Accepted, Login, Name};

use super::channel::{Channel, Layer, Side};
use super::digest::{self, Exchange};
use super::frame::{self, CONTEXT_CALL, MAGIC, PING_CALL, SASL_CALL, WITH_SASL};
use super::server::Admission;
use super::{Identity, Proofs, Protocol};
use crate::error::{Exception, RemoteError, Result};
use crate::messages::{CallHeader, ConnectionContext, Sasl, SaslAuth, UserInformation};

pub(super) const TOKEN: &str = "TOKEN";
pub(super) const KERBEROS: &str = "KERBEROS";

pub(super) fn token_auth(challenge: Option<Vec<u8>>) -> SaslAuth {
    let [method, mechanism, protocol, server_id] =
        [TOKEN, "DIGEST-MD5", "", "default"].map(String::from);
    SaslAuth { method, mechanism, protocol, server_id, challenge }
}

fn ticket_auth(login: &Login) -> Option<SaslAuth> {
    let Name { primary, host, .. } = Name::parse(&login.principal).ok()?;
    let [method, mechanism, protocol, server_id] =
        [KERBEROS, "GSSAPI", primary, host.unwrap_or_default()].map(String::from);
    Some(SaslAuth { method, mechanism, protocol, server_id, challenge: None })
}

/// A mask of levels, and a buffer of 64 KiB (RFC 4752).
pub(super) fn levels(levels: &[Protection]) -> [u8; 4] {
    [levels.iter().fold(0, |mask, level| mask | *level as u8), 1, 0, 0]
}

pub(super) fn kerberos_layer(
    context: warpline_kerberos::Context,
    level: Protection,
) -> Option<Layer> {
    let seal = level == Protection::Privacy;
    (level != Protection::Authentication).then_some(Layer::Kerberos { context, seal })
}

pub(super) async fn open<P: Protocol>(
    protocol: &P,
    channel: &mut Channel,
    peer: IpAddr,
    admission: &Admission,
) -> Result<P::Session> {
    let mut opening = [0; 7];
    channel.stream().read_exact(&mut opening).await?;
    if !opening.starts_with(MAGIC) {
        return Err(Exception::Malformed.because("this port speaks version 9 of Hadoop's RPC"));
    }
    let login = admission.login.as_ref().filter(|_| P::PROOFS != Proofs::Tokens);
    let takes_tokens =
        P::PROOFS == Proofs::Tokens || (P::PROOFS == Proofs::Both && login.is_some());
    let mut proven = None;
    if opening[6] == WITH_SASL {
        expect(channel, SASL_CALL).await?;
        let (mut confirmation, mut layer) = (None, None);
        if takes_tokens || login.is_some() {
            let nonce = takes_tokens.then(digest::nonce);
            let challenge = nonce.as_ref().map(|it| digest::challenge(it, &admission.protection));
            let auths = challenge.map(|it| token_auth(Some(it))).into_iter();
            let auths = auths.chain(login.and_then(ticket_auth)).collect();
            channel.send_step(&Sasl { state: Sasl::NEGOTIATE, token: None, auths }).await?;
            let Sasl { token, auths, .. } = next_step(channel, Sasl::INITIATE).await?;
            let (token, offered) = (token.unwrap_or_default(), &admission.protection);
            let identity;
            (identity, layer, confirmation) =
                match (auths.first().map(|it| &*it.method), login, nonce) {
                    (Some(KERBEROS), Some(login), _) => {
                        by_ticket(channel, login, token, offered).await?
                    }
                    (Some(TOKEN), _, Some(nonce)) => by_token(protocol, &token, &nonce, offered)?,
                    _ => {
                        return Err(Exception::AccessControl.because("that method was not offered"));
                    }
                };
            proven = Some(identity);
        }
        // A success without a challenge tells the client to go on with simple authentication.
        channel.send_sasl(Sasl::SUCCESS, confirmation).await?;
        channel.begin(layer, admission.max_frame_bytes);
    } else if login.is_some() {
        return Err(Exception::AccessControl.because(
            "this port believes no claimed name: run kinit, and set hadoop.security.authentication to kerberos",
        ));
    }
    let context: ConnectionContext = frame::take(&mut expect(channel, CONTEXT_CALL).await?)?;
    if opening[6] != WITH_SASL {
        channel.begin(None, admission.max_frame_bytes);
    }
    protocol.open(peer, named(proven, context.user.unwrap_or_default())).await
}

/// After a ticket, any name but the caller's own asks to act for that user. A token says whose it is.
fn named(proven: Option<Identity>, names: UserInformation) -> Identity {
    match proven {
        Some(Identity::Ticket { principal, .. }) => {
            let acts_for =
                Some(names.effective_user).filter(|it| !it.is_empty() && *it != principal);
            Identity::Ticket { principal, acts_for }
        }
        Some(identity) => identity,
        None => Identity::Claimed(names),
    }
}

/// Who it is, the layer that was agreed on, and our last word.
type Proven = (Identity, Option<Layer>, Option<Vec<u8>>);

fn by_token(
    protocol: &impl Protocol,
    response: &[u8],
    nonce: &str,
    offered: &[Protection],
) -> Result<Proven> {
    let wrong =
        || Exception::InvalidToken.because("the token was not issued here, or its key has expired");
    let (exchange, proof) = Exchange::from_response(response, nonce, offered).ok_or_else(wrong)?;
    let identifier = exchange.identifier().ok_or_else(wrong)?;
    let password = protocol.password(&identifier)?;
    if !exchange.is_proved(&proof, &password) {
        return Err(wrong());
    }
    let (layer, confirmation) =
        (exchange.layer(&password, Side::Server), exchange.confirmation(&password));
    Ok((Identity::Token(identifier), layer, Some(confirmation)))
}

async fn by_ticket(
    channel: &mut Channel,
    login: &Login,
    ticket: Vec<u8>,
    offered: &[Protection],
) -> Result<Proven> {
    let refused =
        |cause| Exception::AccessControl.because(format!("the ticket is refused: {cause}"));
    let Accepted { mut context, caller, reply } = login.accept(ticket).await.map_err(refused)?;
    if !reply.is_empty() {
        channel.send_sasl(Sasl::CHALLENGE, Some(reply)).await?;
        next_step(channel, Sasl::RESPONSE).await?;
    }
    let offer = context.wrap(&levels(offered), false).map_err(refused)?;
    channel.send_sasl(Sasl::CHALLENGE, Some(offer)).await?;
    let answer = next_step(channel, Sasl::RESPONSE).await.map_err(|error| {
        let names: Vec<_> = offered.iter().map(|level| level.name()).collect();
        let hint = format!("{caller} chose no hadoop.rpc.protection of {}", names.join(", "));
        Exception::AccessControl.because(format!("{hint}: {error}"))
    })?;
    let answer = context.unwrap(&answer.token.unwrap_or_default(), false).map_err(refused)?;
    let level = answer.split_first_chunk::<4>().and_then(|([bit, ..], name)| {
        let is_own = name.is_empty() || name == caller.as_bytes();
        offered.iter().find(|level| is_own && **level as u8 == *bit)
    });
    let level = level.ok_or_else(|| {
        Exception::AccessControl
            .because(format!("{caller} asks for a protection or a name that is not on offer"))
    })?;
    Ok((
        Identity::Ticket { principal: caller, acts_for: None },
        kerberos_layer(context, *level),
        None,
    ))
}

async fn next_step(channel: &mut Channel, state: i32) -> Result<Sasl> {
    let step: Sasl = frame::take(&mut expect(channel, SASL_CALL).await?)?;
    if step.state == state { Ok(step) } else { Err(out_of_turn(state, step.state)) }
}

/// The body of the next frame, which must be of this kind.
async fn expect(channel: &mut Channel, call_id: i32) -> Result<Bytes> {
    loop {
        let mut frame = channel.next().await?;
        match frame::take::<CallHeader>(&mut frame)?.call_id {
            PING_CALL => {}
            found if found == call_id => return Ok(frame),
            found => return Err(out_of_turn(call_id, found)),
        }
    }
}

fn out_of_turn(expected: i32, found: i32) -> RemoteError {
    Exception::Malformed.because(format!("expected step {expected}, but found {found}"))
}
