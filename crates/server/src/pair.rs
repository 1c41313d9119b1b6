//! Joins a pair: the member's thread decides the role, and this carries it out.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use warpline_config::{Config, HadoopState, Invalid};
use warpline_engine::essential_records;
use warpline_failover::{Control, FailoverError, HeldZnodes, Manager, Member, Settings};
use warpline_service::{AskActive, Pair, Service};
use warpline_store::Store;

use crate::first_token::FirstToken;
use crate::role::Host;

const ASKING_PATIENCE: Duration = Duration::from_secs(1);
/// Without ZooKeeper the lock cannot be given up, and its session's end must do that.
const LEAVING_PATIENCE: Duration = Duration::from_secs(5);

/// The member, and the service of its front ends. It is a standby until it is [run](Membership::begin).
pub(crate) fn join(
    config: &Config,
    settings: Settings,
    store: &Store,
) -> anyhow::Result<(Member, Service)> {
    let reads_hadoop_store =
        config.hadoop.as_ref().is_some_and(|it| matches!(it.state, HadoopState::ZooKeeper { .. }));
    let member =
        Member::new(Settings { reads_hadoop_store, ..settings }, store.clone(), essential_records)?;
    let pair = Pair::new(config.clone(), member.control(), store.clone(), asker()?);
    Ok((member, Service::of_pair(pair)))
}

fn asker() -> anyhow::Result<AskActive> {
    // Nothing is sent, and the answer only chooses between holding a caller and sending it to an
    // address from ZooKeeper, whose certificate that caller checks.
    let http = reqwest::Client::builder().tls_certs_only([]).tls_danger_accept_invalid_certs(true);
    let http = http
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(ASKING_PATIENCE)
        .build()?;
    Ok(Box::new(move |url| {
        let answer = http.get(format!("{url}/isActive")).send();
        Box::pin(async { Some(answer.await.ok()?.status().is_success()) })
    }))
}

/// A member's thread.
pub(crate) struct Membership {
    control: Control,
    /// `None` once it has been told.
    outcome: Option<oneshot::Receiver<Result<(), FailoverError>>>,
}

impl Membership {
    pub(crate) fn begin(
        member: Member,
        host: Arc<Host>,
        config: Config,
        token: FirstToken,
    ) -> anyhow::Result<Self> {
        let (control, (tell, outcome), token) =
            (member.control(), oneshot::channel(), Arc::new(token));
        tokio::spawn(Arc::clone(&token).follow(host.store.clone()));
        if config.hadoop.is_some() {
            let (control, config, folder) =
                (control.clone(), config.clone(), host.data_dir.clone());
            std::thread::spawn(move || warpline_hadoop::watch_hadoop(&control, &config, &folder));
        }
        // A start from the last good configuration is not to be undone by its files.
        let reads_files = !config.bundle.changed_on_disk();
        let mut role = Role { host, config, reads_files, token, runtime: Handle::current() };
        let thread = std::thread::Builder::new().name("member".into());
        thread.spawn(move || tell.send(member.run(&mut role))).context("cannot start a thread")?;
        Ok(Self { control, outcome: Some(outcome) })
    }

    pub(crate) fn control(&self) -> Control {
        self.control.clone()
    }

    /// Resolves when the member cannot go on.
    pub(crate) async fn failed(&mut self) -> anyhow::Error {
        let Some(outcome) = &mut self.outcome else { return std::future::pending().await };
        let outcome = outcome.await;
        self.outcome = None;
        match outcome {
            Ok(Err(error)) => error.into(),
            // It was told to stop.
            Ok(Ok(())) => std::future::pending().await,
            Err(_) => anyhow::anyhow!("the member's thread panicked, which is a bug"),
        }
    }

    /// Hands over, if it is the active one.
    pub(crate) async fn end(&mut self) {
        self.control.stop();
        if let Some(outcome) = self.outcome.take() {
            let _ = tokio::time::timeout(LEAVING_PATIENCE, outcome).await;
        }
    }
}

struct Role {
    host: Arc<Host>,
    config: Config,
    reads_files: bool,
    token: Arc<FirstToken>,
    runtime: Handle,
}

impl Manager for Role {
    fn activate(&mut self, store: Store, hadoop: &HeldZnodes) -> Result<(), String> {
        // The files may have been edited while this was a standby.
        match self.reads_files.then(|| read_again(&self.config)) {
            Some(Ok(config)) if config.failover.is_some() => self.config = config,
            Some(Err(faults)) => tracing::error!(
                "the files are not valid, so the configuration in force stays:\n{faults}"
            ),
            Some(Ok(_)) | None => {}
        }
        let activate = || {
            self.token.lead(&store)?;
            self.runtime.block_on(self.host.activate(
                store,
                self.config.clone(),
                Some(hadoop.clone()),
            ))
        };
        activate().map(drop).map_err(|error| format!("{error:#}"))
    }

    fn deactivate(&mut self) {
        self.runtime.block_on(self.host.service.stand_by());
    }
}

/// Refuses what a reload would.
fn read_again(config: &Config) -> Result<Config, Invalid> {
    let edited = config.reload()?.servable()?;
    edited.check_authentication(config).map(|()| edited)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standbys_files_can_lift_neither_the_host_list_nor_kerberos() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("warpline.toml");
        let kerberos =
            "[hadoop.kerberos]\nprincipal = 'rm/h@R'\nkeytab = '/k'\nnode_principal = 'nm/h@R'";
        std::fs::write(&file, kerberos).unwrap();
        let config = Config::load(&warpline_config::Source::Toml(file.clone())).unwrap();
        assert!(read_again(&config).is_ok());
        let unlisted = format!("hosts.include_file = 'gone'\n{kerberos}");
        for (edited, cause) in [(&*unlisted, "any host could join"), ("[hadoop]", "restart")] {
            std::fs::write(&file, edited).unwrap();
            assert!(read_again(&config).unwrap_err().to_string().contains(cause), "{edited}");
        }
    }
}
