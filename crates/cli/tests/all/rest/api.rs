//! `/api/v1`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{send, size, without_node};
use crate::harness::{Server, assert_has, gate, node_of, wait_for, wait_until};

#[test]
fn a_careless_request_is_refused_with_its_cause() {
    let server = without_node("fair", "");
    server.add_node("n1", 4);
    for (body, cause) in [
        (json!({}), "command"),
        (json!([]), "object"),
        (json!({ "command": "ls" }), "command: invalid type"),
        (json!({ "command": [] }), "command"),
        (json!({ "command": ["a\0"] }), "NUL"),
        (json!({ "command": ["ls"], "cuont": 2 }), "cuont"),
        (json!({ "command": ["ls"], "count": 0 }), "count"),
        (json!({ "command": ["ls"], "count": -1 }), "count"),
        (json!({ "command": ["ls"], "cwd": "here" }), "cwd"),
        (json!({ "command": ["ls"], "env": { "A=B": "" } }), "env"),
        (json!({ "command": ["ls"], "id": "7" }), "application_"),
        (json!({ "command": ["ls"], "queue": " " }), "queue"),
        (json!({ "command": ["ls"], "resources": { "gpus": 1 } }), "gpus"),
        (json!({ "command": ["ls"], "resources": size(5) }), "4 GB"),
    ] {
        server.refuses(400, Method::POST, "/api/v1/jobs", body, cause);
    }
    for (status, method, path, cause) in [
        (400, Method::GET, "/api/v1/apps?limit=x", "limit"),
        (400, Method::GET, "/api/v1/apps?limit=0", "limit"),
        (400, Method::GET, "/api/v1/apps?cursor=x", "cursor"),
        (400, Method::POST, "/api/v1/reload?dryrun=true", "dryrun"),
        (404, Method::GET, "/api/v1/jobs/application_1_0001", "application_1_0001"),
        (400, Method::GET, "/api/v1/queues?user.name=", "user.name"),
        (404, Method::POST, "/api/v1/reload?version=9", "no version 9"),
        (404, Method::GET, "/api/v1/queues/nope", "nope"),
        (404, Method::GET, "/api/v1/nope", "no route"),
        (405, Method::DELETE, "/api/v1/jobs", "DELETE"),
    ] {
        server.refuses(status, method, path, json!({}), cause);
    }
    for body in ["{", "\n"] {
        assert_has(
            &send(server.signed(Method::POST, "/api/v1/jobs").body(body)).1,
            "not valid JSON",
        );
    }
    let (status, text) =
        send(server.signed(Method::POST, "/api/v1/jobs").body(vec![b' '; (16 << 20) + 1]));
    assert_eq!((status, text.contains("16 MiB")), (413, true), "{text}");
    assert_eq!(server.get("/api/v1/apps")["apps"], json!([]));
    assert_eq!(send(server.bare(Method::GET, "/api/v1/queues?user.name=")).0, 401);
    assert!(!server.text("/cluster").contains("reload was refused"), "a typo raised the alarm");
}

#[test]
fn a_node_is_sent_a_runs_script_and_the_files_for_its_output() {
    let server = without_node("fair", "");
    server.add_node("n1", 4);
    let job = json!({ "command": ["fit.sh", "x"], "script": "echo", "cwd": "/lab", "output": "{index}.out", "error": "/e" });
    server.post("/api/v1/jobs", job);
    let start = wait_for("an order to start", || {
        server.post("/api/v1/nodes/n1/heartbeat", json!({}))["start"].get(0).cloned()
    });
    let sent = ["command", "script", "output", "error", "merges_output"].map(|name| &start[name]);
    assert_eq!(json!(sent), json!([["fit.sh", "x"], "echo", "/lab/0.out", "/e", false]));
}

