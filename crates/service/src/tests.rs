//! A service over a real engine.

use std::net::Ipv4Addr;
use std::sync::Arc;

use tempfile::TempDir;
use warpline_config::Config;
use warpline_core::{Acl, AppId, AppKind, AppSpec, Fifo};
use warpline_engine::{Engine, Options, open_store};
use warpline_store::Store;

use crate::*;

fn begin(store: &Store, folder: &TempDir) -> Arc<Active> {
    let mut config = Config::from_toml("node.enabled = false\n[queues.a]\n[queues.b]").unwrap();
    config.cluster.settings.acls_enabled = true;
    config.cluster.root.admin_acl = Some(Acl::nobody());
    config.cluster.root.children[0].admin_acl = Some(Acl::from_hadoop("lead"));
    let options = Options::new(config, folder.path(), |_| Box::new(Fifo));
    Active::begin(Engine::start(store.clone(), options).unwrap(), "".into(), folder.path()).unwrap()
}

async fn caller(active: &Arc<Active>, name: &str, group: &str) -> Caller {
    let mut who = Principal::new(name, Proof::Claim, Ipv4Addr::LOCALHOST.into());
    who.groups = Some(vec![group.into()]);
    active.caller(&who).await
}

async fn submit(by: &Caller, launch: LaunchSpec) -> AppId {
    let spec = AppSpec::new(by.user.clone(), AppKind::Unmanaged).in_queue("a");
    by.submit(by.new_app_id(), spec, launch).await.unwrap().record.id
}

#[tokio::test]
async fn an_applications_own_acls_and_its_queues_let_others_in() {
    let folder = tempfile::tempdir().unwrap();
    let active = begin(&open_store(folder.path()).unwrap(), &folder);
    let launch = LaunchSpec {
        view_acl: Some("bob".into()),
        modify_acl: Some(" ops".into()),
        ..Default::default()
    };
    let id = submit(&caller(&active, "alice", "").await, launch).await;
    for (name, group, rights) in [
        ("alice", "", (true, true)),
        ("bob", "", (true, false)),
        ("carol", "ops", (true, true)),
        ("lead", "", (true, true)),
        ("eve", "", (false, false)),
    ] {
        let caller = caller(&active, name, group).await;
        assert_eq!(
            (caller.require_view(id).await.is_ok(), caller.require_modify(id).await.is_ok()),
            rights,
            "{name}"
        );
        let (seen, viewer) = (caller.see(id).await.unwrap(), caller.viewer().await.unwrap());
        assert_eq!(
            [seen.may_view, viewer.may_view(&seen.app.view.record)],
            [rights.0; 2],
            "{name}"
        );
    }
    let refusal = caller(&active, "bob", "").await.kill(id, String::new()).await;
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Forbidden);
    caller(&active, "carol", "ops").await.kill(id, String::new()).await.unwrap();

    // An owner's check never reaches the scheduler, so it passes without one.
    active.end().await;
    caller(&active, "alice", "").await.require_modify(id).await.unwrap();
}

#[tokio::test]
async fn a_life_ends_with_its_tasks_and_parts_and_the_next_takes_up_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let (store, service) = (open_store(folder.path()).unwrap(), Service::default());
    let (first, ()) =
        tokio::join!(service.until_active(), service.activate(begin(&store, &folder)));
    let id = submit(&caller(&first, "alice", "").await, LaunchSpec::default()).await;
    first.attach(Arc::clone(&first));
    let task = first.spawn(std::future::pending::<()>());

    service.stand_by().await;
    assert!(service.active().is_none() && task.await.unwrap().is_none());
    assert!(matches!(first.begin_session("first".into()).await, Err(Error::Stopped)));
    assert_eq!(Arc::strong_count(&first), 1);

    service.activate(begin(&store, &folder)).await;
    let second = service.until_active().await;
    assert!(second.app(id).await.is_ok() && second.cluster_timestamp() > first.cluster_timestamp());
    service.stand_by().await;
}

#[tokio::test]
async fn the_beans_say_whether_kerberos_is_on() {
    let kerberos =
        "[hadoop.kerberos]\nprincipal = 'rm/h@R'\nkeytab = '/k'\nnode_principal = 'nm/h@R'";
    for (settings, is_on) in [("", false), (kerberos, true)] {
        let folder = tempfile::tempdir().unwrap();
        let config = Config::from_toml(&format!("node.enabled = false\n{settings}")).unwrap();
        let options = Options::new(config, folder.path(), |_| Box::new(Fifo));
        let engine = Engine::start(open_store(folder.path()).unwrap(), options).unwrap();
        let active = Active::begin(engine, "".into(), folder.path()).unwrap();
        let bean = active.reading().await.unwrap().jmx("*:name=RMInfo,*", None).unwrap();
        assert!(bean.contains(&format!("\"SecurityEnabled\": {is_on}")), "{bean}");
        active.end().await;
    }
}

#[test]
fn only_loopback_and_the_named_networks_may_connect() {
    let check = |peer: &str| check_peer(&["192.0.2.0/24".parse().unwrap()], peer.parse().unwrap());
    for peer in ["127.0.0.1", "127.8.9.10", "::1", "192.0.2.200", "::ffff:192.0.2.1"] {
        assert!(check(peer).is_ok(), "{peer}");
    }
    for peer in ["192.0.3.1", "::ffff:198.51.100.1", "2001:db8::1"] {
        assert!(check(peer).unwrap_err().to_string().contains("--trust-network"), "{peer}");
    }
}
