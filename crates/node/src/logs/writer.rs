//! Writes a [`Log`], within its cap and within the room that the store can spare.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use super::{Attachment, Log, create_private};

/// With less free, the server accepts no application.
const STORE_FLOOR: u64 = 64 << 20;
/// What any log may keep, so that a short message is never lost.
const LEAST_KEPT: u64 = 8 << 10;
/// The end of a log is kept in about this many.
const SEGMENTS: u64 = 16;
/// The disk is looked at again after at most this much.
const REVIEW_BYTES: u64 = 4 << 20;

/// How much a log may keep on a disk of `size` bytes. Each takes only a part of what is to spare, so
/// that many together still leave the rest, and the part is far smaller once the store's reserve is reached.
fn allowance(cap: u64, free: u64, size: u64) -> u64 {
    let reserve = 2 * STORE_FLOOR + (size / 50).min(4 << 30);
    let spare = (free.saturating_sub(reserve) / 2).max(free.saturating_sub(STORE_FLOOR) / 256);
    spare.min(cap).max(LEAST_KEPT)
}

/// Half of the allowance is for the start, and half for the end.
pub struct LogWriter {
    log: Log,
    attachment: Attachment,
    cap: u64,
    head: File,
    /// The last segment, unless the next byte does not follow it.
    last: Option<File>,
    segments: VecDeque<Range<u64>>,
    end: u64,
    half: u64,
    review_at: u64,
}

impl LogWriter {
    /// Goes on where the last writer stopped.
    pub fn open(log: Log, cap: u64) -> io::Result<Self> {
        let folder = log.head.parent().unwrap_or(Path::new("/"));
        create_private(folder)?;
        let head = File::options().create(true).append(true).open(&log.head)?;
        head.lock()?;
        let extent = |start| Ok(start..start + log.segment(start).metadata()?.len());
        let segments: VecDeque<_> =
            log.segments().into_iter().map(extent).collect::<io::Result<_>>()?;
        let last =
            segments.back().map(|last| File::options().append(true).open(log.segment(last.start)));
        let (last, attachment) = (last.transpose()?, Attachment::in_folder(folder));
        let end = segments.back().map_or(head.metadata()?.len(), |last| last.end);
        Ok(Self { log, attachment, cap, head, last, segments, end, half: 0, review_at: 0 })
    }

    /// The offset of the next byte.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// Returns how many of the bytes it took. None means that it has no room but what the attached
    /// reader has yet to read.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.review();
        let first = |room: u64| &bytes[..room.min(bytes.len() as u64) as usize];
        if self.segments.is_empty() && self.end < self.half {
            let taken = self.head.write(first(self.half - self.end))?;
            self.end += taken as u64;
            return Ok(taken);
        }
        let segment_size = (self.half / SEGMENTS).max(LEAST_KEPT / 4);
        let filled = |writer: &Self| writer.segments.back().map_or(0, |last| last.end - last.start);
        if self.last.is_none() || filled(self) >= segment_size {
            self.begin_segment()?;
        }
        let room = self.make_room().min(segment_size - filled(self));
        let (Some(file), Some(extent), 1..) = (&mut self.last, self.segments.back_mut(), room)
        else {
            return Ok(0);
        };
        let taken = file.write(first(room))?;
        self.end += taken as u64;
        extent.end = self.end;
        // Those who wait for output watch the application's folder alone.
        let _ = self.head.set_modified(SystemTime::now());
        Ok(taken)
    }

    /// Leaves out `bytes`. Readers are told of the gap.
    pub fn skip(&mut self, bytes: u64) -> io::Result<()> {
        self.end += bytes;
        // The head must take no more, even if no segment can be made.
        self.segments.push_back(self.end..self.end);
        self.begin_segment()
    }

    /// Of an output that is known to reach `end`, how many of the next bytes would only be cut again.
    pub fn surplus(&mut self, end: u64) -> u64 {
        self.review();
        let is_wanted =
            (self.segments.is_empty() && self.end < self.half) || self.attachment.holds();
        if is_wanted { 0 } else { end.saturating_sub(self.half).saturating_sub(self.end) }
    }

    fn review(&mut self) {
        if self.end >= self.review_at {
            let (free, size) = rustix::fs::fstatvfs(&self.head).map_or((u64::MAX, 0), |disk| {
                (
                    disk.f_bavail.saturating_mul(disk.f_frsize),
                    disk.f_blocks.saturating_mul(disk.f_frsize),
                )
            });
            self.half = allowance(self.cap, free, size) / 2;
            self.review_at = self.end + (self.half / SEGMENTS).min(REVIEW_BYTES);
        }
    }

    fn begin_segment(&mut self) -> io::Result<()> {
        self.last = None;
        if !self.log.mark().exists() {
            create_private(&self.log.rest())?;
            File::create(self.log.mark())?;
        }
        self.last = Some(File::create(self.log.segment(self.end))?);
        while let Some(empty) = self.segments.pop_back_if(|last| last.is_empty()) {
            if empty.start != self.end {
                let _ = fs::remove_file(self.log.segment(empty.start));
            }
        }
        self.segments.push_back(self.end..self.end);
        Ok(())
    }

    /// Removes old segments until there is room, and returns how much.
    fn make_room(&mut self) -> u64 {
        let mut kept: u64 = self.segments.iter().map(|extent| extent.end - extent.start).sum();
        if kept >= self.half {
            let done_with = if self.attachment.holds() { self.log.read_so_far() } else { u64::MAX };
            while kept >= self.half
                && let Some(oldest) = self.segments.pop_front_if(|oldest| oldest.end <= done_with)
            {
                let _ = fs::remove_file(self.log.segment(oldest.start));
                kept -= oldest.end - oldest.start;
            }
        }
        self.half.saturating_sub(kept)
    }
}

