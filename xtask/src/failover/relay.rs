//! Passes connections on between two of our loopback ports, and fails as a network does when told to.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use anyhow::Result;

/// ZooKeeper's number for a transaction, which follows a request's length and id.
const MULTI: [u8; 4] = 14u32.to_be_bytes();

pub(super) struct Relay {
    pub(super) address: String,
    listener: Arc<TcpListener>,
    faults: Arc<Faults>,
}

#[derive(Default)]
struct Faults {
    is_cut: Mutex<bool>,
    mended: Condvar,
    loses_reply: AtomicBool,
    is_dropped: AtomicBool,
}

impl Faults {
    fn wait_while_cut(&self) {
        drop(self.mended.wait_while(self.is_cut.lock().expect("none panics"), |is_cut| *is_cut));
    }
}

impl Relay {
    pub(super) fn to(target: &str) -> Result<Self> {
        let listener = Arc::new(TcpListener::bind("127.0.0.1:0")?);
        let (address, faults) = (listener.local_addr()?.to_string(), Arc::<Faults>::default());
        let relay = Self { address, listener: Arc::clone(&listener), faults: Arc::clone(&faults) };
        let target = target.to_owned();
        thread::spawn(move || {
            for near in
                listener.incoming().flatten().take_while(|_| !faults.is_dropped.load(SeqCst))
            {
                faults.wait_while_cut();
                let Ok(far) = TcpStream::connect(&target) else { continue };
                let (ends, is_doomed) = (Arc::new([near, far]), Arc::<AtomicBool>::default());
                for from in 0..2 {
                    let (ends, faults, is_doomed) =
                        (ends.clone(), faults.clone(), is_doomed.clone());
                    thread::spawn(move || pump(&ends, from, &faults, &is_doomed));
                }
            }
        });
        Ok(relay)
    }

    /// While it is cut, nothing passes, neither end is told, and after the first few no connection is made.
    pub(super) fn cut(&self, is_cut: bool) {
        *self.faults.is_cut.lock().expect("none panics") = is_cut;
        self.faults.mended.notify_all();
        rustix::net::listen(&*self.listener, if is_cut { 0 } else { 128 })
            .expect("it listens already");
    }

    /// The next commit reaches ZooKeeper, and the connection breaks in place of its reply.
    pub(super) fn lose_a_reply(&self) {
        self.faults.loses_reply.store(true, SeqCst);
    }

    pub(super) fn has_lost_it(&self) -> bool {
        !self.faults.loses_reply.load(SeqCst)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut(false);
        self.faults.is_dropped.store(true, SeqCst);
        let _ = TcpStream::connect(&self.address);
    }
}

fn pump(ends: &[TcpStream; 2], from: usize, faults: &Faults, is_doomed: &AtomicBool) {
    let (mut source, mut sink, mut buffer) = (&ends[from], &ends[1 - from], vec![0; 64 << 10]);
    let _ = sink.set_nodelay(true);
    loop {
        let length = source.read(&mut buffer).unwrap_or(0);
        let bytes = &buffer[..length];
        faults.wait_while_cut();
        let is_commit =
            || bytes.get(8..12) == Some(&MULTI) && bytes.windows(5).any(|it| it == b"/log/");
        if from == 0 && faults.loses_reply.load(SeqCst) && is_commit() {
            faults.loses_reply.store(false, SeqCst);
            is_doomed.store(true, SeqCst);
        }
        if length == 0 || (from == 1 && is_doomed.load(SeqCst)) || sink.write_all(bytes).is_err() {
            return ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
        }
    }
}
