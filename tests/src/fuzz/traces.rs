//! A trace or a list of nodes that is read can be replayed, or is refused in words.

use std::fs;

use tempfile::NamedTempFile;
use warpline_config::Config;
use warpline_fuzz::fuzz;
use warpline_sim::{Cluster, Model, Setup, Simulation, Trace};

const SWIM: &str = "a\t10\t10\t402653184\t2147483648\t0\nb\t12\t2\t0\t0\t4194304\n";

const TRACES: [&str; 9] = [
    SWIM,
    "JobID|User|Partition|Submit|Start|End|Timelimit|NNodes|ReqMem|AllocTRES\n\
     7|ann|q|2025-03-01T10:00:00|2025-03-01T10:00:30|2025-03-01T10:01:30|1-00:00:00|2|2Gn|cpu=4,gres/gpu=2,node=2\n\
     8_[0-3%2]|bo|q|2025-03-01T10:01:00|Unknown|Unknown|30:00|1|500Mc|\n",
    "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,creation_time,deletion_time,scheduled_time\n\
     a,1500,2048,1,460,,LS,5,65,15\nb,8000,4096,2,1000,T4|A10,BE,7,9,\n",
    "; MaxNodes: 2\n; MaxProcs: 8\n; Queue: 1 batch\n\
     1 20.5 0 1.25 4 -1 -1 4 9 2097152 1 7 1 1 1 -1 -1 -1\n2 10 5 3 2 -1 -1 1 9 -1 1 8 1 1 -1 -1 -1 -1\n",
    r#"{"num.nodes": 4, "num.racks": 2}
{"job.start.ms": "5", "job.count": 2, "job.user": "ann", "job.queue.name": "q", "am.memory-mb": 2048, "job.tasks": [
{"container.type": "reduce", "container.duration.ms": 7, "container.vcores": 1, "count": 2},
{"container.host": "/r/n1", "container.start.ms": 10, "container.end.ms": 30, "container.priority": 20}]}"#,
    r#"{"jobID": "j", "user": "ann", "queue": "q", "submitTime": 100, "jobProperties": {"mapreduce.map.memory.mb": "2048"},
"mapTasks": [{"preferredLocations": [{"layers": ["r", "n1"]}], "attempts": [{"startTime": 110, "finishTime": 115}]}],
"reduceTasks": [{"attempts": [{"startTime": 150, "finishTime": 160}]}]}"#,
    r#"{"apps": {"app": [{"id": "a", "user": "ann", "queue": "q", "startedTime": 1000, "launchTime": 3000,
"finishedTime": 13000, "runningContainers": -1, "memorySeconds": 81920, "vcoreSeconds": 40}]}}"#,
    r#"{"num_nodes": 4, "nodes_per_rack": 2, "num_jobs": 3, "rand_seed": 2, "workloads": [{"queue_name": "q", "workload_weight": 1,
"job_classes": [{"class_weight": 1, "tasks": [{"type": "map", "count": {"val": 5, "std": 1}, "time": {"val": 900, "std": 9}, "max_memory": {"val": 2048}}]},
{"mtasks_avg": 5, "mtasks_stddev": 1, "mtime_avg": 900, "chance_of_reservation": 0.5, "deadline_factor_avg": 10}],
"time_distribution": [{"time": 1, "weight": 1}, {"time": 61, "weight": 0}]}]}"#,
    r#"{"warpline_history": 1, "nodes": [{"name": "n1", "rack": "/r", "size": {"memory-mb": 8192, "vcores": 8}}]}
{"id": "a", "submitted_ms": 5, "priority": 1, "mean_wait_ms": 3, "master": {"memory-mb": 1024}, "tasks": [{"count": 2, "stage": 1, "delay_ms": 4, "hosts": ["n1"], "duration_ms": [7, 8]}]}
{"id": "b", "submitted_ms": 9, "gang": true, "deadline_ms": 90000, "tasks": [{"count": 2, "size": {"memory-mb": 1024, "vcores": 1}, "duration_ms": 7}]}"#,
];

const NODE_LISTS: [&str; 3] = [
    r#"{"rack": "a", "nodes": [{"node": "n1", "memory-mb": 8192, "vcores": "6"},
{"node": "n2", "labels": "x(exclusive=false), y"}]}"#,
    r#"{"nodes": {"node": [{"id": "a:1", "rack": "/r", "state": "RUNNING", "usedMemoryMB": 5120,
"availMemoryMB": 1024, "usedVirtualCores": 1, "availableVirtualCores": 3}]}}"#,
    "sn,cpu_milli,memory_mib,gpu,model\na,8000,8192,2,T4\nb,4000,4096,0,\n",
];

/// A replay takes as long as its input is large, so only small ones are tried.
const MAX_REPLAYED: u64 = 300;

fn replay(trace: &Trace, cluster: Option<&Cluster>) {
    let config = Config::default();
    let setup = Setup::new("default", config.cluster.clone(), move || config.new_policy());
    let mut simulation = Simulation::new(trace);
    simulation.cluster = cluster;
    if let Ok(report) = simulation.run(&[setup]) {
        for shown in [report.to_string(), report.to_html("fuzz")] {
            assert!(!shown.contains("NaNs") && !shown.contains("NaN%"), "a figure is no number");
        }
    }
}

#[test]
fn fuzzed_traces() {
    let file = NamedTempFile::new().unwrap();
    fuzz(300, &TRACES, |input| {
        fs::write(&file, input).unwrap();
        let Ok(trace) = Trace::read(file.path(), None, &Model::default()) else { return false };
        if trace.task_count() + trace.jobs().len() as u64 <= MAX_REPLAYED {
            replay(&trace, None);
        }
        true
    });
}

#[test]
fn fuzzed_node_lists() {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, SWIM).unwrap();
    let trace = Trace::read(file.path(), None, &Model::default()).unwrap();
    fuzz(200, &NODE_LISTS, |input| {
        fs::write(&file, input).unwrap();
        Cluster::read(file.path()).map(|cluster| replay(&trace, Some(&cluster))).is_ok()
    });
}
