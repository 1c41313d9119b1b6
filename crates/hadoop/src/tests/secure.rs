//! Secure mode, as far as it goes without a KDC: a caller with a ticket is made by hand.

use std::net::IpAddr;

use axum::Json;
use axum::extract::RawQuery;
use axum::http::StatusCode;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use warpline_config::{Protection, Service as Listed};
use warpline_service::{Caller, Principal, Proof, now};

use super::*;
use crate::Client;
use crate::messages::{
    AboutToken, CLIENT_PROTOCOL, DelegationIdentifier, Empty, NewAppReply, Token,
};
use crate::security::writable::{put_bytes, put_number};

const HERE: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

async fn secure(more: &[(&str, &str)]) -> Rig {
    let kerberos = [
        ("hadoop.security.authentication", "kerberos"),
        ("hadoop.security.auth_to_local", "RULE:[2:$1@$0](rm@R)s/.*/yarn/ RULE:[1:$1]"),
        ("hadoop.rpc.protection", "integrity,privacy"),
        ("yarn.resourcemanager.principal", "rm/rm.example@R"),
        ("yarn.resourcemanager.keytab", "unread"),
        ("yarn.nodemanager.principal", "nm/_HOST"),
    ];
    Rig::with(&[&kerberos, more].concat()).await
}

impl Rig {
    fn holder(&self, principal: &str) -> Principal {
        Principal::of_realm(&self.engine.config(), principal, Proof::Ticket, HERE).unwrap()
    }

    async fn with_ticket(&self, principal: &str) -> Caller {
        self.service.active().unwrap().caller(&self.holder(principal)).await
    }

    async fn by_token(&self, text: &str, level: Protection) -> Result<Client, CallError> {
        let offer = Client::negotiate(self.ports().client, CLIENT_PROTOCOL).await?;
        let mut client = offer.with_token(&Token::from_text(text).unwrap(), &[level]).await?;
        client.call::<NewAppReply>("getNewApplication", &Empty {}).await.map(|_| client)
    }

    /// An application of ada's that brings this token.
    async fn bring(&self, token: &Token) -> warpline_service::Result<AppId> {
        let ada = self.with_ticket("ada@R").await;
        let launch =
            LaunchSpec { tokens: [("alias".into(), token.to_text())].into(), ..Default::default() };
        let spec = AppSpec::new(ada.user.clone(), AppKind::Unmanaged).in_queue("a");
        Ok(ada.submit(ada.new_app_id(), spec, launch).await?.record.id)
    }
}

#[tokio::test]
async fn no_port_believes_a_name() {
    let rig = secure(&[]).await;
    let Addresses { client, scheduler, tracker, admin } = rig.ports();
    for port in [client, scheduler, tracker, admin] {
        let mut caller = Client::connect(port, CLIENT_PROTOCOL, "yarn", None).await.unwrap();
        let refusal = thrown(caller.call::<Empty>("getNewApplication", &Empty {}).await);
        assert_eq!(refusal.0, "AccessControlException");
    }
}

#[tokio::test]
async fn a_delegation_token_opens_the_client_port_until_it_is_cancelled_and_cannot_prolong_itself()
{
    let mut rig = secure(&[]).await;
    let token = rig.with_ticket("ada@R").await.issue_delegation("oozie@R").await.unwrap();
    assert_eq!((&*token.owner, &*token.renewer), ("ada@R", "oozie"));
    rig.restart().await;
    assert!(matches!(
        rig.by_token(&token.text, Protection::Authentication).await,
        Err(CallError::Distrusted(_))
    ));
    for level in [Protection::Integrity, Protection::Privacy] {
        let mut client = rig.by_token(&token.text, level).await.unwrap();
        // Longer than one wrapped message, and than a frame of the handshake.
        let padded =
            Token { service: "x".repeat(200_000), ..Token::from_text(&token.text).unwrap() };
        let refusal = thrown(
            client.call::<Empty>("renewDelegationToken", &AboutToken { token: Some(padded) }).await,
        );
        assert!(refusal.1.contains("without a Kerberos ticket"), "{refusal:?}");
    }
    let forged =
        Token { password: vec![0; 20], ..Token::from_text(&token.text).unwrap() }.to_text();
    assert_eq!(
        thrown(rig.by_token(&forged, Protection::Privacy).await.map(drop)).0,
        "InvalidToken"
    );
    assert!(rig.with_ticket("ada@R").await.cancel_delegation(&forged).await.is_err());

    for (principal, may_renew) in
        [("ada@R", false), ("eve@R", false), ("oozie@R", true), ("rm/rm.example@R", true)]
    {
        let renewed = rig.with_ticket(principal).await.renew_delegation(&token.text).await;
        assert_eq!(renewed.is_ok_and(|expires| expires >= token.expires), may_renew, "{principal}");
    }
    // Everybody is an administrator here.
    assert!(rig.with_ticket("eve@R").await.cancel_delegation(&token.text).await.is_err());
    assert!(rig.with_ticket("eve@R").await.list_tokens().is_err());
    rig.with_ticket("ada@R").await.cancel_delegation(&token.text).await.unwrap();
    rig.restart().await;
    assert_eq!(
        thrown(rig.by_token(&token.text, Protection::Privacy).await.map(drop)).0,
        "InvalidToken"
    );
    let next = rig.with_ticket("ada@R").await.issue_delegation("").await.unwrap();
    assert_eq!(next.sequence, token.sequence + 1);
}

