//! `warpline simulate` and `warpline history export`.

use serde_json::Value;

use crate::harness::{Server, assert_has, gate, node_of, wait_until};

fn example(name: &str) -> String {
    format!("{}/../../examples/simulate/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn compare(trace: &str, first: &str, second: &str, options: &[&str]) -> Value {
    let [trace, first, second] = [trace, first, second].map(example);
    Server::stopped()
        .json(&[&["simulate", &trace, "--config", &first, "--config", &second], options].concat())
}

#[track_caller]
fn figure(report: &Value, run: usize, queue: &str, name: &str) -> f64 {
    let queues = report["runs"][run]["queues"].as_array().unwrap();
    queues.iter().find(|result| result["queue"] == queue).unwrap()[name].as_f64().unwrap()
}

#[test]
fn a_few_seconds_of_delay_make_small_jobs_local() {
    let report =
        compare("small-jobs.json", "no-delay.toml", "delay.toml", &["--master-size", "none"]);
    let [without, with] = [0, 1].map(|run| figure(&report, run, "root.default", "node_local"));
    assert!(without < 0.4 && with > 0.85, "{without} without a delay, {with} with one");
}

#[test]
fn the_example_change_shortens_waits_at_the_price_of_preempted_work() {
    let report = compare("two-teams.json", "before.toml", "after.toml", &[]);
    let costliest = &report["runs"][0]["costliest_setting"];
    assert_eq!([&costliest["setting"], &costliest["of_queue"]], ["max", "root.adhoc"]);
    let [before, after] = [0, 1].map(|run| figure(&report, run, "root.adhoc", "wait_p95"));
    assert!(after < before / 2.0, "{before} s before, {after} s after");
    let [before, after] = [0, 1].map(|run| figure(&report, run, "root.etl", "work_lost"));
    assert!(before == 0.0 && after > 0.0, "{before} s lost before, {after} s after");
    assert_eq!(report["runs"][1]["all"]["unfinished"], 0);
}

/// A replay hands room over at once, so it is compared with the real runs less the pauses between them.
/// With one slot, and all jobs in before the first run ends, their order does not depend on the machine's speed.
#[test]
fn real_runs_exported_and_replayed_wait_as_long() {
    let server = Server::start(&format!("{}[queues.a]\n[queues.b]\n", node_of(1)));
    wait_until("the node to join", || server.json(&["nodes"])["nodes"][0]["state"] == "RUNNING");
    let jobs = [("a", "4", 0.1), ("b", "5", 0.05), ("a", "3", 0.02)].map(|(queue, count, time)| {
        let script = format!("{}; sleep {time}", gate("go"));
        server.submit(&["--queue", queue, "--count", count], &script)
    });
    server.write("go", "");
    let mut runs = Vec::new();
    for id in &jobs {
        let job = server.job_when(id, |job| !job["ended_at"].is_null());
        let time = |of: &Value, name: &str| of[name].as_u64().unwrap();
        for run in server.get(&format!("/api/v1/jobs/{id}/runs"))["runs"].as_array().unwrap() {
            let (start, end) = (time(run, "started_at"), time(run, "ended_at"));
            runs.push((start, end, time(&job, "submitted_at"), job["queue"].clone()));
        }
    }
    runs.sort_by_key(|(start, ..)| *start);
    server.ok(&["history", "export", "--since", "1h", "--output", "history.jsonl"]);
    assert_eq!(server.ok(&["history", "export"]), server.read("history.jsonl"));

    let report = server.json(&["simulate", "history.jsonl", "--config", "warpline.toml"]);
    assert_eq!([&report["trace"]["tasks"], &report["cluster"]["total"]["vcores"]], [12, 1]);
    for (queue, count) in [("root.a", 7.0), ("root.b", 5.0)] {
        let (mut free_at, mut real, mut without_pauses) = (runs[0].2, 0, 0);
        for (start, end, submitted, of_queue) in &runs {
            if of_queue == queue {
                real += start - submitted;
                without_pauses += free_at - submitted;
            }
            free_at += end - start;
        }
        for (name, sum) in [("recorded_wait_mean", real), ("wait_mean", without_pauses)] {
            let (found, wanted) = (figure(&report, 0, queue, name), sum as f64 / 1000.0 / count);
            assert!((found - wanted).abs() < 0.002, "{name} of {queue}: {found} s, not {wanted} s");
        }
    }
}

#[test]
fn policies_are_compared_on_one_tree_with_the_same_bytes_each_time() {
    let folder = Server::stopped();
    folder.write(
        "jobs.tsv",
        "a\t0\t0\t9000000000\t900000000\t0\nb\t5\t5\t1\t0\t0\nc\tsoon\t1\t1\t0\t0\n",
    );
    folder.write("queues.toml", "[queues.x]\n[queues.y]\n");
    let command = "simulate jobs.tsv --nodes 3 --config queues.toml --policy fair,capacity,fifo --report r.html";
    let command: Vec<&str> = command.split(' ').collect();
    let text = folder.ok(&command);
    for part in
        ["(fair policy)", "(capacity policy)", "(fifo policy)", "Side by side", "trace, line 3: "]
    {
        assert_has(&text, part);
    }
    let page = folder.read("r.html");
    assert!(page.matches("<svg").count() >= 9 && !page.contains("http"), "{page}");
    assert_eq!(folder.ok(&command), text);
    assert_ne!(folder.ok(&[&command[..], &["--seed", "1"]].concat()), text);

    let refusal = folder.fails(&["simulate", "jobs.tsv", "--policy", "drf"]);
    assert!(refusal.contains("--policy drf") && !refusal.contains(".toml"), "{refusal}");
}

#[test]
fn a_condition_that_holds_sets_the_exit_code() {
    let folder = Server::stopped();
    folder.write(
        "jobs.jsonl",
        r#"{"submitted_ms": 0, "tasks": [{"count": 2, "duration_ms": 60000}]}"#,
    );
    let command = ["simulate", "jobs.jsonl", "--nodes", "1", "--node-size", "1G,1", "--fail-if"];
    let run = |condition| folder.run(&[&command[..], &[condition]].concat());
    assert_eq!(run("wait_max>1m").code, Some(0));
    let failed = run("default:wait_max>59s");
    assert_eq!(failed.code, Some(3));
    assert_has(&failed.stderr, "wait_max of root.default is 1m00s");
    assert_eq!([run("nowhere:wait_max>1m").code, run("wait>1m").code], [Some(1), Some(2)]);
    assert_has(
        &folder.fails(&["simulate", "jobs.jsonl", "--report", "./jobs.jsonl"]),
        "is an input",
    );
}

#[test]
fn runs_that_never_started_are_exported_as_demand() {
    let server = Server::start("node.enabled = false");
    let id = server.submit(&["--count", "5"], "true");
    server.ok(&["kill", &id]);
    server.ok(&["history", "export", "--output", "history.jsonl"]);
    let report = server.json(&["simulate", "history.jsonl"]);
    assert_eq!([&report["trace"]["tasks"], &report["runs"][0]["all"]["containers"]], [5, 5]);
    assert_has(&report["assumptions"].to_string(), "Work that never ran");
}

#[test]
fn an_export_never_takes_the_place_of_what_is_not_a_file() {
    let server = Server::start(&node_of(1));
    std::os::unix::fs::symlink("/dev/null", server.path("sink")).unwrap();
    assert_has(&server.fails(&["history", "export", "-o", "sink"]), "not an ordinary file");
    assert!(server.path("sink").is_symlink());
}
