//! Refuses work that could not start even if nothing else ran.

use super::sizes::{add_up_to, can_hold};
use crate::blocked::NEVER;
use crate::nodes::Node;
use crate::scheduler::State;
use crate::tags::{Ration, TagOwner};
use crate::{
    AppId, AppKey, AppSpec, PartitionId, QueueId, QueueSpec, Rejected, Resources, Setting,
};

fn never(cause: String) -> Rejected {
    Rejected::OverLimit(format!("{NEVER}: {cause}"))
}

impl State {
    /// For a job in the leaf that `missing` would add below `anchor`. Others wait with the same reason, as they do on YARN.
    pub(crate) fn check_job_can_start(
        &self,
        spec: &AppSpec,
        anchor: QueueId,
        missing: &[QueueSpec],
    ) -> Result<(), Rejected> {
        let Some((size, count)) = spec.kind.first_need() else { return Ok(()) };
        let leaf = missing.last().unwrap_or(&self.books.queues[anchor].spec);
        let partition = self.partition_for(leaf, [None, spec.label.as_deref()])?;
        let mut path = self.specs_down_to(anchor);
        path.extend(missing);
        self.check_maximums_allow(&path, 0, partition, &size.times(count.into()))?;

        self.check_cap_allows(&spec.user.name, &size.times(count.into()))?;

        let limits = || self.on_offer(partition).map(|node| &node.limit);
        if count > 1 && self.knows_nodes(partition) && !can_hold(limits(), size, count) {
            let room_for: u64 = limits().map(|limit| size.times_in(limit)).sum();
            return Err(never(format!(
                "the gang needs {count} containers of {} at once, and all nodes together hold {room_for}",
                self.books.types.describe(size)
            )));
        }
        self.check_terms_allow(spec, partition, size, count)
    }

    fn check_terms_allow(
        &self,
        spec: &AppSpec,
        partition: PartitionId,
        size: &Resources,
        count: u32,
    ) -> Result<(), Rejected> {
        let terms = spec.kind.terms();
        let Some(constraint) = terms.constraint.as_ref().filter(|_| self.knows_nodes(partition))
        else {
            return Ok(());
        };
        let borrows = |it: PartitionId| {
            count == 1
                && partition == PartitionId::DEFAULT
                && self.books.partitions[it.index()].lends()
        };
        let places = || {
            let owner = TagOwner { id: AppId::default(), app_tags: &[] };
            let mut ration = Ration::new(Some(&terms), owner, None);
            let partitions = self.books.partitions().filter(|&it| it == partition || borrows(it));
            let nodes = partitions.flat_map(|it| self.on_offer(it));
            nodes.map(move |node| ration.take(node, size.times_in(&node.limit)))
        };
        if add_up_to(places(), count) {
            return Ok(());
        }
        let size = self.books.types.describe(size);
        Err(never(match places().sum::<u64>() {
            0 => format!(
                "no node that is large enough for {size} meets its constraint: {constraint}"
            ),
            room_for => format!(
                "the gang needs {count} containers of {size} at once, and its constraint leaves room for {room_for}: {constraint}"
            ),
        }))
    }

    /// For a move, which enters the last `entered` queues on the way down to `target`.
    pub(crate) fn check_app_can_go_on(
        &self,
        key: AppKey,
        target: QueueId,
        entered: usize,
    ) -> Result<(), Rejected> {
        let path = self.specs_down_to(target);
        let asks = self.books.apps[key].asks.values().map(|&ask| &self.asks[ask]);
        asks.filter(|ask| ask.count > 0).try_for_each(|ask| {
            let need = ask.size.times(ask.unit().into());
            self.check_maximums_allow(&path, path.len() - entered, ask.partition, &need)
        })
    }

    fn specs_down_to(&self, id: QueueId) -> Vec<&QueueSpec> {
        let mut path: Vec<_> = self.books.path(id).map(|id| &*self.books.queues[id].spec).collect();
        path.reverse();
        path
    }

    /// A percentage is taken of the nodes that may come back too, so that an outage refuses nothing.
    fn check_maximums_allow(
        &self,
        path: &[&QueueSpec],
        from: usize,
        partition: PartitionId,
        need: &Resources,
    ) -> Result<(), Rejected> {
        let (books, label) = (&self.books, self.books.label(partition));
        let counted = books.settings.counted(need);
        let first_too_low = |total: &Resources| {
            counted.iter().find_map(|(index, amount)| {
                let whole = total.get(index) as f64;
                let mut above = Resources::UNLIMITED as f64;
                path.iter().enumerate().find_map(|(depth, queue)| {
                    let quota = &queue.quota_for(label)?.max;
                    above = above.min(quota.resolve(index, whole, above.min(whole))?);
                    let most = (above * (1.0 + 1e-14)) as u64;
                    (depth >= from && amount > most).then_some((depth, index, most))
                })
            })
        };
        if first_too_low(books.total(partition)).is_none() {
            return Ok(());
        }
        let total = match self.knows_nodes(partition) {
            true => self.on_offer(partition).fold(Resources::ZERO, |sum, it| &sum + &it.capacity),
            false => Resources::unlimited(books.types.count()),
        };
        let Some((depth, index, most)) = first_too_low(&total) else { return Ok(()) };
        let name: Vec<&str> = path[..=depth].iter().map(|queue| queue.name.as_str()).collect();
        let [asked, most] =
            [need.get(index), most].map(|it| books.types.describe_amount(index, it));
        Err(never(format!(
            "it needs {asked} at once, and queue {} has a maximum of {most} (set by {})",
            name.join("."),
            Setting::QueueMax.key(books.settings.dialect)
        )))
    }

    /// Only an amount refuses, since a percentage grows with the cluster.
    fn check_cap_allows(&self, user: &str, need: &Resources) -> Result<(), Rejected> {
        let (settings, types) = (&self.books.settings, &self.books.types);
        let cap = settings.cap_of(user, types.count(), &Resources::unlimited(types.count()));
        let Some((cap, setting)) = cap else { return Ok(()) };
        let Some(index) = settings.counted(need).first_above(&cap) else { return Ok(()) };
        let [asked, most] = [need, &cap].map(|it| types.describe_amount(index, it.get(index)));
        let key = setting.key(settings.dialect);
        Err(never(format!(
            "it needs {asked} at once, and its user has a maximum of {most} (set by {key})"
        )))
    }

    /// Before any node has come, and while they are coming back, their sizes say nothing.
    fn knows_nodes(&self, partition: PartitionId) -> bool {
        self.books.partitions[partition.index()].usable_nodes > 0
            && !self.is_recovering()
            && !self.expects_nodes()
    }

    fn on_offer(&self, partition: PartitionId) -> impl Iterator<Item = &Node> {
        let nodes = self.nodes.all.iter().map(|(_, node)| node);
        nodes.filter(move |node| node.partition == partition && node.size_on_offer().is_some())
    }
}
