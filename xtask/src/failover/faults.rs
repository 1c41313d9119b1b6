//! Kills, pauses and partitions. Whatever happens, nothing that was acknowledged is lost, no id
//! repeats, no job runs twice, and in the end both stores are equal.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::Stage;
use super::load::{Load, environment};
use super::pair::{Api, Pair, until};
use super::relay::Relay;
use crate::rest::attempt_of;
use crate::zookeeper::{SMALL, ZooKeeper};

/// For the cases that wait for a session to end, and for those in which none should.
const SHORT: &str = "2s";
const LONG: &str = "30s";
const NODE: [u64; 2] = [16_384, 16];

pub(super) fn kills(stage: &mut Stage) -> Result<String> {
    let mut pair = stage.pair(LONG)?;
    pair.start_both()?;
    let (mut load, mut random) = (Load::start(&pair.api), Rng::with_seed(stage.kills.into()));
    let mut moment = |most| sleep(Duration::from_millis(random.u64(..most)));
    let mut takeovers = Vec::new();
    for round in 1..=stage.kills {
        let active = pair.settle()?;
        let standby = 1 - active;
        load.check()?;
        moment(300);
        if round % 20 == 4 {
            load.forgo_history();
            pair.lose_folder(standby)?;
            pair.lose_folder(active)?;
            pair.start_both()?;
            continue;
        }
        pair.kill(active)?;
        let killed = Instant::now();
        pair.lose_folder(active)?;
        if round % 4 == 2 {
            // In the middle of its takeover.
            moment(250);
            pair.kill(standby)?;
            pair.start(standby)?;
        }
        pair.until_active(standby)?;
        takeovers.extend((round % 4 != 2).then(|| killed.elapsed()));
        pair.start(active)?;
        if round % 4 == 3 {
            // In the middle of its copy.
            moment(900);
            pair.kill(active)?;
            pair.start(active)?;
        }
    }
    let kept = load.finish()?;
    pair.finish()?;
    takeovers.sort();
    let [median, most] = [takeovers.len() / 2, takeovers.len().saturating_sub(1)]
        .map(|at| takeovers.get(at).map_or(0, Duration::as_millis));
    Ok(format!("{} kills; {kept}; active again after {median} ms, at most {most}", stage.kills))
}

/// A registered master, and the body of a call in which it asks for a container.
fn master(api: &Api) -> Result<(String, Value)> {
    let id = api.new_id()?;
    api.post("apps", &json!({ "application-id": id, "queue": "a", "unmanaged-AM": true }))?;
    api.post(&format!("/api/v1/attempts/{}/register", attempt_of(&id, 1)), &json!({}))?;
    let ask = json!({ "count": 1, "resources": { "memory-mb": 1024, "vcores": 1 } });
    Ok((format!("/api/v1/attempts/{}/allocate", attempt_of(&id, 1)), json!({ "asks": [ask] })))
}

/// Sends calls to one member while `meanwhile` runs. It must answer none of them.
fn answers_none(
    pair: &mut Pair,
    member: usize,
    calls: &[(String, Value)],
    meanwhile: impl FnOnce(&mut Pair) -> Result<()>,
) -> Result<()> {
    let send = |(path, body): &(String, Value)| {
        let (api, path, body) = (pair.api.clone(), path.clone(), body.clone());
        thread::spawn(move || {
            api.ask(member, Method::POST, &path, &body).map(|answer| (path, answer))
        })
    };
    let waiting: Vec<_> = calls.iter().map(send).collect();
    meanwhile(pair)?;
    for call in waiting {
        let answer = call.join().ok().context("a client panicked")?;
        ensure!(answer.is_none(), "a member without the lock has answered: {answer:?}");
    }
    Ok(())
}

fn submissions(api: &Api) -> Result<Vec<(String, Value)>> {
    let app =
        |id| ("apps".into(), json!({ "application-id": id, "queue": "a", "unmanaged-AM": true }));
    (0..3).map(|_| api.new_id().map(app)).collect()
}

