//! A run behaves as the same command would in the submitter's shell.

use std::fs::{self, File};
use std::io::{self, Write};
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{
    Process, Server, WARPLINE, assert_has, gate, is_alive, node_of, send_signal, wait_for,
    wait_until,
};

/// Runs a script twice, with `$run` as nothing and as `warpline run --`, and returns what both printed.
#[track_caller]
fn alike(server: &Server, script: &str) -> String {
    let [direct, through] = ["", "warpline run --"].map(|run| {
        let outcome = Process::spawn(server.shell(script).env("run", run)).finish();
        (outcome.code, outcome.stdout, outcome.stderr)
    });
    assert_eq!(through, direct, "{script}");
    direct.1
}

#[test]
fn output_may_be_opened_again_by_name() {
    let server = Server::start(&node_of(1));
    let loop_ = "for i in 1 2 3; do echo $i > /dev/stderr; done";
    for (script, stdout, stderr) in [
        (loop_, "", "1\n2\n3\n"),
        ("echo first; echo twice | tee /dev/stdout", "first\ntwice\ntwice\n", ""),
        ("echo first; printf 'b\\na\\n' | sort -o /dev/stdout", "first\na\nb\n", ""),
    ] {
        let live = server.run(&["run", "--", "sh", "-c", script]);
        let kept = server.run(&["logs", server.json(&["apps"])["apps"][0]["id"].as_str().unwrap()]);
        for outcome in [live, kept] {
            assert_eq!(
                (outcome.stdout.as_str(), outcome.stderr.as_str()),
                (stdout, stderr),
                "{script}"
            );
        }
    }
}

#[test]
fn a_run_has_the_submitters_mask_limits_and_niceness() {
    let server = Server::start(&node_of(1));
    let script = "umask 077; ulimit -S -s $(ulimit -H -s); ulimit -S -n 77; ulimit -S -t 5000
        nice -n 7 $run sh -c 'rm -f made; touch made; stat -c %a made; nice; cat /proc/self/limits'";
    assert!(alike(&server, script).starts_with("600\n"));
}

#[test]
fn a_run_has_nothing_of_the_servers_descriptors_signals_or_limits() {
    let mut server = Server::configured(&node_of(1));
    server.write("private", "secret");
    server.serve_from(
        "exec 7<private; trap '' USR1 HUP INT TTOU; umask 0; ulimit -S -n 300; ulimit -H -n 400",
    );
    assert_eq!(server.ok(&["run", "--", "sh", "-c", "ls /proc/$$/fd; :"]), "0\n1\n2\n");
    alike(&server, "trap '' USR2; $run sh -c umask; $run grep '^Sig[IB]' /proc/self/status");
    alike(&server, "$run sed -n /^THP_enabled/p /proc/self/status");

    // The node's hard limit caps a soft one, and a job that names none gets what the server started with.
    let capped =
        Process::spawn(&mut server.shell("ulimit -S -n 500; warpline run -- sh -c 'ulimit -n'"));
    assert_eq!(capped.finish().stdout, "400\n");
    let job = server.post("/api/v1/jobs", json!({ "command": ["sh", "-c", "ulimit -n"] }));
    assert_eq!(server.ok(&["logs", "--follow", job["id"].as_str().unwrap()]), "300\n");
}

#[test]
fn words_variables_and_folders_need_not_be_utf_8() {
    let server = Server::start(&node_of(1));
    let script = r#"odd=$(printf 'caf\351'); mkdir -p "$odd"; cd "$odd"
        env VALUE="$odd" $run sh -c 'echo "$1 $VALUE"; basename "$(pwd -P)"' sh "$odd" | od -An -c
        env "$odd=1" $run printenv "$odd""#;
    assert_eq!(alike(&server, script).matches("351").count(), 3);
}

#[test]
fn a_lone_run_reads_standard_input_and_takes_only_what_it_reads() {
    let server = Server::start(&node_of(1));
    server.write("list", "a\nb\nc\n");
    for (script, printed) in [
        ("{ sleep 0.5; echo slow; } | $run tr a-z A-Z", "SLOW\n"),
        ("echo named | $run cat /dev/stdin", "named\n"),
        ("while read x; do $run echo $x; done < list", "a\nb\nc\n"),
        ("cat list | while read x; do $run sh -c 'read y; echo $0$y' $x; done", "ab\nc\n"),
        ("rm -f fifo; mkfifo fifo; echo through > fifo & $run cat < fifo", "through\n"),
        ("$run cat < /dev/null", ""),
    ] {
        assert_eq!(alike(&server, script), printed);
    }
}

