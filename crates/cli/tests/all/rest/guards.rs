//! The guards in Hadoop's files that are enforced on the web port, and what a claimed name is never given.

use std::io::{BufRead, BufReader};

use reqwest::Method;
use serde_json::{Value, json};

use super::{from_hadoop_site, send};
use crate::harness::{Server, assert_has, node_of};

const NEW_ID: &str = "/ws/v1/cluster/apps/new-application";

/// With access lists on, `admin` for the cluster, and `olga` for the queue `a` but not `b`.
fn guarded(site: &[(&str, &str)]) -> Server {
    let queues = [
        ("root.queues", "a,b"),
        ("root.a.capacity", "50"),
        ("root.b.capacity", "50"),
        ("root.acl_administer_queue", " "),
        ("root.a.acl_administer_queue", "olga"),
    ];
    from_hadoop_site(site, &queues)
}

/// A request under a name that is only claimed.
fn claim(server: &Server, user: &str, method: Method, path: &str, body: Value) -> (u16, String) {
    send(server.bare(method, path).query(&[("user.name", user)]).json(&body))
}

fn read(server: &Server, user: &str, path: &str) -> (u16, String) {
    claim(server, user, Method::GET, path, json!({}))
}

#[test]
fn closed_rest_submissions_leave_only_jobs_with_a_token() {
    let server = guarded(&[("yarn.webapp.enable-rest-app-submissions", "false")]);
    let app = json!({ "application-id": server.new_id(), "unmanaged-AM": true, "queue": "a" });
    let job = json!({ "command": ["true"], "queue": "a" });
    for (path, body) in
        [(NEW_ID, &json!({})), ("/ws/v1/cluster/apps", &app), ("/api/v1/jobs", &job)]
    {
        let (status, text) = claim(&server, "admin", Method::POST, path, body.clone());
        assert_eq!(status, 403, "{path}: {text}");
        assert_has(&text, "enable-rest-app-submissions");
    }
    server.refuses(403, Method::POST, "/ws/v1/cluster/apps", app, "");
    server.post("/api/v1/jobs", job);
}

#[test]
fn private_listings_hold_on_every_route_that_lists() {
    let mut server = guarded(&[
        ("yarn.resourcemanager.display.per-user-apps", "true"),
        ("yarn.resourcemanager.max-completed-applications", "0"),
    ]);
    let events = server.bare(Method::GET, "/api/v1/events?user.name=bob").send().unwrap();
    let for_carol =
        json!({ "application-acls": { "entry": [{ "key": "VIEW_APP", "value": "carol" }] } });
    let hers =
        json!({ "application-name": "merger", "queue": "a", "am-container-spec": for_carol });
    let (id, attempt) = server.play_master("alice", hers, 1);
    server.play_master("bob", json!({ "application-name": "his-own", "queue": "b" }), 1);

    let mut lines = BufReader::new(events).lines().map(Result::unwrap);
    assert_has(&lines.find(|line| line.starts_with("data:")).unwrap(), "his-own");
    for path in ["/ws/v1/cluster/apps", "/api/v1/apps", "/cluster/apps", "/cluster"] {
        let sees = |user| read(&server, user, path).1.contains("merger");
        let users = ["alice", "carol", "olga", "admin", "bob", "dr.who"];
        assert_eq!(users.map(sees), [true, true, true, true, false, false], "{path}");
    }
    let shows_hers = |page: &str| {
        ["alice", "bob"].map(|user| {
            let request = server.bare(Method::GET, &format!("/cluster/{page}&user.name={user}"));
            let page = request.send().unwrap().error_for_status().unwrap().text().unwrap();
            page.contains("merger") || page.contains("user=alice")
        })
    };
    for page in ["search?q=e", "queue?name=root"] {
        assert_eq!(shows_hers(page), [true, false], "{page}");
    }
    server.add_node("127.0.0.1:1", 2);
    assert_eq!(shows_hers("node?id=127.0.0.1:1"), [true, false]);
    for path in ["/jmx", "/prom", "/ws/v1/cluster/scheduler"] {
        let [bobs, admins] = ["bob", "admin"].map(|user| read(&server, user, path).1);
        assert!(
            bobs.contains("bob") && !bobs.contains("alice") && admins.contains("alice"),
            "{path}"
        );
    }
    for path in [
        format!("/cluster/app/{id}"),
        format!("/api/v1/apps/{id}/explain"),
        format!("/api/v1/attempts/{attempt}/metrics"),
        format!("/ws/v1/cluster/scheduler/app-activities/{id}"),
        format!("/ws/v1/cluster/apps/{id}/appattempts/{attempt}/containers"),
    ] {
        assert_eq!(["bob", "carol"].map(|user| read(&server, user, &path).0), [403, 200], "{path}");
    }

    // From the disk alone, its own list still counts.
    server.kill_app(&id);
    server.serve(&["--hadoop-conf", "conf"]);
    let finds = |user| read(&server, user, "/api/v1/apps?search=merger").1.contains(&id);
    assert_eq!(["carol", "olga", "bob"].map(finds), [true, true, false]);
}

