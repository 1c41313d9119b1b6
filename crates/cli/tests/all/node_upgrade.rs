//! Runs that the supervisor of protocol version 1 started. A stand-in speaks for it, in its own words.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::thread::{self, JoinHandle};

use serde_json::{Value, json};
use warpline_node::{Cause, Event, Logs, Stream};

use crate::harness::{Process, is_alive, wait_until};
use crate::node::{Machine, id};

/// As it left it: `ended` has exited 9, and `going` is the process `$PID`.
const JOURNAL: &str = r#"{"version":1,"boot":"$BOOT","since":1,"complete":true}
[{"app":"app","name":"ended"},"Starting"]
[{"app":"app","name":"ended"},{"Started":{"leader":{"pid":4194000,"since":2},"at_ms":1000}}]
[{"app":"app","name":"going"},"Starting"]
[{"app":"app","name":"going"},{"Started":{"leader":{"pid":$PID,"since":$SINCE},"at_ms":1500}}]
[{"app":"app","name":"ended"},{"Exited":{"id":{"app":"app","name":"ended"},"cause":"Finished","code":9,"started_at_ms":1000,"ended_at_ms":2000,"diagnostics":""}}]
"#;

/// Returns the process of `going`, which has GPU 0.
fn leave_files(machine: &Machine) -> (Process, u32) {
    let mut command = Command::new("sh");
    let going = Process::spawn(
        command.args(["-c", "cat /proc/$$/stat; exec sleep 600"]).env("CUDA_VISIBLE_DEVICES", "0"),
    );
    wait_until("it to start", || going.stdout().ends_with('\n'));
    let stat = going.stdout();
    let stat: Vec<&str> = stat.split(' ').collect();
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    let journal =
        JOURNAL.replace("$BOOT", boot.trim()).replace("$PID", stat[0]).replace("$SINCE", stat[21]);
    for (name, text) in [("node/journal", &*journal), ("logs/app/ended.out", "as it was stored\n")]
    {
        fs::create_dir_all(machine.path(name).parent().unwrap()).unwrap();
        fs::write(machine.path(name), text).unwrap();
    }
    (going, stat[0].parse().unwrap())
}

struct StandIn {
    requests: Lines<BufReader<UnixStream>>,
    events: UnixStream,
    _lock: File,
}

impl StandIn {
    /// Is there once somebody has connected.
    fn listen(machine: &Machine) -> JoinHandle<Self> {
        let lock = File::open(machine.path("node")).unwrap();
        lock.lock().unwrap();
        let _ = fs::remove_file(machine.path("node/socket"));
        let listener = UnixListener::bind(machine.path("node/socket")).unwrap();
        thread::spawn(move || {
            let mut events = listener.accept().unwrap().0;
            events.write_all(b"{\"version\":1}\n").unwrap();
            Self {
                requests: BufReader::new(events.try_clone().unwrap()).lines(),
                events,
                _lock: lock,
            }
        })
    }

    fn request(&mut self) -> Option<Value> {
        self.requests.next().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
    }

    fn tell(&mut self, event: Value) {
        writeln!(self.events, "{event}").unwrap();
    }

    fn tell_end(&mut self, name: &str, cause: &str, code: Option<i32>, started_at_ms: Option<u64>) {
        self.tell(json!({ "Exited": {
            "id": id(name), "cause": cause, "code": code, "started_at_ms": started_at_ms, "ended_at_ms": 2000, "diagnostics": "",
        }}));
    }
}

#[test]
fn its_runs_are_adopted_with_their_devices_while_new_runs_go_elsewhere() {
    let machine = Machine::new();
    let _going = leave_files(&machine);
    let earlier = StandIn::listen(&machine);
    let server = machine.attach(&["ended", "going", "held"]);
    let mut earlier = earlier.join().unwrap();

    let gpus = json!({ "resource": "gpu", "variable": "CUDA_VISIBLE_DEVICES", "ids": ["0", "1"] });
    let terms = json!({
        "room": { "memory_mb": 1024, "devices": [gpus] },
        "grace": { "secs": 0, "nanos": 200_000_000 },
        "enforce_memory": true,
        "cgroup": null,
    });
    let expected = ["ended", "going", "held"].map(|name| json!({ "app": "app", "name": name }));
    assert_eq!(
        earlier.request(),
        Some(json!({ "Attach": { "terms": terms, "expected": expected } }))
    );
    assert_eq!(earlier.request(), Some(json!({ "Stop": expected[2] })));
    earlier.tell_end("ended", "Finished", Some(9), Some(1000));
    earlier.tell(json!({ "Started": { "id": id("going"), "at_ms": 1500 } }));
    earlier.tell_end("held", "Stopped", None, None);
    let ended = server.exit();
    assert_eq!((ended.code, ended.ended_at_ms), (Some(9), 2000));
    assert_eq!(server.event(), Event::Started { id: id("going"), at_ms: 1500 });
    assert_eq!(server.exit().cause, Cause::NeverStarted);

    let mut new = machine.shell("new", "echo $CUDA_VISIBLE_DEVICES");
    new.devices = [("gpu".into(), 1)].into();
    server.node.start(new);
    assert_eq!((server.exit().code, machine.output("new").as_str()), (Some(0), "1\n"));

    drop(server);
    assert_eq!(
        earlier.request(),
        None,
        "without a server or a run of its own, our supervisor leaves"
    );
    drop(earlier);
    let earlier = StandIn::listen(&machine);
    let server = machine.attach(&["ended", "going"]);
    let mut earlier = earlier.join().unwrap();
    assert_eq!(earlier.request().unwrap()["Attach"]["expected"], json!([expected[1]]));
    earlier.tell(json!({ "Started": { "id": id("going"), "at_ms": 1500 } }));
    assert_eq!(server.exit(), ended);
    assert_eq!(server.news(), "+going");
    server.node.signal(&id("going"), 10);
    server.node.stop(&id("going"));
    assert_eq!(
        [earlier.request(), earlier.request()],
        [json!({ "Signal": [expected[1], 10] }), json!({ "Stop": expected[1] })].map(Some)
    );
    earlier.tell_end("going", "Stopped", Some(143), Some(1500));
    assert_eq!(server.exit().code, Some(143));

    assert_eq!(earlier.request(), None, "it is let go");
    drop(earlier);
    wait_until("its files to go", || !machine.path("node/journal").exists());
}

#[test]
fn once_it_has_gone_its_journal_says_how_they_ended_and_their_logs_are_read() {
    let machine = Machine::new();
    let (_going, pid) = leave_files(&machine);
    let server = machine.attach(&["ended", "going", "unknown"]);
    let ends = [(); 3].map(|()| server.exit()).map(|exit| (exit.cause, exit.code));
    assert_eq!(
        ends,
        [(Cause::Finished, Some(9)), (Cause::Lost, None), (Cause::NeverStarted, None)]
    );
    assert!(!is_alive(pid));

    wait_until("its files to go", || !machine.path("node/journal").exists());
    drop(server);
    assert_eq!(machine.attach(&["ended"]).exit().code, Some(9));
    let log = Logs::new(machine.folder.path()).log(&id("ended"), Stream::Stdout);
    assert_eq!((log.end(), log.read(3, 6).unwrap().bytes), (17, b"it was".into()));
}