#[test]
fn input_that_cannot_be_delivered_fails_to_be_read() {
    let server = Server::start(&node_of(2));
    let again = "if [ $WARPLINE_TRY = 1 ]; then read line; exit 9; fi; cat";
    for (args, words) in [
        (&["--count", "2", "--", "cat"][..], "has several runs"),
        (&["--count", "2", "--", "cat", "/dev/stdin"], "has several runs"),
        (&["--retries", "1", "--", "sh", "-c", again], "an earlier one has had it"),
    ] {
        let (input, mut producer) = io::pipe().unwrap();
        producer.write_all(b"one\n").unwrap();
        let outcome =
            Process::spawn(server.command(&[&["run"], args].concat()).stdin(input)).finish();
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(1), ""), "{outcome:?}");
        assert_has(&outcome.stderr, words);
    }

    let (input, _silent) = io::pipe().unwrap();
    let detached =
        Process::spawn(server.command(&["run", "--detach", "--", "cat"]).stdin(input)).finish();
    assert_has(&detached.stderr, "cannot read our standard input");
    server.job_when(detached.stdout.trim(), |job| job["state"] == "FAILED");

    let (input, _silent) = io::pipe().unwrap();
    let nested =
        "warpline run --count 2 -- sh -c '[ $WARPLINE_INDEX = 1 ] || warpline run -- echo inner'";
    assert_eq!(Process::spawn(server.shell(nested).stdin(input)).finish().stdout, "inner\n");

    server.write("file", "one\ntwo\n");
    let mut retried = server.command(&["run", "--retries", "1", "--", "sh", "-c", again]);
    let outcome = Process::spawn(retried.stdin(File::open(server.path("file")).unwrap())).finish();
    assert_eq!(outcome.stdout, "one\ntwo\n", "a file is read from its start again");
}

#[test]
fn a_run_whose_submitter_is_suspended_can_be_killed_before_it_starts() {
    let server = Server::start(&node_of(1));
    server.submit(&[], &gate("go"));
    let (input, _open) = io::pipe().unwrap();
    let waiting = Process::spawn(server.command(&["run", "--", "touch", "started"]).stdin(input));
    wait_until("it to wait", || waiting.stderr().contains("is waiting"));
    let id = server.json(&["apps"])["apps"][0]["id"].as_str().unwrap().to_owned();
    waiting.signal(Signal::STOP);
    server.write("go", "");
    server.job_when(&id, |job| job["runs"]["running"] == 1);
    server.ok(&["kill", &id]);
    server.ok(&["run", "--", "true"]);
    waiting.signal(Signal::CONT);
    assert_eq!((waiting.finish().code, server.path("started").exists()), (Some(143), false));
}

#[test]
fn at_a_terminal_a_run_reads_what_is_typed_and_ctrl_c_ends_the_loop_around_it() {
    let server = Server::start(&node_of(1));
    let (mut keyboard, terminal) = crate::terminal::open();
    let script =
        r#"for i in 1 2; do "$0" run -- sh -c 'read x; echo $x; exec sleep 600'; echo next; done"#;
    let mut shell = Command::new("setsid");
    shell.args(["--ctty", "env", "--default-signal=INT", "bash", "-c", script, WARPLINE]);
    let shell = Process::spawn(server.point(&mut shell).stdin(terminal));
    keyboard.write_all(b"typed\n").unwrap();
    wait_until("the line to be read", || shell.stdout() == "typed\n");
    keyboard.write_all(b"\x03").unwrap();
    assert_eq!(shell.finish().stdout, "typed\n");
}

#[test]
fn the_last_words_of_an_interrupted_run_are_shown() {
    let server = Server::start(&format!("{}kill_grace = \"60s\"\n", node_of(1)));
    let script = "trap 'sleep 0.5; echo saved; exit' TERM; echo up; sleep 600 & wait";
    let running = server.spawn(&["run", "--", "sh", "-c", script]);
    wait_until("it to start", || running.stdout() == "up\n");
    running.signal(Signal::INT);
    assert_eq!(running.finish().stdout, "up\nsaved\n");
}

#[test]
fn an_endless_writer_ends_with_its_reader() {
    let server = Server::start(&format!("history.max_output = \"1M\"\n{}", node_of(1)));
    assert_eq!(alike(&server, "$run sh -c 'echo $$ > pid; exec yes' | head -1"), "y\n");
    wait_until("it to end", || !is_alive(server.read("pid").trim().parse().unwrap()));
    let full = Process::spawn(&mut server.shell("warpline run -- yes > /dev/full")).finish();
    assert_eq!(
        (full.code, &server.json(&["apps"])["apps"][0]["state"]),
        (Some(125), &json!("KILLED"))
    );
}

