//! One output of one try, on disk.
//!
//! Its start is in the file `RUN.out`, which for most runs is all of it. What follows is in the folder
//! `RUN.out.rest`, in segments named by their offsets, of which the oldest are removed. An offset
//! counts all that the run has written, kept or not.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct Log {
    pub(super) head: PathBuf,
}

/// Bytes that were written one after another.
#[derive(Debug, PartialEq)]
pub struct Piece {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

/// What a reader is shown in place of what is missing.
pub fn cut_notice(bytes: u64) -> String {
    format!(
        "\nwarpline: {bytes} bytes were cut here, to stay within history.max_output and the room on the server's disk\n"
    )
}

impl Log {
    pub fn at(head: PathBuf) -> Self {
        Self { head }
    }

    /// How much has been written.
    pub fn end(&self) -> u64 {
        loop {
            let Some(&last) = self.segments().last() else {
                return self.head.metadata().map_or(0, |file| file.len());
            };
            match self.segment(last).metadata() {
                // A later one has come since.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => return last + file.map_or(0, |file| file.len()),
            }
        }
    }

    /// For a copy that may never be finished here.
    pub fn mark_partial(&self, is_partial: bool) -> io::Result<()> {
        let mark = self.head.with_added_extension("partial");
        if is_partial { File::create(mark).map(drop) } else { fs::remove_file(mark) }
    }

    pub fn is_whole(&self) -> bool {
        self.head.exists() && !self.head.with_added_extension("partial").exists()
    }

    /// Whether a [`LogWriter`](super::LogWriter) has it open, as it has while a killed run tidies up.
    pub fn is_being_written(&self) -> bool {
        File::open(&self.head)
            .is_ok_and(|head| matches!(head.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Up to `limit` bytes from `offset`, or from the next that is kept. No bytes means the end.
    pub fn read(&self, offset: u64, limit: u64) -> io::Result<Piece> {
        // Listed first: a file is complete once a later one exists.
        let segments = self.segments();
        let (earlier, later) =
            segments.split_at(segments.partition_point(|&start| start <= offset));
        let mut piece = Piece { offset, bytes: Vec::new() };
        match earlier.last() {
            Some(&start) => piece.extend(self.segment(start), start, limit)?,
            None => piece.extend(self.head.clone(), 0, limit)?,
        };
        let mut later = later.iter();
        loop {
            // By name, since a listing may miss what is made meanwhile.
            while piece.extend(self.segment(piece.end()), piece.end(), limit)? {}
            match later.next().filter(|_| piece.bytes.is_empty() && limit > 0) {
                Some(&start) => piece.offset = start,
                None => return Ok(piece),
            }
        }
    }

    /// The attached reader's word that it has all before `offset`.
    pub fn mark_read(&self, offset: u64) {
        if let Ok(mark) = File::options().write(true).open(self.mark()) {
            let _ = mark.write_all_at(&offset.to_be_bytes(), 0);
        }
    }

    pub(super) fn read_so_far(&self) -> u64 {
        let mark = fs::read(self.mark()).ok().and_then(|bytes| bytes.try_into().ok());
        mark.map_or(0, u64::from_be_bytes)
    }

    pub(super) fn rest(&self) -> PathBuf {
        self.head.with_added_extension("rest")
    }

    pub(super) fn mark(&self) -> PathBuf {
        self.rest().join("read")
    }

    pub(super) fn segment(&self, start: u64) -> PathBuf {
        self.rest().join(start.to_string())
    }

    /// Their offsets, in order.
    pub(super) fn segments(&self) -> Vec<u64> {
        let entries = fs::read_dir(self.rest()).into_iter().flatten().flatten();
        let mut starts: Vec<u64> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        starts.sort_unstable();
        starts
    }
}

impl Piece {
    pub fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    /// Goes on with a file whose first byte has the offset `start`. Returns whether it had anything.
    fn extend(&mut self, path: PathBuf, start: u64, limit: u64) -> io::Result<bool> {
        let mut file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            file => file?,
        };
        let from = self.end() - start;
        let wanted =
            file.metadata()?.len().saturating_sub(from).min(limit - self.bytes.len() as u64);
        if wanted == 0 {
            return Ok(false);
        }
        file.seek(SeekFrom::Start(from))?;
        self.bytes.reserve(wanted as usize);
        Ok(file.take(wanted).read_to_end(&mut self.bytes)? > 0)
    }
}
