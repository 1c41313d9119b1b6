//! The client's side of a connection, with one call at a time. Timeouts are the caller's.

use std::io;

use prost::Message;
use tokio::net::{TcpStream, ToSocketAddrs};
use warpline_config::Protection;
use warpline_kerberos::{Login, Target};
use warpline_service::random_bytes;

use super::channel::{Channel, Layer, Side};
use super::digest::Exchange;
use super::frame::{self, CONTEXT_CALL, MAGIC, PROTOBUF_KIND, WITH_SASL};
use super::handshake::{KERBEROS, TOKEN, kerberos_layer, levels, token_auth};
use crate::error::RemoteError;
use crate::messages::{
    CallHeader, ConnectionContext, MethodHeader, ReplyHeader, Sasl, SaslAuth, Token,
    UserInformation,
};

const MAX_REPLY_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("its reply cannot be read: {0}")]
    Unreadable(#[from] RemoteError),
    #[error(transparent)]
    Kerberos(#[from] warpline_kerberos::Error),
    /// It has not proved itself, or does not offer what we demand.
    #[error("{0}")]
    Distrusted(String),
    #[error("{class}: {message}")]
    Thrown { class: String, message: String },
}

/// A connection whose server has said how it will take proof.
pub struct Offer {
    client: Client,
    auths: Vec<SaslAuth>,
}

pub struct Client {
    channel: Channel,
    protocol: String,
    client_id: Vec<u8>,
    next_call: i32,
}

impl Client {
    /// Opens as `user`, and proves `token` if the server asks for one, under whatever protection it has.
    pub async fn connect(
        address: impl ToSocketAddrs,
        protocol: &str,
        user: &str,
        token: Option<&Token>,
    ) -> Result<Self, CallError> {
        let user = UserInformation { effective_user: user.into(), real_user: None };
        let Some(token) = token else { return Self::connect_as(address, protocol, user).await };
        let offer = Self::negotiate(address, protocol).await?;
        if offer.auths.is_empty() {
            return offer.client.begin(None, Some(user)).await;
        }
        offer.with_token(token, &Protection::ALL).await
    }

    /// With no proof.
    pub async fn connect_as(
        address: impl ToSocketAddrs,
        protocol: &str,
        user: UserInformation,
    ) -> Result<Self, CallError> {
        Self::open(address, protocol, 0).await?.begin(None, Some(user)).await
    }

    pub async fn negotiate(
        address: impl ToSocketAddrs,
        protocol: &str,
    ) -> Result<Offer, CallError> {
        let mut client = Self::open(address, protocol, WITH_SASL).await?;
        client.channel.send_sasl(Sasl::NEGOTIATE, None).await?;
        Ok(Offer { auths: client.receive::<Sasl>().await?.auths, client })
    }

    async fn open(address: impl ToSocketAddrs, protocol: &str, sasl: u8) -> io::Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let mut channel = Channel::new(stream, Side::Client, MAX_REPLY_BYTES);
        channel.send(&[&MAGIC[..], &[0, sasl]].concat()).await?;
        let protocol = format!("org.apache.hadoop.{protocol}");
        Ok(Self { channel, protocol, client_id: random_bytes(16), next_call: 0 })
    }

    async fn begin(
        mut self,
        layer: Option<Layer>,
        user: Option<UserInformation>,
    ) -> Result<Self, CallError> {
        self.channel.begin(layer, MAX_REPLY_BYTES);
        let context = ConnectionContext { user, protocol: self.protocol.clone() };
        self.send(CONTEXT_CALL, &[&context.encode_to_vec()]).await?;
        Ok(self)
    }

    /// Sends a step of SASL, and returns the token of the next.
    async fn step(
        &mut self,
        state: i32,
        token: Vec<u8>,
        auth: Option<SaslAuth>,
    ) -> Result<Vec<u8>, CallError> {
        self.channel
            .send_step(&Sasl { state, token: Some(token), auths: Vec::from_iter(auth) })
            .await?;
        Ok(self.receive::<Sasl>().await?.token.unwrap_or_default())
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
        self.channel.send(&out).await
    }

    async fn receive<R: Message + Default>(&mut self) -> Result<R, CallError> {
        let mut frame = self.channel.next().await?;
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

fn no_level_in_common(wanted: &[Protection]) -> CallError {
    let names: Vec<_> = wanted.iter().map(|level| level.name()).collect();
    CallError::Distrusted(format!("its hadoop.rpc.protection has none of {}", names.join(", ")))
}

impl Offer {
    fn auth(&self, method: &str) -> Result<&SaslAuth, CallError> {
        let found = self.auths.iter().find(|auth| auth.method == method);
        found.ok_or_else(|| CallError::Distrusted(format!("it does not offer the method {method}")))
    }

    /// The first two parts of the principal that the server says it is.
    pub fn principal(&self) -> Result<(&str, &str), CallError> {
        self.auth(KERBEROS).map(|auth| (&*auth.protocol, &*auth.server_id))
    }

    /// Under the first of the `wanted` levels that the server has.
    pub async fn with_token(
        mut self,
        token: &Token,
        wanted: &[Protection],
    ) -> Result<Client, CallError> {
        let challenge = self.auth(TOKEN)?.challenge.as_deref().unwrap_or_default();
        let exchange = Exchange::from_challenge(challenge, &token.identifier, wanted);
        let (exchange, password) =
            (exchange.ok_or_else(|| no_level_in_common(wanted))?, &token.password);
        let proof =
            self.client.step(Sasl::INITIATE, exchange.response(password), Some(token_auth(None)));
        if proof.await? != exchange.confirmation(password) {
            return Err(CallError::Distrusted("it does not know the token's password".into()));
        }
        self.client.begin(exchange.layer(password, Side::Client), None).await
    }

    /// With a ticket for `server`, and perhaps for another user.
    pub async fn with_ticket(
        self,
        login: &Login,
        server: String,
        acts_for: Option<&str>,
        wanted: &[Protection],
    ) -> Result<Client, CallError> {
        let (auth, mut client) = (self.auth(KERBEROS)?.clone(), self.client);
        let (mut context, ticket) = login.call(Target::Principal(server)).await?;
        context.confirm(&client.step(Sasl::INITIATE, ticket, Some(auth)).await?)?;
        let offer = context.unwrap(&client.step(Sasl::RESPONSE, Vec::new(), None).await?, false)?;
        let level =
            wanted.iter().find(|it| offer.first().is_some_and(|mask| mask & **it as u8 != 0));
        let level = *level.ok_or_else(|| no_level_in_common(wanted))?;
        client.step(Sasl::RESPONSE, context.wrap(&levels(&[level]), false)?, None).await?;
        let effective_user = acts_for.unwrap_or(&login.principal).into();
        let user = UserInformation { effective_user, real_user: None };
        client.begin(kerberos_layer(context, level), Some(user)).await
    }
}
