use std::io::{Cursor, Read};

use flate2::Compression;
use flate2::read::GzEncoder;

use super::*;

pub(crate) fn parse(bytes: impl Into<Vec<u8>>) -> Result<Trace, String> {
    format::read(Input::new(Cursor::new(bytes.into())).unwrap(), None, &Model::default())
}

/// One line for each job: who submits what, and when.
fn jobs(trace: &Trace) -> Vec<String> {
    let describe = |job: &Job| {
        let tasks = job.tasks.iter().map(|tasks| {
            format!("{}: {} x ({}) for {}", tasks.stage, tasks.count, tasks.size, tasks.duration)
        });
        let master = job.master.iter().map(|size| format!("master ({size})"));
        let (user, queue) = (job.user.as_deref().unwrap(), job.queue.as_deref().unwrap_or("-"));
        let parts: Vec<String> = master.chain(tasks).collect();
        format!("{} {user} {queue}; {}", job.submitted, parts.join("; "))
    };
    trace.jobs.iter().map(describe).collect()
}

fn left_out(trace: &Trace) -> Vec<String> {
    trace.left_out.iter().map(|row| format!("{}: {}", row.line, row.cause)).collect()
}

const SWIM: &str = "a\t10\t10\t402653184\t2147483648\t0\nb\t12\t2\t0\t0\t4194304\n";
const PODS: &str = "\
name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,creation_time,deletion_time,scheduled_time
a,1500,2048,1,460,T4|A10|T4,LS,5,65,15
b,8000,4096,2,1000,,BE,7,9,
";

#[test]
fn swim_bytes_become_maps_and_reduces() {
    assert_eq!(
        jobs(&parse(SWIM).unwrap()),
        [
            "0 user1 -; master (1G, 1 vcore); 0: 3 x (1G, 1 vcore) for 34000; 1: 2 x (1G, 1 vcore) for 258000",
            "2000 user2 -; master (1G, 1 vcore); 0: 1 x (1G, 1 vcore) for 3000",
        ]
    );
}

#[test]
fn a_large_output_is_not_left_to_one_map() {
    let tasks = &parse("a\t0\t0\t1\t0\t4294967296\n").unwrap().jobs[0].tasks;
    let counts: Vec<_> = tasks.iter().map(|tasks| (tasks.count, tasks.duration)).collect();
    assert_eq!(counts, [(1, 2000), (4, 258_000)]);
}

#[test]
fn openb_pods_keep_their_gpu_shares_and_models() {
    let trace = parse(PODS).unwrap();
    assert_eq!(
        jobs(&trace),
        [
            "0 user1 LS; 0: 1 x (2G, 2 vcores, 460 gpu-milli) for 50000",
            "2000 user2 BE; 0: 1 x (4G, 8 vcores, 2000 gpu-milli) for 2000",
        ]
    );
    assert_eq!(
        trace.jobs[0].tasks[0].place,
        Place::OnlyRacks(["/a10".into(), "/t4".into()].into())
    );
}

const SACCT: &str = "\
JobID|JobName|User|Partition|Submit|Start|End|Timelimit|State|AllocTRES|ReqTRES
7|\"sum|ann|gpu|2025-03-01T10:00:00|2025-03-01T10:00:30|2025-03-01T11:00:30|1-00:00:00|COMPLETED|cpu=16,gres/gpu=4,mem=64G,node=2|cpu=16
7.batch|batch|||2025-03-01T10:00:30|2025-03-01T10:00:30|2025-03-01T11:00:30||COMPLETED|cpu=8,mem=32G,node=1|
8_[0-9:3,20%2]|sweep|bo|short,gpu|2025-03-01T10:01:00|Unknown|Unknown|30:00|PENDING||cpu=2,mem=500M,node=1
9|oops|bo|short|2025-03-01T10:02:00|None|2025-03-01T10:02:05|UNLIMITED|CANCELLED by 5||cpu=1,mem=1G,node=1
9|oops|bo|short|2025-03-01T10:02:00|None|2025-03-01T10:02:05|UNLIMITED|CANCELLED by 5||cpu=1,mem=1G,node=1
";

#[test]
fn slurms_jobs_are_gangs_of_nodes_and_those_that_never_started_are_demand_too() {
    let trace = parse(SACCT).unwrap();
    assert_eq!(
        jobs(&trace),
        [
            "0 ann gpu; 0: 2 x (32G, 8 vcores, 2 gpu) for 3600000",
            "60000 bo short; 0: 5 x (500M, 2 vcores) for 1800000",
            "120000 bo short; 0: 1 x (1G, 1 vcore) for 5000",
        ]
    );
    let (first, array) = (&trace.jobs[0], &trace.jobs[1]);
    assert_eq!(
        (first.gang, first.time_limit, first.recorded_wait, array.gang),
        (true, Some(86_400_000), Some(30_000.0), false)
    );
    assert_eq!(left_out(&trace), ["6: job 9 is listed twice"]);
}

