//! The tag of every stored field. A new field takes a new tag, and old records read it as zero.

use std::cell::RefCell;
use std::collections::BTreeSet;

use warpline_config::{Bundle, Source};
use warpline_core::{
    AppId, AppKind, AppRecord, AppSpec, AppState, AttemptId, AttemptRecord, AttemptState,
    AttributeTest, ContainerGroup, ContainerId, Dependency, Domain, Exit, ExitReason, JobSpec,
    Label, Locality, LocalityTable, MasterRecord, Millis, NodeState, OffEmbedded, Outcome, PastUse,
    PreemptedWork, Registration, Resized, ResourceTypes, Resources, RunCounts, RunRecord, RunState,
    Subset, User, VCORES,
};
use warpline_node::Inheritance;
use warpline_store::{Field, Garbled, Reader, Writer, enums, records};

use crate::error::Result;
use crate::{DayTotals, JobTexts, LaunchSpec, LocalFile};

/// What each start must do differently from the one before.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Start {
    pub(crate) epoch: u32,
    pub(crate) cluster_timestamp: u64,
    /// The state is another manager's, which did not say what nodes it had.
    pub(crate) nodes_are_unknown: bool,
}

/// A registered node, and what an operator has decided about it.
#[derive(Clone, Debug, Default)]
pub(crate) struct StoredNode {
    pub(crate) draining: bool,
    pub(crate) drain_deadline: Option<Millis>,
    pub(crate) capacity: Option<Resources>,
    /// What the deadline was set from.
    pub(crate) drain_timeout: Option<Millis>,
    pub(crate) description: Description,
    /// When what does not fit in `capacity` is preempted.
    pub(crate) overcommit_deadline: Option<Millis>,
}

/// What a listing shows of a node that is not there.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Description {
    pub(crate) host: String,
    pub(crate) rack: String,
    pub(crate) http_address: String,
    pub(crate) version: String,
    pub(crate) capacity: Resources,
}

#[derive(Clone, Debug)]
pub(crate) struct DepartedNode {
    pub(crate) description: Description,
    pub(crate) state: NodeState,
    pub(crate) since: Millis,
}

#[derive(Default)]
pub(crate) struct StoredLabels {
    pub(crate) labels: Vec<Label>,
    pub(crate) nodes: Vec<(String, String)>,
}

/// A configuration that was accepted.
#[derive(Clone, Debug, Default)]
pub struct ConfigVersion {
    /// It is 0 only in a new store.
    pub number: u64,
    pub accepted: Millis,
    /// A user, or what else caused it.
    pub by: String,
    pub policy: String,
    /// The version that this one brought back.
    pub restored_from: Option<u64>,
    pub bundle: Bundle,
    /// What the files held when they were last accepted, if this version did not come from them.
    pub overrides: Option<Bundle>,
    /// The member of a pair whose files those are.
    pub member: Option<String>,
}

/// Custom resources are stored by name, since their indexes may differ at the next start.
pub(crate) struct Names<'a> {
    types: &'a ResourceTypes,
    /// The types that a record names and that are no longer configured.
    pub(super) lost: RefCell<BTreeSet<String>>,
}

impl<'a> Names<'a> {
    pub(super) fn of(types: &'a ResourceTypes) -> Self {
        Self { types, lost: RefCell::default() }
    }
}

