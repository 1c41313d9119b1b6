//! The embedded node when the server, or the supervisor itself, goes away.

use std::fs;

use rustix::process::Signal;
use warpline_node::{Cause, Event};

use crate::harness::{gate, is_alive, send_signal, wait_until};
use crate::node::{Machine, id};

/// Prints the pid of a run's supervisor, which is its keeper's parent.
const SUPERVISOR: &str = "cut -d' ' -f4 /proc/$PPID/stat";

#[test]
fn a_run_outlives_the_server_and_is_adopted() {
    let machine = Machine::new();
    let server = machine.attach(&[]);
    let spec = machine.shell("a", &format!("echo once; {}; exit 9", gate("go")));
    server.node.start(spec.clone());
    let started = server.event();
    drop(server);

    let server = machine.attach(&["a"]);
    assert_eq!(server.event(), started);
    server.node.start(spec);
    machine.touch("go");
    let exit = server.exit();
    assert_eq!((exit.cause, exit.code), (Cause::Finished, Some(9)));
    assert_eq!(machine.output("a"), "once\n");
}

#[test]
fn an_exit_that_no_server_saw_is_kept_until_it_is_forgotten() {
    let machine = Machine::new();
    let server = machine.attach(&[]);
    server.node.start(machine.shell("a", &format!("{SUPERVISOR}; {}; exit 9", gate("go"))));
    let [supervisor] = machine.pids("a");
    drop(server);
    machine.touch("go");
    wait_until("the idle supervisor to leave", || !is_alive(supervisor));

    let exit = machine.attach(&["a"]).exit();
    assert_eq!((exit.cause, exit.code), (Cause::Finished, Some(9)));
    assert_eq!(machine.attach(&["a"]).exit(), exit);
}

#[test]
fn a_start_that_never_arrived_is_told_from_one_that_may_have() {
    let machine = Machine::new();
    drop(machine.attach(&[]));
    assert_eq!(machine.attach(&["a"]).exit().cause, Cause::NeverStarted);

    // As after restoring a backup into another folder.
    let elsewhere = Machine::new();
    assert_eq!(elsewhere.attach(&["a"]).exit().cause, Cause::Lost);
    assert_eq!(elsewhere.attach(&["a"]).exit().cause, Cause::Lost);
}

#[test]
fn a_run_that_the_next_server_does_not_expect_is_stopped() {
    let machine = Machine::new();
    let server = machine.attach(&[]);
    server.node.start(machine.shell("a", "echo $$; exec sleep 600"));
    let [run] = machine.pids("a");
    drop(server);

    let server = machine.attach(&[]);
    wait_until("the run to end", || !is_alive(run));
    server.node.start(machine.shell("b", "true"));
    assert_eq!(server.news(), "+b");
}

#[test]
fn the_runs_of_a_killed_supervisor_are_ended_and_reported_lost() {
    for signal in [Signal::KILL, Signal::TERM] {
        let machine = Machine::new();
        let server = machine.attach(&[]);
        server.node.start(machine.shell(
            "a",
            &format!("(setsid sleep 600 & echo $!); echo $$; {SUPERVISOR}; exec sleep 600"),
        ));
        assert_eq!(server.news(), "+a");
        let [daemon, leader, supervisor] = machine.pids("a");
        send_signal(supervisor, signal);
        let exit = server.exit();
        assert_eq!((exit.id, exit.cause), (id("a"), Cause::Lost));
        assert_eq!([daemon, leader].map(is_alive), [false; 2]);

        // A start may fall into the gap before the next supervisor; it is then known not to have run.
        let next = (0..100).map(|again| {
            server.node.start(machine.shell(&format!("b{again}"), "exit 4"));
            server.exit()
        });
        let exit = next.into_iter().find(|exit| exit.cause != Cause::NeverStarted).unwrap();
        assert_eq!(exit.code, Some(4));
    }
}

#[test]
fn removing_the_data_folder_ends_the_runs_and_the_supervisor() {
    let machine = Machine::new();
    let server = machine.attach(&[]);
    server.node.start(machine.shell("a", &format!("echo $$ $PPID; {SUPERVISOR}; exec sleep 600")));
    let pids: [u32; 3] = machine.pids("a");
    drop((server, machine));
    wait_until("all to end", || !pids.into_iter().any(is_alive));
}

#[test]
fn across_many_servers_every_run_starts_once_and_keeps_its_code() {
    let machine = Machine::new();
    let mut open: Vec<String> = Vec::new();
    let mut names = 0..120;
    while !(names.is_empty() && open.is_empty()) {
        let server = machine.attach(&open.iter().map(String::as_str).collect::<Vec<_>>());
        for name in names.by_ref().take(20) {
            open.push(name.to_string());
            server.node.start(
                machine.shell(&name.to_string(), &format!("echo {name} >> ran; exit {name}")),
            );
        }
        // Leave while some are held back, some run, and some have ended unheard.
        for _ in 0..open.len().min(13) {
            let exit = server.exit();
            assert_eq!(exit.code.unwrap().to_string(), exit.id.name);
            open.retain(|name| *name != exit.id.name);
            server.node.forget(&exit.id);
        }
        assert!(server.events.try_iter().all(|event| match event {
            Event::Started { .. } => true,
            Event::Exited(exit) => open.contains(&exit.id.name),
        }));
    }
    let ran = fs::read_to_string(machine.path("ran")).unwrap();
    let mut ran: Vec<u32> = ran.lines().map(|line| line.parse().unwrap()).collect();
    ran.sort_unstable();
    assert_eq!(ran, Vec::from_iter(0..120));
}
