//! Whatever arrives on a port harms no other connection.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::fake_master::asking;
use super::*;
use crate::StartError;
use crate::messages::*;
use crate::rpc::client::Client;
use crate::rpc::frame::{self, CONTEXT_CALL, PING_CALL, PROTOBUF_KIND};

fn framed(call_id: i32, kind: i32, parts: &[&[u8]]) -> Vec<u8> {
    let mut out = Vec::new();
    frame::put(&mut out, &CallHeader { kind, call_id, ..Default::default() }, parts);
    out
}

fn after_handshake(bytes: &[u8]) -> Vec<u8> {
    let (context, ping) =
        (framed(CONTEXT_CALL, PROTOBUF_KIND, &[b""]), framed(PING_CALL, PROTOBUF_KIND, &[]));
    [b"hrpc\x09\0\0", &*context, &*ping, bytes].concat()
}

#[tokio::test]
async fn a_malformed_or_oversized_frame_closes_only_its_own_connection() {
    let rig = Rig::with(&[("ipc.maximum.data.length", "100000")]).await;
    let mut node = FakeNode::join(&rig, 1).await;
    let protocol = format!("org.apache.hadoop.{TRACKER_PROTOCOL}");
    let method =
        MethodHeader { method: "nodeHeartbeat".into(), protocol, version: 1 }.encode_to_vec();
    for (bytes, complaint) in [
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "version 9"),
        (b"hrpc\x09\0\0\x7f\xff\xff\xff".to_vec(), "too big"),
        (after_handshake(&100_001u32.to_be_bytes()), "ipc.maximum.data.length, 100000 bytes"),
        (after_handshake(&[0, 0, 0, 2, 100, 0]), "longer than its frame"),
        (after_handshake(&framed(1, 1, &[&method, b""])), "not a protobuf call"),
        (after_handshake(&framed(1, PROTOBUF_KIND, &[&method, b"\xff\xff"])), "failed to decode"),
    ] {
        let (mut stream, mut reply) =
            (TcpStream::connect(rig.ports().tracker).await.unwrap(), Vec::new());
        stream.write_all(&bytes).await.unwrap();
        stream.read_to_end(&mut reply).await.unwrap();
        let header = ReplyHeader::decode_length_delimited(&reply[4..]).unwrap();
        assert_eq!(header.status, ReplyHeader::FATAL);
        assert!(header.error_message.as_ref().unwrap().contains(complaint), "{header:?}");
        assert_eq!(node.beat().await.action, 0);
    }
}

#[tokio::test]
async fn an_unknown_method_or_protocol_is_only_an_error() {
    let rig = Rig::new().await;
    let mut node = FakeNode::join(&rig, 1).await;
    assert_eq!(
        thrown(node.tracker.call::<Empty>("dance", &Empty {}).await).0,
        "RpcNoSuchMethodException"
    );
    assert_eq!(node.beat().await.action, 0);
    // A client that holds any token opens with SASL, also where none is needed.
    let mut client = Client::connect(rig.ports().tracker, "Other", "yarn", Some(&Token::default()))
        .await
        .unwrap();
    assert_eq!(
        thrown(client.call::<Empty>("nodeHeartbeat", &Empty {}).await).0,
        "RpcNoSuchProtocolException"
    );
}

#[tokio::test]
async fn damaged_requests_leave_the_books_whole() {
    fn damage<M: Message + Default>(random: &mut fastrand::Rng, message: &M) -> M {
        loop {
            let mut bytes = message.encode_to_vec();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..bytes.len());
                bytes[at] = random.u8(..);
            }
            if let Ok(damaged) = M::decode(&*bytes) {
                return damaged;
            }
        }
    }
    let (rig, random) = (Rig::new().await, &mut fastrand::Rng::with_seed(4));
    let (mut node, mut master) = rig.running_app(8).await;
    let task = master.run_task().await;
    for _ in 0..150 {
        // Its name is left alone, so that nothing is ever launched on another address.
        let request = RegisterNodeRequest {
            node: node.id.clone(),
            http_port: node.http_port,
            ..damage(random, &node.registration())
        };
        let registered = node.tracker.call::<Empty>("registerNodeManager", &request).await;
        let beaten =
            node.tracker.call::<Empty>("nodeHeartbeat", &damage(random, &node.heartbeat())).await;
        let request = WireAllocateRequest { releases: vec![task.into()], ..asking(2) };
        let allocated = master.send(damage(random, &request)).await.map(|_| Empty {});
        for outcome in [registered, beaten, allocated] {
            assert!(matches!(outcome, Ok(_) | Err(CallError::Thrown { .. })), "{outcome:?}");
        }
        rig.audit().await;
    }
}

#[tokio::test]
async fn a_port_beyond_loopback_needs_a_trusted_network() {
    let folder = configure(&[("yarn.resourcemanager.resource-tracker.address", "0.0.0.0:0")]);
    let refusal = listen(&Service::default(), &folder).await.err().unwrap();
    assert!(
        matches!(refusal, StartError::Untrusted { .. })
            && refusal.to_string().contains("--trust-network")
    );
}
