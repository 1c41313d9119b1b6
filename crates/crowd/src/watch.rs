//! The three ways to starve. Each is judged from what runs and what waits, never from the reasons that the scheduler gives.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use warpline_core::{AppId, ContainerId, Millis, Scheduler};

use crate::crowd::{Crowd, KILL_AFTER, TIMEOUT, URGENT};
use crate::scene::{Run, Scene, Waiter};

/// How often one equal may take room that would have done for somebody who has nothing: in their turn, and for a hold.
const MAX_PASSES: usize = 2;
/// A wide job needs a round to come first, and one for its room to empty; so may each of those ahead of it.
const ROUNDS_EACH: usize = 2;

/// Scenes that are printed with a failure.
const SHOWN: usize = 16;

/// What has been judged, and the worst that was seen.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub turns: u64,
    pub guarantees_won: u64,
    /// Moments at which a device was idle while somebody waited.
    pub idle_rooms: u64,
    pub most_passes: usize,
    pub most_rounds: usize,
    pub longest_owed: Millis,
}

impl Tally {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.turns += other.turns;
        self.guarantees_won += other.guarantees_won;
        self.idle_rooms += other.idle_rooms;
        self.most_passes = self.most_passes.max(other.most_passes);
        self.most_rounds = self.most_rounds.max(other.most_rounds);
        self.longest_owed = self.longest_owed.max(other.longest_owed);
    }
}

/// The wait of one of the equals who has no run.
#[derive(Default)]
struct Fast {
    passes: BTreeMap<String, usize>,
    /// A round is over once all that ran at its start has ended.
    rounds: usize,
    this_round: Vec<ContainerId>,
}

pub struct Watch<'a> {
    crowd: &'a Crowd,
    /// What looks for starvation, and messages on their way, may add to the timeouts.
    slack: Millis,
    /// The last few that differ, oldest first.
    past: VecDeque<(Millis, Scene)>,
    fasts: BTreeMap<String, Fast>,
    owed_since: BTreeMap<AppId, Millis>,
    pub tally: Tally,
}

impl<'a> Watch<'a> {
    pub fn new(crowd: &'a Crowd, slack: Millis) -> Self {
        let (past, fasts, owed_since, tally) = Default::default();
        Self { crowd, slack, past, fasts, owed_since, tally }
    }

    /// Starts all counts and clocks afresh, after a fault.
    pub fn forget(&mut self) {
        (self.past, self.fasts, self.owed_since) = Default::default();
    }

    /// Panics if somebody starves. Call it whenever the scheduler has granted all that it will.
    pub fn look(&mut self, scheduler: &mut Scheduler, now: Millis) {
        let Some(scene) = Scene::of(scheduler, now, self.crowd.nodes.len()) else {
            return self.forget();
        };
        let last = self.past.back().map(|(_, last)| last);
        let is_new = |id| last.is_some_and(|last| !last.runs.contains_key(id));
        let has_changed = last != Some(&scene);
        let started: Vec<_> = scene.runs.iter().filter(|(id, _)| is_new(*id)).collect();
        let verdict = (self.equals_take_turns(&scene, &started))
            .and_then(|()| self.the_guarantee_is_met_in_time(&scene, &started, now))
            .and_then(|()| self.room_is_idle_only_for_a_reason(&scene, now));
        if has_changed {
            self.past.push_back((now, scene));
            self.past.drain(..self.past.len().saturating_sub(SHOWN));
        }
        if let Err(fault) = verdict {
            let Crowd { seed, toml, .. } = self.crowd;
            let past: String = self.past.iter().map(|(at, it)| format!("{at}: {it}\n")).collect();
            panic!("seed {seed}, at {now}: {fault}\n{toml}{past}");
        }
    }

