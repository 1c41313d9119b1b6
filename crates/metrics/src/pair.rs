//! The metrics of a member of a pair.

use crate::family::{Family, Kind};

#[derive(Clone, Debug, Default)]
pub struct PairFigures {
    pub member: String,
    pub is_active: bool,
    pub is_connected: bool,
    pub failovers: u64,
    /// Of each standby, by its id.
    pub ready: Vec<(String, bool)>,
    pub lag_bytes: Vec<(String, u64)>,
}

/// A single server's have no series.
pub(crate) fn families(pair: Option<&PairFigures>) -> [Family<'_>; 5] {
    let gauge = |name, help| Family::new(Kind::Gauge, name, help);
    let mut active = gauge("warpline_failover_active", "1 on the active member, 0 on a standby.");
    let mut connected =
        gauge("warpline_failover_connected", "1 while this member has a session with ZooKeeper.");
    let mut ready =
        gauge("warpline_failover_standby_ready", "1 for a standby that could take over now.");
    let mut lag = gauge("warpline_failover_lag_bytes", "How much of the log a standby lacks.");
    let help = "How often a member has taken over since the log was begun.";
    let mut failovers = Family::new(Kind::Counter, "warpline_failovers_total", help);
    if let Some(pair) = pair {
        active.add(&[("member", &pair.member)], u64::from(pair.is_active));
        connected.add(&[("member", &pair.member)], u64::from(pair.is_connected));
        pair.ready.iter().for_each(|(id, it)| ready.add(&[("standby", id)], u64::from(*it)));
        pair.lag_bytes.iter().for_each(|(id, bytes)| lag.add(&[("standby", id)], *bytes));
        failovers.add(&[], pair.failovers);
    }
    [active, connected, ready, lag, failovers]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reading;

    #[test]
    fn a_standby_publishes_only_what_is_its_own_and_the_manual_names_it() {
        let (ready, lag_bytes) = (vec![("rm2".into(), true)], vec![("rm2".into(), 7)]);
        let pair = PairFigures {
            member: "rm2".into(),
            failovers: 3,
            ready,
            lag_bytes,
            ..Default::default()
        };
        let mut standby = Reading::default();
        standby.pair = Some(pair);
        let text = standby.prometheus_text();
        let series: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
        assert!(series.contains(&"warpline_failover_lag_bytes{standby=\"rm2\"} 7"));
        assert!(series.contains(&"warpline_failovers_total 3") && series.len() == 7, "{text}");

        let names = families(None).map(|family| family.name);
        let manual = include_str!("../../../docs/metrics.md");
        assert!(names.iter().all(|name| manual.contains(&format!("`{name}`"))));
        let rules = include_str!("../../../monitoring/alerts.yml");
        let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        assert!(
            words
                .filter(|word| word.starts_with("warpline_failover"))
                .all(|word| names.contains(&word))
        );
    }
}