#[test]
fn one_stalled_upload_too_many_is_told_when_to_return_while_heartbeats_go_on() {
    let server = without_node("fair", "");
    server.add_node("n1", 4);
    let head = format!(
        "POST /api/v1/jobs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\nContent-Length: 999999\r\n\r\n",
        server.token()
    );
    let stall = |_| {
        let mut stream = TcpStream::connect(server.url().trim_start_matches("http://")).unwrap();
        stream.write_all(head.as_bytes()).unwrap();
        stream.set_nonblocking(true).unwrap();
        stream
    };
    let stalled: Vec<_> = (0..=64).map(stall).collect();
    let refusal = wait_for("a refusal", || {
        let mut replies = stalled.iter().map(|stream| {
            let mut reply = [0; 1000];
            let length = stream.peek(&mut reply).unwrap_or(0);
            String::from_utf8_lossy(&reply[..length]).into_owned()
        });
        replies.find(|reply| reply.contains('}'))
    });
    for part in ["HTTP/1.1 503", "retry-after: 1", "limit of 64 large bodies"] {
        assert_has(&refusal, part);
    }
    server.post("/api/v1/nodes/n1/heartbeat", json!({}));
    drop(stalled);
    let large = json!({ "command": ["true"] }).to_string() + &" ".repeat(300_000);
    wait_until("a large body to be taken", || {
        let reply = server.signed(Method::POST, "/api/v1/jobs").body(large.clone()).send();
        reply.is_ok_and(|reply| reply.status() == 201)
    });
}

#[test]
fn output_is_followed_until_the_run_ends_and_earlier_tries_stay_readable() {
    let server = Server::start(&node_of(1));
    let script =
        format!("echo try $WARPLINE_TRY; {}; echo done; [ $WARPLINE_TRY = 2 ]", gate("go"));
    let body = json!({ "id": server.new_id(), "command": ["sh", "-c", script], "cwd": server.path(""), "retries": 1 });
    let [first, repeat] = [(); 2].map(|()| server.post("/api/v1/jobs", body.clone()));
    assert_eq!(first["submitted_at"], repeat["submitted_at"]);
    let id = first["id"].as_str().unwrap();
    let output = format!("/api/v1/jobs/{id}/runs/0/stdout");

    let followed = server.signed(Method::GET, &format!("{output}?follow=true")).send().unwrap();
    let mut lines = BufReader::new(followed).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "try 1");
    server.write("go", "");
    assert_eq!(lines.collect::<Vec<_>>(), ["done"]);

    server.job_when(id, |job| job["state"] == "FINISHED");
    assert_eq!(
        [server.text(&output), server.text(&format!("{output}?try=1&offset=4"))],
        ["try 2\ndone\n", "1\ndone\n"]
    );
    let runs = &server.get(&format!("/api/v1/jobs/{id}/runs"))["runs"];
    let facts =
        |run: &Value| json!([run["try"], run["state"], run["exit_code"], run["stdout_bytes"]]);
    assert_eq!(
        [facts(&runs[0]), facts(&runs[1])],
        [json!([1, "retried", 1, 11]), json!([2, "succeeded", 0, 11])]
    );
}

#[test]
fn paging_reaches_every_application_once_past_those_in_memory() {
    let server = without_node("fifo", "history.max_in_memory = 3");
    let mut ids: Vec<String> = (0..11).map(|_| server.job_of("ann", json!({}))).collect();
    ids[..9].iter().for_each(|id| drop(server.kill_app(id)));
    ids.reverse();
    for limit in [1, 2, 5, 11, 100] {
        assert_eq!(server.listed(&format!("limit={limit}")), ids, "in pages of {limit}");
    }
    assert_eq!(
        server.get(&format!("/api/v1/apps?states=killed&search={}", ids[10].to_uppercase()))["apps"]
            [0]["id"],
        ids[10]
    );
}

#[test]
fn events_follow_an_application_and_do_not_hold_up_a_shutdown() {
    let mut server = without_node("fair", "");
    let stream = BufReader::new(server.signed(Method::GET, "/api/v1/events").send().unwrap());
    server.add_node("n1", 1);
    let (id, _) = server.play_master("alice", json!({}), 1);
    server.kill_app(&id);
    assert_eq!(server.stop().code, Some(0));
    let names: Vec<_> = stream
        .lines()
        .filter_map(|line| Some(line.ok()?.strip_prefix("event: ")?.to_owned()))
        .collect();
    assert_eq!(
        names,
        ["node", "app_accepted", "app_running", "first_container", "attempt_ended", "app_ended"]
    );
}

