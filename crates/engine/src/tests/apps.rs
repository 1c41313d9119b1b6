use std::sync::mpsc;

use warpline_core::{AllocateRequest, AppState, AskUpdate, Registration, Rejected, RunState};
use warpline_metrics::Timing;
use warpline_node::Stream;

use super::*;
use crate::commands::Origin;
use crate::state::Command;
use crate::{EngineError, ErrorKind, Event};

#[tokio::test]
async fn a_job_runs_is_retried_and_stays_readable() {
    let rig = Rig::new(QUEUES);
    let mut events = rig.subscribe();
    rig.join("n1", 4, &[]).await;
    let mut job = JobSpec::new(2, SLOT);
    job.retries = 1;
    let id = rig.submit_kind("a", AppKind::Job(job)).await;

    let first = rig.start_all("n1").await;
    rig.beat("n1", &[], &[(first[0], 0), (first[1], 3)]).await;
    let reply = rig.beat("n1", &[], &[]).await;
    assert_eq!(reply.forget, first);
    let [retry] = &reply.start[..] else { panic!("{reply:?}") };
    assert_eq!((retry.try_number, &retry.spec.env["SECRET"][..]), (2, "hunter2"));
    rig.beat("n1", &[], &[(retry.container.id, 0)]).await;

    let app = rig.app(id).await.unwrap();
    assert_eq!(app.view.record.state, AppState::Finished);
    assert!(app.launch.env.is_empty() && app.launch.commands.is_empty());
    assert_eq!(rig.command(&app).await.unwrap(), ["true"]);
    let tries = rig.runs(id, 0, 10).await.unwrap();
    let tries: Vec<_> =
        tries.iter().map(|run| (run.index, run.state, run.exit.as_ref().unwrap().code)).collect();
    assert_eq!(
        tries,
        [(0, RunState::Succeeded, 0), (1, RunState::Failed, 3), (1, RunState::Succeeded, 0)]
    );
    assert_eq!(rig.runs(id, 0, 1).await.unwrap().len(), 1);
    assert_eq!(rig.runs(id, 1, 1).await.unwrap().len(), 2);
    assert_eq!(rig.beat("n1", &[], &[]).await.ended_apps, [id]);

    let story = std::iter::from_fn(|| events.try_recv().ok()).filter_map(|event| match event {
        Event::AppAccepted(_) => Some("accepted"),
        Event::FirstContainer(_) => Some("first container"),
        Event::AppRunning(_) => Some("running"),
        Event::AppEnded(_) => Some("ended"),
        _ => None,
    });
    assert_eq!(story.collect::<Vec<_>>(), ["accepted", "first container", "running", "ended"]);
}

#[tokio::test]
async fn an_allocate_call_that_finds_room_returns_its_containers() {
    let rig = Rig::new(QUEUES);
    rig.join("n1", 4, &[]).await;
    let attempt = rig.submit_kind("a", AppKind::Unmanaged).await.attempt(1);
    rig.register_master(attempt, Registration::default()).await.unwrap();
    let mut request = AllocateRequest::default();
    request.asks.push(AskUpdate::new(1, SLOT, 6));
    assert_eq!(rig.allocate(attempt, request).await.unwrap().granted.len(), 4);
}

#[tokio::test]
async fn an_answer_comes_only_after_its_records_are_stored() {
    let rig = Rig::new(QUEUES);
    let (release, held) = mpsc::channel::<()>();
    let (entered, writer_is_held) = mpsc::channel();
    rig.store().submit(Default::default(), move |_| {
        entered.send(()).unwrap();
        let _ = held.recv();
    });
    writer_is_held.recv().unwrap();
    let (engine, id) = (rig.engine.clone(), rig.new_app_id());
    let spec = AppSpec::new(User::new("alice"), AppKind::Unmanaged).in_queue("a");
    let submission = tokio::spawn(async move { engine.submit(id, spec, launch_spec()).await });
    let engine = rig.engine.clone();
    let reading = tokio::spawn(async move { engine.snapshot().await });
    eventually("the scheduler has done both", async || {
        rig.stats().timings[Timing::Snapshot].count == 1
    })
    .await;
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert!(!submission.is_finished() && !reading.is_finished());

    drop(release);
    submission.await.unwrap().unwrap();
    assert!(reading.await.unwrap().unwrap().app(id).is_some());
    assert_eq!(rig.verify_state().await.unwrap().live_apps, 1);
}

