//! A copy of the whole state, made a slice at a time with other commands in between.
//!
//! The large tables note what changes after it has been copied. The last slice takes that again, and all the rest.

use std::mem::take;

use crate::ask::Ask;
use crate::nodes::Node;
use crate::scheduler::{Live, State};
use crate::slab::LargeSlab;
use crate::{App, AppKey, AskKey, ContainerKey, Millis, NodeKey, Policy, Preemptor, Scheduler};

/// Only one can be under way at a time.
#[derive(Default)]
pub struct CopyDraft {
    tables: Tables,
    entries_left: usize,
}

impl CopyDraft {
    /// Whether changes are outrunning the slices, so that one longer slice has to end it.
    pub fn is_overdue(&self) -> bool {
        self.entries_left == 0
    }
}

#[derive(Default)]
struct Tables {
    apps: LargeSlab<AppKey, App>,
    asks: LargeSlab<AskKey, Ask>,
    containers: LargeSlab<ContainerKey, Live>,
    nodes: LargeSlab<NodeKey, Node>,
}

/// The state as of one moment. It shares nothing with the scheduler that can change.
pub struct StateCopy {
    state: State,
    preemptor: Option<Box<dyn Preemptor>>,
}

impl Tables {
    fn swap_with(&mut self, state: &mut State) {
        std::mem::swap(&mut self.apps, &mut state.books.apps);
        std::mem::swap(&mut self.asks, &mut state.asks);
        std::mem::swap(&mut self.containers, &mut state.containers);
        std::mem::swap(&mut self.nodes, &mut state.nodes.all);
    }
}

impl Scheduler {
    pub fn begin_copy(&mut self) -> CopyDraft {
        let State { books, asks, containers, nodes, .. } = &mut self.state;
        let entries = books.apps.bound() + asks.bound() + containers.bound() + nodes.all.bound();
        let tables = Tables {
            apps: books.apps.begin_copy(),
            asks: asks.begin_copy(),
            containers: containers.begin_copy(),
            nodes: nodes.all.begin_copy(),
        };
        CopyDraft { tables, entries_left: 3 * entries }
    }

    /// Copies about `count` more entries. Returns whether it is time to finish, before any other command.
    pub fn extend_copy(&mut self, draft: &mut CopyDraft, count: usize) -> bool {
        let (State { books, asks, containers, nodes, .. }, copy) =
            (&mut self.state, &mut draft.tables);
        let mut left = count;
        books.apps.extend_copy(&mut copy.apps, &mut left);
        asks.extend_copy(&mut copy.asks, &mut left);
        containers.extend_copy(&mut copy.containers, &mut left);
        nodes.all.extend_copy(&mut copy.nodes, &mut left);
        draft.entries_left = draft.entries_left.saturating_sub(count - left);
        left > 0 || draft.is_overdue()
    }

    pub fn finish_copy(&mut self, now: Millis, mut draft: CopyDraft) -> StateCopy {
        self.advance(now);
        self.settle();
        self.extend_copy(&mut draft, usize::MAX);
        let (mut own, mut copy) = (Tables::default(), take(&mut draft.tables));
        own.swap_with(&mut self.state);
        let mut state = self.state.clone();
        own.apps.finish_copy(&mut copy.apps);
        own.asks.finish_copy(&mut copy.asks);
        own.containers.finish_copy(&mut copy.containers);
        own.nodes.finish_copy(&mut copy.nodes);
        own.swap_with(&mut self.state);
        copy.swap_with(&mut state);
        StateCopy { state, preemptor: self.preemptor.as_ref().and_then(|it| it.duplicate()) }
    }

    /// All at once, for a caller whom nobody waits for.
    pub fn copy(&mut self) -> StateCopy {
        let draft = self.begin_copy();
        self.finish_copy(self.state.now, draft)
    }
}

impl StateCopy {
    /// A scheduler that goes on from there. `policy` is a new one like the original's.
    pub fn resume(self, policy: Box<dyn Policy>) -> Scheduler {
        let Self { mut state, preemptor } = self;
        (state.stale, state.preemption.analysis_is_out, state.charges) = (true, false, None);
        let mut copy =
            Scheduler { preemptor: preemptor.or_else(|| policy.preemptor()), policy, state };
        copy.take_effects(&mut Vec::new());
        copy
    }
}
