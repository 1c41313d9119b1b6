//! Start times for what waits. They are worked out off the scheduler's thread, and only while somebody asks.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use warpline_core::{
    AppId, AppSpec, AppState, AppView, CopyDraft, Forecast, Rejected, Scheduler, StateCopy,
};
use warpline_metrics::Timing;
use warpline_reservation::Reservations;

use crate::Engine;
use crate::commands::{Origin, unblock};
use crate::error::Result;
use crate::parts::Made;
use crate::snapshot::{ITEMS_BETWEEN_CLOCK_READINGS, SLICE};
use crate::state::State;

/// After each the next waits so many times as long as it took, which caps them at a twentieth of a core.
const REST: u32 = 19;
/// Masters' asks and containers change without a record, so one that is older than this is renewed.
const FRESH: Duration = Duration::from_secs(2);
/// Until then it stands in for the next. A page waits for none, and shows that which its last refresh began.
const RECENT: Duration = Duration::from_secs(10);

impl Made {
    fn rest_until(&self) -> Instant {
        self.at + self.cost * REST
    }
}

/// What would become of a submission.
pub struct Preview {
    /// As it would be once the scheduler has seen it.
    pub app: AppView,
    /// The node of each container that it would get at once.
    pub nodes: Vec<String>,
}

/// For those who ask about a wait.
pub const FORECAST_PATIENCE: Duration = Duration::from_secs(2);
/// For those who ask about something else, and are told of the wait as well.
pub const BRIEF_PATIENCE: Duration = Duration::from_millis(50);

impl Engine {
    /// A forecast of the cluster as it is if one can be had within `patience`, and else a recent or an empty one.
    pub async fn forecast(&self, patience: Duration) -> Arc<Forecast> {
        let forecasts = &self.shared.forecasts;
        let (asked, batch) = (Instant::now(), self.shared.released.load(Ordering::Acquire));
        let is_current = |made: &Made| made.batch >= batch && made.at + FRESH > asked;
        // One that was under way may be too old by a batch, so there can be two to wait for.
        for _ in 0..2 {
            let latest = forecasts.latest.load_full();
            if latest.as_deref().is_some_and(is_current) {
                break;
            }
            if let Ok(renewal) = Arc::clone(&forecasts.renewal).try_lock_owned() {
                let engine = self.clone();
                tokio::spawn(async move { drop((engine.renew_forecast().await, renewal)) });
            }
            let deadline = asked + patience;
            if latest.is_some_and(|made| made.rest_until().max(asked) + made.cost > deadline)
                || tokio::time::timeout_at(deadline.into(), forecasts.renewal.lock()).await.is_err()
            {
                break;
            }
        }
        let is_recent = |made: &Arc<Made>| made.rest_until() + made.cost * 2 + RECENT > asked;
        forecasts
            .latest
            .load_full()
            .filter(is_recent)
            .map_or_else(Arc::default, |made| made.forecast.clone())
    }

    /// Gives an application that waits its expected start.
    pub async fn foresee(&self, app: &mut AppView, patience: Duration) {
        if app.wait.is_some() {
            self.forecast(patience).await.annotate(app);
        }
    }

    /// Gives those that have yet to start their expected start, for one of YARN's listings.
    pub async fn foresee_all(&self, apps: &mut [AppView]) {
        if apps.iter().any(|app| app.record.state == AppState::Accepted && app.wait.is_some()) {
            let forecast = self.forecast(BRIEF_PATIENCE).await;
            apps.iter_mut().for_each(|app| forecast.annotate(app));
        }
    }

    async fn renew_forecast(&self) -> Result<()> {
        let forecasts = &self.shared.forecasts;
        if let Some(made) = forecasts.latest.load_full() {
            tokio::time::sleep_until(made.rest_until().into()).await;
        }
        let batch = self.shared.released.load(Ordering::Acquire);
        let foresee =
            |copy: Scheduler, mut plans: Reservations| Ok(copy.forecast(&mut plans, None));
        let (forecast, cost) = self.rehearse(foresee).await?;
        let made = Made { forecast: Arc::new(forecast), at: Instant::now(), cost, batch };
        forecasts.latest.store(Some(Arc::new(made)));
        Ok(())
    }

