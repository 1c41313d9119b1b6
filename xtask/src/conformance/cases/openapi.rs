//! Schemathesis makes requests from our OpenAPI description, and holds the replies against it.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::conformance::Suite;
use crate::conformance::process;
use crate::rest::{Server, attempt_of};

/// With no node of its own, the server runs none of the commands that are made up.
const CONFIG: &str = "node.enabled = false\n[queues.default]\n[queues.etl]\nreservable = true";

/// What fits the description can still be refused, such as a job for an unknown queue. A job that has ended, or a
/// node that has left, can still be read.
const SETTINGS: &str = r#"
max-redirects = 0
request-timeout = 60
checks.positive_data_acceptance.enabled = false
checks.use_after_free.enabled = false
generation = { max-examples = 40, database = "none" }

[[operations]]
include-path = "/api/v1/events" # It never ends.
enabled = false
"#;

pub(super) fn schemathesis(suite: &Suite) -> Result<()> {
    let server = Server::start(suite.binary()?, CONFIG)?;
    server.add_node("n1", 8)?;
    let attempt = attempt_of(&server.play_master("alice", "default", 2)?, 1);
    let job = &*server.submit_job("", &json!({ "command": ["true"], "count": 9 }))?;
    // Made-up ids would get no further than a 404.
    let ids = [("jobs|apps", job), ("attempts", &attempt), ("nodes", "n1")].map(|(kind, id)| {
        format!("[[operations]]\ninclude-path-regex = '/({kind})/'\nparameters = {{ 'path.id' = '{id}' }}\n")
    });
    fs::write(server.path("schemathesis.toml"), format!("{SETTINGS}{}", ids.concat()))?;

    let mut command = Command::new(suite.tools.python("schemathesis")?);
    command.args(["run", &format!("{}/api/v1/openapi.json", server.url), "--seed", "1"]);
    command.args(["--header", &format!("Authorization: Bearer {}", server.token)]);
    command.args(["--no-color", "--no-shrink", "--suppress-health-check=all"]);
    command.current_dir(server.path("")).env("no_proxy", "*");
    let (passed, report) = process::output(&mut command)?;
    ensure!(passed, "{report}");
    let count = report.lines().find(|line| line.contains(" generated, "));
    println!("        requests: {}", count.context("Schemathesis made no requests")?.trim());
    server.text("/readyz").map(drop)
}
