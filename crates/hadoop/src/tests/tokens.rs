//! Who may speak for an application, and for how long.

use warpline_engine::now;

use super::fake_master::{SCHEDULER, asking};
use super::*;
use crate::messages::{Empty, MasterTokenIdentifier, Token};
use crate::rpc::client::Client;

const DAY: u64 = 86_400_000;

async fn refusal_of(rig: &Rig, token: Token) -> String {
    thrown(FakeMaster::connect(rig, token).await.map(|master| master.attempt)).0
}

#[tokio::test]
async fn a_forged_token_is_refused() {
    let (rig, elsewhere) = (Rig::new().await, Rig::new().await);
    let (_node, master) = rig.running_app(1).await;
    let genuine = &master.token;
    let mut guessed = genuine.clone();
    guessed.password[0] ^= 1;
    let mut other = MasterTokenIdentifier::decode(&*genuine.identifier).unwrap();
    other.attempt.app.id += 1;
    for forged in [
        guessed,
        Token { identifier: other.encode_to_vec(), ..genuine.clone() },
        Token { identifier: Vec::new(), password: Vec::new(), ..genuine.clone() },
        elsewhere.context().keys.get().master_token(master.attempt),
        rig.context().keys.get().node_token(master.attempt, "127.0.0.1:1", "alice"),
    ] {
        assert_eq!(refusal_of(&rig, forged).await, "InvalidToken");
    }
    let mut bare = Client::connect(rig.ports().scheduler, SCHEDULER, "alice", None).await.unwrap();
    assert_eq!(
        thrown(bare.call::<Empty>("allocate", &asking(1)).await).0,
        "AccessControlException"
    );
}

#[tokio::test]
async fn work_goes_on_while_keys_roll_and_the_old_token_expires() {
    let rig = Rig::new().await;
    let (mut node, mut master) = rig.running_app(4).await;
    master.run_task().await;
    let context = rig.context();
    let (keys, old) = (&context.keys, master.token.clone());

    keys.advance(now() + DAY, 0).await;
    let offered = node.beat().await;
    assert!(offered.container_key.is_some() && offered.node_key.is_some());
    assert_eq!(node.beat().await.container_key, None);
    let new = master.ask(0).await.master_token.unwrap();
    assert_eq!(master.ask(0).await.master_token, None);
    FakeMaster::connect(&rig, old.clone()).await.unwrap();
    master.run_task().await;

    keys.advance(now() + DAY + DAY / 2, 0).await;
    assert_eq!(refusal_of(&rig, old).await, "InvalidToken");
    let response_id = master.response_id;
    let mut master = FakeMaster::connect(&rig, new).await.unwrap();
    master.response_id = response_id;
    // It has forgotten its node tokens, so this works only with one under the new key.
    master.run_task().await;
}

#[tokio::test]
async fn a_node_that_has_missed_a_roll_catches_up_key_by_key() {
    let rig = Rig::new().await;
    let (mut node, mut master) = rig.running_app(2).await;
    for half_days in [2, 3, 5] {
        rig.context().keys.advance(now() + half_days * DAY / 2, 0).await;
    }
    for is_behind in [true, true, false] {
        assert_eq!(node.beat().await.node_key.is_some(), is_behind);
    }
    master.run_task().await;
}
