//! The backup format, which owes nothing to sled. `docs/state.md` describes it.

use std::fs;
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::backend::Backend;
use crate::batch::is_table_name;
use crate::folder::{self, Lock};
use crate::on_disk::OnDisk;
use crate::{Batch, Migration, Store, StoreError, Summary};

const MAGIC: &[u8; 16] = b"WARPLINE-BACKUP\n";

/// A stream that keeps a checksum of what has passed through it.
struct Summed<T> {
    stream: T,
    hasher: crc32fast::Hasher,
}

impl<T> Summed<T> {
    fn new(stream: T) -> Self {
        Self { stream, hasher: crc32fast::Hasher::new() }
    }

    fn checksum(&self) -> [u8; 4] {
        self.hasher.clone().finalize().to_be_bytes()
    }
}

impl<W: Write> Summed<W> {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hasher.update(bytes);
        self.stream.write_all(bytes)
    }

    fn put_field(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.put(&(bytes.len() as u32).to_be_bytes())?;
        self.put(bytes)
    }
}

impl<R: Read> Summed<R> {
    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.stream.read_exact(&mut bytes)?;
        self.hasher.update(&bytes);
        Ok(bytes)
    }

    fn field(&mut self) -> io::Result<Vec<u8>> {
        let length = u32::from_be_bytes(self.array()?);
        // The length is not yet trusted, so memory grows only with the bytes that are there.
        let mut bytes = Vec::new();
        if (&mut self.stream).take(length.into()).read_to_end(&mut bytes)? < length as usize {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.hasher.update(&bytes);
        Ok(bytes)
    }
}

pub(crate) fn write(backend: &dyn Backend, out: impl Write) -> Result<Summary, StoreError> {
    let failed = |error| StoreError::io("write a backup of", backend.dir())(error);
    let mut out = Summed::new(BufWriter::new(out));
    out.put(&[MAGIC.as_slice(), &u32::from(backend.format()).to_be_bytes()].concat())
        .map_err(failed)?;
    let summary = backend.visit(&mut |table, key, value| {
        [table.as_bytes(), key, value]
            .iter()
            .try_for_each(|field| out.put_field(field))
            .map_err(failed)
    })?;
    out.put_field(&[]).map_err(failed)?;
    out.put(&summary.records().to_be_bytes()).map_err(failed)?;
    let checksum = out.checksum();
    out.put(&checksum).and_then(|()| out.stream.flush()).map_err(failed)?;
    Ok(summary)
}

/// The outcome of [`restore`].
#[derive(Debug)]
pub struct Restored {
    pub summary: Summary,
    /// Where the store that was in the way now lies.
    pub replaced: Option<PathBuf>,
}

/// Makes the store in `dir` from a backup. `prepare` sees the new store before it is put in place,
/// and may refuse it. A store that is already there is kept beside it, under another name.
pub fn restore<E: From<StoreError>>(
    backup: impl Read,
    dir: &Path,
    migration: Migration,
    prepare: impl FnOnce(&Store) -> Result<(), E>,
) -> Result<Restored, E> {
    let lock = dir.exists().then(|| Lock::folder(dir)).transpose()?;
    let draft = dir.with_added_extension("restoring");
    folder::remove_tree(&draft)?;
    let make = || {
        load(backup, &draft)?;
        Store::migrate(&draft, migration)?;
        let store = Store::open(&draft)?;
        let outcome = store.leave_log().map_err(E::from).and_then(|()| prepare(&store));
        let outcome = outcome.map(|()| store.summary());
        store.close();
        outcome
    };
    let summary = make().inspect_err(|_| drop(folder::remove_tree(&draft)))?;
    let replaced = lock.as_ref().and_then(|_| {
        (1u32..).map(|n| dir.with_added_extension(format!("replaced-{n}"))).find(|p| !p.exists())
    });
    // Going by way of the final name of the old store, `dir` holds one store or the other throughout.
    fs::rename(&draft, replaced.as_deref().unwrap_or(dir))
        .map_err(StoreError::io("rename", &draft))?;
    match &replaced {
        Some(replaced) => folder::exchange(dir, replaced)?,
        None => folder::sync_path(&dir.join(".."))?,
    }
    Ok(Restored { summary, replaced })
}

/// Makes a store of the backup's own format.
fn load(backup: impl Read, dir: &Path) -> Result<(), StoreError> {
    let bad = |cause: &str| StoreError::BadBackup { cause: cause.to_owned() };
    let failed = |error: io::Error| match error.kind() {
        ErrorKind::UnexpectedEof => bad("it ends too soon"),
        _ => StoreError::io("read the backup for", dir)(error),
    };
    let mut input = Summed::new(BufReader::new(backup));
    if input.array().map_err(failed)? != *MAGIC {
        return Err(bad("it was not written by `warpline state backup`"));
    }
    let found = u32::from_be_bytes(input.array().map_err(failed)?);
    let format = StoreError::check_format(found, Path::new("the backup"))?;
    let store = Store(Arc::new(OnDisk::open(dir, format)?));
    let mut next = || {
        let table = input.field().map_err(failed)?;
        if table.is_empty() {
            return Ok(None);
        }
        let table = String::from_utf8(table).ok().filter(|name| is_table_name(name.as_bytes()));
        let table = table.ok_or_else(|| bad("a table's name is garbled"))?;
        let (key, value) = (input.field().map_err(failed)?, input.field().map_err(failed)?);
        if key.len() > crate::batch::MAX_KEY_BYTES {
            return Err(bad("a key is garbled"));
        }
        let mut batch = Batch::new();
        batch.change(&table, &key, Some(value));
        Ok(Some(batch))
    };
    store.write_all(std::iter::from_fn(|| next().transpose()))?;
    let records = u64::from_be_bytes(input.array().map_err(failed)?);
    let checksum = input.checksum();
    if input.array().map_err(failed)? != checksum || records != store.summary().records() {
        return Err(bad("it fails its checksum"));
    }
    if input.stream.read(&mut [0]).map_err(failed)? > 0 {
        return Err(bad("other bytes follow its end"));
    }
    Ok(())
}
