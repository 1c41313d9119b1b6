//! A small file outside sled that says how far the database has come.
//!
//! Sled opens a truncated file as an older or empty database without complaint. The stamp is what
//! shows that commits are missing.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::StoreError;
use crate::folder::sync_path;
use crate::inventory::StoreId;

pub(crate) const FILE_NAME: &str = "stamp";
const MAGIC: &[u8; 8] = b"WARPLINE";

#[derive(Debug, Clone, Copy)]
pub(crate) struct Stamp {
    pub(crate) format: u8,
    pub(crate) id: StoreId,
    /// Zero while the store is being made.
    pub(crate) commit: u64,
}

impl Stamp {
    pub(crate) fn read(dir: &Path) -> Result<Option<Self>, StoreError> {
        let path = dir.join(FILE_NAME);
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(StoreError::io("read", &path)(error)),
        };
        let garbled = || StoreError::damaged(dir, format!("its file `{FILE_NAME}` is garbled"));
        // Every format begins with the magic and its number, and ends with a checksum.
        let (format, body) = bytes
            .split_last_chunk()
            .filter(|(body, checksum)| crc32fast::hash(body).to_be_bytes() == **checksum)
            .and_then(|(body, _)| body.strip_prefix(MAGIC)?.split_first_chunk())
            .ok_or_else(garbled)?;
        let format = StoreError::check_format(u32::from_be_bytes(*format), dir)?;
        let (id, commit) = body.split_first_chunk().ok_or_else(garbled)?;
        let commit = u64::from_be_bytes(commit.try_into().map_err(|_| garbled())?);
        Ok(Some(Self { format, id: *id, commit }))
    }

    /// Writes the stamp of a store that is about to be made.
    pub(crate) fn create(dir: &Path, format: u8) -> Result<Self, StoreError> {
        let mut stamp = Self { format, id: StoreId::default(), commit: 0 };
        getrandom::fill(&mut stamp.id).map_err(|error| {
            StoreError::io("draw an id for", dir)(std::io::Error::other(error.to_string()))
        })?;
        let draft = dir.join("stamp.new");
        fs::write(&draft, stamp.encode()).map_err(StoreError::io("write", &draft))?;
        sync_path(&draft)?;
        fs::rename(&draft, dir.join(FILE_NAME)).map_err(StoreError::io("rename", &draft))?;
        sync_path(dir)?;
        Ok(stamp)
    }

    pub(crate) fn encode(self) -> Vec<u8> {
        let format = u32::from(self.format);
        let mut bytes =
            [MAGIC.as_slice(), &format.to_be_bytes(), &self.id, &self.commit.to_be_bytes()]
                .concat();
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        bytes
    }
}

/// The stamp, open for rewriting in place. It fits one sector, so a write is never torn.
#[derive(Debug)]
pub(crate) struct StampFile {
    file: File,
    path: PathBuf,
}

impl StampFile {
    pub(crate) fn open(dir: &Path) -> Result<Self, StoreError> {
        let path = dir.join(FILE_NAME);
        let file =
            File::options().write(true).open(&path).map_err(StoreError::io("open", &path))?;
        Ok(Self { file, path })
    }

    pub(crate) fn write(&self, stamp: Stamp) -> Result<(), StoreError> {
        self.file.write_all_at(&stamp.encode(), 0).map_err(StoreError::io("write", &self.path))
    }

    pub(crate) fn sync(&self) -> Result<(), StoreError> {
        self.file.sync_data().map_err(StoreError::io("sync", &self.path))
    }
}
