//! Versions of the configuration, and checking, backing up and restoring the state.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::harness::{Process, SERVE, Server, assert_has, gate, node_of, warpline};

fn weighted(policy: &str, weight: &str) -> String {
    format!("policy = \"{policy}\"\n{}[queues.a]\nweight = {weight}\n", node_of(2))
}

fn policy(server: &Server) -> serde_json::Value {
    server.json(&["queues"])["policy"].take()
}

#[test]
fn a_configuration_is_listed_compared_and_brought_back_while_work_runs() {
    let mut server = Server::start(&weighted("fair", "2"));
    assert_has(&server.fails(&["config", "rollback"]), "no earlier version");
    let id = server.submit(&[], &gate("go"));
    server.reload(&weighted("capacity", "5"));
    let diff = server.ok(&["config", "diff"]);
    for line in ["--- version 1\n", "-weight = 2\n", "+weight = 5\n", "+policy = \"capacity\"\n"] {
        assert_has(&diff, line);
    }
    assert_eq!(server.ok(&["config", "diff", "2", "2"]), "");
    assert_has(&server.ok(&["config", "show", "1"]), "weight = 2");
    assert_has(&server.fails(&["config", "rollback", "9"]), "no version 9");

    assert_has(&server.ok(&["config", "rollback", "--dry-run"]), "with the policy fair");
    assert_eq!(policy(&server), "capacity");
    assert_has(&server.ok(&["config", "rollback"]), "Version 3");
    server.restart();
    assert_eq!(policy(&server), "fair");
    let history = server.ok(&["config", "history"]);
    let newest = history.lines().nth(1).unwrap();
    assert!(newest.starts_with("3 (in force)") && newest.ends_with("a rollback to 1"), "{history}");

    server.ok(&["reload"]);
    assert_eq!(policy(&server), "capacity");
    server.write("go", "");
    server.job_when(&id, |job| job["final_status"] == "SUCCEEDED");
}

#[test]
fn a_reload_reaches_the_node_and_names_what_needs_a_restart() {
    let mut server = Server::start(&node_of(1));
    let settings = "enforce_memory = false\n[server]\ntrust_networks = [\"192.0.2.0/24\"]\n";
    server.write("warpline.toml", &(node_of(1) + settings));
    for _ in 0..2 {
        assert_has(
            &server.run(&["reload"]).stderr,
            "server.trust_networks: the change takes effect only",
        );
    }
    let hog = "dd if=/dev/zero bs=80M count=1 | sleep 600";
    let run = ["run", "--memory", "16M", "--time-limit", "2s", "--", "sh", "-c", hog];
    assert_has(&server.fails(&run), "time limit");
    server.restart();
    assert_eq!(server.run(&["reload"]).stderr, "");
}

#[test]
fn an_include_file_that_is_not_there_does_not_let_every_host_in() {
    let mut server = Server::configured("[hosts]\ninclude_file = 'workers'");
    assert_has(&server.fails(&SERVE), "workers: error: no such file");
    server.write("workers", "one");
    server.restart();
    server.write("warpline.toml", "[hosts]\ninclude_file = 'wrokers'");
    assert_has(&server.fails(&["reload"]), "wrokers: error: no such file");
}

#[test]
fn a_broken_file_at_the_start_names_the_way_back() {
    let mut server = Server::configured(&weighted("fifo", "-1"));
    assert!(!server.fails(&SERVE).contains("--last-good"), "there is none yet");
    server.write("warpline.toml", &weighted("capacity", "1"));
    server.restart();
    server.stop();

    server.write("warpline.toml", &weighted("fifo", "-1"));
    let refusal = server.fails(&SERVE);
    assert_has(&refusal, "warpline.toml:6");
    assert_has(&refusal, "--last-good");
    server.serve(&["--config", "warpline.toml", "--last-good"]);
    assert_eq!(policy(&server), "capacity");
    server.reload(&weighted("fifo", "1"));
    assert_eq!(policy(&server), "fifo");
}

#[test]
fn the_last_good_configuration_is_never_another_servers() {
    let mut server = Server::start(&node_of(1));
    server.stop();
    std::os::unix::fs::symlink("data", server.path("warpline")).unwrap();
    server.write("other.toml", "server.data_dir = 'elsewhere'\npolicy = 'broken'");
    let refusal = |more: &[&str]| {
        let mut serve = warpline(&["serve", "--config", "other.toml", "--listen", "127.0.0.1:0"]);
        serve.args(more).current_dir(server.path("")).env("XDG_DATA_HOME", server.path(""));
        Process::spawn(&mut serve).finish().stderr
    };
    assert!(!refusal(&[]).contains("--last-good"));
    assert_has(&refusal(&["--last-good"]), "not from other.toml; name the folder with --data-dir");
}

#[test]
fn a_backup_of_a_running_server_brings_its_moment_back() {
    let mut server = Server::start(&node_of(1));
    server.ok(&["run", "--name", "before", "--", "true"]);
    assert_has(&server.ok(&["state", "verify"]), "0 live applications, 1 ended application,");
    server.ok(&["state", "backup", "copy"]);
    assert_eq!(fs::metadata(server.path("copy")).unwrap().permissions().mode() & 0o777, 0o600);
    server.ok(&["run", "--name", "after", "--", "true"]);
    assert_has(&server.fails(&["state", "backup", "copy"]), "--force");
    assert_has(&server.fails(&["state", "restore", "copy"]), "stop it first");

    server.stop();
    server.ok(&["state", "backup", "later"]);
    let whole = fs::read(server.path("copy")).unwrap();
    fs::write(server.path("cut"), &whole[..whole.len() - 1]).unwrap();
    assert_has(&server.fails(&["state", "restore", "cut"]), "not a whole backup");
    assert_has(&server.fails(&["state", "restore", "--latest"]), "has made no backup");
    assert_eq!(server.json(&["state", "verify"])["ended_apps"], 2);

    assert_has(&server.ok(&["state", "restore", "copy"]), "The store that was there is now");
    server.restart();
    let apps = server.ok(&["apps"]);
    assert!(apps.contains("before") && !apps.contains("after"), "{apps}");
    let elsewhere = server.json(&["state", "restore", "later", "--data-dir", "new/folder"]);
    assert_eq!(elsewhere["restored"]["ended_apps"], 2);
}

#[test]
fn the_man_pages_cover_the_commands_that_users_type() {
    let folder = Server::stopped();
    folder.ok(&["man", "man1"]);
    assert_has(&folder.read("man1/warpline-token-create.1"), r"\-\-admin");
    assert!(folder.path("man1/warpline.1").exists());
    assert!(!folder.path("man1/warpline-supervise.1").exists());
}
