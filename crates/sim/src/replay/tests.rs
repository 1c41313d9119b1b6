use std::fmt::Write;

use fastrand::Rng;
use serde_json::{Value, json};
use warpline_core::{Amount, ClusterSpec, Delay, Fifo, QueueSpec, Quota};
use warpline_reservation::{PlanSettings, make_reservable};

use crate::{Cluster, Gate, Report, Setup, Simulation, Size, trace};

fn fifo(name: &str, queues: impl IntoIterator<Item = QueueSpec>) -> Setup {
    let mut spec = ClusterSpec::default();
    spec.root.children = queues.into_iter().collect();
    Setup::new(name, spec, || Box::new(Fifo))
}

fn plain() -> [Setup; 1] {
    [fifo("plain", [QueueSpec::new("a")])]
}

fn capped(name: &str, fraction: f64) -> QueueSpec {
    let mut queue = QueueSpec::new(name);
    queue.quota.max = Quota::uniform(Amount::OfCluster(fraction));
    queue
}

/// Replays a trace on one node with room for `slots` tasks of the usual size.
fn simulate(trace: impl ToString, slots: u64, setups: &[Setup]) -> Report {
    let (trace, cluster) = (trace::parse(trace.to_string()).unwrap(), Cluster::of(1).unwrap());
    let mut simulation = Simulation::new(&trace);
    simulation.cluster = Some(&cluster);
    simulation.node_size = Some(Size::new(slots * 1024, slots));
    simulation.run(setups).unwrap()
}

fn first_run(report: &Report) -> Value {
    serde_json::to_value(&report.runs[0]).unwrap()
}

#[track_caller]
fn assert_figures(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[name], value, "{name} in {actual:#}");
    }
}

fn job(submitted: u64, count: u32, duration: u64) -> Value {
    json!({"submitted_ms": submitted, "tasks": [{"count": count, "duration_ms": duration}]})
}

#[test]
fn a_master_runs_its_stages_in_turn() {
    let trace = json!({"submitted_ms": 0, "master": {"memory-mb": 1024, "vcores": 1}, "tasks": [
        {"count": 3, "duration_ms": 10_000},
        {"stage": 1, "delay_ms": 5000, "duration_ms": 5000},
    ]});
    // Two maps run beside the master, then the third; the reduce runs from 25 s to 30 s.
    let run = first_run(&simulate(trace, 3, &plain()));
    assert_figures(
        &run["all"],
        json!({"containers": 5, "wait_mean": 2.0, "wait_max": 10.0, "first_container_p50": 0.0,
               "completion_mean": 30.0, "utilisation": 0.722222, "unfinished": 0, "node_local": null}),
    );
    assert_eq!(run["all"]["waiting"][0]["container_seconds"], 10.0);
}

#[test]
fn one_fifo_queue_waits_as_queueing_theory_says() {
    let (servers, service_ms, load, jobs) = (3, 10_000.0, 0.6, 20_000);
    let mut rng = Rng::with_seed(7);
    let mut exponential = |mean: f64| (-mean * (1.0 - rng.f64()).ln()).round() as u64;
    let (mut trace, mut now, mut free_at, mut total_wait) = (String::new(), 0, vec![0; servers], 0);
    for _ in 0..jobs {
        now += exponential(service_ms / (load * servers as f64));
        let duration = exponential(service_ms);
        writeln!(trace, "{}", job(now, 1, duration)).unwrap();
        let server = free_at.iter_mut().min().unwrap();
        total_wait += now.max(*server) - now;
        *server = now.max(*server) + duration;
    }
    let simulated =
        first_run(&simulate(trace, servers as u64, &plain()))["all"]["wait_mean"].as_f64().unwrap();

    let of_these_arrivals = total_wait as f64 / f64::from(jobs) / 1000.0;
    assert!(
        (simulated - of_these_arrivals).abs() < 1e-5,
        "{simulated} against {of_these_arrivals}"
    );
    let erlang_b = (1..=servers)
        .fold(1.0, |b, n| load * servers as f64 * b / (n as f64 + load * servers as f64 * b));
    let erlang_c = erlang_b / (1.0 - load * (1.0 - erlang_b));
    let theory = erlang_c * service_ms / 1000.0 / (servers as f64 * (1.0 - load));
    assert!((simulated / theory - 1.0).abs() < 0.1, "{simulated} against {theory}");
}

