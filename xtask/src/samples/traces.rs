//! Every sample trace is read whole, and runs to its end under each policy.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use warpline_config::{Config, Source};
use warpline_sim::{Cluster, Model, Setup, Simulation, Trace};

use super::Tally;

/// A trace, its format, the jobs and the unusable rows in it, and a node file or a number of nodes.
const TRACES: [(&str, &str, usize, usize, &str); 20] = [
    ("traces/evalys-fractional.swf", "swf", 800, 0, ""),
    ("traces/nasa-ipsc-1993.swf", "swf", 18_239, 0, ""),
    ("traces/openb-pods-default.csv", "openb", 8152, 0, "traces/openb-nodes-all.csv"),
    ("traces/openb-pods-gpuspec33.csv", "openb", 8152, 0, "traces/openb-nodes-gpu.csv"),
    ("traces/rumen-2jobs.json", "rumen", 2, 0, ""),
    ("traces/sls-dag.json", "sls", 2, 0, "traces/sls-nodes-resources.json"),
    ("traces/sls-jobs.json", "sls", 2, 0, "traces/sls-nodes.json"),
    ("traces/sls-string-numbers.json", "sls", 10, 0, "traces/sls-nodes-80.json"),
    ("traces/swim-fb2009-0.tsv", "swim", 5894, 0, "600"),
    ("traces/swim-fb2009-1.tsv", "swim", 6638, 0, "600"),
    ("traces/swim-fb2009-first50.tsv", "swim", 50, 0, ""),
    ("traces/swim-fb2010-0.tsv", "swim", 24_442, 0, "3000"),
    ("traces/synth-generic.json", "synth", 10, 0, ""),
    ("traces/synth-legacy.json", "synth", 10, 0, ""),
    ("traces/synth-stream.json", "synth", 5, 0, ""),
    ("rest/datadog-apps.json", "apps", 1, 0, "rest/datadog-nodes.json"),
    ("rest/eagle-apps-mapreduce.json", "apps", 2, 0, ""),
    ("rest/eagle-apps-spark.json", "apps", 2, 0, ""),
    ("replies/apps-one.json", "apps", 1, 0, "replies/nodes.json"),
    ("replies/apps.json", "apps", 1, 1, "replies/nodes.json"),
];

/// A node file, and the nodes and the unusable rows in it.
const CLUSTERS: [(&str, usize, usize); 7] = [
    ("traces/openb-nodes-all.csv", 1523, 0),
    ("traces/openb-nodes-gpu.csv", 1213, 0),
    ("traces/sls-nodes-80.json", 80, 0),
    ("traces/sls-nodes-resources.json", 4, 0),
    ("traces/sls-nodes.json", 19, 1),
    ("rest/datadog-nodes.json", 1, 0),
    ("replies/nodes.json", 2, 0),
];

/// The configurations that go with the SYNTH files, whose jobs book reservations in them.
const RESERVABLE: [&str; 2] = ["capacity/hadoop-sls-reservable.xml", "fair/hadoop-sls.xml"];

pub(super) fn check(dir: &Path, tally: &mut Tally) {
    for (file, nodes, left_out) in CLUSTERS {
        let counted = Cluster::read(&dir.join(file)).map_err(Into::into).and_then(|cluster| {
            let found = (cluster.nodes().len(), cluster.left_out().len());
            ensure!(found == (nodes, left_out), "nodes and rows left out are {found:?}");
            Ok(format!("{nodes} nodes, {left_out} rows left out"))
        });
        tally.record(file, counted);
    }
    for (file, format, jobs, left_out, nodes) in TRACES {
        tally.record(file, replay(dir, file, (format, jobs, left_out), nodes));
    }
    for config in RESERVABLE {
        tally.record(&format!("traces/synth-generic.json under {config}"), book(dir, config));
    }
}

fn replay(dir: &Path, file: &str, expected: (&str, usize, usize), nodes: &str) -> Result<String> {
    // Large blocks keep SWIM's millions of tasks within the reach of a debug build.
    let mut model = Model::default();
    (model.block_mb, model.reduce_mb, model.task_mb_per_second) = (32 << 10, 64 << 10, 1024.0);
    let trace = Trace::read(&dir.join(file), None, &model)?;
    let found = (&*trace.format().to_string(), trace.jobs().len(), trace.left_out().len());
    ensure!(found == expected, "format, jobs and rows left out are {found:?}");

    let cluster = match (nodes, nodes.parse()) {
        ("", _) => None,
        (_, Ok(count)) => Some(Cluster::of(count).map_err(anyhow::Error::msg)?),
        (file, Err(_)) => Some(Cluster::read(&dir.join(file))?),
    };
    let under = |policy| Config::default().with_policy(policy).map(setup);
    let mut simulation = Simulation::new(&trace);
    simulation.cluster = cluster.as_ref();
    let report = serde_json::to_value(simulation.run(&[
        under("fifo")?,
        under("fair")?,
        under("capacity")?,
    ])?)?;
    // One pod asks for 120 cores on a model whose nodes have 96.
    let misfits = usize::from(file.ends_with("gpuspec33.csv"));
    for run in report["runs"].as_array().context("the report has no runs")? {
        let (policy, unfinished) = (&run["policy"], &run["unfinished"]);
        ensure!(run["all"]["unfinished"] == misfits, "under {policy}: {}", unfinished[0]);
    }
    Ok(format!("{} of {} jobs finish under each policy", expected.1 - misfits, expected.1))
}

fn book(dir: &Path, config: &str) -> Result<String> {
    let trace = Trace::read(&dir.join("traces/synth-generic.json"), None, &Model::default())?;
    let setup = setup(Config::load(&Source::of(dir.join(config)))?);
    let report = serde_json::to_value(Simulation::new(&trace).run(&[setup])?)?;
    let all = &report["runs"][0]["all"];
    ensure!(
        all["bookings"] != 0 && all["deadlines_missed"] == 0 && all["unfinished"] == 0,
        "{all}"
    );
    Ok(format!("{} bookings, no deadline missed", all["bookings"]))
}

fn setup(config: Config) -> Setup {
    Setup::new(config.policy.name(), config.cluster.clone(), move || config.new_policy())
}