records! { Names<'_>;
    Start { 1 epoch, 2 cluster_timestamp, 3 nodes_are_unknown }
    StoredNode { 1 draining, 2 drain_deadline, 3 capacity, 4 drain_timeout, 5 description, 6 overcommit_deadline }
    DepartedNode { 1 description, 2 state, 3 since }
    Description { 1 host, 2 rack, 3 http_address, 4 version, 5 capacity }
    StoredLabels { 1 labels, 2 nodes }
    Label { 1 name, 2 exclusive }
    ConfigVersion { 1 accepted, 2 by, 3 policy, 4 restored_from, 5 bundle, 6 overrides, 7 member; number }
    Bundle { 1 source, 2 files, 3 environment }

    AppId { 1 cluster, 2 sequence }
    AttemptId { 1 app, 2 number }
    ContainerId { 1 attempt, 2 serial }
    User { 1 name, 2 groups }
    JobSpec { 1 runs, 2 size, 3 retries, 4 gang, 5 time_limit, 6 max_running, 7 after, 8 subset, 10 on, 11 spread }
    Dependency { 1 app, 2 needs_success }
    Subset { 1 indexes, 2 of }
    AttributeTest { 1 name, 2 values, 3 negated }
    AppSpec {
        1 name, 2 app_type, 3 tags, 4 user, 5 queue, 6 reservation, 7 priority, 8 kind, 9 label,
        10 max_attempts, 11 failure_window, 12 keep_containers, 13 lifetime,
        14 off_embedded, 20 master_places;
        placed_as
    }
    AppRecord {
        1 id, 2 spec, 3 queue, 4 priority, 5 state, 6 outcome, 7 diagnostics, 8 submitted,
        9 launched, 10 finished, 11 expires, 12 attempts, 13 resource_millis, 14 preempted, 15 runs,
        16 earlier_failures, 17 on_hold_by, 18 resized,
    }
    Resized { 1 container, 2 at }
    AttemptRecord {
        1 id, 2 state, 3 started, 4 finished, 5 master, 6 registration, 7 diagnostics,
        8 counts_as_failure, 9 first_ask, 10 first_container_delay, 11 locality, 12 containers,
    }
    MasterRecord { 1 container, 2 node, 3 node_http_address, 4 exit }
    Registration { 1 host, 2 rpc_port, 3 tracking_url }
    Exit { 1 code, 2 reason, 3 diagnostics }
    ContainerGroup {
        1 size, 2 priority, 3 is_master, 4 count, 5 first_start, 6 last_start, 7 total_duration,
        8 longest,
    }
    PreemptedWork { 1 containers, 2 masters, 3 resources, 4 resource_millis }
    PastUse { 1 queue, 2 user, 3 label, 4 share, 5 as_of }
    RunCounts { 1 waiting, 2 running, 3 succeeded, 4 failed, 5 killed }
    RunRecord {
        1 index, 2 state, 3 tries, 4 failures, 5 container, 6 node, 7 started, 8 finished, 9 exit,
    }

    // Tag 4 was the time limit in format 1.
    LaunchSpec {
        1 commands, 2 env, 3 cwd, 5 files, 6 service_data, 7 tokens, 8 secrets,
        9 view_acl, 10 modify_acl, 11 native, 12 inheritance, 13 output, 14 error, 15 texts,
    }
    JobTexts { 1 lines, 2 script, 3 marks }
    Inheritance {
        1 umask, 2 nice, 3 limits, 4 ignored_signals, 5 has_input, 6 input_ticket, 7 has_terminal,
        8 merges_output,
    }
    DayTotals {
        1 resource_millis, 2 containers, 3 waits, 4 total_wait, 5 longest_wait,
        6 preempted_containers, 7 preempted_millis,
    }
    LocalFile { 1 url, 2 kind, 3 visibility, 4 size, 5 timestamp, 6 pattern }
}

enums! { Names<'_>;
    AppState { 0 Accepted, 1 Running, 2 Finished, 3 Failed, 4 Killed }
    AttemptState {
        0 Scheduled, 1 Allocated, 2 Launched, 3 Running, 4 Finishing, 5 Finished, 6 Failed, 7 Killed,
    }
    NodeState { 0 Running, 1 Unhealthy, 2 Decommissioning, 3 Decommissioned, 4 Lost, 5 Shutdown }
    Domain { 0 Node, 1 Rack }
    RunState { 0 Waiting, 1 Running, 2 Succeeded, 3 Failed, 4 Killed }
    Outcome { 0 Succeeded, 1 Failed, 2 Killed, 3 Undefined, 4 Ended }
    OffEmbedded { 0 HadoopLaunch, 1 ClaimedName, 2 SharedAccount, 3 Terminal }
    ExitReason {
        0 Exited, 1 LaunchFailed, 2 MemoryLimit, 3 TimeLimit, 4 Released, 5 Killed, 6 Preempted,
        7 Expired, 8 Lost, 9 Drained,
    }
}

