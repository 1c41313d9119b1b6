//! The real ZooKeeper.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::runtime::Runtime;
use zookeeper_client::{
    Acl, Acls, AuthId, Client, CreateMode, Error, MultiWriteError, MultiWriter, Permission,
    TlsOptions,
};

use crate::access::Access;
use crate::ensemble::{Fault, Kind, Op, Session, Znode};
use crate::{FailoverError, Kerberos, Settings, Tls};

impl Settings {
    /// Reads the files that it names, and asks nothing of the network.
    pub fn check(&self) -> Result<(), FailoverError> {
        if self.kerberos.is_some() && !cfg!(feature = "kerberos") {
            return Err(FailoverError::Settings(
                "this binary cannot log in to ZooKeeper with Kerberos; take the one in the release's \
                 archive, or build with --features zookeeper-kerberos".into(),
            ));
        }
        let tls = self.tls.as_ref().map(tls_options).transpose();
        tls.and(Access::read(self)).map(drop).map_err(FailoverError::Settings)
    }
}

fn tls_options(tls: &Tls) -> Result<TlsOptions, String> {
    let read = |file: &Path| {
        std::fs::read_to_string(file)
            .map_err(|error| format!("cannot read {}: {error}", file.display()))
    };
    let wrong = |file: &Path, error| {
        format!("{} is not the PEM file that is needed: {error}", file.display())
    };
    let authority = read(&tls.authority)?;
    if !authority.contains("BEGIN CERTIFICATE") {
        return Err(format!("{} holds no certificate in PEM form", tls.authority.display()));
    }
    let options = TlsOptions::new().with_pem_ca(&authority);
    let options = options.map_err(|error| wrong(&tls.authority, error))?;
    let Some((certificate, key)) = &tls.identity else { return Ok(options) };
    options.with_pem_identity(&read(certificate)?, &read(key)?).map_err(|error| wrong(key, error))
}

pub(crate) struct Connector {
    settings: Settings,
    /// Of its own, so that the server's load never holds up a session's pings. It is made on the
    /// member's thread, since it must not be dropped on one of another runtime's.
    runtime: Option<Arc<Runtime>>,
}

impl Connector {
    pub(crate) fn new(settings: &Settings) -> Result<Self, FailoverError> {
        settings.check().map(|()| Self { settings: settings.clone(), runtime: None })
    }

    fn runtime(&mut self) -> Result<Arc<Runtime>, Fault> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let kerberos = self.settings.kerberos.clone();
        let build = || {
            if let Some(Kerberos { log_in, .. }) = kerberos.clone() {
                // The client connects again by itself, on that thread.
                builder.on_thread_start(move || drop(log_in()));
            }
            let runtime = Arc::new(builder.worker_threads(1).thread_name("zookeeper").build()?);
            kerberos
                .into_iter()
                .for_each(|kerberos| stay_logged_in(kerberos, Arc::downgrade(&runtime)));
            std::io::Result::Ok(runtime)
        };
        let runtime = self.runtime.take().map_or_else(build, Ok);
        let runtime =
            runtime.map_err(|error| Fault::Ended(format!("cannot start a thread: {error}")))?;
        Ok(Arc::clone(self.runtime.insert(runtime)))
    }

    /// Files are read and names looked up afresh, so that a new session has the current ones.
    pub(crate) fn connect(&mut self) -> Result<Arc<dyn Session>, Fault> {
        let (runtime, settings) = (self.runtime()?, &self.settings);
        let access = Access::read(settings).map_err(Fault::Ended)?;
        let mut connector =
            Client::connector().with_session_timeout(settings.session_timeout).with_fail_eagerly();
        for (scheme, secret) in &access.credentials {
            connector = connector.with_auth(scheme, secret.as_bytes());
        }
        #[cfg(feature = "kerberos")]
        if let Some(Kerberos { service, host, log_in }) = settings.kerberos.clone() {
            log_in().map_err(Fault::Ended)?;
            let sasl = zookeeper_client::SaslOptions::gssapi().with_username(service);
            connector =
                connector.with_sasl(host.into_iter().fold(sasl, |it, host| it.with_hostname(host)));
        }
        let tls = settings.tls.as_ref().map(tls_options).transpose().map_err(Fault::Ended)?;
        let client = runtime.block_on(async {
            match tls {
                Some(tls) => connector.with_tls(tls).secure_connect(&settings.zookeeper).await,
                None => connector.connect(&settings.zookeeper).await,
            }
        });
        let client = client.map_err(|error| {
            Fault::Ended(format!("cannot connect to {}: {error}", settings.zookeeper))
        })?;
        let private = access.private(settings);
        if private.iter().all(|acl| acl.scheme() == "ip") {
            tracing::warn!(
                "every account on the members' machines can read the log in ZooKeeper, with its keys; \
                 set hadoop.zk.auth or failover.auth"
            );
        }
        let protection = private.iter().map(|acl| format!("{}:{},", acl.scheme(), acl.id()));
        // `auth` stands for whoever has signed in, so their names count too.
        let users = access.credentials.iter().filter_map(|(_, secret)| secret.split_once(':'));
        let protection = protection.chain(users.map(|(user, _)| user.to_owned())).collect();
        Ok(Arc::new(Connection { client, shared: access.shared, private, protection, runtime }))
    }
}

