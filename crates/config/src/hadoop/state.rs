//! Where Hadoop's manager keeps its state, for taking over from it.

use super::Site;
use super::failover::list_or_file;
use super::properties::local_path;
use crate::settings::{FailoverConfig, HadoopState, TlsConfig};

pub(super) fn translate(site: &Site) -> HadoopState {
    let text = |key: &str| site.properties.get(key).map(|property| property.value);
    if !site.is_on("yarn.resourcemanager.recovery.enabled", false) {
        return HadoopState::NotKept;
    }
    let class = text("yarn.resourcemanager.store.class").unwrap_or("FileSystemRMStateStore".into());
    match class.rsplit('.').next().unwrap_or_default() {
        "ZKRMStateStore" => zookeeper(site),
        "FileSystemRMStateStore" => {
            let usual = || text("hadoop.tmp.dir").map(|tmp| format!("{tmp}/yarn/system/rmstore"));
            let file_system = text("fs.defaultFS").filter(|uri| !uri.starts_with("file:"));
            match text("yarn.resourcemanager.fs.state-store.uri").or_else(usual) {
                Some(uri) if file_system.is_some() && !uri.contains(':') => {
                    HadoopState::Elsewhere(format!("{uri} on {}", file_system.unwrap_or_default()))
                }
                Some(uri) => local_path(&uri, site.folder)
                    .map_or(HadoopState::Elsewhere(uri), HadoopState::Folder),
                None => HadoopState::Elsewhere("a store that no key gives a place".into()),
            }
        }
        other => HadoopState::Elsewhere(format!("a {other}")),
    }
}

fn zookeeper(site: &Site) -> HadoopState {
    let text = |key: &str| site.properties.get(key).map(|property| property.value);
    let file = |key: &str| local_path(&text(key)?, site.folder).ok();
    let Some(zookeeper) = text("yarn.resourcemanager.zk-address").or(text("hadoop.zk.address"))
    else {
        return HadoopState::Elsewhere("a ZKRMStateStore without hadoop.zk.address".into());
    };
    let identity = file("warpline.failover.tls-certificate").zip(file("warpline.failover.tls-key"));
    let usual = FailoverConfig::default();
    let ensemble = FailoverConfig {
        zookeeper: zookeeper.split_whitespace().collect(),
        auth: text("hadoop.zk.auth").map(|auth| list_or_file(site, auth)),
        tls_authority: file("warpline.failover.tls-authority"),
        tls_identity: identity.map(|(certificate, key)| TlsConfig { certificate, key }),
        hadoop_store_path: text("yarn.resourcemanager.zk-state-store.parent-path")
            .unwrap_or(usual.hadoop_store_path.clone()),
        ..usual
    };
    let split = site.integer("yarn.resourcemanager.zk-appid-node.split-index");
    HadoopState::ZooKeeper {
        ensemble: ensemble.into(),
        // Hadoop takes any other number for none.
        split: split.filter(|digits| (0..=4).contains(digits)).unwrap_or(0) as usize,
        mirror: site.is_on("warpline.failover.mirror", true),
    }
}

pub const QUEUE_STORE: &str = "yarn.scheduler.configuration.store.class";

impl crate::Config {
    /// Where Hadoop's manager keeps the queues' settings, if not in their file.
    pub fn queue_store(&self) -> Option<&str> {
        let store = self.hadoop.as_ref()?.properties.get(QUEUE_STORE);
        store.map(String::as_str).filter(|store| *store != "file")
    }

    /// Then `capacity-scheduler.xml` may be long out of date, and lack access lists.
    pub fn has_stored_queues(&self) -> bool {
        self.failover.is_some() && self.queue_store().is_some_and(|store| store != "memory")
    }
}
