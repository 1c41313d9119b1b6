//! A live application in the books.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;
use std::sync::Arc;

use hashbrown::HashTable;

use super::{NO_USAGE, Turns};
use crate::ask::AskName;
use crate::by_index::ByIndex;
use crate::nodes::Node;
use crate::ranking::{Position, Ranking};
use crate::scheduler::Resizes;
use crate::tags::TagOwner;
use crate::{
    AllocateReply, AppId, AppKey, AppKind, AppRecord, AskKey, AskUpdate, AttemptRecord,
    ContainerGroup, ContainerId, ContainerKey, Exit, JobSpec, Millis, NodeInfo, NodeKey,
    OffEmbedded, PartitionId, PlaceKey, PriorityGroupKey, QueueId, QueueUserId, Rank, Resources,
    RunRecord, RunState, Usage,
};

/// In this order, what a grant or a release touches lies together.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct App {
    pub(crate) queue: QueueId,
    pub(crate) queue_user: QueueUserId,
    /// Set once it has joined its queue.
    pub(crate) priority_group: PriorityGroupKey,
    pub(crate) arrival: u64,
    pub(crate) turns: Turns,
    pub(crate) active: bool,
    /// The partition in which it was last noted as due to be ranked again.
    pub(crate) unranked: Option<PartitionId>,
    /// By partition and by lane; both grow on demand.
    pub(crate) usage: ByIndex<Usage>,
    pub(crate) rankings: ByIndex<Ranking>,
    /// Its asks that wait in a group, and so must move when its rank does.
    pub(crate) grouped: BTreeSet<AskKey>,
    /// Hashed by id. The ids themselves are not kept, so that the table stays in a few cache lines.
    pub(crate) containers: HashTable<ContainerKey>,
    pub(crate) asks: BTreeMap<AskName, AskKey>,
    /// The hosts and racks named over all its asks.
    pub(crate) preferences: usize,
    /// The time up to which `record.resource_millis` counts.
    pub(crate) accrued: Millis,
    pub(crate) record: AppRecord,
    pub(crate) view: Option<ViewParts>,
    pub(crate) session: Session,
    pub(crate) job: JobState,
    pub(crate) gate: Option<Gate>,
    /// As in its spec.
    pub(crate) off_embedded: Option<OffEmbedded>,
    pub(crate) track_record: TrackRecord,
    /// Set while it asks for no master, since its last one gave way.
    pub(crate) gave_way: Option<GaveWay>,
    /// Whether an `AppChanged` for it waits among the effects.
    pub(crate) announced: bool,
}

/// How an application's runs, or its masters, have fared on each node.
#[derive(Clone, Debug, Default)]
pub(crate) struct TrackRecord {
    /// Failures since the last success there. Such nodes are tried last.
    pub(crate) failures: BTreeMap<NodeKey, u32>,
    pub(crate) successes: BTreeSet<NodeKey>,
    /// Nodes that it does not take at all, each until this time.
    pub(crate) barred: BTreeMap<NodeKey, Millis>,
}

/// For whose tasks a master gave way, and how many nodes there were then.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GaveWay {
    pub(crate) to: AppId,
    pub(crate) partition: PartitionId,
    pub(crate) nodes: usize,
}

/// What keeps an application from being active.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gate {
    Queue(QueueId),
    User,
    Booking,
    /// It waits for other applications, or is on hold.
    Own,
}

/// The parts of a view that are shared until the application changes.
#[derive(Clone, Debug)]
pub(crate) struct ViewParts {
    pub(crate) record: Arc<AppRecord>,
    pub(crate) asks: Arc<[AskUpdate]>,
    pub(crate) blocklist: Arc<[String]>,
}

/// What belongs to the current attempt and is not stored.
#[derive(Clone, Debug, Default)]
pub(crate) struct Session {
    pub(crate) containers_issued: u64,
    pub(crate) undelivered: Vec<ContainerKey>,
    pub(crate) finished: Vec<(ContainerId, Exit)>,
    pub(crate) blocklist: BTreeSet<PlaceKey>,
    pub(crate) summary: Summary,
    pub(crate) master_started: Option<Millis>,
    pub(crate) registered: bool,
    /// When the attempt fails, unless its master is heard from first.
    pub(crate) silent_at: Option<Millis>,
    /// When that is next checked.
    pub(crate) silence_timer: Option<Millis>,
    pub(crate) holds: u32,
    pub(crate) progress: f32,
    pub(crate) reply: Arc<AllocateReply>,
    pub(crate) reply_is_due: bool,
    /// Finished containers that their nodes still remember. The master has been sent the first `told`.
    pub(crate) unacknowledged: Vec<(ContainerId, Arc<NodeInfo>)>,
    pub(crate) told: usize,
    pub(crate) node_changes_seen: usize,
    pub(crate) warned: BTreeSet<ContainerId>,
    /// Containers of earlier attempts that were found after the master registered.
    pub(crate) found: Vec<ContainerId>,
    /// Containers from before a restart that were released before their node reported them.
    pub(crate) released_early: BTreeSet<ContainerId>,
    pub(crate) resizes: Option<Box<Resizes>>,
    /// Of all its asks' constraints.
    pub(crate) constraint_weight: usize,
    /// Asks that are rejected after so many more replies.
    pub(crate) impatient: Vec<(AskName, u32)>,
    asks_apart: u64,
}

