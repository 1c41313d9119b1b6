//! Reading the plans.

use std::sync::Arc;

use warpline_core::{Millis, Resources};

use super::Reservations;
use crate::terms::{Booker, Right, Terms};
use crate::{Interval, Refused, Reservation, ReservationId, Timeline};

/// Which bookings to list. The default is all of them, in every plan.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub queue: Option<String>,
    pub id: Option<ReservationId>,
    pub user: Option<String>,
    pub name: Option<String>,
    /// Those with an occurrence that overlaps this. For one moment, give `time..time + 1`.
    pub during: Option<Interval>,
}

impl Filter {
    /// Sets `during` from YARN's start and end times, where both count and a negative one means no bound.
    pub fn set_yarn_times(&mut self, start: i64, end: i64) -> Result<(), Refused> {
        let start = u64::try_from(start).unwrap_or(0);
        let end = u64::try_from(end).map_or(Millis::MAX, |end| end + 1);
        if end <= start {
            return Err(Refused::invalid("end time", "it is before the start time"));
        }
        self.during = Some(start..end);
        Ok(())
    }

    fn matches(&self, booking: &Reservation) -> bool {
        let overlaps = |during: &Interval| {
            booking.occurrence(during.start).is_some_and(|next| next.start < during.end)
        };
        self.id.is_none_or(|id| id == booking.id)
            && self.user.as_ref().is_none_or(|user| *user == booking.user)
            && self.name.as_ref().is_none_or(|name| *name == booking.request.name)
            && self.during.as_ref().is_none_or(overlaps)
    }
}

#[derive(Clone, Debug)]
pub struct PlanView {
    pub queue: Arc<str>,
    pub capacity: Resources,
    pub step: Millis,
    /// What everybody together has booked, within the range that was asked for.
    pub booked: Timeline,
}

impl Reservations {
    /// The bookings that the caller may update or delete.
    pub fn changeable(&self, by: Booker<'_>) -> impl Iterator<Item = ReservationId> {
        let all = self.plans.values().flat_map(|plan| plan.bookings()).map(|booking| booking.id);
        all.filter(move |&id| self.owned(id, by, "change").is_ok())
    }

    /// The bookings that the caller may see, dropped ones too, in order of their first start. Everybody sees their own.
    pub fn list<'a>(
        &self,
        by: impl Into<Booker<'a>>,
        filter: &Filter,
    ) -> Result<Vec<Arc<Reservation>>, Refused> {
        let only = filter.queue.as_deref().map(|name| self.resolve(name)).transpose()?;
        let (by, mut found) = (by.into(), Vec::new());
        for (queue, plan) in
            self.plans.iter().filter(|(queue, _)| only.is_none_or(|only| only.queue == **queue))
        {
            let sees_all =
                self.terms.get(queue).map_or(by.is_admin, |terms| terms.allows(by, Right::List));
            for booking in plan.bookings().filter(|booking| filter.matches(booking)) {
                if sees_all || booking.user == by.user.name {
                    found.push(booking.clone());
                } else if filter.id.is_some() {
                    return Err(by.denied(format!("see {}", booking.id)));
                }
            }
        }
        found.sort_by_key(|booking| (booking.allocation.span().start, booking.id));
        Ok(found)
    }

    /// As [`list`](Self::list) without the dropped ones, for YARN's listings, which have no word for those.
    pub fn list_standing<'a>(
        &self,
        by: impl Into<Booker<'a>>,
        filter: &Filter,
    ) -> Result<Vec<Arc<Reservation>>, Refused> {
        let mut found = self.list(by, filter)?;
        found.retain(|booking| booking.dropped.is_none());
        Ok(found)
    }

    /// The size and load of one plan, or of all.
    pub fn plans(&self, queue: Option<&str>, range: Interval) -> Result<Vec<PlanView>, Refused> {
        let view = |terms: &Terms| {
            let plan = &self.plans[&terms.queue];
            let booked = plan.booked(range.clone()).ok_or_else(|| {
                Refused::OverLimit(format!(
                    "{} has too many occurrences to show; ask for less time",
                    terms.queue
                ))
            })?;
            Ok(PlanView {
                queue: terms.queue.clone(),
                capacity: plan.capacity.clone(),
                step: terms.settings.step,
                booked,
            })
        };
        match queue {
            Some(name) => Ok(vec![view(self.resolve(name)?)?]),
            None => self.terms.values().map(view).collect(),
        }
    }

    /// Whether the queue of this full name is reservable.
    pub fn is_reservable(&self, queue: &str) -> bool {
        self.terms.contains_key(queue)
    }
}
