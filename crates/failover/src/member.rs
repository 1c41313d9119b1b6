//! A member's life: standby, active, and standby again, through one session after another.

use std::io::ErrorKind;
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use warpline_store::{Batch, Store, StoreError};

use crate::election::{Reach, Standby, Step, release};
use crate::ensemble::{Ensemble, Fault, Op, Session};
use crate::error::{FailoverError, Halt, Result};
use crate::layout::{Paths, Position, Progress};
use crate::log::Appender;
use crate::mirror::HeldZnodes;
use crate::replica::Replica;
use crate::settings::Limits;
use crate::upkeep::Upkeep;
use crate::view::View;
use crate::zookeeper::Connector;
use crate::{Essentials, Settings, Status};

/// The time between two looks at ZooKeeper, unless somebody is waiting.
const TICK: Duration = Duration::from_millis(200);
const SHORTEST_TICK: Duration = Duration::from_millis(20);
const PROBE_PATIENCE: Duration = Duration::from_millis(300);
/// After a handover, how long the lock is left to the others.
const ABSTENTION: Duration = Duration::from_secs(10);
const DISK_PATIENCE: Duration = Duration::from_secs(60);

/// What a member runs while it is active. Both calls block the member's thread.
pub trait Manager {
    /// `store` has every commit that was ever acknowledged, and takes no more once the term is over.
    fn activate(&mut self, store: Store, hadoop: &HeldZnodes) -> Result<(), String>;

    /// Stops answering, and ends all use of the store.
    fn deactivate(&mut self);
}

pub(crate) type Connect = Box<dyn FnMut() -> Result<Arc<dyn Session>, Fault> + Send>;

pub struct Member {
    settings: Arc<Settings>,
    store: Store,
    connect: Connect,
    standby: Standby,
    control: Control,
    woken: Receiver<()>,
}

/// Watches and steers a member from other threads. Clones share it.
#[derive(Clone)]
pub struct Control(Arc<Orders>);

struct Orders {
    status: Mutex<Status>,
    hands_over: AtomicBool,
    stops: AtomicBool,
    wake: Sender<()>,
}

impl Control {
    pub fn status(&self) -> Status {
        self.change().clone()
    }

    fn change(&self) -> MutexGuard<'_, Status> {
        self.0.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has it look at ZooKeeper, and at the active, now.
    pub fn wake(&self) {
        let _ = self.0.wake.try_send(());
    }

    /// Has the active become a standby, and leave the lock to the others.
    pub fn hand_over(&self) {
        self.0.hands_over.store(true, Ordering::Release);
        self.wake();
    }

    pub fn stop(&self) {
        self.0.stops.store(true, Ordering::Release);
        self.wake();
    }

    fn stops(&self) -> bool {
        self.0.stops.load(Ordering::Acquire)
    }
}

impl Member {
    pub fn new(
        settings: Settings,
        store: Store,
        essentials: Essentials,
    ) -> Result<Self, FailoverError> {
        let mut connector = Connector::new(&settings)?;
        Ok(Self::on(Box::new(move || connector.connect()), settings, store, essentials))
    }

