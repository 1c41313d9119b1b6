//! A node that has been made smaller than what it runs, with a time by which that must end.

use std::cmp::Reverse;

use crate::scheduler::{EndedBy, State};
use crate::{
    AppKey, ContainerId, ContainerKey, Exit, ExitReason, Millis, NodeKey, Rejected, Role,
    Scheduler, Timer,
};

impl Scheduler {
    /// Has the containers that do not fit on the node by then preempted. Their masters are warned meanwhile.
    /// The next resizing calls it off.
    pub fn set_overcommit_deadline(&mut self, id: &str, at: Millis) -> Result<(), Rejected> {
        let key = self.state.present_node(id)?;
        self.state.overcommitted.insert(key, at);
        self.state.timers.insert((at, Timer::Overcommit(key)));
        Ok(())
    }

    pub(crate) fn end_overcommit(&mut self, node: NodeKey) {
        if self.state.overcommitted.get(&node).is_none_or(|&at| at > self.state.now) {
            return;
        }
        self.state.overcommitted.remove(&node);
        let exit = Exit::because(ExitReason::Preempted)
            .with_diagnostics("preempted because its node was made smaller");
        // One at a time, since the end of a master or of a gang's run takes other containers with it.
        while let Some(&key) = self.state.excess_on(node).first() {
            self.end_container(key, exit.clone(), EndedBy::Manager);
        }
    }
}

impl State {
    /// The containers without which the rest fit: the newest first, and masters last.
    fn excess_on(&self, key: NodeKey) -> Vec<ContainerKey> {
        let node = &self.nodes.all[key];
        let (mut used, mut excess) = (node.used.clone(), node.containers.to_vec());
        excess.sort_unstable_by_key(|&key| {
            let live = &self.containers[key];
            (live.role == Role::Master, Reverse((live.granted, live.id)))
        });
        excess.retain(|&key| {
            let size = &self.containers[key].size;
            let helps = size.iter().any(|(index, _)| used.get(index) > node.limit.get(index));
            if helps {
                used -= size;
            }
            helps
        });
        excess
    }

    /// Those of the application's containers that would go if the deadlines came now.
    pub(crate) fn excess_of(&self, app: AppKey) -> impl Iterator<Item = ContainerId> {
        let has_some = move |node: &&NodeKey| {
            let node = &self.nodes.all[**node];
            !node.used.fits_in(&node.limit)
                && node.containers.iter().any(|&key| self.containers[key].app == app)
        };
        let excess = self.overcommitted.keys().filter(has_some).flat_map(|&it| self.excess_on(it));
        excess.map(|key| &self.containers[key]).filter(move |it| it.app == app).map(|it| it.id)
    }
}
