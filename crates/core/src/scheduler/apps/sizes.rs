//! Checks and rounds what is asked for.

use std::borrow::Borrow;

use crate::scheduler::State;
use crate::scheduler::granting::asks::Total;
use crate::{MEMORY, PartitionId, QueueSpec, Rejected, Resources, Scheduler};

/// What stands for "no limit" on YARN's wire, where amounts have been 32 bits wide.
const ANY_SIZE: u64 = i32::MAX as u64;
const MAX_GANG: u32 = 100_000;
const MAX_COUNT: u32 = 10_000_000;

/// Whether these rooms together hold `count` containers.
pub(crate) fn can_hold(
    rooms: impl Iterator<Item: Borrow<Resources>>,
    size: &Resources,
    count: u32,
) -> bool {
    add_up_to(rooms.map(|room| size.times_in(room.borrow())), count)
}

pub(crate) fn add_up_to(mut places: impl Iterator<Item = u64>, count: u32) -> bool {
    let mut left = u64::from(count);
    places.any(|places| {
        left = left.saturating_sub(places);
        left == 0
    })
}

impl Scheduler {
    /// The largest container that would be accepted.
    pub fn max_allocation(&self) -> Resources {
        self.state.max_allocation(None)
    }
}

impl State {
    /// The bounds on one container in one type, each with its name.
    fn bounds(
        &self,
        queue: Option<&QueueSpec>,
        index: usize,
    ) -> impl Iterator<Item = (u64, &'static str)> {
        let configured =
            Some(self.books.settings.max_allocation.get(index)).filter(|&most| most > 0);
        let of_queue =
            queue.and_then(|queue| queue.max_allocation.as_ref()).map(|most| most.get(index));
        // Before any node has come, and while they are coming back, their sizes say nothing.
        let knows_nodes = !self.nodes.largest.is_zero() && !self.is_recovering();
        let largest = knows_nodes.then(|| self.nodes.largest.get(index));
        let bounds = [
            (configured, "the maximum allocation"),
            (of_queue, "the queue's maximum allocation"),
            (largest, "the most that any node has"),
        ];
        bounds.into_iter().filter_map(|(most, name)| Some((most?, name)))
    }

    pub(crate) fn max_allocation(&self, queue: Option<&QueueSpec>) -> Resources {
        let least = |index| {
            self.bounds(queue, index)
                .map(|(most, _)| most)
                .filter(|&most| most <= Resources::LARGEST)
                .min()
        };
        Resources::from_fn(self.books.types.count(), |index| least(index).unwrap_or(ANY_SIZE))
    }

    /// Rounds a size up as the settings say. One that is too large is refused, never shrunk.
    pub(crate) fn round_size(
        &self,
        queue: &QueueSpec,
        size: &Resources,
    ) -> Result<Resources, Rejected> {
        let (types, settings) = (&self.books.types, &self.books.settings);
        self.check_types("resource", size)?;
        let mut rounded = Resources::ZERO;
        for index in 0..types.count() {
            let asked = size.get(index);
            let tightest = self.bounds(Some(queue), index).min_by_key(|&(most, _)| most);
            if let Some((most, bound)) = tightest.filter(|&(most, _)| asked > most) {
                return Err(Rejected::TooLarge {
                    asked: types.describe(size),
                    maximum: types.describe_amount(index, most),
                    bound,
                });
            }
            // A container without memory would fit a node without end.
            let least = settings.min_allocation.get(index).max((index == MEMORY).into());
            let amount = asked.max(least).next_multiple_of(settings.increment.get(index).max(1));
            rounded.set(
                index,
                amount
                    .min(tightest.map_or(u64::MAX, |(most, _)| most))
                    .max((index == MEMORY).into()),
            );
        }
        Ok(rounded)
    }

    pub(crate) fn check_types(
        &self,
        field: &'static str,
        amounts: &Resources,
    ) -> Result<(), Rejected> {
        let types = &self.books.types;
        match amounts
            .iter()
            .find(|&(index, amount)| index >= types.count() || amount > Resources::LARGEST)
        {
            None => Ok(()),
            Some((index, _)) if index >= types.count() => {
                Err(Rejected::invalid(field, "it has a type that is not defined"))
            }
            Some((index, _)) => {
                let most = types.describe_amount(index, Resources::LARGEST);
                Err(Rejected::invalid(field, format!("no amount may be above {most}")))
            }
        }
    }

    /// The partition for an ask's label and its application's, or else for the queue's default one.
    pub(crate) fn partition_for(
        &self,
        queue: &QueueSpec,
        labels: [Option<&str>; 2],
    ) -> Result<PartitionId, Rejected> {
        let named = self.books.settings.label_of(labels);
        let label = named.or(queue.default_label.as_deref()).unwrap_or_default().trim();
        let refuse =
            |cause: String| Rejected::BadLabel { label: label.chars().take(300).collect(), cause };
        let partition = self
            .books
            .partition_of(label)
            .ok_or_else(|| refuse("does not exist in the cluster".into()))?;
        if !queue.may_use_label(label) {
            return Err(refuse(format!("is not one that queue {} may use", queue.name)));
        }
        Ok(partition)
    }

    pub(crate) fn check_total(
        &self,
        queue: &QueueSpec,
        size: &Resources,
        labels: [Option<&str>; 2],
        count: u32,
        gang: bool,
    ) -> Result<Total, Rejected> {
        let size = self.round_size(queue, size)?;
        if gang && count > MAX_GANG {
            return Err(Rejected::OverLimit(format!(
                "a gang may have {MAX_GANG} containers, not {count}"
            )));
        }
        if count > MAX_COUNT {
            return Err(Rejected::OverLimit(format!(
                "an ask may be for {MAX_COUNT} containers, not {count}"
            )));
        }
        if size.times(count.into()).iter().any(|(_, amount)| amount > Resources::LARGEST) {
            return Err(Rejected::invalid(
                "count",
                format!("{count} containers of this size are more than can be counted"),
            ));
        }
        Ok(Total { gang, ..Total::new(size, self.partition_for(queue, labels)?, count) })
    }
}
