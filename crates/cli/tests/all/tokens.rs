//! Many users on one server: their tokens, their accounts and the audit log.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use reqwest::Method;
use reqwest::header::COOKIE;
use serde_json::{Value, json};

use crate::harness::{
    Outcome, Process, Server, assert_has, files_under, gate, node_of, run_sh, wait_until, warpline,
};

use crate::rest::send;

fn shared_machine() -> Server {
    let queues = "[queues.open]\n[queues.staff]\nsubmit = [\"@staff\"]\n";
    Server::start(&format!("{}switch_account = false\n{queues}", node_of(2)))
}

fn create(server: &Server, args: &[&str]) -> String {
    server.ok(&[&["token", "create"], args].concat()).trim().to_owned()
}

fn with(server: &Server, token: &str, args: &[&str]) -> Outcome {
    Process::spawn(server.command(args).env("WARPLINE_TOKEN", token)).finish()
}

fn any_file_holds(path: &Path, secret: &str) -> bool {
    let holds = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).contains(secret);
    files_under(path).iter().flat_map(fs::read).any(holds)
}

#[test]
fn a_token_names_its_user_and_groups_and_gives_no_more() {
    let server = shared_machine();
    let (ada, bob) = (create(&server, &["ada", "--group", "staff"]), create(&server, &["bob"]));
    let script = format!("echo private; {}", gate("never"));
    let submit = ["run", "--detach", "--queue", "staff", "--", "sh", "-c", &script];
    assert_has(&with(&server, &bob, &submit).stderr, "may not");
    let id = with(&server, &ada, &submit).stdout.trim().to_owned();
    assert_eq!(server.json(&["status", &id])["user"], "ada");
    wait_until("its output", || with(&server, &ada, &["logs", &id]).stdout == "private\n");

    let summary = with(&server, &bob, &["status", &id]).stdout;
    assert!(summary.contains("root.staff") && !summary.contains("Command"), "{summary}");
    for args in [
        &["logs", &id][..],
        &["kill", &id],
        &["move", &id, "open"],
        &["reload"],
        &["config", "history"],
        &["state", "backup", "copy"],
        &["token", "create", "bob", "--admin"],
        &["token", "list"],
    ] {
        let outcome = with(&server, &bob, args);
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(1), ""), "{args:?}");
        assert_has(&outcome.stderr, "may not");
    }
    let as_ada = format!("/api/v1/jobs/{id}?user.name=ada");
    let status = |token| send(server.bare(Method::GET, &as_ada).bearer_auth(token)).0;
    let admin = create(&server, &["carol", "--admin"]);
    assert_eq!([&bob, &ada, &admin].map(status), [403, 200, 200]);
    assert_eq!(with(&server, &admin, &["kill", &id]).code, Some(0));
}

#[test]
fn a_restore_revives_no_revoked_token() {
    let mut server = shared_machine();
    let [kept, revoked] = ["ada", "bob"].map(|user| create(&server, &[user]));
    server.ok(&["state", "backup", "earlier"]);
    server.ok(&["token", "revoke", &revoked]);
    server.stop();
    server.ok(&["state", "restore", "earlier"]);
    server.restart();
    assert_eq!(with(&server, &kept, &["queues"]).code, Some(0));
    assert_has(&with(&server, &revoked, &["queues"]).stderr, "does not know the token");
}

#[test]
fn tokens_and_their_ends_outlast_a_crash() {
    let mut server = shared_machine();
    let [kept, by_secret, by_id, by_user] =
        ["ada", "ada", "ada", "bob"].map(|user| create(&server, &[user]));
    let brief = create(&server, &["eve", "--expires", "1ms"]);
    server.ok(&["token", "revoke", &by_secret]);
    server.ok(&["token", "revoke", by_id.split('_').nth(1).unwrap()]);
    server.ok(&["token", "revoke", "--user", "bob"]);
    let altered = format!("{}x", &kept[..kept.len() - 1]);
    for _ in 0..2 {
        assert_eq!(with(&server, &kept, &["queues"]).code, Some(0));
        for ended in [&by_secret, &by_id, &by_user, &brief, &altered] {
            assert_has(&with(&server, ended, &["queues"]).stderr, "does not know the token");
        }
        server.restart();
    }
    assert_eq!(server.ok(&["token", "list"]).lines().count(), 3);
    assert_has(&server.fails(&["token", "revoke", &by_secret]), "no token has this id");
    assert_has(&server.fails(&["token", "create", "a b"]), "user must be");

    server.write("saved", &format!("\u{feff}{kept}\r\n"));
    assert_has(&server.fails(&["token", "list", "--token-file", "saved"]), "\"ada\" may not");
}

