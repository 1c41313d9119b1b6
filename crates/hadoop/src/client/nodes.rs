//! Reports on nodes and their labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpline_core::{NodeState, NodeView};
use warpline_service::reports::nodes_in;

use super::Call;
use crate::convert::node_state;
use crate::error::Result;
use crate::java::int;
use crate::messages::{
    ClusterMetrics, ClusterMetricsReply, LabelList, LabelToNodes, LabelsToNodes, Names, NodeId,
    NodeLabel, NodeReport, NodeReports, NodeToLabels, NodesRequest, NodesToLabels, WireUtilisation,
};

impl Call<'_> {
    pub(super) async fn node_counts(&self) -> Result<ClusterMetricsReply> {
        let snapshot = self.caller.snapshot().await?;
        let count = |state| nodes_in(&snapshot, state).count() as i32;
        let metrics = ClusterMetrics {
            nodes: snapshot.nodes.iter().filter(|node| node.state.is_present()).count() as i32,
            active: count(NodeState::Running),
            unhealthy: count(NodeState::Unhealthy),
            decommissioning: count(NodeState::Decommissioning),
            decommissioned: count(NodeState::Decommissioned),
            lost: count(NodeState::Lost),
            shut_down: count(NodeState::Shutdown),
            rebooted: 0,
        };
        Ok(ClusterMetricsReply { metrics })
    }

    pub(super) async fn nodes(&self, request: NodesRequest) -> Result<NodeReports> {
        let (active, states) = (&self.caller, request.states);
        let snapshot = active.snapshot().await?;
        let is_wanted =
            |node: &&Arc<NodeView>| states.is_empty() || states.contains(&node_state(node.state));
        let reports = snapshot.nodes.iter().filter(is_wanted).map(|node| {
            let used = active.utilisation(&node.info.id);
            NodeReport {
                last_report: active.last_report(node) as i64,
                node_utilisation: used
                    .map(|it| utilisation(it.memory_mb, it.virtual_memory_mb, it.cores)),
                containers_utilisation: used.map(|it| {
                    utilisation(
                        it.containers_memory_mb,
                        it.containers_virtual_memory_mb,
                        it.containers_cores,
                    )
                }),
                ..NodeReport::of(node, &snapshot.cluster.types)
            }
        });
        Ok(NodeReports { reports: reports.collect() })
    }

    pub(super) async fn labels(&self) -> Result<LabelList> {
        let labels = self.caller.labels().await?;
        let names = labels.iter().map(|label| label.name.clone()).collect();
        let labels =
            labels.into_iter().map(|it| NodeLabel { name: it.name, exclusive: it.exclusive });
        Ok(LabelList { names, labels: labels.collect() })
    }

    pub(super) async fn labels_by_node(&self) -> Result<NodesToLabels> {
        let nodes = self.labelled_nodes().await?.into_iter();
        let nodes = nodes
            .map(|(node, label)| NodeToLabels { node: NodeId::of(&node), labels: vec![label] });
        Ok(NodesToLabels { nodes: nodes.collect(), fail_on_unknown_nodes: None })
    }

    /// No names means all labels.
    pub(super) async fn nodes_by_label(&self, wanted: Names) -> Result<LabelsToNodes> {
        let mut by_label = BTreeMap::<_, Vec<_>>::new();
        for (node, label) in self.labelled_nodes().await? {
            if wanted.names.is_empty() || wanted.names.contains(&label) {
                by_label.entry(label).or_default().push(NodeId::of(&node));
            }
        }
        let labels = by_label.into_iter().map(|(label, nodes)| LabelToNodes { label, nodes });
        Ok(LabelsToNodes { labels: labels.collect() })
    }

    /// The nodes and hosts that an operator has labelled, and the nodes that have a label.
    async fn labelled_nodes(&self) -> Result<BTreeMap<String, String>> {
        let active = &self.caller;
        let (assigned, snapshot) = (active.assigned_labels().await?, active.snapshot().await?);
        let present = snapshot.nodes.iter().filter(|node| node.state.is_present());
        let carried = present.map(|node| (node.info.id.clone(), node.label.to_string()));
        Ok(assigned.into_iter().chain(carried).filter(|(_, label)| !label.is_empty()).collect())
    }
}

fn utilisation(memory_mb: u64, virtual_memory_mb: u64, cores: f32) -> WireUtilisation {
    WireUtilisation { memory: int(memory_mb), virtual_memory: int(virtual_memory_mb), cores }
}