fn stay_logged_in(kerberos: Kerberos, user: Weak<Runtime>) {
    std::thread::spawn(move || {
        while user.strong_count() > 0 {
            if let Err(cause) = (kerberos.log_in)() {
                tracing::warn!("there is no fresh ticket for ZooKeeper: {cause}");
            }
            std::thread::sleep(Duration::from_secs(60));
        }
    });
}

struct Connection {
    client: Client,
    shared: Vec<Acl>,
    private: Vec<Acl>,
    protection: String,
    runtime: Arc<Runtime>,
}

impl Connection {
    fn fault(&self, error: Error, path: &str) -> Fault {
        match error {
            _ if self.client.state().is_terminated() => Fault::Ended(error.to_string()),
            Error::SessionExpired
            | Error::SessionMoved
            | Error::AuthFailed
            | Error::ClientClosed => Fault::Ended(error.to_string()),
            // The client reports a silent or broken connection in words of its own.
            Error::ConnectionLoss | Error::Timeout | Error::Throttled | Error::Custom(_) => {
                Fault::Lost
            }
            Error::NoAuth => Fault::Refused(format!(
                "this member may not use {path}; give every member the same credentials in \
                 hadoop.zk.auth or failover.auth"
            )),
            _ => Fault::Refused(format!("{path}: {error}")),
        }
    }

    fn add(&self, op: &Op, multi: &mut MultiWriter) -> Result<(), Error> {
        match op {
            Op::Check(path, version) => multi.add_check_version(path, *version),
            Op::Set(path, data, version) => multi.add_set_data(path, data, *version),
            Op::Delete(path, version) => multi.add_delete(path, *version),
            Op::Create(path, data, kind) => {
                let (mode, acl) = match kind {
                    Kind::Private => (CreateMode::Persistent, &self.private),
                    Kind::PrivateEphemeral => (CreateMode::Ephemeral, &self.private),
                    Kind::Shared => (CreateMode::Persistent, &self.shared),
                    Kind::SharedEphemeral => (CreateMode::Ephemeral, &self.shared),
                };
                multi.add_create(path, data, &mode.with_acls(Acls::new(acl)))
            }
        }
    }
}

impl Session for Connection {
    fn id(&self) -> i64 {
        self.client.session_id().0
    }

    fn timeout(&self) -> Duration {
        self.client.session_timeout()
    }

    fn read(&self, paths: &[String]) -> Result<Vec<Option<Znode>>, Fault> {
        // Each is sent when it is made, so all share one round trip.
        let replies: Vec<_> = paths.iter().map(|path| (path, self.client.get_data(path))).collect();
        let found = replies.into_iter().map(|(path, reply)| match self.runtime.block_on(reply) {
            Ok((data, stat)) => {
                Ok(Some(Znode { data, version: stat.version, owner: stat.ephemeral_owner }))
            }
            Err(Error::NoNode) => Ok(None),
            Err(error) => Err(self.fault(error, path)),
        });
        found.collect()
    }

    fn children(&self, path: &str) -> Result<Vec<String>, Fault> {
        match self.runtime.block_on(self.client.list_children(path)) {
            Err(Error::NoNode) => Ok(Vec::new()),
            names => names.map_err(|error| self.fault(error, path)),
        }
    }

    fn write(&self, ops: &[Op]) -> Result<(), Fault> {
        let mut multi = self.client.new_multi_writer();
        for op in ops {
            self.add(op, &mut multi).map_err(|error| self.fault(error, op.path()))?;
        }
        match self.runtime.block_on(multi.commit()) {
            Ok(_) => Ok(()),
            Err(MultiWriteError::RequestFailed { source }) => {
                Err(self.fault(source, ops[0].path()))
            }
            Err(MultiWriteError::OperationFailed { index, source }) => Err(match source {
                Error::NodeExists | Error::NoNode | Error::BadVersion => Fault::Conflict(index),
                other => self.fault(other, ops[index].path()),
            }),
        }
    }

    fn protect(&self, path: &str) -> Result<(), Fault> {
        let outcome = self.runtime.block_on(self.client.set_acl(path, &self.private, None));
        outcome.map(drop).map_err(|error| self.fault(error, path))
    }

    fn share(&self, path: &str, is_open: bool) -> Result<(), Fault> {
        let kept = Permission::READ | Permission::WRITE | Permission::ADMIN;
        let allowed = |acl: &Acl| if is_open { acl.permission() } else { acl.permission() & kept };
        let entry = |acl: &Acl| Acl::new(allowed(acl), AuthId::new(acl.scheme(), acl.id()));
        let list: Vec<_> = self.shared.iter().map(entry).collect();
        let outcome = self.runtime.block_on(self.client.set_acl(path, &list, None));
        outcome.map(drop).map_err(|error| self.fault(error, path))
    }

    fn protection(&self) -> &str {
        &self.protection
    }
}
