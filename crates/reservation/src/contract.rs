//! A request once it has been checked, and rounded to the plan's step and the scheduler's sizes.

use warpline_core::{Millis, Resources, Span, moment};

use crate::terms::Terms;
use crate::{Interpreter, Interval, MAX_STAGES, Refused, Request, Stage};

/// Nothing is booked further ahead than this, bar the repeats of a recurring booking.
pub(crate) const HORIZON: Millis = 731 * 24 * 3_600_000;
const MAX_NAME_BYTES: usize = 64 << 10;

pub(crate) struct Contract {
    /// As it was asked, but for the window of a recurring request, which is moved on to its next occurrence.
    pub(crate) request: Request,
    pub(crate) window: Interval,
    /// The ways to satisfy it, the most wanted first.
    pub(crate) options: Vec<Work>,
}

/// Stages that must all be placed.
#[derive(Clone)]
pub(crate) struct Work {
    pub(crate) needs: Vec<Need>,
    pub(crate) interpreter: Interpreter,
}

#[derive(Clone)]
pub(crate) struct Need {
    pub(crate) stage: usize,
    pub(crate) container: Resources,
    /// One gang's containers together.
    pub(crate) gang: Resources,
    pub(crate) containers_per_gang: u64,
    pub(crate) gangs: u64,
    pub(crate) duration: Millis,
}

impl Work {
    pub(crate) fn is_ordered(&self) -> bool {
        matches!(self.interpreter, Interpreter::Order | Interpreter::OrderNoGap)
    }

    /// The time that it takes where room is no object.
    pub(crate) fn shortest(&self) -> Millis {
        let durations = self.needs.iter().map(|need| need.duration);
        if self.is_ordered() { durations.sum() } else { durations.max().unwrap_or(0) }
    }
}

impl Contract {
    pub(crate) fn new(mut request: Request, terms: &Terms, now: Millis) -> Result<Self, Refused> {
        check_outline(&request)?;
        if let Some(period) = request.period {
            check_period(&request, period, terms)?;
            let deadline = request.deadline;
            let end_of = |repeat| deadline.saturating_add(request.shift(deadline, repeat));
            let missed = request.first_repeat_after(now, end_of).unwrap_or(0);
            (request.arrival, request.deadline) = request.window_at(missed);
        }
        if request.deadline <= now {
            let cause = format!("{} is in the past", moment(request.deadline));
            return Err(Refused::invalid("deadline", cause));
        }
        if request.arrival > now + HORIZON {
            let cause = format!("{} is more than two years away", moment(request.arrival));
            return Err(Refused::invalid("arrival", cause));
        }

        let needs =
            request.stages.iter().enumerate().map(|(position, stage)| need(position, stage, terms));
        let (needs, interpreter) = (needs.collect::<Result<Vec<_>, _>>()?, request.interpreter);
        let options = match interpreter {
            Interpreter::Any => {
                needs.into_iter().map(|need| Work { needs: vec![need], interpreter }).collect()
            }
            _ => vec![Work { needs, interpreter }],
        };
        let step = terms.settings.step;
        let start = request.arrival.next_multiple_of(step).max(now / step * step);
        let end = request.deadline.min(now + HORIZON) / step * step;
        Ok(Self { request, window: start..end, options })
    }

    pub(crate) fn check_window(&self, step: Millis) -> Result<(), Refused> {
        let shortest = self.options.iter().map(Work::shortest).min().unwrap_or(0);
        let Interval { start, end } = self.window;
        if end.saturating_sub(start) >= shortest {
            return Ok(());
        }
        let cause = format!(
            "the request takes at least {}, but from {} it has only {}, counted in the plan's steps of {}; \
             the earliest deadline that could do is {}",
            Span(shortest).exact(),
            moment(start),
            Span(end.saturating_sub(start)).exact(),
            Span(step).exact(),
            moment(start + shortest),
        );
        Err(Refused::invalid("deadline", cause))
    }
}

fn check_outline(request: &Request) -> Result<(), Refused> {
    let stages = request.stages.len();
    if stages > MAX_STAGES {
        return Err(Refused::OverLimit(format!(
            "the request has {stages} stages; the limit is {MAX_STAGES}"
        )));
    }
    if request.name.len() > MAX_NAME_BYTES {
        return Err(Refused::OverLimit(
            "the reservation's name is longer than the limit of 64 KiB".into(),
        ));
    }
    if stages == 0 {
        return Err(Refused::invalid("request", "it has no stage, so there is nothing to book"));
    }
    if request.deadline <= request.arrival {
        let cause = format!(
            "{} is not after the arrival, {}",
            moment(request.deadline),
            moment(request.arrival)
        );
        return Err(Refused::invalid("deadline", cause));
    }
    Ok(())
}

fn check_period(request: &Request, period: Millis, terms: &Terms) -> Result<(), Refused> {
    let (step, longest) = (terms.settings.step, terms.settings.max_period);
    let window = request.deadline - request.arrival;
    let cause = if period == 0 || !period.is_multiple_of(step) {
        format!("is not a multiple of the plan's step, {}", Span(step).exact())
    } else if !longest.is_multiple_of(period) {
        format!(
            "does not divide the longest period, {} (max_period, max-periodicity)",
            Span(longest).exact()
        )
    } else if window > period {
        format!("is shorter than the {} from the arrival to the deadline", Span(window).exact())
    } else {
        return Ok(());
    };
    Err(Refused::invalid("period", format!("{} {cause}", Span(period).exact())))
}

fn need(position: usize, stage: &Stage, terms: &Terms) -> Result<Need, Refused> {
    let refuse = |field, cause: String| {
        Err(Refused::invalid(field, format!("in stage {}, {cause}", position + 1)))
    };
    let Stage { containers, gang, duration, .. } = *stage;
    if containers == 0 {
        return refuse("number of containers", "it must be at least 1".into());
    }
    if gang == 0 || !containers.is_multiple_of(gang) {
        return refuse(
            "concurrency",
            format!("{containers} containers do not split into gangs of {gang}"),
        );
    }
    if !(1..=HORIZON).contains(&duration) {
        return refuse("duration", "it must be above zero and at most two years".into());
    }
    let mut container = terms.rounded(&stage.size);
    if let Some(index) = container.first_above(&terms.largest_container()) {
        let [asked, most] = [&container, &terms.largest_container()]
            .map(|size| terms.types.describe_amount(index, size.get(index)));
        return refuse(
            "container size",
            format!("{asked} is more than a container may have, {most}"),
        );
    }
    if terms.memory_only {
        container = Resources::new(container.memory(), 0);
    }
    if stage.size.is_zero() || container.is_zero() {
        return refuse("container size", "it is zero".into());
    }
    if container.times(containers.into()).iter().any(|(_, total)| total > Resources::LARGEST) {
        return refuse(
            "number of containers",
            format!("{containers} are more than any cluster has"),
        );
    }
    Ok(Need {
        stage: position,
        gang: container.times(gang.into()),
        container,
        containers_per_gang: gang.into(),
        gangs: (containers / gang).into(),
        duration: duration.next_multiple_of(terms.settings.step),
    })
}
