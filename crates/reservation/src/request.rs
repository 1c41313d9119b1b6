//! What a user asks to book.

use std::str::FromStr;

use warpline_core::{Millis, Resources};

use crate::{Refused, Zone};

/// The most stages in one request.
pub const MAX_STAGES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub name: String,
    /// Nothing is booked before this.
    pub arrival: Millis,
    /// Nothing is booked after this.
    pub deadline: Millis,
    pub interpreter: Interpreter,
    pub stages: Vec<Stage>,
    /// Repeats the booking this often, without end.
    pub period: Option<Millis>,
    /// A period of whole days follows this zone's clocks.
    pub zone: Option<Zone>,
    /// When the plan shrinks, bookings of a lower priority go first.
    pub priority: i32,
}

impl Request {
    pub fn new(arrival: Millis, deadline: Millis, stages: Vec<Stage>) -> Self {
        Self {
            name: String::new(),
            arrival,
            deadline,
            interpreter: Interpreter::All,
            stages,
            period: None,
            zone: None,
            priority: 0,
        }
    }

    /// YARN's clients say "undefined" with -1.
    pub fn set_yarn_priority(&mut self, priority: i32) {
        self.priority = if priority == -1 { 0 } else { priority };
    }

    /// Reads YARN's recurrence expression: a period in milliseconds, where 0 or nothing means once.
    pub fn parse_period(expression: &str) -> Result<Option<Millis>, Refused> {
        match expression.trim() {
            "" => Ok(None),
            text => text.parse().map(|period| (period > 0).then_some(period)).map_err(|_| {
                let cause = format!("\"{text:.100}\" is not a period in milliseconds");
                Refused::invalid("recurrence-expression", cause)
            }),
        }
    }
}

/// Some containers of one size, each wanted for the same time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stage {
    pub size: Resources,
    pub containers: u32,
    /// Containers are booked in groups of this many, which start together.
    pub gang: u32,
    pub duration: Millis,
}

impl Stage {
    /// A stage whose containers all run at once.
    pub fn new(size: Resources, containers: u32, duration: Millis) -> Self {
        Self { size, containers, gang: containers, duration }
    }

    #[must_use]
    pub fn in_gangs_of(mut self, gang: u32) -> Self {
        self.gang = gang;
        self
    }
}

/// How a request's stages depend on each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpreter {
    /// The first stage that fits, and no other.
    Any,
    /// Every stage, in any order or at once.
    All,
    /// Each stage after the one before has ended.
    Order,
    /// Each stage at the moment when the one before ends, and none with a pause in it.
    OrderNoGap,
}

impl Interpreter {
    const BY_NUMBER: [Self; 4] = [Self::Any, Self::All, Self::Order, Self::OrderNoGap];

    /// The number that YARN's REST API and protocol use.
    pub fn number(self) -> u8 {
        self as u8
    }

    pub fn from_number(number: u8) -> Option<Self> {
        Self::BY_NUMBER.get(usize::from(number)).copied()
    }

    pub fn name(self) -> &'static str {
        ["ANY", "ALL", "ORDER", "ORDER_NO_GAP"][self as usize]
    }
}

/// Reads a number or a name, with or without YARN's `R_`, in any case.
impl FromStr for Interpreter {
    type Err = Refused;

    fn from_str(text: &str) -> Result<Self, Refused> {
        let spelt = text.trim().to_ascii_uppercase().replace('-', "_");
        let name = spelt.strip_prefix("R_").unwrap_or(&spelt);
        let named = || Self::BY_NUMBER.into_iter().find(|known| known.name() == name);
        spelt.parse().ok().and_then(Self::from_number).or_else(named).ok_or_else(|| {
            let known = "ANY (0), ALL (1), ORDER (2) and ORDER_NO_GAP (3)";
            Refused::invalid("interpreter", format!("\"{text:.100}\" is none of {known}"))
        })
    }
}
