//! The guards in Hadoop's files that are enforced on the RPC ports.

use super::clients::Person;
use super::*;
use crate::admin;
use crate::messages::*;
use crate::rpc::client::Client;

const ACLS: [(&str, &str); 2] = [("yarn.acl.enable", "true"), ("yarn.admin.acl", "ops")];

async fn acting(rig: &Rig, real_user: &str, user: &str) -> Person {
    let user = UserInformation { effective_user: user.into(), real_user: Some(real_user.into()) };
    Person(
        Client::connect_as(rig.ports().client, crate::messages::CLIENT_PROTOCOL, user)
            .await
            .unwrap(),
    )
}

#[tokio::test]
async fn a_proxy_user_needs_both_the_user_and_the_host_and_is_audited_by_both_names() {
    let rig = Rig::with(&[
        ("hadoop.user.group.static.mapping.overrides", "alice=staff;carol="),
        ("hadoop.proxyuser.hue.groups", "staff"),
        ("hadoop.proxyuser.hue.hosts", "127.0.0.0/8"),
        ("hadoop.proxyuser.far.users", "*"),
        ("hadoop.proxyuser.far.hosts", "192.0.2.0/24"),
        ("hadoop.proxyuser.nowhere.users", "*"),
    ])
    .await;
    let app = Person::new(&rig, "alice").await.submit(|_| {}).await;
    let kill = || KillRequest { app: app.clone(), diagnostics: String::new() };
    for (real, user) in [("bob", "alice"), ("hue", "carol"), ("far", "alice"), ("nowhere", "alice")]
    {
        let refusal = acting(&rig, real, user).await.refusal("forceKillApplication", kill()).await;
        assert_eq!(refusal.0, "AuthorizationException", "{real} for {user}");
    }
    assert!(!rig.record((&app).into()).await.state.is_final());

    let _: Done =
        acting(&rig, "hue@EXAMPLE.COM", "alice").await.ask("forceKillApplication", kill()).await;
    let log = fs::read_to_string(rig.folder.path().join("data/audit.log")).unwrap();
    assert!(log.contains(r#""user":"alice","real_user":"bob""#), "{log}");
    assert!(log.lines().last().unwrap().contains(r#""user":"alice","real_user":"hue""#), "{log}");
}

#[tokio::test]
async fn the_servers_own_account_administers_and_can_refresh_the_proxy_users() {
    let rig = Rig::with(&[ACLS[0], ACLS[1], ("hadoop.proxyuser.hue.users", "alice")]).await;
    let site = rig.folder.path().join("yarn-site.xml");
    let hosts = "<property><name>hadoop.proxyuser.hue.hosts</name><value>*</value></property></configuration>";
    fs::write(&site, fs::read_to_string(&site).unwrap().replace("</configuration>", hosts))
        .unwrap();
    let own = warpline_engine::own_account();
    let mut own = Client::connect(rig.ports().admin, admin::PROTOCOL, own, None).await.unwrap();
    own.call::<Empty>("refreshSuperUserGroupsConfiguration", &Empty {}).await.unwrap();
    acting(&rig, "hue", "alice").await.submit(|_| {}).await;
}

#[tokio::test]
async fn private_listings_leave_out_what_the_caller_may_not_look_into() {
    let rig =
        Rig::with(&[ACLS[0], ACLS[1], ("yarn.webapp.filter-entity-list-by-user", "true")]).await;
    let queues = r#"<allocations><queue name="root"><aclAdministerApps> </aclAdministerApps>
        <queue name="a"/></queue></allocations>"#;
    fs::write(rig.folder.path().join("fair-scheduler.xml"), queues).unwrap();
    rig.engine.reload(warpline_engine::Candidate::Disk, "ops".into()).await.unwrap();
    for name in ["alice", "bob"] {
        Person::new(&rig, name).await.submit(|it| it.name = name.into()).await;
    }
    for (name, listed) in [("bob", "bob"), ("eve", ""), ("ops", "alice bob")] {
        assert_eq!(Person::new(&rig, name).await.names(AppsRequest::default()).await, listed);
    }
}

#[tokio::test]
async fn too_many_tags_are_refused() {
    let rig = Rig::with(&[("yarn.resourcemanager.application.max-tags", "1")]).await;
    let mut alice = Person::new(&rig, "alice").await;
    let submission = Submission { tags: vec!["a".into(), "b".into()], ..alice.draft().await };
    let (_, cause) = alice.refusal("submitApplication", SubmitRequest { submission }).await;
    assert!(cause.contains("max-tags"), "{cause}");
}

#[tokio::test]
async fn host_lists_and_racks_go_by_a_nodes_own_name_and_not_by_where_it_calls_from() {
    let folder = tempfile::tempdir().unwrap();
    let [include, racks] =
        [("in", "127.0.0.1"), ("racks", "127.0.0.1 /near")].map(|(name, text)| {
            fs::write(folder.path().join(name), text).unwrap();
            folder.path().join(name).display().to_string()
        });
    let rig = Rig::with(&[
        ("yarn.resourcemanager.nodes.include-path", &include),
        ("topology.node.switch.mapping.impl", "org.apache.hadoop.net.TableMapping"),
        ("net.topology.table.file.name", &racks),
    ])
    .await;
    let mut node = FakeNode::new(&rig, 1).await;
    node.id.host = "127.0.0.2".into();
    assert_eq!(node.register().await.action, WireHeartbeatReply::SHUTDOWN);
    node.id.host = "localhost".into();
    assert_eq!(node.register().await.action, 0);
    assert_eq!(rig.view_of(&node).await.info.rack, "/near");
}

#[tokio::test]
async fn with_access_lists_off_anybody_may_kill_but_only_administrators_give_orders() {
    let rig = Rig::with(&[("yarn.admin.acl", "ops")]).await;
    let app = Person::new(&rig, "alice").await.submit(|_| {}).await;
    let kill = KillRequest { app, diagnostics: String::new() };
    let _: Done = Person::new(&rig, "bob").await.ask("forceKillApplication", kill).await;
    for (name, may) in [("bob", false), ("ops", true)] {
        let mut port =
            Client::connect(rig.ports().admin, admin::PROTOCOL, name, None).await.unwrap();
        assert_eq!(port.call::<Empty>("refreshQueues", &Empty {}).await.is_ok(), may, "{name}");
    }
}