impl Session {
    /// A name that no other ask of the attempt has or will have.
    pub(crate) fn name_apart(&mut self, priority: i32, request_id: i64) -> AskName {
        self.asks_apart += 1;
        (priority, request_id, self.asks_apart)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct JobState {
    /// By index; runs start in order.
    pub(crate) runs: Vec<RunRecord>,
    /// All runs before this position have a record.
    unstarted_from: u32,
    /// The applications that have yet to end, and whether each must succeed.
    pub(crate) awaited: BTreeMap<AppId, bool>,
    /// Runs that are asked for again.
    pub(crate) retries: VecDeque<u32>,
    /// Runs that have failed, by when they will be.
    pub(crate) paused: BTreeSet<(Millis, u32)>,
}

impl JobState {
    /// The index of the run to start next.
    pub(crate) fn next_run(&mut self, kind: &AppKind) -> u32 {
        let AppKind::Job(job) = kind else { unreachable!("only jobs have runs") };
        self.retries.pop_front().unwrap_or_else(|| {
            while self.run(job.index_at(self.unstarted_from)).is_some() {
                self.unstarted_from += 1;
            }
            job.index_at(self.unstarted_from)
        })
    }

    /// Where the run's record is, or else belongs.
    #[inline]
    pub(crate) fn place_of(&self, index: u32) -> Result<usize, usize> {
        match self.runs.get(index as usize) {
            Some(run) if run.index == index => Ok(index as usize),
            _ if self.runs.last().is_none_or(|last| last.index < index) => Err(self.runs.len()),
            _ => self.runs.binary_search_by_key(&index, |run| run.index),
        }
    }

    pub(crate) fn run(&self, index: u32) -> Option<&RunRecord> {
        self.place_of(index).ok().map(|at| &self.runs[at])
    }

    pub(crate) fn run_mut(&mut self, index: u32) -> &mut RunRecord {
        let at = self.place_of(index).expect("a run that has started has a record");
        &mut self.runs[at]
    }

    /// Takes the runs that have been killed out of line.
    pub(crate) fn forget_killed(&mut self) {
        let (mut retries, mut paused) = (take(&mut self.retries), take(&mut self.paused));
        let waits = |index| self.run(index).is_some_and(|run| run.state == RunState::Waiting);
        retries.retain(|&index| waits(index));
        paused.retain(|&(_, index)| waits(index));
        (self.retries, self.paused) = (retries, paused);
    }
}

/// An attempt's finished containers, in a bounded number of groups.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary(pub(crate) Vec<ContainerGroup>);

impl Summary {
    const MAX_GROUPS: usize = 64;

    pub(crate) fn add(
        &mut self,
        size: &Resources,
        priority: i32,
        is_master: bool,
        start: Millis,
        duration: Millis,
    ) {
        let groups = &mut self.0;
        let is_full = groups.len() >= Self::MAX_GROUPS;
        // Groups widen as they multiply, so that a long attempt does not use them all up at its start.
        let width = 1000 << (groups.len() / 4);
        let mut alike = groups.iter().enumerate().rev().filter(|(_, group)| {
            group.priority == priority && group.is_master == is_master && group.size == *size
        });
        let near = alike
            .find(|(_, group)| is_full || group.first_start.abs_diff(start) < width)
            .map(|(at, _)| at);
        let at = near.or(is_full.then(|| groups.len() - 1)).unwrap_or_else(|| {
            let (size, first_start) = (size.clone(), start);
            groups.push(ContainerGroup {
                size,
                priority,
                is_master,
                first_start,
                ..ContainerGroup::default()
            });
            groups.len() - 1
        });
        let group = &mut groups[at];
        group.count += 1;
        group.first_start = group.first_start.min(start);
        group.last_start = group.last_start.max(start);
        group.total_duration = group.total_duration.saturating_add(duration);
        group.longest = group.longest.max(duration);
    }
}

impl App {
    pub(crate) fn new(
        record: AppRecord,
        queue: QueueId,
        queue_user: QueueUserId,
        arrival: u64,
        now: Millis,
    ) -> Self {
        Self {
            queue,
            queue_user,
            priority_group: PriorityGroupKey(u32::MAX),
            arrival,
            turns: Turns::both(arrival),
            active: false,
            unranked: None,
            usage: ByIndex::default(),
            rankings: ByIndex::default(),
            grouped: BTreeSet::new(),
            containers: HashTable::new(),
            asks: BTreeMap::new(),
            preferences: 0,
            accrued: now,
            off_embedded: record.spec.off_embedded,
            record,
            view: None,
            session: Session::default(),
            job: JobState::default(),
            gate: None,
            track_record: TrackRecord::default(),
            gave_way: None,
            announced: false,
        }
    }

    pub fn id(&self) -> AppId {
        self.record.id
    }

    #[inline]
    pub fn queue(&self) -> QueueId {
        self.queue
    }

    #[inline]
    pub fn queue_user(&self) -> QueueUserId {
        self.queue_user
    }

    /// Higher goes first.
    #[inline]
    pub fn priority(&self) -> i32 {
        self.record.priority
    }

    /// Higher for those that were submitted later.
    #[inline]
    pub fn arrival(&self) -> u64 {
        self.arrival
    }

    /// Higher for those that were served more recently. Arriving counts as being served, so that a stream of new
    /// applications does not keep an old one waiting.
    #[inline]
    pub fn last_turn(&self, partition: PartitionId) -> u64 {
        self.turns.last(self.usage(partition))
    }

    /// Whether no limit on running applications holds it back.
    #[inline]
    pub fn is_active(&self) -> bool {
        self.active
    }

    #[inline]
    pub fn usage(&self, partition: PartitionId) -> &Usage {
        self.usage.get(partition.index()).unwrap_or(&NO_USAGE)
    }

    pub(crate) fn total_usage(&self) -> Usage {
        self.usage.iter().fold(Usage::NONE, |mut total, usage| {
            total.add(usage);
            total
        })
    }

    /// Whether it rules out any node, or tries any last.
    #[inline]
    pub(crate) fn is_choosy(&self) -> bool {
        !self.session.blocklist.is_empty()
            || self.off_embedded.is_some()
            || !self.track_record.failures.is_empty()
    }

    #[inline]
    pub(crate) fn has_blocklisted(&self, node: &Node) -> bool {
        let blocklist = &self.session.blocklist;
        !blocklist.is_empty() && (blocklist.contains(&node.host) || blocklist.contains(&node.rack))
    }

    /// Whether none of its containers may be on this node now.
    #[inline]
    pub(crate) fn rules_out(&self, node: &Node) -> bool {
        self.has_blocklisted(node)
            || self.off_embedded.is_some_and(|why| why.rules_out(node.kind))
            || self.track_record.barred.contains_key(&node.key)
    }

    #[inline]
    pub(crate) fn tag_owner(&self) -> TagOwner<'_> {
        TagOwner { id: self.record.id, app_tags: &self.record.spec.tags }
    }

    pub(crate) fn job_spec(&self) -> Option<&JobSpec> {
        match &self.record.spec.kind {
            AppKind::Job(job) => Some(job),
            AppKind::Managed { .. } | AppKind::Unmanaged => None,
        }
    }

    /// By priority, then arrival.
    #[inline]
    pub(crate) fn seniority(&self) -> Rank {
        Rank::new(Rank::tier_of_priority(self.priority()), 0.0, self.arrival)
    }

    pub(crate) fn position_at_gate(&self, key: AppKey) -> Position {
        Position::new(self.seniority(), key.0)
    }

    #[inline]
    pub(crate) fn attempt(&self) -> &AttemptRecord {
        self.record.attempts.last().expect("an application always has an attempt")
    }

    #[inline]
    pub(crate) fn attempt_mut(&mut self) -> &mut AttemptRecord {
        self.view = None;
        self.record.attempts.last_mut().expect("an application always has an attempt")
    }

    pub(crate) fn resource_millis(&self, now: Millis) -> Resources {
        let elapsed = now.saturating_sub(self.accrued);
        self.usage.iter().fold(self.record.resource_millis.clone(), |sum, usage| {
            &sum + &usage.allocated().times(elapsed)
        })
    }

    /// Brings `resource_millis` up to `now`.
    #[inline]
    pub(crate) fn accrue(&mut self, now: Millis) {
        self.view = None;
        if now != self.accrued {
            self.record.resource_millis = self.resource_millis(now);
            self.accrued = now;
        }
    }
}
