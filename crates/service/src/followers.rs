//! Wakes those who follow an application when something has happened to it, so that waiting costs nothing.

use std::collections::HashMap;
use std::io;
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tokio::net::unix::pipe;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::watch;
use tokio::time::{Instant, interval, timeout};
use warpline_core::AppId;
use warpline_engine::{Engine, Event};

use crate::{Active, lock};

/// An application that nobody has asked about for this long is forgotten.
const LONGEST_UNUSED: Duration = Duration::from_secs(60);
/// How often there may be new output where nothing tells of it, as on a NodeManager.
const BLIND_INTERVAL: Duration = Duration::from_millis(400);

/// It is waited for and read as a pipe is.
type Inotify = pipe::Receiver;

#[derive(Clone, Default)]
pub(crate) struct Followers(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    /// While there are any, a task listens for them.
    apps: HashMap<AppId, Followed>,
    /// Tells of writes to the folders of logs. The system may have none to give.
    inotify: Option<Arc<Inotify>>,
    /// Each fires once, so that a flood of output is not a flood of notices.
    by_watch: HashMap<i32, AppId>,
    last_serial: u64,
}

struct Followed {
    serial: watch::Sender<u64>,
    watch: Option<i32>,
    used: Instant,
}

/// What has happened to an application up to one moment.
pub struct News {
    followers: Followers,
    app: AppId,
    serial: watch::Receiver<u64>,
    /// It differs from that of any earlier moment at which something was otherwise.
    pub mark: u64,
    is_blind: bool,
}

impl Active {
    /// What `look` finds, and the way to wait for whatever happens to the application after it began.
    /// With `output`, a write to its logs is news too, and their folder is made if need be.
    pub async fn follow<T>(
        &self,
        app: AppId,
        output: bool,
        look: impl Future<Output = T>,
    ) -> (News, T) {
        (self.news_of(app, output), look.await)
    }

    fn news_of(&self, app: AppId, output: bool) -> News {
        let books = &mut *self.followers.books();
        if books.apps.is_empty() {
            let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK);
            books.inotify = inotify
                .ok()
                .and_then(|inotify| Inotify::from_owned_fd_unchecked(inotify).ok())
                .map(Arc::new);
            self.spawn(self.followers.clone().listen(self.subscribe(), books.inotify.clone()));
        }
        let followed = books.apps.entry(app).or_insert_with(|| {
            books.last_serial += 1;
            Followed {
                serial: watch::Sender::new(books.last_serial),
                watch: None,
                used: Instant::now(),
            }
        });
        followed.used = Instant::now();
        if output && followed.watch.is_none() {
            followed.watch =
                books.inotify.as_deref().and_then(|inotify| watch_logs(inotify, &self.engine, app));
            books.by_watch.extend(followed.watch.map(|watch| (watch, app)));
        }
        let is_remote = || self.remote_output().is_some_and(|runs| runs.has_any_of(app));
        let is_blind = output && (followed.watch.is_none() || is_remote());
        let mut serial = followed.serial.subscribe();
        let mark = *serial.borrow_and_update();
        News { followers: self.followers.clone(), app, serial, mark, is_blind }
    }
}

impl Followers {
    async fn listen(self, mut events: Receiver<Event>, inotify: Option<Arc<Inotify>>) {
        let mut sweeps = interval(LONGEST_UNUSED);
        loop {
            tokio::select! {
                event = events.recv() => match event {
                    Ok(event) => app_of(&event).into_iter().for_each(|app| self.books().wake(app)),
                    Err(RecvError::Lagged(_)) => self.books().wake_all(),
                    Err(RecvError::Closed) => return,
                },
                Some(inotify) = async { inotify.as_ref()?.readable().await.ok().and(inotify.as_ref()) } => {
                    let _ = inotify.try_io(|| self.books().take_notices(inotify));
                }
                _ = sweeps.tick() => {
                    if !self.books().sweep() {
                        return;
                    }
                }
            }
        }
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        lock(&self.0)
    }
}

fn watch_logs(inotify: &Inotify, engine: &Engine, app: AppId) -> Option<i32> {
    let flags = WatchFlags::MODIFY | WatchFlags::ONESHOT;
    inotify::add_watch(inotify, engine.log_folder(app).ok()?, flags).ok()
}

fn app_of(event: &Event) -> Option<AppId> {
    match event {
        Event::AppAccepted(record)
        | Event::FirstContainer(record)
        | Event::AppRunning(record)
        | Event::AppMoved(record)
        | Event::AppEnded(record) => Some(record.id),
        Event::AttemptEnded(attempt) => Some(attempt.app),
        Event::Run(app, _) => Some(*app),
        Event::Node { .. } | Event::Preempted(_) | Event::Reloaded { .. } => None,
    }
}

impl Books {
    fn wake(&mut self, app: AppId) {
        if let Some(followed) = self.apps.get(&app) {
            self.last_serial += 1;
            followed.serial.send_replace(self.last_serial);
        }
    }

    fn wake_all(&mut self) {
        Vec::from_iter(self.apps.keys().copied()).into_iter().for_each(|app| self.wake(app));
    }

    /// Ends with the error that there are no more.
    fn take_notices(&mut self, inotify: &Inotify) -> io::Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut notices = inotify::Reader::new(inotify, &mut buffer);
        loop {
            let notice = notices.next()?;
            let fired: Vec<AppId> = match notice.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                true => self.by_watch.drain().map(|(_, app)| app).collect(),
                false => self.by_watch.remove(&notice.wd()).into_iter().collect(),
            };
            for app in fired {
                self.apps.entry(app).and_modify(|followed| followed.watch = None);
                self.wake(app);
            }
        }
    }

    /// Returns whether any application is still followed.
    fn sweep(&mut self) -> bool {
        let is_unused = |_: &AppId, followed: &mut Followed| {
            followed.serial.is_closed() && followed.used.elapsed() >= LONGEST_UNUSED
        };
        for watch in self.apps.extract_if(is_unused).filter_map(|(_, followed)| followed.watch) {
            self.by_watch.remove(&watch);
            let _ = self.inotify.as_ref().map(|inotify| inotify::remove_watch(inotify, watch));
        }
        !self.apps.is_empty()
    }
}

impl News {
    /// Returns when there may be more, or after `longest`.
    pub async fn more(mut self, longest: Duration) {
        let wait = if self.is_blind { longest.min(BLIND_INTERVAL) } else { longest };
        if timeout(wait, self.serial.changed()).await.is_err() && self.is_blind {
            self.followers.books().wake(self.app);
        }
    }
}