#[test]
fn a_daemon_without_parent_group_or_environment_is_still_the_runs() {
    let server = Server::start(&node_of(2));
    // While an older run lasts, nothing but ancestry tells whose the daemon is.
    let older = server.submit(&[], "echo $$; exec sleep 600");
    server.job_when(&older, |job| job["runs"]["running"] == 1);
    let daemon =
        |script: &str| format!("env -i setsid -f sh -c 'echo $$ > pid; {script}' > /dev/null 2>&1");
    let is_gone = || !is_alive(server.read("pid").trim().parse().unwrap());

    server.ok(&[
        "run",
        "--",
        "sh",
        "-c",
        &format!("{}; {}", daemon(": > up; exec sleep 600"), gate("up")),
    ]);
    assert!(is_gone());
    let hog = format!("{}; sleep 30", daemon("dd if=/dev/zero bs=200M count=1 | sleep 600"));
    assert_has(
        &server.fails(&["run", "--memory", "50M", "--", "sh", "-c", &hog]),
        "its limit is 50 MB",
    );
    assert!(is_gone());
    assert_eq!(server.json(&["status", &older])["runs"]["running"], 1);
}

#[test]
fn a_run_is_dated_by_its_own_end_and_not_by_the_servers_return() {
    let mut server = Server::start(&node_of(1));
    for is_paused in [true, false] {
        let _ = fs::remove_file(server.path("go"));
        let id = server.submit(&[], &format!("echo $PPID; {}", gate("go")));
        let keeper = wait_for("it to start", || server.ok(&["logs", &id]).trim().parse().ok());
        if is_paused {
            server.process().signal(Signal::STOP)
        } else {
            server.crash()
        }
        server.write("go", "");
        wait_until("its idle keeper to leave", || !is_alive(keeper));
        let back_at = warpline_engine::now();
        if is_paused {
            server.process().signal(Signal::CONT)
        } else {
            server.restart()
        }
        let job = server.job_when(&id, |job| job["state"] == "FINISHED");
        let run = &server.get(&format!("/api/v1/jobs/{id}/runs"))["runs"][0];
        assert!(
            run["ended_at"].as_u64().unwrap() <= back_at && job["ended_at"] == run["ended_at"],
            "{job} {run}"
        );
    }
}

#[test]
fn a_run_whose_end_nobody_saw_is_lost() {
    let server = Server::start(&node_of(1));
    // A run's parent is its keeper, whose parent is the supervisor.
    let supervisor = "$(cut -d' ' -f4 /proc/$PPID/stat)";
    for (victim, signal) in
        [("$PPID", Signal::KILL), (supervisor, Signal::KILL), (supervisor, Signal::TERM)]
    {
        let id =
            server.submit(&[], &format!("trap 'exit 0' TERM; echo $$ {victim}; sleep 600 & wait"));
        let pids = wait_for("it to start", || {
            Some(server.ok(&["logs", &id])).filter(|pids| pids.ends_with('\n'))
        });
        let pids: Vec<u32> = pids.split_whitespace().map(|pid| pid.parse().unwrap()).collect();
        send_signal(pids[1], signal);
        server.job_when(&id, |job| job["state"] == "FAILED");
        assert_eq!(server.json(&["status", &id])["tries"][0]["cause"], "lost");
        assert!(!is_alive(pids[0]));
    }
}

#[test]
fn gpus_that_are_only_counted_get_ids() {
    let server = Server::start(&format!("{}resources.gpu = 4\n", node_of(4)));
    let script = "echo [$CUDA_VISIBLE_DEVICES]; : > up$WARPLINE_INDEX; until [ -e up0 -a -e up1 ]; do sleep 0.02; done";
    let ids = |options: &[&str]| {
        let mut command = server
            .command(&[&["run", "--count", "2"], options, &["--", "sh", "-c", script]].concat());
        let printed = Process::spawn(command.env("CUDA_VISIBLE_DEVICES", "9")).finish().stdout;
        let mut lines: Vec<String> = printed.lines().map(Into::into).collect();
        lines.sort();
        lines
    };
    assert_eq!(ids(&["--resource", "gpu=2"]), ["[0,1]", "[2,3]"]);
    assert_eq!(ids(&[]), ["[]", "[]"]);
}
