//! The lines of an exported history: what each application asked for, worked out from what it got.

use serde::Serialize;
use warpline_core::{
    AppKind, AppRecord, ContainerGroup, JobSpec, Locality, Millis, NodeState, NodeView,
    ResourceTypes, Resources, RunRecord,
};
use warpline_service::reports::amounts;
use warpline_wire::Amounts;

/// A container that starts within this time of the end of one like it was waiting for that room.
const HANDOVER: Millis = 3000;

#[derive(Serialize)]
pub(super) struct Header {
    warpline_history: u32,
    nodes: Vec<Node>,
}

#[derive(Serialize)]
struct Node {
    name: String,
    rack: String,
    size: Amounts,
    #[serde(skip_serializing_if = "String::is_empty")]
    label: String,
}

#[derive(Serialize)]
pub(super) struct App {
    id: String,
    user: String,
    queue: String,
    submitted_ms: Millis,
    priority: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(flatten)]
    work: Work,
}

#[derive(Default, Serialize)]
struct Work {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    gang: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_limit_ms: Option<Millis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    master: Option<Amounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mean_wait_ms: Option<f64>,
    tasks: Vec<Tasks>,
}

/// `count` tasks for each of the durations.
#[derive(Default, Serialize)]
struct Tasks {
    size: Amounts,
    count: u64,
    stage: u32,
    delay_ms: Millis,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    wants_nodes: bool,
    /// Their duration is a guess.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    never_ran: bool,
    duration_ms: Vec<Millis>,
}

impl Header {
    pub(super) fn new<'a>(
        types: &ResourceTypes,
        nodes: impl Iterator<Item = &'a NodeView>,
    ) -> Self {
        let in_service =
            nodes.filter(|node| node.state == NodeState::Running && !node.capacity.is_zero());
        let nodes = in_service.map(|node| Node {
            name: node.info.id.clone(),
            rack: node.info.rack.clone(),
            size: amounts(types, &node.capacity),
            label: node.label.to_string(),
        });
        Self { warpline_history: 1, nodes: nodes.collect() }
    }
}

impl App {
    /// `tries` are those of a job's runs, by index and then by try.
    pub(super) fn new(types: &ResourceTypes, app: &AppRecord, tries: &[RunRecord]) -> Self {
        // A reservation's queue goes with the reservation; its plan's stays.
        let plan = app.queue.rsplit_once('.').filter(|_| app.spec.reservation.is_some());
        Self {
            id: app.id.to_string(),
            user: app.spec.user.name.to_string(),
            queue: plan.map_or(&*app.queue, |(plan, _)| plan).to_owned(),
            submitted_ms: arrival(app),
            priority: app.priority,
            label: app.spec.label.clone(),
            work: match &app.spec.kind {
                AppKind::Job(job) => runs(types, job, app, tries),
                AppKind::Managed { .. } | AppKind::Unmanaged => containers(types, app),
            },
        }
    }
}

