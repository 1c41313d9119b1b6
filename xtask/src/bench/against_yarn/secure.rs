//! What Kerberos costs: the standard load without it, and under the lowest and the highest protection.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::manager::Manager;
use super::set_up::SetUp;
use super::{Args, Part, STANDARD, Table, Window};
use crate::conformance::tools::Tools;
use crate::realm::Realm;

pub(super) fn measure(
    args: &Args,
    set_ups: &[SetUp],
    tools: &Tools,
    warpline: &Path,
) -> Result<Table> {
    let realm = Realm::start()?;
    let mut table = Table::new(
        "the standard load from the Rust driver, by hadoop.rpc.protection. Medians and ranges of the windows",
    );
    for &set_up in set_ups {
        let mut simple = None;
        for protection in [None, Some("authentication"), Some("privacy")] {
            let mode = protection.unwrap_or("simple");
            eprintln!("Measuring {set_up}, {mode}");
            // Hadoop gives an unmanaged master its token only if somebody acts for its owner.
            let setup = set_up
                .configuration()
                .set_core("hadoop.proxyuser.yarn.users", "*")
                .set_core("hadoop.proxyuser.yarn.hosts", "*");
            let setup =
                protection.into_iter().fold(setup, |setup, level| realm.secure(setup, level));
            let mut manager = Manager::start_with(set_up, setup, tools, warpline)?;
            manager.ports.logins =
                protection.map(|_| ["nm/localhost", "rm/localhost"].map(|it| realm.login(it)));
            let run = args.run(
                &mut manager,
                Part::Rust,
                STANDARD,
                if set_up.is_hadoop() { 7 } else { 2 },
            );
            let run = run.with_context(|| format!("{set_up}: {}", manager.last_words()))?;
            let rate = run.median(Window::rate_per_cpu).context("no window")?;
            table.push(json!({
                "manager": set_up.to_string(),
                "mode": mode,
                "containers_a_second": run.median(Window::rate),
                "per_cpu_second": rate,
                "range_per_cpu": run.range(Window::rate_per_cpu),
                "against_simple": rate / *simple.get_or_insert(rate),
            }));
        }
    }
    Ok(table)
}
