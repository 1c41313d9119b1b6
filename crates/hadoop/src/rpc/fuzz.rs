//! Whatever is sent on a connection, it gets whole frames back and then ends.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use warpline_config::Protection;

use super::frame::{self, CONTEXT_CALL, MAGIC, PING_CALL, PROTOBUF_KIND, SASL_CALL, WITH_SASL};
use super::server::{Admission, connect};
use super::*;
use crate::messages::{
    CallHeader, ConnectionContext, MethodHeader, ReplyHeader, Sasl, UserInformation,
};

/// Answers each call with its request.
struct Echo<const DEMANDS_TOKEN: bool>;

impl<const DEMANDS_TOKEN: bool> Protocol for Echo<DEMANDS_TOKEN> {
    type Session = ();

    const PROTOCOLS: &[&str] = &["Echo"];
    const PROOFS: Proofs = if DEMANDS_TOKEN { Proofs::Tokens } else { Proofs::Both };

    fn password(&self, _: &[u8]) -> Result<Vec<u8>> {
        Ok(b"never sent".into())
    }

    async fn open(&self, _: IpAddr, identity: Identity) -> Result<()> {
        assert!(matches!(identity, Identity::Claimed(_)), "a token was taken without its password");
        Ok(())
    }

    async fn call(&self, _: &(), _: &str, request: Bytes) -> Result<Vec<u8>> {
        handle(request, async |user: UserInformation| Ok(user)).await
    }
}

fn conversation(sasl: &[Sasl]) -> Vec<u8> {
    let mut out = [&MAGIC[..], &[0, if sasl.is_empty() { 0 } else { WITH_SASL }]].concat();
    let mut put = |call_id, parts: &[&[u8]]| {
        let header = CallHeader { kind: PROTOBUF_KIND, call_id, ..Default::default() };
        frame::put(&mut out, &header, parts);
    };
    sasl.iter().for_each(|step| put(SASL_CALL, &[&step.encode_to_vec()]));
    let (user, protocol) = (
        UserInformation { effective_user: "ann".into(), real_user: Some("hue".into()) },
        "org.apache.hadoop.Echo".to_owned(),
    );
    let context = ConnectionContext { user: Some(user.clone()), protocol: protocol.clone() };
    put(CONTEXT_CALL, &[&context.encode_to_vec()]);
    put(PING_CALL, &[]);
    let method = MethodHeader { method: "echo".into(), protocol, version: 1 };
    put(1, &[&method.encode_to_vec(), &user.encode_to_vec()]);
    out
}

/// The headers of the replies.
async fn exchange(listener: &TcpListener, service: impl Protocol, sent: &[u8]) -> Vec<ReplyHeader> {
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let (stream, peer) = listener.accept().await.unwrap();
    let (admission, mut received) = (
        Admission {
            networks: Vec::new(),
            max_frame_bytes: 4096,
            login: None,
            protection: Protection::ALL.into(),
        },
        Vec::new(),
    );
    // The server may hang up at any point.
    let talk = async {
        client.write_all(sent).await?;
        client.shutdown().await?;
        client.read_to_end(&mut received).await
    };
    let activity = Default::default();
    let _ = tokio::join!(connect(stream, peer.ip(), &service, &admission, &activity), talk);
    let (mut rest, mut headers) = (Bytes::from(received), Vec::new());
    while !rest.is_empty() {
        let length = bytes::Buf::get_u32(&mut rest) as usize;
        headers.push(frame::take(&mut rest.split_to(length)).unwrap());
    }
    headers
}

#[test]
fn fuzzed_frames() {
    let step = |state, token: &str| Sasl {
        state,
        token: Some(token.into()),
        auths: vec![handshake::token_auth(None)],
    };
    let steps = [
        step(Sasl::NEGOTIATE, ""),
        step(Sasl::INITIATE, r#"username="d2hv",cnonce="c",response=00"#),
    ];
    let examples = [0, 1, 2].map(|count| conversation(&steps[..count]));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    warpline_fuzz::fuzz(500, &examples, |input| {
        let open = runtime.block_on(exchange(&listener, Echo::<false>, input));
        let guarded = runtime.block_on(exchange(&listener, Echo::<true>, input));
        let is_understood = |reply: &ReplyHeader| {
            reply.status == ReplyHeader::SUCCESS
                || reply.exception_class.as_ref().unwrap().ends_with("InvalidToken")
        };
        [open, guarded].iter().any(|replies| replies.iter().all(is_understood))
    });
}
