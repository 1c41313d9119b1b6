//! The client port: submissions, reports and their filters, and who may do what.

use super::*;
use crate::messages::*;
use crate::rpc::client::Client;

const ACCEPTED: i32 = 4;
const KILLED: i32 = 8;

pub(super) struct Person(pub(super) Client);

impl Person {
    pub(super) async fn new(rig: &Rig, name: &str) -> Self {
        Self(Client::connect(rig.ports().client, CLIENT_PROTOCOL, name, None).await.unwrap())
    }

    pub(super) async fn ask<R: Message + Default>(
        &mut self,
        method: &str,
        request: impl Message,
    ) -> R {
        self.0.call(method, &request).await.unwrap()
    }

    pub(super) async fn refusal(
        &mut self,
        method: &str,
        request: impl Message,
    ) -> (String, String) {
        thrown(self.0.call::<Empty>(method, &request).await)
    }

    /// A submission to the queue `a` that would be accepted.
    pub(super) async fn draft(&mut self) -> Submission {
        let NewAppReply { app, .. } = self.ask("getNewApplication", Empty {}).await;
        Submission {
            app: Some(app),
            queue: Some("a".into()),
            master: Some(LaunchContext { commands: vec!["./master".into()], ..Default::default() }),
            master_size: Some(fake_node::slots(1)),
            ..Default::default()
        }
    }

    pub(super) async fn submit(&mut self, edit: impl FnOnce(&mut Submission)) -> ApplicationId {
        let mut submission = self.draft().await;
        edit(&mut submission);
        let app = submission.app.clone().unwrap();
        let Empty {} = self.ask("submitApplication", SubmitRequest { submission }).await;
        app
    }

    async fn report(&mut self, app: &ApplicationId) -> AppReport {
        let reply: AppReports =
            self.ask("getApplicationReport", AboutApp { app: app.clone() }).await;
        reply.reports.into_iter().next().unwrap()
    }

    pub(super) async fn names(&mut self, filter: AppsRequest) -> String {
        let reply: AppReports = self.ask("getApplications", filter).await;
        reply.reports.into_iter().map(|report| report.name).collect::<Vec<_>>().join(" ")
    }
}

fn kill(app: &ApplicationId) -> KillRequest {
    KillRequest { app: app.clone(), diagnostics: "enough".into() }
}

#[tokio::test]
async fn an_application_is_followed_from_its_submission_to_its_end() {
    let rig = Rig::new().await;
    let mut alice = Person::new(&rig, "alice@EXAMPLE.COM").await;
    let app = alice.submit(|_| {}).await;
    let report = alice.report(&app).await;
    assert_eq!((report.state, &*report.user, &*report.queue), (ACCEPTED, "alice", "root.a"));
    assert!(report.diagnostics.contains("no nodes"), "{}", report.diagnostics);

    let mut node = FakeNode::join(&rig, 2).await;
    let mut master = FakeMaster::started_by(&rig, &node.launched().await).await;
    let task = master.run_task().await;
    let report = alice.report(&app).await;
    assert_eq!((&*report.host, report.usage.containers), ("master.example", 2));
    assert_eq!(report.tracking_url, format!("http://manager.example:8088/proxy/{}/", task.app()));
    let listed: ContainerReports =
        alice.ask("getContainers", AboutAttempt { attempt: report.attempt }).await;
    assert!(listed.reports.iter().any(|it| it.id == task.into()) && listed.reports.len() == 2);

    for _ in 0..2 {
        assert_eq!(
            alice.ask::<Done>("forceKillApplication", kill(&app)).await,
            Done { done: true }
        );
    }
    let report = alice.report(&app).await;
    assert_eq!((report.state, report.final_status, report.usage.containers), (KILLED, 3, -1));
    assert_eq!(report.diagnostics, "Killed by user alice at 127.0.0.1: enough");
    assert!(report.tracking_url.ends_with(&format!("/cluster/app/{}", task.app())));
}

