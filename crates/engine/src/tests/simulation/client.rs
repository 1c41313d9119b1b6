//! A client that submits one application, moves and kills it, and remembers what it was promised.

use warpline_core::{AppId, AppKind, AppSpec, AppState, JobSpec, User};

use super::manager::{Call, Manager};
use super::{Luck, QUEUES, SLOT};
use crate::{EngineError, LaunchSpec};

#[derive(Clone, Copy)]
enum Request {
    Submit,
    Move(&'static str),
    Kill,
}

pub(super) struct Client {
    pub(super) id: AppId,
    pub(super) spec: AppSpec,
    pub(super) is_accepted: bool,
    /// The queue that was last acknowledged, and those of later moves whose replies were lost.
    queues: Vec<String>,
    pub(super) has_tried_to_kill: bool,
    is_killed: bool,
    /// The end that subscribers were told of.
    pub(super) end: Option<AppState>,
    call: Option<(Request, Call<()>)>,
}

impl Client {
    pub(super) fn new(id: AppId, luck: &mut Luck) -> Self {
        let random = &mut luck.random;
        let kind = match random.u8(..5) {
            0 => AppKind::Unmanaged,
            1 | 2 => AppKind::Managed { master: SLOT, label: None },
            _ => {
                let mut job = JobSpec::new(random.u32(1..=4), SLOT.times(random.u64(1..=2)));
                (job.retries, job.gang) = (1000, random.u8(..4) == 0);
                AppKind::Job(job)
            }
        };
        let queue = random.choice(QUEUES).unwrap();
        let mut spec =
            AppSpec::new(User::new(format!("user{}", random.u8(..3))), kind).in_queue(queue);
        (spec.keep_containers, spec.priority) = (random.bool(), Some(random.i32(0..2)));
        // An unmanaged master that may register twice would restart the count of replies under itself.
        spec.keep_containers &= spec.kind != AppKind::Unmanaged;
        Self::of(id, spec)
    }

    /// `spec` names its queue in full.
    pub(super) fn of(id: AppId, spec: AppSpec) -> Self {
        Self {
            id,
            queues: spec.queue.iter().cloned().collect(),
            spec,
            is_accepted: false,
            has_tried_to_kill: false,
            is_killed: false,
            end: None,
            call: None,
        }
    }

    /// Returns true when it has just heard that its application is accepted.
    pub(super) fn step(&mut self, manager: &Manager, luck: &mut Luck) -> bool {
        let Some((request, call)) = &mut self.call else {
            let request = match self.is_accepted {
                false => Request::Submit,
                true if luck.strikes(15) => Request::Kill,
                true if luck.strikes(4) => Request::Move(luck.random.choice(QUEUES).unwrap()),
                true => return false,
            };
            self.call = Some((request, self.send(manager, request))).filter(|_| !luck.strikes(10));
            return false;
        };
        let (request, Some(reply)) = (*request, call.reply()) else { return false };
        self.call = None;
        match (request, reply) {
            (Request::Submit, Ok(())) => {
                self.is_accepted = true;
                return true;
            }
            (Request::Move(queue), Ok(())) => self.queues = vec![queue.into()],
            (Request::Kill, Ok(())) => self.is_killed = true,
            (Request::Move(_), Err(EngineError::Rejected(_))) => drop(self.queues.pop()),
            // The queue may be gone from the configuration, for now.
            (Request::Submit, Err(EngineError::Rejected(_))) | (_, Err(EngineError::Stopped)) => {}
            (_, Err(error)) => panic!("{}: {error}", self.id),
        }
        false
    }

    fn send(&mut self, manager: &Manager, request: Request) -> Call<()> {
        let (id, spec) = (self.id, self.spec.clone());
        match request {
            Request::Submit => manager.call(async move |engine| {
                engine.submit(id, spec, LaunchSpec::default()).await.map(drop)
            }),
            Request::Move(queue) => {
                self.queues.push(queue.into());
                manager.call(async move |engine| {
                    engine.move_app(id, None, queue.into()).await.map(drop)
                })
            }
            Request::Kill => {
                self.has_tried_to_kill = true;
                manager.call(async move |engine| engine.kill(id, String::new()).await)
            }
        }
    }

    /// Nothing that was acknowledged is missing or changed.
    pub(super) fn check(&self, manager: &Manager) {
        if !self.is_accepted {
            return;
        }
        let id = self.id;
        let record = manager.record(id).unwrap_or_else(|| panic!("{id} was accepted, and is gone"));
        assert_eq!(*record.spec, self.spec, "{id}");
        assert!(
            self.queues.iter().any(|queue| **queue == *record.queue),
            "{id} is in {}, not {:?}",
            record.queue,
            self.queues
        );
        assert!(record.state.is_final() || !self.is_killed, "{id} was killed, and lives");
        assert!(self.end.is_none_or(|end| end == record.state), "{id} has ended twice");
    }
}
