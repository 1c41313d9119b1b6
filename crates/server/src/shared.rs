//! What every handler is given.

use std::ops::Deref;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use warpline_core::RunRecord;
use warpline_engine::{ClusterSnapshot, Engine};
use warpline_hadoop::{LogStatus, RemoteRuns};

use crate::auth::Credentials;
use crate::error::ApiError;
use crate::followers::Followers;
use crate::trend::Trend;

/// One pointer, because the layers copy it a dozen times for each request.
#[derive(Clone)]
pub(crate) struct Shared(Arc<Services>);

pub(crate) struct Services {
    pub(crate) engine: Engine,
    /// Set if runs may be on NodeManagers.
    pub(crate) remote_runs: Option<RemoteRuns>,
    pub(crate) followers: Followers,
    pub(crate) log_status: LogStatus,
    pub(crate) credentials: Credentials,
    /// The server as others reach it, such as `http://rm.example:8088`.
    pub(crate) url: Arc<str>,
    pub(crate) trend: Arc<Trend>,
    /// Ends long polls and streams, which would otherwise hold up a shutdown.
    pub(crate) stopping: CancellationToken,
}

impl Deref for Shared {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.0
    }
}

impl Shared {
    pub(crate) fn new(services: Services) -> Self {
        Self(Arc::new(services))
    }

    /// Brings the output of those of these runs that are on NodeManagers up to date here.
    pub(crate) async fn fetch_output(&self, runs: &[RunRecord]) {
        if let Some(remote) = &self.remote_runs {
            remote.refresh(runs.iter().map(|run| run.container).collect::<Vec<_>>()).await;
        }
    }

    pub(crate) async fn snapshot(&self) -> Result<Arc<ClusterSnapshot>, ApiError> {
        Ok(self.engine.snapshot().await?)
    }
}

/// Runs work whose cost grows with the cluster where it holds up no other request.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ApiError> {
    tokio::task::spawn_blocking(work).await.map_err(ApiError::internal)
}