#[test]
fn the_setting_that_costs_most_is_named() {
    let run = first_run(&simulate(job(0, 4, 10_000), 4, &[fifo("capped", [capped("a", 0.5)])]));
    assert_eq!(
        run["costliest_setting"],
        json!({"reason": "queue_max", "setting": "max", "of_queue": "root.a", "job_seconds": 10.0, "container_seconds": 20.0})
    );
}

#[test]
fn jobs_without_a_queue_go_to_the_leaves_in_turn() {
    let mut jobs = [(); 5].map(|()| job(0, 1, 1000));
    (jobs[0]["queue"], jobs[1]["queue"], jobs[2]["queue"]) =
        (json!("b"), json!("gone"), json!("c"));
    let tree = [
        QueueSpec::new("c").with_children([QueueSpec::new("d")]),
        QueueSpec::new("b"),
        QueueSpec::new("a"),
    ];
    let run = first_run(&simulate(json!(jobs), 8, &[fifo("tree", tree)]));
    let counts: Vec<_> = run["queues"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["queue"], row["jobs"]]))
        .collect();
    assert_eq!(json!(counts), json!([["root.a", 2], ["root.b", 2], ["root.c.d", 1]]));
    assert_eq!(
        run["assumptions"],
        json!(["4 jobs with no queue in this configuration go to its 3 leaves in turn, by name."])
    );
}

#[test]
fn a_queue_kept_from_its_half_is_below_its_guarantee() {
    let trace = json!([job(0, 4, 10_000), job(4000, 2, 1000)]);
    let run =
        first_run(&simulate(trace, 4, &[fifo("two", [QueueSpec::new("a"), QueueSpec::new("b")])]));
    assert_figures(&run["queues"][0], json!({"below_guarantee": 0.0, "fairness": 1.0}));
    assert_figures(&run["queues"][1], json!({"below_guarantee": 6.0, "first_container_mean": 6.0}));
    // The jobs' speeds are 1 and 1/7.
    assert_figures(&run["all"], json!({"below_guarantee": 6.0, "fairness": 0.64}));
}

#[test]
fn jobs_that_can_never_run_are_listed_with_the_cause() {
    let mut jobs = [job(0, 1, 1000), job(0, 3, 1000), job(0, 1, 5000)];
    jobs[0]["tasks"][0]["size"] = json!({"memory-mb": 9000});
    jobs[1]["gang"] = json!(true);
    let run = first_run(&simulate(json!(jobs), 4, &[fifo("capped", [capped("a", 0.5)])]));
    assert_figures(&run["all"], json!({"jobs": 3, "unfinished": 2, "refused": 1, "duration": 5.0}));
    let cause = |job: usize| run["unfinished"][job]["cause"].as_str().unwrap();
    assert!(cause(0).starts_with("refused: a container of 8.789 GB"), "{run:#}");
    assert!(
        cause(1).starts_with("waits for ever: it cannot start as things are configured"),
        "{run:#}"
    );
}

#[test]
fn a_job_past_its_queues_lifetime_is_killed_on_time() {
    let mut queue = QueueSpec::new("a");
    queue.default_lifetime = Some(4000);
    let run = first_run(&simulate(job(0, 1, 60_000), 1, &[fifo("short", [queue])]));
    assert_figures(&run["all"], json!({"unfinished": 1, "duration": 4.0, "work_lost": 0.0}));
}

