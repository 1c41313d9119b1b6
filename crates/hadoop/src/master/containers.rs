//! Containers as masters are told of them. Grants are most of all that we write, so they take a short cut.

use prost::Message;
use warpline_core::{Container, ResourceTypes};

use crate::messages::{GUARANTEED, Priority, Resource, WireAllocateReply, WireContainer};
use crate::security::ContainerSigner;

/// What precedes each of a reply's `granted`: field 3, with a length.
const GRANTED_KEY: u8 = 3 << 3 | 2;
const USUAL_GRANT_BYTES: usize = 320;

/// Without a token.
pub(super) fn spell(container: &Container, types: &ResourceTypes) -> WireContainer {
    let mut wire = WireContainer::default();
    overwrite(&mut wire, container, types);
    wire
}

/// With a token, which is what has a node take its new size.
pub(crate) fn signed(
    container: &Container,
    types: &ResourceTypes,
    signer: &mut ContainerSigner,
) -> WireContainer {
    let mut wire = spell(container, types);
    signer.sign(container, &wire.size, wire.token.get_or_insert_default());
    wire
}

/// Encodes `reply` as if it held `granted`, each with its token. One record serves for them all.
pub(super) fn encode_with_grants(
    reply: &WireAllocateReply,
    granted: &[Container],
    types: &ResourceTypes,
    mut signer: ContainerSigner,
) -> Vec<u8> {
    let mut out = Vec::with_capacity(reply.encoded_len() + granted.len() * USUAL_GRANT_BYTES);
    reply.encode(&mut out).expect("a vector grows");
    let mut wire = WireContainer::default();
    for container in granted {
        overwrite(&mut wire, container, types);
        signer.sign(container, &wire.size, wire.token.get_or_insert_default());
        out.push(GRANTED_KEY);
        wire.encode_length_delimited(&mut out).expect("a vector grows");
    }
    out
}

fn overwrite(wire: &mut WireContainer, container: &Container, types: &ResourceTypes) {
    wire.id = container.id.into();
    wire.node.set(&container.node.id);
    wire.node_http_address.clone_from(&container.node.http_address);
    wire.size = Resource::of(&container.size, types);
    wire.priority = Priority { value: container.priority };
    wire.execution = GUARANTEED;
    wire.request_id = container.request_id;
    wire.version = container.version as i32;
    match &container.tags {
        Some(tags) => wire.tags.clone_from(tags),
        None => wire.tags.clear(),
    }
}