    pub(crate) fn on(
        connect: Connect,
        settings: Settings,
        store: Store,
        essentials: Essentials,
    ) -> Self {
        let (wake, woken) = crossbeam_channel::bounded(1);
        let not_ready = Some("it has just started".into());
        let mut status = Status { id: settings.id.clone(), not_ready, ..Status::default() };
        status.update(&settings, None, Position::default());
        let (status, hands_over, stops) = (Mutex::new(status), false.into(), false.into());
        let control = Control(Arc::new(Orders { status, hands_over, stops, wake }));
        let standby = Standby::new(essentials, Limits::default());
        Self { settings: Arc::new(settings), store, connect, standby, control, woken }
    }

    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// Blocks until it is stopped or cannot go on. Then the manager is not active, the lock is
    /// free.
    pub fn run(mut self, manager: &mut impl Manager) -> Result<(), FailoverError> {
        let paths = Arc::new(Paths::new(&self.settings));
        while !self.control.stops() {
            let halt = (self.connect)().map_err(Halt::from).and_then(|session| {
                let ensemble = Ensemble { session, paths: Arc::clone(&paths) };
                let (store, settings) = (self.store.clone(), Arc::clone(&self.settings));
                let mut replica = Replica::new(ensemble, store, settings, fastrand::u64(..));
                let outcome = self.attend(&mut replica, manager);
                // If this fails, the session's end does the same a little later.
                let _ = withdraw(&replica);
                outcome
            });
            match halt {
                Ok(()) => {}
                Err(Halt::Fatal(error)) => return Err(error),
                Err(Halt::ZooKeeper(fault)) => {
                    self.note(Some(fault.to_string()), false);
                    self.control.change().is_connected = false;
                    self.pause();
                }
            }
        }
        Ok(())
    }

    /// For as long as the session lasts.
    fn attend(&mut self, replica: &mut Replica, manager: &mut impl Manager) -> Result<()> {
        while !self.control.stops() {
            let step = self
                .look(replica)
                .and_then(|view| self.standby.step(replica, &view, &probe, Instant::now()));
            let timeout = replica.ensemble.session.timeout();
            let is_vouched_for =
                self.standby.unreached.is_some_and(|(_, since)| since.elapsed() > 2 * timeout);
            match step {
                Ok(Step::Won(term)) => {
                    self.lead(replica, *term, manager)?;
                    continue;
                }
                Ok(Step::Busy) => continue,
                Ok(Step::Ready) => self.note(None, is_vouched_for),
                Ok(Step::Unready(why)) => self.note(Some(why), is_vouched_for),
                Ok(Step::Barred(why)) => self.note(Some(why), true),
                Err(Halt::ZooKeeper(fault @ Fault::Refused(_))) => {
                    self.note(Some(fault.to_string()), true)
                }
                Err(Halt::ZooKeeper(Fault::Lost | Fault::Conflict(_))) => {}
                Err(halt @ (Halt::ZooKeeper(Fault::Ended(_)) | Halt::Fatal(_))) => {
                    return Err(halt);
                }
            }
            self.pause();
        }
        Ok(())
    }

    fn look(&self, replica: &Replica) -> Result<View> {
        let (view, own) = (View::read(&replica.ensemble)?, Progress::load(&self.store)?.position);
        let mut status = self.control.change();
        status.is_connected = true;
        status.update(&self.settings, Some(&view), own);
        Ok(view)
    }

    fn note(&self, not_ready: Option<String>, sends_callers_on: bool) {
        let mut status = self.control.change();
        match &not_ready {
            same if *same == status.not_ready => {}
            Some(why) => tracing::warn!("this member cannot take over: {why}"),
            None => tracing::info!("this member is a standby, and ready to take over"),
        }
        (status.not_ready, status.sends_callers_on) = (not_ready, sends_callers_on);
    }

    fn pause(&self) {
        std::thread::sleep(SHORTEST_TICK);
        let _ = self.woken.recv_timeout(TICK - SHORTEST_TICK);
    }