#[test]
fn a_booking_takes_its_room_back_and_meets_its_deadline() {
    let mut urgent = job(10_000, 2, 5000);
    urgent["deadline_ms"] = json!(20_000);
    let trace = json!([job(0, 4, 100_000), urgent]);
    let mut reservable = QueueSpec::new("a");
    make_reservable(&mut reservable, PlanSettings::default());
    let report =
        simulate(trace, 4, &[fifo("planned", [reservable]), fifo("plain", [QueueSpec::new("a")])]);
    let runs = serde_json::to_value(&report.runs).unwrap();
    assert_figures(
        &runs[0]["queues"][0],
        json!({"queue": "root.a", "bookings": 1, "deadlines_missed": 0, "preempted": 2}),
    );
    assert!(runs[0]["all"]["work_lost"].as_f64().unwrap() >= 20.0);
    assert_figures(&runs[1]["all"], json!({"bookings": 0, "deadlines_missed": 1, "preempted": 0}));
}

#[test]
fn a_pod_waits_for_the_gpu_model_that_it_names() {
    let pods = "name,cpu_milli,memory_mib,num_gpu,gpu_spec,creation_time,deletion_time\na,1000,1,1,T4,0,60\nb,1000,1,1,T4,0,60\nc,1000,1,2,T4,0,60\n";
    let nodes = "sn,cpu_milli,memory_mib,gpu,model\nx,8000,8192,1,T4\ny,8000,8192,2,A10\n";
    let (trace, cluster) = (
        trace::parse(pods).unwrap(),
        Cluster::parse(crate::input::Input::new(nodes.as_bytes()).unwrap()).unwrap(),
    );
    let mut simulation = Simulation::new(&trace);
    simulation.cluster = Some(&cluster);
    assert_figures(
        &first_run(&simulation.run(&plain()).unwrap())["all"],
        json!({"wait_max": 60.0, "duration": 120.0, "refused": 1}),
    );
}

#[test]
fn a_cluster_is_sized_for_the_busiest_time() {
    // 70 tasks at once for one hour of the day: 8.75 nodes of eight cores, and a tenth to spare.
    let trace = json!([job(0, 70, 3_600_000), job(0, 1, 1), job(82_800_000, 1, 3_600_000)]);
    let report = Simulation::new(&trace::parse(trace.to_string()).unwrap()).run(&plain()).unwrap();
    assert_eq!(serde_json::to_value(report).unwrap()["cluster"]["nodes"], 10);
}

#[test]
fn a_host_whose_tasks_ran_elsewhere_is_not_taken_for_local() {
    let node = |name, slots: u64| json!({"name": name, "rack": name, "size": {"memory-mb": 1024 * slots, "vcores": slots}});
    let tasks = |count, hosts| json!({"count": count, "duration_ms": 100, "hosts": hosts});
    let trace = json!([
        {"warpline_history": 1, "nodes": [node("x", 8), node("y", 8), node("z", 1)]},
        {"submitted_ms": 0, "tasks": [tasks(4, json!(["x", "y"])), tasks(3, json!(["z"]))]},
    ]);
    let mut patient = fifo("patient", [QueueSpec::new("a")]);
    patient.spec.settings.node_delay = Delay::Time(1000);
    let report =
        Simulation::new(&trace::parse(trace.to_string()).unwrap()).run(&[patient]).unwrap();
    assert_figures(&first_run(&report)["all"], json!({"node_local": 1.0, "wait_max": 0.2}));
}

#[test]
fn a_long_wait_is_split_between_its_reasons() {
    let mut jobs = [job(0, 4, 100_000), job(1, 2, 300_000)];
    (jobs[0]["queue"], jobs[1]["queue"]) = (json!("a"), json!("b"));
    let run = first_run(&simulate(
        json!(jobs),
        4,
        &[fifo("two", [QueueSpec::new("a"), capped("b", 0.25)])],
    ));
    let cost = |at: usize| {
        let cost = &run["all"]["waiting"][at];
        (cost["reason"].as_str().unwrap(), cost["job_seconds"].as_f64().unwrap())
    };
    let ((first, at_max), (second, for_room)) = (cost(0), cost(1));
    assert_eq!([first, second], ["queue_max", "no_room"]);
    assert!(
        (at_max + for_room - 399.999).abs() < 1e-6 && (99.0..113.0).contains(&for_room),
        "{run:#}"
    );
}

