//! The process that owns the runs. It serves one server at a time, and ends when it has neither a
//! server nor a run.

mod holdings;
mod journal;
mod keepers;
mod predecessor;
mod run;
mod runs;

use std::fs::{self, TryLockError};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Interest, Lines};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixDatagram, UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

use super::keeper::signals;
use super::protocol::{Greeting, Home, VERSION, line};
use super::raise_file_limit;
use runs::Runs;

/// How long a new supervisor waits for the server that started it.
const FIRST_ATTACH_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// The whole life of the supervisor of `data_dir`. Returns at once if there already is one.
///
/// It takes over the process: its descriptors, its session, its signals and all of its children.
pub fn supervise(data_dir: &Path) -> io::Result<()> {
    close_inherited()?;
    signals::restore_defaults_but(&[libc::SIGPIPE, libc::SIGHUP, libc::SIGINT, libc::SIGXFSZ]);
    raise_file_limit();
    let home = Home::open(data_dir)?;
    match home.handle.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(()),
        outcome => outcome?,
    }
    // Out of reach of the terminal's Ctrl-C and hang-up, which are meant for the server.
    rustix::process::setsid()?;
    // Should a keeper be killed, its processes become our children.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let mut runs = Runs::recover(&home, data_dir)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(serve(&home, &mut runs))?;
    runs.close()
}

/// Whatever the server was started with must not reach a run, nor stay open for as long as one lasts.
#[allow(unsafe_code)]
fn close_inherited() -> io::Result<()> {
    let open = fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<RawFd> =
        open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: this process has opened nothing but the listing, which is closed already.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

async fn serve(home: &Home, runs: &mut Runs) -> io::Result<()> {
    let mut children = signal(SignalKind::child())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let reports = UnixDatagram::from_std(runs.reports()?)?;
    let _ = fs::remove_file(home.socket());
    let listener = UnixListener::bind(home.socket())?;
    let mut server: Option<Server> = None;
    let mut stay_until = Instant::now() + FIRST_ATTACH_TIMEOUT;
    loop {
        let wake_at = runs.next_deadline(Instant::now() + LONGEST_SLEEP);
        tokio::select! {
            accepted = listener.accept(), if server.is_none() => match accepted {
                Ok((stream, _)) => server = Some(Server::greet(stream)?),
                Err(error) => eprintln!("cannot accept a server: {error}"),
            },
            Some(outcome) = async { Some(server.as_mut()?.exchange(runs).await) } => {
                if let Err(error) = outcome {
                    if error.kind() == io::ErrorKind::InvalidData {
                        eprintln!("cannot read the server: {error}");
                    }
                    server = None;
                    stay_until = Instant::now();
                }
            }
            _ = reports.readable() => {
                // They are all read below, so it is not ready again until another comes.
                let _ = reports.try_io(Interest::READABLE, || Err::<(), _>(io::ErrorKind::WouldBlock.into()));
            }
            _ = children.recv() => {}
            _ = terminate.recv() => runs.abandon("the supervisor of runs was told to stop"),
            () = tokio::time::sleep_until(wake_at.into()) => {}
        }
        if home.handle.metadata()?.nlink() == 0 {
            runs.abandon("the data folder was removed");
        }
        runs.advance();
        if server.is_none() {
            runs.keep_readers_attached();
        }
        for event in runs.take_events() {
            if let Some(server) = &mut server {
                server.unsent.extend(line(&event)?);
            }
        }
        let unwanted = server.is_none() && Instant::now() >= stay_until;
        if runs.is_idle() && (runs.is_abandoned() || (unwanted && runs.is_recorded())) {
            return Ok(());
        }
    }
}

/// The connection to a server. A server that does not read never holds up the runs.
struct Server {
    requests: Lines<BufReader<OwnedReadHalf>>,
    writer: OwnedWriteHalf,
    unsent: Vec<u8>,
}

impl Server {
    fn greet(stream: UnixStream) -> io::Result<Self> {
        let (reader, writer) = stream.into_split();
        let requests = BufReader::with_capacity(1 << 16, reader).lines();
        Ok(Self { requests, writer, unsent: line(&Greeting { version: VERSION })? })
    }

    /// Sends some events or carries out some requests. Nothing is lost if the future is dropped.
    async fn exchange(&mut self, runs: &mut Runs) -> io::Result<()> {
        tokio::select! {
            biased;
            written = self.writer.write(&self.unsent), if !self.unsent.is_empty() => {
                // A server that has gone may have left requests, so only the reading side ends the connection.
                self.unsent.drain(..written.unwrap_or(self.unsent.len()));
            }
            mut request = self.requests.next_line() => loop {
                runs.apply(serde_json::from_str(&request?.ok_or(io::ErrorKind::UnexpectedEof)?)?);
                if !self.requests.get_mut().buffer().contains(&b'\n') {
                    break;
                }
                request = self.requests.next_line().await;
            },
        }
        Ok(())
    }
}
