//! Loading again, from the disk and from a stored bundle.

use std::fs;

use super::{ONE_QUEUE, assert_says, meaning, queue, xml};
use crate::{Bundle, Config, Source};

fn bundle(text: &str) -> Bundle {
    Bundle::new(Source::Toml("w.toml".into())).with_file("w.toml", text)
}

#[test]
fn a_bundle_loads_the_same_after_its_files_are_gone() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("yarn-site.xml"), xml("", "yarn.resourcemanager.nodes.exclude-path = out\nhadoop.http.staticuser.user = ${env.PATH}")).unwrap();
    fs::write(folder.path().join("out"), "b").unwrap();
    let config = Config::load(&Source::of(folder.path())).unwrap();
    assert_eq!(config.hadoop.as_ref().unwrap().static_user, std::env::var("PATH").unwrap());
    assert!(!config.bundle.changed_on_disk());

    drop(folder);
    assert!(config.bundle.changed_on_disk());
    let again = Config::from_bundle(&config.bundle).unwrap();
    assert_eq!((meaning(&again), &again.bundle), (meaning(&config), &config.bundle));
}

#[test]
fn the_file_alone_says_what_a_queues_state_is() {
    let folder = tempfile::tempdir().unwrap();
    let write = |lines: &str| {
        fs::write(
            folder.path().join("capacity-scheduler.xml"),
            xml("yarn.scheduler.capacity.", lines),
        )
        .unwrap()
    };
    write(&format!("{ONE_QUEUE}\nroot.a.state = STOPPED"));
    let stopped = Config::load(&Source::of(folder.path())).unwrap();
    write(ONE_QUEUE);
    assert_eq!(
        [&stopped, &stopped.reload().unwrap()].map(|config| queue(config, "a").stopped),
        [true, false]
    );
}

#[test]
fn a_file_that_has_vanished_is_not_taken_for_an_empty_one() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("yarn-site.xml"), xml("", super::FAIR)).unwrap();
    fs::write(folder.path().join("fair-scheduler.xml"), "<allocations/>").unwrap();
    let config = Config::load(&Source::of(folder.path())).unwrap();
    fs::remove_file(folder.path().join("fair-scheduler.xml")).unwrap();
    assert_says(
        &config.reload(),
        &["fair-scheduler.xml: error: no such file", "warning: …no queues"],
    );
}

#[test]
fn resource_types_in_use_keep_their_indexes() {
    let first = Config::from_bundle(&bundle("[resources.a]\n[resources.b]")).unwrap();
    let second = first
        .reload_from(&bundle("[resources.c]\n[resources.b]\n[queues.q]\nmax = { b = 1 }"))
        .unwrap();
    assert_eq!(
        ["a", "b", "c"].map(|name| second.cluster.types.index(name)),
        [Some(2), Some(3), Some(4)]
    );
    assert!(queue(&second, "q").quota.max.get(3).is_some());
    // It would not load after a restart either.
    assert_says(
        &first.reload_from(&bundle("[queues.q]\nmax = { a = 1 }")),
        &["error: …`a` is not a resource type"],
    );
    assert_says(
        &first.reload_from(&bundle("[resources.a]\nunit = \"G\"")),
        &["error: …takes a restart"],
    );
}

#[test]
fn the_same_tree_loads_under_each_policy() {
    let config = Config::from_toml("Policy = \"fifo\"\n[queues.a]\nweight = 3").unwrap();
    for policy in ["fair", "capacity", "fifo"] {
        let other = config.with_policy(policy).unwrap();
        assert_eq!((other.policy.name(), queue(&other, "a").weight), (policy, 3.0));
    }
    assert!(config.with_policy("lottery").is_err());
}
