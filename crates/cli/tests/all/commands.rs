//! The commands that look at a running server and steer it.

use crate::harness::{
    Process, Server, WARPLINE, assert_has, gate, node_of, run_sh, wait_until, warpline,
};

fn two_teams(policy: &str, dev: &str) -> String {
    format!("policy = \"{policy}\"\n{}[queues.prod]\nweight = 3\n[queues.dev]\n{dev}\n", node_of(8))
}

/// The words of the line that has `part`.
#[track_caller]
fn row<'a>(table: &'a str, part: &str) -> Vec<&'a str> {
    assert_has(table, part);
    table.lines().find(|line| line.contains(part)).unwrap().split_whitespace().collect()
}

#[test]
fn serve_prints_a_command_that_works_and_stops_on_term() {
    let mut server = Server::configured("[queues.\"a.b\"]\n[queues.c]\n");
    for args in [&[][..], &["--config", "warpline.toml"]] {
        server.serve(args);
        let banner = server.process().stdout();
        let suggestion = banner.lines().find(|line| line.contains(" run ")).unwrap();
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", suggestion]).env_remove("WARPLINE_SERVER").env_remove("WARPLINE_TOKEN");
        assert_eq!(Process::spawn(&mut shell).finish().stdout, "hello\n");
    }
    assert_has(&server.fails(&["run", "--", "true"]), "root.a.b, root.c; name one with --queue");
    assert_eq!(server.stop().code, Some(0));
    assert_has(&server.fails(&["apps"]), "start one with `warpline serve --data-dir");
}

#[test]
fn a_server_is_found_by_its_address_and_wants_its_token() {
    let server = Server::start("server.local_users = []");
    let address = server.url().strip_prefix("http://").unwrap();
    let with_token = |token: &str| {
        let mut command = warpline(&["nodes", "--server", address, "--data-dir"]);
        Process::spawn(command.arg(server.path("elsewhere")).env("WARPLINE_TOKEN", token)).finish()
    };
    assert_eq!(with_token(&format!("{}\n", server.token())).code, Some(0));
    assert_has(&with_token("wrong").stderr, "does not know the token in WARPLINE_TOKEN");
    assert_has(&with_token("").stderr, "wants a token");
    assert_has(&server.fails(&["nodes", "--server", "ftp://127.0.0.1"]), "write HOST:PORT");
}

#[test]
fn a_second_server_leaves_the_first_in_peace() {
    let server = Server::start(&node_of(1));
    let id = server.submit(&[], &gate("go"));
    assert_has(&server.fails(&["serve", "--listen", "127.0.0.1:0"]), "already");
    server.write("go", "");
    server.job_when(&id, |job| job["state"] == "FINISHED");
    assert_has(&server.ok(&["apps"]), &id);
}

#[test]
fn a_job_can_be_listed_read_moved_and_killed() {
    let server = Server::start(&two_teams("fair", ""));
    let script = format!(
        "echo out $WARPLINE_INDEX; echo err >&2; [ $WARPLINE_INDEX = 0 ] && exit 4; {}",
        gate("never")
    );
    let id =
        server.submit(&["--queue", "dev", "--count", "2", "--name", "two\nlines\x1b[2J"], &script);
    let number = id.rsplit('_').next().unwrap().trim_start_matches('0');
    server.job_when(&id, |job| job["runs"]["failed"] == 1);
    wait_until("both runs to write", || server.run(&["logs", number]).stderr == "err\nerr\n");
    assert_eq!(server.ok(&["logs", number]), "out 0\nout 1\n");
    assert_eq!(server.ok(&["logs", &id, "--run", "1", "--prefix"]), "[1] out 1\n");
    assert_eq!(server.ok(&["logs", &id, "--run", "0", "--follow"]), "out 0\n");
    assert_has(&server.fails(&["logs", &id, "--run", "2"]), "numbered 0 to 1");

    let listing = server.ok(&["apps", "--state", "running", "--queue", "dev"]);
    assert_eq!(row(&listing, &id)[1..3], ["running", "root.dev"]);
    assert_has(&listing, "two lines [2J\n");
    assert_eq!(server.ok(&["apps", "--queue", "prod"]), "");
    assert_eq!(row(&server.ok(&["status", number]), " failed  ")[..4], ["0", "1", "failed", "4"]);

    assert_eq!(server.ok(&["move", number, "prod"]), format!("{id} is now in root.prod\n"));
    assert_has(&server.fails(&["move", number, "nowhere"]), "nowhere");

    let outcome = server.run(&["kill", "999", number]);
    assert_eq!((outcome.code, outcome.stdout), (Some(1), format!("{id} killed\n")));
    assert_has(&outcome.stderr, "no application has the number 999");
    assert_eq!(server.json(&["status", &id])["state"], "KILLED");
}

