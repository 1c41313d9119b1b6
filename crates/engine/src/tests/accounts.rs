//! The daily totals, on a clock that the test moves.

use std::sync::atomic::{AtomicU64, Ordering};

use warpline_core::{AllocateRequest, AskUpdate, ExitReason, Millis, Registration};

use super::*;
use crate::clock::Clock;
use crate::{DAY, DayTotals};

const HOUR: Millis = 3_600_000;

struct SetClock(AtomicU64);

impl Clock for SetClock {
    fn wall(&self) -> Millis {
        self.0.load(Ordering::Relaxed)
    }

    fn steady(&self) -> Millis {
        0
    }
}

fn start(folder: &TempDir, clock: &Arc<SetClock>) -> Engine {
    let config = Config::load(&Source::Toml(folder.path().join("warpline.toml"))).unwrap();
    let mut options = Options::new(config, folder.path().join("data"), fifo);
    options.clock = clock.clone();
    Engine::start(crate::open_store(&folder.path().join("data")).unwrap(), options).unwrap()
}

async fn by_day(rig: &Rig) -> Vec<(u64, DayTotals)> {
    let totals = rig.accounts(0..200, |_, queue| Some(queue.clone())).await.unwrap();
    totals.into_iter().map(|((_, day), totals)| (day, totals)).collect()
}

#[tokio::test]
async fn a_masters_containers_count_on_the_days_on_which_they_were_held() {
    let (folder, clock) =
        (tempfile::tempdir().unwrap(), Arc::new(SetClock((100 * DAY - 3 * HOUR).into())));
    write_config(&folder, QUEUES);
    let mut rig = Rig { engine: start(&folder, &clock), folder, adjust: |_| {} };
    let pass = |hours| clock.0.fetch_add(hours * HOUR, Ordering::Relaxed);
    let attempt =
        rig.submit_kind("a", AppKind::Managed { master: SLOT, label: None }).await.attempt(1);
    pass(1);
    rig.join("n1", 4, &[]).await;
    let master = rig.start_all("n1").await[0];
    rig.register_master(attempt, Registration::default()).await.unwrap();
    let asks = vec![AskUpdate::new(1, SLOT.times(2), 1)];
    let task = rig
        .allocate(attempt, AllocateRequest { asks, ..Default::default() })
        .await
        .unwrap()
        .granted[0]
        .id;
    rig.beat("n1", &[master, task], &[]).await;

    pass(7);
    rig.container_finished(clock.wall(), task, Exit::because(ExitReason::Preempted)).await;
    let hours = |hours| SLOT.times(hours * HOUR);
    let evening = DayTotals {
        resource_millis: hours(3 * 2),
        containers: 2,
        waits: 1,
        total_wait: HOUR,
        longest_wait: HOUR,
        preempted_containers: 1,
        preempted_millis: hours(2 * 2),
    };
    let morning = DayTotals {
        resource_millis: hours(3 * 5),
        preempted_millis: hours(2 * 5),
        ..DayTotals::default()
    };
    let expected = [(99, evening), (100, morning)];
    assert_eq!(by_day(&rig).await, expected, "while the master runs");

    rig.kill(attempt.app, String::new()).await.unwrap();
    rig.shutdown();
    rig.engine = start(&rig.folder, &clock);
    assert_eq!(by_day(&rig).await, expected);
}