    /// One term. The standby's next step gives up the lock.
    fn lead(
        &mut self,
        replica: &mut Replica,
        (appender, upkeep): (Appender, Upkeep),
        manager: &mut impl Manager,
    ) -> Result<()> {
        let (failure, hadoop) = (Arc::clone(&appender.failure), appender.hadoop.clone());
        let store = self.store.behind(appender)?;
        self.control.0.hands_over.store(false, Ordering::Release);
        let set_active = |is_active| {
            let mut status = self.control.change();
            (status.is_active, status.not_ready, status.sends_callers_on) =
                (is_active, None, false);
        };
        set_active(false);
        let outcome = match manager.activate(store.clone(), &hadoop) {
            Ok(()) => {
                tracing::info!("this member is now the active one");
                set_active(true);
                let outcome = self.keep_up(replica, upkeep, &failure);
                // On a disk that hangs, the manager's end would hang too, with the lock still held.
                if matches!(outcome, Err(Halt::Fatal(_))) {
                    let _ = withdraw(replica);
                }
                manager.deactivate();
                outcome
            }
            Err(cause) => Err(match failure.get() {
                Some(fault) => fault.clone().into(),
                None => FailoverError::Activation(cause).into(),
            }),
        };
        store.close();
        set_active(false);
        // What ZooKeeper has refused once, it would refuse this member again.
        if matches!(outcome, Ok(()) | Err(Halt::ZooKeeper(Fault::Refused(_)))) {
            self.standby.abstains_until = Some(Instant::now() + ABSTENTION);
        }
        match outcome {
            Ok(()) => {}
            Err(Halt::ZooKeeper(fault)) => {
                tracing::warn!("this member is no longer active: {fault}")
            }
            Err(fatal @ Halt::Fatal(_)) => return Err(fatal),
        }
        Ok(())
    }

    /// Returns without an error when it is told to.
    fn keep_up(
        &self,
        replica: &mut Replica,
        mut upkeep: Upkeep,
        failure: &OnceLock<Fault>,
    ) -> Result<()> {
        let mut disk = DiskCheck::begin(&self.store);
        while !self.control.stops() && !self.control.0.hands_over.load(Ordering::Acquire) {
            failure.get().map_or(Ok(()), |fault| Err(fault.clone()))?;
            disk.go_on(&self.store)?;
            let step = self
                .look(replica)
                .and_then(|view| upkeep.look_after(replica, &view, Instant::now()));
            match step {
                Ok(true) => {}
                Ok(false) | Err(Halt::ZooKeeper(Fault::Lost)) => self.pause(),
                Err(halt) => return Err(halt),
            }
        }
        Ok(())
    }
}

/// Frees the lock and the member's name at once, rather than when the session ends.
fn withdraw(replica: &Replica) -> Result<()> {
    let (ensemble, id) = (&replica.ensemble, &replica.settings.id);
    let view = View::read(ensemble)?;
    release(ensemble, &view)?;
    if view.session_of(id) == Some(ensemble.session.id()) {
        ensemble.session.write(&[Op::Delete(ensemble.paths.sign_of_life(id), None)])?;
    }
    Ok(())
}

/// An active whose disk has failed, or hangs, answers nothing, and must not keep the lock.
struct DiskCheck {
    begun: Instant,
    outcome: Receiver<Result<(), StoreError>>,
}

impl DiskCheck {
    fn begin(store: &Store) -> Self {
        let (report, outcome) = crossbeam_channel::bounded(1);
        store.submit(Batch::new(), move |written| drop(report.send(written)));
        Self { begun: Instant::now(), outcome }
    }

    fn go_on(&mut self, store: &Store) -> Result<(), FailoverError> {
        match self.outcome.try_recv() {
            Ok(written) => written.map(|()| *self = Self::begin(store))?,
            Err(TryRecvError::Disconnected) => Err(StoreError::Closed)?,
            Err(TryRecvError::Empty) if self.begun.elapsed() < DISK_PATIENCE => {}
            Err(TryRecvError::Empty) => {
                Err(FailoverError::Stalled { seconds: DISK_PATIENCE.as_secs() })?
            }
        }
        Ok(())
    }
}

fn probe(url: &str) -> Reach {
    let address = url.split_once("://").map_or(url, |(_, address)| address);
    let mut reach = None;
    for address in address.to_socket_addrs().into_iter().flatten() {
        reach = match TcpStream::connect_timeout(&address, PROBE_PATIENCE) {
            Ok(_) => return Reach::Open,
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => Some(Reach::Refused),
            Err(_) => reach,
        };
    }
    reach.unwrap_or(Reach::Silent)
}