#[test]
fn revoking_a_token_signs_its_browser_out() {
    let server = shared_machine();
    let token = create(&server, &["ada"]);
    let cookie = server.sign_in(&token);
    assert!(!cookie.contains(token.rsplit('_').next().unwrap()));
    let status = |path| send(server.bare(Method::GET, path).header(COOKIE, &cookie)).0;
    assert_eq!(["/cluster", "/cluster/configuration"].map(status), [200, 403]);
    server.ok(&["token", "revoke", &token]);
    assert_eq!(status("/cluster"), 303);
}

#[test]
fn changes_are_audited_and_no_secret_is_written_down() {
    let mut server = shared_machine();
    let token = create(&server, &["ada"]);
    let (_, id, secret) = (&token[..3], &token[3..15], &token[16..]);
    let mut run = server.command(&run_sh(&["--queue", "open"], "echo ${WARPLINE_TOKEN-none}"));
    run.env("WARPLINE_TOKEN", &token).env("PASSWORD", "open-sesame");
    assert_eq!(Process::spawn(&mut run).finish().stdout, "none\n");
    with(&server, &token, &["reload"]);
    server.request(Method::DELETE, &format!("/api/v1/tokens/{token}"), None);
    let job = server.json(&["apps"])["apps"][0]["id"].as_str().unwrap().to_owned();
    let (first_token, log) = (server.token(), server.stop().stderr);

    let audit = server.read("data/audit.log");
    let entries = audit.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let entries = entries.map(|it| json!([it["token"], it["action"], it["target"], it["refused"]]));
    assert_eq!(
        Value::from_iter(entries),
        json!([
            ["first", "POST /api/v1/tokens", format!("{id} for ada"), null],
            [id, "POST /api/v1/jobs", format!("/api/v1/jobs/{job}"), null],
            [id, "POST /api/v1/reload", null, "403 Forbidden"],
            ["first", "DELETE /api/v1/tokens", null, "404 Not Found"],
        ])
    );
    assert!(
        any_file_holds(&server.path("data"), id) && !any_file_holds(&server.path("data"), secret)
    );
    for secret in [secret, &first_token, "open-sesame"] {
        assert!(!log.contains(secret) && !audit.contains(secret));
    }
}

#[test]
fn the_usual_folders_token_is_shown_only_to_its_own_server() {
    let (own, other) = [(); 2].map(|()| Server::start("server.local_users = []")).into();
    std::os::unix::fs::symlink("data", own.path("warpline")).unwrap();
    let nodes = |url: &str| {
        let mut command = warpline(&["nodes", "--server", url]);
        Process::spawn(command.env("XDG_DATA_HOME", own.path(""))).finish()
    };
    assert_eq!(nodes(own.url()).code, Some(0));
    assert_has(&nodes(other.url()).stderr, "wants a token");
}

#[test]
fn a_job_runs_under_its_submitters_account_if_the_server_is_roots() {
    let server = Server::start(&node_of(1));
    fs::set_permissions(server.path(""), fs::Permissions::from_mode(0o755)).unwrap();
    let run_as = |user: &str, script: &str| {
        let mut command = server.command(&["run", "--", "sh", "-c", script]);
        command.current_dir("/").env("PATH", "/usr/bin:/bin");
        Process::spawn(command.env("WARPLINE_TOKEN", create(&server, &[user]))).finish()
    };
    let own = rustix::process::geteuid();
    if !own.is_root() {
        return assert_has(&run_as("another", "id -u").stderr, "node.shared_account = true");
    }
    let outcome = run_as("nobody", "id -un; cat $WARPLINE_DATA_DIR/token");
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(1), "nobody\n"));
    let mut missing = server.command(&["run", "--", "no-such-program"]);
    missing.current_dir("/").env("PATH", server.path("data/logs"));
    missing.env("WARPLINE_TOKEN", create(&server, &["nobody"]));
    assert_eq!(Process::spawn(&mut missing).finish().code, Some(127));
    assert_has(&run_as("no-such-account", "true").stderr, "has no account");

    server.reload(&format!("{}switch_account = false\n", node_of(1)));
    assert_eq!(run_as("no-such-account", "id -u").stdout, "0\n");
}

