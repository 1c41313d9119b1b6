//! The functions of MIT's library (RFC 2744), and owners for what they hand out.

use std::ffi::{c_char, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use crate::{Error, Result};

const FILE: &str = "libgssapi_krb5.so.2";

pub(super) type Handle = *mut c_void;

#[repr(C)]
pub(super) struct Oid(u32, *const u8);

// SAFETY: it points at a constant.
unsafe impl Sync for Oid {}

impl Oid {
    pub(super) const fn new(der: &'static [u8]) -> Self {
        Self(der.len() as u32, der.as_ptr())
    }
}

#[repr(C)]
pub(super) struct OidSet(pub(super) usize, pub(super) *const Oid);

#[repr(C)]
pub(super) struct StoreEntry(pub(super) *const c_char, pub(super) *const c_char);

#[repr(C)]
pub(super) struct Store(pub(super) u32, pub(super) *const StoreEntry);

/// Bytes that the library reads.
#[repr(C)]
pub(super) struct Input<'a>(usize, *const u8, PhantomData<&'a [u8]>);

impl<'a> Input<'a> {
    pub(super) fn of(bytes: &'a [u8]) -> Self {
        Self(bytes.len(), bytes.as_ptr(), PhantomData)
    }
}

/// Bytes that the library has allocated.
#[repr(C)]
pub(super) struct Output(usize, *mut u8);

impl Output {
    pub(super) fn new() -> Self {
        Self(0, null_mut())
    }

    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: only the library fills it in, with an allocation of this length.
        if self.1.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(self.1, self.0) } }
    }

    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).trim_end_matches('\0').into()
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if !self.1.is_null()
            && let Ok(gss) = Library::get()
        {
            // SAFETY: the library allocated it, and it is released once.
            unsafe { (gss.gss_release_buffer)(&mut 0, self) };
        }
    }
}

/// A name or a credential, with the function that releases it.
pub(super) struct Owned(pub(super) Handle, unsafe extern "C" fn(*mut u32, *mut Handle) -> u32);

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the library made it, and it is released once.
            unsafe { (self.1)(&mut 0, &mut self.0) };
        }
    }
}

/// Each function takes a place for the minor status first, and returns the major one.
macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        pub(super) struct Library {
            $(pub(super) $name: unsafe extern "C" fn(*mut u32, $($argument),*) -> u32,)*
            _loaded: libloading::Library,
        }

        fn load() -> Result<Library, libloading::Error> {
            // SAFETY: the library's initialisers ask nothing of us, and the types are those of its headers.
            unsafe {
                let loaded = libloading::Library::new(FILE)?;
                Ok(Library { $($name: *loaded.get(stringify!($name))?,)* _loaded: loaded })
            }
        }
    };
}

functions! {
    gss_import_name(*const Input, *const Oid, *mut Handle);
    gss_canonicalize_name(Handle, *const Oid, *mut Handle);
    gss_display_name(Handle, *mut Output, *mut Handle);
    gss_display_status(u32, c_int, *const Oid, *mut u32, *mut Output);
    gss_acquire_cred_from(Handle, u32, *const OidSet, c_int, *const Store, *mut Handle, *mut Handle, *mut u32);
    gss_accept_sec_context(*mut Handle, Handle, *const Input, Handle, *mut Handle, *mut Handle, *mut Output, *mut u32, *mut u32, *mut Handle);
    gss_init_sec_context(Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle, *const Input, *mut Handle, *mut Output, *mut u32, *mut u32);
    gss_inquire_context(Handle, *mut Handle, *mut Handle, *mut u32, *mut Handle, *mut u32, *mut c_int, *mut c_int);
    gss_wrap(Handle, c_int, u32, *const Input, *mut c_int, *mut Output);
    gss_unwrap(Handle, *const Input, *mut Output, *mut c_int, *mut u32);
    gss_krb5_ccache_name(*const c_char, *mut *const c_char);
    gss_delete_sec_context(*mut Handle, *mut Output);
    gss_release_buffer(*mut Output);
    gss_release_name(*mut Handle);
    gss_release_cred(*mut Handle);
}

impl Library {
    pub(super) fn get() -> Result<&'static Self> {
        static LOADED: LazyLock<Result<Library>> = LazyLock::new(|| {
            load().map_err(|error| {
                let cause = std::error::Error::source(&error).unwrap_or(&error);
                Error(format!(
                    "Kerberos needs MIT's GSSAPI library, which cannot be loaded ({cause}); install \
                     libgssapi-krb5-2 on Debian, or krb5-libs on Red Hat"
                ))
            })
        });
        LOADED.as_ref().map_err(Error::clone)
    }

    pub(super) fn no_name(&self) -> Owned {
        Owned(null_mut(), self.gss_release_name)
    }

    pub(super) fn no_credential(&self) -> Owned {
        Owned(null_mut(), self.gss_release_cred)
    }

    /// Makes a call, which must be complete or in need of another token. Returns whether it is complete.
    pub(super) fn call(&self, call: impl FnOnce(*mut u32) -> u32) -> Result<bool> {
        const GENERAL_FAILURE: u32 = 13 << 16;
        let mut minor = 0;
        match call(&mut minor) {
            0 => Ok(true),
            1 => Ok(false),
            GENERAL_FAILURE => Err(Error(self.words(minor, 2))),
            // The bits for a repeated or a missing message come with no error beside them.
            major @ ..0x1_0000 => Err(Error(self.words(major, 1))),
            major => Err(Error(match self.words(minor, 2) {
                detail if ["", "Success", "Unknown error"].contains(&&*detail) => {
                    self.words(major, 1)
                }
                detail => detail,
            })),
        }
    }

    fn words(&self, status: u32, kind: c_int) -> String {
        let mut text = Output::new();
        // SAFETY: each pointer is to a live value or may be null.
        unsafe { (self.gss_display_status)(&mut 0, status, kind, null(), &mut 0, &mut text) };
        text.text()
    }
}
