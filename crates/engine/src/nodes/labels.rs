//! Node labels that are set while running, and so must be stored.

use warpline_core::{Label, Rejected};

use crate::commands::Origin;
use crate::error::Result;
use crate::state::State;
use crate::stored::{LABELS_KEY, META, StoredLabels};
use crate::{Engine, stored};

#[derive(Clone, Debug)]
pub enum LabelChange {
    Add(Label),
    Remove(String),
    /// `node` is a node's id or a host. An empty label takes the present one away.
    Set {
        node: String,
        label: String,
    },
}

impl LabelChange {
    /// As YARN's clients say it: with a list of labels, and port 0 for every node of a host.
    pub fn replace(node: &str, labels: &[String]) -> Result<Self> {
        let node = node.trim().trim_end_matches(":0").to_owned();
        if labels.len() > 1 {
            let cause =
                format!("{node:.300} is given {}, but a node has at most one", labels.len());
            return Err(Rejected::invalid("labels", cause).into());
        }
        Ok(Self::Set { node, label: labels.first().map_or("", |label| label.trim()).into() })
    }
}

impl Engine {
    /// The label that a node gives itself. An unknown node is about to be told to register, which brings it again.
    pub async fn set_own_label(&self, node: String, label: String) -> Result<()> {
        let work = move |state: &mut State| {
            let _ = state.scheduler.set_own_label(state.now, &node, label);
            Ok(())
        };
        self.shared.call(Origin::Cluster, work).await
    }

    /// Makes the changes in order, up to the first that is refused.
    pub async fn change_labels(&self, changes: Vec<LabelChange>) -> Result<()> {
        let work = move |state: &mut State| {
            let (core, now) = (&mut state.scheduler, state.now);
            let outcome = changes.into_iter().try_for_each(|change| match change {
                LabelChange::Add(label) => core.add_label(now, label),
                LabelChange::Remove(name) => core.remove_label(now, &name),
                LabelChange::Set { node, label } => core.set_node_label(now, &node, &label),
            });
            state.store_labels();
            Ok(outcome?)
        };
        self.shared.call(Origin::Client, work).await
    }
}

impl State {
    fn store_labels(&mut self) {
        let (mut labels, nodes) = (self.scheduler.labels(), self.scheduler.node_labels());
        // A configured label goes when the file drops it, unless a node carries it.
        labels.retain(|label| {
            !self.scheduler.settings().labels.contains(label)
                || nodes.iter().any(|(_, carried)| *carried == label.name)
        });
        let bytes = stored::encode(&StoredLabels { labels, nodes }, self.scheduler.types());
        self.records.put(META, LABELS_KEY, bytes);
    }

    pub(crate) fn restore_labels(&mut self) -> Result<()> {
        let store = &self.shared.store;
        let Some(bytes) = store.get(META, LABELS_KEY)? else { return Ok(()) };
        let StoredLabels { labels, nodes } = stored::decode(store, &bytes, self.scheduler.types())?;
        let configured = self.scheduler.labels();
        for label in labels {
            if configured.iter().all(|known| known.name != label.name) {
                self.scheduler.add_label(self.now, label)?;
            }
        }
        for (node, label) in nodes {
            self.scheduler.set_node_label(self.now, &node, &label)?;
        }
        Ok(())
    }
}