#[tokio::test]
async fn a_key_is_replaced_in_time_and_kept_for_as_long_as_its_tokens() {
    let rig = secure(&[("yarn.resourcemanager.delegation.key.update-interval", "1")]).await;
    let ada = rig.with_ticket("ada@R").await;
    let first = ada.issue_delegation("yarn").await.unwrap();
    let key_of = |text: &str| {
        DelegationIdentifier::decode(&*Token::from_text(text).unwrap().identifier).unwrap().key_id
    };
    let has_new_key =
        async || Some(key_of(&ada.issue_delegation("").await.unwrap().text)).filter(|id| *id > 1);
    eventually("a new key signs", has_new_key).await;
    let store = Arc::clone(&rig.context().secure.as_ref().unwrap().delegations);
    store.sweep(first.expires - 1).await.unwrap();
    assert!(ada.find_delegation(&first.text).is_ok());
    store.sweep(first.expires).await.unwrap();
    assert!(ada.find_delegation(&first.text).is_err());
}

#[tokio::test]
async fn only_the_node_principal_of_the_calling_host_may_register() {
    let rig = secure(&[]).await;
    let active = rig.service.active().unwrap();
    for (principal, is_admitted) in [
        ("nm/127.0.0.1@R", true),
        ("nm/127.0.0.9@R", false),
        ("nm/127.0.0.1@OTHER", false),
        ("rm/127.0.0.1@R", false),
        ("nm@R", false),
        ("ada@R", false),
    ] {
        assert_eq!(
            active.gate().admit_node(principal, HERE).await.is_ok(),
            is_admitted,
            "{principal}"
        );
    }
}

#[tokio::test]
async fn service_lists_go_by_the_effective_user_and_bind_administration_everywhere() {
    let rig = secure(&[
        ("hadoop.security.authorization", "true"),
        ("hadoop.user.group.static.mapping.overrides", "ada=staff;bob=staff;eve=;hue="),
        ("security.applicationclient.protocol.acl", "~hue staff"),
        ("security.applicationclient.protocol.acl.blocked", "bob"),
        ("security.resourcemanager-administration.protocol.hosts.blocked", "127.0.0.0/8"),
        ("hadoop.proxyuser.hue.users", "*"),
        ("hadoop.proxyuser.hue.hosts", "*"),
    ])
    .await;
    let active = rig.service.active().unwrap();
    for (principal, acts_for, is_admitted) in [
        ("ada@R", None, true),
        ("bob@R", None, false),
        ("eve@R", None, false),
        ("hue@R", None, false),
        ("hue@R", Some("eve@R"), true),
        ("hue@R", Some("bob"), false),
    ] {
        let who = match acts_for {
            Some(name) => rig.holder(principal).acting_for(name, &active).await.unwrap(),
            None => rig.holder(principal),
        };
        assert_eq!(active.gate().admit(Listed::Client, &who).await.is_ok(), is_admitted, "{who:?}");
    }
    let refusal = rig.with_ticket("ada@R").await.require_admin().unwrap_err().to_string();
    assert!(refusal.contains("administration.protocol.hosts.blocked"), "{refusal}");
}

