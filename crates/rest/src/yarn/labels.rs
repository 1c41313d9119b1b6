//! Node labels: which exist, and which nodes carry them.

use axum::extract::Path;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use warpline_core::{Label, NodeView, PartitionView, Snapshot};
use warpline_http::{ApiError, By, Result, Serving};
use warpline_service::{Caller, LabelChange};

use super::Format;
use super::filter::Params;
use super::resource::ResourceInfo;
use crate::yarn::body::YarnBody;

fn label_info<'a>(snapshot: &'a Snapshot, partition: &'a PartitionView) -> impl Serialize {
    object! {
        name: &partition.label.name,
        exclusivity: partition.label.exclusive,
        partitionInfo: partition_info(snapshot, partition),
        activeNMs: partition.usable_nodes,
    }
}

fn partition_info<'a>(
    snapshot: &'a Snapshot,
    partition: &PartitionView,
) -> impl Serialize + use<'a> {
    object! { resourceAvailable: ResourceInfo::new(&snapshot.cluster.types, &partition.total) }
}

fn labels_info(snapshot: &Snapshot, wanted: impl Fn(&str) -> bool) -> impl Serialize {
    let partitions =
        snapshot.cluster.partitions.iter().filter(|partition| wanted(&partition.label.name));
    object! { nodeLabelInfo: partitions.map(|partition| label_info(snapshot, partition)).collect::<Vec<_>>() }
}

fn labels_on<'a>(snapshot: &'a Snapshot, node: &'a NodeView) -> impl Serialize {
    labels_info(snapshot, |label| !label.is_empty() && label == &*node.label)
}

pub(super) async fn labels(Serving(active): Serving, format: Format) -> Result<Response> {
    let snapshot = active.snapshot().await?;
    Ok(format.flat("nodeLabelsInfo", &labels_info(&snapshot, |label| !label.is_empty())))
}

/// With the partition that has no label.
pub(super) async fn partitions(Serving(active): Serving, format: Format) -> Result<Response> {
    let snapshot = active.snapshot().await?;
    Ok(format.flat("nodeLabelsInfo", &labels_info(&snapshot, |_| true)))
}

pub(super) async fn labels_of_node(
    Serving(active): Serving,
    format: Format,
    Path(id): Path<String>,
) -> Result<Response> {
    let (node, snapshot) = (active.node(id).await?, active.snapshot().await?);
    Ok(format.flat("nodeLabelsInfo", &labels_on(&snapshot, &node)))
}

pub(super) async fn labels_by_node(Serving(active): Serving, format: Format) -> Result<Response> {
    let snapshot = active.snapshot().await?;
    let labelled = snapshot.nodes.iter().filter(|node| !node.label.is_empty());
    let entries: Vec<_> = labelled
        .map(|node| object! { key: &node.info.id, value: labels_on(&snapshot, node) })
        .collect();
    Ok(format.flat("nodeToLabelsInfo", &object! { nodeToLabels: object! { entry: entries } }))
}

pub(super) async fn nodes_by_label(
    Serving(active): Serving,
    format: Format,
    params: Params,
) -> Result<Response> {
    let snapshot = active.snapshot().await?;
    let wanted: Vec<_> = params.list("labels").collect();
    let mut entries = Vec::new();
    for partition in snapshot.cluster.partitions.iter().skip(1) {
        let name = partition.label.name.as_str();
        let nodes: Vec<_> = snapshot
            .nodes
            .iter()
            .filter(|node| &*node.label == name)
            .map(|node| &node.info.id)
            .collect();
        if !nodes.is_empty() && (wanted.is_empty() || wanted.contains(&name)) {
            let value =
                object! { nodes: nodes, partitionInfo: partition_info(&snapshot, partition) };
            entries.push(object! { key: label_info(&snapshot, partition), value: value });
        }
    }
    Ok(format.flat("labelsToNodesInfo", &object! { labelsToNodes: object! { entry: entries } }))
}

#[derive(Deserialize)]
pub(super) struct NewLabels {
    #[serde(rename = "nodeLabelInfo")]
    labels: Vec<NewLabel>,
}
rooted!(NewLabels, "nodeLabelsInfo");

#[derive(Deserialize)]
#[serde(expecting = "an object with a name")]
struct NewLabel {
    name: String,
    exclusivity: Option<bool>,
}

pub(super) async fn add(By(caller): By, YarnBody(body): YarnBody<NewLabels>) -> Result<()> {
    let labels = body
        .labels
        .into_iter()
        .map(|label| Label::new(label.name.trim(), label.exclusivity.unwrap_or(true)));
    change(&caller, labels.map(LabelChange::Add).collect()).await
}

pub(super) async fn remove(By(caller): By, params: Params) -> Result<()> {
    change(&caller, params.list("labels").map(|label| LabelChange::Remove(label.into())).collect())
        .await
}

#[derive(Deserialize)]
pub(super) struct Assignments {
    #[serde(rename = "nodeToLabels")]
    nodes: Vec<Assignment>,
}
rooted!(Assignments, "nodeToLabelsName");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with a nodeId and labels")]
struct Assignment {
    node_id: String,
    #[serde(default)]
    labels: Vec<String>,
}

pub(super) async fn replace_on_nodes(
    By(caller): By,
    YarnBody(body): YarnBody<Assignments>,
) -> Result<()> {
    let changes = body.nodes.iter().map(|it| LabelChange::replace(&it.node_id, &it.labels));
    change(&caller, changes.collect::<Result<_, _>>()?).await
}

pub(super) async fn replace_on_node(
    By(caller): By,
    Path(node_id): Path<String>,
    params: Params,
) -> Result<()> {
    let labels: Vec<_> = params.list("labels").map(String::from).collect();
    change(&caller, vec![LabelChange::replace(&node_id, &labels)?]).await
}

async fn change(caller: &Caller, changes: Vec<LabelChange>) -> Result<()> {
    caller.require_admin()?;
    if changes.is_empty() {
        return Err(ApiError::invalid("no label or node was named"));
    }
    Ok(caller.change_labels(changes).await?)
}
