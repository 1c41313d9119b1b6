//! Safe calls of GSSAPI. Those that make a credential or a context block, on files or on the KDC.
#![allow(unsafe_code)]

mod library;

use std::ffi::{CStr, CString, c_int};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use self::library::{Handle, Input, Library, Oid, OidSet, Output, Owned, Store, StoreEntry};
use crate::{Error, Name, Result, Target};

/// Kerberos, then SPNEGO.
static MECHANISMS: [Oid; 2] =
    [Oid::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02"), Oid::new(b"\x2b\x06\x01\x05\x05\x02")];
static PRINCIPAL_NAME: Oid = Oid::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01");
static SERVICE_ON_HOST: Oid = Oid::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04");

/// Mutual proof, detection of repeated and of missing messages, sealing, and signing.
const WANTED_FLAGS: u32 = 2 | 4 | 8 | 16 | 32;
const ANONYMOUS_FLAG: u32 = 64;

fn import(gss: &Library, text: &str, kind: &Oid) -> Result<Owned> {
    let (text, mut name) = (Input::of(text.as_bytes()), gss.no_name());
    // SAFETY: here and below, each pointer is to a value that outlives the call, or may be null.
    gss.call(|minor| unsafe { (gss.gss_import_name)(minor, &text, kind, &mut name.0) })?;
    Ok(name)
}

fn display(gss: &Library, name: &Owned) -> Result<String> {
    let mut text = Output::new();
    gss.call(|minor| unsafe { (gss.gss_display_name)(minor, name.0, &mut text, null_mut()) })?;
    // Two names must never read alike.
    String::from_utf8(text.bytes().into()).map_err(|_| Error("a principal is not UTF-8".into()))
}

fn c_string(bytes: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(bytes).map_err(|_| Error("a name holds a zero byte".into()))
}

/// That of `krb5.conf`.
pub fn default_realm() -> Result<&'static str> {
    static REALM: OnceLock<String> = OnceLock::new();
    if let Some(realm) = REALM.get() {
        return Ok(realm);
    }
    let gss = Library::get()?;
    let ask = || {
        let (bare, mut full) = (import(gss, "anybody", &PRINCIPAL_NAME)?, gss.no_name());
        gss.call(|minor| unsafe {
            (gss.gss_canonicalize_name)(minor, bare.0, &MECHANISMS[0], &mut full.0)
        })?;
        Ok(Name::parse(&display(gss, &full)?)?.realm.unwrap_or_default().to_owned())
    };
    let realm = ask().map_err(|cause: Error| {
        Error(format!("there is no default realm ({cause}); KRB5_CONFIG names another krb5.conf"))
    })?;
    Ok(REALM.get_or_init(|| realm))
}

/// Has this thread's calls of the library, by whatever code, take their tickets from `cache`.
pub(crate) fn use_cache(cache: &str) -> Result<()> {
    let (gss, cache) = (Library::get()?, c_string(cache)?);
    gss.call(|minor| unsafe { (gss.gss_krb5_ccache_name)(minor, cache.as_ptr(), null_mut()) })?;
    Ok(())
}

pub(crate) struct Credential(Owned);

// SAFETY: the library's handles belong to no thread, and we never share one.
unsafe impl Send for Credential {}

impl Credential {
    /// Takes a ticket for any key in the keytab.
    pub(crate) fn to_accept(keytab: &[u8]) -> Result<Self> {
        Self::acquire(None, 2, &[(c"keytab", keytab)])
    }

    /// The library logs in again whenever the ticket in `cache` is half spent.
    pub(crate) fn to_call(principal: &str, keytab: &[u8], cache: &str) -> Result<Self> {
        let store = [(c"client_keytab", keytab), (c"ccache", cache.as_bytes())];
        Self::acquire(Some(principal), 1, &store)
    }

    /// Whatever `kinit` has left.
    pub(crate) fn of_caller() -> Result<Self> {
        Self::acquire(None, 1, &[])
    }

    fn acquire(principal: Option<&str>, usage: c_int, store: &[(&CStr, &[u8])]) -> Result<Self> {
        let gss = Library::get()?;
        let name = principal.map_or(Ok(gss.no_name()), |it| import(gss, it, &PRINCIPAL_NAME))?;
        let values = store.iter().map(|(_, it)| c_string(*it)).collect::<Result<Vec<_>>>()?;
        let entries = store.iter().zip(&values);
        let entries: Vec<_> =
            entries.map(|((key, _), value)| StoreEntry(key.as_ptr(), value.as_ptr())).collect();
        let store = Store(entries.len() as u32, entries.as_ptr());
        let store = if entries.is_empty() { null() } else { &raw const store };
        let mut credential = gss.no_credential();
        // With both mechanisms at once, SPNEGO's vague failure would hide that of Kerberos.
        for count in [1, 2] {
            let mechanisms = OidSet(count, MECHANISMS.as_ptr());
            credential = gss.no_credential();
            let (out, none) = (&raw mut credential.0, null_mut());
            gss.call(|minor| unsafe {
                let acquire = gss.gss_acquire_cred_from;
                acquire(minor, name.0, 0, &mechanisms, usage, store, out, none, null_mut())
            })?;
        }
        Ok(Self(credential))
    }
}

