//! The arithmetic of taking room. Planning, warning and killing all use it, each on the figures of its own moment.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Bound, ContainerId, NodeKey, Resources, Scope};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Account {
    Node(NodeKey),
    Scope(Scope),
}

/// What an account may not exceed.
#[derive(Clone, Debug)]
pub(super) struct Cap {
    pub(super) account: Account,
    pub(super) limit: Resources,
}

/// An application that may lose containers.
#[derive(Debug)]
pub(super) struct Loser {
    /// The application, its user, and its queues from the leaf up.
    pub(super) scopes: Vec<Scope>,
    pub(super) floors: Vec<Bound>,
}

#[derive(Clone, Debug)]
pub(super) struct Victim {
    pub(super) container: ContainerId,
    pub(super) node: NodeKey,
    pub(super) size: Resources,
    pub(super) is_master: bool,
    pub(super) loser: Arc<Loser>,
}

impl Victim {
    fn counts_in(&self, account: Account) -> bool {
        match account {
            Account::Node(node) => node == self.node,
            Account::Scope(scope) => self.loser.scopes.contains(&scope),
        }
    }
}

/// Balances as they would be after some containers have gone and others have come. `opening` gives them as they are.
pub(super) struct Ledger<F> {
    opening: F,
    changed: FxHashMap<Account, Resources>,
}

impl<F: Fn(Account) -> Resources> Ledger<F> {
    pub(super) fn new(opening: F) -> Self {
        Self { opening, changed: FxHashMap::default() }
    }

    pub(super) fn balance(&self, account: Account) -> Resources {
        self.changed.get(&account).cloned().unwrap_or_else(|| (self.opening)(account))
    }

    pub(super) fn charge(&mut self, node: NodeKey, scopes: &[Scope], size: &Resources) {
        self.change(node, scopes, |balance| *balance += size);
    }

    pub(super) fn refund(&mut self, node: NodeKey, scopes: &[Scope], size: &Resources) {
        self.change(node, scopes, |balance| *balance -= size);
    }

    fn change(&mut self, node: NodeKey, scopes: &[Scope], change: impl Fn(&mut Resources)) {
        for account in
            scopes.iter().map(|&scope| Account::Scope(scope)).chain([Account::Node(node)])
        {
            change(self.changed.entry(account).or_insert_with(|| (self.opening)(account)));
        }
    }

    pub(super) fn take(&mut self, victim: &Victim) {
        self.refund(victim.node, &victim.loser.scopes, &victim.size);
    }

    pub(super) fn give_back(&mut self, victim: &Victim) {
        self.charge(victim.node, &victim.loser.scopes, &victim.size);
    }

    pub(super) fn has_reached_any(&self, targets: &[Bound], gain: &Resources) -> bool {
        targets.iter().any(|target| target.stops(&self.balance(Account::Scope(target.scope)), gain))
    }

    pub(super) fn fits(&self, size: &Resources, caps: &[Cap]) -> bool {
        caps.iter()
            .all(|cap| size.first_over_limit(&self.balance(cap.account), &cap.limit).is_none())
    }

    /// A master takes its application with it, so it goes only once it is all that is left.
    pub(super) fn may_take(&self, victim: &Victim) -> bool {
        let (Loser { scopes, floors }, loss) = (&*victim.loser, &victim.size);
        let charged = |scope| self.balance(Account::Scope(scope));
        !floors.iter().any(|floor| floor.protects(&charged(floor.scope), loss))
            && (!victim.is_master || charged(scopes[0]).fits_in(loss))
    }

    fn would_help(&self, victim: &Victim, size: &Resources, caps: &[Cap]) -> bool {
        caps.iter().filter(|cap| victim.counts_in(cap.account)).any(|cap| {
            let balance = self.balance(cap.account);
            size.iter().any(|(index, amount)| {
                victim.size.get(index) > 0 && amount + balance.get(index) > cap.limit.get(index)
            })
        })
    }

    /// Takes candidates, in order, until `size` fits under every cap, and keeps only those that this needs.
    /// If they are not enough, it takes none.
    pub(super) fn make_room(
        &mut self,
        size: &Resources,
        caps: &[Cap],
        mut candidates: impl Iterator<Item = Victim>,
    ) -> Option<Vec<Victim>> {
        let mut taken = Vec::new();
        while !self.fits(size, caps) {
            let next = candidates
                .find(|victim| self.would_help(victim, size, caps) && self.may_take(victim));
            let Some(victim) = next else {
                taken.iter().for_each(|victim| self.give_back(victim));
                return None;
            };
            self.take(&victim);
            taken.push(victim);
        }
        // A large victim that came late can make earlier ones needless.
        for at in (0..taken.len().saturating_sub(1)).rev() {
            let app = taken[at].loser.scopes[0];
            if taken[at + 1..].iter().any(|later| later.is_master && later.loser.scopes[0] == app) {
                continue;
            }
            self.give_back(&taken[at]);
            if self.fits(size, caps) {
                taken.remove(at);
            } else {
                self.take(&taken[at]);
            }
        }
        Some(taken)
    }
}
