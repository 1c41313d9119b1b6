//! Brings about the situation of each reply recorded from Hadoop, and looks for each of its fields, with its type, in ours.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use super::Tally;
use crate::rest::{Server, attempt_of};
use crate::workspace::{self, Profile};

const QUEUES: &str = r#"
node.enabled = false
[queues.etl]
guarantee = "50%"
[queues.ml]
guarantee = "30%"
max_running_apps = 1
[queues.adhoc]
guarantee = "20%"
max = "25%"
[queues.stopped]
state = "stopped"
"#;
const BEAN: &str = "/jmx?qry=Hadoop:service=ResourceManager,name=";

struct Replies<'a> {
    server: &'a Server,
    folder: &'a Path,
    tally: &'a mut Tally,
    compared: &'a mut BTreeSet<String>,
}

pub(super) fn check(samples: &Path, tally: &mut Tally) -> Result<()> {
    let warpline = workspace::warpline(Profile::Debug)?;
    let (folder, compared) = (&samples.join("replies"), &mut BTreeSet::new());
    let reservable = QUEUES.replace("[queues.etl]", "[queues.etl]\nreservable = true");
    let start =
        |policy, queues| Server::start(&warpline, &format!("policy = \"{policy}\"{queues}"));
    Replies { server: &start("capacity", QUEUES)?, folder, tally, compared }.under_capacity()?;
    Replies { server: &start("fair", QUEUES)?, folder, tally, compared }.under_fair()?;
    Replies { server: &start("fair", &reservable)?, folder, tally, compared }.of_reservations()?;
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if !(name.starts_with("request-") || name == "README.md" || compared.contains(&name)) {
            tally.record(
                &format!("replies/{name}"),
                Err(anyhow!("nothing brings about its situation")),
            );
        }
    }
    Ok(())
}

