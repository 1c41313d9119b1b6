//! Node labels, each of which is a partition of the cluster.

use crate::books::Partition;
use crate::nodes::FreeIndex;
use crate::scheduler::State;
use crate::{Label, Millis, NodeKey, PartitionId, Rejected, Role, Scheduler, Usage};

const MAX_LABELS: usize = 1000;

fn refusal(label: &str, cause: impl Into<String>) -> Rejected {
    Rejected::BadLabel { label: label.chars().take(300).collect(), cause: cause.into() }
}

pub(crate) fn check_label_name(name: &str) -> Result<(), Rejected> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    if is_plain && name.len() <= 255 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Err(refusal(
        name,
        "must be up to 255 letters, digits, hyphens and underscores, and start with a letter or digit",
    ))
}

impl Scheduler {
    /// Adding a label that exists, with the same exclusivity, is no error.
    pub fn add_label(&mut self, now: Millis, label: Label) -> Result<(), Rejected> {
        self.advance(now);
        check_label_name(&label.name)?;
        let books = &self.state.books;
        match books
            .partition_of(&label.name)
            .map(|partition| books.partitions[partition.index()].exclusive)
        {
            Some(exclusive) if exclusive == label.exclusive => return Ok(()),
            Some(_) => {
                return Err(refusal(
                    &label.name,
                    "exists with another exclusivity; remove it first",
                ));
            }
            None if books.partitions.len() > MAX_LABELS => {
                return Err(refusal(
                    &label.name,
                    format!("is past the limit of {MAX_LABELS} labels"),
                ));
            }
            None => {}
        }
        self.state.define_label(&label);
        self.repartition_all();
        Ok(())
    }

    /// Its nodes join those without a label. A label that a queue names cannot be removed.
    pub fn remove_label(&mut self, now: Millis, name: &str) -> Result<(), Rejected> {
        self.advance(now);
        check_label_name(name)?;
        let partition = self.state.existing_label(name)?;
        let names_it = |labels: &Vec<String>| labels.iter().any(|label| label == name);
        if let Some((_, queue)) = self
            .state
            .books
            .queues()
            .find(|(_, queue)| queue.spec.labels.as_ref().is_some_and(names_it))
        {
            return Err(refusal(name, format!("is used by queue {}", queue.name())));
        }
        self.state.books.partitions[partition.index()].removed = true;
        self.state.nodes.assigned_labels.retain(|_, label| label != name);
        self.repartition_all();
        Ok(())
    }

    /// Labels a node, or every node of a host, whether or not it has registered yet. An empty label takes the label away.
    pub fn set_node_label(
        &mut self,
        now: Millis,
        node_or_host: &str,
        label: &str,
    ) -> Result<(), Rejected> {
        self.advance(now);
        self.state.existing_label(label)?;
        let nodes = &mut self.state.nodes;
        // A label for a host replaces those of its single nodes.
        nodes
            .assigned_labels
            .retain(|id, _| id.rsplit_once(':').is_none_or(|(host, _)| host != node_or_host));
        let host_has_label = node_or_host
            .rsplit_once(':')
            .is_some_and(|(host, _)| nodes.assigned_labels.contains_key(host));
        if label.is_empty() && !host_has_label {
            nodes.assigned_labels.remove(node_or_host);
        } else {
            nodes.assigned_labels.insert(node_or_host.into(), label.into());
        }
        let host = nodes.places.find(&crate::Location::Host(node_or_host.into()));
        let on_host = host.into_iter().flat_map(|host| nodes.places.all[host].nodes.clone());
        for key in on_host.chain(nodes.by_id.get(node_or_host).copied()).collect::<Vec<_>>() {
            self.change_node(key, |_| {});
        }
        Ok(())
    }

    pub fn labels(&self) -> Vec<Label> {
        let labelled =
            self.state.books.partitions.iter().skip(1).filter(|partition| !partition.removed);
        labelled.map(|partition| Label::new(&*partition.label, partition.exclusive)).collect()
    }

    /// What [`Self::set_node_label`] has set: node ids or hosts, each with its label.
    pub fn node_labels(&self) -> Vec<(String, String)> {
        self.state.nodes.assigned_labels.clone().into_iter().collect()
    }

    /// Puts every node in its partition, and every ask in the lanes that it may now use.
    pub(crate) fn repartition_all(&mut self) {
        self.state.stale = true;
        self.drop_all_holds();
        for key in self.state.nodes.all.keys() {
            self.change_node(key, |_| {});
        }
        for key in self.state.asks.keys() {
            if !self.state.asks[key].listings.is_empty() {
                self.state.unlist_ask(key);
                self.state.lay_listings(key);
                self.state.relist_ask(key);
            }
        }
    }

    /// Charges the containers of a node, which is out of the indexes, to another partition.
    pub(crate) fn repartition(&mut self, key: NodeKey, to: PartitionId) {
        let state = &mut self.state;
        let from = std::mem::replace(&mut state.nodes.all[key].partition, to);
        if from == to {
            return;
        }
        for container in state.nodes.all[key].containers.clone() {
            if state.containers[container].warned_for.is_some() {
                state.unwarn(container);
            }
            let live = &state.containers[container];
            let masters =
                if live.role == Role::Master { live.size.clone() } else { Default::default() };
            let moved = Usage { charged: live.size.clone(), containers: 1, masters, ..Usage::NONE };
            state.books.change_usage(live.app, from, |usage| usage.subtract(&moved));
            state.books.change_usage(live.app, to, |usage| usage.add(&moved));
        }
    }
}

impl State {
    pub(crate) fn existing_label(&self, label: &str) -> Result<PartitionId, Rejected> {
        self.books
            .partition_of(label)
            .ok_or_else(|| refusal(label, "does not exist in the cluster"))
    }

    pub(crate) fn define_label(&mut self, label: &Label) {
        let index = self.partition_slot(&label.name).index();
        let partition = &mut self.books.partitions[index];
        (partition.exclusive, partition.removed) = (label.exclusive, false);
    }

    /// The partition that has, had or will have this label.
    pub(crate) fn partition_slot(&mut self, label: &str) -> PartitionId {
        let books = &mut self.books;
        books.partitions().find(|&partition| books.label(partition) == label).unwrap_or_else(|| {
            books
                .partitions
                .push(Partition { removed: true, ..Partition::new(&Label::new(label, true)) });
            let count = books.partitions.len();
            books.queues.values_mut().for_each(|queue| queue.cover(count));
            self.nodes.free_indexes.push(FreeIndex::default());
            self.stale = true;
            PartitionId(count as u32 - 1)
        })
    }

    pub(crate) fn partition_of_node(&self, key: NodeKey) -> PartitionId {
        let (node, assigned) = (&self.nodes.all[key], &self.nodes.assigned_labels);
        let label = node
            .own_label
            .as_ref()
            .or(assigned.get(&node.info.id))
            .or(assigned.get(&node.info.host));
        label.and_then(|label| self.books.partition_of(label)).unwrap_or(PartitionId::DEFAULT)
    }
}
