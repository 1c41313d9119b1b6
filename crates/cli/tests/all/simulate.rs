//! `warpline simulate` and `warpline history export`.

use serde_json::Value;

use crate::harness::{Server, assert_has, node_of};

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

#[test]
fn real_runs_exported_and_replayed_wait_as_long() {
    let server = Server::start(&format!("{}[queues.a]\nweight = 3\n[queues.b]\n", node_of(4)));
    let jobs = [("a", "30", "sleep 0.2"), ("b", "16", "sleep 0.15"), ("a", "8", "sleep 0.1")]
        .map(|(queue, count, script)| server.submit(&["--queue", queue, "--count", count], script));
    for job in &jobs {
        server.job_when(job, |job| !job["ended_at"].is_null());
    }
    server.ok(&["history", "export", "--since", "1h", "--output", "history.jsonl"]);
    assert_eq!(server.ok(&["history", "export"]), server.read("history.jsonl"));

    let report = server.json(&["simulate", "history.jsonl", "--config", "warpline.toml"]);
    assert_eq!([&report["trace"]["tasks"], &report["cluster"]["total"]["vcores"]], [54, 4]);
    for queue in ["root.a", "root.b"] {
        let [real, replayed] =
            ["recorded_wait_mean", "wait_mean"].map(|name| figure(&report, 0, queue, name));
        assert!(
            real > 0.3 && (replayed / real - 1.0).abs() < 0.1,
            "{queue}: {real} s, replayed {replayed} s"
        );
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
    let run = |condition| {
        folder.run(&[
            "simulate",
            "jobs.jsonl",
            "--nodes",
            "1",
            "--node-size",
            "1G,1",
            "--fail-if",
            condition,
        ])
    };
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