#[tokio::test]
async fn a_repeated_submission_changes_nothing_even_across_a_restart() {
    let mut rig = Rig::new().await;
    let submission = Person::new(&rig, "alice").await.draft().await;
    let request = SubmitRequest { submission };
    for _ in 0..2 {
        let mut alice = Person::new(&rig, "alice").await;
        let Empty {} = alice.ask("submitApplication", request.clone()).await;
        assert_eq!(alice.names(AppsRequest::default()).await, "N/A");
        rig.restart().await;
    }
    let (_, cause) = Person::new(&rig, "bob").await.refusal("submitApplication", request).await;
    assert!(cause.contains("already"), "{cause}");
}

#[tokio::test]
async fn a_bad_submission_is_refused_with_its_cause() {
    let rig = Rig::new().await;
    let mut alice = Person::new(&rig, "alice").await;
    type Edit = fn(&mut Submission);
    let cases: [(Edit, &str, &str); 8] = [
        (|it| it.app = None, "YarnException", "application id"),
        (|it| it.master = None, "YarnException", "command"),
        (|it| it.master_size = None, "InvalidResourceRequestException", "no size"),
        (
            |it| it.master_size = Some(fake_node::slots(9)),
            "InvalidResourceRequestException",
            "8 GB",
        ),
        (
            |it| it.master_size.as_mut().unwrap().memory = -1,
            "InvalidResourceRequestException",
            "-1 MB",
        ),
        (|it| it.queue = Some(" ".into()), "YarnException", "blank"),
        (|it| it.timeouts = vec![SubmittedTimeout { seconds: 0 }], "YarnException", "lifetime"),
        (|it| it.master.as_mut().unwrap().credentials = Some(vec![1]), "YarnException", "tokens"),
    ];
    for (edit, class, cause) in cases {
        let mut submission = alice.draft().await;
        edit(&mut submission);
        let refusal = alice.refusal("submitApplication", SubmitRequest { submission }).await;
        assert!(refusal.0 == class && refusal.1.contains(cause), "{cause}: {refusal:?}");
    }
    assert_eq!(alice.names(AppsRequest::default()).await, "");
}

#[tokio::test]
async fn listings_are_filtered_as_livy_and_flink_ask() {
    let rig = Rig::new().await;
    let (mut alice, mut bob) = (Person::new(&rig, "alice").await, Person::new(&rig, "bob").await);
    let describe = |[name, kind, queue, tag]: [&'static str; 4]| {
        move |it: &mut Submission| {
            (it.name, it.app_type) = (name.into(), kind.into());
            (it.queue, it.tags) = (Some(queue.into()), vec![tag.into()]);
        }
    };
    alice.submit(describe(["one", "SPARK", "a", "Livy-1"])).await;
    bob.submit(describe(["two", "Apache Flink", "b", "x"])).await;
    let third = bob.submit(describe(["three", "SPARK", "b", "livy-3"])).await;
    let Done { .. } = bob.ask("forceKillApplication", kill(&third)).await;

    let (all, list) = (AppsRequest::default, |word: &str| vec![word.to_owned()]);
    for (filter, names) in [
        (all(), "one two three"),
        (AppsRequest { types: list("spark"), ..all() }, "one three"),
        (AppsRequest { types: list("Apache Flink"), states: vec![ACCEPTED], ..all() }, "two"),
        (AppsRequest { tags: list("LIVY-1"), ..all() }, "one"),
        (AppsRequest { states: vec![KILLED], ..all() }, "three"),
        (AppsRequest { queues: list("b"), ..all() }, "two three"),
        (AppsRequest { queues: list("root.a"), users: list("bob"), ..all() }, ""),
        (AppsRequest { name: Some("two".into()), ..all() }, "two"),
        (AppsRequest { finished_from: Some(1), ..all() }, "three"),
        (AppsRequest { limit: Some(2), ..all() }, "one two"),
        (AppsRequest { scope: 2, ..all() }, "one"),
    ] {
        assert_eq!(alice.names(filter.clone()).await, names, "{filter:?}");
    }
}

