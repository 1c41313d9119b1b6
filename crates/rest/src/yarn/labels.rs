//! Node labels: which exist, and which nodes carry them.

use axum::Router;
use axum::extract::Path;
use axum::response::Response;
use axum::routing::{get, post};
use serde::{Deserialize, Serialize};
use warpline_core::{Label, NodeView, PartitionView, Snapshot};
use warpline_http::{ApiError, By, Serving};
use warpline_service::{Caller, LabelChange};

use super::Format;
use super::filter::Params;
use super::resource::ResourceInfo;
use crate::yarn::body::{Rooted, YarnBody};

pub(super) fn routes() -> Router {
    Router::new()
        .route("/get-node-labels", get(labels))
        .route("/get-rm-node-labels", get(partitions))
        .route("/get-node-to-labels", get(labels_by_node))
        .route("/label-mappings", get(nodes_by_label))
        .route("/nodes/{id}/get-labels", get(labels_of_node))
        .route("/add-node-labels", post(add))
        .route("/remove-node-labels", post(remove))
        .route("/replace-node-to-labels", post(replace_on_nodes))
        .route("/nodes/{id}/replace-labels", post(replace_on_node))
}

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

async fn labels(Serving(active): Serving, format: Format) -> Result<Response, ApiError> {
    let snapshot = active.snapshot().await?;
    Ok(format.flat("nodeLabelsInfo", &labels_info(&snapshot, |label| !label.is_empty())))
}

/// With the partition that has no label.
async fn partitions(Serving(active): Serving, format: Format) -> Result<Response, ApiError> {
    let snapshot = active.snapshot().await?;
    Ok(format.flat("nodeLabelsInfo", &labels_info(&snapshot, |_| true)))
}

async fn labels_of_node(
    Serving(active): Serving,
    format: Format,
    Path(id): Path<String>,
) -> Result<Response, ApiError> {
    let (node, snapshot) = (active.node(id).await?, active.snapshot().await?);
    Ok(format.flat("nodeLabelsInfo", &labels_on(&snapshot, &node)))
}

async fn labels_by_node(Serving(active): Serving, format: Format) -> Result<Response, ApiError> {
    let snapshot = active.snapshot().await?;
    let labelled = snapshot.nodes.iter().filter(|node| !node.label.is_empty());
    let entries: Vec<_> = labelled
        .map(|node| object! { key: &node.info.id, value: labels_on(&snapshot, node) })
        .collect();
    Ok(format.flat("nodeToLabelsInfo", &object! { nodeToLabels: object! { entry: entries } }))
}

async fn nodes_by_label(
    Serving(active): Serving,
    format: Format,
    params: Params,
) -> Result<Response, ApiError> {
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
struct NewLabels {
    #[serde(rename = "nodeLabelInfo")]
    labels: Vec<NewLabel>,
}

impl Rooted for NewLabels {
    const ROOT: &str = "nodeLabelsInfo";
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a name")]
struct NewLabel {
    name: String,
    exclusivity: Option<bool>,
}

async fn add(By(caller): By, YarnBody(body): YarnBody<NewLabels>) -> Result<(), ApiError> {
    let labels = body
        .labels
        .into_iter()
        .map(|label| Label::new(label.name.trim(), label.exclusivity.unwrap_or(true)));
    change(&caller, labels.map(LabelChange::Add).collect()).await
}

async fn remove(By(caller): By, params: Params) -> Result<(), ApiError> {
    change(&caller, params.list("labels").map(|label| LabelChange::Remove(label.into())).collect())
        .await
}

#[derive(Deserialize)]
struct Assignments {
    #[serde(rename = "nodeToLabels")]
    nodes: Vec<Assignment>,
}

impl Rooted for Assignments {
    const ROOT: &str = "nodeToLabelsName";
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with a nodeId and labels")]
struct Assignment {
    node_id: String,
    #[serde(default)]
    labels: Vec<String>,
}

impl Assignment {
    fn into_change(mut self) -> Result<LabelChange, ApiError> {
        if self.labels.len() > 1 {
            return Err(ApiError::invalid(format!(
                "labels: a node has at most one, but {} is given several",
                self.node_id
            )));
        }
        // Port 0 is YARN's way to name every node of a host.
        let node = self.node_id.trim().trim_end_matches(":0").into();
        Ok(LabelChange::Set { node, label: self.labels.pop().unwrap_or_default().trim().into() })
    }
}

async fn replace_on_nodes(
    By(caller): By,
    YarnBody(body): YarnBody<Assignments>,
) -> Result<(), ApiError> {
    change(&caller, body.nodes.into_iter().map(Assignment::into_change).collect::<Result<_, _>>()?)
        .await
}

async fn replace_on_node(
    By(caller): By,
    Path(node_id): Path<String>,
    params: Params,
) -> Result<(), ApiError> {
    let assignment =
        Assignment { node_id, labels: params.list("labels").map(Into::into).collect() };
    change(&caller, vec![assignment.into_change()?]).await
}

async fn change(caller: &Caller, changes: Vec<LabelChange>) -> Result<(), ApiError> {
    caller.require_admin()?;
    if changes.is_empty() {
        return Err(ApiError::invalid("no label or node was named"));
    }
    Ok(caller.change_labels(changes).await?)
}
