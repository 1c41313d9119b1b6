//! Keeps the rankings in step with the books and with the policy's ranks.

use smallvec::SmallVec;

use crate::books::grown_to;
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
    }

    #[cold]
    fn rebuild(&mut self) {
        self.state.disband_groups();
        let borrowers = std::mem::take(&mut self.state.capped_borrowers);
        self.wake_borrowers(borrowers);
        self.state.books.resolve_maximums();
        self.policy.rebuild(&self.state.books);
        self.state.dirty = Default::default();
        self.state.stale = false;
        self.state.holds.loan_review.is_stirred = true;
        let books = &mut self.state.books;
        books
            .queues
            .values_mut()
            .flat_map(|queue| &mut queue.rankings)
            .for_each(|ranking| *ranking = Ranking::default());
        books
            .priority_groups
            .values_mut()
            .for_each(|priority_group| priority_group.rankings.clear());
        books
            .apps
            .values_mut()
            .flat_map(|app| &mut app.rankings)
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

    /// Tells the policy of a change, and moves the application and its queues to their new places.
    #[inline]
    pub(crate) fn changed(&mut self, app: AppKey, partition: PartitionId, change: Change) {
        if !self.state.stale {
            self.policy.observe(&self.state.books, change, &mut self.state.dirty);
            self.rerank(app, partition);
            self.state.wake_leaf(self.state.books.apps[app].queue);
        }
    }

    #[inline]
    pub(crate) fn rerank(&mut self, app: AppKey, partition: PartitionId) {
        self.state.holds.loan_review.is_stirred = true;
        for lane in Lane::both(partition) {
            self.relist(app, lane);
        }
        if !self.state.books.apps[app].grouped.is_empty() {
            self.regroup(app, partition);
        }
    }

    #[inline]
    pub(crate) fn relist(&mut self, app: AppKey, lane: Lane) {
        if !self.state.stale {
            self.relist_in_leaf(app, lane);
            self.relist_path(self.state.books.apps[app].queue, lane);
        }
    }

    #[inline]
    pub(crate) fn relist_path(&mut self, mut queue: QueueId, lane: Lane) {
        while queue != QueueId::ROOT {
            queue = self.relist_in_parent(queue, lane);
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
            lanes.for_each(|lane| self.list_in_leaf(key, lane, None));
        }
    }

    #[inline]
    fn list_in_leaf(&mut self, key: AppKey, lane: Lane, entry: Option<Entry>) {
        let books = &mut self.state.books;
        let app = &mut books.apps[key];
        let ranking = app.rankings.get_mut(lane.index());
        let old = ranking.and_then(|ranking| std::mem::replace(&mut ranking.listed, entry));
        let (leaf, queue_user) = (app.queue, app.queue_user);
        if !books.queues[leaf].shares_by_user {
            return books.queues[leaf].rankings[lane.index()].replace(old, entry);
        }
        grown_to(&mut books.priority_groups[app.priority_group].rankings, lane.index())
            .replace(old, entry);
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

    /// Returns the parent.
    #[inline(always)]
    fn relist_in_parent(&mut self, id: QueueId, lane: Lane) -> QueueId {
        let queue = &self.state.books.queues[id];
        let parent = queue.parent.expect("only the root has none");
        let entry = self.entry(Child::Queue(id), id.0, queue.rankings[lane.index()].mask(), lane);
        let queues = &mut self.state.books.queues;
        let old = std::mem::replace(&mut queues[id].rankings[lane.index()].listed, entry);
        queues[parent].rankings[lane.index()].replace(old, entry);
        parent
    }

    /// Acts on what the policy has marked, and lets groups that may go again back into line.
    #[inline]
    pub(crate) fn follow_policy(&mut self) {
        while let Some(child) = self.state.dirty.reranked.pop() {
            for partition in self.state.books.partitions() {
                match child {
                    Child::App(app) if self.state.books.apps.get(app).is_some() => {
                        self.rerank(app, partition)
                    }
                    Child::Queue(queue) if self.state.books.queues.get(queue).is_some() => {
                        Lane::both(partition).for_each(|lane| self.relist_path(queue, lane));
                    }
                    _ => {}
                }
            }
        }
        self.review_groups();
        while let Some((key, lane)) = self.state.remarked.pop() {
            let ranking =
                self.state.books.apps.get(key).and_then(|app| app.rankings.get(lane.index()));
            if ranking.is_some_and(|ranking| {
                ranking.listed.map(|it| it.mask).unwrap_or_default() != ranking.mask()
            }) {
                self.relist(key, lane);
            }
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
    /// Marks one listing in its application's ranking. The rankings above follow before the next choice.
    #[inline]
    pub(crate) fn mark(&mut self, key: AskKey, listing: usize, mask: Mask) {
        let ask = &mut self.asks[key];
        let old = std::mem::replace(&mut ask.listings[listing].mask, mask);
        if old != mask {
            let entry = |mask: Mask| {
                (!mask.is_empty()).then(|| Entry { position: ask.position(key), mask })
            };
            grown_to(&mut self.books.apps[ask.app].rankings, ask.listings[listing].lane.index())
                .replace(entry(old), entry(mask));
            self.remarked.push((ask.app, ask.listings[listing].lane));
        }
    }
}
