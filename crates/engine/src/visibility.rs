//! What a caller is shown of other people's applications.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use warpline_core::{
    Acl, AppId, AppKind, AppRecord, AppState, AppView, AttemptState, PreemptionRecord, User,
};

use crate::error::Result;
use crate::state::State;
use crate::{AppDetail, ClusterSnapshot, Engine, LaunchSpec, Principal, Proof, history};

/// One application as a caller may know it.
pub struct Seen {
    /// In outline, unless they may look into it.
    pub app: AppDetail,
    pub may_view: bool,
    /// Whether their listings have it.
    pub is_listed: bool,
}

/// A snapshot, and which of its applications one caller may look into.
pub struct Viewer {
    pub snapshot: Arc<ClusterSnapshot>,
    sight: Sight,
    private_listings: bool,
}

enum Sight {
    All,
    Nothing,
    /// Their own, those in the queues that they administer, and those whose own lists name them.
    Some {
        user: User,
        queues: HashSet<Arc<str>>,
        named_by: HashSet<AppId>,
        engine: Engine,
    },
}

impl Engine {
    /// Whether `by` may look into every application or into none, if it is the same for all.
    fn sees_all(&self, by: &Principal) -> Option<bool> {
        let settings = &self.config().cluster.settings;
        let managers = settings.admin_acl.as_ref();
        if !settings.acls_enabled || managers.is_some_and(|acl| acl.everybody) {
            Some(true)
        } else if by.proof == Proof::Doubtful {
            Some(false)
        } else {
            (by.admin || managers.is_some_and(|acl| acl.allows(&by.user))).then_some(true)
        }
    }

    /// Whether `by` is kept from what others do.
    pub fn lists_privately(&self, by: &Principal) -> bool {
        self.config().server.private_listings && self.sees_all(by) != Some(true)
    }

    /// The one user whose figures `by` is shown, unless they are shown everybody's.
    pub fn only_user_shown(&self, by: &Principal) -> Option<String> {
        let own = || if by.proof == Proof::Doubtful { String::new() } else { by.user.name.clone() };
        self.lists_privately(by).then(own)
    }

    pub async fn see(&self, by: &Principal, id: AppId) -> Result<Seen> {
        let mut app = self.app(id).await?;
        let may_view = match self.sees_all(by) {
            Some(all) => all,
            None if app.view.record.spec.user.name == by.user.name => true,
            None => self.access(id, by.user.clone()).await?.view,
        };
        if !may_view {
            app = AppDetail { view: outline(&app.view), launch: Arc::default() };
        }
        if app.view.record.state == AppState::Accepted {
            self.foresee(&mut app.view, Self::BRIEF_PATIENCE).await;
        }
        Ok(Seen { app, may_view, is_listed: may_view || !self.lists_privately(by) })
    }

    /// Takes one look at the scheduler beside the snapshot, however many applications there are.
    pub async fn viewer(&self, by: &Principal) -> Result<Viewer> {
        let snapshot = self.snapshot().await?;
        let sight = match self.sees_all(by) {
            Some(true) => Sight::All,
            Some(false) => Sight::Nothing,
            None => self.sight_of(by.user.clone(), &snapshot).await?,
        };
        Ok(Viewer { snapshot, sight, private_listings: self.config().server.private_listings })
    }

    async fn sight_of(&self, user: User, snapshot: &ClusterSnapshot) -> Result<Sight> {
        let leaves = snapshot.queues.iter().filter(|queue| queue.is_leaf);
        let mut queues: HashSet<_> = leaves.map(|queue| Arc::clone(&queue.name)).collect();
        let records = snapshot.all_apps().map(|app| &app.record);
        let others = records.filter(|app| can_have_lists(app) && app.spec.user.name != user.name);
        let (others, asking): (Vec<AppId>, _) = (others.map(|app| app.id).collect(), user.clone());
        let look = move |state: &mut State| {
            queues.retain(|name| state.scheduler.queue_rights(name, &asking).is_ok_and(|it| it.1));
            let launch = |id| match state.apps.get(&id) {
                Some(live) => Some((id, Arc::clone(&live.launch))),
                None => Some((id, Arc::clone(&state.recent.get(id)?.launch))),
            };
            Ok((queues, Vec::from_iter(others.into_iter().filter_map(launch))))
        };
        let (queues, launches) = self.shared.read(look).await?;
        let naming = launches.into_iter().filter(|(_, launch)| names(launch, &user));
        let named_by = naming.map(|(id, _)| id).collect();
        Ok(Sight::Some { user, queues, named_by, engine: self.clone() })
    }
}

