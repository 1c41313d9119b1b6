//! The calls that change a live application.

use warpline_core::{AppId, Millis, Rejected};
use warpline_service::reports::expiry_text;
use warpline_service::{Error, Signal, now};

use super::Call;
use crate::error::Result;
use crate::messages::{
    AboutAttempt, Done, Expiry, KillRequest, LIFETIME, MoveRequest, Priority, PriorityReply,
    PriorityRequest, SignalRequest, TimeoutsReply, TimeoutsRequest,
};

impl Call<'_> {
    pub(super) async fn kill(&self, request: KillRequest) -> Result<Done> {
        let mut diagnostics = format!("Killed by user {} at {}", self.caller.user.name, self.peer);
        if !request.diagnostics.trim().is_empty() {
            diagnostics = format!("{diagnostics}: {}", request.diagnostics);
        }
        self.caller.kill(self.changing(&request.app), diagnostics).await?;
        Ok(Done { done: true })
    }

    pub(super) async fn move_app(&self, request: MoveRequest) -> Result<()> {
        Ok(self.caller.move_app(self.changing(&request.app), request.queue).await.map(drop)?)
    }

    pub(super) async fn set_priority(&self, request: PriorityRequest) -> Result<PriorityReply> {
        let (caller, id) = (&self.caller, self.changing::<AppId>(&request.app));
        let value = match caller.set_priority(id, request.priority.value).await {
            // The `yarn` command compares the two, and says that the old one was kept.
            Err(Error::Rejected(Rejected::AppEnded(_))) => {
                caller.app(id).await?.view.record.priority
            }
            outcome => outcome?,
        };
        Ok(PriorityReply { priority: Priority { value } })
    }

    pub(super) async fn set_lifetime(&self, request: TimeoutsRequest) -> Result<TimeoutsReply> {
        let wanted = request.timeouts.iter().find(|timeout| timeout.kind == LIFETIME);
        let wanted = wanted.ok_or_else(|| Rejected::invalid("lifetime", "none is given"))?;
        let at = future_time(&wanted.at)?;
        let at = self.caller.set_expiry(self.changing(&request.app), at).await?;
        Ok(TimeoutsReply { timeouts: vec![Expiry { kind: LIFETIME, at: expiry_text(Some(at)) }] })
    }

    pub(super) async fn fail_attempt(&self, request: AboutAttempt) -> Result<()> {
        let diagnostics = format!("Failed by user {} at {}", self.caller.user.name, self.peer);
        Ok(self.caller.fail_attempt(self.changing(&request.attempt), diagnostics).await?)
    }

    pub(super) async fn signal(&self, request: SignalRequest) -> Result<()> {
        let signal = (1..).zip(Signal::ALL).find(|it| it.0 == request.command);
        let unknown =
            || Rejected::invalid("signal", format!("there is no command {}", request.command));
        let (_, signal) = signal.ok_or_else(unknown)?;
        Ok(self.caller.signal(self.changing(&request.container), signal).await?)
    }
}

fn future_time(text: &str) -> Result<Millis, Rejected> {
    let refusal = |cause| Rejected::invalid("lifetime", format!("\"{text:.100}\" {cause}"));
    let at = jiff::Timestamp::strptime("%Y-%m-%dT%H:%M:%S%.f%z", text.trim())
        .map_err(|_| refusal("is not of the form 2030-01-31T23:59:59.000+0000"))?;
    let at = Millis::try_from(at.as_millisecond()).ok().filter(|&at| at >= now());
    at.ok_or_else(|| refusal("is in the past"))
}
