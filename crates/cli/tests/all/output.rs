//! What is kept of a run's output, and what its readers get and cost.

use std::fs;
use std::io::Read;
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use reqwest::Method;
use serde_json::json;
use warpline_node::Attachment;

use crate::harness::{
    Process, Server, assert_has, files_under, gate, is_alive, node_of, wait_until,
};

const SMALL_CAP: &str = "history.max_output = \"1M\"\n";

fn numbers(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

fn bytes_in(path: &Path) -> u64 {
    files_under(path).iter().flat_map(fs::metadata).map(|file| file.len()).sum()
}

fn written(server: &Server, id: &str) -> u64 {
    server.get(&format!("/api/v1/jobs/{id}/runs"))["runs"][0]["stdout_bytes"].as_u64().unwrap_or(0)
}

#[test]
fn past_the_cap_a_log_keeps_its_start_and_end_and_says_what_was_cut() {
    let server = Server::start(&format!("{SMALL_CAP}{}", node_of(1)));
    let (id, all) = (server.submit(&[], "seq 1000000"), numbers(1_000_000));
    server.job_when(&id, |job| job["state"] == "FINISHED");
    let kept = server.ok(&["logs", &id]);
    let (start, rest) = kept.split_once("\nwarpline: ").unwrap();
    let (notice, end) = rest.split_once('\n').unwrap();
    assert!(start == &all[..1 << 19] && all.ends_with(end) && end.len() > 400_000);
    assert_has(notice, &format!("{} bytes were cut", all.len() - start.len() - end.len()));
    assert!(bytes_in(&server.path("data/logs")) <= 1 << 20);

    assert_eq!(written(&server, &id), all.len() as u64);
    assert!(server.text(&format!("/api/v1/jobs/{id}/runs/0/stdout")) == kept);
}

#[test]
fn a_live_run_gets_every_byte_however_slow_its_reader_and_across_a_restart() {
    let mut server = Server::start(&format!("{SMALL_CAP}{}", node_of(1)));
    let mut command = server.command(&["run", "--", "seq", "2000000"]);
    let mut running = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the log to fill", || bytes_in(&server.path("data/logs")) > 900_000);
    server.restart();
    let mut printed = String::new();
    running.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
    assert!(running.wait().unwrap().success() && printed == numbers(2_000_000));
    assert!(bytes_in(&server.path("data/logs")) <= (1 << 20) + 8);
}

#[test]
fn a_killed_runs_unread_output_keeps_no_process_once_the_server_has_stopped() {
    let mut server = Server::start(&format!("{SMALL_CAP}{}", node_of(1)));
    let mut command = server.command(&["run", "--", "sh", "-c", "echo $$ $PPID > pids; exec yes"]);
    let mut reader = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the log to fill", || bytes_in(&server.path("data/logs")) > 900_000);
    reader.kill().and_then(|()| reader.wait()).unwrap();
    let pids: Vec<u32> =
        server.read("pids").split_whitespace().map(|pid| pid.parse().unwrap()).collect();
    let id = server.json(&["apps"])["apps"][0]["id"].as_str().unwrap().to_owned();
    server.ok(&["kill", &id]);
    wait_until("the command to end", || !is_alive(pids[0]));

    let nearly_over = SystemTime::now() - Attachment::LEASE + Duration::from_secs(3);
    let attachment = fs::File::open(server.path(format!("data/logs/{id}/attached"))).unwrap();
    attachment.set_modified(nearly_over).unwrap();
    server.stop();
    wait_until("its keeper to leave", || !is_alive(pids[1]));
}

/// Puts the server's data folder on a disk of 200 MB, which lasts as long as the process that is returned.
/// `None` where this account may not have mounts of its own.
fn small_disk(server: &Server) -> Option<Process> {
    fs::create_dir(server.path("disk")).unwrap();
    let mount =
        "mount -t tmpfs -o size=200m small disk && mkdir disk/data && echo $$ && exec sleep 600";
    let mut holder = Command::new("sh");
    holder.args(["-c", &format!("exec unshare --map-root-user --mount sh -c '{mount}'")]);
    let holder = Process::spawn(holder.current_dir(server.path("")));
    wait_until("the mount", || holder.stdout().ends_with('\n') || !holder.stderr().is_empty());
    let pid: u32 = holder.stdout().trim().parse().ok()?;
    symlink(format!("/proc/{pid}/cwd/disk/data"), server.path("data")).unwrap();
    Some(holder)
}

#[test]
fn endless_output_on_a_small_disk_stops_neither_the_server_nor_other_jobs_nor_a_restart() {
    let mut server = Server::stopped();
    let disk = small_disk(&server);
    // Without a small disk, it is the cap that has to hold them.
    let cap = if disk.is_some() { "" } else { SMALL_CAP };
    server.write("warpline.toml", &format!("{cap}{}", node_of(4)));
    server.restart();
    // They end with the folder, should the test fail.
    let endless = "echo start; while [ -e warpline.toml ]; do yes | head -c 100M; done";
    let writers = [(); 3].map(|()| server.submit(&[], endless));
    wait_until("each to write more than the disk holds", || {
        writers.iter().all(|id| written(&server, id) > 200 << 20)
    });

    let other = server.submit(&[], "echo whole; exit 7");
    server.job_when(&other, |job| job["state"] == "FAILED");
    server.restart();
    assert_eq!(server.json(&["status", &other])["tries"][0]["exit_code"], 7);
    assert_eq!(server.ok(&["logs", &other]), "whole\n");
    for id in &writers {
        assert_eq!(server.json(&["status", id])["runs"]["running"], 1);
        server.ok(&["kill", id]);
    }
    let live = Process::spawn(&mut server.shell("warpline run -- head -c 300M /dev/zero | wc -c"))
        .finish();
    assert_eq!((live.stdout.trim(), live.stderr.as_str()), ("314572800", ""));
    let kept = server.ok(&["logs", &writers[0]]);
    assert!(kept.starts_with("start\ny\n") && kept.contains("bytes were cut"));
    assert!(bytes_in(&server.path("data/logs")) < 80 << 20);
    server.crash();
    let _ = fs::remove_dir_all(server.path("data/node"));
}

#[test]
fn a_run_whose_output_could_not_be_written_has_not_succeeded() {
    let mut server = Server::configured(&node_of(1));
    // In blocks of 512 or 1,024 bytes, by the shell.
    server.serve_from("ulimit -f 65536");
    let id = server.submit(&[], "head -c 70M /dev/zero");
    let job = server.job_when(&id, |job| !job["ended_at"].is_null());
    assert_has(job["diagnostics"].as_str().unwrap(), "some of its output could not be written");
    assert_eq!((&job["state"], written(&server, &id)), (&json!("FAILED"), 70 << 20));
}

#[test]
fn lines_stay_whole_without_an_end_and_however_long() {
    let server = Server::start(&node_of(3));
    assert_eq!(server.ok(&["run", "--count", "3", "--", "printf", "10"]), "10\n10\n10\n");

    // Each has written half of its line before any goes on.
    let half = "yes é$WARPLINE_INDEX | tr -d '\\n' | head -c 1500000";
    let script = format!(
        "{half}; : > $WARPLINE_INDEX; {}; {}; sleep 0.5; {half}; echo",
        gate("0"),
        gate("1")
    );
    let live = server.ok(&["run", "--count", "2", "--prefix", "--", "sh", "-c", &script]);
    let mut lines: Vec<_> = live.lines().collect();
    lines.sort_unstable();
    let line = |index: u32| format!("é{index}").repeat(1_000_000);
    assert!(lines == [0, 1].map(|index| format!("[{index}] {}", line(index))));

    let id = server.json(&["apps"])["apps"][0]["id"].as_str().unwrap().to_owned();
    assert!(server.json(&["logs", "--run", "1", &id])["text"] == line(1) + "\n");
}

#[test]
fn a_masters_output_is_read_like_a_jobs_and_its_folder_of_logs_goes_with_it() {
    let server = Server::start(&node_of(4));
    let id = server.new_id();
    let command = "echo $LOG_DIRS; { echo out; echo err >&2; } 1><LOG_DIR>/stdout 2><LOG_DIR>/AppMaster.stderr; \
        echo more > <LOG_DIR>/syslog; ln -s /etc/passwd <LOG_DIR>/link";
    let app = json!({
        "application-id": id,
        "max-app-attempts": 1,
        "am-container-spec": { "commands": { "command": command } },
        "resource": { "memory": 1024, "vCores": 1 },
    });
    assert_eq!(server.request(Method::POST, "/ws/v1/cluster/apps", Some(&app)).0, 202);
    let outcome = server.run(&["logs", "--follow", &id]);
    let (folder, rest) = outcome.stdout.split_once('\n').unwrap();
    assert_eq!(rest, "out\n\n==> syslog <==\nmore\n");
    assert!(outcome.stderr.ends_with("err\n") && !Path::new(folder).exists(), "{outcome:?}");
}

#[test]
fn followers_leave_room_for_other_requests_whatever_the_limit_on_files() {
    for limit in ["ulimit -S -n 64", "ulimit -n 64"] {
        let mut server = Server::configured(&node_of(1));
        server.serve_from(limit);
        let first = server.submit(&[], "exec sleep 600");
        let followers = [(); 40].map(|()| server.spawn(&["run", "--", "echo", "served"]));
        wait_until("all to wait", || {
            followers.iter().all(|run| run.stderr().contains("is waiting"))
        });
        for _ in 0..10 {
            assert_eq!(server.request(Method::GET, "/healthz", None).0, 200, "{limit}");
        }
        server.ok(&["kill", &first]);
        assert_eq!(followers.map(|run| run.finish().stdout), ["served\n"; 40]);
    }
}

#[test]
fn a_submission_waits_for_a_server_that_is_at_its_limit_of_connections() {
    let mut server = Server::configured(&node_of(1));
    server.serve_from("ulimit -n 64");
    let address = server.url().trim_start_matches("http://");
    let idle = [(); 32].map(|()| TcpStream::connect(address).unwrap());
    let run = server.spawn(&["run", "--", "echo", "served"]);
    wait_until("it to be turned away", || run.stderr().contains("limit of 32 connections"));
    drop(idle);
    assert_eq!(run.finish().stdout, "served\n");
}

#[test]
fn a_follower_is_answered_when_there_is_output_and_not_before() {
    let server = Server::start(&node_of(1));
    let id = server.submit(&[], &format!("echo one; {}; echo two; exec sleep 600", gate("go")));
    let version_after = |after: &str, wait_ms: u32| {
        let job =
            server.get(&format!("/api/v1/jobs/{id}?output=true&after={after}&wait_ms={wait_ms}"));
        job["version"].as_str().unwrap().to_owned()
    };
    wait_until("its first line", || written(&server, &id) == 4);
    let mut version = String::new();
    wait_until("a second without news", || {
        let next = version_after(&version, 1000);
        std::mem::replace(&mut version, next) == version
    });
    server.write("go", "");
    assert_ne!(version_after(&version, 50_000), version);
    assert_eq!(written(&server, &id), 8);
}
