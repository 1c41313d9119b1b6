//! Credentials, and the access lists of the znodes.

use std::collections::BTreeSet;
use std::net::{IpAddr, ToSocketAddrs, UdpSocket};

use zookeeper_client::{Acl, AuthId, Permission};

use crate::Settings;

const ZOOKEEPER_PORT: u16 = 2181;

pub(crate) struct Access {
    /// Each a scheme and its secret.
    pub(crate) credentials: Vec<(String, String)>,
    pub(crate) shared: Vec<Acl>,
}

impl Access {
    pub(crate) fn read(settings: &Settings) -> Result<Self, String> {
        let credential = |item: &String| {
            // What was typed is not repeated: it holds a password.
            let wrong = "ZooKeeper's credentials must be written as digest:USER:PASSWORD";
            item.split_once(':').map(|(scheme, secret)| (scheme.into(), secret.into())).ok_or(wrong)
        };
        let credentials = items(settings.auth.as_deref().unwrap_or_default())?;
        let shared =
            items(&settings.acl)?.iter().map(|item| acl(item)).collect::<Result<Vec<_>, _>>()?;
        if shared.is_empty() {
            return Err("ZooKeeper's access list is empty".into());
        }
        Ok(Self {
            credentials: credentials.iter().map(credential).collect::<Result<_, _>>()?,
            shared,
        })
    }

    /// The log holds keys and environments, so it is never open to everybody.
    pub(crate) fn private(&self, settings: &Settings) -> Vec<Acl> {
        let named: Vec<_> =
            self.shared.iter().filter(|acl| acl.scheme() != "world").cloned().collect();
        if named.iter().any(|acl| acl.permission() == Permission::ALL) {
            named
        } else if !self.credentials.is_empty() || settings.kerberos.is_some() {
            vec![Acl::new(Permission::ALL, AuthId::authed())]
        } else {
            let of = |ip: &IpAddr| Acl::new(Permission::ALL, AuthId::new("ip", &ip.to_string()));
            addresses(settings).iter().map(of).collect()
        }
    }
}

/// A list with commas between, or `@` and the file that holds one.
fn items(text: &str) -> Result<Vec<String>, String> {
    let text = match text.trim().strip_prefix('@').map(str::trim) {
        Some(file) => {
            std::fs::read_to_string(file).map_err(|error| format!("cannot read {file}: {error}"))?
        }
        None => text.to_owned(),
    };
    let items = text.trim_start_matches('\u{feff}').split([',', '\n']).map(str::trim);
    Ok(items.filter(|item| !item.is_empty()).map(String::from).collect())
}

fn acl(item: &str) -> Result<Acl, String> {
    let wrong =
        || format!("`{item}` is not an entry of an access list, such as world:anyone:rwcda");
    let (scheme, rest) = item.split_once(':').ok_or_else(wrong)?;
    let (id, letters) = rest.rsplit_once(':').ok_or_else(wrong)?;
    let permission = letters.chars().try_fold(Permission::NONE, |all, letter| match letter {
        'r' => Ok(all | Permission::READ),
        'w' => Ok(all | Permission::WRITE),
        'c' => Ok(all | Permission::CREATE),
        'd' => Ok(all | Permission::DELETE),
        'a' => Ok(all | Permission::ADMIN),
        _ => Err(wrong()),
    })?;
    Ok(Acl::new(permission, AuthId::new(scheme, id)))
}

/// Those of the members, and those from which this one reaches ZooKeeper. Its lists take only IPv4.
fn addresses(settings: &Settings) -> BTreeSet<IpAddr> {
    let members = settings.members.values().flat_map(|address| address.to_socket_addrs()).flatten();
    let servers = settings.zookeeper.split('/').next().unwrap_or_default().split(',');
    let own = servers.filter_map(|server| {
        // Connecting such a socket sends nothing: it only chooses the route.
        let socket = UdpSocket::bind("0.0.0.0:0").ok()?;
        socket.connect(server).or_else(|_| socket.connect((server, ZOOKEEPER_PORT))).ok()?;
        socket.local_addr().ok()
    });
    members.chain(own).map(|it| it.ip()).filter(|ip| ip.is_ipv4() && !ip.is_unspecified()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn private(acl: &str, auth: Option<&str>) -> Result<String, String> {
        let settings = Settings {
            zookeeper: "127.0.0.1:2181/yarn".into(),
            members: [("rm1".into(), "127.0.0.2:8088".into())].into(),
            acl: acl.into(),
            auth: auth.map(String::from),
            ..Settings::default()
        };
        let private = Access::read(&settings)?.private(&settings);
        Ok(private.iter().map(|acl| format!("{}:{} ", acl.scheme(), acl.id())).collect())
    }

    #[test]
    fn the_log_is_never_open_to_everybody() {
        let open = "world:anyone:rwcda";
        assert_eq!(private(open, None).unwrap(), "ip:127.0.0.1 ip:127.0.0.2 ");
        assert_eq!(private(open, Some("digest:rm:pass:word")).unwrap(), "auth: ");
        assert_eq!(
            private("world:anyone:r, digest:rm:c2hh=:cdrwa", None).unwrap(),
            "digest:rm:c2hh= "
        );
    }

    #[test]
    fn a_list_may_be_in_a_file_and_a_wrong_one_is_refused_without_its_password() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "x509:CN=rm:rwcda\r\n").unwrap();
        assert_eq!(private(&format!("@{}", file.path().display()), None).unwrap(), "x509:CN=rm ");
        for acl in ["", "world:anyone", "world:anyone:rx", "@/no/such/file"] {
            assert!(private(acl, None).is_err(), "{acl}");
        }
        assert!(!private("world:anyone:r", Some("hunter2")).unwrap_err().contains("hunter2"));
    }
}