impl Viewer {
    /// Reads the disk for an application that has ended and is not in the snapshot.
    pub fn may_view(&self, app: &AppRecord) -> bool {
        match &self.sight {
            Sight::All => true,
            Sight::Nothing => false,
            Sight::Some { user, queues, named_by, engine } => {
                let is_named_on_disk = || {
                    let stored = history::find(&engine.shared, app.id).ok().flatten();
                    stored.is_some_and(|stored| names(&stored.launch, user))
                };
                app.spec.user.name == user.name
                    || queues.contains(&app.queue)
                    || named_by.contains(&app.id)
                    || (can_have_lists(app) && self.find(app.id).is_none() && is_named_on_disk())
            }
        }
    }

    pub fn lists(&self, app: &AppRecord) -> bool {
        !self.private_listings || self.may_view(app)
    }

    /// The live and the lately ended applications that are listed, in id order.
    pub fn apps(&self) -> impl Iterator<Item = &AppView> {
        self.snapshot.all_apps().filter(|app| self.lists(&app.record))
    }

    /// The latest preemptions from or for a listed application, oldest first.
    pub fn preemptions(&self) -> impl DoubleEndedIterator<Item = &PreemptionRecord> {
        let is_open = !self.private_listings || matches!(self.sight, Sight::All);
        let is_listed = |id| self.find(id).is_some_and(|app| self.lists(&app.record));
        let records = self.snapshot.preemptions.iter().map(|record| &**record);
        records.filter(move |it| is_open || is_listed(it.container.app()) || is_listed(it.for_app))
    }

    /// The application, or its outline.
    pub fn shown<'a>(&self, app: &'a AppView) -> Cow<'a, AppView> {
        if self.may_view(&app.record) { Cow::Borrowed(app) } else { Cow::Owned(outline(app)) }
    }

    fn find(&self, id: AppId) -> Option<&AppView> {
        let ended = &self.snapshot.ended;
        let at = ended.binary_search_by_key(&id, |app| app.record.id);
        at.ok().map(|at| &ended[at]).or_else(|| self.snapshot.app(id))
    }
}

/// Only YARN's submissions bring access lists of their own.
fn can_have_lists(app: &AppRecord) -> bool {
    !matches!(app.spec.kind, AppKind::Job(_))
}

fn names(launch: &LaunchSpec, user: &User) -> bool {
    allows(&launch.view_acl, user) || allows(&launch.modify_acl, user)
}

/// Whether one of an application's own lists has the user.
pub(crate) fn allows(list: &Option<String>, user: &User) -> bool {
    list.as_ref().is_some_and(|list| Acl::from_hadoop(list).allows(user))
}

/// What anybody may know: how it ended, but nothing that a command, a master, a node or a user wrote.
fn outline(app: &AppView) -> AppView {
    let mut record = AppRecord::clone(&app.record);
    let mut is_masters_word = false;
    for attempt in &mut record.attempts {
        is_masters_word = matches!(attempt.state, AttemptState::Finishing | AttemptState::Finished);
        attempt.diagnostics = own_words(&attempt.diagnostics, is_masters_word).into();
        attempt.registration = None;
        attempt.master.iter_mut().for_each(|master| master.exit = None);
    }
    record.diagnostics = own_words(&record.diagnostics, is_masters_word).into();
    let mut app = app.clone();
    app.record = Arc::new(record);
    app
}

/// Our diagnostics put whatever they quote after a colon and a space.
fn own_words(diagnostics: &str, is_masters_word: bool) -> &str {
    if is_masters_word { "" } else { diagnostics.split(": ").next().unwrap_or_default() }
}
