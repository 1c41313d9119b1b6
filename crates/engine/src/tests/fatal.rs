//! Faults after which the process must exit. Each test runs itself again, as the one that does.

use std::io::ErrorKind;
use std::process::Command;

use warpline_store::SimulatedDisk;

use super::*;

const VARIABLE: &str = "WARPLINE_TEST_VICTIM";

/// Has a child process do `fault`, which must not return, and checks its exit and its last words.
async fn exits_saying(words: &str, fault: impl AsyncFnOnce(Engine, SimulatedDisk)) {
    if std::env::var_os(VARIABLE).is_some() {
        let (disk, mut config) = (SimulatedDisk::default(), Config::default());
        config.node = None;
        let engine = Engine::start_on(disk.open(), Options::new(config, "", fifo)).unwrap();
        return fault(engine, disk).await;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--exact", "--nocapture", &test]).env(VARIABLE, "1").output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && stderr.contains(words), "{output:?}");
}

#[tokio::test]
async fn the_process_exits_if_the_scheduler_thread_dies() {
    exits_saying("the scheduler thread panicked", async |engine, _| {
        assert!(engine.read(|_, _| panic!("a bug")).await.is_err());
        tokio::time::sleep(Duration::from_secs(60)).await;
    })
    .await;
}

#[tokio::test]
async fn a_failed_sync_ends_the_process_and_acknowledges_nothing() {
    exits_saying("cannot sync", async |engine, disk| {
        std::thread::spawn(move || {
            loop {
                disk.fail(ErrorKind::StorageFull);
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        let spec = AppSpec::new(User::new("alice"), AppKind::Unmanaged);
        drop(engine.submit(engine.new_app_id(), spec, launch_spec()).await);
    })
    .await;
}
