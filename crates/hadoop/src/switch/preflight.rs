//! Whether it is safe to take over from Hadoop's manager as it runs now. It changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use warpline_config::{Config, HadoopState};
use warpline_core::{Policy, QueueView, ResourceTypes, Resources, Scheduler};
use warpline_service::Handover;

use super::import::Import;
use super::mirror::belongs_to_a_plan;
use super::survey::{Manager, items, resources, text};
use super::{Result, open, their_epoch};
use crate::context::settings;

/// What applications may rely on and Warpline lacks, by the key that turns it on.
const LACKING: [(&str, &str); 4] = [
    ("yarn.federation.enabled", "federation"),
    ("yarn.resourcemanager.opportunistic-container-allocation.enabled", "opportunistic containers"),
    ("yarn.webapp.api-service.enable", "YARN Services"),
    ("yarn.resourcemanager.ha.curator-leader-elector.enabled", "the Curator elector"),
];

const PUBLISHES: &str = "yarn.system-metrics-publisher.enabled";
/// The lines of releases whose NodeManagers the conformance suite runs.
const TESTED: [&str; 5] = ["2.10", "3.2", "3.3", "3.4", "3.5"];

#[derive(Default, Serialize)]
pub struct Preflight {
    /// The web address of the active manager, and its release.
    pub manager: Option<(String, String)>,
    /// How many nodes run each release.
    pub node_releases: BTreeMap<String, usize>,
    /// In Hadoop's store, of those that can be read.
    pub live_apps: usize,
    pub ended_apps: usize,
    pub reservations: usize,
    pub queues: Vec<QueueFigures>,
    /// What makes a switch unsafe.
    pub obstacles: Vec<String>,
    /// What will be different, or cannot be undone.
    pub cautions: Vec<String>,
}

#[derive(Serialize)]
pub struct QueueFigures {
    pub queue: String,
    pub figures: Vec<Figure>,
}

/// On nodes without a label. `None` where a manager has no such queue, or no such limit.
#[derive(Serialize)]
pub struct Figure {
    pub name: &'static str,
    pub hadoop: Option<u64>,
    pub warpline: Option<u64>,
    pub differs: bool,
}

/// `policy` makes the policy of a configuration. It blocks.
pub fn preflight(config: &Config, policy: fn(&Config) -> Box<dyn Policy>) -> Preflight {
    let mut report = Preflight::default();
    report.check_files(config);
    if let Err(error) = report.check_cluster(config, policy) {
        report.obstacles.push(error.to_string());
    }
    report
}

impl Preflight {
    fn check_files(&mut self, config: &Config) {
        let hadoop = settings(config);
        let is_on = |key: &str| {
            hadoop.properties.get(key).is_some_and(|it| it.trim().eq_ignore_ascii_case("true"))
        };
        for (key, feature) in LACKING.into_iter().filter(|(key, _)| is_on(key)) {
            self.obstacles.push(format!("{key} turns on {feature}, which Warpline lacks"));
        }
        if is_on(PUBLISHES) {
            self.cautions.push(format!(
                "{PUBLISHES} is on, but Warpline publishes nothing to a timeline server"
            ));
        }
        let no_way_back = match (&hadoop.state, &config.failover) {
            (HadoopState::ZooKeeper { mirror: true, .. }, Some(_)) => return,
            (HadoopState::ZooKeeper { .. }, Some(_)) => "warpline.failover.mirror is off",
            _ => "that takes high availability and ZKRMStateStore",
        };
        self.cautions
            .push(format!("Hadoop cannot take over again with work running: {no_way_back}"));
    }

