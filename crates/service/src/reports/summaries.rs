//! Applications, waits and preemptions in brief.

use std::collections::BTreeMap;

use warpline_core::{
    AppKind, AppRecord, AppView, NodeVerdicts, Outcome, PreemptionRecord, ResourceTypes, Resources,
};
use warpline_wire::{Amounts, App, Expected, Preemption, Wait};

pub fn amounts(types: &ResourceTypes, resources: &Resources) -> Amounts {
    types
        .all()
        .iter()
        .enumerate()
        .map(|(index, known)| (known.name.clone(), resources.get(index)))
        .collect()
}

pub fn summary(types: &ResourceTypes, view: &AppView) -> App {
    let record = &view.record;
    App {
        id: record.id.to_string(),
        name: record.spec.name.clone(),
        user: record.spec.user.name.clone(),
        queue: record.queue.to_string(),
        kind: record.spec.app_type.clone(),
        job: matches!(record.spec.kind, AppKind::Job(_)),
        state: record.state.name().into(),
        final_status: final_status(record).into(),
        progress: view.progress,
        diagnostics: view.diagnostics(),
        submitted_at: record.submitted,
        ended_at: record.finished,
        used: amounts(types, &view.usage.allocated()),
        containers: view.usage.containers,
        pending_containers: view.usage.waiting_containers(),
        expected: expected(view),
    }
}

pub fn expected(view: &AppView) -> Expected {
    let start = view.expected.as_ref().and_then(|start| start.as_ref().ok());
    Expected {
        expected_start: start.map(|start| start.at),
        expected_start_basis: start.map(|start| start.basis.name().into()),
        expected_node: start.map(|start| start.node.id.clone()),
        no_expected_start_because: view
            .expected
            .as_ref()
            .and_then(|it| Some(it.as_ref().err()?.to_string())),
    }
}

pub fn final_status(record: &AppRecord) -> &'static str {
    record.outcome.map_or("UNDEFINED", Outcome::name)
}

pub fn wait(types: &ResourceTypes, explanation: &warpline_core::Explanation) -> Wait {
    let warpline_core::Explanation { ask, wait, nodes, .. } = explanation;
    Wait {
        priority: ask.priority,
        count: ask.count.into(),
        resources: amounts(types, &ask.size),
        reason: wait.reason.kind().into(),
        message: wait.to_string(),
        setting: wait.setting_key().or(wait.preemption_key()).map(Into::into),
        limit: wait.reason.limit().map(|limit| warpline_wire::Limit {
            queue: wait.queue.to_string(),
            resource: types.name(limit.resource).into(),
            asked: limit.asked,
            used: limit.used,
            limit: limit.limit,
        }),
        refused_nodes: refusals(types, nodes),
        nodes_with_room: nodes.with_room.into(),
    }
}

pub fn preemption(types: &ResourceTypes, record: &PreemptionRecord) -> Preemption {
    Preemption {
        at: record.at,
        container: record.container.to_string(),
        app: record.container.app().to_string(),
        queue: record.queue.to_string(),
        node: record.node.to_string(),
        resources: amounts(types, &record.size),
        ran_for_ms: record.ran_for,
        for_app: record.for_app.to_string(),
        for_queue: record.for_queue.to_string(),
        cause: record.cause.into(),
    }
}

fn refusals(types: &ResourceTypes, nodes: &NodeVerdicts) -> BTreeMap<String, u64> {
    let causes = [
        ("unhealthy or draining", nodes.unusable),
        ("another label", nodes.other_label),
        ("of a kind that cannot launch it", nodes.other_kind),
        ("too small", nodes.too_small),
        ("blocklisted", nodes.blocklisted),
        ("avoided after failures", nodes.failing),
        ("against its placement constraint", nodes.constrained),
        ("not a host or rack asked for", nodes.not_local),
        ("held for another ask", nodes.held),
        ("heartbeats overdue", nodes.overdue),
        ("at the grant rate", nodes.rate_limited),
    ];
    let lacking = nodes
        .lacking
        .iter()
        .map(|(index, count)| (format!("not enough free {}", types.name(index)), count));
    let causes = causes.into_iter().map(|(cause, count)| (cause.to_owned(), count.into()));
    causes.chain(lacking).filter(|&(_, count)| count > 0).collect()
}
