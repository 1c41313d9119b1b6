//! Builds the scheduler for a replay: the configuration as written, on the simulated nodes.

use std::sync::Arc;

use warpline_core::{
    ClusterSpec, Label, NodeSpec, Policy, Rejected, ResourceTypes, Resources, Scheduler,
};

use crate::layout::Layout;
use crate::simulation::Setup;
use crate::size::Size;
use crate::trace::Trace;

/// Simulated masters call only when they have something to say.
const NEVER_SILENT: u64 = 1 << 50;

pub(super) fn cluster_spec(
    trace: &Trace,
    layout: &Layout,
    setup: &Setup,
) -> Result<ClusterSpec, Rejected> {
    let mut spec = setup.spec.clone();
    spec.settings.master_expiry = NEVER_SILENT;
    // A trace does not say which groups its users are in.
    spec.settings.acls_enabled = false;
    for name in layout.total.other.keys().chain(trace.sizes().flat_map(|size| size.other.keys())) {
        if spec.types.index(name).is_none() {
            Arc::make_mut(&mut spec.types).add(name, "")?;
        }
    }
    for name in &layout.labels {
        if spec.settings.labels.iter().all(|label| label.name != *name) {
            spec.settings.labels.push(Label::new(name, true));
        }
    }
    Ok(spec)
}

pub(super) fn scheduler(
    spec: ClusterSpec,
    policy: Box<dyn Policy>,
    layout: &Layout,
) -> Result<Scheduler, Rejected> {
    let mut scheduler = Scheduler::new(spec, policy, 0)?;
    // Grants are tracked from the first call on.
    scheduler.take_granted(&mut Vec::new());
    for node in &layout.nodes {
        let mut spec =
            NodeSpec::new(&node.name, resources(scheduler.types(), &node.size)).in_rack(&node.rack);
        spec.info.host.clone_from(&node.name);
        spec.label.clone_from(&node.label);
        scheduler.register_node(0, spec)?;
    }
    Ok(scheduler)
}

pub(super) fn resources(types: &ResourceTypes, size: &Size) -> Resources {
    size.amounts().fold(Resources::ZERO, |all, (name, amount)| {
        all.with(types.index(name).expect("every type was added at the start"), amount)
    })
}
