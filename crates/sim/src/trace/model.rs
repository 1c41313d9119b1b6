//! What is assumed where a trace is silent.

use crate::size::Size;

/// The figures that stand in for those a trace format lacks. The report states the ones it used.
#[derive(Clone, Debug)]
pub struct Model {
    /// The size of a task.
    pub task_size: Size,
    /// The size of an application master; with none, jobs run without one.
    pub master_size: Option<Size>,
    /// How much input one map task reads, in MiB.
    pub block_mb: u64,
    /// How much data one reduce task shuffles and writes, in MiB.
    pub reduce_mb: u64,
    /// How fast a task works through its data, in MiB a second.
    pub task_mb_per_second: f64,
    /// What a task spends on starting, in milliseconds.
    pub task_startup: u64,
    /// By what fraction a modelled task's duration may differ from the mean, either way.
    pub task_spread: f32,
    /// How many nodes hold a copy of each map task's input; 0 makes tasks indifferent to place.
    pub replicas: u8,
    /// How many users take turns to submit the jobs that name none.
    pub users: u32,
    /// Seeds everything that is drawn at random.
    pub seed: u64,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            task_size: Size::new(1024, 1),
            master_size: Some(Size::new(1024, 1)),
            block_mb: 128,
            reduce_mb: 1024,
            task_mb_per_second: 4.0,
            task_startup: 2000,
            task_spread: 0.25,
            replicas: 3,
            users: 10,
            seed: 0,
        }
    }
}

impl Model {
    pub(super) fn check(&self) -> Result<(), String> {
        self.task_size.check().map_err(|cause| format!("the task size: {cause}"))?;
        if self.block_mb == 0 || self.reduce_mb == 0 || self.users == 0 {
            Err("the block size, the reduce size and the number of users must be above 0".into())
        } else if !(self.task_mb_per_second.is_finite() && self.task_mb_per_second > 0.0) {
            Err("the task rate must be above 0".into())
        } else if !(0.0..=1.0).contains(&self.task_spread) {
            Err("the task spread must be between 0 and 1".into())
        } else {
            Ok(())
        }
    }
}
