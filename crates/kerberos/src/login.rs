//! A principal with its keytab: taking tickets for it, and calling as it. The keytab is read at each use.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use tokio::sync::{Semaphore, oneshot};

use crate::gss::{self, Context, Credential};
use crate::{Error, Name, Result, canonical_host, default_realm, keytab, with_host};

/// Stands for every `HTTP/` principal in the keytab.
const ANY_WEB_PRINCIPAL: &str = "*";

/// Apart, so that a KDC that does not answer keeps no caller out.
static ACCEPTING: Semaphore = Semaphore::const_new(4);
static CALLING: Semaphore = Semaphore::const_new(128);

/// What the library says, and what an operator can do about it.
const CURES: [(&str, &str); 10] = [
    ("Ticket expired", "the caller must run kinit again"),
    ("Clock skew", "the clocks of the caller, the KDC and this machine must agree"),
    ("not yet valid", "the clocks of the caller, the KDC and this machine must agree"),
    ("is a replay", "this login has been seen before"),
    (
        "not found in keytab (ticket kvno",
        "the ticket is for another service, or for this one under another host name",
    ),
    ("kvno", "the principal's key has been changed since the ticket or the keytab was made"),
    ("Preauthentication failed", "the keytab's key is not the one that the KDC has now"),
    ("Password incorrect", "the keytab's key is not the one that the KDC has now"),
    ("Cannot contact any KDC", "see the realm's kdc in krb5.conf"),
    ("replay cache", "KRB5RCACHEDIR, or else /var/tmp, must be writable"),
];

fn explained(error: Error) -> Error {
    match CURES.iter().find(|(said, _)| error.0.contains(said)) {
        Some((_, cure)) => Error(format!("{error}: {cure}")),
        None => error,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Login {
    /// In full, with its realm.
    pub principal: String,
    pub keytab: PathBuf,
}

/// Whom a ticket is wanted for.
#[derive(Clone, Debug)]
pub enum Target {
    Principal(String),
    /// The web server on this host, by SPNEGO.
    Web(String),
}

pub struct Accepted {
    pub context: Context,
    pub caller: String,
    /// Our own proof.
    pub reply: Vec<u8>,
}

impl Login {
    /// `_HOST` in the pattern stands for the name of `host`. It may ask the name service.
    pub fn new(pattern: &str, host: &str, keytab: PathBuf) -> Result<Self> {
        if pattern == ANY_WEB_PRINCIPAL {
            return Ok(Self { principal: pattern.into(), keytab });
        }
        let mut principal = with_host(pattern, || canonical_host(host));
        if Name::parse(&principal)?.realm.is_none() {
            principal = format!("{principal}@{}", default_realm()?);
        }
        Ok(Self { principal, keytab })
    }

    fn is(&self, principal: &str) -> bool {
        match &*self.principal {
            ANY_WEB_PRINCIPAL => principal.starts_with("HTTP/"),
            own => own == principal,
        }
    }

    /// Whether the keytab has the principal, and the library loads. It asks nothing of the KDC.
    pub fn check(&self) -> Result<()> {
        let (principal, file) = (&self.principal, self.keytab.display());
        let bytes = std::fs::read(&self.keytab)
            .map_err(|error| Error(format!("cannot read the keytab {file}: {error}")))?;
        let held =
            keytab::principals(&bytes).ok_or_else(|| Error(format!("{file} is not a keytab")))?;
        if !held.iter().any(|held| self.is(held)) {
            let held =
                if held.is_empty() { "none".into() } else { Vec::from_iter(held).join(", ") };
            return Err(Error(format!("{file} has no key for {principal}; it has {held}")));
        }
        Credential::to_accept(&self.keytab_name()).map(drop).map_err(explained)
    }

    fn keytab_name(&self) -> Vec<u8> {
        [b"FILE:", self.keytab.as_os_str().as_bytes()].concat()
    }

    fn cache(&self) -> String {
        format!("MEMORY:warpline-{}", self.principal)
    }

    /// Takes a caller's first token, bare or in SPNEGO.
    pub async fn accept(&self, token: Vec<u8>) -> Result<Accepted> {
        let login = self.clone();
        let accept = move || {
            let credential = Credential::to_accept(&login.keytab_name())?;
            let (context, [caller, target], reply) = Context::accept(&credential, &token)?;
            if !login.is(&target) {
                let own = &login.principal;
                return Err(Error(format!(
                    "the ticket of {caller} is for {target}, not for {own}"
                )));
            }
            Ok(Accepted { context, caller, reply })
        };
        off_the_runtime(&ACCEPTING, accept).await
    }

    /// Returns the first token to send.
    pub async fn call(&self, target: Target) -> Result<(Context, Vec<u8>)> {
        let login = self.clone();
        off_the_runtime(&CALLING, move || initiate(login.credential()?, target)).await
    }

    /// Logs in if need be, and lends the ticket to other users of the library on this thread.
    pub fn lend_to_thread(&self) -> Result<()> {
        gss::use_cache(&self.cache())?;
        self.credential().map(drop)
    }

    fn credential(&self) -> Result<Credential> {
        // Two logins at once would each empty the cache under the other.
        static LOGGING_IN: Mutex<()> = Mutex::new(());
        let _turn = LOGGING_IN.lock().unwrap_or_else(PoisonError::into_inner);
        Credential::to_call(&self.principal, &self.keytab_name(), &self.cache()).map_err(|cause| {
            Error(format!("cannot log in as {}: {}", self.principal, explained(cause)))
        })
    }
}

/// A token for the web server on `host`, from the ticket of whoever runs this program.
pub fn negotiate_as_caller(host: &str) -> Result<Vec<u8>> {
    Ok(initiate(Credential::of_caller()?, Target::Web(host.into()))?.1)
}

fn initiate(credential: Credential, target: Target) -> Result<(Context, Vec<u8>)> {
    let target = match target {
        Target::Web(host) => Target::Web(canonical_host(&host)),
        principal @ Target::Principal(_) => principal,
    };
    Context::initiate(credential, &target)
}

/// On a thread of its own, so that a login waits for nothing else that blocks.
async fn off_the_runtime<T: Send + 'static>(
    turns: &'static Semaphore,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let turn = turns.acquire().await;
    let (reply, outcome) = oneshot::channel();
    let thread = std::thread::Builder::new().spawn(move || drop((reply.send(work()), turn)));
    thread.map_err(|error| Error(error.to_string()))?;
    outcome.await.map_err(|error| Error(error.to_string()))?.map_err(explained)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keytab_that_will_not_do_is_named_with_the_cause() {
        let folder = tempfile::tempdir().unwrap();
        let keytab = folder.path().join("rm.keytab");
        let login = Login::new("rm/_HOST@EXAMPLE.COM", "RM1.example", keytab.clone()).unwrap();
        let says = |words: &str| {
            let said = login.check().unwrap_err().0;
            assert!(said.contains(words), "{said}");
        };
        says("cannot read the keytab");
        std::fs::write(&keytab, "a password").unwrap();
        says("rm.keytab is not a keytab");
        std::fs::write(&keytab, keytab::tests::with(&["rm/rm1"])).unwrap();
        says("has no key for rm/rm1.example@EXAMPLE.COM; it has rm/rm1@EXAMPLE.COM");
    }
}
