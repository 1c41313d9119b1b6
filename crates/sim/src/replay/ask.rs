//! A master's waiting tasks of one size, and the counts by host and rack that it tells the scheduler.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warpline_core::{AskUpdate, Locality, Location, Millis, Resources};

use crate::layout::Layout;
use crate::trace::Job;

/// MapReduce's priority for its maps. Stages follow one another, so one number serves all.
const PRIORITY: i32 = 20;

#[derive(Default)]
pub(super) struct Task {
    pub(super) duration: Millis,
    pub(super) asked: Millis,
    /// The nodes that hold its input.
    pub(super) nodes: SmallVec<[u32; 4]>,
}

/// Where an ask's tasks may run.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Reach {
    Anywhere,
    /// Best on each task's own nodes.
    Near,
    OnlyRacks(Vec<u32>),
}

/// The tasks that want one host or one rack.
#[derive(Default)]
struct Spot {
    waiting: u32,
    /// The count that the scheduler has. Its choice of node turns only on whether that is zero, so it is
    /// left too high until then.
    told: u32,
    /// The newest is last. Those that were served elsewhere stay listed until they are come across.
    tasks: SmallVec<[u32; 4]>,
    changed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum At {
    Host(u32),
    Rack(u32),
}

pub(super) struct Ask {
    pub(super) size: Resources,
    reach: Reach,
    /// In the order of asking.
    tasks: Vec<Task>,
    /// Apart from the tasks, so that passing over those that were served stays within the processor's cache.
    is_waiting: Vec<bool>,
    oldest: usize,
    waiting: u32,
    spots: FxHashMap<At, Spot>,
    changed: Vec<At>,
    total_changed: bool,
}

impl Ask {
    pub(super) fn new(size: Resources, reach: Reach) -> Self {
        let (tasks, is_waiting, spots, changed) = Default::default();
        Self {
            size,
            reach,
            tasks,
            oldest: 0,
            waiting: 0,
            spots,
            is_waiting,
            changed,
            total_changed: false,
        }
    }

    pub(super) fn waiting(&self) -> u32 {
        self.waiting
    }

    pub(super) fn add(&mut self, task: Task, layout: &Layout) {
        for at in places(&task, layout) {
            let spot = self.spots.entry(at).or_default();
            spot.waiting += 1;
            spot.tasks.push(self.tasks.len() as u32);
            if !std::mem::replace(&mut spot.changed, true) {
                self.changed.push(at);
            }
        }
        self.tasks.push(task);
        self.is_waiting.push(true);
        self.waiting += 1;
        self.total_changed = true;
    }

    /// Gives a container on `host` to the task that it suits best, and says how near to its input that is.
    pub(super) fn serve(
        &mut self,
        host: &str,
        layout: &Layout,
    ) -> Option<(Task, Option<Locality>)> {
        if self.reach != Reach::Near {
            return Some((self.take_oldest()?, None));
        }
        let node = layout.node_numbers[host];
        let landed = [At::Host(node), At::Rack(layout.rack_of_node[node as usize])];
        let (task, locality) = if let Some(task) = self.take_at(landed[0]) {
            (task, Locality::Node)
        } else if let Some(task) = self.take_at(landed[1]) {
            (task, Locality::Rack)
        } else {
            (self.take_oldest()?, Locality::Any)
        };
        if self.waiting == 0 {
            // The scheduler forgets an ask's places along with its last container.
            *self = Self::new(self.size.clone(), Reach::Near);
            return Some((task, Some(locality)));
        }
        for at in places(&task, layout) {
            let spot = self.spots.get_mut(&at).expect("a waiting task is listed at its places");
            spot.waiting -= 1;
            // The scheduler has itself lowered the counts of the place where the container landed.
            spot.told = spot.told.saturating_sub(landed.contains(&at).into());
            if spot.waiting == 0 && spot.told > 0 && !std::mem::replace(&mut spot.changed, true) {
                self.changed.push(at);
            }
        }
        Some((task, Some(locality)))
    }

    fn take_at(&mut self, at: At) -> Option<Task> {
        let spot = self.spots.get_mut(&at).filter(|spot| spot.waiting > 0)?;
        let mut listed = std::iter::from_fn(|| spot.tasks.pop()).map(|task| task as usize);
        let newest = listed.find(|&task| self.is_waiting[task])?;
        Some(self.take(newest))
    }

    fn take_oldest(&mut self) -> Option<Task> {
        self.oldest += self.is_waiting[self.oldest..].iter().position(|&waits| waits)?;
        Some(self.take(self.oldest))
    }

    fn take(&mut self, task: usize) -> Task {
        self.is_waiting[task] = false;
        self.waiting -= 1;
        std::mem::take(&mut self.tasks[task])
    }

    /// Has every count told again, to a scheduler that has begun a new attempt.
    pub(super) fn restate(&mut self) {
        self.total_changed = true;
        self.changed = self.spots.keys().copied().collect();
        self.changed.sort_by_key(|at| match *at {
            At::Host(node) => (0, node),
            At::Rack(rack) => (1, rack),
        });
    }

    /// Appends the counts that the scheduler does not know yet.
    pub(super) fn updates(
        &mut self,
        request_id: i64,
        job: &Job,
        layout: &Layout,
        out: &mut Vec<AskUpdate>,
    ) {
        let update = |location: Location, count: u32| {
            let mut update = AskUpdate::new(PRIORITY, self.size.clone(), count).at(location);
            update.request_id = request_id;
            update
        };
        let rack = |rack: u32| Location::Rack(layout.racks[rack as usize].as_str().into());
        if std::mem::take(&mut self.total_changed) {
            let mut total = update(Location::Anywhere, self.waiting);
            (total.gang, total.time_limit) = (job.gang, job.time_limit);
            total.relax_locality = !matches!(self.reach, Reach::OnlyRacks(_));
            out.push(total);
            if let Reach::OnlyRacks(racks) = &self.reach {
                out.extend(racks.iter().map(|&number| update(rack(number), self.waiting)));
            }
        }
        for at in self.changed.drain(..) {
            let spot = self.spots.get_mut(&at).expect("only listed places change");
            (spot.changed, spot.told) = (false, spot.waiting);
            out.push(match at {
                At::Host(node) => update(
                    Location::Host(layout.nodes[node as usize].name.as_str().into()),
                    spot.waiting,
                ),
                At::Rack(number) => update(rack(number), spot.waiting),
            });
        }
    }
}

/// A task's hosts and their racks, each once.
fn places(task: &Task, layout: &Layout) -> SmallVec<[At; 8]> {
    let mut places = SmallVec::new();
    for &node in &task.nodes {
        for at in [At::Host(node), At::Rack(layout.rack_of_node[node as usize])] {
            if !places.contains(&at) {
                places.push(at);
            }
        }
    }
    places
}
