//! The nodes that a workload runs on, and the files that list them.

use std::collections::HashSet;
use std::path::Path;

use crate::input::{Fault, Header, Input, LeftOut, Object, ReadError, Row, Tally};
use crate::input::{for_each_record, for_each_row};
use crate::size::{MEMORY, Size, VCORES};
use crate::trace::{GPU, rack_of_model};

const MAX_NODES: u64 = 1_000_000;
const NODES_IN_RACK: u64 = 40;
pub(crate) const DEFAULT_RACK: &str = "/default-rack";

/// States in which a node of a `nodes` reply takes no containers.
const OUT_OF_SERVICE: [&str; 6] =
    ["UNHEALTHY", "DECOMMISSIONING", "DECOMMISSIONED", "LOST", "REBOOTED", "SHUTDOWN"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pub(crate) nodes: Vec<Node>,
    pub(crate) left_out: Vec<LeftOut>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: String,
    pub rack: String,
    /// Memory or cores of 0 were not stated; a simulation fills them in.
    pub size: Size,
    /// The node's partition.
    pub(crate) label: Option<String>,
}

impl Node {
    pub(crate) fn new(name: String, rack: Option<&str>, size: Size) -> Self {
        let rack =
            rack.map_or(DEFAULT_RACK.into(), |rack| format!("/{}", rack.trim_start_matches('/')));
        Self { name, rack, size, label: None }
    }
}

impl Cluster {
    /// `count` equal nodes, whose size a simulation chooses.
    pub fn of(count: u64) -> Result<Self, String> {
        Self::without_sizes(count, None)
    }

    /// Reads an SLS or openb node file, or a saved reply of `/ws/v1/cluster/nodes`.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        Input::open(path).and_then(Self::parse).map_err(|cause| ReadError::new(path, cause))
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The rows that gave no node.
    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }

    pub(crate) fn without_sizes(count: u64, in_rack: Option<u64>) -> Result<Self, String> {
        Self::uniform(count, &Size::default(), in_rack)
    }

    pub(crate) fn uniform(count: u64, size: &Size, in_rack: Option<u64>) -> Result<Self, String> {
        if !(1..=MAX_NODES).contains(&count) {
            return Err(format!("a cluster has from 1 to {MAX_NODES} nodes, not {count}"));
        }
        let node = |index: u64| {
            let rack = format!("rack{}", index / in_rack.unwrap_or(NODES_IN_RACK) + 1);
            Node::new(format!("node{}", index + 1), Some(&rack), size.clone())
        };
        Ok(Self { nodes: (0..count).map(node).collect(), left_out: Vec::new() })
    }

    pub(crate) fn parse(input: Input) -> Result<Self, String> {
        let mut list = NodeList::default();
        if input.is_json() {
            for_each_record(input, ["nodes", "node"], |line, record| list.record(line, record))?;
        } else {
            let (separator, first) = input
                .find_row(openb_header)
                .ok_or_else(|| input.evident_fault().unwrap_or(UNKNOWN_FORMAT.into()))?;
            first.require(&["sn", "cpu_milli", "memory_mib"])?;
            for_each_row(input, separator, |row| match row.line > first.line {
                true if openb_header(row).is_none() => list.add(row.line, openb_node(&first, row)),
                _ => row.before_header().map_or(Ok(()), |fault| list.add(row.line, Err(fault))),
            })?;
        }
        let left_out = list.tally.finish(list.nodes.len(), "nodes")?;
        Ok(Self { nodes: list.nodes, left_out })
    }
}

const UNKNOWN_FORMAT: &str = "this is not an SLS or openb node file, nor a saved nodes reply";

#[derive(Default)]
struct NodeList {
    nodes: Vec<Node>,
    names: HashSet<String>,
    tally: Tally,
}

impl NodeList {
    fn record(&mut self, line: u64, record: Object<'_>) -> Result<(), String> {
        if !record.has("nodes") {
            return self.add(line, reply_node(record));
        }
        let rack = record.text("rack");
        let nodes = record.objects("nodes").map_err(|cause| format!("line {line}: {cause}"))?;
        for (index, node) in nodes.into_iter().enumerate() {
            let node = sls_node(node, rack.as_deref())
                .map_err(|cause| Fault::Bad(format!("node {} of this rack: {cause}", index + 1)));
            self.add(line, node)?;
        }
        Ok(())
    }

    fn add(&mut self, line: u64, node: Result<Node, Fault>) -> Result<(), String> {
        let outcome = node.and_then(|node| {
            if self.nodes.len() as u64 == MAX_NODES {
                return Err(Fault::Fatal(format!("a cluster has at most {MAX_NODES} nodes")));
            }
            if node.size != Size::default() {
                node.size.check()?;
            }
            if !self.names.insert(node.name.clone()) {
                return Err(format!("{} is listed twice", node.name).into());
            }
            self.nodes.push(node);
            Ok(())
        });
        self.tally.count(line, outcome)
    }
}

