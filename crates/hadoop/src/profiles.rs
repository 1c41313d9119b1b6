//! Resource profiles: sizes with names, which clients look up and then ask for by their amounts.

use warpline_config::Config;

use crate::context::settings;
use crate::error::{Exception, Result};
use crate::messages::{Profile, Profiles, Resource};

/// `None` if the cluster has none.
pub(crate) fn all(config: &Config) -> Option<Profiles> {
    let (named, cluster) = (&settings(config).profiles, &config.cluster);
    let most = cluster.settings.max_allocation.clone();
    let most = warpline_core::Resources::from_fn(cluster.types.count(), |index| {
        Some(most.get(index)).filter(|&most| most > 0).unwrap_or(i32::MAX as u64)
    });
    let bounds = [("minimum", &cluster.settings.min_allocation), ("maximum", &most)];
    let sizes = named.iter().map(|(name, size)| (name.as_str(), size)).chain(bounds);
    let profile = |(name, size): (&str, _)| Profile {
        name: name.into(),
        size: Resource::of(size, &cluster.types),
    };
    (!named.is_empty()).then(|| Profiles { profiles: sizes.map(profile).collect() })
}

/// Clients take this exception for "go on without profiles".
pub(crate) fn required(config: &Config) -> Result<Profiles> {
    all(config).ok_or_else(|| {
        Exception::Unsupported.because(
            "the cluster has no resource profiles; yarn.resourcemanager.resource-profiles.enabled turns them on",
        )
    })
}

pub(crate) fn named(config: &Config, name: &str) -> Result<Resource> {
    let found = required(config)?.profiles.into_iter().find(|profile| profile.name == name);
    let unknown = || Exception::Yarn.because(format!("there is no resource profile {name:.100}"));
    found.map(|profile| profile.size).ok_or_else(unknown)
}
