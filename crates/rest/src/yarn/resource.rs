//! Resources as YARN's API writes and reads them.

use serde::{Deserialize, Serialize, Serializer};
use warpline_core::{MEMORY, QueueView, ResourceTypes, Resources, Snapshot, Usage, VCORES};
use warpline_http::{ApiError, Result};

use crate::api::type_index;

pub(crate) struct ResourceInfo<'a> {
    types: &'a ResourceTypes,
    resources: Resources,
}

impl<'a> ResourceInfo<'a> {
    pub(crate) fn new(types: &'a ResourceTypes, resources: &Resources) -> Self {
        // Java's clients read signed numbers.
        Self { types, resources: resources.map(|amount| amount.min(i64::MAX as u64)) }
    }
}

impl Serialize for ResourceInfo<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let each = self.types.all().iter().enumerate().map(|(index, known)| {
            object! {
                maximumAllocation: i64::MAX,
                minimumAllocation: 0,
                name: &known.name,
                resourceType: "COUNTABLE",
                units: &known.unit,
                value: self.resources.get(index),
            }
        });
        let info = object! {
            memory: self.resources.memory(),
            vCores: self.resources.vcores().min(i32::MAX as u64),
            resourceInformations: object! { resourceInformation: Each(each) },
        };
        info.serialize(serializer)
    }
}

/// Serialises an iterator's items without collecting them.
pub(super) struct Each<I>(pub(super) I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Each<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// Java's map from the name of each type to its amount.
pub(super) fn entries(types: &ResourceTypes, resources: Resources) -> impl Serialize {
    let each = types.all().iter().enumerate();
    object! { entry: Each(each.map(move |(index, known)| object! { key: &known.name, value: resources.get(index) })) }
}

/// What an application, a user or a queue has in one partition, with the limits on all masters and on one user's.
pub(super) fn partition_usage<'a>(
    types: &'a ResourceTypes,
    label: &'a str,
    usage: &Usage,
    [master_limit, user_master_limit]: [Option<&Resources>; 2],
) -> impl Serialize + use<'a> {
    let info = |resources: &Resources| ResourceInfo::new(types, resources);
    object! {
        partitionName: label,
        used: info(&usage.allocated()),
        reserved: info(&usage.held),
        pending: info(&usage.waiting()),
        amUsed: info(&usage.masters),
        amLimit: info(master_limit.unwrap_or(&Resources::ZERO)),
        userAmLimit: info(user_master_limit.unwrap_or(&Resources::ZERO)),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with memory and vCores")]
pub(crate) struct ResourceBody {
    memory: Option<u64>,
    #[serde(alias = "vcores")]
    v_cores: Option<u64>,
    #[serde(default)]
    resource_informations: Informations,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Informations {
    resource_information: Vec<Information>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a name and a value")]
struct Information {
    name: String,
    value: u64,
    #[serde(default)]
    units: String,
}

impl ResourceBody {
    /// `field` is the body's own name, for refusals.
    pub(crate) fn resolve(&self, types: &ResourceTypes, field: &str) -> Result<Resources> {
        self.resolve_over(Resources::ZERO, types, field)
    }

    /// `resources`, with the types that the body names replaced.
    pub(super) fn resolve_over(
        &self,
        mut resources: Resources,
        types: &ResourceTypes,
        field: &str,
    ) -> Result<Resources> {
        for Information { name, value, units } in &self.resource_informations.resource_information {
            let index = type_index(types, field, name)?;
            let amount =
                if units.is_empty() { Some(*value) } else { types.convert(index, *value, units) };
            let amount = amount.ok_or_else(|| {
                ApiError::invalid(format!("{field}: {value} {units:?} is no amount of {name}"))
            })?;
            resources.set(index, amount);
        }
        for (index, amount) in [(MEMORY, self.memory), (VCORES, self.v_cores)] {
            resources.set(index, amount.unwrap_or(resources.get(index)));
        }
        Ok(resources)
    }
}

/// YARN spells "no limit" as the largest `int`.
pub(super) fn java_limit(limit: Option<u32>) -> u32 {
    limit.unwrap_or(u32::MAX).min(i32::MAX as u32)
}

pub(super) fn max_allocation(snapshot: &Snapshot, queue: &QueueView) -> Resources {
    let own = queue.spec.max_allocation.as_ref().unwrap_or(&Resources::ZERO);
    snapshot
        .cluster
        .max_allocation
        .zip_with(own, |cluster, own| if own == 0 { cluster } else { cluster.min(own) })
}