/// A variant is a record under a tag of its own; the one that holds nothing is the lack of all.
impl Field<Names<'_>> for AppKind {
    fn write(&self, tag: u32, out: &mut Writer<'_, Names<'_>>) {
        out.record(tag, |out| match self {
            Self::Unmanaged => {}
            Self::Managed { master, label } => (master.clone(), label.clone()).write(1, out),
            Self::Job(job) => job.write(2, out),
        });
    }

    fn read(tag: u32, input: &mut Reader<'_, Names<'_>>) -> Result<Self, Garbled> {
        Ok(match <(Option<_>, Option<_>)>::read(tag, input)? {
            (Some((master, label)), _) => Self::Managed { master, label },
            (None, Some(job)) => Self::Job(job),
            (None, None) => Self::Unmanaged,
        })
    }
}

impl Field<Names<'_>> for Source {
    fn write(&self, tag: u32, out: &mut Writer<'_, Names<'_>>) {
        out.record(tag, |out| match self {
            Self::Defaults => {}
            Self::Toml(path) => path.write(1, out),
            Self::HadoopDir(path) => path.write(2, out),
            Self::HadoopFile(path) => path.write(3, out),
        });
    }

    fn read(tag: u32, input: &mut Reader<'_, Names<'_>>) -> Result<Self, Garbled> {
        Ok(match <(Option<_>, Option<_>, Option<_>)>::read(tag, input)? {
            (Some(path), ..) => Self::Toml(path),
            (_, Some(path), _) => Self::HadoopDir(path),
            (.., Some(path)) => Self::HadoopFile(path),
            (None, None, None) => Self::Defaults,
        })
    }
}

/// Memory, vcores, and each custom type's name, unit and amount.
type Amounts = (u64, u64, Vec<(String, String, u64)>);

impl Field<Names<'_>> for Resources {
    fn write(&self, tag: u32, out: &mut Writer<'_, Names<'_>>) {
        let types = out.context.types.all();
        let custom =
            self.iter().filter(|&(index, _)| index > VCORES).filter_map(|(index, amount)| {
                types.get(index).map(|known| (known.name.clone(), known.unit.clone(), amount))
            });
        Amounts::write(&(self.memory(), self.vcores(), custom.collect()), tag, out);
    }

    fn read(tag: u32, input: &mut Reader<'_, Names<'_>>) -> Result<Self, Garbled> {
        let (memory, vcores, custom) = Amounts::read(tag, input)?;
        let (Names { types, lost }, mut resources) = (input.context, Self::new(memory, vcores));
        for (name, unit, amount) in custom {
            match types.index(&name) {
                Some(index) => {
                    let converted = types.convert(index, amount, &unit);
                    resources.set(index, converted.unwrap_or(Self::UNLIMITED));
                }
                None => drop(lost.borrow_mut().insert(name)),
            }
        }
        Ok(resources)
    }
}

/// The six cells that can exist, each with its tag, where a container landed and what was asked for.
const LOCALITY_CELLS: [(u32, Locality, Locality); 6] = [
    (1, Locality::Node, Locality::Node),
    (2, Locality::Rack, Locality::Node),
    (3, Locality::Rack, Locality::Rack),
    (4, Locality::Any, Locality::Node),
    (5, Locality::Any, Locality::Rack),
    (6, Locality::Any, Locality::Any),
];

impl Field<Names<'_>> for LocalityTable {
    fn write(&self, tag: u32, out: &mut Writer<'_, Names<'_>>) {
        out.record(tag, |out| {
            for (tag, landed, asked) in LOCALITY_CELLS {
                self.get(landed, asked).filter(|count| *count > 0).write(tag, out);
            }
        });
    }

    fn read(tag: u32, input: &mut Reader<'_, Names<'_>>) -> Result<Self, Garbled> {
        let (mut cells, mut table) = (input.record(tag)?, Self::default());
        for (tag, landed, asked) in LOCALITY_CELLS {
            table.add(landed, asked, cells.number(tag)?);
        }
        Ok(table)
    }
}
