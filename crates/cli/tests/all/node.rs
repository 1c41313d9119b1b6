//! The embedded node's promises, with a real supervisor and real processes but no scheduler.

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::process::Signal;
use tempfile::TempDir;
use warpline_node::{
    Capacity, Cause, DevicePool, Event, Exit, Logs, Node, RunId, RunSpec, Settings, Stream, raw,
};

use crate::harness::{PATIENCE, WARPLINE, gate, is_alive, wait_for, wait_until};

/// A data folder, which is also where the runs work. Removing it ends the supervisor and its runs.
pub(crate) struct Machine {
    pub(crate) folder: TempDir,
    pub(crate) settings: Settings,
}

/// A server's view of the machine.
pub(crate) struct Attached {
    pub(crate) node: Node,
    pub(crate) events: Receiver<Event>,
}

pub(crate) fn id(name: &str) -> RunId {
    RunId { app: "app".into(), name: name.into() }
}

impl Machine {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let ids = vec!["0".into(), "1".into()];
        let gpus =
            DevicePool { resource: "gpu".into(), variable: "CUDA_VISIBLE_DEVICES".into(), ids };
        let mut settings =
            Settings::new(folder.path(), Capacity { memory_mb: 1024, devices: vec![gpus] })
                .unwrap();
        settings.program = WARPLINE.into();
        settings.grace = Duration::from_millis(200);
        Self { folder, settings }
    }

    pub(crate) fn attach(&self, expected: &[&str]) -> Attached {
        let (sender, events) = channel();
        let expected = expected.iter().copied().map(id).collect();
        let node =
            Node::open(self.settings.clone(), expected, move |event| drop(sender.send(event)));
        Attached { node: node.unwrap(), events }
    }

    pub(crate) fn shell(&self, name: &str, script: &str) -> RunSpec {
        let mut spec = RunSpec::new(id(name), ["sh", "-c", script].map(String::from).into(), 64);
        spec.cwd = Some(raw::escape(self.folder.path()));
        spec
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn touch(&self, name: &str) {
        fs::write(self.path(name), "").unwrap();
    }

    pub(crate) fn output(&self, name: &str) -> String {
        let path = Logs::new(&self.settings.data_dir).path(&id(name), Stream::Stdout);
        fs::read_to_string(path).unwrap_or_default()
    }

    /// Waits until a run has printed `N` pids.
    pub(crate) fn pids<const N: usize>(&self, name: &str) -> [u32; N] {
        wait_for("the run to print its pids", || {
            let pids: Vec<u32> =
                self.output(name).split_whitespace().map(|pid| pid.parse().unwrap()).collect();
            pids.try_into().ok()
        })
    }

    /// A server that has started the run `a`.
    pub(crate) fn running(&self, script: &str) -> Attached {
        let server = self.attach(&[]);
        server.node.start(self.shell("a", script));
        server
    }

    fn run(&self, spec: RunSpec) -> Exit {
        let server = self.attach(&[]);
        server.node.start(spec);
        server.exit()
    }
}

impl Attached {
    pub(crate) fn event(&self) -> Event {
        self.events.recv_timeout(PATIENCE).unwrap()
    }

    pub(crate) fn exit(&self) -> Exit {
        loop {
            if let Event::Exited(exit) = self.event() {
                return exit;
            }
        }
    }

    /// The next event, as `+name` for a start and `-name` for an exit.
    pub(crate) fn news(&self) -> String {
        match self.event() {
            Event::Started { id, .. } => format!("+{}", id.name),
            Event::Exited(exit) => format!("-{}", exit.id.name),
        }
    }
}

#[test]
fn a_failed_write_to_a_long_and_odd_path_costs_only_that_run() {
    let machine = Machine::new();
    let folder = machine.path(&vec!["\u{1}".repeat(250); 14].join("/"));
    fs::create_dir_all(&folder).unwrap();
    std::os::unix::fs::symlink("/dev/full", folder.join("out")).unwrap();
    let mut spec = machine.shell("a", "echo words");
    spec.output_files[0] = Some(raw::escape(folder.join("out")));
    assert!(machine.run(spec).diagnostics.starts_with("some of its output could not be written"));
}

#[test]
fn a_run_has_its_folder_environment_and_process_group() {
    let machine = Machine::new();
    let script = r#"pwd; echo "$WORDS|${CARGO-unset}"
        [ "$(cut -d' ' -f5 /proc/$$/stat)" = $$ ] && echo leader; echo oops >&2; exit 3"#;
    let mut spec = machine.shell("a", script);
    spec.env.insert("WORDS".into(), "two $words".into());
    let exit = machine.run(spec);
    assert_eq!((exit.cause, exit.code, exit.diagnostics.as_str()), (Cause::Finished, Some(3), ""));
    let folder = machine.folder.path().canonicalize().unwrap();
    assert_eq!(machine.output("a"), format!("{}\ntwo $words|unset\nleader\n", folder.display()));
    let errors = Logs::new(machine.folder.path()).path(&id("a"), Stream::Stderr);
    assert_eq!(fs::read_to_string(errors).unwrap(), "oops\n");
}