    fn check_cluster(
        &mut self,
        config: &Config,
        policy: fn(&Config) -> Box<dyn Policy>,
    ) -> Result<()> {
        let manager = self.find_active(config)?;
        // Listed first, so that each of them has been stored by the time that the store is read.
        let listed = manager.get("apps?states=ACCEPTED,RUNNING&deSelects=resourceRequests")?;
        let listed: BTreeSet<_> =
            items(&listed, "app").iter().map(|app| text(&app["id"])).collect();
        let mut handover = self.check_store(config, listed)?;

        let survey = manager.survey(config)?;
        survey.add_to(&mut handover, config)?;
        for node in survey.nodes() {
            *self.node_releases.entry(text(&node["version"])).or_default() += 1;
        }
        let is_tested =
            |release: &str| TESTED.iter().any(|line| release.starts_with(&format!("{line}.")));
        for (release, count) in self.node_releases.iter().filter(|it| !is_tested(it.0)) {
            self.cautions.push(format!(
                "{count} of the nodes run {release}; Warpline is tested with {}",
                TESTED.join(", ")
            ));
        }
        for (app, queue) in handover.name_queues(config)? {
            self.obstacles
                .push(format!("{app} is in the queue {queue}, which these files do not have"));
        }
        let config = handover.config.as_ref().unwrap_or(config);
        let ours =
            our_queues(config, policy(config), &handover).map_err(warpline_service::Error::from)?;
        self.compare(
            &manager.get("scheduler")?["scheduler"]["schedulerInfo"],
            &ours,
            &config.cluster.types,
        );
        Ok(())
    }

    fn find_active(&mut self, config: &Config) -> Result<Manager> {
        let own = settings(config).web_address.clone();
        let members = config.failover.as_ref().map(|it| it.members.values().cloned().collect());
        let mut causes = Vec::new();
        for address in members.unwrap_or(vec![own]) {
            let manager = Manager::at(
                format!(
                    "{}://{}",
                    config.security().scheme(),
                    address.replace("0.0.0.0", "127.0.0.1")
                ),
                config,
            )?;
            match manager.info() {
                Ok(Some(info)) => {
                    self.manager =
                        Some((manager.url.clone(), text(&info["resourceManagerVersion"])));
                    return Ok(manager);
                }
                Ok(None) => causes.push(format!("{} is a standby, or Warpline", manager.url)),
                Err(error) => causes.push(error.to_string()),
            }
        }
        Err(format!("no manager of Hadoop's is active: {}", causes.join("; ")).into())
    }

    /// `listed` are the applications that the manager says are live.
    fn check_store(&mut self, config: &Config, mut listed: BTreeSet<String>) -> Result<Handover> {
        let mut import = Import::default();
        if let Some(theirs) = open(config)?
            && their_epoch(&*theirs)?.is_some()
        {
            import = Import::read(&*theirs, &config.cluster.types)?;
        }
        self.obstacles.extend(import.unreadable.iter().map(ToString::to_string));
        self.cautions.append(&mut import.doubts);
        let handover = import.handover;
        self.live_apps = handover.apps.iter().filter(|(app, _)| !app.state.is_final()).count();
        self.ended_apps = handover.apps.len() - self.live_apps;
        self.reservations = handover.bookings.len();
        for (app, _) in &handover.apps {
            listed.remove(&app.id.to_string());
        }
        if let Some(first) = listed.first() {
            let why = match &settings(config).state {
                HadoopState::NotKept => "yarn.resourcemanager.recovery.enabled is off".into(),
                HadoopState::Elsewhere(place) => format!("Warpline cannot read {place}"),
                _ => "they cannot be read from the store that these files name".into(),
            };
            let count = listed.len();
            self.obstacles
                .push(format!("live applications ({count}, such as {first}) would be lost: {why}"));
        }
        Ok(handover)
    }

