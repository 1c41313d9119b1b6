//! Reservation ids.

use std::fmt;
use std::str::FromStr;

use crate::Refused;

/// A reservation: the cluster's start time and a sequence number, spelt as YARN spells it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReservationId {
    pub cluster: u64,
    pub sequence: u64,
}

impl ReservationId {
    pub fn new(cluster: u64, sequence: u64) -> Self {
        Self { cluster, sequence }
    }
}

impl fmt::Display for ReservationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "reservation_{}_{:04}", self.cluster, self.sequence)
    }
}

impl FromStr for ReservationId {
    type Err = Refused;

    fn from_str(text: &str) -> Result<Self, Refused> {
        let read = || {
            let (cluster, sequence) = text.trim().strip_prefix("reservation_")?.split_once('_')?;
            Some(Self::new(cluster.parse().ok()?, sequence.parse().ok()?))
        };
        read().ok_or_else(|| {
            let cause =
                format!("\"{text:.100}\" is not of the form reservation_1700000000000_0001");
            Refused::invalid("reservation id", cause)
        })
    }
}
