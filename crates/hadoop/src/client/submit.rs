//! Takes in a submission.

use prost::Message;
use warpline_core::{AppKind, Rejected, ResourceTypes};
use warpline_reservation::ReservationId;
use warpline_service::{LaunchSpec, YarnSubmission, given};

use super::Call;
use crate::error::{Exception, Result};
use crate::messages::{AclEntry, NewAppReply, Resource, Submission, SubmitRequest};
use crate::security::Credentials;

impl Call<'_> {
    pub(super) fn new_app(&self) -> NewAppReply {
        let active = &self.caller;
        NewAppReply {
            app: active.new_app_id().into(),
            max_allocation: Resource::of(&active.max_allocation(), &self.caller.types()),
        }
    }

    pub(super) async fn submit(&self, request: SubmitRequest) -> Result<()> {
        let submission = request.submission;
        let id = submission.app.as_ref().ok_or_else(|| {
            Rejected::invalid("application id", "it is missing; getNewApplication gives one")
        })?;
        let (id, launch) = (self.changing(id), launch_spec(&submission));
        check_master(&submission)?;
        let spec =
            in_yarns_terms(submission, &self.caller.types())?.into_spec(&self.caller.user)?;
        Ok(self.caller.submit(id, spec, launch?).await.map(drop)?)
    }
}

pub(crate) fn in_yarns_terms(
    submission: Submission,
    types: &ResourceTypes,
) -> Result<YarnSubmission> {
    Ok(YarnSubmission {
        kind: kind(&submission, types)?,
        master_places: (submission.master_asks.into_iter())
            .filter(|ask| ask.location != "*" || !ask.relax_locality)
            .map(|ask| (ask.location, ask.relax_locality))
            .collect(),
        name: submission.name,
        app_type: submission.app_type,
        tags: submission.tags,
        queue: submission.queue,
        reservation: submission.reservation.map(|id| ReservationId::from(&id).to_string()),
        priority: submission.priority.map(|priority| priority.value),
        label: submission.label.unwrap_or_default(),
        max_attempts: submission.max_attempts,
        failure_window: submission.failure_window,
        keep_containers: submission.keep_containers,
        lifetime_seconds: submission.timeouts.first().map(|timeout| timeout.seconds),
    })
}

/// Whether its master can be started as it asks.
pub(crate) fn check_master(submission: &Submission) -> Result<()> {
    let mut commands = submission.master.iter().flat_map(|master| &master.commands);
    if submission.unmanaged {
        Ok(())
    } else if submission.master_asks.iter().all(|ask| ask.location == "*")
        && submission.master_asks.iter().any(|ask| !ask.relax_locality)
    {
        Err(Exception::InvalidResource
            .because("its master takes only the hosts and racks that it names, and names none"))
    } else if commands.all(|command| command.trim().is_empty()) {
        Err(Rejected::invalid("command", "the submission gives none for its master").into())
    } else {
        Ok(())
    }
}

/// MapReduce sizes its master in an ask, and Spark in a field of its own.
fn kind(submission: &Submission, types: &ResourceTypes) -> Result<AppKind> {
    if submission.unmanaged {
        return Ok(AppKind::Unmanaged);
    }
    let ask = submission.master_asks.iter().find(|ask| ask.location == "*");
    let size = ask.and_then(|ask| ask.size.as_ref()).or(submission.master_size.as_ref());
    let size = size.ok_or_else(|| {
        Exception::InvalidResource.because("the submission gives no size for its master")
    })?;
    Ok(AppKind::Managed {
        master: size.read(types)?,
        label: ask.and_then(|ask| given(ask.label.as_ref()?)),
    })
}

pub(crate) fn launch_spec(submission: &Submission) -> Result<LaunchSpec> {
    let mut launch = LaunchSpec { native: submission.encode_to_vec(), ..Default::default() };
    let Some(master) = &submission.master else { return Ok(launch) };
    if Credentials::read(master.credentials.as_deref().unwrap_or_default()).is_none() {
        return Err(Rejected::invalid("tokens", "they are not one of Hadoop's token files").into());
    }
    let acl = |access| master.acls.iter().find(|it| it.access == access).map(|it| it.acl.clone());
    (launch.view_acl, launch.modify_acl) = (acl(AclEntry::VIEW), acl(AclEntry::MODIFY));
    launch.commands = master.commands.clone();
    launch.env = master.environment.iter().map(|it| (it.key.clone(), it.value.clone())).collect();
    Ok(launch)
}
