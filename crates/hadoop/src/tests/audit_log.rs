//! What the client and admin ports write to the audit log.

use super::*;
use crate::admin;
use crate::messages::{Empty, KillRequest};
use crate::rpc::client::Client;

#[tokio::test]
async fn changes_are_written_down_whether_made_or_refused_and_reads_are_not() {
    let rig = Rig::new().await;
    let mut user =
        Client::connect(rig.ports().client, crate::messages::CLIENT_PROTOCOL, "ada", None)
            .await
            .unwrap();
    let mut operator =
        Client::connect(rig.ports().admin, admin::PROTOCOL, "olga", None).await.unwrap();
    user.call::<Empty>("getClusterMetrics", &Empty {}).await.unwrap();
    let kill = KillRequest { app: AppId::new(7, 1).into(), diagnostics: "private".into() };
    user.call::<Empty>("forceKillApplication", &kill).await.unwrap_err();
    operator.call::<Empty>("refreshQueues", &Empty {}).await.unwrap();

    let log = fs::read_to_string(rig.folder.path().join("data/audit.log")).unwrap();
    let entries: Vec<_> = log.lines().map(|line| line.split_once(',').unwrap().1).collect();
    let [kill, refresh] = entries[..] else { panic!("{log}") };
    let begins = r#""user":"ada","from":"127.0.0.1","action":"forceKillApplication","target":"application_7_0001","refused":"#;
    assert!(kill.starts_with(begins) && !kill.contains("private"), "{kill}");
    assert_eq!(refresh, r#""user":"olga","from":"127.0.0.1","action":"refreshQueues"}"#);
}
