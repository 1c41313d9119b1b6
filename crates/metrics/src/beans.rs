//! Hadoop's beans, and those about the cluster as a whole.

use std::borrow::Cow;

use serde_json::Value;
use warpline_core::{Distribution, NodeState, ResourceTypes, Resources, VCORES};

use crate::{Histogram, Reading, Timing, process_beans, queue_beans};

pub(crate) type Name = Cow<'static, str>;

pub(crate) struct Bean<'a> {
    /// The start of its name.
    prefix: &'static str,
    /// Such as `QueueMetrics`.
    pub(crate) record: &'static str,
    /// The rest of its name, such as `,q0=root`.
    pub(crate) path: String,
    pub(crate) tags: Vec<(Tag, &'a str)>,
    pub(crate) attributes: Vec<Attribute>,
}

/// As `/jmx` and `/prom` spell it.
#[derive(Clone, Copy)]
pub(crate) struct Tag(pub(crate) &'static str, pub(crate) &'static str);

pub(crate) struct Attribute {
    pub(crate) name: Name,
    pub(crate) value: Value,
    pub(crate) is_counter: bool,
}

impl Bean<'_> {
    pub(crate) fn name(&self) -> String {
        [self.prefix, self.record, &self.path].concat()
    }

    pub(crate) fn put(&mut self, name: impl Into<Name>, value: impl Into<Value>, is_counter: bool) {
        self.attributes.push(Attribute { name: name.into(), value: value.into(), is_counter });
    }

    pub(crate) fn counter(&mut self, name: impl Into<Name>, value: u64) {
        self.put(name, value, true);
    }

    pub(crate) fn gauge(&mut self, name: impl Into<Name>, value: impl Into<u64>) {
        self.put(name, value.into().min(i64::MAX as u64), false);
    }

    pub(crate) fn real(&mut self, name: impl Into<Name>, value: f64) {
        self.put(name, value, false);
    }

    /// `NAMEMB`, `NAMEVCores`, and `NAMEResource.TYPE` for each custom type.
    pub(crate) fn resources(&mut self, name: &str, types: &ResourceTypes, resources: &Resources) {
        self.gauge([name, "MB"].concat(), resources.memory());
        self.gauge([name, "VCores"].concat(), resources.vcores());
        for index in VCORES + 1..types.count() {
            self.gauge([name, "Resource.", types.name(index)].concat(), resources.get(index));
        }
    }

    /// Unlike Hadoop's, the mean is of all samples, not of those since the last reading.
    pub(crate) fn rate(&mut self, name: &str, millis: &Distribution) {
        self.counter([name, "NumOps"].concat(), millis.count());
        self.real([name, "AvgTime"].concat(), millis.mean().unwrap_or(0.0));
    }

    fn timing(&mut self, name: &str, samples: &Histogram) {
        self.counter([name, "NumOps"].concat(), samples.count);
        self.real(
            [name, "AvgTime"].concat(),
            samples.total.as_secs_f64() * 1000.0 / samples.count.max(1) as f64,
        );
    }
}

/// Makes the beans that are wanted, and hands each over as soon as it is whole.
pub(crate) struct Beans<'a, 'f> {
    pub(crate) reading: &'a Reading,
    pub(crate) wanted: &'f dyn Fn(&str) -> bool,
    pub(crate) take: &'f mut dyn FnMut(Bean<'a>),
}

impl<'a> Beans<'a, '_> {
    pub(crate) fn add(
        &mut self,
        record: &'static str,
        path: String,
        tags: &[(Tag, &'a str)],
        fill: impl FnOnce(&mut Bean<'a>),
    ) {
        self.add_under("Hadoop:service=ResourceManager,name=", record, path, tags, fill);
    }

    pub(crate) fn add_under(
        &mut self,
        prefix: &'static str,
        record: &'static str,
        path: String,
        tags: &[(Tag, &'a str)],
        fill: impl FnOnce(&mut Bean<'a>),
    ) {
        let mut bean = Bean { prefix, record, path, tags: tags.to_vec(), attributes: Vec::new() };
        if (self.wanted)(&bean.name()) {
            bean.tags.push((Tag("Context", "context"), "yarn"));
            fill(&mut bean);
            bean.tags.push((Tag("Hostname", "hostname"), &self.reading.host));
            (self.take)(bean);
        }
    }

    pub(crate) fn make_all(&mut self) {
        let reading = self.reading;
        let tags = [(Tag("ClusterMetrics", "clustermetrics"), "ResourceManager")];
        self.add("ClusterMetrics", String::new(), &tags, |bean| cluster(bean, reading));
        self.add("RMInfo", String::new(), &[], |bean| {
            bean.put("State", "active", false);
            bean.put("SecurityEnabled", reading.has_kerberos, false);
        });
        self.add("FSOpDurations", String::new(), &[], |bean| {
            bean.timing("UpdateThreadRun", &reading.timings[Timing::Update]);
            bean.timing("StarvationAnalysis", &reading.timings[Timing::Analysis]);
        });
        self.add("WarplineMetrics", String::new(), &[], |bean| {
            bean.timing("SchedulerStep", &reading.timings[Timing::Step]);
            bean.timing("SchedulerLag", &reading.timings[Timing::Lag]);
            bean.timing("StoreSync", &reading.timings[Timing::Sync]);
            bean.counter("Reloads", reading.reloads);
            bean.counter("ReloadFailures", reading.reload_failures);
        });
        process_beans::add_all(self);
        queue_beans::add_all(self);
    }
}

fn cluster(bean: &mut Bean<'_>, reading: &Reading) {
    let snapshot = reading.snapshot();
    let (metrics, total) = (&snapshot.cluster.metrics, &snapshot.cluster.total);
    bean.rate("AMContainerAllocationDelay", &metrics.first_container_delay);
    bean.rate("AMLaunchDelay", &metrics.master_launch_delay);
    bean.rate("AMRegisterDelay", &metrics.master_register_delay);
    for (name, state) in [
        ("NumActiveNMs", NodeState::Running),
        ("NumDecommissionedNMs", NodeState::Decommissioned),
        ("NumDecommissioningNMs", NodeState::Decommissioning),
        ("NumLostNMs", NodeState::Lost),
        ("NumShutdownNMs", NodeState::Shutdown),
        ("NumUnhealthyNMs", NodeState::Unhealthy),
    ] {
        bean.gauge(name, snapshot.nodes.iter().filter(|node| node.state == state).count() as u64);
    }
    for (name, value) in [
        ("NumRebootedNMs", 0),
        ("CapabilityMB", total.memory()),
        ("CapabilityVirtualCores", total.vcores()),
        ("UtilizedMB", reading.utilised.memory()),
        ("UtilizedVirtualCores", reading.utilised.vcores()),
        ("ContainerAssignedPerSecond", reading.grants_per_second.round() as u64),
        ("RmDispatcherEventQueueSize", 0),
        ("SchedulerDispatcherEventQueueSize", reading.queued_commands),
        // In microseconds a second.
        ("RmEventProcCPUAvg", (reading.busy * 1e6) as u64),
        ("RmEventProcCPUMax", (reading.peak_busy * 1e6) as u64),
    ] {
        bean.gauge(name, value);
    }
}