#[test]
fn a_command_that_cannot_start_says_why() {
    let machine = Machine::new();
    machine.touch("plain-file");
    for (name, program, cwd, code, words) in [
        ("a", "no-such-program", ".", 127, "no-such-program: command not found"),
        ("b", "echo hi | cat", ".", 127, "sh -c"),
        ("c", "./plain-file", ".", 126, "Permission denied"),
        ("d", "true", "gone", 126, "gone is not there"),
        ("e", "nul\0byte", ".", 126, "nul byte"),
    ] {
        let mut spec = RunSpec::new(id(name), vec![program.into()], 1024);
        spec.cwd = Some(raw::escape(machine.path(cwd)));
        let exit = machine.run(spec);
        assert_eq!((exit.cause, exit.code), (Cause::CannotStart, Some(code)), "{program}");
        assert!(exit.diagnostics.contains(words), "{}", exit.diagnostics);
    }
}

#[test]
fn a_stop_is_term_and_then_kill_for_the_whole_tree() {
    let machine = Machine::new();
    // A child, one in a session of its own, and a daemon that has lost its parent too. All ignore TERM.
    let script = r#"trap '' TERM; stay='echo $$; exec sleep 600'
        sh -c "$stay" & setsid sh -c "$stay" & (setsid sh -c "$stay" &); echo $$; wait"#;
    let server = machine.running(script);
    let tree: [u32; 4] = machine.pids("a");
    server.node.stop(&id("a"));
    let exit = server.exit();
    assert_eq!((exit.cause, exit.code), (Cause::Stopped, Some(137)));
    assert_eq!(tree.map(is_alive), [false; 4]);
}

#[test]
fn a_stopped_run_may_tidy_up() {
    let mut machine = Machine::new();
    machine.settings.grace = PATIENCE;
    let server = machine.attach(&[]);
    server.node.start(
        machine.shell("a", "trap 'echo tidy; exit 7' TERM; echo $$; while :; do sleep 0.02; done"),
    );
    machine.pids::<1>("a");
    server.node.stop(&id("a"));
    let exit = server.exit();
    assert_eq!((exit.cause, exit.code), (Cause::Stopped, Some(7)));
    assert!(machine.output("a").ends_with("tidy\n"));
}

#[test]
fn what_a_command_leaves_behind_ends_with_it_and_neighbours_do_not() {
    let machine = Machine::new();
    let server = machine.attach(&[]);
    let daemons = "sleep 600 & echo $!; (setsid sleep 600 & echo $!)";
    server.node.start(machine.shell("neighbour", &format!("{daemons}; {}", gate("go"))));
    let neighbours: [u32; 2] = machine.pids("neighbour");
    server.node.start(machine.shell("a", daemons));
    let exit = server.exit();
    assert_eq!((exit.id, exit.cause, exit.code), (id("a"), Cause::Finished, Some(0)));
    assert_eq!(machine.pids("a").map(is_alive), [false; 2]);
    assert_eq!(neighbours.map(is_alive), [true; 2]);
}

#[test]
fn a_daemon_that_clears_its_environment_ends_too() {
    let machine = Machine::new();
    machine.run(machine.shell(
        "a",
        &format!("(setsid env -i sh -c 'echo $$; : > up; exec sleep 600' &); {}", gate("up")),
    ));
    let [daemon] = machine.pids("a");
    wait_until("the daemon to end", || !is_alive(daemon));
}

#[test]
fn a_signal_reaches_the_run() {
    let machine = Machine::new();
    let server = machine.running("exec sleep 600");
    server.node.signal(&id("a"), Signal::USR1.as_raw());
    let exit = server.exit();
    assert_eq!((exit.cause, exit.code), (Cause::Finished, Some(128 + Signal::USR1.as_raw())));
}

#[test]
fn the_time_limit_ends_a_run_with_its_own_cause() {
    let machine = Machine::new();
    let mut spec = machine.shell("a", "exec sleep 600");
    spec.time_limit = Some(Duration::from_millis(100));
    let exit = machine.run(spec);
    assert_eq!((exit.cause, exit.code), (Cause::TimeLimit, Some(143)));
    assert_eq!(exit.diagnostics, "stopped at its time limit of 100ms");
}

/// Holds `megabytes` until it is killed: `dd` fills its buffer and blocks on a pipe that nobody reads.
fn hog(megabytes: u32) -> String {
    format!("dd if=/dev/zero bs={megabytes}M count=1 | sleep 600")
}