fn runs(types: &ResourceTypes, job: &JobSpec, app: &AppRecord, tries: &[RunRecord]) -> Work {
    let mut waited = 0.0;
    for of_one_run in tries.chunk_by(|one, other| one.index == other.index) {
        of_one_run.iter().fold(arrival(app), |asked, run| {
            waited += run.started.saturating_sub(asked) as f64;
            run.finished.unwrap_or(run.started)
        });
    }
    // What the cluster took away is no part of the workload: a replay does its own preempting.
    let is_own =
        |run: &&RunRecord| !run.exit.as_ref().is_some_and(|exit| exit.reason.is_blameless());
    let lasted = |run: &RunRecord| Some(run.finished?.saturating_sub(run.started));
    let duration_ms: Vec<Millis> = tries.iter().filter(is_own).filter_map(lasted).collect();
    let by_run = tries.chunk_by(|one, other| one.index == other.index);
    let ran = by_run.filter(|tries| tries.iter().filter(is_own).any(|run| lasted(run).is_some()));
    let never_ran = u64::from(job.runs).saturating_sub(ran.count() as u64);
    // A gang that was tried again would be replayed as a wider one.
    let gang = job.gang && duration_ms.len() as u64 + never_ran <= job.runs.into();
    let mean = duration_ms.iter().sum::<Millis>().checked_div(duration_ms.len() as u64);
    let guess = mean.unwrap_or(existed(app).min(job.time_limit.unwrap_or(Millis::MAX)));
    let size = || amounts(types, &job.size);
    let tasks = [
        Tasks { size: size(), count: 1, duration_ms, ..Tasks::default() },
        Tasks {
            size: size(),
            count: never_ran,
            never_ran: true,
            duration_ms: vec![guess],
            ..Tasks::default()
        },
    ];
    Work {
        gang,
        time_limit_ms: job.time_limit,
        mean_wait_ms: (!tries.is_empty()).then(|| waited / tries.len() as f64),
        tasks: tasks.into_iter().filter(|it| it.count > 0 && !it.duration_ms.is_empty()).collect(),
        master: None,
    }
}

/// A replay knows no dependencies or holds, so a job arrives when it was ready to run.
fn arrival(app: &AppRecord) -> Millis {
    let ready = app.attempts.first().and_then(|attempt| attempt.first_ask);
    ready.filter(|_| matches!(app.spec.kind, AppKind::Job(_))).unwrap_or(app.submitted)
}

fn existed(app: &AppRecord) -> Millis {
    app.finished.unwrap_or(0).saturating_sub(app.submitted)
}

/// Containers that are taken to have been asked for together.
struct Ask<'a> {
    kind: (&'a Resources, i32),
    stage: u32,
    delay: Millis,
    /// When the last of them ended.
    end: Millis,
}

