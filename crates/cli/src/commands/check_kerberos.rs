//! What `warpline check` says of Kerberos.

use serde::Serialize;
use warpline_config::{Config, Keytab};

use crate::output::say;

#[derive(Default, Serialize)]
pub(super) struct Findings {
    logins: Vec<OwnLogin>,
    names: Vec<Mapping>,
}

#[derive(Serialize)]
struct OwnLogin {
    #[serde(rename = "for")]
    purpose: &'static str,
    written: String,
    principal: String,
    keytab: String,
}

#[derive(Serialize)]
struct Mapping {
    principal: String,
    name: Option<String>,
    rule: Option<String>,
    refused: Option<String>,
}

impl Findings {
    /// `asked` are principals whose names are wanted.
    pub(super) fn of(config: &Config, asked: &[String]) -> Self {
        let security = config.security();
        let own = [
            ("RPC", security.kerberos.as_ref().map(|it| &it.keytab)),
            ("the web", security.spnego.as_ref().map(|it| &it.keytab)),
            ("ZooKeeper", config.failover.as_ref().and_then(|it| Some(&it.kerberos.as_ref()?.0))),
        ];
        let login = |(purpose, keytab): (_, Option<&Keytab>)| {
            let (written, login) = (keytab?.principal.clone(), keytab?.login().ok()?);
            Some(OwnLogin {
                purpose,
                written,
                principal: login.principal,
                keytab: login.keytab.display().to_string(),
            })
        };
        let map = |typed: &String| {
            // As kinit takes it.
            let realm = warpline_kerberos::default_realm().ok().filter(|_| !typed.contains('@'));
            let principal = realm.map_or(typed.clone(), |realm| format!("{typed}@{realm}"));
            let found = security.name_rules.short_name(&principal);
            let (refused, found) = (found.as_ref().err().map(ToString::to_string), found.ok());
            let rule = found.as_ref().and_then(|it| it.rule.map(Into::into));
            Mapping { name: found.map(|it| it.name), principal, rule, refused }
        };
        Self {
            logins: own.into_iter().filter_map(login).collect(),
            names: asked.iter().map(map).collect(),
        }
    }

    pub(super) fn refuses_a_name(&self) -> bool {
        self.names.iter().any(|it| it.refused.is_some())
    }

    pub(super) fn print(&self) {
        for OwnLogin { purpose, written, principal, keytab } in &self.logins {
            let origin = if written == principal {
                String::new()
            } else {
                format!(", which is what {written} becomes here")
            };
            say!("Kerberos for {purpose}: {principal}{origin}. Its keytab is {keytab}.");
        }
        for Mapping { principal, name, rule, refused } in &self.names {
            match (name, rule) {
                (Some(name), Some(rule)) => {
                    say!("{principal} is the user {name}, by the rule {rule}")
                }
                (Some(name), None) => say!("{principal} is the user {name}: no rule changes it"),
                (None, _) => {
                    say!("{principal} is refused: {}", refused.as_deref().unwrap_or_default())
                }
            }
        }
    }
}
