//! Users' groups from a directory.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use ldap3::{Ldap, LdapConnAsync, LdapConnSettings, LdapError, Scope, SearchEntry, ldap_escape};
use tokio::sync::Semaphore;
use warpline_config::LdapConfig;

use crate::lock;

const CONNECTIONS: usize = 8;
/// A server that has failed is left alone for so long, or every caller would wait for it in turn.
const REST: Duration = Duration::from_secs(10);

pub(crate) struct Directories {
    connections: Semaphore,
    /// By URL: until when it is left alone, and how it failed.
    failures: Mutex<HashMap<String, (Instant, String)>>,
}

impl Default for Directories {
    fn default() -> Self {
        Self { connections: Semaphore::new(CONNECTIONS), failures: Mutex::default() }
    }
}

impl Directories {
    pub(crate) async fn groups(&self, config: &LdapConfig, user: &str) -> io::Result<Vec<String>> {
        let (_turn, mut causes) = (self.connections.acquire().await, Vec::new());
        for url in &config.urls {
            if let Some((until, cause)) = lock(&self.failures).get_mut(url) {
                if Instant::now() < *until {
                    causes.push(cause.clone());
                    continue;
                }
                // One caller tries it again, and the others go on to the next meanwhile.
                *until = Instant::now() + config.timeout;
            }
            let answer = tokio::time::timeout(config.timeout, ask(config, url, user)).await;
            lock(&self.failures).remove(url);
            let cause = match answer {
                Ok(Ok(groups)) => return Ok(groups),
                // What is wrong with one user's search says nothing of the others'.
                Ok(Err(Fault::Search(cause))) => {
                    return Err(io::Error::other(format!("{url}: {cause}")));
                }
                Ok(Err(Fault::Server(cause))) => format!("{url}: {cause}"),
                Err(_) => format!("{url} has not answered in {:?}", config.timeout),
            };
            lock(&self.failures).insert(url.clone(), (Instant::now() + REST, cause.clone()));
            causes.push(cause);
        }
        Err(io::Error::other(causes.join("; ")))
    }
}

enum Fault {
    Server(String),
    Search(LdapError),
}

async fn ask(config: &LdapConfig, url: &str, user: &str) -> Result<Vec<String>, Fault> {
    let mut ldap = connect(config, url).await.map_err(|error| Fault::Server(error.to_string()))?;
    let groups = Search { ldap: &mut ldap, config }.groups_of(user).await;
    let _ = ldap.unbind().await;
    groups.map_err(|error| match error {
        LdapError::LdapResult { .. } | LdapError::FilterParsing => Fault::Search(error),
        _ => Fault::Server(error.to_string()),
    })
}

async fn connect(
    config: &LdapConfig,
    url: &str,
) -> Result<Ldap, Box<dyn std::error::Error + Send + Sync>> {
    let mut settings = LdapConnSettings::new();
    if let Some(store) = &config.trust_store {
        settings =
            settings.set_config(store.trusted().map_err(|error| format!("{error:#}"))?.into());
    }
    let (connection, mut ldap) = LdapConnAsync::with_settings(settings, url).await?;
    tokio::spawn(connection.drive());
    if !config.bind_user.is_empty() {
        let password = match &config.bind_password_file {
            Some(file) if config.bind_password.is_empty() => {
                let text = tokio::fs::read_to_string(file).await;
                let text =
                    text.map_err(|error| format!("cannot read {}: {error}", file.display()))?;
                text.trim_start_matches('\u{feff}').trim().to_owned()
            }
            _ => config.bind_password.clone(),
        };
        let bound = ldap.simple_bind(&config.bind_user, &password).await?.success();
        bound.map_err(|error| format!("cannot bind as {}: {error}", config.bind_user))?;
    }
    Ok(ldap)
}

struct Search<'a> {
    ldap: &'a mut Ldap,
    config: &'a LdapConfig,
}

