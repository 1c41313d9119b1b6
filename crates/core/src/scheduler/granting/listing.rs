//! Keeps the rankings in step with the books and with the policy's ranks.

use smallvec::SmallVec;

use super::read_ahead::OF_APP;
use crate::by_index::ByIndex;
use crate::need::Supply;
use crate::ranking::{Entry, Lane, Mask, Position, Ranking};
use crate::{
    AppKey, AskKey, Books, Change, Child, PartitionId, PriorityGroupKey, QueueId, Scheduler,
};

impl Scheduler {
    /// Brings the policy and the rankings up to date after a change to queues, settings or totals.
    #[inline]
    pub(crate) fn settle(&mut self) {
        self.follow_releases();
        if self.state.stale {
            self.rebuild();
        }
        self.follow_marks();
    }

    #[cold]
    fn rebuild(&mut self) {
        self.state.disband_groups();
        while let Some(queue) = self.state.waiting.deferred.next_queue() {
            self.state.take_back_offers(queue);
        }
        let borrowers = std::mem::take(&mut self.state.capped_borrowers);
        self.wake_borrowers(borrowers);
        self.state.books.resolve_maximums();
        self.policy.rebuild(&self.state.books);
        self.state.dirty = Default::default();
        self.state.stale = false;
        self.state.holds.loan_review.is_stirred = true;
        self.state.holds.reconsider_oversized(None);
        let books = &mut self.state.books;
        books
            .queues
            .values_mut()
            .flat_map(|queue| queue.rankings.iter_mut())
            .for_each(|ranking| *ranking = Ranking::default());
        books
            .priority_groups
            .values_mut()
            .for_each(|priority_group| priority_group.rankings = ByIndex::default());
        books
            .apps
            .values_mut()
            .flat_map(|app| app.rankings.iter_mut())
            .for_each(|ranking| ranking.listed = None);
        let (apps, queues) = (books.apps.keys(), books.top_down());
        for &id in &queues {
            books.queues[id].shares_by_user =
                books.queues[id].is_leaf && self.policy.shares_by_user(books, id);
        }
        for lane in Lane::all(books.partitions.len()) {
            for &app in &apps {
                self.relist_in_leaf(app, lane);
            }
            for &queue in queues.iter().rev().filter(|&&queue| queue != QueueId::ROOT) {
                self.relist_in_parent(queue, lane);
            }
        }
    }

    /// Tells the policy of a change, and notes that the application and its queues must move.
    #[inline]
    pub(crate) fn changed(&mut self, app: AppKey, partition: PartitionId, change: Change) {
        if !self.state.stale {
            self.policy.observe(&self.state.books, change, &mut self.state.dirty);
            self.state.rerank(app, partition);
            self.state.wake_leaf(self.state.books.apps[app].queue);
        }
    }

    /// Makes the rankings show the ranks and marks that have changed. Whatever reads them must come after this.
    #[inline]
    pub(crate) fn follow_marks(&mut self) {
        if self.state.stale {
            return;
        }
        while let Some((key, partition)) = self.state.unranked.pop() {
            if self.state.books.apps.get(key).is_some() {
                self.move_in_rankings(key, partition);
            }
        }
        while let Some((key, lane)) = self.state.remarked.pop() {
            let ranking =
                self.state.books.apps.get(key).and_then(|app| app.rankings.get(lane.index()));
            if ranking
                .is_some_and(|it| it.listed.map(|it| it.mask).unwrap_or_default() != it.mask())
            {
                self.pass_marks_up(key, lane);
            }
        }
    }

    #[inline]
    fn move_in_rankings(&mut self, key: AppKey, partition: PartitionId) {
        let app = &mut self.state.books.apps[key];
        app.unranked = None;
        let (leaf, has_grouped) = (app.queue, !app.grouped.is_empty());
        for lane in Lane::both(partition) {
            self.relist_in_leaf(key, lane);
            self.relist_path(leaf, lane);
        }
        if has_grouped {
            self.regroup(key, partition);
        }
    }

    /// No usage has changed, so the first queue that stands as it did hides the change from those above it.
    fn pass_marks_up(&mut self, key: AppKey, lane: Lane) {
        self.relist_in_leaf(key, lane);
        let (mut queue, mut has_changed) = (self.state.books.apps[key].queue, true);
        while has_changed && queue != QueueId::ROOT {
            (queue, has_changed) = self.relist_in_parent(queue, lane);
        }
    }

    #[inline]
    pub(crate) fn relist_path(&mut self, mut queue: QueueId, lane: Lane) {
        while queue != QueueId::ROOT {
            (queue, _) = self.relist_in_parent(queue, lane);
        }
    }

