//! What a caller is shown of other people's applications.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use warpline_core::{AppId, AppKind, AppRecord, AppState, AppView, AttemptState, PreemptionRecord};

use crate::access::Right;
use crate::{AppDetail, BRIEF_PATIENCE, Caller, ClusterSnapshot, Proof, Result};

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
    /// Their own, those whose own lists name them, and those in the queues that they administer.
    Some {
        caller: Caller,
        queues: HashSet<Arc<str>>,
    },
}

impl Caller {
    /// Whether they may look into every application or into none, if it is the same for all.
    fn sees_all(&self) -> Option<bool> {
        let settings = &self.config().cluster.settings;
        match self.proof {
            Proof::Doubtful => Some(
                !settings.acls_enabled
                    || settings.admin_acl.as_ref().is_some_and(|acl| acl.everybody),
            ),
            _ => self.manages_all().then_some(true),
        }
    }

    /// Whether they are kept from what others do.
    pub fn lists_privately(&self) -> bool {
        self.config().server.private_listings && self.sees_all() != Some(true)
    }

    /// The one user whose figures they are shown, unless they are shown everybody's.
    pub fn only_user_shown(&self) -> Option<String> {
        let own =
            || if self.proof == Proof::Doubtful { String::new() } else { self.user.name.clone() };
        self.lists_privately().then(own)
    }

    /// An application, or its outline. YARN tells that much to whoever has the id.
    pub async fn see(&self, id: AppId) -> Result<Seen> {
        let mut app = self.app(id).await?;
        let may_view = match self.sees_all() {
            Some(all) => all,
            None => self.has_right(&app, Right::View).await?,
        };
        if !may_view {
            app = AppDetail { view: outline(&app.view), launch: Arc::default() };
        } else if let Some(note) = self.app_tokens().and_then(|tokens| tokens.note(id)) {
            let record = Arc::make_mut(&mut app.view.record);
            record.diagnostics = format!("{} {note}", record.diagnostics).trim_start().into();
        }
        if app.view.record.state == AppState::Accepted {
            self.foresee(&mut app.view, BRIEF_PATIENCE).await;
        }
        Ok(Seen { app, may_view, is_listed: may_view || !self.lists_privately() })
    }

    /// The same, but only if their listings have it.
    pub async fn listed_app(&self, id: AppId) -> Result<AppDetail> {
        let Seen { app, is_listed, .. } = self.see(id).await?;
        if is_listed { Ok(app) } else { Err(self.denied(format!("look into {id}"))) }
    }

    /// An application that they may look into.
    pub async fn viewable_app(&self, id: AppId) -> Result<AppView> {
        let Seen { app, may_view, .. } = self.see(id).await?;
        if may_view { Ok(app.view) } else { Err(self.denied(format!("look into {id}"))) }
    }

    /// What listings are made from. It takes one snapshot, however many applications there are.
    pub async fn viewer(&self) -> Result<Viewer> {
        let snapshot = self.snapshot().await?;
        let sight = match self.sees_all() {
            Some(true) => Sight::All,
            Some(false) => Sight::Nothing,
            None => {
                let theirs = snapshot
                    .queues
                    .iter()
                    .filter(|queue| self.queue_rights(&snapshot, queue, &self.user).1);
                Sight::Some {
                    caller: self.clone(),
                    queues: theirs.map(|queue| queue.name.clone()).collect(),
                }
            }
        };
        Ok(Viewer { snapshot, sight, private_listings: self.config().server.private_listings })
    }
}

impl Viewer {
    /// Reads the disk for an application that ended long ago.
    pub fn may_view(&self, app: &AppRecord) -> bool {
        match &self.sight {
            Sight::All => true,
            Sight::Nothing => false,
            Sight::Some { caller, queues } => {
                let on_disk = || Some(caller.engine.stored_app(app.id).ok()??.submitted());
                let is_named = || {
                    let submitted = caller.engine.submitted(app.id).or_else(on_disk);
                    submitted
                        .is_some_and(|it| Right::by_submission(&it, &caller.user) >= Right::View)
                };
                // Only YARN's submissions bring access lists of their own.
                app.spec.user.name == caller.user.name
                    || queues.contains(&app.queue)
                    || (!matches!(app.spec.kind, AppKind::Job(_)) && is_named())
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
