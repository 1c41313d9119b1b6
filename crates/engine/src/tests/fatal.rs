//! Faults that end an engine.

use std::io::ErrorKind;
use std::process::Command;

use warpline_store::{Batch, SimulatedDisk, Table};

use super::*;
use crate::EngineError;

fn start_on(disk: &SimulatedDisk) -> Engine {
    let mut config = Config::default();
    config.node = None;
    Engine::start(disk.open(), Options::new(config, "", fifo)).unwrap()
}

/// The test runs itself again, as the process that must exit.
#[tokio::test]
async fn the_process_exits_if_the_scheduler_thread_dies() {
    const VARIABLE: &str = "WARPLINE_TEST_VICTIM";
    if std::env::var_os(VARIABLE).is_some() {
        assert!(start_on(&SimulatedDisk::default()).read(|_, _| panic!("a bug")).await.is_err());
        return tokio::time::sleep(Duration::from_secs(60)).await;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--exact", "--nocapture", &test]).env(VARIABLE, "1").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).contains("the scheduler thread panicked");
    assert!(output.status.code() == Some(1) && said, "{output:?}");
}

#[tokio::test]
async fn after_a_failed_sync_nothing_is_answered_or_written_and_another_engine_can_start() {
    let disk = SimulatedDisk::default();
    let engine = start_on(&disk);
    disk.sync(usize::MAX);
    let spec = AppSpec::new(User::new("alice"), AppKind::Unmanaged);
    let fault = async {
        eventually("it waits for the disk", async || disk.waiting() > 0).await;
        disk.fail(ErrorKind::StorageFull);
    };
    let (outcome, ()) =
        tokio::join!(engine.submit(engine.new_app_id(), spec, launch_spec()), fault);
    assert!(matches!(outcome, Err(EngineError::Stopped)));
    assert!(engine.failed().await.to_string().contains("cannot sync"));

    let mut late = Batch::new();
    late.put(Table::new("late"), "key", "value");
    assert!(engine.write(late).await.is_err() && engine.snapshot().await.is_err());
    assert!(engine.heartbeat("n1", Heartbeat::default()).is_err());
    engine.stop();
    let next = start_on(&disk);
    assert_eq!((next.epoch(), next.store().scan(Table::new("late")).count()), (1, 0));
    assert_eq!(next.verify_state().await.unwrap().live_apps, 0);
    next.stop();
}
