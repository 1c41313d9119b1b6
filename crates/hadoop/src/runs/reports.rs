//! Keeps two kinds of news back until a run's output has been copied, so that no heartbeat has to wait for that.
//!
//! The scheduler hears of a run's end only afterwards, so whoever learns of an end can read all the output.
//! And the node hears of the application's end only afterwards, since from then on it serves no logs.

use std::time::Duration;

use warpline_core::{AppId, ContainerId, Exit, ExitReason, ReportedContainer};
use warpline_service::{Heartbeat, HeartbeatReply, lock, now};

use super::{RemoteRuns, has_any_of};

/// After a longer silence, the time of a report is not the time of the end that it tells of.
const LONG_SILENCE: Duration = Duration::from_secs(5);

/// A run's end, of which the scheduler has not heard.
struct End {
    id: ContainerId,
    exit: Exit,
    was_overdue: bool,
}

/// Ends that are kept back for as long as this is held. It then lets the scheduler hear of each, once its output is here.
pub(crate) struct HeldEnds {
    runs: RemoteRuns,
    ends: Vec<End>,
    /// The runs' own record of when they ended is then fetched too.
    is_late: bool,
}

impl Drop for HeldEnds {
    fn drop(&mut self) {
        for end in self.ends.drain(..) {
            self.runs.active.spawn(self.runs.clone().see_out(end, self.is_late));
        }
    }
}

impl RemoteRuns {
    /// In a heartbeat, runs count as running until their output is here.
    pub(crate) fn hold_ends(&self, node: &str, beat: &mut Heartbeat) {
        let (mut live, mut ends) = (lock(&self.live), Vec::new());
        beat.finished.retain(|&(id, ref exit)| {
            let is_ours = live.outputs.get(&id).is_some_and(|(own, _)| own == node);
            let was_overdue = is_ours.then(|| live.end(id)).flatten();
            ends.extend(was_overdue.map(|was_overdue| End { id, exit: exit.clone(), was_overdue }));
            !is_ours
        });
        let runs = live.nodes.get(node).into_iter().flat_map(|node| &node.runs);
        beat.running.extend(runs.filter(|(_, run)| run.running.is_none()).map(|(id, _)| id));
        drop(live);
        if !ends.is_empty() {
            let silence =
                self.active.last_heartbeat(node).map_or(0, |heard| now().saturating_sub(heard));
            drop(HeldEnds {
                runs: self.clone(),
                ends,
                is_late: Duration::from_millis(silence) > LONG_SILENCE,
            });
        }
    }

    /// The same for a registration.
    pub(crate) fn hold_reported_ends(&self, containers: &mut [ReportedContainer]) -> HeldEnds {
        let mut live = lock(&self.live);
        let hold = |container: &mut ReportedContainer| {
            let id = container.id;
            let exit = container.exit.take_if(|_| live.outputs.contains_key(&id))?;
            Some(End { id, exit, was_overdue: live.end(id)? })
        };
        let ends = containers.iter_mut().filter_map(hold).collect();
        HeldEnds { runs: self.clone(), ends, is_late: true }
    }

    async fn see_out(self, End { id, mut exit, was_overdue }: End, is_late: bool) {
        let (Some(output), heard) = (self.output(id), now()) else { return };
        let has_output = output.complete().await;
        if was_overdue && !exit.is_success() {
            exit = Exit::because(ExitReason::TimeLimit);
        } else if has_output && exit.reason == ExitReason::Exited {
            // The node's diagnostics only repeat the code and the end of the output.
            exit.diagnostics = None;
        }
        let ended = if is_late { output.ended_at().await } else { None };
        self.active.container_finished(ended.unwrap_or(heard), id, exit).await;
        self.remove(id);
    }

    /// The applications of whose end this reply may tell the node.
    pub(crate) fn ended_apps(&self, node: &str, reply: &HeartbeatReply) -> Vec<AppId> {
        let mut live = lock(&self.live);
        let Some(node) = live.nodes.get_mut(node) else { return reply.ended_apps.clone() };
        node.ended_apps.extend(&reply.ended_apps);
        if node.last_told.0 != reply.response_id {
            node.last_told = (reply.response_id, Vec::new());
        }
        let due = node.ended_apps.extract_if(.., |&app| !has_any_of(&node.runs, app));
        node.last_told.1.extend(due);
        node.last_told.1.clone()
    }
}