#[test]
fn a_drain_shows_its_deadline_and_work_and_can_be_cancelled() {
    let server = without_node("fair", "");
    server.add_node("n1", 2);
    let (id, attempt) = server.play_master("alice", json!({}), 1);
    let drain =
        server.change(Method::PUT, "/api/v1/nodes/n1/drain", json!({ "timeout_ms": 3_600_000 }));
    assert_eq!(
        json!([drain["state"], drain["containers"], drain["apps"]]),
        json!(["DECOMMISSIONING", 1, [id]])
    );
    assert!(drain["deadline"].is_u64());
    assert_eq!(server.get("/api/v1/drains")["drains"], json!([drain]));

    server.change(Method::DELETE, "/api/v1/nodes/n1/drain", json!({}));
    assert_eq!(server.yarn("nodes/n1")["node"]["state"], "RUNNING");

    server.change(Method::PUT, "/api/v1/nodes/n1/drain", json!({ "timeout_ms": 0 }));
    wait_until("the drain to end", || server.yarn("nodes/n1")["node"]["state"] == "DECOMMISSIONED");
    let reply = server.post(&format!("/api/v1/attempts/{attempt}/allocate"), json!({}));
    assert_eq!(reply["finished"][0]["cause"], "drained");
}

#[test]
fn a_wait_is_explained_rehearsed_and_ended_by_a_reload() {
    let queues = |max: &str| format!("[queues.a]\nmax = \"{max}\"\n");
    let server = without_node("fair", &queues("25%"));
    let rewrite = |policy: &str, max: &str| {
        server.write(
            "warpline.toml",
            &format!("policy = \"{policy}\"\nnode.enabled = false\n{}", queues(max)),
        )
    };
    server.add_node("n1", 4);
    let (id, _) = server.play_master("alice", json!({ "queue": "a" }), 3);
    let wait = &server.get(&format!("/api/v1/apps/{id}/explain"))["waits"][0];
    assert_eq!(
        json!([wait["count"], wait["reason"], wait["setting"]]),
        json!([2, "queue_max", "max"])
    );
    assert_eq!(
        wait["limit"],
        json!({ "queue": "root.a", "resource": "memory-mb", "asked": 1024, "used": 1024, "limit": 1024 })
    );

    rewrite("fair", "lots");
    server.refuses(400, Method::POST, "/api/v1/reload", json!({}), "warpline.toml:4");

    rewrite("capacity", "50%");
    let rehearsal = server.post("/api/v1/reload?dry_run=true", json!({}));
    assert_eq!(
        json!([rehearsal["apps"][0]["starting"], rehearsal["apps"][0]["waiting"]]),
        json!([1, 1])
    );
    assert_eq!(
        [&rehearsal["queues"][1]["before"]["max"], &rehearsal["queues"][1]["after"]["max"]],
        [&size(1), &size(2)]
    );
    assert_eq!(server.get("/api/v1/queues/a")["containers"], 1);

    server.process().signal(Signal::HUP);
    wait_until("the reload", || server.get("/api/v1/queues/a")["containers"] == 2);
    assert_eq!(server.get("/api/v1/queues")["policy"], "capacity");
}

#[test]
fn a_preemption_records_who_lost_what_for_whom() {
    let settings = "preemption = { enabled = true, kill_after = \"0s\" }\nfair.fair_share_timeout = \"0s\"\n[queues.a]\n[queues.b]\n";
    let server = without_node("fair", settings);
    server.add_node("n1", 4);
    let (first, _) = server.play_master("alice", json!({ "queue": "a" }), 4);
    let (second, _) = server.play_master("bob", json!({ "queue": "b" }), 1);
    wait_until("a preemption", || server.get("/api/v1/preemptions")["preemptions"] != json!([]));
    let record = &server.get("/api/v1/preemptions")["preemptions"][0];
    assert_eq!(
        json!([record["app"], record["for_app"], record["for_queue"], record["resources"]]),
        json!([first, second, "root.b", size(1)])
    );
    assert_eq!(server.yarn(&format!("apps/{first}"))["app"]["preemptedResourceMB"], 1024);
}
