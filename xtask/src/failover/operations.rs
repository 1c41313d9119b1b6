//! What an operator does with a pair, by the steps of `docs/failover.md`.

use std::fs;

use anyhow::{Context, Result, ensure};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::Method;
use serde_json::{Value, json};

use super::Stage;
use super::pair::{Pair, QUEUES, until};
use crate::workspace::free_ports;
use crate::zookeeper::{SMALL, ZooKeeper};

const SESSION: &str = "30s";
const NODE: [u64; 2] = [8192, 2];

fn submit(pair: &Pair, name: &str) -> Result<Value> {
    pair.api.post(
        "/api/v1/jobs",
        &json!({ "name": name, "queue": "a", "command": ["true"], "resources": { "vcores": 4 } }),
    )
}

fn names(pair: &Pair) -> Result<String> {
    let apps = pair.api.get("apps")?["apps"]["app"].take();
    let names = apps.as_array().into_iter().flatten().filter_map(|app| app["name"].as_str());
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    Ok(names.join(" "))
}

/// A single server gains a standby, and is upgraded. All that it knew carries over.
pub(super) fn becoming_a_pair(stage: &mut Stage) -> Result<String> {
    const PLAN: &str = "[queues.booked]\nreservable = true\nguarantee = \"100%\"\n";
    let mut pair = stage.pair(SESSION)?;
    fs::write(pair.path("single.toml"), format!("{QUEUES}{PLAN}"))?;
    pair.start_with(
        0,
        &["--config", "single.toml", "--listen", &pair.api.urls[0].replace("http://", "")],
    )?;
    pair.active()?;
    submit(&pair, "before")?;
    let issued = pair.api.post("/api/v1/tokens", &json!({ "user": "dave" }))?["token"].take();
    let issued = issued.as_str().context("no token")?;
    let form = pair.api.http.post(format!("{}/cluster/sign-in", pair.api.urls[0]));
    let form = form.header("Content-Type", "application/x-www-form-urlencoded");
    let signed_in = form.body(format!("token={issued}")).send()?;
    let cookie = signed_in.headers().get("set-cookie").context("no session")?.to_str()?;
    let session = cookie.split([';', '=']).nth(1).context("no session")?.to_owned();
    pair.stop(0)?;

    (0..2).try_for_each(|member| pair.edit(member, |file| file + PLAN))?;
    pair.start(0)?;
    pair.until_active(0)?;
    pair.start(1)?;
    pair.settle()?;
    let info = pair.api.ask(1, Method::GET, "info", &Value::Null).context("no answer")?.1;
    ensure!(info["clusterInfo"]["haState"] == "STANDBY", "the standby says {info}");
    let status = |path: &str| {
        anyhow::Ok(pair.api.http.get(format!("{}{path}", pair.api.urls[1])).send()?.status())
    };
    let statuses =
        [status("/isActive")?, status("/readyz")?, status("/metrics")?, status("/cluster/apps")?];
    ensure!(statuses == [405, 503, 401, 307], "the standby answers a stranger with {statuses:?}");
    let page = pair.api.request(1, Method::GET, "/cluster/cluster").send()?.text()?;
    ensure!(page.contains("ready to take over"), "the standby's page says {page}");

    ["n1", "n2"].iter().try_for_each(|id| pair.api.add_node(id, NODE, &[]))?;
    pair.api.post("add-node-labels", &json!({ "nodeLabelInfo": [{ "name": "ssd" }] }))?;
    // By way of the standby's folder, whose address and token must do.
    let book = ["reserve", "--queue", "booked", "--for", "1h"];
    // The plan learns of the nodes' room a moment after they have come.
    let mut tries = 0..100;
    until("a booking", || match pair.run(1, &book) {
        Err(_) if tries.next().is_some() => Ok(None),
        outcome => outcome.map(Some),
    })?;
    pair.api.call(Method::PUT, "/api/v1/nodes/n2/drain", &json!({}))?;
    // Only the active's file has the new queue.
    pair.edit(0, |file| file + "[queues.added]\n")?;
    pair.run(1, &["reload"])?;
    let versions =
        pair.api.get("/api/v1/configurations")?.to_string().matches("\"accepted").count();

    // As if rm1 had once been active for an application that has been pruned since.
    let orphan = pair.path("rm1/logs/application_1_0001");
    fs::create_dir_all(&orphan)?;
    for (leaves, stays) in [(0, 1), (1, 0)] {
        pair.stop(leaves)?;
        let servers = format!("{},{}", pair.api.urls[leaves], pair.api.urls[stays]);
        let listing = pair.run(leaves, &["apps", "--server", &servers])?;
        ensure!(listing.contains("before"), "the job is gone:\n{listing}");
        let (url, get) = (&pair.api.urls[stays], |url: String| pair.api.http.get(url));
        let cookie = format!("warpline.{}={session}", url.rsplit(':').next().unwrap_or_default());
        let page = get(format!("{url}/cluster")).header("Cookie", cookie).send()?.text()?;
        ensure!(
            page.contains("dave") && page.contains("Failovers so far"),
            "the session is gone: {page}"
        );
        ensure!(get(format!("{url}/api/v1/queues")).bearer_auth(issued).send()?.status() == 200);
        pair.api.add_node("n1", NODE, &[])?;
        for (path, expected) in [
            ("/api/v1/queues", "root.added"),
            ("get-node-labels", "ssd"),
            ("/api/v1/reservations", "reservation_"),
            ("nodes?states=DECOMMISSIONED,DECOMMISSIONING", "n2"),
        ] {
            let found = pair.api.get(path)?.to_string();
            ensure!(found.contains(expected), "{path} has lost {expected}: {found}");
        }
        let now = pair.api.get("/api/v1/configurations")?.to_string().matches("\"accepted").count();
        ensure!(now == versions && now > 0, "a failover made {now} versions of {versions}");
        pair.start(leaves)?;
        pair.settle()?;
    }

    ensure!(!orphan.exists(), "the logs of a forgotten application are kept");

    replace_first_token(&mut pair)?;
    pair.finish()?;
    Ok("jobs, tokens, a session, a label, a booking, a drain and a reload outlasted two handovers"
        .into())
}