impl Drop for LogWriter {
    /// A child that is between fork and exec has the file open too.
    fn drop(&mut self) {
        let _ = self.head.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Piece;

    const CAP: u64 = 64 << 10;
    const MB: u64 = 1 << 20;

    fn bytes(offsets: Range<u64>) -> Vec<u8> {
        offsets.map(|offset| (offset % 251) as u8).collect()
    }

    fn new_log() -> (tempfile::TempDir, Log) {
        let folder = tempfile::tempdir().unwrap();
        let log = Log::at(folder.path().join("run.out"));
        (folder, log)
    }

    /// Returns whether it got there.
    fn write_until(writer: &mut LogWriter, end: u64) -> bool {
        while writer.end() < end {
            if writer.write(&bytes(writer.end()..end.min(writer.end() + 5000))).unwrap() == 0 {
                return false;
            }
        }
        true
    }

    #[test]
    fn up_to_the_cap_all_is_kept_and_past_it_the_start_and_the_end() {
        let (_folder, log) = new_log();
        assert!(write_until(&mut LogWriter::open(log.clone(), CAP).unwrap(), CAP));
        assert_eq!(log.read(0, MB).unwrap(), Piece { offset: 0, bytes: bytes(0..CAP) });

        let mut writer = LogWriter::open(log.clone(), CAP).unwrap();
        assert!(write_until(&mut writer, MB) && log.is_being_written());
        drop(writer);
        let start = log.read(0, MB).unwrap();
        let end = log.read(start.end(), MB).unwrap();
        assert_eq!(start.bytes, bytes(0..CAP / 2));
        assert_eq!(end.bytes, bytes(end.offset..MB));
        assert!((CAP * 7 / 16..=CAP / 2).contains(&(MB - end.offset)));
        assert_eq!((log.end(), log.is_being_written()), (MB, false));
        assert_eq!(log.read(u64::MAX, MB).unwrap().bytes, b"");
    }

    #[test]
    fn an_attached_reader_gets_every_byte_until_it_has_gone() {
        let (folder, log) = new_log();
        let attachment = Attachment::in_folder(folder.path());
        attachment.begin().unwrap();
        let (mut writer, mut read) = (LogWriter::open(log.clone(), CAP).unwrap(), Vec::new());
        let mut random = fastrand::Rng::with_seed(1);
        while (read.len() as u64) < MB {
            write_until(&mut writer, MB);
            assert!(writer.end() <= read.len() as u64 + CAP);
            read.extend(log.read(read.len() as u64, random.u64(1..CAP)).unwrap().bytes);
            assert_eq!(log.read(read.len() as u64, 0).unwrap().offset, read.len() as u64);
            log.mark_read(read.len() as u64);
        }
        assert!(read == bytes(0..MB));

        assert!(!write_until(&mut writer, 2 * MB));
        let long_ago = SystemTime::now() - Attachment::LEASE;
        File::open(folder.path().join("attached")).unwrap().set_modified(long_ago).unwrap();
        assert!(write_until(&mut writer, 2 * MB));
    }

    #[test]
    fn what_is_skipped_is_a_gap() {
        let (_folder, log) = new_log();
        let mut writer = LogWriter::open(log.clone(), CAP).unwrap();
        write_until(&mut writer, 10);
        [5, 5].into_iter().try_for_each(|bytes| writer.skip(bytes)).unwrap();
        assert_eq!(log.read(10, MB).unwrap(), Piece { offset: 20, bytes: Vec::new() });
        write_until(&mut writer, 30);
        assert_eq!(log.read(0, MB).unwrap().bytes, bytes(0..10));
        assert_eq!(log.read(10, MB).unwrap(), Piece { offset: 20, bytes: bytes(20..30) });
    }

    #[test]
    fn a_thousand_endless_outputs_leave_the_store_its_room() {
        for size in [200 * MB, 20_000 * MB] {
            let take_from = |free: u64| free - allowance(u64::MAX, free, size);
            assert!((0..1000).fold(size, |free, _| take_from(free)) > STORE_FLOOR);
        }
        assert_eq!(allowance(1024 * MB, 5000 * MB, 20_000 * MB), 1024 * MB);
    }
}