/// In one round it wakes to submissions, in one to an ask, which stores nothing, and in one to neither.
pub(super) fn paused(stage: &mut Stage) -> Result<String> {
    let mut pair = stage.pair(SHORT)?;
    pair.start_both()?;
    for round in 0..3 {
        let active = pair.settle()?;
        pair.api.add_node("n1", NODE, &[])?;
        let (allocate, ask) = master(&pair.api)?;
        // The first grant is stored, for its delay.
        pair.api.post(&allocate, &ask)?;
        let calls =
            [submissions(&pair.api)?, vec![(allocate.clone(), ask)], vec![(allocate, json!({}))]];
        pair.process(active)?.signal(Signal::STOP)?;
        answers_none(&mut pair, active, &calls[round], |pair| {
            pair.until_active(1 - active)?;
            pair.process(active)?.signal(Signal::CONT)
        })?;
    }
    pair.finish()?;
    Ok("woken three times, it answered nothing and became the standby".into())
}

pub(super) fn cut_off(stage: &mut Stage) -> Result<String> {
    let mut pair = stage.pair(SHORT)?;
    // The members reach each other by way of these.
    let listeners = pair.api.urls.clone().map(|url| url.replace("http://", ""));
    let doors = [Relay::to(&listeners[0])?, Relay::to(&listeners[1])?];
    for (member, listener) in listeners.iter().enumerate() {
        pair.edit(member, |file| {
            let file = file
                .replace(&listeners[0], &doors[0].address)
                .replace(&listeners[1], &doors[1].address);
            format!("{file}[server]\nlisten = \"{listener}\"\n")
        })?;
    }
    let first = pair.start_both()?;
    pair.api.add_node("n1", NODE, &[])?;
    let (allocate, ask) = master(&pair.api)?;
    pair.api.post(&allocate, &ask)?;
    let calls = [vec![(allocate, ask)], submissions(&pair.api)?].concat();
    pair.relays[first][0].cut(true);
    answers_none(&mut pair, first, &calls, |pair| pair.until_active(1 - first))?;
    let sends_on = |api: &Api, member: usize| {
        let answer = api.request(member, Method::GET, "apps?limit=1").send().ok()?;
        let expected = format!("http://{}/ws/v1/cluster/apps?limit=1", doors[1 - member].address);
        (answer.status() == 307 && *answer.headers().get("location")? == *expected).then_some(())
    };
    pair.wait("the member without ZooKeeper to redirect", |api| sends_on(api, first))?;
    pair.relays[first][0].cut(false);

    let active = pair.settle()?;
    doors[active].cut(true);
    pair.wait("the standby to take ZooKeeper's word for the active", |api| {
        sends_on(api, 1 - active)
    })?;
    master(&pair.api)?;
    doors[active].cut(false);
    pair.finish()?;
    Ok("cut from ZooKeeper, the active answered nothing; cut from the active, the standby redirected".into())
}

pub(super) fn lost_replies(stage: &mut Stage) -> Result<String> {
    const LOST: usize = 5;
    let mut pair = stage.pair(LONG)?;
    let active = pair.start_both()?;
    let mut load = Load::start(&pair.api);
    for _ in 0..LOST {
        let relay = &pair.relays[active][0];
        relay.lose_a_reply();
        until("a commit", || Ok(relay.has_lost_it().then_some(())))?;
        load.check()?;
    }
    let kept = load.finish()?;
    ensure!(
        pair.api.metric(active, "warpline_failovers_total") == Some(0),
        "a lost reply cost the lock"
    );
    pair.finish()?;
    Ok(format!("{LOST} commits lost their replies, with no failover; {kept}"))
}

