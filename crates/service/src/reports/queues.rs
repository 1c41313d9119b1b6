//! Finding queues in a snapshot, and measuring use against them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use warpline_config::{Config, QueueSetting};
use warpline_core::{AppView, QueueView, Rejected, Resources, Snapshot};

use crate::{Active, Caller, ClusterSnapshot, Result, lock};

const RECENT: Duration = Duration::from_secs(3);

/// A snapshot's queues by their full names.
pub struct QueueIndex {
    pub snapshot: Arc<ClusterSnapshot>,
    pub config: Arc<Config>,
    positions: HashMap<Arc<str>, usize>,
}

impl QueueIndex {
    pub fn new(snapshot: Arc<ClusterSnapshot>, config: Arc<Config>) -> Self {
        let positions =
            snapshot.queues.iter().zip(0..).map(|(queue, at)| (queue.name.clone(), at)).collect();
        Self { snapshot, config, positions }
    }

    pub fn get(&self, name: &str) -> Option<&QueueView> {
        Some(&self.snapshot.queues[*self.positions.get(name)?])
    }

    /// What an application has, as percentages of its queue's due and of the cluster.
    pub fn usage_percent(&self, app: &AppView) -> [f32; 2] {
        let due = self.get(&app.record.queue).map(|queue| self.snapshot.due(queue));
        let (allocated, memory_only) =
            (app.usage.allocated(), self.config.cluster.settings.memory_only);
        [due, Some(&self.snapshot.cluster.total)]
            .map(|whole| whole.map_or(0.0, |whole| percent(&allocated, whole, memory_only)))
    }
}

impl Active {
    /// For what every client polls, which must not cost a snapshot each time. It is at most a few seconds old,
    /// never older than the configuration, and has the queue `wanted` if that exists.
    pub async fn recent_queues(self: &Arc<Self>, wanted: &str) -> Result<Arc<QueueIndex>> {
        let (config, recent) = (self.config(), lock(&self.recent_queues).clone());
        if let Some(recent) =
            recent.filter(|it| Arc::ptr_eq(&it.config, &config) && it.get(wanted).is_some())
        {
            return Ok(recent);
        }
        let (fresh, this) =
            (Arc::new(QueueIndex::new(self.snapshot().await?, config)), Arc::clone(self));
        if lock(&self.recent_queues).replace(Arc::clone(&fresh)).is_none() {
            self.spawn(async move {
                tokio::time::sleep(RECENT).await;
                lock(&this.recent_queues).take();
            });
        }
        Ok(fresh)
    }

    /// The position of a queue, by its full name, its name below `root`, or its last part if that is unique.
    pub async fn find_queue(&self, snapshot: &Snapshot, name: &str) -> Result<usize> {
        let position = |name: &str| snapshot.queues.iter().position(|queue| &*queue.name == name);
        if let Some(at) = position(name).or_else(|| position(&format!("root.{name}"))) {
            return Ok(at);
        }
        let name = self.engine.resolve_queue(name.into()).await?;
        Ok(position(&name)
            .ok_or_else(|| Rejected::invalid("queue", format!("{name} has only just been made")))?)
    }
}

impl Caller {
    /// Only administrators are shown the settings that name people, and where in the files each is.
    pub fn queue_settings(&self, queue: &QueueView) -> Vec<QueueSetting> {
        const NAMING: [&str; 6] = [
            "submit",
            "administer",
            "priorities",
            "auto_create",
            "reservations.",
            "capacity.user_weights",
        ];
        let mut settings = self.config().queue_settings(&queue.name, queue.is_leaf);
        if !self.admin {
            settings.retain(|setting| !NAMING.iter().any(|key| setting.key.starts_with(key)));
            settings.iter_mut().for_each(|setting| setting.place = None);
        }
        settings
    }
}

/// `part` as a fraction of `whole`, in the type that it has most of among those that count.
pub fn fraction(part: &Resources, whole: &Resources, memory_only: bool) -> f64 {
    let memory = Resources::new(whole.memory(), 0);
    part.dominant_share(if memory_only { &memory } else { whole })
}

pub fn percent(part: &Resources, whole: &Resources, memory_only: bool) -> f32 {
    (100.0 * fraction(part, whole, memory_only)) as f32
}

/// Positions in the snapshot's list, with siblings in the order of their names.
pub fn depth_first(snapshot: &Snapshot) -> Vec<usize> {
    let (mut order, mut stack) = (Vec::new(), vec![0]);
    while let Some(at) = stack.pop() {
        order.push(at);
        let mut children = snapshot.queues[at].children.clone();
        children.sort_by_key(|&child| std::cmp::Reverse(&snapshot.queues[child].name));
        stack.extend(children);
    }
    order
}
