//! Who has used what, from the daily totals.

use std::sync::Arc;

use warpline_core::{ResourceTypes, Resources, is_within};
use warpline_engine::{DAY, DayTotals};
use warpline_wire::{Hours, Usage, UsageBy, UsageDay, UsageQuery, UsageRow};

use crate::{Caller, ErrorKind, Result, given, now};

impl Caller {
    /// Where listings are private, it has only the caller's own use.
    pub async fn usage(&self, query: &UsageQuery) -> Result<Usage> {
        let (now, by, since) = (now(), query.by.unwrap_or_default(), query.since.unwrap_or(0));
        if since > query.until.unwrap_or(now) {
            return Err(ErrorKind::Invalid.because("since: the period ends before it begins"));
        }
        let end = query.until.unwrap_or(u64::MAX).min(now + 1).div_ceil(DAY);
        let days = (since / DAY).min(end)..end;
        let users = [query.user.as_deref().and_then(given), self.only_user_shown()];
        let above = query.queue.as_deref().and_then(given);
        let group = move |user: &Arc<str>, queue: &Arc<str>| {
            let is_wanted = users.iter().flatten().all(|only| only == &**user)
                && above.as_ref().is_none_or(|above| is_within(queue, above));
            is_wanted.then(|| if by == UsageBy::User { user } else { queue }.clone())
        };
        let totals = Vec::from_iter(self.engine.accounts(days.clone(), group).await?);
        let (types, daily) = (self.types(), query.daily == Some(true));
        let rows = totals.chunk_by(|one, other| one.0.0 == other.0.0);
        let rows = rows.map(|days| row(&types, days, daily)).collect();
        Ok(Usage { since: days.start * DAY, until: now.min(days.end * DAY), by, rows })
    }
}

fn row(types: &ResourceTypes, days: &[((Arc<str>, u64), DayTotals)], daily: bool) -> UsageRow {
    let mut sum = DayTotals::default();
    days.iter().for_each(|(_, day)| sum.add(day));
    let each = days.iter().filter(|_| daily).map(|((_, day), totals)| UsageDay {
        start: day * DAY,
        resource_hours: hours(types, &totals.resource_millis),
    });
    UsageRow {
        name: days[0].0.0.to_string(),
        resource_hours: hours(types, &sum.resource_millis),
        containers: sum.containers,
        apps_started: sum.waits,
        mean_wait_ms: sum.total_wait / sum.waits.max(1),
        longest_wait_ms: sum.longest_wait,
        preempted_containers: sum.preempted_containers,
        preempted_hours: hours(types, &sum.preempted_millis),
        days: each.collect(),
    }
}

fn hours(types: &ResourceTypes, millis: &Resources) -> Hours {
    let of = |index| (types.name(index).to_owned(), millis.get(index) as f64 / 3_600_000.0);
    (0..types.count()).map(of).collect()
}
