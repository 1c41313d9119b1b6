//! A bound on the work that one request may cause.

/// The cost of a stretch of time that is kept and sorted, where looking at one costs 1.
pub(crate) const KEPT: usize = 64;

/// Counted in steps rather than in time, so that the same request always gets the same answer.
pub(crate) struct Effort(usize);

/// The search was given up.
#[derive(Debug)]
pub(crate) struct Exhausted;

impl Effort {
    pub(crate) fn new() -> Self {
        Self(30_000_000)
    }

    pub(crate) fn spend(&mut self, steps: usize) -> Result<(), Exhausted> {
        self.0 = self.0.checked_sub(steps).ok_or(Exhausted)?;
        Ok(())
    }
}