#[test]
fn others_run_under_the_servers_account_only_if_it_is_shared() {
    // Told so, root too keeps its one account, and keeps it to itself.
    let is_root = rustix::process::geteuid().is_root();
    let node = node_of(1) + if is_root { "switch_account = false\n" } else { "" };
    let server =
        Server::start(&(node.clone() + if is_root { "shared_account = false" } else { "" }));
    let (ada, admin) = (create(&server, &["ada"]), create(&server, &["carol", "--admin"]));
    let read_token = ["run", "--", "cat", "data/token"];
    let refused = with(&server, &ada, &read_token);
    assert_eq!(refused.stdout, "");
    assert_has(&refused.stderr, "node.shared_account = true");
    assert_eq!(with(&server, &admin, &read_token).code, Some(0));

    server.reload(&(node + "shared_account = true"));
    assert_eq!(with(&server, &ada, &read_token).code, Some(0));
}

#[test]
fn others_see_a_jobs_program_and_exit_code_but_no_argument_or_path() {
    let server = shared_machine();
    let (ada, bob) = (create(&server, &["ada"]), create(&server, &["bob"]));
    for command in [
        &["--", "/usr/bin/env", "PASSWORD=covert", "true"][..],
        &["--name", "named", "--", "/covert/program"],
        &["--", "PASSWORD=covert"],
        &["--", "fetch --from example/covert"],
    ] {
        with(&server, &ada, &[&["run", "--queue", "open"], command].concat());
    }
    let listing = with(&server, &bob, &["apps", "--json"]).stdout;
    let apps = listing.parse::<Value>().unwrap()["apps"].take();
    let names = apps.as_array().unwrap().iter().map(|app| app["name"].clone());
    assert_eq!(Value::from_iter(names), json!(["job", "job", "named", "env"]));
    assert_has(apps[2]["diagnostics"].as_str().unwrap(), "code 127");
    let id = apps[2]["id"].as_str().unwrap();
    let read = |token, path| send(server.bare(Method::GET, path).bearer_auth(token)).1;
    for path in
        ["/api/v1/apps", "/ws/v1/cluster/apps", "/cluster/apps", &format!("/cluster/app/{id}")]
    {
        assert_eq!(
            [&ada, &bob].map(|token| read(token, path).contains("covert")),
            [true, false],
            "{path}"
        );
    }
}

#[test]
fn signing_out_ends_that_session_for_good_and_no_other() {
    let mut server = shared_machine();
    let [ended, kept] =
        [(); 2].map(|()| server.sign_in(&server.token()).split_once('=').unwrap().1.to_owned());
    let send = |server: &Server, method, path: &str, session: &str| {
        let cookie = format!("warpline.{}={session}", server.url().rsplit(':').next().unwrap());
        server.bare(method, path).header(COOKIE, cookie).send().unwrap().status()
    };
    send(&server, Method::POST, "/cluster/sign-out", &ended);
    for _ in 0..2 {
        let status = |session: &String| send(&server, Method::GET, "/api/v1/apps", session);
        assert_eq!([&ended, &kept].map(status), [401, 200]);
        server.restart();
    }
}

#[test]
fn a_session_opens_the_page_of_a_member_that_has_become_a_standby() {
    let mut server = Server::start("node.enabled = false");
    let [kept, ended] = [(); 2].map(|()| server.sign_in(&server.token()));
    send(server.bare(Method::POST, "/cluster/sign-out").header(COOKIE, &ended));
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let pair = format!(
        "[failover]\nzookeeper = ['{}']\ncluster = 'c'\nid = 'rm1'\n\
         members = {{ rm1 = '127.0.0.1:0', rm2 = '{0}' }}",
        silent.local_addr().unwrap()
    );
    server.write("warpline.toml", &pair);
    server.restart();
    let status = |cookie: &str| {
        let port = server.url().rsplit(':').next().unwrap();
        let cookie = format!("warpline.{port}={}", cookie.split_once('=').unwrap().1);
        send(server.bare(Method::GET, "/cluster/cluster").header(COOKIE, cookie)).0
    };
    assert_eq!([status(&kept), status(&ended)], [200, 307]);
}
