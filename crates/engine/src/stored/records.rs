//! The layout of every record. The order of each list is the stored format.

use warpline_core::{
    AppId, AppKind, AppRecord, AppSpec, AppState, AttemptId, AttemptRecord, AttemptState,
    ContainerGroup, ContainerId, Exit, ExitReason, JobSpec, Label, Locality, LocalityTable,
    MasterRecord, Outcome, PreemptedWork, Registration, RunCounts, RunRecord, RunState, User,
};

use super::Start;
use super::field::{Field, Reader, Writer};
use crate::configuration::StoredVersion;
use crate::nodes::{StoredLabels, StoredNode};
use crate::{LaunchSpec, LocalFile};

/// Stores the listed fields one after another.
macro_rules! structs {
    ($($type:ty { $($field:ident),* $(,)? })*) => {$(
        impl Field for $type {
            fn write(&self, out: &mut Writer<'_>) {
                $(self.$field.write(out);)*
            }

            fn read(input: &mut Reader<'_>) -> Option<Self> {
                let mut value = Self::default();
                $(value.$field = Field::read(input)?;)*
                Some(value)
            }
        }
    )*};
}

/// Stores a variant as its place in the list.
macro_rules! enums {
    ($($type:ty { $($variant:ident),* $(,)? })*) => {$(
        impl Field for $type {
            fn write(&self, out: &mut Writer<'_>) {
                let place = [$(Self::$variant),*].iter().position(|variant| variant == self);
                out.plain(&place.expect("every variant is listed"));
            }

            fn read(input: &mut Reader<'_>) -> Option<Self> {
                [$(Self::$variant),*].get(input.plain::<usize>()?).copied()
            }
        }
    )*};
}

structs! {
    Start { epoch, cluster_timestamp }
    StoredNode { draining, drain_deadline, capacity }
    StoredLabels { labels, nodes }
    StoredVersion { accepted, by, policy, restored_from, bundle, overrides }

    AppId { cluster, sequence }
    AttemptId { app, number }
    ContainerId { attempt, serial }
    User { name, groups }
    JobSpec { runs, size, retries, gang }
    AppSpec {
        name, app_type, tags, user, queue, reservation, priority, kind, label, max_attempts,
        failure_window, keep_containers, lifetime,
    }
    AppRecord {
        id, spec, queue, priority, state, outcome, diagnostics, submitted, launched, finished,
        expires, attempts, resource_millis, preempted, runs,
    }
    AttemptRecord {
        id, state, started, finished, master, registration, diagnostics, counts_as_failure,
        first_ask, first_container_delay, locality, containers,
    }
    MasterRecord { container, node, node_http_address, exit }
    Registration { host, rpc_port, tracking_url }
    Exit { code, reason, diagnostics }
    ContainerGroup {
        size, priority, is_master, count, first_start, last_start, total_duration, longest,
    }
    PreemptedWork { containers, masters, resources, resource_millis }
    RunCounts { waiting, running, succeeded, failed, killed }
    RunRecord { index, state, tries, failures, container, node, started, finished, exit }

    LaunchSpec {
        commands, env, cwd, time_limit, files, service_data, tokens, secrets, view_acl, modify_acl,
        native,
    }
    LocalFile { url, kind, visibility, size, timestamp, pattern }
}

enums! {
    AppState { Accepted, Running, Finished, Failed, Killed }
    AttemptState { Scheduled, Allocated, Launched, Running, Finishing, Finished, Failed, Killed }
    RunState { Waiting, Running, Succeeded, Failed, Killed }
    Outcome { Succeeded, Failed, Killed }
    ExitReason {
        Exited, LaunchFailed, MemoryLimit, TimeLimit, Released, Killed, Preempted, Expired, Lost,
        Drained,
    }
}

impl Field for AppKind {
    fn write(&self, out: &mut Writer<'_>) {
        match self {
            Self::Unmanaged => out.plain(&0u8),
            Self::Managed { master, label } => {
                out.plain(&1u8);
                master.write(out);
                label.write(out);
            }
            Self::Job(job) => {
                out.plain(&2u8);
                job.write(out);
            }
            other => unreachable!("{other:?} has no stored form"),
        }
    }

    fn read(input: &mut Reader<'_>) -> Option<Self> {
        match input.plain::<u8>()? {
            0 => Some(Self::Unmanaged),
            1 => Some(Self::Managed { master: Field::read(input)?, label: Field::read(input)? }),
            2 => Some(Self::Job(Field::read(input)?)),
            _ => None,
        }
    }
}

impl Field for Label {
    fn write(&self, out: &mut Writer<'_>) {
        out.plain(&(&self.name, self.exclusive));
    }

    fn read(input: &mut Reader<'_>) -> Option<Self> {
        input.plain::<(&str, bool)>().map(|(name, exclusive)| Self::new(name, exclusive))
    }
}

/// The six cells that can exist, as where a container landed and what was asked for.
const LOCALITY_CELLS: [(Locality, Locality); 6] = [
    (Locality::Node, Locality::Node),
    (Locality::Rack, Locality::Node),
    (Locality::Rack, Locality::Rack),
    (Locality::Any, Locality::Node),
    (Locality::Any, Locality::Rack),
    (Locality::Any, Locality::Any),
];

impl Field for LocalityTable {
    fn write(&self, out: &mut Writer<'_>) {
        out.plain(&LOCALITY_CELLS.map(|(landed, asked)| self.get(landed, asked).unwrap_or(0)));
    }

    fn read(input: &mut Reader<'_>) -> Option<Self> {
        let mut table = Self::default();
        for ((landed, asked), count) in LOCALITY_CELLS.into_iter().zip(input.plain::<[u64; 6]>()?) {
            table.add(landed, asked, count);
        }
        Some(table)
    }
}
