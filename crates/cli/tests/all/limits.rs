//! Input past the limits of `docs/limits.md` is refused by name, in bounded memory and time.

use std::process::Command;

use reqwest::Method;
use serde_json::json;
use warpline_config::property_file;

use crate::harness::{Process, Server, WARPLINE, assert_has, node_of};

#[test]
fn a_configuration_past_a_limit_is_refused_within_a_gigabyte_and_a_minute_of_work() {
    let key = || "yarn.scheduler.maximum-allocation-mb".to_owned();
    let circle =
        property_file("", [(key(), "${a}".into()), ("a".into(), format!("${{{}}}", key()))]);
    let growth =
        property_file("", [(key(), "${a}${a}${a}".into()), ("a".into(), "1".repeat(1 << 19))]);
    let users = (0..200).map(|at| format!("yarn.scheduler.capacity.user.u{at}.max-parallel-apps"));
    let copies = users.map(|key| (key, "${a}".to_owned()));
    let copies = property_file("", copies.chain([("a".into(), " ".repeat(1 << 19))]));
    let entities: String = (1..12)
        .map(|at| format!("<!ENTITY e{at} \"{}\">", format!("&e{};", at - 1).repeat(10)))
        .collect();
    let entities = format!(
        "<!DOCTYPE allocations [<!ENTITY e0 \"x\">{entities}]><allocations>&e11;</allocations>"
    );
    let include = r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude"><xi:include href="yarn-site.xml"/></configuration>"#;
    let folder = Server::stopped();
    for (name, text, words) in [
        ("yarn-site.xml", circle, "in a circle"),
        ("yarn-site.xml", growth, "more than 1048576 bytes"),
        ("yarn-site.xml", copies, "64 MiB in all"),
        ("yarn-site.xml", include.into(), "include"),
        ("fair-scheduler.xml", entities, "ntit"),
        (
            "fair-scheduler.xml",
            format!("<allocations>{}", "<queue name=\"a\">".repeat(100_000)),
            "128",
        ),
        ("fair-scheduler.xml", format!("<allocations>{}", "<a/>".repeat(15 << 20)), "1000000 XML"),
        ("warpline.toml", format!("a = [{}]", "1,".repeat(30 << 20)), "8 MiB"),
        ("warpline.toml", (0..20_001).map(|at| format!("[queues.q{at}]\n")).collect(), "20000"),
        ("warpline.toml", format!("[queues.\"a{}\"]", ".a".repeat(40)), "32"),
        ("warpline.toml", format!("a = {}", "[".repeat(100_000)), "recurs"),
        ("warpline.toml", "#".repeat((64 << 20) + 1), "64 MiB"),
    ] {
        folder.write(name, &text);
        let mut capped = Command::new("sh");
        capped.args([
            "-c",
            r#"ulimit -v 1048576 && ulimit -t 60 && exec "$0" check "$1""#,
            WARPLINE,
            name,
        ]);
        let outcome = Process::spawn(capped.current_dir(folder.path(""))).finish();
        assert_eq!(outcome.code, Some(1), "{words}: {outcome:?}");
        assert_has(&(outcome.stdout + &outcome.stderr), words);
    }
}

#[test]
fn a_job_past_a_limit_is_refused_and_the_server_carries_on() {
    let server = Server::start(&format!("{}[scheduler]\nmax_live_apps = 1\n", node_of(1)));
    let long = "a".repeat((64 << 10) + 1);
    for (mut job, words) in [
        (json!({ "count": 1_000_001 }), "1000000"),
        (json!({ "count": 100_001, "gang": true }), "100000"),
        (json!({ "name": long }), "65536"),
        (json!({ "tags": [long] }), "65536"),
        (json!({ "env": { "A": "a".repeat(16 << 20) } }), "16 MiB"),
    ] {
        job["command"] = json!(["true"]);
        let (status, reply) = server.request(Method::POST, "/api/v1/jobs", Some(&job));
        assert!((400..500).contains(&status), "{words}: {status}");
        assert_has(reply["message"].as_str().unwrap(), words);
    }
    let first = server.submit(&[], "exec sleep 600");
    assert_has(&server.fails(&["run", "--", "true"]), "1 live application");
    server.ok(&["kill", &first]);
    server.ok(&["run", "--", "true"]);
}
