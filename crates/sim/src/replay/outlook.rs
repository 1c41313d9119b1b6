//! What waiting jobs are told of their start, to be held against what then happens.

use super::{Master, Replay};

/// In one replay. Each copies the scheduler.
const MAX_FORECASTS: usize = 300;

impl Replay<'_> {
    /// Notes the latest time that each holder is first given.
    pub(super) fn note_promises(&mut self) {
        for hold in self.scheduler.holds() {
            if let Some(master) = self.masters.get_mut(&hold.app) {
                master.promised = master.promised.or(hold.due);
            }
        }
    }

    /// Forecasts the start of every job that has had neither a container nor a forecast yet.
    ///
    /// That costs about as much as replaying the jobs that are there, so the next is made only once as many have arrived.
    pub(super) fn note_forecasts(&mut self) {
        if self.arrived < self.next_forecast {
            return;
        }
        let spacing = self.trace.jobs.len().div_ceil(MAX_FORECASTS);
        self.next_forecast = self.arrived + spacing.max(self.masters.len());
        let is_unforeseen =
            |master: &Master| !master.has_had_container && master.expected.is_none();
        if !self.masters.values().any(is_unforeseen) {
            return;
        }
        let copy = self.scheduler.copy().resume((self.setup.policy)());
        let forecast = copy.forecast(&mut self.bookings.rehearse(), None);
        for (&app, master) in self.masters.iter_mut().filter(|(_, master)| is_unforeseen(master)) {
            master.expected = forecast.start_of(app).ok().map(|start| self.now..start.at);
        }
    }
}
