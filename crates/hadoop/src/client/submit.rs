//! Takes in a submission.

use prost::Message;
use warpline_core::{AppKind, AppSpec, Rejected, ResourceTypes, User};
use warpline_engine::LaunchSpec;
use warpline_reservation::ReservationId;

use super::Call;
use crate::error::{Exception, Result, unsupported};
use crate::messages::{AclEntry, Empty, NewAppReply, Resource, Submission, SubmitRequest};
use crate::security::Credentials;

/// How Java's clients say that they name no priority.
const UNDEFINED_PRIORITY: i32 = -1;

impl Call<'_> {
    pub(super) fn new_app(&self) -> NewAppReply {
        let engine = &self.context.engine;
        NewAppReply {
            app: engine.new_app_id().into(),
            max_allocation: Resource::of(&engine.max_allocation(), &self.context.types()),
        }
    }

    pub(super) async fn submit(&self, request: SubmitRequest) -> Result<Empty> {
        let submission = request.submission;
        let id = submission.app.as_ref().ok_or_else(|| {
            Rejected::invalid("application id", "it is missing; getNewApplication gives one")
        })?;
        let id = self.changing(id);
        let spec = app_spec(&submission, self.who.user.clone(), &self.context.types())?;
        self.context.engine.submit_as(&self.who, id, spec, launch_spec(&submission)?).await?;
        Ok(Empty {})
    }
}

fn app_spec(submission: &Submission, user: User, types: &ResourceTypes) -> Result<AppSpec> {
    let mut spec = AppSpec::new(user, kind(submission, types)?);
    spec.name = submission.name.clone();
    spec.app_type = submission.app_type.clone();
    spec.tags = submission.tags.iter().map(|tag| tag.to_lowercase()).collect();
    // A blank name is passed on to be refused; only an empty one means that none was given.
    spec.queue = submission.queue.clone().filter(|queue| !queue.is_empty());
    spec.reservation =
        submission.reservation.as_ref().map(|id| ReservationId::from(id).to_string());
    spec.priority = (submission.priority.as_ref().map(|priority| priority.value))
        .filter(|&priority| priority != UNDEFINED_PRIORITY);
    spec.label = label(&submission.label);
    spec.max_attempts = submission.max_attempts.try_into().ok().filter(|&attempts| attempts > 0);
    spec.failure_window = submission.failure_window.try_into().ok().filter(|&window| window > 0);
    spec.keep_containers = submission.keep_containers;
    if let Some(timeout) = submission.timeouts.first() {
        let seconds = u64::try_from(timeout.seconds).ok().filter(|&seconds| seconds > 0);
        let seconds = seconds.ok_or_else(|| {
            Rejected::invalid("lifetime", format!("{} seconds is not above 0", timeout.seconds))
        })?;
        spec.lifetime = Some(seconds.saturating_mul(1000));
    }
    Ok(spec)
}

fn label(expression: &Option<String>) -> Option<String> {
    expression.as_deref().map(str::trim).filter(|label| !label.is_empty()).map(String::from)
}

/// MapReduce sizes its master in an ask, and Spark in a field of its own.
fn kind(submission: &Submission, types: &ResourceTypes) -> Result<AppKind> {
    if submission.unmanaged {
        return Ok(AppKind::Unmanaged);
    }
    let ask = submission.master_asks.iter().find(|ask| ask.location == "*");
    if ask.is_some_and(|ask| !ask.relax_locality) {
        return Err(unsupported("tying a master to a host or a rack; a node label can do that"));
    }
    let size = ask.and_then(|ask| ask.size.as_ref()).or(submission.master_size.as_ref());
    let size = size.ok_or_else(|| {
        Exception::InvalidResource.because("the submission gives no size for its master")
    })?;
    let mut commands = submission.master.iter().flat_map(|master| &master.commands);
    if commands.all(|command| command.trim().is_empty()) {
        return Err(Rejected::invalid("command", "the submission gives none for its master").into());
    }
    Ok(AppKind::Managed { master: size.read(types)?, label: ask.and_then(|ask| label(&ask.label)) })
}

fn launch_spec(submission: &Submission) -> Result<LaunchSpec> {
    let mut launch = LaunchSpec::default();
    launch.native = submission.encode_to_vec();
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