impl Replies<'_> {
    fn read(&self, name: &str) -> Result<String> {
        fs::read_to_string(self.folder.join(name)).with_context(|| format!("cannot read {name}"))
    }

    fn json(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.read(name)?)?)
    }

    /// `parts` gives what must be found, of the recorded text and of ours.
    fn compare(
        &mut self,
        name: &str,
        ours: Result<String>,
        parts: fn(&str) -> Result<BTreeSet<String>>,
    ) {
        let outcome = ours.and_then(|ours| {
            let (theirs, ours) = (parts(&self.read(name)?)?, parts(&ours)?);
            let missing: Vec<_> = theirs.difference(&ours).collect();
            ensure!(missing.is_empty(), "ours lacks {missing:?}");
            Ok(format!("all {} fields", theirs.len()))
        });
        self.record(name, outcome);
    }

    fn record(&mut self, name: &str, outcome: Result<String>) {
        self.compared.insert(name.into());
        self.tally.record(&format!("replies/{name}"), outcome);
    }

    fn get(&mut self, name: &str, path: &str) {
        self.compare(name, self.server.text(path), typed_fields);
    }

    fn send(&mut self, name: &str, (method, path, body): (Method, &str, Value), status: u16) {
        let reply = self
            .server
            .request(method, path)
            .json(&body)
            .send()
            .map_err(Into::into)
            .and_then(|reply| {
                ensure!(reply.status() == status, "the status is {}, not {status}", reply.status());
                Ok(reply.text()?)
            });
        self.compare(name, reply, typed_fields);
    }

    /// The recorded submission, in this queue.
    fn submission(&self, queue: &str) -> Result<Value> {
        let mut submission = self.json("request-app-submit.json")?;
        submission["queue"] = json!(queue);
        Ok(submission)
    }

    fn under_capacity(&mut self) -> Result<()> {
        let server = self.server;
        for (name, path) in
            [("info.json", "info"), ("apps-empty.json", "apps"), ("nodes-empty.json", "nodes")]
        {
            self.get(name, path);
        }
        server.add_node("n1:1", 8)?;
        self.send("new-application.json", (Method::POST, "apps/new-application", json!({})), 200);
        let managed = server.submit("alice", self.submission("etl")?)?;
        let running = server.play_master("bob", "ml", 20)?;
        let waiting = server.submit("alice", self.submission("etl")?)?;
        for (name, path) in [
            ("metrics.json", "metrics".into()),
            ("appstatistics.json", "appstatistics".into()),
            ("capacity-scheduler.json", "scheduler".into()),
            ("nodes.json", "nodes".into()),
            ("app-running.json", format!("apps/{running}")),
            ("app-waiting-am-limit-capacity.json", format!("apps/{waiting}")),
            ("app-activities-capacity.json", format!("scheduler/app-activities/{running}?limit=1")),
            ("appattempts.json", format!("apps/{managed}/appattempts")),
            (
                "containers.json",
                format!("apps/{managed}/appattempts/{}/containers", attempt_of(&managed, 1)),
            ),
            ("jmx-cluster.json", format!("{BEAN}ClusterMetrics")),
            ("jmx-queue-capacity.json", format!("{BEAN}QueueMetrics,q0=root,q1=ml")),
        ] {
            self.get(name, &path);
        }

        // Hadoop accepts this one and then fails it; we refuse it.
        let mut stopped = self.submission("stopped")?;
        stopped["application-id"] =
            server.post("apps/new-application", &json!({}))?["application-id"].take();
        let status = server.request(Method::POST, "apps").json(&stopped).send()?.status();
        let refused = (status == 400).then(|| "refused with 400, by design".into());
        self.record(
            "app-failed-queue-stopped.json",
            refused.with_context(|| format!("the status is {status}")),
        );
        (stopped["queue"], stopped["resource"]["memory"]) = (json!("etl"), json!(16384));
        self.send("error-app-too-big.json", (Method::POST, "apps", stopped), 400);

        let container = server.get(&format!("apps/{managed}/appattempts"))?["appAttempts"]["appAttempt"][0]["containerId"].take();
        server.post(
            "/api/v1/nodes/n1:1/heartbeat",
            &json!({ "finished": [{ "id": container, "exit_code": 1 }] }),
        )?;
        self.get("app-failed.json", &format!("apps/{managed}"));
        server.change(Method::PUT, "/api/v1/nodes/n1:1/drain", &json!({}))?;
        self.get("nodes-decommissioning.json", "nodes?states=DECOMMISSIONING");
        server.add_node("n2:1", 1)?;
        server.change(Method::PUT, "/api/v1/nodes/n2:1/drain", &json!({ "timeout_ms": 0 }))?;
        self.get("nodes-decommissioned.json", "nodes?states=DECOMMISSIONED");
        Ok(())
    }

    fn under_fair(&mut self) -> Result<()> {
        let server = self.server;
        server.add_node("n1:1", 8)?;
        let managed = server.submit("dave", self.submission("ml")?)?;
        let over_count = server.submit("dave", self.submission("ml")?)?;
        let running = server.play_master("bob", "etl", 20)?;
        let waiting = server.submit("alice", self.submission("adhoc")?)?;
        for (name, path) in [
            ("fair-scheduler.json", "scheduler".into()),
            ("apps.json", "apps?user=dave".into()),
            ("apps-one.json", "apps?user=bob&deSelects=resourceRequests".into()),
            ("app-waiting-am-limit-fair.json", format!("apps/{waiting}")),
            ("app-waiting-user-limit-fair.json", format!("apps/{over_count}")),
            ("appattempts-unmanaged.json", format!("apps/{running}/appattempts")),
            ("jmx-queue-fair.json", format!("{BEAN}QueueMetrics,q0=root,q1=adhoc")),
        ] {
            self.get(name, &path);
        }
        self.compare("metrics.xml", xml(server, "metrics"), elements);
        self.compare("prom-excerpt.txt", server.text("/prom"), series);

        let [move_running, move_waiting, kill] = [
            format!("apps/{running}/queue"),
            format!("apps/{waiting}/queue"),
            format!("apps/{managed}/state"),
        ];
        // Hadoop answers a refused move with 503, and a kill with 202 until it has taken effect.
        for (name, request, status) in [
            (
                "error-move-unknown-queue.json",
                (Method::PUT, &*move_running, json!({ "queue": "nope" })),
                400,
            ),
            (
                "error-move-over-max-fair.json",
                (Method::PUT, &move_running, json!({ "queue": "adhoc" })),
                400,
            ),
            ("app-move.json", (Method::PUT, &move_waiting, json!({ "queue": "etl" })), 200),
            ("app-kill.json", (Method::PUT, &kill, json!({ "state": "KILLED" })), 200),
            ("error-bad-app-id.json", (Method::GET, "apps/nonsense", json!({})), 400),
            (
                "error-unknown-app.json",
                (Method::GET, "apps/application_1700000000000_0099", json!({})),
                404,
            ),
        ] {
            self.send(name, request, status);
        }
        self.get("app-killed.json", &format!("apps/{managed}"));
        server.master_call(&running, "finish", &json!({ "final_status": "SUCCEEDED" }))?;
        self.get("app-finished.json", &format!("apps/{running}"));
        Ok(())
    }

    /// A recorded request for a reservation, under a new id, with its window moved to begin at `arrival`.
    fn booking(&self, name: &str, arrival: u64) -> Result<Value> {
        let mut body = self.json(&format!("request-reservation-{name}.json"))?;
        let id =
            self.server.post("reservation/new-reservation", &json!({}))?["reservation-id"].take();
        let fields = inside(&mut body);
        fields["reservation-id"] = id;
        if let Some(definition) = fields.get_mut("reservation-definition") {
            (definition["arrival"], definition["deadline"]) =
                (json!(arrival), json!(arrival + 3_600_000));
        }
        Ok(body)
    }

    fn of_reservations(&mut self) -> Result<()> {
        let server = self.server;
        const SUBMIT: &str = "reservation/submit";
        const LIST: &str = "reservation/list?queue=root.etl";
        server.add_node("n1:1", 16)?;
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs() * 1000;
        let later = |hours: u64| now + hours * 3_600_000;
        self.get("reservation-list-empty.json", LIST);
        let mut first = self.booking("submit", later(1))?;
        server.post(SUBMIT, &first)?;
        server.post(SUBMIT, &self.booking("submit-recurring", later(3))?)?;
        let id = inside(&mut first)["reservation-id"].clone();
        let with_allocations = format!("{LIST}&include-resource-allocations=true");
        let by_id = format!("{LIST}&reservation-id={}", id.as_str().unwrap_or_default());
        self.get("reservation-list.json", &with_allocations);
        self.get("reservation-list-one.json", &by_id);
        self.compare("reservation-list.xml", xml(server, &with_allocations), elements);

        // Hadoop wraps these three replies in a root key, against its own documentation. Ours are flat.
        let [mut update, mut delete] =
            [self.booking("update", later(1))?, self.booking("delete", 0)?];
        (inside(&mut update)["reservation-id"], inside(&mut delete)["reservation-id"]) =
            (id.clone(), id);
        for (name, path, body) in [
            ("new", "new-reservation", &json!({})),
            ("update", "update", &update),
            ("delete", "delete", &delete),
        ] {
            let reply =
                server.post(&format!("reservation/{path}"), body).map(|reply| reply.to_string());
            self.compare(&format!("reservation-{name}.json"), reply, |text| {
                typed_fields(&inside(&mut text.parse()?).to_string())
            });
        }
        self.send(
            "error-reservation-unknown.json",
            (Method::POST, "reservation/delete", delete),
            404,
        );

        let stage = "/reservation-definition/reservation-requests/reservation-request/0";
        let gang = json!({ "capability": { "memory": 1024, "vCores": 1 }, "num-containers": 40, "min-concurrency": 40, "duration": 1000 });
        for (name, pointer, value) in [
            ("overbooked", format!("{stage}/num-containers"), json!(400)),
            ("gang", stage.into(), gang),
            ("period", "/reservation-definition/recurrence-expression".into(), json!("86399000")),
            ("not-reservable", "/queue".into(), json!("ml")),
        ] {
            let mut body = self.booking("submit-recurring", later(5))?;
            *inside(&mut body).pointer_mut(&pointer).context("the request has changed")? = value;
            self.send(&format!("error-reservation-{name}.json"), (Method::POST, SUBMIT, body), 400);
        }
        for (name, request, arrival) in
            [("unwrapped", "submit-unwrapped", later(7)), ("fair-no-vcores", "submit", later(9))]
        {
            let booked = server.post(SUBMIT, &self.booking(request, arrival)?);
            self.record(
                &format!("error-reservation-{name}.json"),
                booked.map(|_| "booked, by design".into()),
            );
        }

        let mut running = self.booking("submit", now)?;
        server.post(SUBMIT, &running)?;
        let fields = json!({ "queue": "etl", "reservation-id": inside(&mut running)["reservation-id"], "unmanaged-AM": true });
        let owner = server.get("userinfo")?["requestedUser"].take();
        let app = server.submit(owner.as_str().unwrap_or_default(), fields)?;
        server.master_call(&app, "register", &json!({}))?;
        server.ask(&app, 20)?;
        self.get("app-in-reservation.json", &format!("apps/{app}"));
        Ok(())
    }
}

