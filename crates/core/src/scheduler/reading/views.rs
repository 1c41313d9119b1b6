//! Builds the pictures that readers get.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::books::ViewParts;
use crate::scheduler::State;
use crate::{
    AppId, AppKey, AppKind, AppRecord, AppView, AskKey, AskUpdate, ClusterView, ContainerId,
    ContainerKey, ContainerView, HoldView, Label, Millis, NodeKey, NodeView, PartitionId,
    PartitionView, Queue, QueueId, QueueLoad, QueuePartitionView, QueueUserId, QueueUserView,
    QueueView, Resources, RunRecord, Scheduler, Usage,
};

const AVOIDED: &str =
    "avoided for now, since applications that do well elsewhere fail here at once";

impl Scheduler {
    pub fn cluster_view(&mut self, now: Millis) -> ClusterView {
        self.advance(now);
        let (state, books) = (&self.state, &self.state.books);
        let root = &books.queues[QueueId::ROOT];
        let (mut total, mut usage) = (Resources::ZERO, Usage::NONE);
        let partitions = state.shown_partitions().map(|id| {
            let partition = &books.partitions[id.index()];
            total += &partition.total;
            usage.add(root.usage(id));
            let label = Label::new(&*partition.label, partition.exclusive);
            PartitionView {
                label,
                total: partition.total.clone(),
                usable_nodes: partition.usable_nodes,
                usage: root.usage(id).clone(),
            }
        });
        ClusterView {
            partitions: partitions.collect(),
            now: state.now,
            policy: self.policy.name(),
            division: self.policy.division(),
            types: books.types.clone(),
            recovering: state.is_recovering(),
            min_allocation: books.settings.min_allocation.clone(),
            max_allocation: self.max_allocation(),
            total,
            usage,
            apps: root.counts,
            metrics: root.metrics.clone(),
        }
    }

    /// Parents before their children; the root first.
    pub fn queue_views(&mut self, now: Millis) -> Vec<QueueView> {
        self.advance(now);
        self.refresh(false);
        let order = self.state.books.top_down();
        let partitions: Vec<_> = self.state.shown_partitions().collect();
        let mut views = self.queue_outlines(&order);
        for (view, &id) in views.iter_mut().zip(&order) {
            view.users = self.queue_user_views(id, &partitions);
        }
        views
    }

    /// By full name. It costs far less than the queues' views.
    pub fn queue_loads(&self) -> Vec<(Arc<str>, QueueLoad)> {
        let load = |queue: &Queue| {
            let mut usage = Usage::NONE;
            queue.slices.iter().for_each(|slice| usage.add(&slice.usage));
            let delay = &queue.metrics.first_container_delay;
            QueueLoad {
                used: usage.allocated(),
                waiting: usage.waiting(),
                delays: delay.count(),
                delay_sum: delay.sum(),
            }
        };
        self.state.books.queues().map(|(_, queue)| (queue.name.clone(), load(queue))).collect()
    }

    /// The views of all queues, in this order, without their users.
    pub(crate) fn queue_outlines(&self, order: &[QueueId]) -> Vec<QueueView> {
        let books = &self.state.books;
        let mut positions = vec![0; books.queue_bound()];
        order.iter().enumerate().for_each(|(position, id)| positions[id.index()] = position);
        let view = |&id: &QueueId| {
            let queue = &books.queues[id];
            let slice = |partition| QueuePartitionView {
                usage: queue.usage(partition).clone(),
                max: queue.max(partition).clone(),
                shares: self.policy.shares(books, id, partition),
                settings: self.policy.settings(books, id, partition),
            };
            QueueView {
                name: queue.name.clone(),
                parent: queue.parent.map(|parent| positions[parent.index()]),
                children: queue.children.iter().map(|child| positions[child.index()]).collect(),
                is_leaf: queue.is_leaf,
                spec: queue.spec.clone(),
                state: books.queue_state(id),
                origin: queue.origin,
                apps: queue.counts,
                partitions: self.state.shown_partitions().map(slice).collect(),
                users: Vec::new(),
                metrics: queue.metrics.clone(),
            }
        };
        order.iter().map(view).collect()
    }

    pub(crate) fn queue_user_views(
        &self,
        id: QueueId,
        partitions: &[PartitionId],
    ) -> Vec<QueueUserView> {
        let queue_users = self.state.books.queues[id].queue_users();
        queue_users.map(|queue_user| self.queue_user_view(queue_user, partitions)).collect()
    }

