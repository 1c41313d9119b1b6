//! Settles the cluster that every configuration runs on, filling in what was not given.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rustc_hash::FxHashMap;

use crate::cluster::{Cluster, Node};
use crate::size::{MEMORY, Size, VCORES};
use crate::trace::{Job, Place, Tasks, Trace};

/// A cluster that is sized from the trace has this load in the busiest of so many equal periods.
const TARGET_LOAD: f64 = 0.9;
const PERIODS: usize = 24;
const MOST_CHOSEN_NODES: u64 = 100_000;

pub(crate) struct Layout {
    pub(crate) nodes: Vec<Node>,
    pub(crate) racks: Vec<String>,
    pub(crate) rack_of_node: Vec<u32>,
    pub(crate) node_numbers: FxHashMap<String, u32>,
    /// The node that stands for each of the trace's hosts.
    pub(crate) node_of_host: Vec<u32>,
    pub(crate) labels: BTreeSet<String>,
    pub(crate) total: Size,
    /// The resource that the workload needs most of, for the cluster's size. Utilisation is told in it.
    pub(crate) scarcest: String,
    pub(crate) assumptions: Vec<String>,
}

impl Layout {
    pub(crate) fn new(
        trace: &Trace,
        given: Option<&Cluster>,
        node_size: Option<&Size>,
    ) -> Result<Self, String> {
        node_size
            .map(Size::check)
            .transpose()
            .map_err(|cause| format!("the node size: {cause}"))?;
        let recorded = trace.cluster.as_ref().map(|cluster| &cluster.nodes[0].size);
        let usual = match node_size.or(recorded.filter(|size| size.memory_mb > 0)) {
            Some(size) => size.clone(),
            None => trace.sizes().fold(Size::new(8192, 8), |node, size| node.covering(size)),
        };
        let work = work(trace);
        let mut assumptions = Vec::new();
        let mut nodes = match given {
            Some(cluster) => cluster.nodes.clone(),
            None => {
                let (nodes, why) = choose(trace, &usual, &work)?;
                assumptions.push(format!("The cluster has {why} (--nodes)."));
                nodes
            }
        };
        if given.is_none() && node_size.is_some() {
            nodes.iter_mut().for_each(|node| node.size = usual.clone());
        }
        if fill_sizes(&mut nodes, &usual) && node_size.is_none() {
            assumptions.push(format!("A node of no stated size has {usual} (--node-size)."));
        }

        let mut total = Size::default();
        for (name, amount) in nodes.iter().flat_map(|node| node.size.amounts()) {
            let sum = total.amount(name).saturating_add(amount);
            total = total.with(name, sum);
        }
        let need = |name: &str| {
            work.get(name).map_or(0.0, |periods| {
                periods.iter().sum::<f64>() / total.amount(name).max(1) as f64
            })
        };
        let scarcest = total
            .amounts()
            .fold(MEMORY, |most, (name, _)| if need(name) > need(most) { name } else { most });

        let racks: Vec<String> =
            BTreeSet::from_iter(nodes.iter().map(|node| node.rack.clone())).into_iter().collect();
        let mut layout = Self {
            rack_of_node: nodes
                .iter()
                .map(|node| racks.partition_point(|rack| *rack < node.rack) as u32)
                .collect(),
            node_numbers: nodes.iter().map(|node| node.name.clone()).zip(0..).collect(),
            labels: nodes.iter().filter_map(|node| node.label.clone()).collect(),
            node_of_host: Vec::new(),
            scarcest: scarcest.to_owned(),
            total,
            racks,
            nodes,
            assumptions,
        };
        layout.match_places(trace);
        Ok(layout)
    }

    pub(crate) fn rack_number(&self, name: &str) -> Option<u32> {
        self.racks.binary_search_by(|rack| rack.as_str().cmp(name)).ok().map(|number| number as u32)
    }

    /// The size of a task that is held to racks in which no node is large enough for it.
    pub(crate) fn misfit<'a>(&self, job: &'a Job) -> Option<&'a Size> {
        let is_misfit = |tasks: &&Tasks| {
            let Place::OnlyRacks(racks) = &tasks.place else { return false };
            let holds = |node: &Node| {
                tasks.size.amounts().all(|(name, amount)| amount <= node.size.amount(name))
            };
            let mut nodes = self.nodes.iter().filter(|node| racks.contains(&node.rack)).peekable();
            nodes.peek().is_some() && !nodes.any(holds)
        };
        job.tasks.iter().find(is_misfit).map(|tasks| &*tasks.size)
    }

    fn match_places(&mut self, trace: &Trace) {
        let host_of = |name: &'_ str| name.split(':').next().unwrap_or_default().to_owned();
        let by_host: HashMap<String, u32> =
            self.nodes.iter().map(|node| host_of(&node.name)).zip(0..).collect();
        let mut strangers = 0;
        for host in &trace.hosts {
            let known =
                self.node_numbers.get(&host.name).or_else(|| by_host.get(&host_of(&host.name)));
            self.node_of_host.push(known.copied().unwrap_or_else(|| {
                strangers += 1;
                (strangers - 1) % self.nodes.len() as u32
            }));
        }
        let places = || trace.jobs.iter().flat_map(|job| &job.tasks).map(|tasks| &tasks.place);
        if strangers > 0 && places().any(|place| matches!(place, Place::Hosts(_))) {
            self.assumptions.push(
                "Hosts that the cluster lacks are stood in for by its nodes, in turn.".into(),
            );
        }
        let is_absent =
            |racks: &[String]| racks.iter().all(|rack| self.rack_number(rack).is_none());
        if places().any(|place| matches!(place, Place::OnlyRacks(racks) if is_absent(racks))) {
            self.assumptions
                .push("A pod whose GPU models the cluster lacks takes any model.".into());
        }
        if trace
            .jobs
            .iter()
            .filter_map(|job| job.label.as_ref())
            .any(|label| !self.labels.contains(label))
        {
            self.assumptions
                .push("A job whose label no node has runs on the nodes without one.".into());
        }
    }
}

