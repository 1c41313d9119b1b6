//! Everything that is published, at one moment.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use warpline_core::{Millis, QueueView, Resources, Snapshot};

use crate::{
    BadQuery, PairFigures, QueueTotals, ReservationFigures, Timings, catalogue, jmx, text,
};

#[derive(Default)]
pub struct Reading {
    snapshot: Option<Arc<dyn Deref<Target = Snapshot> + Send + Sync>>,
    pub host: String,
    pub started: Millis,
    pub has_kerberos: bool,
    /// Only this many queues are published, those nearest the root.
    pub max_queues: Option<usize>,
    /// Of the figures by user, only this user's are published.
    pub only_user: Option<String>,
    /// By the queue's full name. A queue that is missing has only zeros.
    pub reservations: BTreeMap<String, ReservationFigures>,
    /// What the nodes say their containers really use.
    pub utilised: Resources,
    /// When each of the snapshot's nodes was last heard from.
    pub last_reports: Vec<Millis>,
    pub rpc_ports: Vec<Arc<crate::RpcActivity>>,
    pub grants_per_second: f64,
    /// The fraction of the last minute in which the scheduler's thread worked, and of its busiest part.
    pub busy: f64,
    pub peak_busy: f64,
    pub timings: Timings,
    pub queued_commands: u64,
    pub reloads: u64,
    pub reload_failures: u64,
    pub last_reload_failed: bool,
    pub config_version: u64,
    pub free_bytes: u64,
    pub pair: Option<PairFigures>,
    pub renewals: crate::RenewalFigures,
}

impl Reading {
    pub fn new(snapshot: Arc<dyn Deref<Target = Snapshot> + Send + Sync>) -> Self {
        Self { snapshot: Some(snapshot), ..Self::default() }
    }

    pub(crate) fn snapshot(&self) -> &Snapshot {
        static EMPTY: std::sync::LazyLock<Snapshot> = std::sync::LazyLock::new(Snapshot::default);
        self.snapshot.as_deref().map_or(&EMPTY, Deref::deref)
    }

    /// The queues that are published.
    pub(crate) fn queues(&self) -> Vec<(&QueueView, QueueTotals)> {
        let snapshot = self.snapshot();
        let mut queues: Vec<_> =
            snapshot.queues.iter().zip(QueueTotals::of_all(snapshot)).collect();
        if let Some(max) = self.max_queues {
            queues.sort_by_key(|(queue, _)| queue.name.matches('.').count());
            queues.truncate(max.max(1));
        }
        queues
    }

    /// The text of `/metrics`.
    pub fn prometheus_text(&self) -> String {
        text::of_families(&catalogue::families(self))
    }

    /// The JSON of `/jmx`: the beans whose names match the JMX pattern `query`, with one attribute or all.
    pub fn jmx(&self, query: &str, attribute: Option<&str>) -> Result<String, BadQuery> {
        jmx::to_json(self, query, attribute)
    }

    /// The text of `/prom`: the beans, named as Hadoop's Prometheus sink names them.
    pub fn hadoop_prometheus_text(&self) -> String {
        jmx::to_prometheus_text(self)
    }
}