#[test]
fn gates_judge_limits_and_changes() {
    // The mean wait is 5 s under the first configuration, and 15 s under the second.
    let report = simulate(
        job(0, 4, 10_000),
        4,
        &[fifo("old", [capped("a", 0.5)]), fifo("new", [capped("a", 0.25)])],
    );
    let judge = |condition: &str| condition.parse::<Gate>()?.breaches(&report);
    for (condition, breaches) in [
        ("wait_mean>5", 1),
        ("a: Wait-Mean >= 5s", 2),
        ("root.a:wait_mean>1m", 0),
        ("*:wait_mean>+199%", 1),
        ("wait_mean>+10s", 0),
        ("utilisation<30%", 1),
        ("utilisation<-40%", 1),
    ] {
        assert_eq!(judge(condition).unwrap().len(), breaches, "{condition}");
    }
    assert_eq!(
        judge("wait_mean>10s").unwrap(),
        ["wait_mean>10s holds for new: wait_mean of all is 15.0s, against 10.0s"]
    );
    for (condition, cause) in [
        ("wait_mean", "write a condition"),
        ("waiting>1", "there is no figure"),
        ("wait_mean>soon", "is not a time"),
        ("utilisation<30", "write 30%"),
        ("b:wait_mean>1", "cannot be judged"),
        ("node_local<90%", "cannot be judged"),
    ] {
        assert!(judge(condition).unwrap_err().contains(cause), "{condition}");
    }
}

#[test]
fn names_stay_text_in_the_page_and_the_terminal() {
    let mut refused = job(0, 1, 1000);
    (refused["id"], refused["tasks"][0]["size"]) =
        (json!("<script>\u{1b}[2J"), json!({"memory-mb": 9000}));
    let report = simulate(
        json!([refused, job(0, 1, 1000)]),
        1,
        &[fifo("\"><script>", [QueueSpec::new("a")])],
    );
    let page = report.to_html("<script>");
    assert!(
        !page.contains("<script") && page.contains("&#60;script&#62;") && !page.contains("NaN")
    );
    assert!(report.to_string().contains("<script> [2J"));
}

/// Gangs of many widths that all arrive at once, each with a limit of `factor` times what it takes.
fn rigid_jobs(seed: u64, factor: u64) -> String {
    let (mut random, mut trace) = (Rng::with_seed(seed), String::new());
    for _ in 0..40 {
        let duration = random.u64(1000..3_600_000);
        let mut job = job(0, 1 << random.u32(..5), duration);
        (job["gang"], job["time_limit_ms"]) = (true.into(), (duration * factor).into());
        writeln!(trace, "{job}").unwrap();
    }
    trace
}

#[test]
fn forecasts_are_exact_if_runs_last_their_limits_and_nothing_else_arrives() {
    for seed in 0..5 {
        let [exact, early] =
            [1, 2].map(|factor| first_run(&simulate(rigid_jobs(seed, factor), 16, &plain())));
        assert!(exact["all"]["forecasts"].as_u64() > Some(25), "{exact:#}");
        assert_figures(&exact["all"], json!({"forecast_error_max": 0.0, "promises_broken": 0}));
        assert!(early["all"]["forecast_error_p50"].as_f64() > Some(60.0), "{early:#}");
    }
}

#[test]
fn in_the_example_backfill_halves_the_mean_wait_and_keeps_every_promise() {
    let text = include_str!("../../../../examples/simulate/rigid-jobs.json");
    let trace = trace::parse(text.to_owned()).unwrap();
    let setups = [false, true].map(|backfill| {
        let [mut setup] = plain();
        setup.spec.settings.backfill = backfill;
        setup
    });
    let report = Simulation::new(&trace).run(&setups).unwrap();
    let [without, with] = [0, 1].map(|run| serde_json::to_value(&report.runs[run]).unwrap());
    let of = |run: &Value, name: &str| run["all"][name].as_f64().unwrap();

    let example: Value = serde_json::from_str(text).unwrap();
    let span = example["workloads"][0]["time_distribution"][1]["time"].as_f64().unwrap();
    let load = of(&with, "utilisation") * of(&with, "duration") / span;
    assert!((0.84..0.86).contains(&load), "{load}");
    for name in ["wait_mean", "first_container_mean"] {
        assert!(of(&with, name) < of(&without, name) / 2.0, "{name}: {with:#} {without:#}");
    }
    assert!(of(&with, "promises") > 10.0);
    assert_figures(&with["all"], json!({"promises_broken": 0, "unfinished": 0}));
}