/// Returns whether any node lacked its memory or its cores.
fn fill_sizes(nodes: &mut [Node], usual: &Size) -> bool {
    let mut filled = false;
    for Node { size, .. } in nodes {
        filled |= size.memory_mb == 0 || size.vcores == 0;
        if *size == Size::default() {
            *size = usual.clone();
        }
        for name in [MEMORY, VCORES] {
            if size.amount(name) == 0 {
                *size = size.clone().with(name, usual.amount(name));
            }
        }
    }
    filled
}

fn choose(
    trace: &Trace,
    size: &Size,
    work: &BTreeMap<&str, [f64; PERIODS]>,
) -> Result<(Vec<Node>, String), String> {
    let described = |nodes: Vec<Node>, why: &str| {
        let count =
            if nodes.len() == 1 { "1 node".into() } else { format!("{} nodes", nodes.len()) };
        Ok((nodes, format!("{count}, {why}")))
    };
    if let Some(cluster) = &trace.cluster {
        return described(cluster.nodes.clone(), "as the trace says");
    }
    if !trace.hosts.is_empty() {
        let nodes = trace
            .hosts
            .iter()
            .map(|host| Node::new(host.name.clone(), host.rack.as_deref(), Size::default()));
        return described(nodes.collect(), "the hosts that the trace names");
    }
    let busy_nodes = |(name, amount): (&str, u64)| {
        work.get(name).into_iter().flatten().copied().fold(0.0, f64::max) / amount.max(1) as f64
    };
    let for_load = (size.amounts().map(busy_nodes).fold(0.0, f64::max) / TARGET_LOAD).ceil() as u64;
    let for_one_job = trace.jobs.iter().map(|job| nodes_to_start(job, size)).max().unwrap_or(1);
    let why = if for_load >= for_one_job {
        format!("enough to be {:.0}% full when the workload is busiest", TARGET_LOAD * 100.0)
    } else {
        "enough for the widest job to start".into()
    };
    described(Cluster::of(for_load.max(for_one_job).clamp(1, MOST_CHOSEN_NODES))?.nodes, &why)
}

/// A node for a master, and room for one task or a whole gang.
fn nodes_to_start(job: &Job, node: &Size) -> u64 {
    let widest = job.tasks.iter().filter(|_| job.gang).map(|tasks| {
        let asked = tasks.size.amounts().filter(|&(_, amount)| amount > 0);
        let in_node = asked.map(|(name, amount)| node.amount(name) / amount).min().unwrap_or(1);
        u64::from(tasks.count).div_ceil(in_node.max(1))
    });
    widest.max().unwrap_or(1) + u64::from(job.master.is_some())
}

/// About how long a job takes if nothing ever waits.
fn unhindered(job: &Job) -> u64 {
    let stages = job.tasks.chunk_by(|a, b| a.stage == b.stage);
    stages.filter_map(|stage| stage.iter().map(|tasks| tasks.delay + tasks.duration).max()).sum()
}

/// The mean amount of each resource that the workload would hold in each period, if nothing ever waited.
fn work(trace: &Trace) -> BTreeMap<&str, [f64; PERIODS]> {
    let end = trace.jobs.iter().map(|job| job.submitted + unhindered(job).max(1)).max();
    let period = end.unwrap_or(1) as f64 / PERIODS as f64;
    let mut work = BTreeMap::new();
    for job in &trace.jobs {
        let lasts = unhindered(job).max(1) as f64;
        let (from, until) =
            (job.submitted as f64 / period, (job.submitted as f64 + lasts) / period);
        let tasks = job
            .tasks
            .iter()
            .map(|tasks| (&tasks.size, f64::from(tasks.count) * tasks.duration as f64 / lasts));
        for (size, containers) in tasks.chain(job.master.iter().map(|size| (size, 1.0))) {
            for (name, amount) in size.amounts() {
                let periods = work.entry(name).or_insert([0.0; PERIODS]);
                for (index, held) in
                    periods.iter_mut().enumerate().take(until.ceil() as usize).skip(from as usize)
                {
                    let overlap = until.min(index as f64 + 1.0) - from.max(index as f64);
                    *held += amount as f64 * containers * overlap;
                }
            }
        }
    }
    work
}
