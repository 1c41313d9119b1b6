//! The settings that a server reads only when it starts.

use std::path::Path;

use crate::{Config, Diagnostic, Invalid, Severity, bundle};

impl Config {
    /// The ports keep the methods that they `started` with, so the rules for names must stay with them.
    pub fn check_authentication(&self, started: &Self) -> Result<(), Invalid> {
        let methods =
            |it: &Self| [it.security().kerberos.is_some(), it.security().spnego.is_some()];
        if methods(self) == methods(started) {
            return Ok(());
        }
        Err(self.refused("Kerberos is turned on or off only by a restart"))
    }

    /// The settings that a reload cannot change from what the server `started` with, and that differ from it.
    pub fn awaiting_restart(&self, started: &Self) -> Vec<&'static str> {
        let name = |config: &Self| config.node.as_ref().and_then(|node| node.name.clone());
        let rpc = |config: &Self| {
            let it = config.hadoop.clone()?;
            Some((
                it.client,
                it.scheduler,
                it.tracker,
                it.admin,
                it.max_frame_bytes,
                it.token_algorithm,
            ))
        };
        let logins = |config: &Self| {
            let it = config.security().clone();
            let web = it.spnego.map(|web| (web.keytab, web.secret_file));
            (it.kerberos.map(|rpc| rpc.keytab), web, it.protection, it.https, it.trust_store)
        };
        let (old, new) = (&started.server, &self.server);
        let changes = [
            ("server.listen", old.listen != new.listen),
            ("server.data_dir", old.data_dir != new.data_dir),
            ("server.trust_networks", old.trust_networks != new.trust_networks),
            ("server.allowed_hosts", old.allowed_hosts != new.allowed_hosts),
            ("server.tls_certificate, tls_key, tls_store", old.tls != new.tls),
            ("node.enabled", started.node.is_some() != self.node.is_some()),
            ("failover", started.failover != self.failover),
            ("node.name", name(started) != name(self)),
            ("Hadoop's RPC ports, frame size and token algorithm", rpc(started) != rpc(self)),
            (
                "The server's principals, hadoop.protection and HTTPS",
                logins(started) != logins(self),
            ),
        ];
        changes.into_iter().filter_map(|(key, changed)| changed.then_some(key)).collect()
    }

    pub fn warn_of_restart(&mut self, started: &Self) {
        let file =
            bundle::origin(self.bundle.source().path().unwrap_or(Path::new("defaults"))).file;
        for key in self.awaiting_restart(started) {
            self.warnings.push(Diagnostic {
                file: file.to_string(),
                line: None,
                severity: Severity::Warning,
                key: key.into(),
                message: "the change takes effect only when the server is restarted".into(),
            });
        }
    }
}