    fn queue_user_view(&self, id: QueueUserId, partitions: &[PartitionId]) -> QueueUserView {
        let (books, queue_user) = (&self.state.books, &self.state.books.queue_users[id]);
        let [limit, master_limit] = [false, true]
            .map(|masters| self.policy.user_limit(books, id, PartitionId::DEFAULT, masters));
        let usage =
            partitions.iter().map(|&partition| queue_user.usage(partition).clone()).collect();
        QueueUserView {
            user: queue_user.user.clone(),
            apps: queue_user.counts,
            usage,
            limit,
            master_limit,
            weight: self.policy.user_weight(id),
        }
    }

    /// In id order, with those that have left.
    pub fn node_views(&mut self) -> Vec<Arc<NodeView>> {
        let keys: Vec<NodeKey> = self.state.nodes.by_id.values().copied().collect();
        keys.into_iter().map(|key| self.state.node_view(key)).collect()
    }

    pub fn node_view(&mut self, id: &str) -> Option<Arc<NodeView>> {
        Some(self.state.node_view(*self.state.nodes.by_id.get(id)?))
    }

    pub fn app_view(&mut self, now: Millis, id: AppId) -> Option<AppView> {
        self.advance(now);
        self.refresh(false);
        Some(self.view_of(self.state.app_key(id).ok()?))
    }

    pub(crate) fn view_of(&mut self, key: AppKey) -> AppView {
        let wait = self.first_wait(key);
        let ViewParts { record, asks, blocklist } = self.state.view_parts(key);
        let app = &self.state.books.apps[key];
        let progress = match &record.spec.kind {
            _ if record.state.is_final() => 1.0,
            AppKind::Job(job) => {
                (job.runs - record.runs.waiting - record.runs.running) as f32 / job.runs as f32
            }
            _ => app.session.progress,
        };
        let resource_millis = app.resource_millis(self.state.now);
        AppView {
            record,
            usage: app.total_usage(),
            resource_millis,
            progress,
            asks,
            blocklist,
            wait,
            expected: None,
        }
    }

    /// In the order of the applications' ids.
    pub fn holds(&self) -> Vec<HoldView> {
        let holds = &self.state.holds;
        let singles = holds.singles.iter().map(|&hold| holds.all[hold].ask);
        self.hold_views(singles.chain(holds.gangs.iter().copied()).collect(), None)
    }

    /// The same, of the room on one node.
    pub fn node_holds(&self, id: &str) -> Vec<HoldView> {
        let State { nodes, holds, .. } = &self.state;
        let Some(&node) = nodes.by_id.get(id) else { return Vec::new() };
        self.hold_views(
            nodes.all[node].holds.iter().map(|&hold| holds.all[hold].ask).collect(),
            Some(node),
        )
    }

    fn hold_views(&self, asks: BTreeSet<AskKey>, on: Option<NodeKey>) -> Vec<HoldView> {
        let state = &self.state;
        let view = |key: AskKey| {
            let (ask, app) = (&state.asks[key], &state.books.apps[state.asks[key].app]);
            let holds = ask.holds.iter().map(|&hold| &state.holds.all[hold]);
            let holds = holds.filter(|hold| on.is_none_or(|node| hold.node == node));
            HoldView {
                app: app.id(),
                queue: app.record.queue.clone(),
                containers: holds.clone().count(),
                size: ask.size.clone(),
                due: holds.filter_map(|hold| hold.due).min(),
            }
        };
        let mut views: Vec<HoldView> = asks.into_iter().map(view).collect();
        views.sort_by_key(|view| view.app);
        views
    }

    pub fn app_record(&self, id: AppId) -> Option<&AppRecord> {
        Some(&self.state.books.apps[self.state.app_key(id).ok()?].record)
    }

    /// The runs of a live job that have started, by index.
    pub fn runs(&self, id: AppId) -> &[RunRecord] {
        self.state.app_key(id).map_or(&[], |key| &self.state.books.apps[key].job.runs)
    }

    /// An application's live containers, in id order.
    pub fn containers(&self, id: AppId) -> Vec<ContainerView> {
        let apps = self.state.app_key(id).into_iter().map(|key| &self.state.books.apps[key]);
        self.state.container_views(apps.flat_map(|app| &app.containers))
    }

    pub fn container(&self, id: ContainerId) -> Option<ContainerView> {
        Some(self.state.container_view(self.state.container_key(id)?))
    }

