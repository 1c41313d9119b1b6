//! Passes the submitter's standard input to a run on the same machine, as a descriptor, so that the
//! run takes only what it reads.
//!
//! The submitter listens on an abstract socket, whose name anybody can see and, once it is closed,
//! take. So the job's ticket has two secrets beside the name, and each side shows one.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType, connect, recvmsg,
    sendmsg, socket_with,
};

const PART_BYTES: usize = 16;
/// A stranger who connects and says nothing holds up the run for no longer.
const KNOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// For a submitter that is suspended.
const ANSWER_TIMEOUT: Timespec = Timespec { tv_sec: 60, tv_nsec: 0 };

/// The socket's name, the run's secret and the submitter's.
struct Ticket([[u8; PART_BYTES]; 3]);

impl Ticket {
    fn parse(text: &str) -> Option<Self> {
        let mut parts = [[0; PART_BYTES]; 3];
        hex::decode_to_slice(text, parts.as_flattened_mut()).ok().map(|()| Self(parts))
    }

    fn name(&self) -> String {
        format!("warpline/input/{}", hex::encode(self.0[0]))
    }
}

/// The submitter's end.
pub struct Offer {
    listener: UnixListener,
    ticket: Ticket,
}

/// A try that is about to start, and waits for its input. Dropping this refuses it.
pub struct Taker {
    pub try_number: u32,
    stream: UnixStream,
    answer: [u8; PART_BYTES],
}

impl Offer {
    pub fn new() -> io::Result<Self> {
        let mut ticket = Ticket([[0; PART_BYTES]; 3]);
        getrandom::fill(ticket.0.as_flattened_mut())
            .map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self {
            listener: UnixListener::bind_addr(&SocketAddr::from_abstract_name(ticket.name())?)?,
            ticket,
        })
    }

    pub fn ticket(&self) -> String {
        hex::encode(self.ticket.0.as_flattened())
    }

    /// Waits for somebody who has the ticket.
    pub fn next_taker(&self) -> io::Result<Taker> {
        let [_, secret, answer] = self.ticket.0;
        loop {
            let (mut stream, _) = self.listener.accept()?;
            stream.set_read_timeout(Some(KNOCK_TIMEOUT))?;
            let (mut shown, mut number) = ([0; PART_BYTES], [0; 4]);
            let heard = stream.read_exact(&mut shown).and_then(|()| stream.read_exact(&mut number));
            if heard.is_ok() && u128::from_ne_bytes(shown) == u128::from_ne_bytes(secret) {
                return Ok(Taker { try_number: u32::from_be_bytes(number), stream, answer });
            }
        }
    }
}

impl Taker {
    pub fn give(self, input: BorrowedFd<'_>) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (descriptors, mut control) = ([input], SendAncillaryBuffer::new(&mut space));
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        sendmsg(&self.stream, &[IoSlice::new(&self.answer)], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }
}

/// The run's end. Gives up as soon as `interruption` can be read.
pub(super) fn take(ticket: &str, try_number: u32, interruption: BorrowedFd<'_>) -> Option<OwnedFd> {
    let ticket = Ticket::parse(ticket)?;
    let [_, secret, answer] = ticket.0;
    // Without waiting, which a submitter that never accepts could make us do for ever.
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
    connect(&socket, &SocketAddrUnix::new_abstract_name(ticket.name().as_bytes()).ok()?).ok()?;
    let mut stream = UnixStream::from(socket);
    stream.write_all(&[&secret[..], &try_number.to_be_bytes()].concat()).ok()?;
    let mut awaited =
        [PollFd::new(&stream, PollFlags::IN), PollFd::new(&interruption, PollFlags::IN)];
    poll(&mut awaited, Some(&ANSWER_TIMEOUT)).ok()?;

    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut shown, mut control) = ([0; PART_BYTES], RecvAncillaryBuffer::new(&mut space));
    recvmsg(&stream, &mut [IoSliceMut::new(&mut shown)], &mut control, RecvFlags::CMSG_CLOEXEC)
        .ok()?;
    let RecvAncillaryMessage::ScmRights(mut descriptors) = control.drain().next()? else {
        return None;
    };
    descriptors.next().filter(|_| shown == answer)
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn each_side_must_show_its_secret() {
        let offer = Offer::new().unwrap();
        let ticket = offer.ticket();
        std::thread::spawn(move || {
            while let Ok(taker) = offer.next_taker() {
                let (input, mut feed) = io::pipe().unwrap();
                write!(feed, "for try {}", taker.try_number).unwrap();
                taker.give(input.as_fd()).unwrap();
            }
        });
        let (never, _open) = io::pipe().unwrap();
        for part in [1, 2] {
            let mut forged = Ticket::parse(&ticket).unwrap();
            forged.0[part][0] ^= 1;
            assert!(take(&hex::encode(forged.0.as_flattened()), 1, never.as_fd()).is_none());
        }
        let input = File::from(take(&ticket, 7, never.as_fd()).unwrap());
        assert_eq!(io::read_to_string(input).unwrap(), "for try 7");
    }
}
