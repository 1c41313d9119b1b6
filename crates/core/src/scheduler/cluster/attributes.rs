//! Node attributes: those that an operator gives a host, and those that a node reports of itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::scheduler::State;
use crate::{
    Attributes, CENTRAL_PREFIX, Location, Millis, NodeKey, REPORTED_PREFIX, Rejected, Scheduler,
    check_attribute,
};

/// From each of the two sources.
const MAX_ATTRIBUTES: usize = 256;
const MAX_HOSTS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttributeChange {
    Replace,
    Add,
    /// Values are ignored. An attribute that the host lacks is an error.
    Remove,
}

/// Checks names and values, and gives each name the prefix, which it may have already.
fn qualified(attributes: Attributes, prefix: &str) -> Result<Attributes, Rejected> {
    check_count(&attributes)?;
    let qualify = |(name, value): (String, String)| {
        let (name, value) = (name.trim(), value.trim());
        check_attribute(name, value)?;
        match name.split_once('/').unwrap_or((prefix, name)) {
            (given, bare) if given == prefix => Ok((format!("{prefix}/{bare}"), value.into())),
            _ => Err(Rejected::invalid("attribute", format!("{name} must start with {prefix}/"))),
        }
    };
    attributes.into_iter().map(qualify).collect()
}

fn check_count(attributes: &Attributes) -> Result<(), Rejected> {
    if attributes.len() > MAX_ATTRIBUTES {
        return Err(Rejected::OverLimit(format!("a node may have {MAX_ATTRIBUTES} attributes")));
    }
    Ok(())
}

/// A node's own attributes as they are kept, or why they are refused.
pub fn reported_attributes(attributes: Attributes) -> Result<Attributes, Rejected> {
    qualified(attributes, REPORTED_PREFIX)
}

impl Scheduler {
    /// Changes the operator's attributes of all these hosts or of none, whether or not they have registered.
    pub fn change_attributes(
        &mut self,
        now: Millis,
        how: AttributeChange,
        hosts: Vec<(String, Attributes)>,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let (known, mut changed) = (&self.state.nodes.host_attributes, BTreeMap::new());
        for (host, given) in hosts {
            if host.trim().is_empty() || host.len() > 255 {
                return Err(Rejected::invalid("host", "it is blank or longer than 255 bytes"));
            }
            let given = qualified(given, CENTRAL_PREFIX)?;
            let mut own: Attributes =
                changed.get(&host).or(known.get(&host)).cloned().unwrap_or_default();
            match how {
                AttributeChange::Replace => own = given,
                AttributeChange::Add => own.extend(given),
                AttributeChange::Remove => {
                    if let Some(name) = given.keys().find(|&name| own.remove(name).is_none()) {
                        return Err(Rejected::invalid(
                            "attribute",
                            format!("{host} has no {name}"),
                        ));
                    }
                }
            }
            check_count(&own)?;
            changed.insert(host, own);
        }
        let added = changed.keys().filter(|&host| !known.contains_key(host)).count();
        if known.len() + added > MAX_HOSTS {
            return Err(Rejected::OverLimit(format!("{MAX_HOSTS} hosts may have attributes")));
        }
        for (host, own) in changed {
            let nodes = &mut self.state.nodes;
            let place = nodes.places.find(&Location::Host(host.as_str().into()));
            let on_host = place.map(|place| nodes.places.all[place].nodes.clone());
            match own.is_empty() {
                true => Arc::make_mut(&mut nodes.host_attributes).remove(&host),
                false => Arc::make_mut(&mut nodes.host_attributes).insert(host, own),
            };
            on_host.into_iter().flatten().for_each(|key| self.follow_attributes(key));
        }
        Ok(())
    }

    /// Changes [`NodeSpec::attributes`](crate::NodeSpec::attributes) for a node that is registered.
    pub fn set_own_attributes(
        &mut self,
        now: Millis,
        id: &str,
        attributes: Attributes,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let key = self.state.present_node(id)?;
        self.state.nodes.all[key].own_attributes = reported_attributes(attributes)?;
        self.follow_attributes(key);
        Ok(())
    }

    /// What [`Self::change_attributes`] has set, by host.
    pub fn host_attributes(&self) -> &Arc<BTreeMap<String, Attributes>> {
        &self.state.nodes.host_attributes
    }

    fn follow_attributes(&mut self, key: NodeKey) {
        let state = &mut self.state;
        if state.merge_attributes(key) {
            state.nodes.grew(key);
            for &hold in &state.nodes.all[key].holds {
                let holder = state.holds.all[hold].ask;
                state.holds.review(&state.asks[holder], holder);
            }
        }
    }
}

impl State {
    /// Returns whether they have changed.
    pub(super) fn merge_attributes(&mut self, key: NodeKey) -> bool {
        let node = &mut self.nodes.all[key];
        let mut merged = node.own_attributes.clone();
        merged.extend(self.nodes.host_attributes.get(&node.info.host).cloned().unwrap_or_default());
        let has_changed = merged != *node.attributes;
        if has_changed {
            node.attributes = Arc::new(merged);
        }
        has_changed
    }
}
