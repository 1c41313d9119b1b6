//! The memory and devices that processes really hold.
//!
//! The scheduler gives a run's room away the moment it is killed, but its processes may take the
//! whole grace period to go. The next run waits here until they have.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Capacity, DevicePool, RunSpec};

/// What one run holds.
#[derive(Debug, Default)]
pub(super) struct Claim {
    memory_mb: u64,
    devices: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Shortage {
    /// Other runs hold it.
    ForNow,
    /// The node does not have it.
    ForGood(String),
}

#[derive(Default)]
pub(super) struct Holdings {
    pub(super) room: Capacity,
    memory_mb: u64,
    /// Resource name and device id.
    devices: BTreeSet<(String, String)>,
}

impl Holdings {
    pub(super) fn claim(&mut self, spec: &RunSpec) -> Result<Claim, Shortage> {
        // A run that was granted before the node shrank may be too large for it; it runs alone.
        if self.memory_mb > 0 && self.memory_mb.saturating_add(spec.memory_mb) > self.room.memory_mb
        {
            return Err(Shortage::ForNow);
        }
        let mut claim = Claim { memory_mb: spec.memory_mb, ..Claim::default() };
        for pool in &self.room.devices {
            let wanted = spec.devices.get(&pool.resource).copied().unwrap_or(0);
            claim.devices.insert(pool.resource.clone(), self.pick(pool, wanted)?);
        }
        self.memory_mb += claim.memory_mb;
        self.devices.extend(claim.pairs());
        Ok(claim)
    }

    fn pick(&self, pool: &DevicePool, wanted: u64) -> Result<Vec<String>, Shortage> {
        let DevicePool { resource, ids, .. } = pool;
        if wanted > ids.len() as u64 {
            let listed = ids.len();
            return Err(Shortage::ForGood(format!(
                "it needs {wanted} {resource} and the node lists {listed}"
            )));
        }
        let free = ids.iter().filter(|&id| !self.devices.contains(&(resource.clone(), id.clone())));
        let picked: Vec<String> = free.take(wanted as usize).cloned().collect();
        if picked.len() as u64 == wanted { Ok(picked) } else { Err(Shortage::ForNow) }
    }

    /// Takes the devices that a process, which another supervisor started, has in its variables.
    pub(super) fn claim_as_found(&mut self, variable: impl Fn(&str) -> Option<String>) -> Claim {
        let mut claim = Claim::default();
        for pool in &self.room.devices {
            let list = variable(&pool.variable).unwrap_or_default();
            let is_free =
                |id: &&str| self.devices.insert((pool.resource.clone(), (*id).to_owned()));
            let ids = list.split(',').filter(is_free).map(String::from).collect();
            claim.devices.insert(pool.resource.clone(), ids);
        }
        claim
    }

    pub(super) fn release(&mut self, claim: &Claim) {
        self.memory_mb -= claim.memory_mb;
        for pair in claim.pairs() {
            self.devices.remove(&pair);
        }
    }

    /// A variable is set even when it is empty, so that a run that asked for no GPU sees none.
    pub(super) fn variables(&self, claim: &Claim) -> BTreeMap<String, String> {
        let mut lists = BTreeMap::<String, Vec<String>>::new();
        for pool in &self.room.devices {
            let ids = claim.devices.get(&pool.resource).into_iter().flatten().cloned();
            lists.entry(pool.variable.clone()).or_default().extend(ids);
        }
        lists.into_iter().map(|(variable, ids)| (variable, ids.join(","))).collect()
    }
}

impl Claim {
    fn pairs(&self) -> impl Iterator<Item = (String, String)> {
        self.devices
            .iter()
            .flat_map(|(resource, ids)| ids.iter().map(|id| (resource.clone(), id.clone())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RunId;

    fn holdings() -> Holdings {
        let ids = ["0", "1", "2"].map(String::from).into();
        let devices = vec![DevicePool { resource: "gpu".into(), variable: "GPUS".into(), ids }];
        Holdings { room: Capacity { memory_mb: 100, devices }, ..Holdings::default() }
    }

    fn spec(memory_mb: u64, gpus: u64) -> RunSpec {
        let mut spec = RunSpec::new(RunId { app: "a".into(), name: "r".into() }, vec![], memory_mb);
        spec.devices = [("gpu".into(), gpus), ("licence".into(), 9)].into();
        spec
    }

    #[test]
    fn no_device_is_held_twice() {
        let mut holdings = holdings();
        let claims = [2, 0, 1].map(|gpus| holdings.claim(&spec(1, gpus)).unwrap());
        assert_eq!(
            claims.each_ref().map(|claim| holdings.variables(claim)["GPUS"].clone()),
            ["0,1", "", "2"]
        );
        assert_eq!(holdings.claim(&spec(1, 1)).unwrap_err(), Shortage::ForNow);
        holdings.release(&claims[2]);
        let next = holdings.claim(&spec(1, 1)).unwrap();
        assert_eq!(holdings.variables(&next)["GPUS"], "2");
    }

    #[test]
    fn nothing_waits_for_what_will_never_be_free() {
        let mut holdings = holdings();
        let refusal = Shortage::ForGood("it needs 4 gpu and the node lists 3".into());
        assert_eq!(holdings.claim(&spec(1, 4)).unwrap_err(), refusal);
        let small = holdings.claim(&spec(1, 0)).unwrap();
        assert_eq!(holdings.claim(&spec(200, 0)).unwrap_err(), Shortage::ForNow);
        holdings.release(&small);
        assert_eq!(holdings.claim(&spec(200, 0)).unwrap().memory_mb, 200);
    }
}