#[tokio::test]
async fn access_lists_hide_an_application_and_guard_it() {
    let rig = Rig::with(&[("yarn.acl.enable", "true"), ("yarn.admin.acl", "admin")]).await;
    let queues = r#"<allocations><queue name="root"><aclAdministerApps> </aclAdministerApps>
        <queue name="a"/></queue></allocations>"#;
    fs::write(rig.folder.path().join("fair-scheduler.xml"), queues).unwrap();
    rig.engine.reload(warpline_engine::Candidate::Disk, "admin".into()).await.unwrap();
    let mut alice = Person::new(&rig, "alice").await;
    let for_carol = vec![AclEntry { access: AclEntry::VIEW, acl: "carol".into() }];
    let app = alice
        .submit(|it| (it.unmanaged, it.master.as_mut().unwrap().acls) = (true, for_carol))
        .await;
    assert!(alice.report(&app).await.master_token.is_some());

    for (name, sees) in [("bob", false), ("carol", true), ("admin", true)] {
        let mut user = Person::new(&rig, name).await;
        let report = user.report(&app).await;
        assert_eq!((report.tracking_url != "N/A", report.master_token), (sees, None), "{name}");
        let viewable = user.names(AppsRequest { scope: 1, ..Default::default() }).await;
        assert_eq!(!viewable.is_empty(), sees, "{name}");
        let attempts =
            user.0.call::<Empty>("getApplicationAttempts", &AboutApp { app: app.clone() }).await;
        assert_eq!(attempts.is_ok(), sees, "{name}");
        let killed = user.0.call::<Done>("forceKillApplication", &kill(&app)).await;
        assert_eq!(killed.is_ok(), name == "admin", "{name}");
    }
}

#[tokio::test]
async fn a_lifetime_is_read_in_any_time_zone_and_ends_the_application() {
    let rig = Rig::new().await;
    let mut alice = Person::new(&rig, "alice").await;
    let app = alice.submit(|_| {}).await;
    let until = |at: &str| TimeoutsRequest {
        app: app.clone(),
        timeouts: vec![Expiry { kind: LIFETIME, at: at.into() }],
    };
    let reply: TimeoutsReply =
        alice.ask("updateApplicationTimeouts", until("2999-01-01T05:30:00.250+0530")).await;
    assert_eq!(reply.timeouts[0].at, "2999-01-01T00:00:00.250+0000");
    assert_eq!(alice.report(&app).await.timeouts[0].timeout.expires, reply.timeouts[0].at);
    for (at, cause) in
        [("2001-01-01T00:00:00.000+0000", "in the past"), ("soon", "not of the form")]
    {
        assert!(
            alice.refusal("updateApplicationTimeouts", until(at)).await.1.contains(cause),
            "{at}"
        );
    }

    let brief = alice.submit(|it| it.timeouts = vec![SubmittedTimeout { seconds: 1 }]).await;
    eventually("it is killed", async || (alice.report(&brief).await.state == KILLED).then_some(()))
        .await;
}

#[tokio::test]
async fn what_is_missing_is_named_by_the_class_that_clients_catch() {
    let rig = Rig::new().await;
    let mut alice = Person::new(&rig, "alice").await;
    let app = AppId::from(&alice.submit(|_| {}).await);
    let (unknown, container) = (AppId::new(1, 1).into(), app.attempt(1).container(9).into());
    for (refusal, class) in [
        (
            alice.refusal("getApplicationReport", AboutApp { app: unknown }).await,
            "ApplicationNotFoundException",
        ),
        (
            alice.refusal("getContainers", AboutAttempt { attempt: app.attempt(2).into() }).await,
            "ApplicationAttemptNotFoundException",
        ),
        (
            alice.refusal("getContainerReport", AboutContainer { container }).await,
            "ContainerNotFoundException",
        ),
        (alice.refusal("getDelegationToken", Empty {}).await, "YarnException"),
    ] {
        assert_eq!(refusal.0, class, "{}", refusal.1);
    }
    let nowhere = QueueRequest { name: "nowhere".into(), ..Default::default() };
    assert_eq!(alice.ask::<QueueReply>("getQueueInfo", nowhere).await.queue, None);
}