/// The summary says when containers ran, not when they were asked for, so asks and stages are told by the pauses.
fn containers(types: &ResourceTypes, app: &AppRecord) -> Work {
    let all = app.attempts.iter().flat_map(|attempt| &*attempt.containers);
    let (masters, mut groups): (Vec<_>, Vec<_>) =
        all.filter(|group| group.count > 0).partition(|group| group.is_master);
    let tasks_of = |group: &ContainerGroup| Tasks {
        size: amounts(types, &group.size),
        count: group.count,
        duration_ms: vec![group.total_duration / group.count],
        ..Tasks::default()
    };
    groups.sort_by_key(|group| group.first_start);
    let Some(first) = groups.first() else {
        if let (AppKind::Managed { master, .. }, []) = (&app.spec.kind, &masters[..]) {
            let (size, duration_ms) = (amounts(types, master), vec![existed(app)]);
            let own = Tasks { size, count: 1, never_ran: true, duration_ms, ..Tasks::default() };
            return Work { tasks: vec![own], ..Work::default() };
        }
        let in_turn =
            masters.iter().zip(0..).map(|(group, stage)| Tasks { stage, ..tasks_of(group) });
        return Work { tasks: in_turn.collect(), ..Work::default() };
    };

    let start = masters.iter().map(|group| group.first_start).min().unwrap_or(app.submitted);
    let first_ask = app.attempts.iter().find_map(|attempt| attempt.first_ask).unwrap_or(start);
    let lead = first_ask.saturating_sub(start);
    let named_nodes = |landed| {
        app.attempts.iter().filter_map(move |attempt| attempt.locality.get(landed, Locality::Node))
    };
    let mut wanting_nodes: u64 = Locality::ALL.into_iter().flat_map(named_nodes).sum();
    // The first stage is counted from a time that leaves the wait for its first container out.
    let (mut stage, mut stage_began, mut busy_until) =
        (0, first.first_start.saturating_sub(lead), Millis::MAX);
    let (mut asks, mut tasks) = (Vec::<Ask>::new(), Vec::new());
    for group in groups {
        let kind = (&group.size, group.priority);
        let end = (group.last_start + group.total_duration / group.count)
            .max(group.first_start + group.longest);
        let follows = |ask: &Ask| ask.kind == kind && group.first_start <= ask.end + HANDOVER;
        let position = asks.iter().rposition(follows).unwrap_or_else(|| {
            if group.first_start >= busy_until {
                (stage, stage_began) = (stage + 1, busy_until);
            }
            asks.push(Ask { kind, stage, delay: group.first_start - stage_began, end });
            asks.len() - 1
        });
        asks[position].end = asks[position].end.max(end);
        busy_until = asks.iter().map(|ask| ask.end).max().unwrap_or(end);
        let Ask { stage, delay, .. } = asks[position];
        let wants_nodes = wanting_nodes * 2 >= group.count;
        wanting_nodes = wanting_nodes.saturating_sub(group.count);
        tasks.push(Tasks { stage, delay_ms: delay, wants_nodes, ..tasks_of(group) });
    }
    Work {
        master: masters.last().map(|group| amounts(types, &group.size)),
        tasks,
        ..Work::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use warpline_core::{AttemptRecord, Exit, ExitReason};

    use super::*;

    fn group(priority: i32, count: u64, start: Millis, duration: Millis) -> ContainerGroup {
        let mut group = ContainerGroup::default();
        (group.size, group.priority, group.is_master) =
            (Resources::new(1024, 1), priority, priority == 0);
        (group.count, group.first_start, group.last_start) = (count, start, start);
        (group.total_duration, group.longest) = (count * duration, duration);
        group
    }

    /// Each group's stage, delay, count, duration, and whether it wants certain nodes.
    fn outline(attempt: AttemptRecord) -> (bool, serde_json::Value) {
        let mut app = AppRecord::default();
        app.attempts.push(attempt);
        let work = containers(&ResourceTypes::default(), &app);
        let row =
            |t: &Tasks| json!([t.stage, t.delay_ms, t.count, t.duration_ms[0], t.wants_nodes]);
        (work.master.is_some(), work.tasks.iter().map(row).collect())
    }

    #[test]
    fn waves_of_maps_are_one_ask_and_reduces_are_the_next_stage() {
        let mut attempt = AttemptRecord { first_ask: Some(2000), ..Default::default() };
        attempt.locality.add(Locality::Rack, Locality::Node, 7);
        let waves = [group(20, 4, 50_000, 10_000), group(20, 3, 61_000, 10_000)];
        attempt.containers =
            [group(10, 2, 71_500, 5000), group(0, 1, 0, 80_000)].into_iter().chain(waves).collect();
        let expected = json!([
            [0, 2000, 4, 10_000, true],
            [0, 2000, 3, 10_000, true],
            [1, 500, 2, 5000, false]
        ]);
        assert_eq!(outline(attempt), (true, expected));
    }

    #[test]
    fn a_master_that_asked_for_nothing_is_a_task() {
        let attempt =
            AttemptRecord { containers: [group(0, 1, 100, 9000)].into(), ..Default::default() };
        assert_eq!(outline(attempt), (false, json!([[0, 0, 1, 9000, false]])));
    }

    #[test]
    fn a_preempted_try_is_left_out_but_its_wait_counts() {
        let tries = [
            (0, 100, 400, ExitReason::Preempted),
            (0, 600, 1600, ExitReason::Exited),
            (1, 300, 800, ExitReason::Exited),
        ];
        let tries = tries.map(|(index, started, finished, reason)| {
            let mut run = RunRecord::default();
            (run.index, run.started, run.finished, run.exit) =
                (index, started, Some(finished), Some(Exit::because(reason)));
            run
        });
        let work = runs(
            &ResourceTypes::default(),
            &JobSpec::new(2, Resources::new(1024, 1)),
            &AppRecord::default(),
            &tries,
        );
        assert_eq!(
            (&work.tasks[0].duration_ms[..], work.mean_wait_ms),
            (&[1000, 500][..], Some(200.0))
        );
    }
}