/// The standby is away while more is committed than is kept for it, in records of 16 MB.
pub(super) fn far_behind(stage: &mut Stage) -> Result<String> {
    let mut pair = stage.pair(LONG)?;
    let (active, before) = (pair.start_both()?, stage.zookeeper.megabytes()?);
    pair.stop(1 - active)?;
    let (env, mut most) = (environment(16_000_000), 0.0);
    for number in 1..=5 {
        let job = pair
            .api
            .post("/api/v1/jobs", &json!({ "queue": "a", "command": ["true"], "env": env }))?;
        most = (stage.zookeeper.megabytes()? - before).max(most);
        if number < 5 {
            pair.api.kill(job["id"].as_str().context("a job without an id")?)?;
        }
    }
    // A snapshot with the last record, and at most two such records in the log.
    let left = until("the log to be trimmed", || {
        Ok(Some(stage.zookeeper.megabytes()? - before).filter(|it| *it < 50.0))
    })?;
    ensure!(most > 60.0, "only {most:.0} MB were kept for the standby");
    pair.start(1 - active)?;
    pair.finish()?;
    Ok(format!(
        "ZooKeeper held up to {most:.0} MB for the standby, then {left:.0}; it came back to a whole copy"
    ))
}

pub(super) fn zookeeper_down(stage: &mut Stage) -> Result<String> {
    let mut pair = stage.pair(SHORT)?;
    let active = pair.start_both()?;
    pair.api.add_node("n1", NODE, &[])?;
    let (allocate, ask) = master(&pair.api)?;
    let granted = pair.api.post(&allocate, &ask)?["granted"][0].take();
    pair.api.post("/api/v1/nodes/n1/heartbeat", &json!({ "running": [granted["id"]] }))?;
    let calls = [vec![(allocate.clone(), ask)], submissions(&pair.api)?].concat();

    stage.zookeeper.kill(0)?;
    answers_none(&mut pair, active, &calls, |pair| {
        pair.wait("the active to give up", |api| (!api.is_active(active)).then_some(()))
    })?;
    let end = Instant::now() + stage.outage;
    for member in [0, 1].into_iter().cycle().take_while(|_| Instant::now() < end) {
        answers_none(&mut pair, member, &calls, |_| Ok(()))?;
    }
    stage.zookeeper.revive()?;
    pair.api.add_node(
        "n1",
        NODE,
        &[json!({ "id": granted["id"], "resources": granted["resources"] })],
    )?;
    pair.api.post(&allocate.replace("allocate", "register"), &json!({}))?;
    let metrics = pair.api.get("metrics")?["clusterMetrics"].take();
    ensure!(metrics["containersAllocated"] == 1, "the container was not adopted: {metrics}");
    pair.finish()?;
    Ok(format!(
        "nothing was answered for {} s, and then the container was adopted",
        stage.outage.as_secs()
    ))
}

pub(super) fn leader_killed(stage: &mut Stage) -> Result<String> {
    let mut zookeeper = ZooKeeper::start(&stage.tools, 3, SMALL, "")?;
    let mut pair = Pair::new(stage, &zookeeper.addresses, LONG)?;
    pair.start_both()?;
    let mut load = Load::start(&pair.api);
    for kills_active in [false, true] {
        zookeeper.revive()?;
        let active = pair.settle()?;
        load.check()?;
        zookeeper.kill(zookeeper.leader()?)?;
        if kills_active {
            pair.lose_folder(active)?;
            pair.until_active(1 - active)?;
            pair.start(active)?;
        }
        load.check()?;
    }
    let kept = load.finish()?;
    pair.finish()?;
    Ok(format!("the leader of three was killed alone, and with the active; {kept}"))
}

/// The first third is for history to fill. In the last, ZooKeeper must hold no more than in the second.
pub(super) fn soak(stage: &mut Stage) -> Result<String> {
    let mut pair = stage.pair(LONG)?;
    pair.start_both()?;
    let (mut load, started, mut most) = (Load::start(&pair.api), Instant::now(), [0.0f64; 3]);
    for (third, most) in (1..).zip(&mut most) {
        while started.elapsed() < stage.soak * third / 3 {
            sleep(Duration::from_millis(500));
            load.check()?;
            *most = most.max(stage.zookeeper.megabytes()?);
        }
    }
    let kept = load.finish()?;
    pair.finish()?;
    // Give or take one round of the log between two snapshots.
    ensure!(most[2] <= most[1] * 1.1 + 4.0, "ZooKeeper's size did not level off: {most:.1?} MB");
    Ok(format!("ZooKeeper held at most {most:.1?} MB in each third; {kept}"))
}