impl Search<'_> {
    async fn groups_of(&mut self, name: &str) -> Result<Vec<String>, LdapError> {
        let config = self.config;
        let LdapConfig { group_filter, member_attribute: member, gid_attribute: gid, .. } = config;
        let wanted = [&config.uid_attribute, gid].into_iter().chain(&config.member_of_attribute);
        let wanted = wanted.chain(&config.filter_attributes).collect();
        let users =
            self.find(&config.user_base, &filled(&config.user_filter, &[name]), wanted).await?;
        let Some(user) = users.first() else { return Ok(Vec::new()) };
        let listed =
            config.member_of_attribute.iter().flat_map(|attribute| values(user, attribute));
        let listed: Vec<_> =
            listed.filter_map(|dn| first_value(dn, &config.name_attribute)).collect();
        if !listed.is_empty() && config.nesting == 0 {
            return Ok(listed);
        }
        let own = |attribute: &str| match attribute {
            _ if attribute.eq_ignore_ascii_case("userDN") => &user.dn,
            _ => values(user, attribute).next().map_or("", String::as_str),
        };
        let with_member = |dns: &[&str]| {
            let any: String =
                dns.iter().map(|dn| format!("({member}={})", ldap_escape(*dn))).collect();
            format!("(&{group_filter}(|{any}))")
        };
        let is_posix =
            group_filter.contains("posixGroup") && config.user_filter.contains("posixAccount");
        let mut filter = if !config.filter_attributes.is_empty() {
            filled(group_filter, &Vec::from_iter(config.filter_attributes.iter().map(|it| own(it))))
        } else if is_posix {
            let by_ids = format!("(&{group_filter}(|({gid}={{0}})({member}={{1}})))");
            filled(&by_ids, &[own(gid), own(&config.uid_attribute)])
        } else {
            with_member(&[&user.dn])
        };
        let (mut names, mut seen) = (Vec::new(), BTreeSet::new());
        for _ in 0..=if is_posix { 0 } else { config.nesting } {
            let mut groups =
                self.find(&config.group_base, &filter, vec![&config.name_attribute]).await?;
            groups.retain(|group| seen.insert(group.dn.clone()));
            if groups.is_empty() {
                break;
            }
            names.extend(
                groups.iter().filter_map(|it| values(it, &config.name_attribute).next()).cloned(),
            );
            filter = with_member(&Vec::from_iter(groups.iter().map(|group| &*group.dn)));
        }
        Ok(names)
    }

    async fn find(
        &mut self,
        base: &str,
        filter: &str,
        attributes: Vec<&String>,
    ) -> Result<Vec<SearchEntry>, LdapError> {
        let (entries, _) =
            self.ldap.search(base, Scope::Subtree, filter, attributes).await?.success()?;
        Ok(entries.into_iter().map(SearchEntry::construct).collect())
    }
}

fn values<'a>(
    entry: &'a SearchEntry,
    attribute: &str,
) -> impl Iterator<Item = &'a String> + use<'a> {
    let found = entry.attrs.iter().find(|(name, _)| name.eq_ignore_ascii_case(attribute));
    found.into_iter().flat_map(|(_, values)| values)
}

/// Puts each value, as text, in the place of `{N}`.
fn filled(filter: &str, values: &[&str]) -> String {
    let mut parts = filter.split('{');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| {
        let place = part
            .split_once('}')
            .and_then(|(at, rest)| Some((values.get(at.parse::<usize>().ok()?)?, rest)));
        match place {
            Some((value, rest)) => text + &ldap_escape(*value) + rest,
            None => text + "{" + part,
        }
    })
}

/// `a,b` for `cn=a\,b,dc=example`, if `attribute` is `cn`.
fn first_value(dn: &str, attribute: &str) -> Option<String> {
    let (_, rest) =
        dn.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case(attribute))?;
    let (mut value, mut rest) = (Vec::new(), rest.as_bytes());
    while let Some(&byte) = rest.split_off_first().filter(|byte| !b",+".contains(byte)) {
        let in_hex =
            rest.get(..2).and_then(|it| u8::from_str_radix(str::from_utf8(it).ok()?, 16).ok());
        value.push(match (byte, in_hex) {
            (b'\\', Some(byte)) => rest.split_off(..2).map(|_| byte)?,
            (b'\\', None) => *rest.split_off_first()?,
            _ => byte,
        });
    }
    String::from_utf8(value).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text_in_a_filter() {
        assert_eq!(
            filled("(|(a={0})(b={1}{x}))", &["*)({1}", "b"]),
            r"(|(a=\2a\29\28{1})(b=b{x}))"
        );
    }

    #[test]
    fn a_group_is_named_by_the_start_of_its_dn() {
        for (dn, name) in [
            ("CN=Data Science,OU=x", Some("Data Science")),
            (r"cn=a\,b\2C\c3\a9,dc=x", Some("a,b,é")),
            ("ou=staff,dc=x", None),
            ("cn=a\\", None),
        ] {
            assert_eq!(first_value(dn, "cn").as_deref(), name);
        }
    }
}