    #[inline]
    fn entry(&self, child: Child, key: u32, mask: Mask, lane: Lane) -> Option<Entry> {
        let rank = || self.policy.rank(&self.state.books, child, lane.partition());
        (!mask.is_empty()).then(|| Entry { position: Position::new(rank(), key), mask })
    }

    #[inline]
    fn relist_in_leaf(&mut self, key: AppKey, lane: Lane) {
        let ranking = self.state.books.apps[key].rankings.get(lane.index());
        let entry =
            ranking.and_then(|ranking| self.entry(Child::App(key), key.0, ranking.mask(), lane));
        self.list_in_leaf(key, lane, entry);
    }

    /// Takes an application out of every ranking, until it is ranked again.
    pub(crate) fn delist(&mut self, key: AppKey) {
        if !self.state.stale {
            let lanes = Lane::all(self.state.books.partitions.len());
            for lane in lanes {
                self.list_in_leaf(key, lane, None);
                self.relist_path(self.state.books.apps[key].queue, lane);
            }
        }
    }

    #[inline]
    fn list_in_leaf(&mut self, key: AppKey, lane: Lane, entry: Option<Entry>) {
        self.state.effort.ranks += 1;
        let books = &mut self.state.books;
        let app = &mut books.apps[key];
        let ranking = app.rankings.get_mut(lane.index());
        let old = ranking.and_then(|ranking| std::mem::replace(&mut ranking.listed, entry));
        let (leaf, queue_user) = (app.queue, app.queue_user);
        if !books.queues[leaf].shares_by_user {
            return books.queues[leaf].rankings[lane.index()].replace(old, entry);
        }
        books.priority_groups[app.priority_group]
            .rankings
            .grown_to(lane.index())
            .replace(old, entry);
        self.state.effort.ranks += 1;
        let rank = self.policy.rank_user(books, queue_user, lane.partition());
        for &key in &books.queue_users[queue_user].priority_groups {
            let priority_group = &mut books.priority_groups[key];
            let position = Position::new(rank.of_priority(priority_group.priority), key.0);
            let Some(ranking) = priority_group.rankings.get_mut(lane.index()) else { continue };
            let entry =
                Some(Entry { position, mask: ranking.mask() }).filter(|it| !it.mask.is_empty());
            let old = std::mem::replace(&mut ranking.listed, entry);
            books.queues[leaf].rankings[lane.index()].replace(old, entry);
        }
    }

    /// Returns the parent, and whether its ranking has changed.
    #[inline(always)]
    fn relist_in_parent(&mut self, id: QueueId, lane: Lane) -> (QueueId, bool) {
        self.state.effort.ranks += 1;
        let queue = &self.state.books.queues[id];
        let parent = queue.parent.expect("only the root has none");
        let entry = self.entry(Child::Queue(id), id.0, queue.rankings[lane.index()].mask(), lane);
        let queues = &mut self.state.books.queues;
        let old = std::mem::replace(&mut queues[id].rankings[lane.index()].listed, entry);
        queues[parent].rankings[lane.index()].replace(old, entry);
        let shapes = |entry: Option<Entry>| entry.map_or(0, |it| it.mask.room);
        if shapes(old) & !shapes(entry) != 0 {
            self.state.take_back_offers(id);
        }
        (parent, old != entry)
    }

    /// Acts on what the policy has marked, and lets groups that may go again back into line.
    #[inline]
    pub(crate) fn follow_policy(&mut self) {
        while let Some(child) = self.state.dirty.reranked.pop() {
            for partition in self.state.books.partitions() {
                match child {
                    Child::App(app) if self.state.books.apps.get(app).is_some() => {
                        self.state.rerank(app, partition)
                    }
                    Child::Queue(queue) if self.state.books.queues.get(queue).is_some() => {
                        Lane::both(partition).for_each(|lane| self.relist_path(queue, lane));
                    }
                    _ => {}
                }
            }
        }
        self.follow_marks();
        if self.review_groups() {
            self.follow_marks();
        }
    }

