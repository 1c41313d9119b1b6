//! A job's runs on NodeManagers: their output and their time limits.

use std::collections::HashMap;

use axum::extract::{Path, Query};
use axum::routing::get;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use warpline_core::{ContainerId, Exit, ExitReason, JobSpec};
use warpline_node::Stream;

use super::*;
use crate::messages::{RegisterNodeReply, RegisterNodeRequest, ResourceInformation};
use crate::security::Credentials;

/// A node whose web service has the same standard output for every run, and no errors. It does not
/// answer while that is locked.
async fn node_with_output(rig: &Rig) -> (FakeNode, Arc<Mutex<String>>) {
    let output = Arc::<Mutex<String>>::default();
    let written = Arc::clone(&output);
    let log = async move |Path((_, name)): Path<(String, String)>,
                          Query(query): Query<HashMap<String, String>>| {
        let written = written.lock().await.clone();
        let whole = match &*name {
            "stdout" => written,
            "ended" => "1\n".into(),
            _ => String::new(),
        };
        let size: isize = query["size"].parse().unwrap();
        let part = match size {
            ..0 => &whole[whole.len().saturating_add_signed(size)..],
            _ => &whole[..whole.len().min(size as usize)],
        };
        format!(
            "LogType:{name}\nLogLength:{}\nLogContents:\n{part}\nEnd of LogType:{name}.\n",
            whole.len()
        )
    };
    let routes = axum::Router::new().route("/ws/v1/node/containers/{id}/logs/{name}", get(log));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut node = FakeNode::new(rig, 1).await;
    node.http_port = listener.local_addr().unwrap().port().into();
    tokio::spawn(axum::serve(listener, routes).into_future());
    node.register().await;
    (node, output)
}

async fn start_run(rig: &Rig, node: &mut FakeNode, time_limit: Option<u64>) -> ContainerId {
    let launch = LaunchSpec { commands: vec!["work".into()], ..Default::default() };
    rig.submit(app(AppKind::Job(JobSpec { time_limit, ..JobSpec::new(1, SLOT) })), launch).await;
    node.launched().await.id
}

async fn end_run(rig: &Rig, node: &mut FakeNode, run: ContainerId, code: i32) -> Exit {
    node.end(run, code, "the node's account");
    node.beat().await;
    eventually("it has ended", async || rig.engine.runs(run.app(), 0, 1).await.unwrap().pop()?.exit)
        .await
}

fn copied(rig: &Rig, run: ContainerId, stream: Stream) -> String {
    fs::read_to_string(rig.engine.log_path(run, stream)).unwrap_or_default()
}

#[tokio::test]
async fn output_is_copied_piece_by_piece_and_is_whole_at_the_end() {
    let mut rig = Rig::new().await;
    let (mut node, output) = node_with_output(&rig).await;
    let run = start_run(&rig, &mut node, None).await;
    // Shorter than the first window, longer than it, and like the lines that come before a log.
    for piece in ["one\n".into(), "0123456789".repeat(9000), "LogLength:1\nLogContents:\n".into()] {
        output.lock().await.push_str(&piece);
        eventually("it is copied", async || {
            rig.remote().refresh(vec![run]).await;
            (copied(&rig, run, Stream::Stdout) == *output.lock().await).then_some(())
        })
        .await;
    }
    rig.restart().await;
    node.rejoin(&rig).await;
    output.lock().await.push_str("last words");
    assert_eq!(end_run(&rig, &mut node, run, 3).await, Exit::code(3));
    assert_eq!(copied(&rig, run, Stream::Stdout), *output.lock().await);
    assert_eq!(copied(&rig, run, Stream::Stderr), "");
}

#[tokio::test]
async fn a_heartbeat_waits_for_no_copy_but_the_news_of_an_end_does() {
    let rig = Rig::new().await;
    let (mut node, output) = node_with_output(&rig).await;
    let run = start_run(&rig, &mut node, None).await;
    let mut stalled = output.lock().await;
    node.end(run, 0, "");
    for _ in 0..3 {
        assert_eq!(node.beat().await.forget, []);
        assert_eq!(rig.record(run.app()).await.runs.running, 1);
    }
    stalled.push_str("all of it");
    drop(stalled);
    // It is named twice if the disk is slow enough for a heartbeat to miss the run meanwhile.
    node.beat_until(|reply| reply.forget.contains(&run.into())).await;
    assert_eq!(rig.record(run.app()).await.runs.succeeded, 1);
    assert_eq!(copied(&rig, run, Stream::Stdout), "all of it");
}

#[tokio::test]
async fn a_killed_run_is_stopped_at_once_and_its_node_keeps_its_logs_until_they_are_copied() {
    let rig = Rig::new().await;
    let (mut node, output) = node_with_output(&rig).await;
    let run = start_run(&rig, &mut node, None).await;
    node.beat().await;
    let mut stalled = output.lock().await;
    rig.engine.kill(run.app(), String::new()).await.unwrap();
    assert_eq!(node.beat_until(|reply| !reply.stop.is_empty()).await.ended_apps, []);
    node.end(run, 143, "");
    assert_eq!(node.beat().await.ended_apps, []);
    stalled.push_str("last words");
    drop(stalled);
    node.beat_until(|reply| !reply.ended_apps.is_empty()).await;
    assert_eq!(copied(&rig, run, Stream::Stdout), "last words");
}