    /// Where and when an application would start. Nothing is submitted.
    pub async fn preview(&self, mut spec: AppSpec) -> Result<Preview> {
        self.find_placed_user(&mut spec).await;
        let job = spec.clone();
        let endings =
            self.shared.call(Origin::Client, move |it| it.past_dependencies(&job)).await?;
        // No client can have been given this number.
        let id = AppId::new(self.shared.cluster_timestamp, u32::MAX);
        let try_out = move |mut copy: Scheduler, mut plans: Reservations| {
            let now = copy.cluster_view(0).now;
            if let Some(named) = spec.reservation.as_deref() {
                let booking = named.parse()?;
                let leave = plans.admit(now, booking, &spec.user, spec.queue.as_deref())?;
                leave
                    .instructions
                    .into_iter()
                    .for_each(|instruction| instruction.apply(&mut copy, now));
                (spec.queue, spec.reservation) =
                    (Some(leave.queue.to_string()), Some(booking.to_string()));
            }
            copy.submit(now, id, spec)?;
            endings.into_iter().for_each(|ending| copy.ended_earlier(now, ending));
            while copy.schedule(now, usize::MAX) {}
            let nodes =
                copy.containers(id).iter().map(|view| view.container.node.id.clone()).collect();
            let mut app = copy.app_view(now, id).ok_or_else(|| {
                Rejected::invalid(
                    "after",
                    "it would never start, since one of them has not succeeded",
                )
            })?;
            copy.forecast(&mut plans, Some(id)).annotate(&mut app);
            Ok(Preview { app, nodes })
        };
        Ok(self.rehearse(try_out).await?.0)
    }

    /// Runs `work` on copies of the scheduler and the plans. Also returns the processor time of it all.
    pub(crate) async fn rehearse<T: Send + 'static>(
        &self,
        work: impl FnOnce(Scheduler, Reservations) -> Result<T> + Send + 'static,
    ) -> Result<(T, Duration)> {
        let _turn = self.shared.forecasts.turn.lock().await;
        let plans = self.read_plans(|plans, _| Ok(plans.rehearse())).await?;
        let (mut draft, mut held) = (None, Duration::ZERO);
        let (copy, config) = loop {
            let slice = move |state: &mut State| {
                Ok((state.copy_slice(draft), state.shared.config.load_full()))
            };
            let ((progress, took), config) = self.shared.call(Origin::Client, slice).await?;
            held += took;
            match progress {
                Progress::Whole(copy) => break (copy, config),
                Progress::Partial(rest) => draft = Some(rest),
            }
        };
        unblock(&self.shared, move |shared| {
            let started = Instant::now();
            let outcome = work(copy.resume((shared.compose)(&config)), plans)?;
            Ok((outcome, held + started.elapsed()))
        })
        .await
    }
}

enum Progress {
    Partial(Box<CopyDraft>),
    Whole(Box<StateCopy>),
}

impl State {
    /// Works on a copy for half as long as one turn works on a snapshot: an entry here costs more, and a slice overruns.
    fn copy_slice(&mut self, draft: Option<Box<CopyDraft>>) -> (Progress, Duration) {
        let started = Instant::now();
        let mut draft = draft.unwrap_or_else(|| Box::new(self.scheduler.begin_copy()));
        let progress = loop {
            // The end takes the small tables too, so it needs a slice of its own.
            let is_whole = self.scheduler.extend_copy(&mut draft, ITEMS_BETWEEN_CLOCK_READINGS);
            if is_whole && started.elapsed() < SLICE / 8 || draft.is_overdue() {
                break Progress::Whole(Box::new(self.scheduler.finish_copy(self.now, *draft)));
            }
            if is_whole || started.elapsed() >= SLICE / 2 {
                break Progress::Partial(draft);
            }
        };
        self.shared.published().stats.timings.record(Timing::Snapshot, started.elapsed());
        (progress, started.elapsed())
    }
}
