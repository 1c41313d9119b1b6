//! The server's end of the connection to the supervisor.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, select, unbounded};

use super::protocol::{CONNECT_TIMEOUT, Home, Request, Terms, hear_greeting, line};
use super::{Capacity, Event, RunId, RunSpec, cgroup};

const DETACH_TIMEOUT: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// How to run the embedded node.
#[derive(Clone, Debug)]
pub struct Settings {
    pub data_dir: PathBuf,
    pub room: Capacity,
    /// The time between TERM and KILL.
    pub grace: Duration,
    /// Whether a run that outgrows its memory is killed.
    pub enforce_memory: bool,
    /// The executable whose `supervise DIR` subcommand calls [`supervise`](super::supervise), and
    /// whose `keep DIR` calls [`keep`](super::keep).
    pub program: PathBuf,
    /// The cgroup v2 folder to put runs under. Left out, it is the one delegated to this process, if any.
    pub cgroup: Option<PathBuf>,
}

impl Settings {
    pub fn new(data_dir: impl AsRef<Path>, room: Capacity) -> io::Result<Self> {
        Ok(Self {
            data_dir: std::path::absolute(data_dir)?,
            room,
            grace: Duration::from_secs(5),
            enforce_memory: true,
            program: std::env::current_exe()?,
            cgroup: None,
        })
    }
}

/// Starts and stops runs. No method blocks, and calls take effect in order. Dropping it leaves the runs running.
#[derive(Debug)]
pub struct Node {
    /// Unbounded, so that the scheduler never waits here. It holds a few requests for each container
    /// at most, and the node's size bounds those. `None` detaches.
    requests: Sender<Option<Request>>,
    detached: Receiver<()>,
}

impl Node {
    /// Connects to the data folder's supervisor, starting one if there is none.
    ///
    /// `expected` names the runs that were started and whose end the caller has not stored. Each
    /// gets its events, as if nothing had happened in between. Any other run is stopped.
    pub fn open(
        mut settings: Settings,
        expected: Vec<RunId>,
        on_event: impl FnMut(Event) + Send + 'static,
    ) -> io::Result<Self> {
        settings.cgroup = settings.cgroup.or_else(cgroup::claim_delegated);
        match &settings.cgroup {
            Some(root) => tracing::debug!(root = %root.display(), "limiting memory with cgroups"),
            None => tracing::debug!("limiting memory by watching resident size"),
        }
        let runs = expected.into_iter().map(|id| (id, Told::Nothing)).collect();
        let link = Link { settings, runs, on_event: Box::new(on_event) };
        let connection = link.attach()?;
        let (requests, inbox) = unbounded();
        let (running, detached) = bounded(0);
        thread::Builder::new().name("node".into()).spawn(move || {
            link.run(connection, &inbox);
            drop(running);
        })?;
        Ok(Self { requests, detached })
    }

    /// Starts a run as soon as its memory and devices are really free. A repeated id is ignored.
    pub fn start(&self, spec: RunSpec) {
        self.send(Request::Start(Box::new(spec)));
    }

    /// Sends TERM, and after the grace period KILL, to every process of a run.
    pub fn stop(&self, id: &RunId) {
        self.send(Request::Stop(id.clone()));
    }

    /// Sends a signal to a run's process group.
    pub fn signal(&self, id: &RunId, signal: i32) {
        self.send(Request::Signal(id.clone(), signal));
    }

    /// Says that a run's end is stored, or of no interest. A run that is still going is stopped.
    pub fn forget(&self, id: &RunId) {
        self.send(Request::Forget(id.clone()));
    }

    /// Changes what runs may hold. Those that are running keep what they have.
    pub fn resize(&self, room: Capacity) {
        self.send(Request::Resize(room));
    }

    /// Changes the time between TERM and KILL, and whether memory is limited. A run that has a cgroup keeps it.
    pub fn enforce(&self, grace: Duration, memory: bool) {
        self.send(Request::Enforce { grace, memory });
    }

    fn send(&self, request: Request) {
        if self.requests.send(Some(request)).is_err() {
            tracing::error!("the embedded node's thread has ended");
        }
    }
}

impl Drop for Node {
    /// Gives the last requests time to leave. The wait is bounded because the thread may be
    /// handing an event to the very thread that drops us.
    fn drop(&mut self) {
        let _ = self.requests.send(None);
        let _ = self.detached.recv_timeout(DETACH_TIMEOUT);
    }
}

/// How much of a run's story the caller has heard; a new connection tells it from the start.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Told {
    Nothing,
    Started,
    Exited,
}

struct Link {
    settings: Settings,
    runs: BTreeMap<RunId, Told>,
    on_event: Box<dyn FnMut(Event) + Send>,
}

struct Connection {
    writer: BufWriter<UnixStream>,
    events: Receiver<Event>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        // The reading thread holds the socket open too.
        let _ = self.writer.flush();
        let _ = self.writer.get_ref().shutdown(Shutdown::Both);
    }
}

