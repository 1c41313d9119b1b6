//! The three kinds of token. Each is an identifier, with its HMAC for a password.

use prost::Message;
use prost::encoding::{message, string};
use warpline_core::{AttemptId, Container, Millis, Role};
use warpline_service::{Active, now};

use super::Keys;
use super::keys::Key;
use crate::messages::{
    ContainerTokenIdentifier, Fields, GUARANTEED, MasterTokenIdentifier, NodeId,
    NodeTokenIdentifier, Resource, Token,
};

/// What the container tokens of one application have in common.
pub(crate) struct Grantee<'a> {
    user: &'a str,
    log_aggregation: Option<&'a [u8]>,
    /// Nodes refuse containers from a manager other than the one that they last registered with.
    manager_id: u64,
    expires: Millis,
}

impl<'a> Grantee<'a> {
    /// For tokens that are made now.
    pub(crate) fn new(active: &Active, user: &'a str, log_aggregation: Option<&'a [u8]>) -> Self {
        let expires = now().saturating_add(active.config().cluster.settings.container_expiry);
        Self { user, log_aggregation, manager_id: active.cluster_timestamp(), expires }
    }
}

impl Keys {
    /// Lets a master call us.
    pub(crate) fn master_token(&self, attempt: AttemptId) -> Token {
        let key = self.master.newest();
        sign(
            key,
            "YARN_AM_RM_TOKEN",
            "",
            &MasterTokenIdentifier { attempt: attempt.into(), key_id: key.id() },
        )
    }

    pub(crate) fn master_password(&self, identifier: &[u8]) -> Option<Vec<u8>> {
        let key_id = MasterTokenIdentifier::decode(identifier).ok()?.key_id;
        Some(self.master.find(key_id)?.sign(identifier))
    }

    /// Lets a master, or us on its behalf, call a node.
    pub(crate) fn node_token(&self, attempt: AttemptId, node: &str, user: &str) -> Token {
        let key = &self.node.current;
        let identifier = NodeTokenIdentifier {
            attempt: attempt.into(),
            node: NodeId::of(node),
            user: user.into(),
            key_id: key.id(),
        };
        sign(key, "NMToken", node, &identifier)
    }

    pub(crate) fn container_signer(&self, grantee: &Grantee) -> ContainerSigner<'_> {
        let key = &self.container.current;
        let terms = ContainerTokenIdentifier {
            user: grantee.user.into(),
            expires: grantee.expires as i64,
            key_id: key.id(),
            manager_id: grantee.manager_id as i64,
            log_aggregation: grantee.log_aggregation.map(Vec::from),
            execution: GUARANTEED,
            ..Default::default()
        };
        ContainerSigner { key, token: Token::default(), terms, tail: Vec::new() }
    }

    /// Starts one container, once.
    pub(crate) fn container_token(
        &self,
        container: &Container,
        size: Resource,
        grantee: &Grantee,
    ) -> Token {
        self.container_signer(grantee).sign(container, &size).clone()
    }
}

/// Makes the container tokens of one application.
pub(crate) struct ContainerSigner<'a> {
    key: &'a Key,
    token: Token,
    /// The last identifier, with a blank id and node.
    terms: ContainerTokenIdentifier,
    /// What follows those two, encoded. Containers that are granted together mostly share it.
    tail: Vec<u8>,
}

impl ContainerSigner<'_> {
    /// Overwrites the last token, so that a run of them allocates nothing.
    pub(crate) fn sign(&mut self, container: &Container, size: &Resource) -> &Token {
        self.take_terms(container, size);
        let token = &mut self.token;
        token.identifier.clear();
        token.identifier.reserve(2 * self.tail.len());
        token.identifier.container_id(1, container.id);
        token.identifier.bytes(2, &container.node.id);
        token.identifier.extend_from_slice(&self.tail);
        self.key.sign_into(&token.identifier, &mut token.password);
        "ContainerToken".clone_into(&mut token.kind);
        token.service.clone_from(&container.node.id);
        token
    }

    fn take_terms(&mut self, container: &Container, size: &Resource) {
        let (terms, kind) = (&mut self.terms, if container.role == Role::Master { 1 } else { 2 });
        let new = (container.priority, container.granted as i64, kind, container.request_id);
        let old = (terms.priority.value, terms.created, terms.container_type, terms.request_id);
        let (version, tags) =
            (container.version as i32, container.tags.as_deref().map_or(&[][..], |it| it));
        if self.tail.is_empty()
            || new != old
            || *size != terms.size
            || version != terms.version
            || tags != terms.tags
        {
            (terms.version, terms.tags) = (version, tags.to_vec());
            (terms.priority.value, terms.created, terms.container_type, terms.request_id) = new;
            terms.size = size.clone();
            let blank = message::encoded_len(1, &terms.id) + string::encoded_len(2, &terms.node);
            self.tail.clear();
            terms.encode_raw(&mut self.tail);
            self.tail.drain(..blank);
        }
    }
}

/// Nodes encode an identifier again before they check it, which works because prost too writes fields in order.
fn sign(key: &Key, kind: &str, service: &str, identifier: &impl Message) -> Token {
    let identifier = identifier.encode_to_vec();
    Token {
        password: key.sign(&identifier),
        identifier,
        kind: kind.into(),
        service: service.into(),
    }
}