#[test]
fn pages_without_actions_have_no_buttons_and_take_no_changes() {
    let server = guarded(&[("yarn.resourcemanager.webapp.ui-actions.enabled", "false")]);
    server.add_node("127.0.0.1:1", 1);
    let (id, _) = server.play_master("alice", json!({ "queue": "a" }), 0);
    for page in [&format!("/cluster/app/{id}"), "/cluster/nodes"] {
        assert!(!read(&server, "admin", page).1.contains("method=\"post\""), "{page}");
    }
    for action in [&format!("/cluster/app/{id}/kill"), "/cluster/nodes/drain"] {
        assert_eq!(claim(&server, "admin", Method::POST, action, json!({})).0, 403, "{action}");
    }
    assert_eq!(server.yarn(&format!("apps/{id}/state"))["state"], "RUNNING");
    assert_eq!(server.kill_app(&id)["state"], "KILLED");
}

#[test]
fn without_anonymous_access_a_request_needs_a_name() {
    let server = guarded(&[("hadoop.http.authentication.simple.anonymous.allowed", "false")]);
    for path in ["/ws/v1/cluster/info", "/api/v1/apps", "/cluster", "/jmx", "/metrics"] {
        let statuses = [send(server.bare(Method::GET, path)), read(&server, "bob", path)];
        assert_eq!(statuses.map(|(status, _)| status), [401, 200], "{path}");
    }
    assert_eq!(send(server.bare(Method::GET, "/healthz")).0, 200);
}

#[test]
fn only_a_proxy_user_acts_for_another_and_both_names_are_audited() {
    let server = guarded(&[
        ("hadoop.proxyuser.hue.users", "alice"),
        ("hadoop.proxyuser.hue.hosts", "localhost"),
    ]);
    let (id, _) = server.play_master("alice", json!({ "queue": "a" }), 0);
    let kill = |real: &str, user: &str| {
        let path = format!("/ws/v1/cluster/apps/{id}/state?doas={user}");
        claim(&server, real, Method::PUT, &path, json!({ "state": "KILLED" })).0
    };
    assert_eq!(
        [kill("admin", "alice"), kill("hue", "admin"), kill("hue", "alice")],
        [403, 403, 200]
    );
    let audit = server.read("data/audit.log");
    let last: Vec<Value> = audit.lines().rev().take(3).map(|line| line.parse().unwrap()).collect();
    assert_eq!(
        Value::from_iter(last.iter().map(|it| json!([
            it["user"],
            it["real_user"],
            it["refused"].is_null()
        ]))),
        json!([["alice", "hue", true], ["admin", "hue", false], ["alice", "admin", false]])
    );
}

#[test]
fn tags_are_held_to_hadoops_limits() {
    let server = guarded(&[]);
    let tags = |count: u32| Vec::from_iter((0..count).map(|at| format!("t{at}")));
    let app = |tags: Vec<String>| json!({ "application-id": server.new_id(), "unmanaged-AM": true, "queue": "a", "application-tags": { "tag": tags } });
    for (tags, key) in [
        (tags(11), "max-tags"),
        (vec!["x".repeat(101)], "max-tag.length"),
        (vec!["é".into()], "ASCII"),
    ] {
        let job = json!({ "command": ["true"], "queue": "a", "tags": tags });
        server.refuses(400, Method::POST, "/api/v1/jobs", job, key);
        server.refuses(400, Method::POST, "/ws/v1/cluster/apps", app(tags), key);
    }
    server.post("/ws/v1/cluster/apps", app([tags(10), vec!["T0".into()]].concat()));
}

#[test]
fn a_claimed_name_gets_no_token_and_no_backup_and_a_dead_token_is_no_name() {
    let server = guarded(&[]);
    for (path, body) in
        [("/api/v1/tokens", json!({ "user": "root" })), ("/api/v1/state/backup", json!({}))]
    {
        assert_eq!(claim(&server, "admin", Method::POST, path, body).0, 403, "{path}");
    }
    let token = server.ok(&["token", "create", "ada"]);
    server.ok(&["token", "revoke", token.trim()]);
    assert_eq!(send(server.bare(Method::POST, NEW_ID).bearer_auth(token.trim())).0, 401);
}

#[test]
fn the_embedded_node_runs_nothing_for_a_claimed_name() {
    let ports = ["client", "scheduler", "tracker", "admin"]
        .map(|it| format!("{it}_address = \"127.0.0.1:0\"\n"));
    let config = format!("{}switch_account = false\n[hadoop]\n{}", node_of(1), ports.concat());
    let server = Server::start(&config);
    let job = json!({ "command": ["touch", server.path("ran")] });
    assert_eq!(claim(&server, "root", Method::POST, "/api/v1/jobs", job.clone()).0, 401);

    server.reload(&format!("{config}web_authentication = \"simple\""));
    assert_eq!(read(&server, "root", "/api/v1/apps").0, 200);
    assert_has(&claim(&server, "root", Method::POST, "/api/v1/jobs", job).1, "only claimed");
    // The node has one slot, and the claimed job came first.
    server.ok(&["run", "--", "true"]);
    assert!(!server.path("ran").exists());
}

#[test]
fn no_route_sees_the_parameters_that_say_who_calls() {
    let server = guarded(&[]);
    server.post("/api/v1/reload?User.Name=admin&dry_run=true&DOAS=admin", json!({}));
    let page = server.text("/cluster/queues?delegation=secret&search=a");
    assert!(page.contains("search=a") && !page.contains("secret"), "{page}");
}
