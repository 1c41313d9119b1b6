//! The cluster as a whole: its nodes, their drains and labels, and what the metrics are made from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use warpline_core::{Attributes, Millis, NodeState, NodeView, Resources, Snapshot};
use warpline_engine::StateReport;
use warpline_metrics::{Latency, Reading, ReservationFigures};
use warpline_reservation::{Metrics, Timed};
use warpline_wire::{Drain, StoredState};

use crate::{Active, Result};

/// The release whose behaviour we follow. Clients choose features by it, and a node may insist on a minimum.
pub const HADOOP_VERSION: &str = "3.5.0";

impl Active {
    /// Everything that is published as metrics.
    pub async fn reading(&self) -> Result<Reading> {
        let (snapshot, stats, rates) = (self.snapshot().await?, self.stats(), self.trend.rates());
        let utilised = self.utilised(&snapshot);
        let last_reports = snapshot.nodes.iter().map(|node| self.last_report(node)).collect();
        let mut reading = Reading::new(snapshot);
        (reading.last_reports, reading.rpc_ports) = (last_reports, self.part().unwrap_or_default());
        reading.host = warpline_node::host_name();
        reading.started = self.cluster_timestamp();
        reading.has_kerberos = self.config().security().kerberos.is_some();
        reading.max_queues = self.config().server.max_queue_metrics;
        reading.reservations = self.reservation_metrics().await?.into_iter().map(figures).collect();
        reading.utilised = utilised;
        reading.grants_per_second = rates.grants_per_second;
        (reading.busy, reading.peak_busy) = (rates.busy, rates.peak_busy);
        reading.timings = stats.timings;
        reading.queued_commands = stats.queued as u64;
        (reading.reloads, reading.reload_failures) = (stats.reloads, stats.reload_failures);
        (reading.last_reload_failed, reading.config_version) =
            (stats.refused_reload.is_some(), stats.config_version);
        reading.free_bytes = stats.free_bytes;
        reading.pair = self.pair().map(|pair| pair.figures(true));
        reading.renewals = self.app_tokens().map(|tokens| tokens.figures()).unwrap_or_default();
        Ok(reading)
    }

    /// The memory and cores that the nodes say their containers really use.
    pub fn utilised(&self, snapshot: &Snapshot) -> Resources {
        let present = snapshot.nodes.iter().filter(|node| node.state.is_present());
        let reports: Vec<_> = present.filter_map(|node| self.utilisation(&node.info.id)).collect();
        let cores: f32 = reports.iter().map(|used| used.containers_cores.max(0.0)).sum();
        Resources::new(
            reports.iter().map(|used| used.containers_memory_mb).sum(),
            cores.round() as u64,
        )
    }

    /// Of every host that has any, or has a registered node: the operator's, and its nodes' own.
    pub async fn attributes_by_host(&self) -> Result<BTreeMap<String, Attributes>> {
        let mut hosts = BTreeMap::clone(&*self.engine.host_attributes().await?);
        for node in self.snapshot().await?.nodes.iter().filter(|node| node.state.is_present()) {
            hosts
                .entry(node.info.host.clone())
                .or_default()
                .extend(Attributes::clone(&node.attributes));
        }
        Ok(hosts)
    }

    /// When a node was last heard from, or else entered its state.
    pub fn last_report(&self, node: &NodeView) -> Millis {
        self.last_heartbeat(&node.info.id).unwrap_or(node.since)
    }

    /// The work that remains on each of these nodes, and the bookings that all drains together endanger.
    pub async fn drains(&self, nodes: Vec<Arc<NodeView>>) -> Result<Vec<Drain>> {
        let endangered: Vec<_> =
            self.engine.endangered_bookings().await?.iter().map(ToString::to_string).collect();
        let work = self
            .engine
            .containers_on(nodes.iter().map(|node| node.info.id.clone()).collect())
            .await?;
        let drains = nodes.iter().zip(work).map(|(node, containers)| {
            let apps: BTreeSet<_> = containers.iter().map(|view| view.container.id.app()).collect();
            Drain {
                node: node.info.id.clone(),
                state: node.state.name().into(),
                deadline: node.drain_deadline,
                containers: containers.len(),
                apps: apps.iter().map(ToString::to_string).collect(),
                endangered_reservations: endangered.clone(),
            }
        });
        Ok(drains.collect())
    }
}

pub fn nodes_in(snapshot: &Snapshot, state: NodeState) -> impl Iterator<Item = &Arc<NodeView>> {
    snapshot.nodes.iter().filter(move |node| node.state == state)
}

fn figures((queue, metrics): (Arc<str>, Metrics)) -> (String, ReservationFigures) {
    let latencies = Timed::ALL.iter().map(|&timed| {
        let own = metrics.get(timed);
        (
            timed.latency_name(),
            Latency { count: own.samples, total: own.time, percentiles: own.latencies },
        )
    });
    (
        queue.to_string(),
        ReservationFigures { counters: metrics.counters().into(), latencies: latencies.collect() },
    )
}

pub fn stored_state(report: StateReport) -> StoredState {
    let StateReport { records, live_apps, ended_apps, runs, nodes, config_versions, .. } = report;
    StoredState { records, live_apps, ended_apps, runs, nodes, configurations: config_versions }
}
