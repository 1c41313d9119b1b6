//! Spells the scheduler's replies for one attempt's master, with the tokens that it lacks.

use std::sync::{Arc, Mutex};

use prost::Message;
use rustc_hash::FxHashMap;
use warpline_core::{
    AllocateReply, AttemptId, Container, NodeInfo, NodeState, NodeView, RegisterReply,
    ResourceTypes,
};
use warpline_service::{AppDetail, lock};

use super::constraints::{Standing, spell_rejection};
use super::containers::{encode_with_containers, signed, spell};
use super::resizes;
use crate::context::Context;
use crate::messages::{
    AclEntry, NodeId, NodeReport, NodeToken, PreemptionContainer, PreemptionContract,
    PreemptionMessage, Priority, RegisterMasterReply, Resource, StrictContract, Submission,
    UpdatedContainer, WireAllocateReply,
};
use crate::security::{Grantee, Keys};
use crate::{convert, launcher};

const SCHEDULED_BY_MEMORY: i32 = 0;
const SCHEDULED_BY_CPU: i32 = 1;

pub(super) struct Attempt {
    id: AttemptId,
    user: String,
    acls: Vec<AclEntry>,
    log_aggregation: Option<Vec<u8>>,
    sent: Mutex<Sent>,
    pub(super) standing: Mutex<Standing>,
}

/// Which reply brought each token, so that it is sent once, and again only if that reply is repeated.
#[derive(Default)]
struct Sent {
    node_key: i32,
    /// By the address of a node's record, which is made afresh each time that it registers.
    /// The record is held, so that no other takes its address.
    node_tokens: FxHashMap<usize, (Arc<NodeInfo>, i32)>,
    /// A key's id and the reply's.
    master_token: Option<(i32, i32)>,
}

impl Attempt {
    pub(super) fn new(id: AttemptId, app: &AppDetail) -> Self {
        let submission = Submission::decode(&*app.launch.native).unwrap_or_default();
        Self {
            id,
            user: app.view.record.spec.user.name.clone(),
            acls: launcher::acls(&app.launch),
            log_aggregation: submission.log_aggregation,
            sent: Mutex::default(),
            standing: Mutex::default(),
        }
    }

    pub(super) fn registered(
        &self,
        context: &Context,
        reply: &RegisterReply,
    ) -> RegisterMasterReply {
        let config = context.active.config();
        let types = &config.cluster.types;
        let by_cpu = (!config.cluster.settings.memory_only).then_some(SCHEDULED_BY_CPU);
        *lock(&self.sent) = Sent::default();
        RegisterMasterReply {
            max_allocation: Resource::of(&reply.max_allocation, types),
            client_key: context.secure.as_ref().map(|secure| secure.client_keys.of(self.id)),
            acls: self.acls.clone(),
            kept: reply.kept.iter().map(|container| spell(container, types)).collect(),
            queue: config.queue_for_clients(&reply.queue).into(),
            profiles: crate::profiles::all(&config),
            node_tokens: self.node_tokens(&context.keys.get(), reply.kept.iter(), 0),
            scheduled_by: [SCHEDULED_BY_MEMORY].into_iter().chain(by_cpu).collect(),
            resource_types: convert::type_infos(types),
        }
    }

    /// The encoded reply. `key_id` names the key of the token that the master has connected with.
    pub(super) fn allocated(
        &self,
        context: &Context,
        reply: &AllocateReply,
        key_id: i32,
    ) -> Vec<u8> {
        let (config, keys) = (context.active.config(), context.keys.get());
        let types = &config.cluster.types;
        let grantee = Grantee::new(&context.active, &self.user, self.log_aggregation.as_deref());
        let doomed: Vec<_> =
            reply.preempting.iter().map(|&id| PreemptionContainer { id: id.into() }).collect();
        let mut signer = keys.container_signer(&grantee);
        let updated_containers =
            reply.resized.iter().map(|(direction, container)| UpdatedContainer {
                kind: resizes::kind_of(*direction),
                container: signed(container, types, &mut signer),
            });
        let resized = reply.resized.iter().map(|(_, container)| container);
        let rest = WireAllocateReply {
            response_id: reply.response_id,
            granted: Vec::new(),
            updated: updated_containers.collect(),
            update_errors: reply
                .refused_resizes
                .iter()
                .map(|it| resizes::spell_refusal(it, types))
                .collect(),
            rejected: reply.rejected.iter().map(|it| spell_rejection(it, types)).collect(),
            finished: Vec::new(),
            headroom: Resource::of(&reply.headroom, types),
            updated_nodes: reply.updated_nodes.iter().map(|node| updated(node, types)).collect(),
            cluster_nodes: reply.cluster_nodes as i32,
            // Hadoop's fair scheduler fills the one contract and its capacity scheduler the other.
            preemption: (!doomed.is_empty()).then(|| PreemptionMessage {
                strict: StrictContract { containers: doomed.clone() },
                contract: PreemptionContract { containers: doomed },
            }),
            node_tokens: self.node_tokens(
                &keys,
                reply.granted.iter().chain(&reply.kept).chain(resized),
                reply.response_id,
            ),
            master_token: self
                .lacks_master_token(keys.master.newest().id(), key_id, reply.response_id)
                .then(|| keys.master_token(self.id)),
            priority: Priority { value: reply.priority },
            kept: reply.kept.iter().map(|container| spell(container, types)).collect(),
        };
        encode_with_containers(&rest, reply, types, signer)
    }

    fn node_tokens<'a>(
        &self,
        keys: &Keys,
        containers: impl Iterator<Item = &'a Container>,
        response_id: i32,
    ) -> Vec<NodeToken> {
        let mut sent = lock(&self.sent);
        if std::mem::replace(&mut sent.node_key, keys.node.current.id()) != sent.node_key {
            sent.node_tokens.clear();
        }
        let is_due = |node: &&Arc<NodeInfo>| {
            let known = sent.node_tokens.entry(Arc::as_ptr(node).addr());
            known.or_insert_with(|| (Arc::clone(node), response_id)).1 == response_id
        };
        let due = containers.map(|container| &container.node).filter(is_due);
        let mut due: Vec<_> = due.map(|node| node.id.as_str()).collect();
        due.sort_unstable();
        due.dedup();
        let token = |node| NodeToken {
            node: NodeId::of(node),
            token: keys.node_token(self.id, node, &self.user),
        };
        due.into_iter().map(token).collect()
    }

    fn lacks_master_token(&self, newest: i32, in_use: i32, response_id: i32) -> bool {
        if newest == in_use {
            return false;
        }
        let sent = &mut lock(&self.sent).master_token;
        sent.take_if(|(key, _)| *key != newest);
        sent.get_or_insert((newest, response_id)).1 == response_id
    }
}

fn updated(node: &NodeView, types: &ResourceTypes) -> NodeReport {
    let update = match node.state {
        NodeState::Running => 0,
        NodeState::Decommissioning => 2,
        NodeState::Unhealthy
        | NodeState::Decommissioned
        | NodeState::Lost
        | NodeState::Shutdown => 1,
    };
    NodeReport { update: Some(update), ..NodeReport::of(node, types) }
}