#[test]
fn a_configuration_that_refuses_jobs_is_never_the_winner() {
    let sized = |megabytes: u64| json!({"submitted_ms": 0, "tasks": [{"size": {"memory-mb": megabytes, "vcores": 1}, "duration_ms": 10_000}]});
    let mut strict = QueueSpec::new("a");
    strict.max_allocation = Some(warpline_core::Resources::new(1024, 1));
    let setups = [fifo("open", [QueueSpec::new("a")]), fifo("strict", [strict])];
    let report = simulate(json!([2048, 2048, 1024, 1024].map(sized)), 2, &setups);
    let text = report.to_string();
    let lead = "Verdict on strict:\n- Refuses 2 of 4 jobs (2 of 4 in root.a). The first: a job (line 1) refused: ";
    assert!(text.find(lead).is_some_and(|at| Some(at) < text.find("==")), "{text}");
    assert!(text.contains("- Worse than open") && text.contains("(+2, worse)"), "{text}");
    assert!(!text.contains("better") && !text.contains("Nothing waits"), "{text}");
    assert!(report.to_html("jobs").contains("Refuses 2 of 4 jobs"));

    let breaches = |conditions: &[&str]| {
        let gates: Vec<Gate> = conditions.iter().map(|it| it.parse().unwrap()).collect();
        Gate::judge(&gates, &report).unwrap()
    };
    for condition in ["wait_mean>+10%", "*:wait_p95>1h"] {
        let [breach] = &breaches(&[condition])[..] else { panic!("{condition}") };
        assert!(breach.contains("holds for strict: 2 of the 4 jobs"), "{breach}");
    }
    assert_eq!(breaches(&["wait_mean>+10%", "unfinished>2"]), [""; 0]);
    assert_eq!(breaches(&["a:wait_mean>+10%", "a:refused>2"]), [""; 0]);
    assert_eq!(breaches(&["wait_mean>+10%", "a:unfinished>2"]).len(), 1, "it speaks for a alone");
}

#[test]
fn the_report_plots_the_queues_that_changed_most_under_their_whole_names_and_marks_each_change() {
    let names = (0..9).map(|number| format!("department_{number}_of_the_same_long_ending"));
    let jobs = names.clone().zip(0..).map(|(name, number)| {
        // The last is the least busy, and the only one that the cap holds back.
        let mut job =
            job(0, if number < 8 { 1 } else { 4 }, if number < 8 { 90_000 } else { 1000 });
        job["queue"] = json!(name);
        job
    });
    let setups = [("capped", 1.0 / 12.0), ("free", 1.0)]
        .map(|(name, max)| fifo(name, names.clone().map(|it| capped(&it, max))));
    let report = simulate(json!(jobs.collect::<Vec<_>>()), 12, &setups);
    let page = report.to_html("jobs");
    assert!(page.contains("The 7 of 9 queues that changed most"), "{page}");
    let first_label = page.split("text-anchor=\"start\">").nth(1).unwrap();
    assert!(first_label.starts_with("root.department_8_of_the_same_long_endin<"), "{first_label}");
    assert!(page.contains("<td class=\"better\">0\n(was 3.0s, better)"), "{page}");
}

#[test]
fn a_setting_that_costs_next_to_nothing_is_not_called_the_costliest() {
    let mut jobs = [job(0, 2, 100), job(1000, 8, 1_000_000)];
    (jobs[0]["queue"], jobs[1]["queue"]) = (json!("a"), json!("b"));
    let text = simulate(json!(jobs), 4, &[fifo("two", [capped("a", 0.25), QueueSpec::new("b")])])
        .to_string();
    assert!(text.contains("max of root.a") && !text.contains("costs most"), "{text}");
}
