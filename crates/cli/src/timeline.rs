//! A plan's bookings, drawn over time.

use warpline_wire::{Amounts, Plan, Reservation};

use crate::output::{self, say};
use crate::when::Calendar;
use crate::words::{self, DAY, MINUTE};

/// With an id before it, the timeline fills 80 columns.
const COLUMNS: u64 = 48;
const COLUMNS_PER_MARK: usize = 12;
/// The seconds that a column may stand for.
const SCALES: [u64; 14] =
    [1, 5, 15, 30, 60, 150, 300, 900, 1800, 3600, 7200, 14_400, 43_200, 86_400];
const HEIGHTS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// How far ahead one must look to see each booking end, and the recurring ones come round.
pub(crate) fn reach(bookings: &[Reservation], now: u64) -> u64 {
    let each = bookings
        .iter()
        .map(|booking| booking.end.saturating_sub(now).max(booking.period_ms.unwrap_or(0)));
    each.max().filter(|&reach| reach > 0).unwrap_or(DAY)
}

pub(crate) struct Axis {
    pub(crate) start: u64,
    column: u64,
}

impl Axis {
    /// Columns begin at round times of the local clock.
    pub(crate) fn new(calendar: &Calendar, reach: u64) -> Self {
        let least = reach.min(1000 * DAY).div_ceil(COLUMNS);
        let mut scales = SCALES.into_iter().map(|seconds| seconds * 1000);
        let column = scales.find(|&scale| scale >= least).unwrap_or(least.next_multiple_of(DAY));
        let on_clock = calendar.now.saturating_add_signed(
            i64::from(calendar.zoned(calendar.now).offset().seconds()) * 1000,
        );
        Self { start: calendar.now - on_clock % column.min(DAY), column }
    }

    pub(crate) fn end(&self) -> u64 {
        self.start + COLUMNS * self.column
    }

    fn columns(&self) -> impl Iterator<Item = u64> {
        (0..COLUMNS).map(|column| self.start + column * self.column)
    }

    fn marks(&self, calendar: &Calendar) -> String {
        let format = match self.column {
            ..MINUTE => "%T",
            _ if self.column * COLUMNS <= 7 * DAY => "%a %H:%M",
            _ => "%a %d %b",
        };
        let mark = |moment| {
            format!(
                "|{:1$}",
                calendar.zoned(moment).strftime(format).to_string(),
                COLUMNS_PER_MARK - 1
            )
        };
        self.columns().step_by(COLUMNS_PER_MARK).map(mark).collect()
    }

    /// Each column is as high as the fullest that `parts` make the plan during it, in any type.
    fn bars<'a>(
        &self,
        parts: impl Iterator<Item = (u64, u64, &'a Amounts)> + Clone,
        period: Option<u64>,
        capacity: &Amounts,
    ) -> String {
        let top = HEIGHTS.len() as u64 - 1;
        let height = |amounts: &Amounts| {
            let each = amounts.iter().map(|(name, amount)| {
                (amount * top).div_ceil(capacity.get(name).map_or(1, |&whole| whole.max(1)))
            });
            each.max().unwrap_or(0).min(top) as usize
        };
        let bar = |from: u64| {
            let touches = |&(start, end, _): &(u64, u64, _)| {
                // Moved on to its first repeat that ends after the column begins.
                let shift = period
                    .zip(from.checked_sub(end))
                    .map_or(0, |(period, past)| (past / period + 1) * period);
                start + shift < from + self.column && end + shift > from
            };
            HEIGHTS[parts
                .clone()
                .filter(touches)
                .map(|(.., amounts)| height(amounts))
                .max()
                .unwrap_or(0)]
        };
        self.columns().map(bar).collect()
    }
}

pub(crate) fn draw(plan: &Plan, bookings: &[Reservation], axis: &Axis, calendar: &Calendar) {
    say!(
        "{} can book {}. A column is {}.",
        plan.queue,
        words::amounts(&plan.capacity),
        words::exact_duration(axis.column)
    );
    let all = plan.booked.iter().map(|part| (part.start, part.end, &part.resources));
    let mut rows = vec![
        [String::new(), axis.marks(calendar)],
        ["all bookings".into(), axis.bars(all, None, &plan.capacity)],
    ];
    let standing =
        bookings.iter().filter(|booking| booking.queue == plan.queue && booking.reason.is_none());
    rows.extend(standing.map(|booking| {
        let blocks = booking
            .blocks
            .iter()
            .map(|block| (block.booked.start, block.booked.end, &block.booked.resources));
        [
            booking.id.clone().unwrap_or_default(),
            axis.bars(blocks, booking.period_ms, &plan.capacity),
        ]
    }));
    output::table(&[], rows);
    say!();
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    #[test]
    fn a_timeline_starts_on_the_local_clock_and_draws_each_repeat() {
        let (hour, zone) = (60 * MINUTE, TimeZone::posix("IST-5:30").unwrap());
        let calendar = Calendar { now: 20_000 * DAY + 10 * MINUTE, zone };
        let axis = Axis::new(&calendar, 2 * DAY);
        assert_eq!(axis.marks(&calendar), "|Fri 05:00  |Fri 17:00  |Sat 05:00  |Sat 17:00  ");

        let [half, whole] = [4, 8].map(|vcores| Amounts::from([(words::VCORES.into(), vcores)]));
        let part = (axis.start + 2 * hour, axis.start + 3 * hour + 1, &half);
        let day = "··▄▄····················";
        assert_eq!(axis.bars([part].into_iter(), Some(DAY), &whole), day.repeat(2));
    }
}
