//! SYNTH files, which describe a workload by distributions; its jobs are drawn here.

mod distribution;

use fastrand::Rng;

use super::builder::{Builder, millis, task_count};
use super::{Job, Place, Tasks, sls};
use crate::cluster::Cluster;
use crate::input::{Fault, Object};
use crate::size::Size;
use distribution::{Distribution, Weighted};

/// Hadoop's generator raises smaller tasks to this.
const LEAST_MEMORY_MB: u64 = 1024;
/// A task whose time is drawn for it alone is kept in memory.
const MAX_DRAWN_TASKS: usize = 10_000_000;

struct Workload {
    queue: Option<String>,
    classes: Weighted<Class>,
    /// The start and end of each period in which jobs arrive, in seconds.
    periods: Weighted<(f64, f64)>,
}

struct Class {
    name: String,
    user: Option<String>,
    is_stream: bool,
    /// Its tasks start together and last equally long, and it has no master.
    is_rigid: bool,
    /// The time limit of each task, as a multiple of what the longest takes.
    limit_factor: Option<Distribution>,
    seconds: Distribution,
    reservation_chance: Distribution,
    deadline_factor: Distribution,
    kinds: Vec<TaskKind>,
}

struct TaskKind {
    name: String,
    count: Distribution,
    millis: Distribution,
    memory_mb: Distribution,
    vcores: Distribution,
}

pub(super) fn read(line: u64, file: Object<'_>, out: &mut Builder) -> Result<(), Fault> {
    let workloads = Weighted::read(file, "workloads", "workload_weight", workload)?;
    let jobs = file.required("num_jobs")?;
    out.expect_jobs(jobs)?;
    if let Some(nodes) = file.whole("num_nodes")? {
        out.cluster = Some(Cluster::without_sizes(nodes, file.positive("nodes_per_rack")?)?);
    }
    out.assume(
        "Jobs are drawn from the file's distributions (--seed). As in Hadoop's simulator, a task's \
         time is in milliseconds, and other times are in seconds.",
    );
    let seed = file.real("rand_seed")?.unwrap_or(0.0) as i64 as u64;
    let mut rng = Rng::with_seed(seed ^ out.model.seed.rotate_left(32));
    let mut drawn = 0;
    for number in 0..jobs {
        let workload = workloads.pick(&mut rng);
        let class = workload.classes.pick(&mut rng);
        let &(from, until) = workload.periods.pick(&mut rng);
        let job = Job {
            name: format!("{}_{number}", class.name),
            queue: workload.queue.clone(),
            submitted: millis(from + rng.f64() * (until - from)),
            line,
            ..draw_job(class, drawn, &mut rng, out).map_err(Fault::Fatal)?
        };
        drawn += job.tasks.len();
        match out.push(job) {
            Err(Fault::Empty(_)) => out.assume("A job for which no tasks are drawn is not run."),
            Err(Fault::Bad(cause) | Fault::Fatal(cause)) => return Err(Fault::Fatal(cause)),
            Ok(()) => {}
        }
    }
    Ok(())
}

/// `drawn` is the number of tasks that earlier jobs keep in memory.
fn draw_job(class: &Class, drawn: usize, rng: &mut Rng, out: &mut Builder) -> Result<Job, String> {
    let seconds = class.seconds.draw(rng);
    let books = rng.f64() < class.reservation_chance.draw(rng);
    let deadline = millis(seconds * class.deadline_factor.draw(rng));
    let (mut tasks, mut in_job) = (Vec::new(), 0);
    for kind in &class.kinds {
        let count = task_count(kind.count.draw_whole(rng))?;
        in_job = task_count(u64::from(in_job) + u64::from(count))?;
        let are_alike = class.is_stream || class.is_rigid || kind.millis.is_constant();
        if drawn + tasks.len() + if are_alike { 1 } else { count as usize } > MAX_DRAWN_TASKS {
            return Err(format!("at most {MAX_DRAWN_TASKS} tasks can be drawn"));
        }
        let memory_mb = kind.memory_mb.draw_whole(rng).max(LEAST_MEMORY_MB);
        let size = out.size(Size::new(memory_mb, kind.vcores.draw_whole(rng).max(1)))?;
        let place = if kind.name == "map" { out.model_input() } else { Place::Anywhere };
        let stage = u32::from(kind.name == "reduce");
        let alike = |count, duration| Tasks {
            stage,
            place: place.clone(),
            ..Tasks::new(size.clone(), count, duration)
        };
        if class.is_stream {
            out.assume(sls::STREAMS);
            tasks.push(alike(count, millis(seconds)));
        } else if are_alike {
            tasks.push(alike(count, kind.millis.draw_whole(rng)));
        } else {
            tasks.extend((0..count).map(|_| alike(1, kind.millis.draw_whole(rng))));
        }
    }
    let longest = tasks.iter().map(|tasks| tasks.duration).max().unwrap_or(0);
    let limit = |factor: &Distribution| (longest as f64 * factor.draw(rng).max(1.0)).ceil() as u64;
    Ok(Job {
        user: class.user.clone(),
        master: if class.is_rigid { None } else { out.model_master()? },
        gang: class.is_rigid && tasks.iter().any(|tasks| tasks.count > 1),
        time_limit: class.limit_factor.as_ref().map(limit),
        deadline: books.then_some(deadline),
        tasks,
        ..Job::default()
    })
}

