//! Node attributes. An operator's are stored; a node brings its own again whenever it registers.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpline_core::{AttributeChange, Attributes};

use crate::commands::Origin;
use crate::error::Result;
use crate::state::State;
use crate::stored::ATTRIBUTES;
use crate::{Engine, stored};

impl Engine {
    /// For all these hosts or for none.
    pub async fn change_attributes(
        &self,
        how: AttributeChange,
        hosts: Vec<(String, Attributes)>,
    ) -> Result<()> {
        let work = move |state: &mut State| {
            let names: Vec<String> = hosts.iter().map(|(host, _)| host.clone()).collect();
            state.scheduler.change_attributes(state.now, how, hosts)?;
            let (all, types) = (state.scheduler.host_attributes(), state.scheduler.types());
            for host in names {
                match all.get(&host) {
                    Some(own) => state.records.put(ATTRIBUTES, host, stored::encode(own, types)),
                    None => state.records.delete(ATTRIBUTES, host),
                }
            }
            Ok(())
        };
        self.shared.call(Origin::Client, work).await
    }

    /// What operators have set, by host.
    pub async fn host_attributes(&self) -> Result<Arc<BTreeMap<String, Attributes>>> {
        self.shared.read(|state: &mut State| Ok(state.scheduler.host_attributes().clone())).await
    }

    /// An unknown node is about to be told to register, which brings them again.
    pub async fn set_own_attributes(&self, node: String, attributes: Attributes) -> Result<()> {
        let work = move |state: &mut State| {
            let _ = state.scheduler.set_own_attributes(state.now, &node, attributes);
            Ok(())
        };
        self.shared.call(Origin::Cluster, work).await
    }
}

impl State {
    pub(crate) fn restore_attributes(&mut self) -> Result<()> {
        let (store, mut hosts) = (&self.shared.store, Vec::new());
        for row in store.scan(ATTRIBUTES) {
            let (host, bytes) = row?;
            let attributes = stored::decode(store, &bytes, self.scheduler.types())?;
            hosts.push((String::from_utf8_lossy(&host).into_owned(), attributes));
        }
        Ok(self.scheduler.change_attributes(self.now, AttributeChange::Replace, hosts)?)
    }
}
