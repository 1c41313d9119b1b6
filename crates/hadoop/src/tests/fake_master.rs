//! An application's master, which calls the manager and the nodes with the tokens that it is given.

use std::collections::HashMap;

use prost::Message;
use warpline_core::{AttemptId, ContainerId};

use super::fake_node::{Started, slots};
use super::{Rig, eventually};
use crate::messages::*;
use crate::rpc::client::{CallError, Client};
use crate::security::Credentials;

pub(super) const SCHEDULER: &str = "yarn.api.ApplicationMasterProtocolPB";

pub(super) struct FakeMaster {
    pub(super) attempt: AttemptId,
    pub(super) token: Token,
    pub(super) manager: Client,
    pub(super) response_id: i32,
    node_tokens: HashMap<String, Token>,
}

impl FakeMaster {
    pub(super) async fn connect(rig: &Rig, token: Token) -> Result<Self, CallError> {
        let manager =
            Client::connect(rig.ports().scheduler, SCHEDULER, "alice", Some(&token)).await?;
        let attempt = (&MasterTokenIdentifier::decode(&*token.identifier).unwrap().attempt).into();
        Ok(Self { attempt, token, manager, response_id: 0, node_tokens: HashMap::new() })
    }

    /// Connected with the token that it was launched with, and registered.
    pub(super) async fn started_by(rig: &Rig, launch: &Started) -> Self {
        let mut master = Self::connect(rig, token_of(launch)).await.unwrap();
        master.register().await.unwrap();
        master
    }

    pub(super) async fn register(&mut self) -> Result<RegisterMasterReply, CallError> {
        let request = RegisterMasterRequest { host: "master.example".into(), ..Default::default() };
        let reply: RegisterMasterReply =
            self.manager.call("registerApplicationMaster", &request).await?;
        self.keep(&reply.node_tokens);
        self.response_id = 0;
        Ok(reply)
    }

    pub(super) async fn send(
        &mut self,
        request: WireAllocateRequest,
    ) -> Result<WireAllocateReply, CallError> {
        let request = WireAllocateRequest { response_id: self.response_id, ..request };
        let reply: WireAllocateReply = self.manager.call("allocate", &request).await?;
        self.keep(&reply.node_tokens);
        self.response_id = reply.response_id;
        Ok(reply)
    }

    pub(super) async fn ask(&mut self, count: i32) -> WireAllocateReply {
        self.send(asking(count)).await.unwrap()
    }

    pub(super) async fn beat_until(
        &mut self,
        holds: impl Fn(&WireAllocateReply) -> bool,
    ) -> WireAllocateReply {
        let hear = async || Some(self.send(Default::default()).await.unwrap()).filter(&holds);
        eventually("the master is told", hear).await
    }

    /// Starts a container that it was granted.
    pub(super) async fn start(&self, container: &WireContainer) -> ContainerId {
        let (node, protocol) =
            (container.node.to_string(), "yarn.api.ContainerManagementProtocolPB");
        let mut client =
            Client::connect(&node, protocol, "alice", self.node_tokens.get(&node)).await.unwrap();
        let request =
            StartRequest { token: container.token.clone().unwrap(), ..Default::default() };
        let reply: StartReply = client
            .call("startContainers", &StartRequests { requests: vec![request] })
            .await
            .unwrap();
        assert_eq!(reply.failures, []);
        (&container.id).into()
    }

    /// Asks for one container, which there must be room for, and starts it.
    pub(super) async fn run_task(&mut self) -> ContainerId {
        let reply = self.ask(1).await;
        self.start(&reply.granted[0]).await
    }

    pub(super) async fn finish(&mut self, final_status: i32) -> Result<Done, CallError> {
        let request = FinishMasterRequest {
            final_status,
            diagnostics: "all done".into(),
            tracking_url: None,
        };
        self.manager.call("finishApplicationMaster", &request).await
    }

    fn keep(&mut self, tokens: &[NodeToken]) {
        self.node_tokens.extend(tokens.iter().map(|it| (it.node.to_string(), it.token.clone())));
    }
}

pub(super) fn token_of(launch: &Started) -> Token {
    let credentials = Credentials::read(launch.context.credentials.as_ref().unwrap()).unwrap();
    credentials.tokens.into_values().find(|token| token.kind == "YARN_AM_RM_TOKEN").unwrap()
}

/// For so many slots anywhere, at priority 5 and with the request id 7.
pub(super) fn asking(count: i32) -> WireAllocateRequest {
    let (priority, location, size) = (Priority { value: 5 }, "*".into(), Some(slots(1)));
    let ask =
        ResourceRequest { priority, location, size, count, request_id: 7, ..Default::default() };
    WireAllocateRequest { asks: vec![ask], ..Default::default() }
}
