//! What the manager reports of an application's end, and what it tells a node that does not listen.

use anyhow::{Context, Result, ensure};

use crate::conformance::Suite;
use crate::conformance::cluster::Cluster;
use crate::conformance::site::Setup;
use crate::conformance::yarn::Yarn;

const HEARTBEATS: usize = 10;

pub(super) fn outcomes(suite: &Suite) -> Result<()> {
    let cluster = Cluster::without_nodes(suite, Setup::fair())?;
    let mut yarn = Yarn::start(&cluster)?;
    // Hadoop's manager gives an order and takes the report that renews it in turns.
    let told: usize = yarn.ok(&format!("outcomes ignore {HEARTBEATS}"))?.trim().parse()?;
    ensure!(told >= HEARTBEATS / 2 - 1, "the node was told in {told} of {HEARTBEATS} heartbeats");

    for given in ["UNDEFINED", "SUCCEEDED", "FAILED", "KILLED", "ENDED"] {
        let printed = yarn.ok(&format!("outcomes finish {given}"))?;
        let (id, over_rpc) = printed.trim().split_once(' ').context("no status was printed")?;
        let over_rest = cluster.get(&format!("apps/{id}"))?["app"]["finalStatus"].take();
        ensure!(
            over_rpc == given && over_rest == given,
            "{given} became {over_rpc} and {over_rest}"
        );
    }
    Ok(())
}