#[test]
fn following_logs_ends_with_the_job() {
    let server = Server::start(&node_of(1));
    let id = server.submit(&[], &format!("echo first; {}; echo last", gate("go")));
    let following = server.spawn(&["logs", "-f", &id]);
    wait_until("the first line", || following.stdout() == "first\n");
    server.write("go", "");
    assert_eq!(following.finish().stdout, "first\nlast\n");
}

#[test]
fn a_wait_is_explained_and_a_reload_rehearsed_and_done() {
    let server = Server::start(&two_teams("fair", "max = \"25%\""));
    let id = server.occupy(&["--queue", "dev", "--count", "6"], &gate("never"), 2);
    assert_eq!(
        row(&server.ok(&["queues"]), "dev")[1..9],
        ["dev", "████░░░░░░░░░░░░", "25%", "25%", "25%", "0%", "25%", "2"]
    );
    let explanation = server.ok(&["explain", &id]);
    assert_has(&explanation, "Waiting for 4 containers of (1G, 1 vcore)");
    assert_has(&explanation, "Its queue uses (2G, 2 vcores), and has a share of (2G, 2 vcores)");
    assert_has(&explanation, "queue root.dev is at its maximum");
    assert_has(row(&explanation, "Setting")[1], "max");

    server.write("warpline.toml", &two_teams("capacity", "max = \"50%\""));
    let rehearsal = server.ok(&["reload", "--dry-run"]);
    assert!(
        row(&rehearsal, "root.dev").ends_with(&["25%", "->", "50%", "2", "->", "4"]),
        "{rehearsal}"
    );
    assert_eq!(row(&rehearsal, &id)[2..5], ["2", "0", "2"]);
    assert_eq!(server.json(&["queues"])["policy"], "fair");

    assert_has(&server.ok(&["reload"]), "with the policy capacity");
    server.job_when(&id, |job| job["runs"]["running"] == 4);

    server.write("warpline.toml", &two_teams("fair", "max = \"lots\""));
    assert_has(&server.fails(&["reload"]), "warpline.toml:8");
    assert_eq!(server.json(&["queues"])["policy"], "capacity");
}

#[test]
fn held_room_is_lent_to_a_short_job_and_its_holder_is_named() {
    let server = Server::start(&node_of(2));
    server.occupy(&["--time-limit", "2h"], &gate("never"), 1);
    let wide = server.submit(&["--gang", "--count", "2"], "true");
    let small = server.submit(&[], "true");
    assert_eq!(row(&server.ok(&["queues"]), &wide)[1..3], ["root.default", "2"]);
    assert_has(&server.ok(&["explain", &small]), &format!("the holder is {wide}"));
    server.ok(&["run", "--time-limit", "1h", "--", "true"]);
    assert_eq!(server.json(&["status", &small])["runs"]["waiting"], 1);
}