#[tokio::test]
async fn a_run_that_ended_while_we_were_away_is_dated_by_its_own_record() {
    let mut rig = Rig::new().await;
    let (mut node, _) = node_with_output(&rig).await;
    let run = start_run(&rig, &mut node, None).await;
    node.end(run, 0, "");
    rig.restart().await;
    node.rejoin(&rig).await;
    let ended = async || {
        rig.engine.runs(run.app(), 0, 1).await.unwrap().pop().filter(|run| run.exit.is_some())
    };
    let record = eventually("it has ended", ended).await;
    assert_eq!(
        record.finished,
        Some(record.started),
        "the node's clock is behind, and no run ends before it starts"
    );
}

#[tokio::test]
async fn no_more_is_awaited_of_a_run_whose_node_has_left_or_come_back_without_it() {
    let rig = Rig::with(&[(HEARTBEAT_INTERVAL, "500")]).await;
    let mut runs = Vec::new();
    for has_left in [true, false] {
        let (mut node, _) = node_with_output(&rig).await;
        let run = start_run(&rig, &mut node, None).await;
        node.beat().await;
        if has_left {
            node.unregister().await.unwrap();
        } else {
            let empty = RegisterNodeRequest { containers: Vec::new(), ..node.registration() };
            let _: RegisterNodeReply =
                node.tracker.call("registerNodeManager", &empty).await.unwrap();
        }
        rig.engine.kill(run.app(), String::new()).await.unwrap();
        runs.push(run);
    }
    for run in runs {
        eventually("it is let go", async || (!rig.remote().contains(run)).then_some(())).await;
    }
}

#[tokio::test]
async fn a_node_is_forgotten_once_it_has_departed_and_its_runs_are_let_go() {
    let rig = Rig::new().await;
    let here = rig.view_of(&FakeNode::join(&rig, 1).await).await.info.clone();
    let gone = warpline_core::NodeSpec::new("gone:1", SLOT).info;
    let runs = crate::runs::RemoteRuns::new(rig.context().active.clone()).unwrap();
    let ids = [1, 2].map(|number| AppId::new(1, 1).attempt(1).container(number));
    runs.watch(ids[0], &here, "alice", None);
    runs.watch(ids[1], &gone, "alice", None);
    assert_eq!(runs.forget_departed_nodes(), 0);
    ids.into_iter().for_each(|id| runs.remove(id));
    assert_eq!([(); 2].map(|()| runs.forget_departed_nodes()), [1, 0]);
}

/// What the node's shell will read.
fn script_of(context: &LaunchContext) -> String {
    let credentials = Credentials::read(context.credentials.as_deref().unwrap()).unwrap();
    let line = String::from_utf8(credentials.secrets.into_values().next().unwrap()).unwrap();
    String::from_utf8(BASE64_STANDARD.decode(line.trim().split_once(':').unwrap().1).unwrap())
        .unwrap()
}

#[tokio::test]
async fn runs_on_one_node_get_different_gpus_across_a_failover_unless_the_node_fences_them() {
    for has_plug_in in [false, true] {
        let plug_ins = if has_plug_in { "yarn.io/gpu" } else { "" };
        let mut rig = Rig::with(&[
            ("yarn.resource-types", "yarn.io/gpu"),
            ("yarn.nodemanager.resource-plugins", plug_ins),
        ])
        .await;
        let mut node = FakeNode::new(&rig, 4).await;
        node.others = vec![ResourceInformation {
            name: "yarn.io/gpu".into(),
            value: 3,
            ..Default::default()
        }];
        node.register().await;
        for (gpus, ids) in [(1, "0"), (0, ""), (2, "1,2")] {
            let launch = LaunchSpec {
                env: [("CUDA_VISIBLE_DEVICES".into(), "9".into())].into(),
                ..Default::default()
            };
            let job = app(AppKind::Job(JobSpec::new(1, SLOT.with(2, gpus))));
            let id = rig.submit(job, launch).await;
            let context = node.launched().await.context;
            assert_eq!(context.environment, [], "the node would write it to its logs");
            let line = match has_plug_in && gpus > 0 {
                true => "unset CUDA_VISIBLE_DEVICES".to_owned(),
                false => format!("export CUDA_VISIBLE_DEVICES=$'{ids}'"),
            };
            assert!(script_of(&context).contains(&line), "{line}");
            // Another member has the store, and nothing else of the folder.
            let _ = fs::remove_dir_all(rig.folder.path().join("data/logs"));
            rig.restart().await;
            node.rejoin(&rig).await;
            let page = rig.service.active().unwrap().page_of_runs(id, 0, 1).await.unwrap();
            assert_eq!(page.runs[0].gpus.join(","), if has_plug_in { "" } else { ids });
        }
    }
}

#[tokio::test]
async fn output_that_cannot_be_fetched_is_said_to_be_missing() {
    let rig = Rig::new().await;
    let mut node = FakeNode::join(&rig, 1).await;
    let run = start_run(&rig, &mut node, None).await;
    assert_eq!(end_run(&rig, &mut node, run, 3).await.message(), "the node's account");
    assert!(copied(&rig, run, Stream::Stderr).contains("may be incomplete"));
}

#[tokio::test]
async fn a_run_past_its_time_limit_is_signalled_and_ends_for_that_reason() {
    let rig = Rig::new().await;
    let (mut node, _) = node_with_output(&rig).await;
    let run = start_run(&rig, &mut node, Some(10)).await;
    let signal = node.beat_until(|reply| !reply.signals.is_empty()).await.signals.remove(0);
    assert_eq!((signal.container, signal.command), (run.into(), 2));
    assert_eq!(end_run(&rig, &mut node, run, 143).await.reason, ExitReason::TimeLimit);
}
