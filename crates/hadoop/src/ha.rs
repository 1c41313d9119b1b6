//! The admin port of a member of a pair. It outlasts every role, and also speaks `HAServiceProtocol`.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use warpline_config::Service as Listed;
use warpline_service::{Active, Found, Pair, Principal, Service};

use crate::admin::{self, AdminProtocol};
use crate::claim;
use crate::error::{Exception, RemoteError, Result};
use crate::messages::ServiceStatus;
use crate::rpc::{Identity, Protocol};

/// Callers give up after two minutes.
pub(crate) const LONGEST_HOLD: Duration = Duration::from_secs(100);
const METHODS: [&str; 5] = [
    "getServiceStatus",
    "monitorHealth",
    "transitionToActive",
    "transitionToStandby",
    "transitionToObserver",
];

pub(crate) fn standby_exception() -> RemoteError {
    Exception::Standby.because("this member is a standby")
}

pub(crate) struct MemberProtocol {
    pub(crate) service: Service,
    pub(crate) pair: Arc<Pair>,
}

impl Protocol for MemberProtocol {
    /// Who it is depends on the life in which each call is served.
    type Session = (IpAddr, Identity);

    const PROTOCOLS: &[&str] = &[admin::PROTOCOL, "ha.HAServiceProtocol"];

    async fn open(&self, peer: IpAddr, identity: Identity) -> Result<Self::Session> {
        Ok((peer, identity))
    }

    async fn call(&self, session: &Self::Session, method: &str, body: Bytes) -> Result<Vec<u8>> {
        if METHODS.contains(&method) {
            return match self.service.active() {
                Some(active) => as_active(&active, session, method).await,
                None => self.as_standby(session, method).await,
            };
        }
        let Found::Here(active) = self.service.find_active(LONGEST_HOLD).await else {
            return Err(standby_exception());
        };
        let admin = AdminProtocol(Arc::clone(&active));
        let who = admin.open(session.0, session.1.clone()).await?;
        active
            .during(admin.call(&who, method, body))
            .await
            .unwrap_or_else(|| Err(standby_exception()))
    }
}

async fn as_active(
    active: &Arc<Active>,
    (peer, identity): &(IpAddr, Identity),
    method: &str,
) -> Result<Vec<u8>> {
    let who = claim::admitted(active, Listed::Failover, *peer, identity.clone()).await?;
    let caller = active.caller(&who).await;
    let outcome = match (method, active.stats().stalled) {
        _ if !caller.admin => Err(claim::not_admin(&caller.user.name)),
        ("getServiceStatus", _) => {
            Ok(ServiceStatus { state: ServiceStatus::ACTIVE, is_ready: true, why_not: None }
                .encode_to_vec())
        }
        ("monitorHealth", Some(wait)) => Err(Exception::Unhealthy
            .because(format!("nothing has been stored for {} s", wait.as_secs()))),
        ("monitorHealth" | "transitionToActive", _) => Ok(Vec::new()),
        ("transitionToStandby", _) => caller
            .hand_over()
            .await
            .map(|()| Vec::new())
            .map_err(|why| Exception::ServiceFailed.because(why)),
        _ => Err(Exception::ServiceFailed.because("a manager cannot be an observer")),
    };
    if method.starts_with("transition") {
        active.audit_log.record(claim::audit_entry(&who, method, None, &outcome)).await;
    }
    outcome
}

impl MemberProtocol {
    async fn as_standby(
        &self,
        (peer, identity): &(IpAddr, Identity),
        method: &str,
    ) -> Result<Vec<u8>> {
        let gate = self.pair.gate();
        let (caller, acts_for) = claim::caller(&gate.config, *peer, identity.clone())?;
        // It cannot check who may act for whom, so both must be administrators.
        let other = acts_for.map(|name| Principal::new(&name, caller.proof, *peer));
        for who in other.iter().chain([&caller]) {
            gate.admit(Listed::Failover, who).await.map_err(claim::unauthorized)?;
            if !gate.is_admin(who).await {
                return Err(claim::not_admin(&who.name));
            }
        }
        match (method, self.pair.status().not_ready) {
            ("getServiceStatus", why_not) => {
                let status = ServiceStatus {
                    state: ServiceStatus::STANDBY,
                    is_ready: why_not.is_none(),
                    why_not,
                };
                Ok(status.encode_to_vec())
            }
            ("monitorHealth", Some(why)) => {
                Err(Exception::Unhealthy.because(format!("it cannot take over: {why}")))
            }
            ("monitorHealth" | "transitionToStandby", _) => Ok(Vec::new()),
            _ => Err(Exception::ServiceFailed.because(
                "ZooKeeper chooses the active member; use -transitionToStandby on the one that is",
            )),
        }
    }
}