#[test]
fn a_drain_shows_its_deadline_and_can_be_cancelled() {
    let server = Server::start(&format!("{}name = \"box\"\n", node_of(2)));
    server.occupy(&[], &gate("never"), 1);
    assert_has(&server.ok(&["drain", "box", "--timeout", "1h"]), "1 container left, until 2");
    let nodes = server.ok(&["nodes"]);
    assert_eq!(row(&nodes, "box")[1], "draining");
    assert_has(&nodes, "drains until");
    let second = server.submit(&[], "true");
    assert_eq!(server.json(&["status", &second])["runs"]["waiting"], 1);

    server.ok(&["drain", "--cancel", "box"]);
    server.job_when(&second, |job| job["state"] == "FINISHED");
    assert_eq!(row(&server.ok(&["nodes"]), "box")[4..8], ["50%", "1G/2G", "1/2", "1"]);
    assert_has(&server.fails(&["drain", "crate"]), "there is no node `crate`");
}

#[test]
fn a_drain_of_the_embedded_node_outlasts_a_restart() {
    let mut server = Server::start(&format!("{}name = \"box\"\n", node_of(2)));
    let first = server.occupy(&[], &gate("go"), 1);
    server.ok(&["drain", "box", "--timeout", "1h"]);
    let deadline = |server: &Server| server.get("/api/v1/drains")["drains"][0]["deadline"].as_u64();
    let before = deadline(&server).unwrap();
    server.restart();
    assert_eq!(deadline(&server), Some(before));
    let second = server.submit(&[], "true");
    server.write("go", "");
    server.job_when(&first, |job| job["state"] == "FINISHED");
    server.restart();
    assert_eq!(server.json(&["status", &second])["runs"]["waiting"], 1);
    server.ok(&["drain", "--cancel", "box"]);
    server.job_when(&second, |job| job["state"] == "FINISHED");
}

#[test]
fn every_client_command_speaks_json() {
    let server = Server::start(&format!("{}name = \"box\"\n[queues.a]\n[queues.b]\n", node_of(1)));
    let job = server.json(&run_sh(&["--detach", "--queue", "a"], "echo hi; exec sleep 600"));
    let id = job["id"].as_str().unwrap();
    wait_until("its output", || server.ok(&["logs", id]) == "hi\n");
    for (args, place) in [
        (&["apps"][..], "/apps/0/id"),
        (&["status", id], "/tries/0/node"),
        (&["logs", id], "/text"),
        (&["explain", id], "/waits"),
        (&["move", id, "b"], "/queue"),
        (&["queues"], "/queues/2/used"),
        (&["nodes"], "/nodes/0/id"),
        (&["drain", "box"], "/containers"),
        (&["drain", "box", "--cancel"], "/node"),
        (&["reload", "--dry-run"], "/queues/0/after"),
        (&["kill", id], "/apps/0/state"),
    ] {
        assert!(server.json(args).pointer(place).is_some(), "{args:?}");
    }
    let error: serde_json::Value =
        serde_json::from_str(&server.fails(&["status", "--json", "0"])).unwrap();
    assert_has(error["error"].as_str().unwrap(), "no application");
}

#[test]
fn completions_offer_the_commands_that_users_type() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Process::spawn(&mut warpline(&["completions", shell])).finish().stdout;
        assert!(script.contains("time-limit") && !script.contains("supervise"), "{shell}");
    }
}

