//! Whatever users, masters, nodes and operators might do next. Many of these commands are refused, which is allowed.

use warpline_core::{
    AllocateRequest, AppId, AppKind, AppSpec, AskUpdate, AttemptId, Booking, ContainerId,
    Dependency, Exit, ExitReason, JobSpec, Location, NodeSpec, NodeState, Outcome, QueueSpec,
    Resources, User,
};

use super::configuration::{self, LABELS, LEAVES, USERS};
use super::world::World;

pub(super) const HOSTS: usize = 7;

fn rack_of(host: usize) -> String {
    format!("/rack{}", host % 3)
}

impl World {
    pub(super) fn random_command(&mut self) {
        self.follow_effects();
        self.now += self.pick(&[0, 0, 1, 40, 300, 900]);
        match self.random.u8(..100) {
            _ if self.nodes.len() < 3 && self.random.bool() => self.add_node(),
            0..14 => self.submit(),
            14..48 => self.act_as_master(),
            48..76 => self.act_as_node(),
            76..80 => self.add_node(),
            80..85 => self.change_node(),
            85..87 => self.change_attributes(),
            87..94 => self.change_app(),
            94..97 => self.change_booking(),
            97..99 => {
                self.policy = self.pick(&[self.policy, self.policy, "fifo", "fair", "capacity"]);
                let config = configuration::random(self.policy, &mut self.random);
                self.reload(config);
            }
            _ => self.restart(),
        }
        self.follow_effects();
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn rarely(&mut self) -> bool {
        self.random.u8(..7) == 0
    }

    /// Mostly a few common sizes; now and then one of its own, so that there are more shapes than marks for them.
    fn size(&mut self) -> Resources {
        let odd = self.random.u64(100..3000);
        let memory = self.pick(&[1024, 1024, 1024, 2048, 2048, 4096, 7168, odd]);
        [memory, self.pick(&[1, 1, 1, 2, 4]), self.pick(&[0, 0, 0, 0, 1])].into_iter().collect()
    }

    fn label(&mut self) -> Option<String> {
        self.rarely().then(|| self.pick(&LABELS).into())
    }

    fn some_attempt(&mut self) -> Option<AttemptId> {
        let (record, _) = self.random.choice(self.apps.values())?;
        Some(record.attempts.last()?.id)
    }

    fn add_node(&mut self) {
        let host = self.random.usize(..HOSTS);
        let id = format!("h{host}:1");
        if !self.nodes.contains_key(&id) {
            let size = [self.pick(&[4096, 8192, 8192]), self.pick(&[4, 8]), self.pick(&[0, 2])];
            let mut spec = NodeSpec::new(&id, size.into_iter().collect()).in_rack(rack_of(host));
            (spec.label, spec.info.awaits_acknowledgement) = (self.label(), self.random.bool());
            spec.attributes = self.attributes();
            self.nodes.insert(id.clone(), spec);
        }
        self.register_node(&id);
    }

    fn change_node(&mut self) {
        let Some(id) = self.random.choice(self.nodes.keys()).cloned() else { return };
        let (now, label, soon) = (self.now, self.pick(&LABELS), self.now + 2000);
        let _ = match self.random.u8(..8) {
            0 => self.scheduler.remove_node(now, &id, NodeState::Lost),
            1 => self.scheduler.set_node_health(now, &id, self.random.u8(..3) > 0, "disk"),
            2 => self.scheduler.drain_node(now, &id, self.random.bool().then_some(soon)),
            3 | 4 => self.scheduler.cancel_drain(now, &id),
            5 => self.scheduler.set_node_label(now, &id, label),
            6 => self.scheduler.set_node_overdue(now, &id, self.random.bool()),
            _ => {
                let capacity = Resources::new(self.pick(&[2048, 8192, 16384]), 8).with(2, 1);
                self.resized.insert(id.clone());
                self.scheduler.resize_node(now, &id, capacity).and_then(|()| {
                    match self.random.bool() {
                        true => self.scheduler.set_overcommit_deadline(&id, soon),
                        false => Ok(()),
                    }
                })
            }
        };
    }

    fn submit(&mut self) {
        let kind = match self.random.u8(..3) {
            0 => AppKind::Unmanaged,
            1 => AppKind::Managed { master: self.size(), label: self.label() },
            _ => {
                let mut job = JobSpec::new(self.random.u32(1..9), self.size());
                (job.retries, job.gang) = (self.random.u32(..2), self.rarely());
                job.time_limit = self.pick(&[None, Some(2000), Some(20_000)]);
                job.max_running = self.rarely().then_some(2);
                if let Some(earlier) = self.some_attempt().filter(|_| self.rarely()) {
                    let needs_success = self.random.bool();
                    job.after = [Dependency { app: earlier.app, needs_success }].into();
                }
                self.constrain_job(&mut job);
                AppKind::Job(job)
            }
        };
        let mut spec =
            AppSpec::new(User::new(self.pick(&USERS)), kind).in_queue(self.pick(&LEAVES));
        if self.rarely() {
            (spec.queue, spec.reservation) = (None, Some(self.pick(&["r1", "r2"]).into()));
        }
        spec.priority = self.rarely().then_some(1);
        spec.lifetime = self.rarely().then_some(10_000);
        (spec.keep_containers, spec.label) = (self.random.bool(), self.label());
        spec.tags.extend(self.random.bool().then(|| "red".into()));
        if self.rarely() {
            let (host, relaxes) = (self.random.usize(..HOSTS), self.random.bool());
            spec.master_places = vec![
                (format!("h{host}"), true),
                (rack_of(host), self.random.bool()),
                ("*".into(), relaxes),
            ];
        }
        self.submitted += 1;
        let _ = self.scheduler.submit(self.now, AppId::new(1, self.submitted), spec);
    }

    fn act_as_master(&mut self) {
        let Some(attempt) = self.some_attempt() else { return };
        let mut request = AllocateRequest::default();
        for _ in 0..self.pick(&[0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 40]) {
            self.add_ask(&mut request.asks);
        }
        let own = self.containers.keys().filter(|id| id.app() == attempt.app);
        request.releases = own.copied().filter(|_| self.random.u8(..10) == 0).collect();
        let host = self.random.usize(..HOSTS);
        let place = self.pick(&[format!("h{host}"), rack_of(host)]);
        match self.random.u8(..12) {
            0 => request.blocklist_add.push(place),
            1 | 2 => request.blocklist_remove.push(place),
            _ => {}
        }
        request.resizes = self.resizes(attempt);
        self.allocate(attempt, request);
    }

    fn add_ask(&mut self, asks: &mut Vec<AskUpdate>) {
        let mut total = AskUpdate::new(self.random.i32(0..3), self.size(), self.random.u32(..7));
        total.request_id = if asks.len() > 6 { asks.len() as i64 } else { self.random.i64(0..2) };
        (total.label, total.gang) = (self.label(), self.rarely());
        total.time_limit = self.pick(&[None, None, Some(2000), Some(20_000)]);
        (total.terms, total.patience) = (self.terms(), self.rarely().then_some(2));
        if total.terms.constraint.is_some() && self.random.u8(..8) > 0 {
            total.gang &= total.terms.tags.is_none();
        } else if self.random.u8(..3) == 0 {
            let (host, strictness) = (self.random.usize(..HOSTS), self.random.u8(..6));
            let mut place = total.clone();
            place.count = self.random.u32(..=total.count);
            if self.random.u8(..4) > 0 {
                asks.push(place.clone().at(Location::Host(format!("h{host}").into())));
            }
            (place.relax_locality, total.relax_locality) = (strictness > 0, strictness > 1);
            asks.push(place.at(Location::Rack(rack_of(host).into())));
        }
        asks.push(total);
    }

    fn act_as_node(&mut self) {
        let ids: Vec<ContainerId> = self.containers.keys().copied().collect();
        for &id in &ids {
            if self.random.bool() {
                let _ = self.scheduler.container_launched(self.now, id);
                self.scheduler.container_resized(self.now, id, &self.containers[&id].size);
            }
        }
        let Some(id) = self.random.choice(ids) else { return };
        let failed_launch = Exit::because(ExitReason::LaunchFailed);
        let exit = self.pick(&[Exit::code(0), Exit::code(0), Exit::code(1), failed_launch]);
        self.finish(id, exit);
    }

    fn change_app(&mut self) {
        let Some(attempt) = self.some_attempt() else { return };
        let (now, id, queue) = (self.now, attempt.app, self.pick(&LEAVES));
        let _ = match self.random.u8(..11) {
            0 => self.scheduler.kill(now, id, "killed"),
            1 => self.scheduler.fail_attempt(now, attempt, "failed"),
            2 => self.scheduler.finish_master(now, attempt, Outcome::Succeeded, "", None),
            3 => self.scheduler.set_priority(now, id, self.random.i32(0..3)).map(drop),
            4 => self.scheduler.explain(now, id).map(drop),
            5 | 6 => self.scheduler.set_on_hold(now, id, Some("ops".into())),
            7 => self.scheduler.set_on_hold(now, id, None),
            8 => self.scheduler.kill_runs(now, id, &[self.random.u32(..5)], "killed").map(drop),
            _ => self.scheduler.move_app(now, id, queue, None).map(drop),
        };
    }

    fn change_booking(&mut self) {
        let name = self.pick(&["r1", "r2"]);
        if self.rarely() {
            return drop(self.scheduler.remove_queue(self.now, name));
        }
        let (mut spec, mut booking) = (QueueSpec::new(name), Booking::default());
        (booking.amount, booking.kill_after) = (self.size().times(2), 500);
        booking.waits_until = self.rarely().then_some(self.now + 1000);
        spec.booking = Some(booking);
        self.scheduler.put_queue(self.now, "plan", spec).unwrap();
    }
}
