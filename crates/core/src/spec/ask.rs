//! What a master asks for.

use smol_str::SmolStr;

use crate::{ContainerId, Millis, PlacementTerms, Resources};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Location {
    Host(SmolStr),
    Rack(SmolStr),
    #[default]
    Anywhere,
}

impl Location {
    /// Reads YARN's resource name: `*`, a rack (which starts with `/`) or a host.
    pub fn from_name(name: &str) -> Self {
        match name {
            "*" => Self::Anywhere,
            rack if rack.starts_with('/') => Self::Rack(rack.into()),
            host => Self::Host(host.into()),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Host(name) | Self::Rack(name) => name,
            Self::Anywhere => "*",
        }
    }
}

/// The number of containers still wanted for one priority, request id and location. It replaces the previous number.
///
/// As in YARN, the count for [`Location::Anywhere`] is the total, and gives the size and label. Counts for hosts and racks
/// say where those same containers should go; whoever names a host names its rack too.
#[derive(Clone, Debug, PartialEq)]
pub struct AskUpdate {
    /// Lower goes first.
    pub priority: i32,
    pub request_id: i64,
    pub location: Location,
    pub size: Resources,
    pub count: u32,
    /// False forbids settling for this level: on a rack, other hosts in it; on anywhere, other racks.
    pub relax_locality: bool,
    pub label: Option<String>,
    /// The whole count is granted at once or not at all. Hosts and racks are then ignored.
    pub gang: bool,
    /// The longest that each container will run, for a caller that itself sees to that.
    pub time_limit: Option<Millis>,
    pub terms: PlacementTerms,
    /// If set, this is an ask of its own that replaces none, and what still waits after so many replies is rejected.
    pub patience: Option<u32>,
}

impl AskUpdate {
    /// An ask for anywhere.
    pub fn new(priority: i32, size: Resources, count: u32) -> Self {
        let location = Location::Anywhere;
        Self {
            priority,
            request_id: 0,
            location,
            size,
            count,
            relax_locality: true,
            label: None,
            gang: false,
            time_limit: None,
            terms: PlacementTerms::default(),
            patience: None,
        }
    }

    #[must_use]
    pub fn at(mut self, location: Location) -> Self {
        self.location = location;
        self
    }
}

/// A new size for a container that its master has. It replaces an increase that still waits.
#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    pub container: ContainerId,
    /// The container's, as the master knows it.
    pub version: u32,
    pub direction: Direction,
    pub size: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

#[derive(Clone, Debug, Default)]
pub struct AllocateRequest {
    /// The id of the last reply that the master saw, 0 at first. `None` gives up the protection against lost replies.
    pub response_id: Option<i32>,
    pub progress: f32,
    pub asks: Vec<AskUpdate>,
    pub releases: Vec<ContainerId>,
    pub resizes: Vec<Resize>,
    /// Hosts and racks.
    pub blocklist_add: Vec<String>,
    pub blocklist_remove: Vec<String>,
    pub tracking_url: Option<String>,
}
