//! `[reservations]` and `[queues.NAME.reservations]`.

use warpline_reservation::{Agent, OnExpiry, PlanSettings, Prefer, Sharing};

use super::access::acl;
use super::millis;
use crate::document::Section;
use crate::document::values::{duration, fraction, interval, one_of, positive};

/// `plan`, with what the section sets.
pub(super) fn read(section: &Section, mut plan: PlanSettings) -> PlanSettings {
    section.read("step", &mut plan.step, millis(interval));
    section.read("max_period", &mut plan.max_period, millis(interval));
    section.read(
        "agent",
        &mut plan.agent,
        one_of(&[("aligned", Agent::Aligned), ("greedy", Agent::Greedy)]),
    );
    section.read(
        "prefer",
        &mut plan.prefer,
        one_of(&[("early", Prefer::Early), ("late", Prefer::Late)]),
    );
    section.read("smoothness", &mut plan.smoothness, positive);
    let sharing = [
        ("capacity-over-time", Sharing::CapacityOverTime),
        ("no-over-commit", Sharing::NoOverCommit),
    ];
    section.read("sharing", &mut plan.sharing, one_of(&sharing));
    section.read("user_max", &mut plan.user_max, fraction);
    section.read("user_average", &mut plan.user_average, fraction);
    section.read("average_window", &mut plan.average_window, millis(interval));
    section.read("enforcement_window", &mut plan.enforcement_window, millis(duration));
    section.read("kill_after", &mut plan.kill_after, millis(duration));
    section.read(
        "on_expiry",
        &mut plan.on_expiry,
        one_of(&[("move", OnExpiry::Move), ("kill", OnExpiry::Kill)]),
    );
    plan.submit_acl = section.get("submit", acl).or(plan.submit_acl);
    plan.list_acl = section.get("list", acl).or(plan.list_acl);
    plan.admin_acl = section.get("administer", acl).or(plan.admin_acl);
    plan
}
