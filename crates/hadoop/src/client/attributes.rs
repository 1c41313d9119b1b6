//! Reports on node attributes, which Hadoop keeps by host.

use std::collections::{BTreeMap, BTreeSet};

use warpline_core::Attributes;

use super::Call;
use crate::attributes::spell;
use crate::error::Result;
use crate::messages::{
    AttributeKey, AttributeKeys, AttributeList, AttributeToHosts, AttributesToHosts,
    HostToAttributes, HostsToAttributes, Names, TextEntry,
};

impl Call<'_> {
    pub(super) async fn attribute_names(&self) -> Result<AttributeList> {
        let names =
            self.caller.attributes_by_host().await?.into_values().flat_map(|it| it.into_keys());
        let names: Attributes = names.map(|name| (name, String::new())).collect();
        Ok(AttributeList { attributes: spell(&names) })
    }

    /// No keys means all attributes.
    pub(super) async fn hosts_by_attribute(
        &self,
        wanted: AttributeKeys,
    ) -> Result<AttributesToHosts> {
        let wanted: BTreeSet<_> = wanted.keys.iter().map(AttributeKey::full_name).collect();
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (host, attributes) in self.caller.attributes_by_host().await? {
            for (name, value) in attributes {
                if wanted.is_empty() || wanted.contains(&name) {
                    by_name.entry(name).or_default().push(TextEntry { key: host.clone(), value });
                }
            }
        }
        let attributes = by_name.into_iter();
        let attributes = attributes
            .map(|(name, hosts)| AttributeToHosts { key: AttributeKey::of(&name), hosts });
        Ok(AttributesToHosts { attributes: attributes.collect() })
    }

    /// No names means all hosts.
    pub(super) async fn attributes_of_hosts(&self, wanted: Names) -> Result<HostsToAttributes> {
        let wanted = BTreeSet::from_iter(wanted.names);
        let hosts = self.caller.attributes_by_host().await?.into_iter();
        let hosts = hosts.filter(|(host, _)| wanted.is_empty() || wanted.contains(host));
        let hosts = hosts.map(|(host, own)| HostToAttributes { host, attributes: spell(&own) });
        Ok(HostsToAttributes { hosts: hosts.collect() })
    }
}