#[test]
fn the_demo_shows_shares_converge_and_leaves_nothing_behind() {
    let temporary = tempfile::tempdir().unwrap();
    let outcome = Process::spawn(warpline(&["demo"]).env("TMPDIR", temporary.path())).finish();
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""));
    for part in [
        "product 0, research 8",
        "product 6, research 2",
        "Every wait has a reason",
        "First-container delay",
    ] {
        assert_has(&outcome.stdout, part);
    }
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_demo_tidies_up_when_its_reader_has_gone() {
    let (temporary, (reader, writer)) = (tempfile::tempdir().unwrap(), std::io::pipe().unwrap());
    drop(reader);
    let status = warpline(&["demo"]).env("TMPDIR", temporary.path()).stdout(writer).status();
    assert_eq!(status.unwrap().code(), Some(141));
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

/// Runs a page's `sh` blocks as one script, and returns what it printed.
fn follow(page: &str, server: &Server) -> String {
    let script = format!("warpline() {{ \"$WARPLINE\" \"$@\"; }}\n{}", blocks(page, "sh\n"));
    let mut shell = std::process::Command::new("sh");
    shell.args(["-ec", &script]).current_dir(server.path("")).env("WARPLINE", WARPLINE);
    shell.env("WARPLINE_SERVER", server.url()).env("WARPLINE_TOKEN", server.token());
    let outcome = Process::spawn(&mut shell).finish();
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    outcome.stdout
}

fn blocks(page: &str, kind: &str) -> String {
    page.split("```").filter_map(|block| block.strip_prefix(kind)).collect()
}

#[test]
fn the_guides_to_one_machine_to_jobs_and_to_tokens_work_as_written() {
    let page = include_str!("../../../../docs/one-machine.md");
    let server = Server::start(&blocks(page, "toml\n"));
    let printed = follow(page, &server);
    for part in ["hello\n", "[3] part 3 of 4\n", "my GPU is 0\n", "is at its maximum", " killed\n"]
    {
        assert_has(&printed, part);
    }
    assert_has(&follow(include_str!("../../../../docs/security.md"), &server), "is revoked");
    let printed = follow(include_str!("../../../../docs/jobs.md"), &server);
    for part in ["rate 0.01 on data.bin\n", "VCORE-HOURS", "11 runs killed\n", " released\n"] {
        assert_has(&printed, part);
    }
}

#[test]
fn of_jobs_killed_together_none_starts_in_the_room_of_another() {
    let server = Server::start(&node_of(1));
    let running = server.occupy(&[], &gate("go"), 1);
    let waiting = ["b", "c"].map(|name| server.submit(&[], &format!("touch {name}")));
    assert_has(&server.fails(&["kill", &running, "99", &waiting[0], &waiting[1]]), "99");
    for id in &waiting {
        let runs = server.get(&format!("/api/v1/jobs/{id}/runs"));
        assert_eq!(runs["runs"][0]["started_at"], serde_json::Value::Null, "{runs}");
        assert_eq!(server.json(&["status", id])["state"], "KILLED");
    }
}

#[test]
fn applications_that_end_at_one_moment_are_each_listed_once_in_order() {
    let server = Server::start(&format!("{}[history]\nmax_in_memory = 5\n", node_of(1)));
    let mut ids: Vec<_> = (0..24).map(|_| server.submit(&[], &gate("go"))).collect();
    ids.reverse();
    server.ok(&[&["kill"], &*ids.iter().map(String::as_str).collect::<Vec<_>>()].concat());
    for query in ["limit=100", "limit=7", "limit=7&search=JOB&outcomes=KILLED"] {
        assert_eq!(server.listed(query), ids, "{query}");
    }
}

#[test]
fn a_number_names_one_application_across_restarts() {
    let mut server = Server::start(&node_of(2));
    let older = server.submit(&[], &gate("go"));
    server.restart();
    let newer = server.submit(&[], &gate("go"));
    server.ok(&["kill", newer.rsplit('_').next().unwrap()]);
    assert_eq!(server.json(&["status", &newer])["state"], "KILLED");
    server.write("go", "");
    server.job_when(&older, |job| job["state"] == "FINISHED");
    assert_eq!(server.json(&["status", "1"])["id"], older);
}

#[test]
fn a_standby_of_hadoops_is_passed_over() {
    use std::io::{BufRead, BufReader, Write};
    let server = Server::start(&node_of(1));
    let standby = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let both = format!("{},{}", standby.local_addr().unwrap(), server.url());
    let queues = server.spawn(&["queues", "--server", &both]);
    let (mut caller, _) = standby.accept().unwrap();
    BufReader::new(&caller).lines().map(Result::unwrap).find(String::is_empty);
    caller.write_all(b"HTTP/1.1 307 Temporary Redirect\r\nContent-Length: 0\r\n\r\n").unwrap();
    assert_has(&queues.finish().stdout, "Policy fair");
}