    /// A node's live containers, in id order.
    pub fn node_containers(&self, id: &str) -> Vec<ContainerView> {
        let nodes = &self.state.nodes;
        self.state.container_views(
            nodes.by_id.get(id).into_iter().flat_map(|&key| &nodes.all[key].containers),
        )
    }
}

impl State {
    /// A removed label is shown for as long as something still asks for it.
    pub(crate) fn shown_partitions(&self) -> impl Iterator<Item = PartitionId> {
        let is_shown = |id: &PartitionId| {
            !self.books.partitions[id.index()].removed
                || *self.books.queues[QueueId::ROOT].usage(*id) != Usage::NONE
        };
        self.books.partitions().filter(is_shown)
    }

    pub(crate) fn node_view(&mut self, key: NodeKey) -> Arc<NodeView> {
        let node = &mut self.nodes.all[key];
        let view = node.view.take().unwrap_or_else(|| {
            Arc::new(NodeView {
                info: node.info.clone(),
                state: node.state,
                label: self.books.partitions[node.partition.index()].label.clone(),
                attributes: node.attributes.clone(),
                capacity: node.capacity.clone(),
                used: node.used.clone(),
                held: node.held.clone(),
                containers: node.containers.len(),
                health_report: match (node.is_avoided, &*node.health_report) {
                    (false, _) => node.health_report.clone(),
                    (true, "") => AVOIDED.into(),
                    (true, own) => format!("{AVOIDED}; {own}").into(),
                },
                is_avoided: node.is_avoided,
                since: node.since,
                drain_deadline: node.drain_deadline,
            })
        });
        node.view.insert(view).clone()
    }

    fn view_parts(&mut self, key: AppKey) -> ViewParts {
        let parts = self.books.apps[key].view.take().unwrap_or_else(|| {
            let app = &self.books.apps[key];
            let mut blocklist: Vec<String> = app
                .session
                .blocklist
                .iter()
                .map(|&place| self.nodes.places.all[place].location.name().into())
                .collect();
            blocklist.sort_unstable();
            let asks = app
                .asks
                .values()
                .filter(|&&ask| self.asks[ask].count > 0)
                .flat_map(|&ask| self.entries_of(ask));
            ViewParts {
                record: Arc::new(app.record.clone()),
                asks: asks.collect(),
                blocklist: blocklist.into(),
            }
        });
        self.books.apps[key].view.insert(parts).clone()
    }

    /// The ask as its master would send it: its entry for anywhere.
    pub(crate) fn total_of(&self, key: AskKey) -> AskUpdate {
        let ask = &self.asks[key];
        let label = self.books.label(ask.partition);
        AskUpdate {
            request_id: ask.request_id,
            relax_locality: ask.preferences.as_ref().is_none_or(|preferences| !preferences.strict),
            label: (!label.is_empty()).then(|| label.into()),
            gang: ask.gang,
            time_limit: ask.time_limit,
            terms: ask.terms().cloned().unwrap_or_default(),
            ..AskUpdate::new(ask.priority, ask.size.clone(), ask.count)
        }
    }

    /// Its entries for hosts, for racks and for anywhere.
    fn entries_of(&self, key: AskKey) -> Vec<AskUpdate> {
        let total = self.total_of(key);
        let preferences = self.asks[key].preferences.iter().flat_map(|preferences| {
            preferences.hosts.by_place.entries().iter().chain(preferences.racks.by_place.entries())
        });
        let named = preferences.filter(|(_, preference)| preference.count > 0).map(
            |&(place, preference)| {
                let location = self.nodes.places.all[place].location.clone();
                AskUpdate {
                    location,
                    count: preference.count,
                    relax_locality: !preference.strict,
                    ..total.clone()
                }
            },
        );
        let mut entries: Vec<AskUpdate> = named.collect();
        entries.sort_by(|a, b| a.location.cmp(&b.location));
        entries.push(total);
        entries
    }

    fn container_view(&self, key: ContainerKey) -> ContainerView {
        let live = &self.containers[key];
        ContainerView {
            container: self.describe(key),
            state: live.phase.state(),
            latest_end: Some(self.latest_end(live)).filter(|&end| end < Millis::MAX),
            preempt_at: self.kill_time(key),
        }
    }

    fn container_views<'a>(
        &self,
        keys: impl Iterator<Item = &'a ContainerKey>,
    ) -> Vec<ContainerView> {
        let mut views: Vec<ContainerView> = keys.map(|&key| self.container_view(key)).collect();
        views.sort_by_key(|view| view.container.id);
        views
    }
}
