//! `policy`, `[fair]` and `[capacity]`, and the same two tables in a queue. Both are checked whichever policy is in
//! force, so that changing the one word cannot uncover an error.

use warpline_capacity::{CapacityPreemption, CapacityQueue, CapacitySettings};
use warpline_core::{AppOrder, Millis, QueueSpec};
use warpline_fair::{FairQueue, FairSettings, NEVER};

use super::millis;
use crate::PolicyConfig;
use crate::document::values::{
    duration, expected, flag, fraction, interval, non_negative, number, one_of, or_unlimited, text,
    whole,
};
use crate::document::{Section, Value};

pub(super) fn read(top: &Section) -> PolicyConfig {
    let fair = PolicyConfig::Fair(fair(&top.section("fair", "fair")));
    let capacity = PolicyConfig::Capacity(capacity(&top.section("capacity", "capacity")));
    let policies = [&fair, &capacity, &PolicyConfig::Fifo].map(|policy| (policy.name(), policy));
    top.get("policy", one_of(&policies)).unwrap_or(&fair).clone()
}

fn fair(section: &Section) -> FairSettings {
    let mut fair = FairSettings::default();
    section.read(
        "order",
        &mut fair.default_order,
        one_of(&[("fair", AppOrder::Fair), ("drf", AppOrder::Dominant)]),
    );
    section.read("master_share", &mut fair.default_master_share, master_share);
    section.read("size_based_weight", &mut fair.size_based_weight, flag);
    section.read("share_by_user", &mut fair.share_by_user, flag);
    fair.half_life = section.get("half_life", millis(interval));
    section.read("min_share_timeout", &mut fair.min_share_timeout, timeout);
    section.read("fair_share_timeout", &mut fair.fair_share_timeout, timeout);
    section.read("fair_share_threshold", &mut fair.fair_share_threshold, fraction);
    section.read("preempt_masters", &mut fair.preempt_masters, flag);
    fair
}

fn capacity(section: &Section) -> CapacitySettings {
    let mut capacity = CapacitySettings::default();
    section.read("max_applications", &mut capacity.max_applications, or_unlimited(whole));
    section.read(
        "max_applications_per_queue",
        &mut capacity.max_applications_per_queue,
        or_unlimited(whole),
    );
    section.read("master_share", &mut capacity.default_master_share, master_share);
    section.read(
        "minimum_user_limit_percent",
        &mut capacity.minimum_user_limit_percent,
        percentage,
    );
    capacity.user_limit_factor = section.get("user_limit_factor", user_limit_factor);
    capacity.preemption =
        capacity_preemption(&section.section("preemption", "capacity.preemption"));
    capacity
}

fn capacity_preemption(section: &Section) -> CapacityPreemption {
    let mut preemption = CapacityPreemption::default();
    section.read("ignored_over_capacity", &mut preemption.ignored_over_capacity, non_negative);
    section.read(
        "natural_termination_factor",
        &mut preemption.natural_termination_factor,
        fraction,
    );
    section.read("balance_beyond_guarantees", &mut preemption.balance_beyond_guarantees, flag);
    section.read("balance_after", &mut preemption.balance_after, millis(duration));
    section.read(
        "queue_priority_after",
        &mut preemption.queue_priority_after,
        or_unlimited(millis(duration)),
    );
    section.read("within_queues", &mut preemption.within_queues, flag);
    section.read("within_queue_threshold", &mut preemption.within_queue_threshold, fraction);
    section.read(
        "within_queue_max_per_round",
        &mut preemption.within_queue_max_per_round,
        fraction,
    );
    section.read("priority_first", &mut preemption.priority_first, flag);
    preemption
}

pub(super) fn read_queue(queue_section: &Section, queue: &mut QueueSpec) {
    let section = queue_section.section("fair", "queue.fair");
    queue.extensions.insert(FairQueue {
        min_share_timeout: section.get("min_share_timeout", timeout),
        fair_share_timeout: section.get("fair_share_timeout", timeout),
        fair_share_threshold: section.get("fair_share_threshold", fraction),
        preempt_masters: section.get("preempt_masters", flag),
    });

    let section = queue_section.section("capacity", "queue.capacity");
    let mut capacity = CapacityQueue {
        minimum_user_limit_percent: section.get("minimum_user_limit_percent", percentage),
        user_limit_factor: section.get("user_limit_factor", user_limit_factor),
        user_weights: section.map("user_weights", non_negative),
        max_applications: section.get("max_applications", whole),
        ..CapacityQueue::default()
    };
    section.read("priority", &mut capacity.priority, whole);
    capacity.order_by_priority = section.get("order_by_priority", flag);
    section.read("size_based_weight", &mut capacity.size_based_weight, flag);
    capacity.label_master_shares = section.map("label_master_shares", master_share);
    capacity.preempt_within = section.get("preempt_within", flag);
    section.read("needs_guarantee", &mut capacity.needs_guarantee, flag);
    queue.extensions.insert(capacity);
}

/// The policies take a negative share for no limit.
pub(super) fn master_share(value: &Value) -> Result<f64, String> {
    or_unlimited(fraction)(value).map(|share| share.unwrap_or(-1.0))
}

fn timeout(value: &Value) -> Result<Millis, String> {
    or_unlimited(millis(duration))(value).map(|time| time.unwrap_or(NEVER))
}

fn user_limit_factor(value: &Value) -> Result<f64, String> {
    or_unlimited(non_negative)(value).map(|factor| factor.unwrap_or(-1.0))
}

/// From 0 to 100, with or without its sign.
fn percentage(value: &Value) -> Result<f64, String> {
    let percent = number(value).or_else(|_| number(&text(value)?.trim_end_matches('%').into()));
    percent
        .ok()
        .filter(|percent| (0.0..=100.0).contains(percent))
        .ok_or_else(|| expected("a number from 0 to 100", value))
}