    /// The first ask at or below `from` whose marks meet the filter.
    #[inline]
    pub(crate) fn first_ask(&self, from: QueueId, lane: Lane, mut filter: Mask) -> Option<AskKey> {
        let books = &self.state.books;
        let mut queue = &books.queues[from];
        loop {
            let ranking = &queue.rankings[lane.index()];
            filter = filter.without(ranking.at_max);
            let mut child = ranking.first(filter)?.position.key();
            if queue.shares_by_user {
                let app = books.priority_groups[PriorityGroupKey(child)].rankings[lane.index()]
                    .first(filter);
                child = app
                    .expect("a priority group's mark is the union of its applications'")
                    .position
                    .key();
            }
            if queue.is_leaf {
                books.apps.prefetch(AppKey(child), OF_APP);
                let ask = books.apps[AppKey(child)].rankings[lane.index()].first(filter);
                return Some(AskKey(
                    ask.expect("an application's mark is the union of its asks'").position.key(),
                ));
            }
            queue = &books.queues[QueueId(child)];
        }
    }
}

impl Books {
    /// Adds at most `most` asks from the front of the rankings below `from`, whose own maximum is not minded. The children
    /// share that number, so that one long ranking does not hide the others.
    pub(crate) fn front(
        &self,
        from: QueueId,
        lane: Lane,
        filter: Mask,
        most: usize,
        into: &mut Vec<AskKey>,
    ) {
        let queue = &self.queues[from];
        let of_app = |key: u32, most: usize, into: &mut Vec<AskKey>| {
            into.extend(
                self.apps[AppKey(key)].rankings[lane.index()]
                    .meeting(filter)
                    .take(most)
                    .map(AskKey),
            );
        };
        share_out(&queue.rankings[lane.index()], filter, most, into, |child, most, into| {
            if queue.shares_by_user {
                let ranking = &self.priority_groups[PriorityGroupKey(child)].rankings[lane.index()];
                share_out(ranking, filter, most, into, of_app);
            } else if queue.is_leaf {
                of_app(child, most, into);
            } else {
                let at_max = self.queues[QueueId(child)].rankings[lane.index()].at_max;
                self.front(QueueId(child), lane, filter.without(at_max), most, into);
            }
        });
    }

    /// Goes in order over the asks below `from` that wait for any room and may fit, until `visit` says that it has
    /// enough, and returns whether it did. With `in_each_leaf`, that ends only the search of one leaf.
    pub(crate) fn visit_suited(
        &self,
        from: QueueId,
        lane: Lane,
        supply: &Supply,
        in_each_leaf: bool,
        visit: &mut impl FnMut(AskKey) -> bool,
    ) -> bool {
        let queue = &self.queues[from];
        let mut children = queue.rankings[lane.index()].suited_by(supply);
        if !queue.is_leaf {
            return children
                .any(|it| self.visit_suited(QueueId(it), lane, supply, in_each_leaf, visit));
        }
        let mut in_app = |key| {
            self.apps[AppKey(key)].rankings[lane.index()]
                .suited_by(supply)
                .any(|ask| visit(AskKey(ask)))
        };
        let has_enough = children.any(|child| match queue.shares_by_user {
            true => self.priority_groups[PriorityGroupKey(child)].rankings[lane.index()]
                .suited_by(supply)
                .any(&mut in_app),
            false => in_app(child),
        });
        has_enough && !in_each_leaf
    }
}

fn share_out(
    ranking: &Ranking,
    filter: Mask,
    most: usize,
    into: &mut Vec<AskKey>,
    visit: impl Fn(u32, usize, &mut Vec<AskKey>),
) {
    if filter.is_empty() {
        return;
    }
    let children: SmallVec<[u32; 32]> = ranking.meeting(filter).take(most).collect();
    let end = into.len() + most;
    for (done, &child) in children.iter().enumerate() {
        visit(child, (end - into.len()).div_ceil(children.len() - done), into);
    }
}

impl crate::scheduler::State {
    /// Has an application, its user and its queues ranked again: once, however much changes before the next choice.
    #[inline]
    pub(crate) fn rerank(&mut self, app: AppKey, partition: PartitionId) {
        self.holds.loan_review.is_stirred = true;
        if self.books.apps[app].unranked.replace(partition) != Some(partition) {
            self.unranked.push((app, partition));
        }
    }

    /// Marks one listing in its application's ranking. The rankings above follow before the next choice.
    #[inline]
    pub(crate) fn mark(&mut self, key: AskKey, listing: usize, mask: Mask) {
        let ask = &mut self.asks[key];
        let old = std::mem::replace(&mut ask.listings[listing].mask, mask);
        if old != mask {
            let entry = |mask: Mask| {
                (!mask.is_empty()).then(|| Entry { position: ask.position(key), mask })
            };
            self.books.apps[ask.app]
                .rankings
                .grown_to(ask.listings[listing].lane.index())
                .replace(entry(old), entry(mask));
            self.remarked.push((ask.app, ask.listings[listing].lane));
        }
    }
}
