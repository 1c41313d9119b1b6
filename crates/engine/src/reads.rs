//! Questions too small to be worth a snapshot. Each is one short trip to the scheduler thread.

use std::collections::BTreeSet;
use std::sync::Arc;

use warpline_core::{
    AppId, AttemptId, ClusterView, ContainerId, ContainerView, Explanation, HoldView, Label,
    Millis, NodeView, QueueLoad, Rejected, RunRecord, RunState, Scheduler, User,
};

use crate::Engine;
use crate::error::Result;
use crate::state::State;

/// An explanation goes over every node for every ask. Past this many such looks it is made on a copy.
const LOOKS_IN_ONE_TURN: usize = 1 << 14;

impl Engine {
    /// Everyone waits while `look` runs.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        look: impl FnOnce(&mut Scheduler, Millis) -> T + Send + 'static,
    ) -> Result<T> {
        self.shared.read(move |state| Ok(look(&mut state.scheduler, state.now))).await
    }

    pub async fn cluster(&self) -> Result<ClusterView> {
        self.read(Scheduler::cluster_view).await
    }

    pub async fn node(&self, id: String) -> Result<Arc<NodeView>> {
        Ok(self.read(|core, _| core.node_view(&id).ok_or(Rejected::UnknownNode(id))).await??)
    }

    pub async fn labels(&self) -> Result<Vec<Label>> {
        self.read(|core, _| core.labels()).await
    }

    /// The nodes and hosts that an operator has labelled, each with its label.
    pub async fn assigned_labels(&self) -> Result<Vec<(String, String)>> {
        self.read(|core, _| core.node_labels()).await
    }

    /// The full name for a name below `root`, or for a last part that only one queue has.
    pub async fn resolve_queue(&self, name: String) -> Result<Arc<str>> {
        Ok(self.read(move |core, _| core.resolve_queue(&name)).await??)
    }

    pub async fn containers(&self, app: AppId) -> Result<Vec<ContainerView>> {
        self.read(move |core, _| core.containers(app)).await
    }

    pub async fn container(&self, id: ContainerId) -> Result<ContainerView> {
        Ok(self
            .read(move |core, _| core.container(id))
            .await?
            .ok_or(Rejected::UnknownContainer(id))?)
    }

    /// The live containers of each of these nodes.
    pub async fn containers_on(&self, nodes: Vec<String>) -> Result<Vec<Vec<ContainerView>>> {
        self.read(move |core, _| nodes.iter().map(|node| core.node_containers(node)).collect())
            .await
    }

    /// A node's live containers, and the room that is held on it.
    pub async fn node_work(&self, id: String) -> Result<(Vec<ContainerView>, Vec<HoldView>)> {
        self.read(move |core, _| (core.node_containers(&id), core.node_holds(&id))).await
    }

    pub async fn queue_loads(&self) -> Result<Vec<(Arc<str>, QueueLoad)>> {
        self.read(|core, _| core.queue_loads()).await
    }

    pub async fn move_targets(&self, id: AppId, by: Option<User>) -> Result<BTreeSet<Arc<str>>> {
        Ok(self.read(move |core, _| core.move_targets(id, by.as_ref())).await??)
    }

    /// Those of these that are not the last attempt of a live application.
    pub async fn ended_attempts(&self, attempts: Vec<AttemptId>) -> Result<Vec<AttemptId>> {
        let last =
            |core: &Scheduler, id: &AttemptId| Some(core.app_record(id.app)?.attempts.last()?.id);
        self.read(move |core, _| {
            attempts.into_iter().filter(|id| last(core, id) != Some(*id)).collect()
        })
        .await
    }

    /// The runs that are on record as running in these containers.
    pub async fn runs_in(&self, mut containers: Vec<ContainerId>) -> Result<Vec<RunRecord>> {
        containers.sort_unstable();
        let look = move |core: &mut Scheduler, _| {
            let by_app = containers.chunk_by(|one, other| one.app() == other.app());
            let runs = by_app.flat_map(|ids| {
                core.runs(ids[0].app()).iter().filter(|run| ids.contains(&run.container))
            });
            runs.filter(|run| run.state == RunState::Running).cloned().collect()
        };
        self.read(look).await
    }

    /// Every waiting ask of an application, in the order in which they are served. None once it has ended.
    pub async fn explain(&self, id: AppId) -> Result<Vec<Explanation>> {
        let if_small = move |state: &mut State| {
            let asks = state.scheduler.app_view(state.now, id).map_or(0, |app| app.asks.len());
            let is_small = asks <= 1 || asks * state.nodes.count() <= LOOKS_IN_ONE_TURN;
            Ok(is_small.then(|| state.scheduler.explain(state.now, id).unwrap_or_default()))
        };
        match self.shared.read(if_small).await? {
            Some(explanations) => Ok(explanations),
            None => Ok(self
                .rehearse(move |mut copy, _| Ok(copy.explain(0, id).unwrap_or_default()))
                .await?
                .0),
        }
    }

    /// Recounts every total and index the slow way, while everyone waits. It is for tests.
    pub async fn check_books(&self) -> Result<()> {
        self.read(|core, _| core.audit().expect("the books add up")).await
    }
}
