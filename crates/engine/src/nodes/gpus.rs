//! Which GPUs each run was given.

use warpline_core::{ContainerId, VCORES};
use warpline_store::Batch;

use super::embedded::run_id;
use crate::Engine;
use crate::error::Result;
use crate::stored::{RUN_GPUS, container_key};

impl Engine {
    /// For a run on a NodeManager. It is in the store, since the next manager may be another member.
    pub async fn note_gpus(&self, container: ContainerId, gpus: &[u64]) -> Result<()> {
        let (ids, mut batch) = (Vec::from_iter(gpus.iter().map(u64::to_string)), Batch::new());
        batch.put(RUN_GPUS, container_key(container), ids.join(","));
        self.write(batch).await
    }

    /// Wherever it runs or ran. This reads the disk.
    pub fn gpus_of(&self, container: ContainerId) -> Result<Vec<String>> {
        if self.config().cluster.types.count() <= VCORES + 1 {
            return Ok(Vec::new());
        }
        // The embedded node chooses for itself, and its keepers cannot write to the store.
        let of_keeper = || std::fs::read(self.shared.logs.gpu_note(&run_id(container))).ok();
        let ids = self.shared.store.get(RUN_GPUS, container_key(container))?.or_else(of_keeper);
        let ids = ids.unwrap_or_default();
        Ok(String::from_utf8_lossy(&ids).split_terminator(',').map(String::from).collect())
    }
}
