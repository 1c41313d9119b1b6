//! The master protocol: an application's master registers, asks for containers, and finishes.

mod attempt;
mod constraints;
mod containers;
mod request;
mod resizes;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use warpline_config::Service;
use warpline_core::{AppState, AttemptId, Outcome, Registration, Rejected};
use warpline_service::{Error, Principal, Proof, lock};

use crate::claim::unauthorized;
use crate::context::Context;
use crate::error::{Exception, Result, no_such_method};
use crate::messages::{
    Done, FinishMasterRequest, MASTER_PROTOCOL, MasterTokenIdentifier, RegisterMasterReply,
    RegisterMasterRequest,
};
use crate::rpc::{Identity, Proofs, Protocol, handle};
use attempt::Attempt;
pub(crate) use containers::signed;

const SWEEP_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct MasterProtocol {
    context: Arc<Context>,
    /// Kept here and not with a connection, because a master may connect again.
    attempts: Arc<Mutex<BTreeMap<AttemptId, Arc<Attempt>>>>,
}

/// What the token that opened a connection says.
pub(crate) struct Bearer {
    attempt: AttemptId,
    key_id: i32,
}

impl Protocol for MasterProtocol {
    type Session = Bearer;

    const PROTOCOLS: &[&str] = &[MASTER_PROTOCOL];
    const PROOFS: Proofs = Proofs::Tokens;

    fn password(&self, identifier: &[u8]) -> Result<Vec<u8>> {
        self.context.keys.get().master_password(identifier).ok_or_else(|| {
            Exception::InvalidToken.because("the token was not issued here, or its key has expired")
        })
    }

    async fn open(&self, peer: IpAddr, identity: Identity) -> Result<Bearer> {
        let Identity::Token(identifier) = identity else {
            return Err(Exception::AccessControl
                .because("this port takes only the token of an application's master"));
        };
        let MasterTokenIdentifier { attempt, key_id } = Message::decode(&*identifier)?;
        let attempt = AttemptId::from(&attempt);
        // As on Hadoop, the service's list sees the attempt's id for a name.
        let master = Principal::new(&attempt.to_string(), Proof::Delegation, peer);
        self.context.active.gate().admit(Service::Master, &master).await.map_err(unauthorized)?;
        Ok(Bearer { attempt, key_id })
    }

    async fn call(&self, bearer: &Bearer, method: &str, request: Bytes) -> Result<Vec<u8>> {
        let id = bearer.attempt;
        match method {
            "allocate" => self.allocate(bearer, &request).await,
            "registerApplicationMaster" => {
                Box::pin(handle(request, |request| self.register(id, request))).await
            }
            "finishApplicationMaster" => {
                Box::pin(handle(request, |request| self.finish(id, request))).await
            }
            _ => Err(no_such_method(method)),
        }
    }
}

impl MasterProtocol {
    pub(crate) fn new(context: &Arc<Context>) -> Self {
        Self { context: Arc::clone(context), attempts: Arc::default() }
    }

    async fn register(
        &self,
        id: AttemptId,
        request: RegisterMasterRequest,
    ) -> Result<RegisterMasterReply> {
        let attempt = self.attempt(id).await?;
        let RegisterMasterRequest { host, rpc_port, tracking_url, placement_constraints } = request;
        let standing = constraints::Standing::read(placement_constraints)?;
        let registration = Registration { host, rpc_port, tracking_url };
        let reply = self.context.active.register_master(id, registration).await?;
        *lock(&attempt.standing) = standing;
        Ok(attempt.registered(&self.context, &reply))
    }

    async fn allocate(&self, bearer: &Bearer, request: &[u8]) -> Result<Vec<u8>> {
        let attempt = self.attempt(bearer.attempt).await?;
        let request =
            request::read(request, &lock(&attempt.standing), &self.context.active.config())?;
        let reply = self.context.active.allocate(bearer.attempt, request).await?;
        Ok(attempt.allocated(&self.context, &reply, bearer.key_id))
    }

    async fn finish(&self, id: AttemptId, request: FinishMasterRequest) -> Result<Done> {
        let active = &self.context.active;
        let outcome = Outcome::ALL.get(request.final_status as usize).copied().unwrap_or_default();
        match active.finish_master(id, outcome, request.diagnostics, request.tracking_url).await {
            // A repeat, because our reply was lost, finds the application gone.
            Err(Error::Rejected(Rejected::UnknownAttempt(_))) if self.has_finished(id).await => {}
            outcome => outcome?,
        }
        Ok(Done { done: true })
    }

    async fn has_finished(&self, id: AttemptId) -> bool {
        self.context.active.app(id.app).await.is_ok_and(|app| {
            let record = &app.view.record;
            record.state == AppState::Finished
                && record.attempts.last().is_some_and(|last| last.id == id)
        })
    }

    async fn attempt(&self, id: AttemptId) -> Result<Arc<Attempt>> {
        if let Some(known) = lock(&self.attempts).get(&id) {
            return Ok(Arc::clone(known));
        }
        let app = match Box::pin(self.context.active.app(id.app)).await {
            // Masters quit on hearing that their attempt is unknown, and on nothing else.
            Err(Error::Rejected(Rejected::UnknownApp(_))) => {
                Err(Rejected::UnknownAttempt(id).into())
            }
            found => found,
        }?;
        let attempt = Arc::new(Attempt::new(id, &app));
        Ok(Arc::clone(lock(&self.attempts).entry(id).or_insert(attempt)))
    }

    pub(crate) async fn forget_ended_attempts(self) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let known: Vec<_> = lock(&self.attempts).keys().copied().collect();
            for id in self.context.active.ended_attempts(known).await.unwrap_or_default() {
                lock(&self.attempts).remove(&id);
            }
        }
    }
}
