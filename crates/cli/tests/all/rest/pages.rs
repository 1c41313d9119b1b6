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
