//! The client's side of a connection, with one call at a time. Timeouts are the caller's.

use std::io;

use bytes::Bytes;
use futures_util::StreamExt;
use prost::Message;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, ToSocketAddrs};
use warpline_service::random_bytes;

use super::digest::Exchange;
use super::frame;
use super::frame::{CONTEXT_CALL, Frames, MAGIC, PROTOBUF_KIND, SASL_CALL, WITH_SASL};
use super::handshake::token_auth;
use crate::error::RemoteError;
use crate::messages::{
    CallHeader, ConnectionContext, MethodHeader, ReplyHeader, Sasl, Token, UserInformation,
};

const MAX_REPLY_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("its reply cannot be read: {0}")]
    Unreadable(#[from] RemoteError),
    #[error("{class}: {message}")]
    Thrown { class: String, message: String },
}

pub struct Client {
    frames: Frames<TcpStream>,
    protocol: String,
    client_id: Vec<u8>,
    next_call: i32,
}

impl Client {
    /// Opens as `user`, and proves `token` if the server asks for one.
    pub async fn connect(
        address: impl ToSocketAddrs,
        protocol: &str,
        user: &str,
        token: Option<&Token>,
    ) -> Result<Self, CallError> {
        let user = UserInformation { effective_user: user.into(), real_user: None };
        Self::connect_as(address, protocol, user, token).await
    }

    pub async fn connect_as(
        address: impl ToSocketAddrs,
        protocol: &str,
        user: UserInformation,
        token: Option<&Token>,
    ) -> Result<Self, CallError> {
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        stream.write_all(&[&MAGIC[..], &[0, token.map_or(0, |_| WITH_SASL)]].concat()).await?;
        let mut client = Self {
            frames: frame::frames(stream, MAX_REPLY_BYTES),
            protocol: format!("org.apache.hadoop.{protocol}"),
            client_id: random_bytes(16),
            next_call: 0,
        };
        let is_proved = match token {
            Some(token) => client.prove(token).await?,
            None => false,
        };
        let user = (!is_proved).then_some(user);
        let context = ConnectionContext { user, protocol: client.protocol.clone() };
        client.send(CONTEXT_CALL, &[&context.encode_to_vec()]).await?;
        Ok(client)
    }

    async fn prove(&mut self, token: &Token) -> Result<bool, CallError> {
        let negotiate = Sasl { state: Sasl::NEGOTIATE, ..Sasl::default() };
        self.send(SASL_CALL, &[&negotiate.encode_to_vec()]).await?;
        let offer: Sasl = self.receive().await?;
        if offer.state == Sasl::SUCCESS {
            return Ok(false);
        }
        let challenge = offer
            .auths
            .iter()
            .find(|auth| auth.method == "TOKEN")
            .and_then(|auth| auth.challenge.as_deref());
        let exchange =
            challenge.and_then(|challenge| Exchange::from_challenge(challenge, &token.identifier));
        let exchange = exchange.ok_or_else(|| {
            io::Error::other("it takes no tokens with hadoop.rpc.protection=authentication")
        })?;
        let response = Some(exchange.response(&token.password));
        let initiate =
            Sasl { state: Sasl::INITIATE, token: response, auths: vec![token_auth(None)] };
        self.send(SASL_CALL, &[&initiate.encode_to_vec()]).await?;
        if self.receive::<Sasl>().await?.token != Some(exchange.confirmation(&token.password)) {
            return Err(io::Error::other("it does not know the token's password").into());
        }
        Ok(true)
    }

    pub async fn call<R: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<R, CallError> {
        let header =
            MethodHeader { method: method.into(), protocol: self.protocol.clone(), version: 1 };
        self.next_call += 1;
        self.send(self.next_call, &[&header.encode_to_vec(), &request.encode_to_vec()]).await?;
        self.receive().await
    }

    async fn send(&mut self, call_id: i32, parts: &[&[u8]]) -> io::Result<()> {
        let client_id = self.client_id.clone();
        let header = CallHeader { kind: PROTOBUF_KIND, call_id, client_id, ..Default::default() };
        let mut out = Vec::new();
        frame::put(&mut out, &header, parts);
        self.frames.get_mut().write_all(&out).await
    }

    async fn receive<R: Message + Default>(&mut self) -> Result<R, CallError> {
        let next = self.frames.next().await.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?;
        let mut frame: Bytes = next?.freeze();
        let header: ReplyHeader = frame::take(&mut frame)?;
        if header.status != ReplyHeader::SUCCESS {
            let class = header.exception_class.unwrap_or_default();
            return Err(CallError::Thrown {
                class,
                message: header.error_message.unwrap_or_default(),
            });
        }
        Ok(frame::take(&mut frame)?)
    }
}
