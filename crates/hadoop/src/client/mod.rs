//! The client protocol: what Spark, MapReduce and the `yarn` command call.

mod app_report;
mod apps;
mod attempts;
mod attributes;
mod control;
mod delegation;
mod nodes;
mod queues;
mod reservations;
mod submit;

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use prost::Message;
use warpline_config::Service;
use warpline_service::{Caller, Delegation, Principal};

pub(crate) use self::reservations::{report as booking_report, request as booking_request};
pub(crate) use self::submit::{check_master, in_yarns_terms, launch_spec};
use crate::claim;
use crate::context::{Context, Secure};
use crate::convert::type_infos;
use crate::error::{Exception, Result, no_such_method, unsupported};
use crate::messages::{
    CLIENT_PROTOCOL, ProfileReply, ProfileRequest, ProfilesReply, ResourceTypesReply,
};
use crate::profiles;
use crate::rpc::{Identity, Proofs, Protocol, handle};
use crate::security::KeyStore;

pub(crate) struct ClientProtocol(pub(crate) Arc<Context>);

impl Protocol for ClientProtocol {
    type Session = Principal;

    const PROTOCOLS: &[&str] = &[CLIENT_PROTOCOL];
    const PROOFS: Proofs = Proofs::Both;

    fn password(&self, identifier: &[u8]) -> Result<Vec<u8>> {
        Ok(self.token(identifier)?.1)
    }

    async fn open(&self, peer: IpAddr, identity: Identity) -> Result<Principal> {
        let active = &self.0.active;
        let Identity::Token(identifier) = identity else {
            return claim::admitted(active, Service::Client, peer, identity).await;
        };
        let who =
            active.delegated(&self.token(&identifier)?.0, peer).map_err(claim::unauthorized)?;
        active.gate().admit(Service::Client, &who).await.map_err(claim::unauthorized)?;
        Ok(who)
    }

    async fn call(&self, who: &Principal, method: &str, request: Bytes) -> Result<Vec<u8>> {
        let Context { active, keys, secure } = &*self.0;
        let call = Call {
            keys,
            secure: secure.as_ref(),
            full_name: &who.full_name,
            caller: active.caller(who).await,
            peer: who.from,
            changed: OnceLock::new(),
        };
        // Boxed, or every connection would have room for the largest call.
        let outcome = Box::pin(call.dispatch(method, request)).await;
        if let Some(target) = call.changed.into_inner() {
            active.audit_log.record(claim::audit_entry(who, method, Some(target), &outcome)).await;
        }
        outcome
    }
}

impl ClientProtocol {
    fn token(&self, identifier: &[u8]) -> Result<(Delegation, Vec<u8>)> {
        let secure =
            self.0.secure.as_ref().ok_or_else(|| unsupported("tokens without Kerberos"))?;
        secure.delegations.named(identifier).map_err(|cause| Exception::InvalidToken.because(cause))
    }
}

/// One call, and who makes it.
struct Call<'a> {
    keys: &'a KeyStore,
    secure: Option<&'a Secure>,
    full_name: &'a str,
    caller: Caller,
    peer: IpAddr,
    changed: OnceLock<String>,
}

impl Call<'_> {
    async fn dispatch(&self, method: &str, body: Bytes) -> Result<Vec<u8>> {
        match method {
            "getNewApplication" => Ok(self.new_app().encode_to_vec()),
            "submitApplication" => handle(body, |it| self.submit(it)).await,
            "getApplicationReport" => handle(body, |it| self.app(it)).await,
            "getApplications" => handle(body, |it| self.apps(it)).await,

            "forceKillApplication" => handle(body, |it| self.kill(it)).await,
            "moveApplicationAcrossQueues" => handle(body, |it| self.move_app(it)).await,
            "updateApplicationPriority" => handle(body, |it| self.set_priority(it)).await,
            "updateApplicationTimeouts" => handle(body, |it| self.set_lifetime(it)).await,
            "failApplicationAttempt" => handle(body, |it| self.fail_attempt(it)).await,
            "signalToContainer" => handle(body, |it| self.signal(it)).await,

            "getApplicationAttempts" => handle(body, |it| self.attempts(it)).await,
            "getApplicationAttemptReport" => handle(body, |it| self.attempt(it)).await,
            "getContainers" => handle(body, |it| self.containers(it)).await,
            "getContainerReport" => handle(body, |it| self.container(it)).await,

            "getClusterMetrics" => handle(body, |()| self.node_counts()).await,
            "getClusterNodes" => handle(body, |it| self.nodes(it)).await,
            "getClusterNodeLabels" => handle(body, |()| self.labels()).await,
            "getNodeToLabels" => handle(body, |()| self.labels_by_node()).await,
            "getLabelsToNodes" => handle(body, |it| self.nodes_by_label(it)).await,
            "getClusterNodeAttributes" => handle(body, |()| self.attribute_names()).await,
            "getAttributesToNodes" => handle(body, |it| self.hosts_by_attribute(it)).await,
            "getNodesToAttributes" => handle(body, |it| self.attributes_of_hosts(it)).await,

            "getQueueInfo" => handle(body, |it| self.queue(it)).await,
            "getQueueUserAcls" => handle(body, |()| self.queue_rights()).await,
            "getResourceTypeInfo" => {
                Ok(ResourceTypesReply { types: type_infos(&self.caller.types()) }.encode_to_vec())
            }

            "getNewReservation" => Ok(self.new_reservation().encode_to_vec()),
            "submitReservation" => handle(body, |it| self.book(it)).await,
            "updateReservation" => handle(body, |it| self.rebook(it)).await,
            "deleteReservation" => handle(body, |it| self.cancel_booking(it)).await,
            "listReservations" => handle(body, |it| self.bookings(it)).await,

            "getResourceProfiles" => {
                Ok(ProfilesReply { all: profiles::required(&self.caller.config())? }
                    .encode_to_vec())
            }
            "getResourceProfile" => {
                let ProfileRequest { name } = Message::decode(body)?;
                Ok(ProfileReply { size: profiles::named(&self.caller.config(), &name)? }
                    .encode_to_vec())
            }

            "getDelegationToken" => handle(body, |it| self.issue_token(it)).await,
            "renewDelegationToken" => handle(body, |it| self.renew_token(it)).await,
            "cancelDelegationToken" => handle(body, |it| self.cancel_token(it)).await,
            _ => Err(no_such_method(method)),
        }
    }

    /// Marks the call as one for the audit log, and passes on the id of what it would change.
    fn changing<T: ToString>(&self, id: impl Into<T>) -> T {
        let id = id.into();
        self.changed.get_or_init(|| id.to_string());
        id
    }
}