fn workload(object: Object<'_>) -> Result<Workload, String> {
    let marks = object.objects("time_distribution")?;
    let mut periods = Vec::new();
    for (index, mark) in marks.iter().enumerate() {
        let time = |mark: &Object| {
            mark.real("time")?.ok_or("time_distribution: time is missing".to_owned())
        };
        let from = time(mark)?;
        let until = marks.get(index + 1).map_or(Ok(from), time)?;
        if from < 0.0 || until < from {
            return Err("time_distribution: times must rise from 0 or later".into());
        }
        periods.push((mark.real("weight")?.unwrap_or(0.0), (from, until)));
    }
    Ok(Workload {
        queue: object.text("queue_name"),
        classes: Weighted::read(object, "job_classes", "class_weight", class)?,
        periods: Weighted::new("time_distribution", periods)?,
    })
}

fn class(object: Object<'_>) -> Result<Class, String> {
    let name = object.text("class_name").unwrap_or_else(|| "job".into());
    let user = object.text("user_name");
    let is_a = |name: &str| object.text("type").is_some_and(|kind| kind.eq_ignore_ascii_case(name));
    let (is_stream, is_rigid) = (is_a("stream"), is_a("rigid"));
    let limit_factor = Distribution::read(object, "limit_factor")?;
    if object.has("tasks") {
        let field = |key| Distribution::read(object, key).map(Option::unwrap_or_default);
        return Ok(Class {
            name,
            user,
            is_stream,
            is_rigid,
            limit_factor,
            seconds: field("duration")?,
            reservation_chance: field("reservation")?,
            deadline_factor: field("deadline_factor")?,
            kinds: object.objects("tasks")?.into_iter().map(task_kind).collect::<Result<_, _>>()?,
        });
    }
    if !object.has("mtasks_avg") {
        return Err(format!("the class {name} has neither tasks nor mtasks_avg"));
    }
    // The older form spells each distribution as two keys, and knows only maps and reduces.
    let field = |stem: &str| Distribution::read_pair(object, stem);
    let kind = |name: &str| -> Result<TaskKind, String> {
        Ok(TaskKind {
            name: name.to_owned(),
            count: field(&format!("{}tasks", &name[..1]))?,
            millis: field(&format!("{}time", &name[..1]))?,
            memory_mb: field(&format!("{name}_max_memory"))?,
            vcores: field(&format!("{name}_max_vcores"))?,
        })
    };
    Ok(Class {
        name,
        user,
        is_stream,
        is_rigid,
        limit_factor,
        seconds: field("dur")?,
        reservation_chance: Distribution::read(object, "chance_of_reservation")?
            .unwrap_or_default(),
        deadline_factor: field("deadline_factor")?,
        kinds: vec![kind("map")?, kind("reduce")?],
    })
}

fn task_kind(object: Object<'_>) -> Result<TaskKind, String> {
    let field = |key| Distribution::read(object, key);
    let required = |key| field(key)?.ok_or_else(|| format!("a task's {key} is missing"));
    Ok(TaskKind {
        name: object.text("type").unwrap_or_default().to_lowercase(),
        count: required("count")?,
        millis: required("time")?,
        memory_mb: field("max_memory")?.unwrap_or_default(),
        vcores: field("max_vcores")?.unwrap_or_default(),
    })
}
