//! One active life: an engine, and all that starts and ends with it.

use std::any::Any;
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::broadcast::error::RecvError;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use warpline_core::{AppId, ContainerId};
use warpline_engine::Engine;
use warpline_store::Batch;

use crate::audit::AuditLog;
use crate::followers::Followers;
use crate::reports::{LogStatus, QueueIndex};
use crate::tokens::IssuedTokens;
use crate::trend::Trend;
use crate::{Event, Result, blocking, lock};

pub struct Active {
    pub(crate) engine: Engine,
    /// The web server as others reach it, such as `http://rm.example:8088`.
    pub url: Arc<str>,
    pub audit_log: AuditLog,
    pub log_status: LogStatus,
    pub trend: Trend,
    /// Ends long polls and streams, which would otherwise hold up a stop. The life's end cancels it too.
    pub closing: CancellationToken,
    pub(crate) tokens: IssuedTokens,
    pub(crate) followers: Followers,
    pub(crate) recent_queues: Mutex<Option<Arc<QueueIndex>>>,
    parts: Mutex<Vec<Box<dyn Any + Send>>>,
    ended: CancellationToken,
    runtime: Handle,
}

/// The output of runs that are on other machines. [Attach](Active::attach) it as an `Arc<dyn RemoteOutput>`.
pub trait RemoteOutput: Send + Sync {
    /// Brings [`Active::log`] up to date for those of these containers that are elsewhere.
    fn refresh(&self, containers: Vec<ContainerId>) -> BoxFuture<'_, ()>;

    /// Whether more of its output may come.
    fn contains(&self, container: ContainerId) -> bool;

    /// Whether output that this member [lacks](Active::lacks_output) may yet come.
    fn fetches_earlier(&self) -> bool;

    fn has_any_of(&self, app: AppId) -> bool;
}

impl Active {
    /// Nobody reaches it until it is [activated](crate::Service::activate). It lasts until it is [ended](Self::end).
    pub fn begin(engine: Engine, url: Arc<str>, data_dir: &Path) -> Result<Arc<Self>> {
        let (ended, mut events) = (CancellationToken::new(), engine.subscribe());
        let active = Arc::new(Self {
            tokens: IssuedTokens::load(engine.store(), data_dir)?,
            engine,
            url,
            audit_log: AuditLog::new(data_dir),
            log_status: LogStatus::default(),
            trend: Trend::default(),
            closing: ended.child_token(),
            followers: Followers::default(),
            recent_queues: Mutex::default(),
            parts: Mutex::default(),
            ended,
            runtime: Handle::current(),
        });
        let (engine, trend) = (active.engine.clone(), active.trend.clone());
        active.spawn(trend.record(engine));
        active.spawn(async move {
            loop {
                match events.recv().await {
                    Ok(Event::FirstContainer(app)) => warpline_metrics::trace_first_container(&app),
                    Ok(_) | Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return,
                }
            }
        });
        Ok(active)
    }

    /// Cancels its tasks and connections, stops its engine, and drops its parts.
    pub async fn end(&self) {
        self.ended.cancel();
        let engine = self.engine.clone();
        let _ = blocking(move || engine.stop()).await;
        lock(&self.parts).clear();
    }

    /// Returns once all that the scheduler has been told so far is stored.
    pub async fn until_stored(&self) -> Result<()> {
        self.engine.write(Batch::new()).await
    }

    /// Runs `work` until this life ends, and no longer.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.ended.run_until_cancelled(work).await
    }

    /// The same, in a task. Any thread may call it.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        self.runtime.spawn(self.ended.clone().run_until_cancelled_owned(work))
    }

    /// Keeps what a front end has for this life alone, such as its keys. It may hold the life itself.
    pub fn attach(&self, part: impl Any + Clone + Send) {
        lock(&self.parts).push(Box::new(part));
    }

    pub fn part<T: Any + Clone>(&self) -> Option<T> {
        lock(&self.parts).iter().find_map(|part| part.downcast_ref().cloned())
    }

    /// Set if runs may be on NodeManagers.
    pub fn remote_output(&self) -> Option<Arc<dyn RemoteOutput>> {
        self.part()
    }
}