/// What two principals share once they have proved themselves to each other.
pub struct Context {
    gss: &'static Library,
    handle: Handle,
    /// On the caller's side: with what it calls whom, and by which mechanism.
    call: Option<(Credential, Owned, &'static Oid)>,
}

// SAFETY: as for a credential. No call takes a shared reference.
unsafe impl Send for Context {}
unsafe impl Sync for Context {}

impl Context {
    /// Returns the caller's principal, the one that its ticket is for, and our proof.
    pub(crate) fn accept(with: &Credential, token: &[u8]) -> Result<(Self, [String; 2], Vec<u8>)> {
        let gss = Library::get()?;
        let mut this = Self { gss, handle: null_mut(), call: None };
        let (token, mut reply, mut flags) = (Input::of(token), Output::new(), 0);
        let (handle, none) = (&raw mut this.handle, null_mut::<Handle>());
        let is_complete = gss.call(|minor| unsafe {
            let (accept, unbound, time) = (gss.gss_accept_sec_context, null_mut(), null_mut());
            accept(
                minor, handle, with.0.0, &token, unbound, none, none, &mut reply, &mut flags, time,
                none,
            )
        })?;
        if !is_complete || flags & ANONYMOUS_FLAG != 0 {
            return Err(Error("the caller has shown no ticket in a name of its own".into()));
        }
        let (mut caller, mut target) = (gss.no_name(), gss.no_name());
        gss.call(|minor| unsafe {
            let (inquire, no_count, no_flag) = (gss.gss_inquire_context, null_mut(), null_mut());
            let (caller, target) = (&mut caller.0, &mut target.0);
            inquire(minor, this.handle, caller, target, no_count, none, no_count, no_flag, no_flag)
        })?;
        Ok((this, [display(gss, &caller)?, display(gss, &target)?], reply.bytes().into()))
    }

    /// Returns the first token to send.
    pub(crate) fn initiate(with: Credential, target: &Target) -> Result<(Self, Vec<u8>)> {
        let gss = Library::get()?;
        let (name, mechanism) = match target {
            Target::Principal(name) => (import(gss, name, &PRINCIPAL_NAME)?, &MECHANISMS[0]),
            Target::Web(host) => {
                (import(gss, &format!("HTTP@{host}"), &SERVICE_ON_HOST)?, &MECHANISMS[1])
            }
        };
        let mut this = Self { gss, handle: null_mut(), call: Some((with, name, mechanism)) };
        let (_, token) = this.step(&[])?;
        Ok((this, token))
    }

    /// Checks the proof of the service that we have called.
    pub fn confirm(&mut self, reply: &[u8]) -> Result<()> {
        let (is_complete, _) = self.step(reply)?;
        is_complete.then_some(()).ok_or_else(|| Error("the service has not proved itself".into()))
    }

    fn step(&mut self, token: &[u8]) -> Result<(bool, Vec<u8>)> {
        let (with, target, mechanism) =
            self.call.as_ref().ok_or_else(|| Error("this context was accepted".into()))?;
        let (gss, token, mut next) = (self.gss, Input::of(token), Output::new());
        let (handle, none) = (&raw mut self.handle, null_mut::<u32>());
        let is_complete = gss.call(|minor| unsafe {
            let (init, unbound, used) = (gss.gss_init_sec_context, null_mut(), null_mut());
            let (with, target, flags) = (with.0.0, target.0, WANTED_FLAGS);
            init(
                minor, with, handle, target, *mechanism, flags, 0, unbound, &token, used,
                &mut next, none, none,
            )
        })?;
        Ok((is_complete, next.bytes().into()))
    }

    /// Signs a message, and perhaps encrypts it.
    pub fn wrap(&mut self, message: &[u8], seal: bool) -> Result<Vec<u8>> {
        let (gss, message, mut out, mut sealed) = (self.gss, Input::of(message), Output::new(), 0);
        gss.call(|minor| unsafe {
            (gss.gss_wrap)(minor, self.handle, seal.into(), 0, &message, &mut sealed, &mut out)
        })?;
        Self::checked(&out, seal, sealed)
    }

    /// Refuses a message that is altered, repeated or out of turn.
    pub fn unwrap(&mut self, message: &[u8], seal: bool) -> Result<Vec<u8>> {
        let (gss, message, mut out, mut sealed) = (self.gss, Input::of(message), Output::new(), 0);
        gss.call(|minor| unsafe {
            (gss.gss_unwrap)(minor, self.handle, &message, &mut out, &mut sealed, null_mut())
        })?;
        Self::checked(&out, seal, sealed)
    }

    fn checked(message: &Output, seal: bool, sealed: c_int) -> Result<Vec<u8>> {
        if seal && sealed == 0 {
            return Err(Error("a message is not encrypted".into()));
        }
        Ok(message.bytes().into())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the library made it, and it is deleted once.
            unsafe { (self.gss.gss_delete_sec_context)(&mut 0, &mut self.handle, null_mut()) };
        }
    }
}