    fn compare(&mut self, scheduler: &Value, ours: &[QueueView], types: &ResourceTypes) {
        let is_fair = scheduler["rootQueue"].is_object();
        let mut theirs = BTreeMap::new();
        let mut unvisited = vec![if is_fair { &scheduler["rootQueue"] } else { scheduler }];
        while let Some(queue) = unvisited.pop() {
            let name = queue["queuePath"].as_str().or(queue["queueName"].as_str());
            theirs.extend(name.map(|name| (name, their_figures(queue, is_fair, types))));
            unvisited
                .extend(items(&queue[if is_fair { "childQueues" } else { "queues" }], "queue"));
        }
        let ours: BTreeMap<_, _> =
            ours.iter().map(|it| (&*it.name, our_figures(it, is_fair))).collect();
        // The queues within a plan come and go with its reservations.
        let names = theirs.keys().chain(ours.keys()).filter(|name| !belongs_to_a_plan(name));
        for name in names.collect::<BTreeSet<_>>() {
            let [there, here] =
                [&theirs, &ours].map(|all| all.get(name).copied().unwrap_or_default());
            let figure = |(at, name): (usize, &'static str)| {
                let (hadoop, warpline) = (there[at], here[at]);
                // The two round differently, and Hadoop's fair shares may leave cores out.
                let differs = match hadoop.zip(warpline) {
                    Some((one, other)) if at < ROUNDED => one.abs_diff(other) > 1 + one / 100,
                    _ => hadoop != warpline,
                };
                Figure { name, hadoop, warpline, differs }
            };
            let figures: Vec<_> = FIGURES.into_iter().enumerate().map(figure).collect();
            if figures.iter().any(|figure| figure.differs) {
                self.cautions.push(format!("the queue {name} differs"));
            }
            self.queues.push(QueueFigures { queue: name.to_string(), figures });
        }
    }
}

const FIGURES: [&str; 5] = ["share_mb", "max_mb", "max_vcores", "max_running_apps", "max_apps"];
/// The first so many are amounts.
const ROUNDED: usize = 3;

fn limit(count: Option<u64>) -> Option<u64> {
    count.filter(|count| *count < i32::MAX as u64)
}

fn their_figures(queue: &Value, is_fair: bool, types: &ResourceTypes) -> [Option<u64>; 5] {
    let partitions = items(&queue["capacities"], "queueCapacitiesByPartition");
    let unlabelled = partitions.iter().find(|it| text(&it["partitionName"]).is_empty());
    let amounts = |key: &str| resources(&unlabelled.unwrap_or(queue)[key], types);
    let (share, max, running, all) = match is_fair {
        true => (amounts("steadyFairResources"), amounts("maxResources"), &queue["maxApps"], None),
        false => (
            amounts("effectiveMinResource"),
            amounts("effectiveMaxResource"),
            &queue["maxParallelApps"],
            queue["maxApplications"].as_u64(),
        ),
    };
    [
        Some(share.memory()),
        Some(max.memory()),
        Some(max.vcores()),
        limit(running.as_u64()),
        limit(all),
    ]
}

fn our_figures(queue: &QueueView, is_fair: bool) -> [Option<u64>; 5] {
    let (shares, max) = (&queue.partitions[0].shares, &queue.partitions[0].max);
    let share: &Resources = if is_fair { &shares.steady_share } else { &shares.guarantee };
    let [running, all] = [queue.spec.max_running_apps, shares.max_apps.filter(|_| queue.is_leaf)]
        .map(|count| limit(count.map(u64::from)));
    [Some(share.memory()), Some(max.memory()), Some(max.vcores()), running, all]
}

/// As they would be with the same nodes, labels and applications.
fn our_queues(
    config: &Config,
    policy: Box<dyn Policy>,
    handover: &Handover,
) -> Result<Vec<QueueView>, warpline_core::Rejected> {
    let mut scheduler = Scheduler::new(config.cluster.clone(), policy, 0)?;
    let (labels, carriers) = handover.labels.clone().unwrap_or_default();
    let configured = scheduler.labels();
    for label in
        labels.into_iter().filter(|it| configured.iter().all(|known| known.name != it.name))
    {
        scheduler.add_label(0, label)?;
    }
    carriers.iter().try_for_each(|(node, label)| scheduler.set_node_label(0, node, label))?;
    // They bring the queues that were created on demand.
    for (app, _) in handover.apps.iter().filter(|(app, _)| !app.state.is_final()) {
        scheduler.restore_app(0, app.clone(), Vec::new())?;
    }
    for (node, _) in handover.nodes.iter().flatten().filter(|(_, is_draining)| !is_draining) {
        scheduler.register_node(0, node.clone())?;
    }
    Ok(scheduler.queue_views(0))
}