#[test]
fn sacct_is_read_with_whichever_columns_it_has() {
    for (text, job) in [
        (
            "Job ID|User|Elapsed|Alloc CPUS|\n7.0|ann|1-01:00:00|3|\n",
            "ann -; 0: 3 x (1G, 1 vcore) for 90000000",
        ),
        (
            "Start|End|Account|AllocCPUS|NNodes|ReqMem\n100|160|lab|8|2|1000Mc\n",
            "user1 lab; 0: 2 x (4000M, 4 vcores) for 60000",
        ),
        (
            "USER,ElapsedRaw,NNodes,NCPUS,ReqMem,ReqGRES\nann,9,16,1.50K,2Gn,gpu:a100:16\n,9,1,1,,\n",
            "ann -; 0: 16 x (2G, 96 vcores, 1 gpu) for 9000",
        ),
        (
            "Submit|TimelimitRaw|ReqMem\n2025-03-01T10:00:00+0100|2|0?\n",
            "user1 -; 0: 1 x (1G, 1 vcore) for 120000",
        ),
    ] {
        assert_eq!(jobs(&parse(text).unwrap()), [format!("0 {job}")], "{text}");
    }
    for (text, cause) in [
        (
            "JobID|JobName|Partition|Account|AllocCPUS|State|ExitCode\n1|a|b|c|1|COMPLETED|0:0\n",
            "no column says how long jobs ran; make the file with: sacct",
        ),
        ("JobID Elapsed\n----- -------\n1 00:01:00\n", "without -P"),
        (
            "JobID|Submit|Elapsed\n1|Ystday 10:00|00:01:00\n",
            "line 2: submit cannot be read: Ystday",
        ),
    ] {
        let refusal = parse(text).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn columns_after_the_eighteenth_of_swf_are_passed_over_but_a_split_number_is_not() {
    let job = |extra: &str| format!("1 0 5 60 2 -1 -1 2 100 -1 1 7 1 1 3 1 -1 -1{extra}\n");
    let plain = jobs(&parse(job("").repeat(2)).unwrap());
    for extras in [[" 4 0.5", " 9 1.500"], [" node-1", ""], ["", " a note"]] {
        assert_eq!(jobs(&parse(extras.map(job).concat()).unwrap()), plain, "{extras:?}");
    }
    let split = parse(["", "", " 000"].map(job).concat()).unwrap();
    assert_eq!(left_out(&split), ["3: 19 cells where a job has 18"]);
}

#[test]
fn tables_read_the_same_however_they_were_saved() {
    for (clean, separator) in [(SWIM, "\t"), (PODS, ",")] {
        let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let quoted =
            clean.lines().map(|line| format!("\"{}\"\n", line.replace(separator, "\",\"")));
        let mut gzip = Vec::new();
        GzEncoder::new(clean.as_bytes(), Compression::fast()).read_to_end(&mut gzip).unwrap();
        let variants: [Vec<u8>; 11] = [
            gzip,
            format!(
                "{clean}Total{}\n",
                format!("{separator}99").repeat(if clean == SWIM { 5 } else { 9 })
            )
            .into(),
            format!("\u{feff}{clean}").into(),
            utf16,
            clean.replace('\n', "\r\n").into(),
            clean.replace('\n', "\r").into(),
            clean.replace('\n', "\n\n").into(),
            clean.replace(separator, " ; ").into(),
            clean.trim_end().into(),
            format!("Monday's jobs\n\n{clean}").into(),
            quoted.collect::<String>().into(),
        ];
        for variant in variants {
            let text = String::from_utf8_lossy(&variant).into_owned();
            assert_eq!(jobs(&parse(variant).unwrap()), jobs(&parse(clean).unwrap()), "{text}");
        }
    }
}

#[test]
fn a_bad_row_is_reported_with_its_line() {
    let trace =
        parse(format!("{SWIM}\nc\t13\t1\t1,024\t0\t0\n{SWIM}d\t14").replace('\n', "\r\n")).unwrap();
    assert_eq!(trace.jobs.len(), 4);
    assert_eq!(
        left_out(&trace),
        [
            "4: the input size is \"1,024\"; write it with a decimal point and no thousands separator",
            "7: 2 cells where a job has 6",
        ]
    );
}

/// An SWF job on one processor.
fn swf_row(number: &str, submitted: &str, seconds: &str) -> String {
    format!("{number}\t{submitted}\t-1\t{seconds}\t1{}\n", "\t-1".repeat(13))
}

#[test]
fn a_job_is_never_taken_for_a_comment_or_a_title_in_silence() {
    let swf = ["1", "", "#N/A"].map(|number| swf_row(number, "0", "5")).concat();
    let header = "name,cpu_milli,memory_mib,num_gpu,creation_time,deletion_time,qos";
    for (text, lines) in [
        (format!("; Note: three jobs\n{swf}"), vec![3, 4]),
        ("# Two jobs\na 1 1 1 1 1\n#REF! 2 1 1 1 1\n".into(), vec![3]),
        (format!("Pods,2023\na,1000,1,0,0,5,LS\n{header}\nb,1000,1,0,0,5,LS\n"), vec![2]),
    ] {
        let trace = parse(text).unwrap();
        let left_out: Vec<u64> = trace.left_out.iter().map(|row| row.line).collect();
        assert_eq!((trace.jobs.len(), left_out), (1, lines));
    }
}

#[test]
fn a_point_in_swf_begins_a_fraction_only_if_the_file_shows_that_it_does() {
    let with = |other| parse(swf_row("1", "0", "27.968") + &swf_row("2", "5", other));
    for other in ["0.250", "1.5", "1200"] {
        assert_eq!(with(other).unwrap().jobs[0].tasks[0].duration, 27_968, "{other}");
    }
    for other in ["1.200", "999"] {
        assert!(with(other).unwrap_err().contains("line 1: 27.968 is ambiguous; write 27968 if"));
    }
}

#[test]
fn a_file_that_cannot_be_used_says_why() {
    for (text, cause) in [
        ("\n", "the file is empty"),
        ("HTTP/1.1 200 OK\n\n{\"apps\": null}", "JSON begins on line 3"),
        ("<?xml version=\"1.0\"?><apps/>", "Accept: application/json"),
        ("PK\u{3}\u{4}\0\0", "this is not text"),
        ("a\t1\t1\t740\u{a0}773\t1\t1\n", "no thousands separator"),
        ("hello\n", "not a trace in a known format"),
        ("sn,cpu_milli,memory_mib\na,1000,1\n", "give it to --nodes"),
        ("name,num_gpu\na,1\n", "line 1: the header has no column cpu_milli"),
        (
            "a 1 1 1 1 1\nb x 1 1 1 1\nc x 1 1 1 1\n",
            "2 of 3 rows cannot be read; the first is line 2",
        ),
        ("a 1 1 1 1 1\nb 1800000000 1 1 1 1\n", "lines 1 and 2 are over ten years apart"),
        ("a 1 1 9000000000000000 1 1\n", "more than the 5000000 a job may have"),
        (r#"{"apps": null}"#, "holds no jobs"),
        (
            "{\"job.start.ms\": 0,\n\"job.tasks\": [",
            "cut short: EOF while parsing a list at line 2",
        ),
        (r#"{"warpline_history": 2}"#, "needs a newer Warpline"),
        (r#"{"job.start.ms": 0, "job.count": 1e12, "job.tasks": []}"#, "at most 5000000 jobs"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn swf_jobs_are_gangs_in_order_of_submission() {
    let trace = parse(
        "; MaxNodes: 2\n; MaxProcs: 8\n; Queue: 1 batch\n\
         1 20.5 -0.0 1.25  4 -1 -1 4 9 2097152 1  7 1 1  1 -1 -1 -1\n\
         2 10   -1   3    -1 -1 -1 1 9 -1      1 -1 1 1 -1 -1 -1 -1\n\
         3 30   -1   -1    2 -1 -1 2 9 -1      5  7 1 1  1 -1 -1 -1\n",
    )
    .unwrap();
    assert_eq!(
        jobs(&trace),
        [
            "0 user1 -; 0: 1 x (1G, 1 vcore) for 3000",
            "10500 user7 batch; 0: 4 x (2G, 1 vcore) for 1250"
        ]
    );
    assert!(trace.jobs[1].gang);
    assert_eq!(left_out(&trace), ["6: job 3 has no run time or no processors"]);
    assert_eq!(trace.cluster, Cluster::uniform(2, &Size::new(4096, 4), None).ok());
}

#[test]
fn sls_jobs_may_spell_numbers_as_strings() {
    let trace = parse(
        r#"{"num.nodes": 4, "num.racks": 2}
           {"job.start.ms": "5", "job.user": "ann", "job.queue.name": "q", "am.memory-mb": 2048, "job.tasks": [
             {"container.type": "reduce", "container.duration.ms": 7, "container.gpu": 1, "count": 2},
             {"container.host": "/r/n1", "container.start.ms": "10", "container.end.ms": "30",
              "container.inputBytes": "99", "container.priority": "20"}]}
           {"job.start.ms": 9, "job.tasks": [{"container.start.ms": 2, "container.end.ms": 1}]}"#,
    )
    .unwrap();
    assert_eq!(
        jobs(&trace),
        [
            "0 ann q; master (2G, 1 vcore); 0: 1 x (1G, 1 vcore) for 20; 1: 2 x (1G, 1 vcore, 1 gpu) for 7"
        ]
    );
    assert_eq!(trace.hosts, [Host { name: "n1".into(), rack: Some("/r".into()) }]);
    assert_eq!(left_out(&trace), ["6: task 1: it ends before it starts"]);
    assert_eq!(trace.cluster.unwrap().nodes[2].rack, "/rack2");
}

#[test]
fn rumen_replays_every_attempt_at_its_configured_size() {
    let trace = parse(
        r#"{"jobID": "j", "user": "ann", "queue": "q", "submitTime": 100,
            "jobProperties": {"mapreduce.map.memory.mb": "2048", "yarn.app.mapreduce.am.resource.mb": "1536"},
            "mapTasks": [{"preferredLocations": [{"layers": ["r", "n1"]}], "attempts": [
                {"startTime": 110, "finishTime": 115}, {"startTime": 120, "finishTime": 150}]}],
            "reduceTasks": [{"attempts": [{"startTime": 150, "finishTime": 160}, {"startTime": -1}]}]}"#,
    )
    .unwrap();
    assert_eq!(
        jobs(&trace),
        [
            "0 ann q; master (1536M, 1 vcore); 0: 1 x (2G, 1 vcore) for 5; 0: 1 x (2G, 1 vcore) for 30; \
          1: 1 x (1G, 1 vcore) for 10"
        ]
    );
    assert_eq!(trace.jobs[0].tasks[0].place, Place::Hosts([0].into()));
}

#[test]
fn an_apps_reply_keeps_each_applications_resource_seconds() {
    let trace = parse(
        r#"{"apps": {"app": [
            {"id": "a", "user": "ann", "queue": "q", "startedTime": 1000, "launchTime": 3000,
             "finishedTime": 13000, "runningContainers": -1, "memorySeconds": 81920, "vcoreSeconds": 40},
            {"id": "b", "startedTime": 2000, "finishedTime": 2500, "memorySeconds": 0}]}}"#,
    )
    .unwrap();
    assert_eq!(jobs(&trace), ["0 ann q; master (2G, 1 vcore); 0: 3 x (2G, 1 vcore) for 10000"]);
    assert_eq!(left_out(&trace), ["4: b never held a container"]);
}

#[test]
fn both_spellings_of_synth_draw_the_same_jobs() {
    let file = |class: &str| {
        format!(
            r#"{{"num_jobs": 50, "rand_seed": 2, "workloads": [{{"queue_name": "q", "job_classes": [{class}],
                "time_distribution": [{{"time": 1, "weight": 1}}, {{"time": 61, "weight": 0}}]}}]}}"#
        )
    };
    let older = file(
        r#"{"mtasks_avg": 5, "mtasks_stddev": 1, "mtime_avg": 900, "map_max_memory_avg": 2048}"#,
    );
    let newer = file(
        r#"{"tasks": [{"type": "map", "count": {"val": 5, "std": 1}, "time": {"val": 900},
                       "max_memory": {"val": 2048}}]}"#,
    );
    let trace = parse(older).unwrap();
    assert_eq!(jobs(&trace), jobs(&parse(newer).unwrap()));
    assert_eq!(trace.jobs.len(), 50);
    assert!((225..275).contains(&trace.task_count()));
    assert!((50_000..60_000).contains(&trace.jobs[49].submitted));
}

#[test]
fn a_synth_job_is_refused_as_soon_as_its_tasks_are_known_to_be_too_many() {
    let kind = |count| format!(r#"{{"count": {count}, "time": {{"val": 900, "std": 100}}}}"#);
    let kinds = [10, 5_000_000, 1].map(kind).join(",");
    let file = format!(
        r#"{{"num_jobs": 1, "workloads": [{{"job_classes": [{{"tasks": [{kinds}]}}],
            "time_distribution": [{{"time": 1, "weight": 1}}]}}]}}"#
    );
    let cause = parse(file).err().unwrap();
    assert!(cause.contains("5000010 tasks are more than"), "{cause}");
}