/// Leaves member 1 active.
fn replace_first_token(pair: &mut Pair) -> Result<()> {
    pair.stop(1)?;
    fs::remove_file(pair.path("rm1/token"))?;
    pair.start(1)?;
    pair.settle()?;
    pair.stop(0)?;
    pair.until_active(1)?;
    let refusal = pair.api.ask(1, Method::GET, "apps", &Value::Null);
    ensure!(refusal.is_some_and(|(status, _)| status == 401), "the old first token still works");
    pair.api.token = std::sync::Arc::default();
    pair.start(0)?;
    pair.settle()?;
    until("the new token to reach the other folder", || Ok(pair.run(0, &["apps"]).ok())).map(drop)
}

/// A backup is restored into a pair.
pub(super) fn replacing_the_log(stage: &mut Stage) -> Result<String> {
    let mut pair = stage.pair(SESSION)?;
    pair.start_both()?;
    submit(&pair, "kept")?;
    pair.run(0, &["state", "backup", "earlier"])?;
    submit(&pair, "forgotten")?;
    replace_first_token(&mut pair)?;
    let token = fs::read(pair.path("rm1/token"))?;
    (0..2).try_for_each(|member| pair.stop(member))?;
    pair.run(0, &["state", "restore", "earlier"])?;

    pair.start(0)?;
    let refused = pair.process(0)?;
    ensure!(
        !refused.wait()?.success() && refused.output().contains("--replace-log"),
        "a restored store joined"
    );
    pair.start_with(0, &["--config", "rm0.toml", "--rm-id", "rm0", "--replace-log"])?;
    pair.until_active(0)?;
    pair.start(1)?;
    pair.settle()?;
    pair.stop(0)?;
    pair.until_active(1)?;
    for file in ["rm0/token", "rm1/token"] {
        ensure!(fs::read(pair.path(file))? == token, "{file} is the replaced token again");
    }
    ensure!(names(&pair)? == "kept", "the standby has {}", names(&pair)?);
    pair.start(0)?;
    pair.finish()?;
    Ok("a restored store was refused, and with --replace-log became both members'".into())
}

/// Mutual TLS and a password. A member with another password cannot read the log.
pub(super) fn secured(stage: &mut Stage) -> Result<String> {
    let files = tempfile::tempdir()?;
    let file = |name: &str| files.path().join(name).display().to_string();
    let mut params = CertificateParams::new([])?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
    fs::write(file("authority.pem"), authority.pem())?;
    for name in ["zookeeper", "rm0", "rm1"] {
        let (mut params, key) =
            (CertificateParams::new(["127.0.0.1".into()])?, KeyPair::generate()?);
        params.distinguished_name.push(DnType::CommonName, name);
        fs::write(
            file(&format!("{name}.pem")),
            key.serialize_pem() + &params.signed_by(&key, &authority)?.pem(),
        )?;
    }
    let [port] = free_ports()?;
    let more = format!(
        "secureClientPortAddress=127.0.0.1\nsecureClientPort={port}\n\
         serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory\n\
         ssl.keyStore.location={}\nssl.trustStore.location={}\n",
        file("zookeeper.pem"),
        file("authority.pem")
    );
    let _zookeeper = ZooKeeper::start(&stage.tools, 1, SMALL, &more)?;
    let mut pair = Pair::new(stage, &[format!("127.0.0.1:{port}")], SESSION)?;
    for (member, password) in ["right", "wrong"].into_iter().enumerate() {
        fs::write(pair.path(format!("rm{member}.auth")), format!("digest:warpline:{password}\n"))?;
        let (own, authority) = (file(&format!("rm{member}.pem")), file("authority.pem"));
        pair.edit(member, |file| {
            format!("{file}auth = \"@rm{member}.auth\"\ntls_authority = {authority:?}\ntls_certificate = {own:?}\ntls_key = {own:?}\n")
        })?;
    }
    pair.start(0)?;
    pair.active()?;
    submit(&pair, "secret")?;
    pair.start(1)?;
    until("the refusal", || {
        Ok(pair.process(1)?.output().contains("this member may not use").then_some(()))
    })?;
    pair.stop(1)?;
    fs::copy(pair.path("rm0.auth"), pair.path("rm1.auth"))?;
    pair.start(1)?;
    pair.settle()?;
    pair.lose_folder(0)?;
    ensure!(names(&pair)? == "secret", "the job is gone");
    pair.start(0)?;
    pair.finish()?;
    Ok("a failover over mutual TLS; a wrong password was refused".into())
}
