//! A connection's frames. Once SASL has agreed on a layer, they travel as a stream inside wrapped ones.

use std::io::{self, ErrorKind};

use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use prost::Message;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_util::codec::{Decoder, FramedRead, LengthDelimitedCodec};
use warpline_kerberos::Context;

use super::digest_layer::DigestLayer;
use super::frame::{self, PROTOBUF_KIND, SASL_CALL};
use crate::messages::{CallHeader, ReplyHeader, Sasl};

/// Both mechanisms announce a buffer of 64 KiB, and add a little to what they wrap.
const WRAPPED_BYTES: usize = 63 << 10;
const WRAPPING_BYTES: usize = 1 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Client,
    Server,
}

pub(super) enum Layer {
    Kerberos { context: Context, seal: bool },
    Digest(Box<DigestLayer>),
}

impl Layer {
    fn wrap(&mut self, message: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Kerberos { context, seal } => context.wrap(message, *seal).map_err(denied),
            Self::Digest(layer) => Ok(layer.wrap(message)),
        }
    }

    fn unwrap(&mut self, message: Vec<u8>) -> io::Result<Vec<u8>> {
        let unwrapped = match self {
            Self::Kerberos { context, seal } => context.unwrap(&message, *seal).ok(),
            Self::Digest(layer) => layer.unwrap(message),
        };
        unwrapped.ok_or_else(|| denied("a message has been altered, repeated or lost on its way"))
    }
}

fn denied(cause: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, cause.to_string())
}

pub(super) struct Channel {
    side: Side,
    frames: FramedRead<TcpStream, LengthDelimitedCodec>,
    /// Boxed, since most connections have none.
    wrapping: Option<Box<Wrapping>>,
}

struct Wrapping {
    layer: Layer,
    frames: LengthDelimitedCodec,
    unwrapped: BytesMut,
}

impl Channel {
    pub(super) fn new(stream: TcpStream, side: Side, max_bytes: usize) -> Self {
        let frames = LengthDelimitedCodec::builder().max_frame_length(max_bytes).new_read(stream);
        Self { side, frames, wrapping: None }
    }

    /// Ends the handshake.
    pub(super) fn begin(&mut self, layer: Option<Layer>, max_bytes: usize) {
        let outer = max_bytes + layer.as_ref().map_or(0, |_| WRAPPING_BYTES);
        self.frames.decoder_mut().set_max_frame_length(outer);
        let frames = LengthDelimitedCodec::builder().max_frame_length(max_bytes).new_codec();
        self.wrapping =
            layer.map(|layer| Box::new(Wrapping { layer, frames, unwrapped: BytesMut::new() }));
    }

    pub(super) fn stream(&mut self) -> &mut TcpStream {
        self.frames.get_mut()
    }

    /// Nothing is lost if it is cancelled. A frame that is too long is `InvalidData`, and one that
    /// its layer refuses is `PermissionDenied`.
    pub(super) async fn next(&mut self) -> io::Result<Bytes> {
        loop {
            if let Some(Wrapping { frames, unwrapped, .. }) = self.wrapping.as_deref_mut()
                && let Some(frame) = frames.decode(unwrapped)?
            {
                return Ok(frame.freeze());
            }
            let frame = self.frames.next().await.ok_or(ErrorKind::UnexpectedEof)??.freeze();
            let Some(wrapping) = &mut self.wrapping else { return Ok(frame) };
            let message = wrapped_in(frame).ok_or_else(|| denied("a message is not protected"))?;
            wrapping.unwrapped.extend_from_slice(&wrapping.layer.unwrap(message)?);
        }
    }

    /// Sends whole frames.
    pub(super) async fn send(&mut self, frames: &[u8]) -> io::Result<()> {
        let Some(wrapping) = &mut self.wrapping else {
            return self.frames.get_mut().write_all(frames).await;
        };
        for part in frames.chunks(WRAPPED_BYTES) {
            let token = Some(wrapping.layer.wrap(part)?);
            let out = self.side.sasl_frame(&Sasl { state: Sasl::WRAP, token, auths: Vec::new() });
            self.frames.get_mut().write_all(&out).await?;
            // Encryption is slow enough for a large reply to hold up other connections.
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    pub(super) async fn send_sasl(&mut self, state: i32, token: Option<Vec<u8>>) -> io::Result<()> {
        self.send_step(&Sasl { state, token, auths: Vec::new() }).await
    }

    pub(super) async fn send_step(&mut self, step: &Sasl) -> io::Result<()> {
        self.send(&self.side.sasl_frame(step)).await
    }
}

impl Side {
    fn sasl_frame(self, message: &Sasl) -> Vec<u8> {
        let (mut out, body) = (Vec::new(), message.encode_to_vec());
        match self {
            Self::Client => {
                let header =
                    CallHeader { kind: PROTOBUF_KIND, call_id: SASL_CALL, ..Default::default() };
                frame::put(&mut out, &header, &[&body]);
            }
            Self::Server => {
                let header = ReplyHeader { call_id: SASL_CALL as u32, ..Default::default() };
                frame::put(&mut out, &header, &[&body]);
            }
        }
        out
    }
}

/// The header is not read: the layer does not cover it, so it could say anything.
fn wrapped_in(mut frame: Bytes) -> Option<Vec<u8>> {
    frame::take_part(&mut frame).ok()?;
    frame::take::<Sasl>(&mut frame).ok().filter(|sasl| sasl.state == Sasl::WRAP)?.token
}
