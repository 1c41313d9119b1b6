//! What a queue tree comes to on a cluster of a given size, without a scheduler.

use warpline_core::{ClusterSpec, QueueSpec, Resources};

use crate::CapacitySettings;
use crate::guarantee::{Guarantee, Sibling};
use crate::limits::{Limits, max_apps};
use crate::measure::Measure;

/// One queue's figures on an idle cluster. The limits are those of leaves.
#[derive(Clone, Debug, PartialEq)]
pub struct CapacityFigures {
    /// The full name.
    pub name: String,
    pub is_leaf: bool,
    pub guarantee: Resources,
    /// Never more than the parent's, or than the cluster has.
    pub max: Resources,
    /// The guarantee as a fraction of the cluster, from 0 to 1.
    pub absolute_capacity: f64,
    pub absolute_max_capacity: f64,
    /// Where the user limit factor stops a lone user, in the types that count.
    pub user_limit: Option<Resources>,
    pub master_limit: Option<Resources>,
    /// The limit on a lone user's masters.
    pub user_master_limit: Option<Resources>,
    pub max_apps: Option<u32>,
    pub max_apps_per_user: Option<u32>,
}

/// Works out every queue's figures for the nodes under `label`, which have `total` in all. Parents come before their children.
pub fn resolve(
    cluster: &ClusterSpec,
    settings: &CapacitySettings,
    label: &str,
    total: &Resources,
) -> Vec<CapacityFigures> {
    let measure = Measure::new(&cluster.settings, cluster.types.count(), total);
    let max_of = |queue: &QueueSpec, parent_max: &Resources| {
        let max =
            queue.quota_for(label).map(|quota| quota.max.ceiling(measure.types, total, parent_max));
        max.unwrap_or_else(|| parent_max.clone())
    };
    let (root, root_max) = (&cluster.root, max_of(&cluster.root, total));
    let mut waiting =
        vec![(vec![root], root.name.clone(), Guarantee::of_root(&measure, &root_max), root_max)];
    let mut all = Vec::new();
    while let Some((path, name, guarantee, max)) = waiting.pop() {
        let queue = path[0];
        let maximums: Vec<_> = queue.children.iter().map(|child| max_of(child, &max)).collect();
        let siblings: Vec<_> = (queue.children.iter().zip(&maximums))
            .map(|(spec, max)| Sibling { spec, max, created_and_busy: None })
            .collect();
        let parts = guarantee.divide(&measure, label, &siblings);
        for ((child, part), max) in queue.children.iter().zip(parts).zip(maximums).rev() {
            waiting.push((
                [&[child], &path[..]].concat(),
                format!("{name}.{}", child.name),
                part,
                max,
            ));
        }
        let is_leaf = queue.children.is_empty() && !queue.is_parent;
        let limits = if is_leaf { Limits::new(settings, queue, label) } else { Limits::default() };
        let max_apps = max_apps(settings, &path, [&guarantee].into_iter()).filter(|_| is_leaf);
        let resources = guarantee.resources();
        let ceiling = limits.user_ceiling(&measure, guarantee.fraction);
        all.push(CapacityFigures {
            name,
            is_leaf,
            absolute_capacity: guarantee.fraction,
            absolute_max_capacity: measure.of(&max),
            user_limit: ceiling.map(|ceiling| measure.steps_up(&measure.counted, ceiling)),
            master_limit: limits.master_limit(&measure, &resources, &measure.steps_down(&max, 1.0)),
            user_master_limit: limits.user_master_limit(&measure, &resources, 1, 1.0),
            max_apps,
            max_apps_per_user: max_apps.map(|max_apps| limits.max_apps_per_user(max_apps)),
            guarantee: resources,
            max,
        });
    }
    all
}