#[tokio::test]
async fn a_repeated_submission_changes_nothing_even_from_history() {
    let mut rig = Rig::with(QUEUES, |config| config.history.max_in_memory = 0);
    let id = rig.job("a", 1).await;
    let again = async |rig: &Rig, user: &str| {
        rig.submit(
            id,
            AppSpec::new(User::new(user), AppKind::Unmanaged).in_queue("b"),
            launch_spec(),
        )
        .await
    };
    assert_eq!(&*again(&rig, "alice").await.unwrap().record.queue, "root.a");
    rig.kill(id, "enough".into()).await.unwrap();
    rig.restart();
    assert_eq!(again(&rig, "alice").await.unwrap().record.state, AppState::Killed);
    assert!(matches!(
        again(&rig, "bob").await,
        Err(EngineError::Rejected(Rejected::DuplicateApp(_)))
    ));
    rig.kill(id, "again".into()).await.unwrap();
    assert_eq!(rig.move_app(id, None, "b".into()).await.unwrap_err().kind(), ErrorKind::Conflict);
    let unknown = rig.kill(AppId::new(1, 1), String::new()).await;
    assert_eq!(unknown.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn an_id_that_is_yet_to_be_handed_out_is_refused() {
    let rig = Rig::new(QUEUES);
    let spec = AppSpec::new(User::new("alice"), AppKind::Unmanaged).in_queue("a");
    let refusal = rig.submit(AppId::new(rig.cluster_timestamp(), 1), spec, launch_spec()).await;
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Invalid);
}

#[tokio::test]
async fn history_keeps_the_last_to_end_and_drops_the_rest_with_runs_and_logs() {
    let rig = Rig::with(QUEUES, |config| {
        (config.history.max_applications, config.history.max_in_memory) = (3, 1)
    });
    rig.join("n1", 1000, &[]).await;
    let long_lived = rig.job("a", 1).await;
    let dropped = rig.job("a", 600).await;
    let container = rig.runs(dropped, 0, 1).await.unwrap()[0].container;
    rig.note_gpus(container, &[0]).await.unwrap();
    let log = rig.log_path(container, Stream::Stdout);
    fs::create_dir_all(log.parent().unwrap()).unwrap();
    fs::write(&log, "output").unwrap();
    let (third, fourth) = (rig.job("a", 1).await, rig.job("a", 1).await);
    for id in [dropped, third, fourth, long_lived] {
        rig.kill(id, String::new()).await.unwrap();
        tokio::time::sleep(Duration::from_millis(2)).await;
    }

    eventually("one is removed", async || rig.history(None).count() == 3).await;
    assert_eq!(rig.app(dropped).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(rig.verify_state().await.unwrap().runs, 3);
    assert!(!log.exists());
    assert_eq!(rig.store().scan(crate::stored::RUN_GPUS).count(), 0);
    assert_eq!(rig.snapshot().await.unwrap().ended.len(), 1);
    let ids = |before| rig.history(before).map(|record| record.unwrap().id).collect::<Vec<_>>();
    assert_eq!(ids(None), [long_lived, fourth, third]);
    assert_eq!(ids(Some((rig.record(fourth).await.finished.unwrap(), fourth))), [third]);
}

#[tokio::test]
async fn history_drops_what_is_too_old() {
    let rig = Rig::with(QUEUES, |config| config.history.max_age = Duration::from_millis(1));
    let (ended, live) = (rig.job("a", 1).await, rig.job("a", 1).await);
    rig.kill(ended, String::new()).await.unwrap();
    eventually("it is removed", async || rig.app(ended).await.is_err()).await;
    assert!(rig.app(live).await.is_ok());
}

#[tokio::test]
async fn overload_turns_clients_away_and_lets_nodes_through() {
    let rig = Rig::new(QUEUES);
    rig.join("n1", 1, &[]).await;
    let (release, held) = mpsc::channel::<()>();
    let (entered, scheduler_is_held) = mpsc::channel();
    let hold = move |_: &mut _| {
        entered.send(()).unwrap();
        let _ = held.recv();
    };
    rig.shared.send(Origin::Client, Command::new(hold)).unwrap();
    scheduler_is_held.recv().unwrap();
    while rig.shared.send(Origin::Client, Command::new(|_| {})).is_ok() {}

    assert!(matches!(rig.snapshot().await, Err(EngineError::Overloaded)));
    let sick = Heartbeat { unhealthy: true, ..Heartbeat::default() };
    assert!(matches!(rig.heartbeat("n1", sick), Ok(NodeOrder::Continue(_))));
    drop(release);
    eventually("clients are served", async || rig.snapshot().await.is_ok()).await;
    rig.shutdown();
    assert!(matches!(rig.snapshot().await, Err(EngineError::Stopped)));
}

#[tokio::test]
async fn a_snapshot_has_each_application_once_though_they_end_while_it_is_taken() {
    let rig = Rig::new(QUEUES);
    let mut ids = Vec::new();
    for _ in 0..600 {
        ids.push(rig.job("a", 1).await);
    }
    // The first have been copied, and the last have not, when a snapshot's first slice is over.
    for (&early, &late) in ids.iter().zip(ids.iter().rev()).take(40) {
        let kill = |id| rig.kill(id, String::new());
        let kills = async {
            tokio::time::sleep(std::time::Duration::from_micros(100)).await;
            tokio::try_join!(kill(early), kill(late))
        };
        let (snapshot, _) = tokio::try_join!(rig.snapshot(), kills).unwrap();
        assert_eq!(snapshot.all_apps().map(|app| app.record.id).collect::<Vec<_>>(), ids);
    }
}

#[tokio::test]
async fn a_master_with_hadoops_launch_context_waits_for_a_node_manager_also_after_a_restart() {
    let mut rig = Rig::new(QUEUES);
    let command = |text: &str| LaunchSpec { commands: vec![text.into()], ..LaunchSpec::default() };
    let launches = [
        (LaunchSpec { native: vec![1], ..launch_spec() }, true),
        (LaunchSpec { files: [("jar".into(), Default::default())].into(), ..launch_spec() }, true),
        (command("{{JAVA_HOME}}/bin/java Main"), true),
        (command("docker inspect -f '{{.Id}}' x > <LOG_DIR>/out"), false),
    ];
    let mut apps = Vec::new();
    for (launch, is_hadoops) in launches {
        let (id, kind) = (rig.new_app_id(), AppKind::Managed { master: SLOT, label: None });
        rig.submit(id, AppSpec::new(User::new("alice"), kind).in_queue("a"), launch).await.unwrap();
        apps.push((id, is_hadoops));
    }
    rig.restart();
    rig.join("n1", 64, &[]).await;
    for (id, is_hadoops) in apps {
        let told = rig.app(id).await.unwrap().view.diagnostics();
        assert_eq!(told.contains("runs only on a NodeManager"), is_hadoops, "{told}");
    }
}

#[tokio::test]
async fn many_asks_over_many_nodes_are_explained_as_few_are() {
    let rig = Rig::new(QUEUES);
    let join = async |node| rig.join(&format!("n{node}"), 1, &[]).await;
    join(0).await;
    let id = rig.submit_kind("a", AppKind::Unmanaged).await;
    rig.register_master(id.attempt(1), Registration::default()).await.unwrap();
    let mut request = AllocateRequest::default();
    request.asks.extend((0..200).map(|priority| AskUpdate::new(priority, SLOT, 9)));
    rig.allocate(id.attempt(1), request).await.unwrap();
    for node in 1..100 {
        join(node).await;
    }
    let on_a_copy = rig.explain(id).await.unwrap();
    let in_place = rig.read(move |core, now| core.explain(now, id)).await.unwrap().unwrap();
    let gist =
        |it: &warpline_core::Explanation| (it.ask.priority, it.wait.to_string(), it.nodes.clone());
    assert_eq!(on_a_copy.len(), 189);
    assert!(on_a_copy.iter().map(gist).eq(in_place.iter().map(gist)));
}

#[tokio::test]
async fn a_forecast_stands_in_for_the_next_from_one_refresh_to_another() {
    let rig = Rig::new(QUEUES);
    let (forecast, latest) = (Arc::default(), &rig.shared.forecasts.latest);
    let _underway = rig.shared.forecasts.renewal.lock().await;
    for (age, stands_in) in [(3, true), (60, false)] {
        let (at, cost) = (Instant::now() - Duration::from_secs(age), Duration::from_micros(100));
        let made = crate::parts::Made { forecast: Arc::clone(&forecast), at, cost, batch: 0 };
        latest.store(Some(made.into()));
        assert_eq!(Arc::ptr_eq(&rig.forecast(Duration::ZERO).await, &forecast), stands_in);
    }
}