    fn equals_take_turns(
        &mut self,
        scene: &Scene,
        started: &[(&ContainerId, &Run)],
    ) -> Result<(), String> {
        let is_fasting =
            |user: &str| scene.used_by(user) == 0 && scene.waiters_of(user).next().is_some();
        self.fasts.retain(|user, _| is_fasting(user));
        // What is taken on a held node is on loan, and not a turn.
        let is_turn = |run: &&Run| run.user != URGENT && scene.nodes[run.node].held == 0;
        let turns: Vec<&Run> = started.iter().map(|&(_, run)| run).filter(is_turn).collect();
        let served: BTreeSet<&String> = turns.iter().map(|run| &run.user).collect();
        self.tally.turns += served.len() as u64;

        for (user, fast) in &mut self.fasts {
            for &other in served.iter().filter(|_| scene.held_for(user) == 0) {
                let taken_on =
                    |node| turns.iter().filter(move |run| run.node == node && run.user == *other);
                let rooms =
                    || (0..scene.nodes.len()).map(|it| taken_on(it).map(|run| run.gpus).sum());
                if scene.waiters_of(user).any(|waiter| waiter.fits_in(rooms())) {
                    let passes = fast.passes.entry(other.clone()).or_default();
                    *passes += 1;
                    self.tally.most_passes = self.tally.most_passes.max(*passes);
                    if *passes > MAX_PASSES {
                        return Err(format!("{other} has passed {user} {passes} times"));
                    }
                }
            }
            if !fast.this_round.iter().any(|id| scene.runs.contains_key(id)) {
                (fast.rounds, fast.this_round) =
                    (fast.rounds + 1, scene.runs.keys().copied().collect());
                self.tally.most_rounds = self.tally.most_rounds.max(fast.rounds);
                if fast.rounds > ROUNDS_EACH * (self.crowd.people + 1) {
                    return Err(format!("{user} has had no turn in {} rounds", fast.rounds));
                }
            }
        }
        for waiter in scene.waiters.iter().filter(|it| it.user != URGENT && is_fasting(&it.user)) {
            let begin =
                || Fast { this_round: scene.runs.keys().copied().collect(), ..Fast::default() };
            self.fasts.entry(waiter.user.clone()).or_insert_with(begin);
        }
        Ok(())
    }

    /// Whether the job's next grant fits in the guarantee, beside what its queue uses and holds for others.
    fn is_owed(&self, scene: &Scene, waiter: &Waiter) -> bool {
        let charged = scene.used_by(URGENT) + scene.held_for(URGENT);
        waiter.user == URGENT
            && charged + waiter.needs().saturating_sub(waiter.held) <= self.crowd.guarantee
    }

    /// A preemption for somebody else that is under way runs its course first, hence the second `KILL_AFTER`.
    fn the_guarantee_is_met_in_time(
        &mut self,
        scene: &Scene,
        started: &[(&ContainerId, &Run)],
        now: Millis,
    ) -> Result<(), String> {
        let mut before = std::mem::take(&mut self.owed_since);
        for (id, _) in started {
            self.tally.guarantees_won += u64::from(before.remove(&id.app()).is_some());
        }
        for waiter in scene.waiters.iter().filter(|_| self.crowd.preempts) {
            if self.is_owed(scene, waiter) {
                let since = before.get(&waiter.app).copied().unwrap_or(now);
                self.owed_since.insert(waiter.app, since);
                self.tally.longest_owed = self.tally.longest_owed.max(now - since);
                if now - since > TIMEOUT + 2 * KILL_AFTER + self.slack {
                    return Err(format!(
                        "{} has been owed its guarantee since {since}",
                        waiter.app
                    ));
                }
            }
        }
        Ok(())
    }

    fn room_is_idle_only_for_a_reason(&mut self, scene: &Scene, now: Millis) -> Result<(), String> {
        let is_idle = scene.nodes.iter().any(|node| node.free > 0) && !scene.waiters.is_empty();
        self.tally.idle_rooms += u64::from(is_idle);
        let is_preempting = scene.runs.values().any(|run| run.is_warned);
        for waiter in scene.waiters.iter().filter(|_| is_idle) {
            let charged = scene.used_by(&waiter.user) + scene.held_for(&waiter.user);
            if charged + waiter.needs().saturating_sub(waiter.held) > self.crowd.user_max {
                continue;
            }
            let ends = waiter.time_limit.map(|limit| now + limit);
            let goes_first = self.crowd.guarantee_goes_first && self.is_owed(scene, waiter);
            let delays_none =
                scene.holds.iter().filter(|hold| hold.app != waiter.app).all(|hold| {
                    goes_first && !hold.queue.ends_with(URGENT)
                        || ends.zip(hold.due).is_some_and(|(ends, due)| ends <= due)
                });
            let kept = |held| if delays_none && !is_preempting { 0 } else { held };
            if waiter.fits_in(scene.nodes.iter().map(|it| it.free.saturating_sub(kept(it.held)))) {
                return Err(format!("room stands idle that {} could have", waiter.app));
            }
        }
        Ok(())
    }
}