#[test]
fn memory_is_limited_over_the_whole_tree() {
    let machine = Machine::new();
    let exit =
        machine.run(machine.shell("a", &format!("{0} & (setsid sh -c '{0}' &); wait", hog(40))));
    assert_eq!((exit.cause, exit.code), (Cause::MemoryLimit, Some(137)));
    assert!(exit.diagnostics.ends_with("its limit is 64 MB"), "{}", exit.diagnostics);
}

#[test]
fn memory_that_processes_share_counts_once() {
    let machine = Machine::new();
    // Twelve forks of a shell that holds 8 MB.
    let script = "big=$(head -c 8000000 /dev/zero | tr '\\0' x)
        for i in 1 2 3 4 5 6 7 8 9 10 11 12; do (sleep 1.5; :) & done; wait";
    let exit = machine.run(machine.shell("a", script));
    assert_eq!((exit.cause, exit.code), (Cause::Finished, Some(0)), "{}", exit.diagnostics);
}

#[test]
fn memory_need_not_be_enforced() {
    let mut machine = Machine::new();
    machine.settings.enforce_memory = false;
    let mut spec = machine.shell("a", &hog(80));
    spec.time_limit = Some(Duration::from_millis(1500));
    assert_eq!(machine.run(spec).cause, Cause::TimeLimit);
}

/// An ordinary folder stands in for the kernel's, and the run plays the kernel's part.
#[test]
fn under_a_cgroup_the_kernel_is_given_the_limit_and_believed() {
    let mut machine = Machine::new();
    machine.settings.cgroup = Some(machine.path("cgroup"));
    let script = "cd cgroup/run-a; grep -h . cgroup.procs memory.max memory.oom.group
        printf 'oom 1\\noom_kill 1\\n' > memory.events; kill -KILL $$";
    let exit = machine.run(machine.shell("a", script));
    assert_eq!(machine.output("a"), "0\n67108864\n1\n");
    assert_eq!((exit.cause, exit.code), (Cause::MemoryLimit, Some(137)));

    let exit = machine
        .run(machine.shell("b", "echo oom_kill 0 > cgroup/run-b/memory.events; kill -KILL $$"));
    assert_eq!((exit.cause, exit.code), (Cause::Finished, Some(137)));
}

#[test]
fn a_start_waits_until_a_dying_run_has_let_go() {
    for (memory_mb, gpus, devices) in [(600, 0, "[]\n"), (64, 2, "[0,1]\n")] {
        let mut machine = Machine::new();
        machine.settings.grace = PATIENCE;
        let server = machine.attach(&[]);
        let large = |name, script: &str| {
            let mut spec = machine.shell(name, script);
            (spec.memory_mb, spec.devices) = (memory_mb, [("gpu".into(), gpus)].into());
            spec
        };
        server.node.start(large("dying", &format!("trap '' TERM; echo $$; {}", gate("go"))));
        machine.pids::<1>("dying");
        server.node.stop(&id("dying"));
        server.node.start(large("next", r#"echo "[${CUDA_VISIBLE_DEVICES-unset}]""#));
        server.node.start(large("withdrawn", "true"));
        server.node.stop(&id("withdrawn"));
        server.node.start(machine.shell("small", "true"));
        assert_eq!([(); 4].map(|()| server.news()), ["+dying", "-withdrawn", "+small", "-small"]);
        machine.touch("go");
        // Its room is free once its processes are gone, which may be before its logs are complete.
        let mut news = [(); 3].map(|()| server.news());
        news.sort();
        assert_eq!(news, ["+next", "-dying", "-next"]);
        assert_eq!(machine.output("next"), devices);
    }
}

#[test]
fn a_data_folder_may_be_deeper_than_a_socket_path() {
    let mut machine = Machine::new();
    machine.settings.data_dir = machine.path(&"deep/".repeat(40));
    assert_eq!(machine.run(machine.shell("a", "exit 5")).code, Some(5));
}

#[test]
fn only_root_can_run_a_command_under_another_account() {
    let machine = Machine::new();
    let attached = machine.attach(&[]);
    let run_as = |account: &str, name: &str, cwd: Option<PathBuf>| {
        let mut spec = machine.shell(name, "{ id -un; id -G; } >> /dev/stdout");
        (spec.account, spec.cwd) = (Some(account.into()), cwd.map(raw::escape));
        attached.node.start(spec);
        attached.exit()
    };
    assert!(run_as("no-such-account", "a", None).diagnostics.contains("has no account"));
    let exit = run_as("nobody", "b", None);
    if !rustix::process::geteuid().is_root() {
        return assert_eq!(exit.cause, Cause::CannotStart);
    }
    let groups = std::process::Command::new("id").args(["-G", "nobody"]).output().unwrap().stdout;
    assert_eq!(machine.output("b").into_bytes(), [b"nobody\n", &groups[..]].concat());

    let open_inside_closed = machine.path("node/open");
    fs::create_dir(&open_inside_closed).unwrap();
    assert!(run_as("nobody", "c", Some(open_inside_closed)).diagnostics.contains("may not enter"));
}
