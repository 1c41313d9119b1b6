//! Our standard input, which is the job's where it can be.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use warpline_node::Offer;
use warpline_wire::{Process, Run, RunState};

use super::terminal::Terminal;
use crate::output::remark;

const CANNOT_READ: &str = "cannot read our standard input";
const CURE: &str = "to give it a file, run: sh -c 'CMD < FILE'";

#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// Nothing will ever come of it.
    Empty,
    Terminal,
    /// With the place at which we found it.
    File(u64),
    /// Such as a pipe: what one try has read, the next cannot.
    Stream,
}

pub(super) struct Input {
    source: Source,
    /// Whether it is on offer to a lone run.
    is_offered: bool,
    /// The tries that have been given it.
    takers: Arc<Mutex<BTreeSet<u32>>>,
    has_explained: bool,
    /// It takes the place of all the above.
    terminal: Option<Terminal>,
}

impl Input {
    /// Says in `process` what the runs are to read. `is_lone` is for a single run that we stay attached to.
    pub(super) fn offer(process: &mut Process, is_lone: bool) -> io::Result<Self> {
        let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let source = Source::of(&file)?;
        let is_offered = is_lone && source != Source::Empty;
        let mut input = Self {
            source,
            is_offered,
            takers: Arc::default(),
            has_explained: false,
            terminal: None,
        };
        process.has_input = source != Source::Empty;
        if is_offered {
            let (offer, takers) = (Offer::new()?, Arc::clone(&input.takers));
            process.input_ticket = Some(offer.ticket());
            thread::spawn(move || hand_out(&offer, &file, source, &takers));
        } else if matches!(source, Source::File(_) | Source::Stream) {
            input.explain().iter().for_each(|text| remark!("{text}"));
        }
        Ok(input)
    }

    pub(super) fn of_terminal(terminal: Terminal) -> Self {
        let (source, takers, terminal) = (Source::Empty, Arc::default(), Some(terminal));
        Self { source, is_offered: false, takers, has_explained: false, terminal }
    }

    /// Gives us our terminal back, if the job had it.
    pub(super) fn close(&mut self) {
        self.terminal = None;
    }

    /// What to say, once, of a try that has ended without having had it.
    pub(super) fn remark_on(&mut self, run: &Run) -> Option<String> {
        let has_run = run.cause.as_deref() == Some("exited");
        let is_missed = match self.source {
            Source::Empty => false,
            // Most commands that are typed never read their terminal.
            Source::Terminal => run.state != RunState::Succeeded,
            Source::File(_) | Source::Stream => true,
        };
        let had_it = self.takers.lock().is_ok_and(|takers| takers.contains(&run.try_number));
        (has_run && is_missed && !had_it).then(|| self.explain())?
    }

    fn explain(&mut self) -> Option<String> {
        let was_taken = self.takers.lock().is_ok_and(|takers| !takers.is_empty());
        let text = match self.source {
            Source::Terminal => "should it have wanted our standard input: only a single run on this machine, in the foreground, can read the terminal".into(),
            _ if !self.is_offered => format!("a job that is detached or has several runs {CANNOT_READ}; {CURE}"),
            Source::Stream if was_taken => format!("a later try {CANNOT_READ}, since an earlier one has had it; {CURE}"),
            Source::Empty | Source::File(_) | Source::Stream => {
                format!("a run that is not on this machine's embedded node {CANNOT_READ}; {CURE}")
            }
        };
        (!std::mem::replace(&mut self.has_explained, true)).then_some(text)
    }
}

impl Source {
    fn of(mut file: &File) -> io::Result<Self> {
        let facts = file.metadata()?;
        let is_null = facts.file_type().is_char_device()
            && fs::metadata("/dev/null").is_ok_and(|null| null.rdev() == facts.rdev());
        if file.is_terminal() {
            return Ok(Self::Terminal);
        }
        if facts.is_file()
            && let Ok(place) = file.stream_position()
        {
            let is_at_end = file.read_at(&mut [0], place).is_ok_and(|length| length == 0);
            return Ok(if is_at_end { Self::Empty } else { Self::File(place) });
        }
        let mut state = [PollFd::new(file, PollFlags::IN)];
        poll(&mut state, Some(&Timespec::default()))?;
        Ok(if is_null || state[0].revents() == PollFlags::HUP { Self::Empty } else { Self::Stream })
    }
}

fn hand_out(offer: &Offer, mut file: &File, source: Source, takers: &Mutex<BTreeSet<u32>>) {
    while let (Ok(taker), Ok(mut takers)) = (offer.next_taker(), takers.lock()) {
        let can_have_it = match source {
            Source::File(place) => file.seek(SeekFrom::Start(place)).is_ok(),
            // From the background it would take what is typed for the shell.
            Source::Terminal => !rustix::termios::tcgetpgrp(file)
                .is_ok_and(|group| group != rustix::process::getpgrp()),
            Source::Empty | Source::Stream => takers.is_empty(),
        };
        let number = taker.try_number;
        if can_have_it && taker.give(file.as_fd()).is_ok() {
            takers.insert(number);
        }
    }
}
