//! The web pages, as far as they go without a browser.

use reqwest::Method;
use serde_json::json;

use super::{send, without_node};
use crate::harness::assert_has;

#[test]
fn signing_in_sets_a_cookie_that_presses_buttons_but_cannot_submit_or_be_used_by_another_site() {
    let server = without_node("fair", "");
    let (id, _) = server.play_master("alice", json!({}), 1);
    let sent_on = server.bare(Method::GET, "/cluster/nodes").send().unwrap();
    assert_eq!(sent_on.headers()["location"], "/cluster/sign-in?next=%2Fcluster%2Fnodes");

    let form = |path: &str, body: String| {
        server
            .bare(Method::POST, path)
            .header("Content-Type", "application/x-www-form-urlencoded")
            .body(body)
    };
    assert_eq!(send(form("/cluster/sign-in", "token=wrong".into())).0, 403);
    let signed_in =
        form("/cluster/sign-in", format!("token={}&next=//other.example", server.token()))
            .send()
            .unwrap();
    assert_eq!(signed_in.headers()["location"], "/cluster");
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    assert!(!cookie.contains(&server.token()));

    let job = json!({ "command": ["true"] });
    assert_eq!(
        send(server.bare(Method::POST, "/api/v1/jobs").header("Cookie", cookie).json(&job)).0,
        401
    );
    let kill_from = |origin: &str| {
        send(
            form(&format!("/cluster/app/{id}/kill"), String::new())
                .header("Cookie", cookie)
                .header("Origin", origin),
        )
        .0
    };
    let state = || server.yarn(&format!("apps/{id}/state"))["state"].take();
    assert_eq!((kill_from("http://other.example"), state()), (403, json!("RUNNING")));
    assert_eq!((kill_from(server.url()), state()), (303, json!("KILLED")));
}

#[test]
fn what_users_typed_stays_text_on_every_page() {
    const TYPED: &str = "\"><b id=typed>";
    let server = without_node("capacity", "");
    server.change(
        Method::POST,
        "/api/v1/nodes",
        json!({ "id": "n1", "rack": TYPED, "resources": super::size(1) }),
    );
    let (id, _) = server.play_master(
        "alice",
        json!({ "application-name": TYPED, "application-type": TYPED }),
        2,
    );
    let app = format!("/cluster/app/{id}");
    for path in [
        "/cluster",
        "/cluster/nodes",
        &app,
        &format!("/cluster/apps?search={TYPED}"),
        &format!("/cluster/app/{TYPED}"),
    ] {
        let (_, page) = send(server.signed(Method::GET, path));
        assert_has(&page, "b id=typed");
        assert!(!page.contains("<b id=typed"), "{path}");
    }
}

#[test]
fn an_application_shows_why_it_waits_and_its_outstanding_asks() {
    let server = without_node("fair", "");
    let (id, _) = server.play_master("alice", json!({}), 2);
    for path in ["/cluster", "/cluster/queues", "/cluster/apps", &format!("/cluster/app/{id}")] {
        assert_has(&server.text(path), "the cluster has no nodes");
    }
    assert_has(&server.text(&format!("/cluster/app/{id}")), "Relax locality");
    assert_has(&server.text("/cluster/configuration"), "policy = ");
}

#[test]
fn a_masters_page_runs_apart_from_the_session_of_whoever_opens_it() {
    let (master, received) = super::mock_server();
    let server = without_node("fair", "");
    server.add_node("127.0.0.1:1", 1);
    let id = server.new_id();
    let submission = json!({ "application-id": id, "unmanaged-AM": true });
    server.change(Method::POST, "/ws/v1/cluster/apps", submission);
    let register =
        format!("/api/v1/attempts/{}_000001/register", id.replace("application", "appattempt"));
    server.change(Method::POST, &register, json!({ "tracking_url": master }));

    let page = server.signed(Method::GET, &format!("/proxy/{id}/jobs")).send().unwrap();
    assert_eq!(page.status(), 200);
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("sandbox") && !policy.contains("same-origin"), "{policy}");
    let seen = received.lock().unwrap().concat();
    assert!(seen.contains("/jobs") && !seen.contains(&server.token()), "{seen}");
}