/// What is under a reservation body's root key, if it has one.
fn inside(body: &mut Value) -> &mut Value {
    let only =
        body.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.iter().next());
    match only.filter(|(_, value)| value.is_object()).map(|(key, _)| key.clone()) {
        Some(root) => &mut body[root],
        None => body,
    }
}

fn xml(server: &Server, path: &str) -> Result<String> {
    Ok(server.request(Method::GET, path).header("Accept", "application/xml").send()?.text()?)
}

/// Each path in a JSON text, with the type found there. The items of a list count as one.
fn typed_fields(text: &str) -> Result<BTreeSet<String>> {
    fn collect(value: &Value, path: &str, found: &mut BTreeSet<String>) {
        let kind = match value {
            Value::Object(fields) => {
                fields
                    .iter()
                    .for_each(|(key, field)| collect(field, &format!("{path}/{key}"), found));
                "object"
            }
            Value::Array(items) => {
                items.iter().for_each(|item| collect(item, &format!("{path}[]"), found));
                "list"
            }
            Value::Number(number) if number.is_f64() => "real",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Bool(_) => "boolean",
            Value::Null => "null",
        };
        found.insert(format!("{path}: {kind}"));
    }
    let mut found = BTreeSet::new();
    collect(&serde_json::from_str(text)?, "", &mut found);
    Ok(found)
}

/// The tags of an XML text.
fn elements(text: &str) -> Result<BTreeSet<String>> {
    Ok(text
        .split('<')
        .filter_map(|rest| Some(rest.split_once('>')?.0.into()))
        .filter(|tag: &String| !tag.starts_with('/'))
        .collect())
}

/// The type of each family in a Prometheus text, and each set of label names that it comes with.
/// Users' series are left out: only their gauges are kept.
fn series(text: &str) -> Result<BTreeSet<String>> {
    let shape = |line: &str| match line.split_once('{') {
        _ if line.starts_with("# TYPE") => Some(line.into()),
        Some((name, labels)) if !labels.contains("user=") => Some(
            labels
                .split('"')
                .step_by(2)
                .take_while(|part| !part.starts_with('}'))
                .fold(format!("{name} "), |all, part| all + part),
        ),
        _ => None,
    };
    Ok(text.lines().filter_map(shape).collect())
}
