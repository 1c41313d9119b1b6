//! Reads a master's heartbeat.

use warpline_core::{AllocateRequest, AskUpdate, Location, ResourceTypes};

use crate::error::{Exception, Result, unsupported};
use crate::messages::{GUARANTEED, ResourceRequest, WireAllocateRequest};

pub(super) fn read(wire: WireAllocateRequest, types: &ResourceTypes) -> Result<AllocateRequest> {
    if !wire.container_updates.is_empty() {
        return Err(unsupported("resizing or promoting containers"));
    }
    if !wire.scheduling_requests.is_empty() {
        return Err(unsupported("scheduling requests with placement constraints"));
    }
    Ok(AllocateRequest {
        response_id: Some(wire.response_id),
        progress: wire.progress,
        asks: wire.asks.into_iter().map(|ask| read_ask(ask, types)).collect::<Result<_>>()?,
        releases: wire.releases.iter().map(Into::into).collect(),
        blocklist_add: wire.blocklist.add,
        blocklist_remove: wire.blocklist.remove,
        tracking_url: wire.tracking_url,
    })
}

fn read_ask(wire: ResourceRequest, types: &ResourceTypes) -> Result<AskUpdate> {
    if wire.execution.is_some_and(|execution| execution.kind != GUARANTEED) {
        return Err(unsupported("opportunistic containers"));
    }
    let size = wire.size.ok_or_else(|| Exception::InvalidResource.because("an ask has no size"))?;
    let mut ask =
        AskUpdate::new(wire.priority.value, size.read(types)?, wire.count.try_into().unwrap_or(0));
    ask.request_id = wire.request_id;
    ask.location = Location::from_name(&wire.location);
    ask.relax_locality = wire.relax_locality;
    ask.label = wire.label;
    Ok(ask)
}