fn sls_node(node: Object<'_>, rack: Option<&str>) -> Result<Node, String> {
    let name = node.text("node").ok_or("it has no name")?;
    let is_resource = |key: &str| match key {
        MEMORY | VCORES => true,
        "node" | "labels" => false,
        _ => node.real(key).is_ok(),
    };
    let size = Size::default().updated(node, |key| is_resource(key).then_some(key))?;
    // A node is in one partition, so of "a, b(exclusive=false)" only "a" counts.
    let label =
        node.text("labels").and_then(|all| Some(all.split([',', '(']).next()?.trim().to_owned()));
    Ok(Node { label, ..Node::new(name, rack, size) })
}

fn reply_node(node: Object<'_>) -> Result<Node, Fault> {
    let name = node.text("id").ok_or(UNKNOWN_FORMAT.to_owned())?;
    if let Some(state) = node.text("state").filter(|state| OUT_OF_SERVICE.contains(&state.as_str()))
    {
        return Err(Fault::Empty(format!("{name} is {state}")));
    }
    // What is available is negative on a node that holds more than it has.
    let sum = |used: &str, available: &str| -> Result<u64, String> {
        Ok((node.real(used)?.unwrap_or(0.0) + node.real(available)?.unwrap_or(0.0)) as u64)
    };
    let memory_mb = sum("usedMemoryMB", "availMemoryMB")?;
    let mut size = Size::new(memory_mb, sum("usedVirtualCores", "availableVirtualCores")?);
    if let Some(total) = node.object("totalResource")?
        && let Some(types) = total.object("resourceInformations")?
    {
        for resource in types.objects("resourceInformation")? {
            size =
                size.with(&resource.text("name").unwrap_or_default(), resource.required("value")?);
        }
    }
    if size.memory_mb == 0 {
        return Err(format!("{name} has no memory").into());
    }
    let label = node.texts("nodeLabels").into_iter().find(|label| !label.is_empty());
    Ok(Node { label, ..Node::new(name, node.text("rack").as_deref(), size) })
}

pub(crate) fn openb_header(row: &Row) -> Option<Header> {
    let header = Header::with(row, &["sn"]).or_else(|| Header::with(row, &["cpu_milli", "gpu"]));
    header.filter(|_| row.cells.len() > 1)
}

fn openb_node(header: &Header, row: &Row) -> Result<Node, Fault> {
    row.refuse_total()?;
    header.check_width(row)?;
    let name = header.text(row, "sn");
    let cores = header.whole(row, "cpu_milli")? / 1000;
    let memory_mb = header.whole(row, "memory_mib")?;
    if name.is_empty() || cores == 0 || memory_mb == 0 {
        return Err("a node needs a name, a whole core and some memory".to_owned().into());
    }
    let gpus = header.optional_whole(row, "gpu")?.unwrap_or(0);
    let size = Size::new(memory_mb, cores).with(GPU, gpus * 1000);
    Ok(Node::new(name.to_owned(), Some(&rack_of_model(header.text(row, "model"))), size))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &'static str) -> Result<Cluster, String> {
        Cluster::parse(Input::new(text.as_bytes()).unwrap())
    }

    fn described(cluster: &Cluster) -> Vec<String> {
        cluster
            .nodes
            .iter()
            .map(|node| format!("{} {} {}", node.rack, node.name, node.size))
            .collect()
    }

    #[test]
    fn an_sls_file_gives_racks_and_reports_a_node_without_a_name() {
        let cluster = parse(
            r#"{"rack": "a", "nodes": [{"node": "n1", "memory-mb": 2048, "vcores": "6", "note": "old"}]}
               {"nodes": [{"node": "n2", "labels": "x(exclusive=false), y"}, {}], "rack": "b"}"#,
        )
        .unwrap();
        assert_eq!(described(&cluster), ["/a n1 2G, 6 vcores", "/b n2 0M, 0 vcores"]);
        assert_eq!(cluster.nodes[1].label.as_deref(), Some("x"));
        let cause = "node 2 of this rack: it has no name".to_owned();
        assert_eq!(cluster.left_out, [LeftOut { line: 2, cause }]);
    }

    #[test]
    fn a_reply_gives_the_whole_size_of_each_node_in_service() {
        let cluster = parse(
            r#"{"nodes": {"node": [
                {"id": "a:1", "rack": "/r", "state": "RUNNING", "usedMemoryMB": 5120,
                 "availMemoryMB": -1024, "usedVirtualCores": 1, "availableVirtualCores": 3},
                {"id": "b:1", "state": "LOST", "availMemoryMB": 1024}]}}"#,
        )
        .unwrap();
        assert_eq!(described(&cluster), ["/r a:1 4G, 4 vcores"]);
        assert_eq!(cluster.left_out, [LeftOut { line: 4, cause: "b:1 is LOST".into() }]);
        assert_eq!(parse(r#"{"nodes": {}}"#).unwrap_err(), "the file holds no nodes");
    }

    #[test]
    fn openb_nodes_are_racked_by_gpu_model() {
        let cluster = parse(
            "Nodes\nSN;CPU milli;memory_mib;gpu;model\na;8000;1024;2;T4\nb;4000;1024;0;\nSum:;12000;2048;2;\n",
        );
        assert_eq!(
            described(&cluster.unwrap()),
            ["/t4 a 1G, 8 vcores, 2000 gpu-milli", "/no-gpu b 1G, 4 vcores"]
        );
    }
}