impl Link {
    fn run(mut self, mut connection: Connection, inbox: &Receiver<Option<Request>>) {
        while let Err(error) = self.relay(connection, inbox) {
            tracing::warn!(%error, "lost the supervisor of the embedded node; starting another");
            connection = loop {
                match self.attach() {
                    Ok(connection) => break connection,
                    Err(error) => tracing::error!(%error, "the embedded node cannot run anything"),
                }
                // Whatever is asked meanwhile is noted, and answered as never started.
                let retry_at = Instant::now() + RECONNECT_PAUSE;
                loop {
                    match inbox.recv_deadline(retry_at) {
                        Ok(Some(request)) => drop(self.note(request)),
                        Err(RecvTimeoutError::Timeout) => break,
                        Ok(None) | Err(RecvTimeoutError::Disconnected) => return,
                    }
                }
            };
        }
    }

    /// Passes requests one way and events the other, until the caller detaches or the connection breaks.
    fn relay(&mut self, mut to: Connection, inbox: &Receiver<Option<Request>>) -> io::Result<()> {
        loop {
            select! {
                recv(inbox) -> request => {
                    let Ok(Some(request)) = request else { return Ok(()) };
                    if let Some(request) = self.note(request) {
                        to.writer.write_all(&line(&request)?)?;
                    }
                    if inbox.is_empty() {
                        to.writer.flush()?;
                    }
                }
                recv(to.events) -> event => {
                    self.tell(event.map_err(|_| io::Error::other("it closed the connection"))?);
                }
            }
        }
    }

    /// Keeps what the next attach must say. Returns the request unless it is a repeat.
    fn note(&mut self, request: Request) -> Option<Request> {
        match &request {
            Request::Start(spec) if self.runs.contains_key(&spec.id) => return None,
            Request::Start(spec) => drop(self.runs.insert(spec.id.clone(), Told::Nothing)),
            Request::Forget(id) => drop(self.runs.remove(id)),
            Request::Resize(room) => self.settings.room = room.clone(),
            &Request::Enforce { grace, memory } => {
                (self.settings.grace, self.settings.enforce_memory) = (grace, memory)
            }
            Request::Attach { .. } | Request::Stop(_) | Request::Signal(..) => {}
        }
        Some(request)
    }

    fn tell(&mut self, event: Event) {
        let (id, news) = match &event {
            Event::Started { id, .. } => (id, Told::Started),
            Event::Exited(exit) => (&exit.id, Told::Exited),
        };
        if let Some(told) = self.runs.get_mut(id).filter(|told| **told < news) {
            *told = news;
            (self.on_event)(event);
        }
    }

    fn attach(&self) -> io::Result<Connection> {
        let Settings { room, grace, enforce_memory, cgroup, .. } = self.settings.clone();
        let reader = connect(&self.settings)?;
        let mut writer = BufWriter::new(reader.get_ref().try_clone()?);
        let (sender, events) = unbounded();
        thread::Builder::new().name("node-events".into()).spawn(move || {
            reader.lines().map_while(Result::ok).try_for_each(|line| {
                let event = serde_json::from_str(&line)
                    .inspect_err(|error| tracing::error!(%error, "cannot read the supervisor"));
                sender.send(event.ok()?).ok()
            })
        })?;
        let expected = self.runs.keys().cloned().collect();
        writer.write_all(&line(&Request::Attach {
            terms: Terms { room, grace, enforce_memory, cgroup },
            expected,
        })?)?;
        writer.flush()?;
        Ok(Connection { writer, events })
    }
}

/// Reaches a supervisor and hears its greeting. One that is just leaving is replaced.
fn connect(settings: &Settings) -> io::Result<BufReader<UnixStream>> {
    let home = Home::open(&settings.data_dir)?;
    let log = Home::parent(&settings.data_dir).join("supervisor.log");
    let failure = |what: &str| {
        io::Error::other(format!("the supervisor of runs {what}; see {}", log.display()))
    };
    let deadline = Instant::now() + CONNECT_TIMEOUT;
    let mut launched: Option<JoinHandle<io::Result<ExitStatus>>> = None;
    while Instant::now() < deadline {
        if let Ok(stream) = UnixStream::connect(home.socket())
            && let Ok(reader) = hear_greeting(stream)
        {
            return Ok(reader);
        }
        if let Some(ended) = launched.take_if(|waiter| waiter.is_finished())
            && !ended.join().is_ok_and(|status| status.is_ok_and(|status| status.success()))
        {
            return Err(failure("could not start"));
        }
        if launched.is_none() {
            launched = Some(launch(settings, &log)?);
        }
        thread::sleep(Duration::from_millis(2));
    }
    Err(failure("does not answer"))
}

/// Starts a supervisor, and a thread that collects it should it end before we do.
fn launch(settings: &Settings, log: &Path) -> io::Result<JoinHandle<io::Result<ExitStatus>>> {
    let mut child = Command::new(&settings.program)
        .arg("supervise")
        .arg(&settings.data_dir)
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::options().create(true).append(true).open(log)?)
        .spawn()
        .map_err(|error| {
            io::Error::other(format!("cannot start {}: {error}", settings.program.display()))
        })?;
    thread::Builder::new().name("node-wait".into()).spawn(move || child.wait())
}
