//! A job's life in a replay: submission, its master's calls, and its end.

use std::cmp::Reverse;
use std::sync::Arc;

use warpline_core::{
    AllocateRequest, AppId, AppKind, AppSpec, AttemptId, Outcome, Registration, Rejected, User,
};

use super::account::Account;
use super::master::{Master, Next};
use super::{Replay, queues, start};
use crate::report::Unfinished;
use crate::trace::Job;

impl Replay<'_> {
    pub(super) fn submit_next(&mut self) -> Result<(), Rejected> {
        let job = &self.trace.jobs[self.arrived];
        self.arrived += 1;
        self.last_activity = self.now;
        let app = AppId::new(0, self.arrived as u32);
        let queue = self.router.route(job.queue.as_deref(), &self.scheduler);
        if let Some(size) = self.layout.misfit(job) {
            self.refuse(
                job,
                queue,
                &format!("no node of the GPU models that it names holds {size}"),
            );
            return Ok(());
        }
        let mut spec = self.spec(job, queue.as_deref());
        let books = job.deadline.is_some()
            && queue.as_ref().is_some_and(|queue| self.router.is_plan(queue));
        self.has_unbookable_jobs |= job.deadline.is_some() && !books;
        let is_booked =
            books && self.bookings.book(self.now, app, job, &mut spec, &mut self.scheduler);
        if let Err(refusal) = self.scheduler.submit(self.now, app, spec) {
            self.refuse(job, queue, &refusal.to_string());
            return Ok(());
        }

        let record = self.scheduler.app_record(app).ok_or(Rejected::UnknownApp(app))?;
        self.wakes.extend(record.expires.map(|at| Reverse((at, app))));
        let account = self.open_account(self.router.reported(record.queue.clone()), job);
        self.accounts[account].bookings += u64::from(is_booked);
        self.accounts[account].bookings_refused += u64::from(books && !is_booked);
        let seed = self.trace.seed.rotate_left(32)
            ^ (self.arrived as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.masters.insert(app, Master::new(job, account, seed));
        if job.master.is_some() {
            self.await_master(app);
            Ok(())
        } else {
            self.register(app.attempt(1))
        }
    }

    fn refuse(&mut self, job: &Job, queue: Option<Arc<str>>, cause: &str) {
        let account = self.open_account(queue.unwrap_or_else(|| "root".into()), job);
        self.accounts[account].refused += 1;
        self.unfinished.push(Unfinished::new(job, format!("refused: {cause}")));
    }

    fn spec(&self, job: &Job, queue: Option<&str>) -> AppSpec {
        let label = job.label.clone().filter(|label| self.layout.labels.contains(label));
        let kind = job.master.as_ref().map_or(AppKind::Unmanaged, |size| AppKind::Managed {
            master: start::resources(self.scheduler.types(), size),
            label: label.clone(),
        });
        let mut spec = AppSpec::new(User::new(job.user.clone().unwrap_or_default()), kind);
        spec.queue = queue.map(str::to_owned);
        spec.priority = Some(job.priority).filter(|&priority| priority != 0);
        spec.label = label;
        spec
    }

    /// Counts a job in its queue's account, and returns that account's number.
    fn open_account(&mut self, queue: Arc<str>, job: &Job) -> usize {
        if !self.account_numbers.contains_key(&queue) {
            self.account_numbers.insert(queue.clone(), self.accounts.len());
            self.accounts.push(Account::new(
                queue.clone(),
                self.scheduler.types().count(),
                self.scarcest,
            ));
            // A queue that placement has just created takes its part from its siblings.
            for (queue, guarantee) in queues::guarantees(&mut self.scheduler, self.now) {
                if let Some(&number) = self.account_numbers.get(&queue) {
                    self.accounts[number].at(self.now).guarantee = guarantee;
                }
            }
        }
        let number = self.account_numbers[&queue];
        let account = &mut self.accounts[number];
        account.jobs += 1;
        if let Some(wait) = job.recorded_wait {
            let tasks: f64 = job.tasks.iter().map(|tasks| f64::from(tasks.count)).sum();
            account.recorded_waits[0] += wait * tasks;
            account.recorded_waits[1] += tasks;
        }
        number
    }

    /// The job has no master until the scheduler starts one.
    pub(super) fn await_master(&mut self, app: AppId) {
        let Some(master) = self.masters.get_mut(&app) else { return };
        master.attempt = None;
        master.awaits_own_container = Some(self.now);
        if let Some(size) = &master.job.master {
            self.accounts[master.account].at(self.now).wanted =
                start::resources(self.scheduler.types(), size);
        }
        self.set_waiting(app, 1);
        self.asking.push(app);
    }

    pub(super) fn register(&mut self, attempt: AttemptId) -> Result<(), Rejected> {
        self.scheduler.register_master(self.now, attempt, Registration::default())?;
        if let Some(master) = self.masters.get_mut(&attempt.app) {
            master.attempt = Some(attempt);
            master.restate_asks();
        }
        self.advance(attempt.app)
    }

    /// Has a master ask for the tasks that are due, or finish if none are left.
    pub(super) fn advance(&mut self, app: AppId) -> Result<(), Rejected> {
        let Some(master) = self.masters.get_mut(&app) else { return Ok(()) };
        let Some(attempt) = master.attempt else { return Ok(()) };
        let types = self.scheduler.types();
        match master.advance(self.now, self.layout, |size| start::resources(types, size)) {
            Next::Finish => return self.finish(attempt),
            Next::AskAgainAt(at) => self.wakes.push(Reverse((at, app))),
            Next::Wait => {}
        }
        self.ask(app)
    }

    /// Tells the scheduler of tasks that have been added to a master's asks.
    pub(super) fn ask(&mut self, app: AppId) -> Result<(), Rejected> {
        let Some(master) = self.masters.get_mut(&app) else { return Ok(()) };
        let Some(attempt) = master.attempt else { return Ok(()) };
        let (waiting, size) = master.waiting_tasks();
        if let Some(size) = size {
            self.accounts[master.account].at(self.now).wanted = size.clone();
        }
        let request = AllocateRequest { asks: master.updates(self.layout), ..Default::default() };
        match self.scheduler.allocate(self.now, attempt, request) {
            Ok(()) => {
                self.set_waiting(app, waiting);
                self.asking.push(app);
            }
            // Its attempt has just ended, and the effect that says so is still to be read.
            Err(Rejected::UnknownAttempt(_)) => {}
            Err(refusal) => {
                self.accounts[master.account].refused += 1;
                self.abandon(app, format!("refused: {refusal}"));
                self.scheduler.kill(self.now, app, "")?;
            }
        }
        Ok(())
    }

    pub(super) fn set_waiting(&mut self, app: AppId, containers: u64) {
        let Some(master) = self.masters.get_mut(&app) else { return };
        let account = self.accounts[master.account].at(self.now);
        account.waiting = account.waiting - master.waiter.containers + containers;
        self.waiting = self.waiting - master.waiter.containers + containers;
        account.reasons.charge(&mut master.waiter, self.now, containers);
    }

    fn finish(&mut self, attempt: AttemptId) -> Result<(), Rejected> {
        let Some(master) = self.masters.remove(&attempt.app) else { return Ok(()) };
        let took = self.now - master.job.submitted;
        let account = &mut self.accounts[master.account];
        account.job_finished(took, master.unhindered);
        account.deadlines_missed +=
            u64::from(master.job.deadline.is_some_and(|deadline| took > deadline));
        self.scheduler.finish_master(self.now, attempt, Outcome::Succeeded, "", None)?;
        let own = master.own_container.and_then(|id| self.running_masters.remove_entry(&id));
        own.map_or(Ok(()), |(container, running)| self.exit(container, &running).map(drop))
    }

    /// Gives up on a job that will not finish.
    pub(super) fn abandon(&mut self, app: AppId, cause: String) {
        self.set_waiting(app, 0);
        if let Some(master) = self.masters.remove(&app) {
            self.last_activity = self.now;
            self.unfinished.push(Unfinished::new(master.job, cause));
        }
    }
}
