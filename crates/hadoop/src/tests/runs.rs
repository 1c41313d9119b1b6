//! A job's runs on NodeManagers: their output and their time limits.

use std::collections::HashMap;
use std::sync::Mutex;

use axum::extract::{Path, Query};
use axum::routing::get;
use tokio::net::TcpListener;
use warpline_core::{ContainerId, Exit, ExitReason, JobSpec};
use warpline_engine::node::Stream;

use super::*;
use crate::lock;

/// A node whose web service has the same standard output for every run, and no errors.
async fn node_with_output(rig: &Rig) -> (FakeNode, Arc<Mutex<String>>) {
    let output = Arc::<Mutex<String>>::default();
    let written = Arc::clone(&output);
    let log = async move |Path((_, name)): Path<(String, String)>,
                          Query(query): Query<HashMap<String, String>>| {
        let whole = if name == "stdout" { lock(&written).clone() } else { String::new() };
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
    let mut launch = LaunchSpec::default();
    launch.commands = vec!["work".into()];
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
        lock(&output).push_str(&piece);
        eventually("it is copied", async || {
            rig.server.runs().refresh([run]).await;
            (copied(&rig, run, Stream::Stdout) == *lock(&output)).then_some(())
        })
        .await;
    }
    rig.restart().await;
    node.rejoin(&rig).await;
    lock(&output).push_str("last words");
    assert_eq!(end_run(&rig, &mut node, run, 3).await, Exit::code(3));
    assert_eq!(copied(&rig, run, Stream::Stdout), *lock(&output));
    assert_eq!(copied(&rig, run, Stream::Stderr), "");
}

#[tokio::test]
async fn the_output_of_a_killed_job_is_saved_before_its_node_hears() {
    let rig = Rig::new().await;
    let (mut node, output) = node_with_output(&rig).await;
    let run = start_run(&rig, &mut node, None).await;
    node.beat().await;
    lock(&output).push_str("so far");
    rig.engine.kill(run.app(), None, String::new()).await.unwrap();
    node.beat_until(|reply| !reply.ended_apps.is_empty()).await;
    eventually("it is saved", async || {
        (copied(&rig, run, Stream::Stdout) == "so far").then_some(())
    })
    .await;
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