/// Answers as a key server does, and tells of each call.
async fn key_server() -> (String, mpsc::UnboundedReceiver<String>) {
    let (listener, (tell, calls)) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::unbounded_channel());
    let answer = async move |RawQuery(query): RawQuery| {
        let (operation, token) = query.as_deref().unwrap().split_once("&token=").unwrap();
        tell.send(operation.to_owned()).unwrap();
        let invalid = json!({ "RemoteException": { "javaClassName": "a.SecretManager$InvalidToken", "message": "unknown" } });
        match &*Token::from_text(token).unwrap().password {
            b"good" => (StatusCode::OK, Json(json!({ "long": now() + 3_600_000 }))),
            _ => (StatusCode::FORBIDDEN, Json(invalid)),
        }
    };
    let address = listener.local_addr().unwrap().to_string();
    let router = axum::Router::new().route("/kms/v1/", axum::routing::put(answer));
    tokio::spawn(async { axum::serve(listener, router).await });
    (address, calls)
}

fn key_token(address: &str, password: &str) -> Token {
    let mut identifier = vec![0];
    ["ada", "yarn", ""].iter().for_each(|text| put_bytes(&mut identifier, text.as_bytes()));
    [0, i64::MAX].iter().for_each(|date| put_number(&mut identifier, *date));
    Token {
        identifier,
        password: password.into(),
        kind: "kms-dt".into(),
        service: format!("kms://http@{address}/kms"),
    }
}

#[tokio::test]
async fn a_token_is_renewed_at_submission_and_after_a_restart_and_then_cancelled() {
    let (address, mut calls) = key_server().await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let silent = (silent.local_addr().unwrap().to_string(), silent);
    let mut rig =
        secure(&[("warpline.renewal.plain-servers", &format!("{address},{}", silent.0))]).await;
    let refusal = rig.bring(&key_token(&address, "bad")).await.unwrap_err().to_string();
    assert!(
        refusal.starts_with("Failed to renew token") && refusal.ends_with("InvalidToken: unknown"),
        "{refusal}"
    );
    calls.recv().await;
    let unnamed = rig.bring(&key_token("127.0.0.1:1", "good")).await.unwrap_err().to_string();
    assert!(unnamed.contains("not in warpline.renewal.plain-servers"), "{unnamed}");

    let (stuck, good) = (key_token(&silent.0, "stuck"), key_token(&address, "good"));
    let app = tokio::select! {
        biased;
        _ = rig.bring(&stuck) => panic!("a server that never answers has answered"),
        app = rig.bring(&good) => app.unwrap(),
    };
    let mut next_call = async || {
        tokio::time::timeout(Duration::from_secs(60), calls.recv()).await.unwrap().unwrap()
    };
    assert_eq!(next_call().await, "op=RENEWDELEGATIONTOKEN");
    rig.restart().await;
    assert_eq!(next_call().await, "op=RENEWDELEGATIONTOKEN");
    let ada = rig.with_ticket("ada@R").await;
    let is_noted = async || {
        ada.see(app).await.unwrap().app.view.diagnostics().contains("next renewed").then_some(())
    };
    eventually("the diagnostics tell of it", is_noted).await;
    ada.kill(app, String::new()).await.unwrap();
    assert_eq!(next_call().await, "op=CANCELDELEGATIONTOKEN");
}

#[tokio::test]
async fn our_own_token_ends_with_the_application_that_brought_it() {
    let rig = secure(&[]).await;
    let ada = rig.with_ticket("ada@R").await;
    let token = ada.issue_delegation("yarn").await.unwrap().text;
    let app = rig.bring(&Token::from_text(&token).unwrap()).await.unwrap();
    ada.kill(app, String::new()).await.unwrap();
    eventually("it is cancelled", async || ada.find_delegation(&token).err()).await;
}

#[tokio::test]
async fn the_renewer_forgets_nodes_that_are_not_registered() {
    let rig = secure(&[]).await;
    let here = warpline_core::NodeSpec::new("localhost:1", SLOT);
    rig.engine.register_node(warpline_service::NodeRegistration::new(here)).await.unwrap();
    let renewer = rig.context().secure.as_ref().unwrap().renewer.clone();
    for node in ["localhost:1", "localhost:2"] {
        renewer.heartbeat(node, 0, std::iter::empty());
    }
    assert_eq!([(); 2].map(|()| renewer.forget_departed_nodes()), [1, 0]);
}
