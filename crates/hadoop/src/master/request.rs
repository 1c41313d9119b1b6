//! Reads a master's heartbeat.

use prost::Message;
use smallvec::SmallVec;
use warpline_config::Config;
use warpline_core::{AllocateRequest, AskUpdate, Location, ResourceTypes, Resources};

use super::constraints::{Standing, read_request};
use super::resizes;
use crate::context::settings;
use crate::error::{Exception, Result, unsupported};
use crate::messages::{GUARANTEED, Resource, ResourceRequest, WireAllocateRequest, decode_without};

/// On Hadoop each try takes one heartbeat to start and one to be collected.
const REPLIES_PER_TRY: u32 = 2;
/// Of a [`WireAllocateRequest`].
const ASKS: u32 = 1;
/// Of a [`ResourceRequest`].
const LOCATION: u32 = 2;
const SIZE: u32 = 3;

pub(super) fn read(
    request: &[u8],
    standing: &Standing,
    config: &Config,
) -> Result<AllocateRequest> {
    let types = &*config.cluster.types;
    let patience = settings(config).placement_tries.map(|it| it.saturating_mul(REPLIES_PER_TRY));
    let mut entries = SmallVec::<[_; 128]>::new();
    let wire: WireAllocateRequest = decode_without(request, &[ASKS], |_, it| entries.push(it))?;
    let (mut asks, mut last_size) = (Vec::with_capacity(entries.len()), None);
    for entry in entries {
        asks.push(read_ask(entry, &mut last_size, types)?);
    }
    let mut weight = 0;
    for request in wire.scheduling_requests {
        let ask = read_request(request, standing, patience, types)?;
        weight += ask.terms.weight();
        warpline_core::PlacementTerms::check_total(weight)?;
        asks.push(ask);
    }
    let resizes = wire.container_updates.into_iter().map(|it| resizes::read(it, types));
    Ok(AllocateRequest {
        response_id: Some(wire.response_id),
        progress: wire.progress,
        asks,
        resizes: resizes.filter_map(Result::transpose).collect::<Result<_>>()?,
        releases: wire.releases.iter().map(Into::into).collect(),
        blocklist_add: wire.blocklist.add,
        blocklist_remove: wire.blocklist.remove,
        tracking_url: wire.tracking_url,
    })
}

/// An ask repeats its size for each host and rack, and Java spells that with several strings, so it is read once.
fn read_ask<'a>(
    entry: &'a [u8],
    last_size: &mut Option<(&'a [u8], Resources)>,
    types: &ResourceTypes,
) -> Result<AskUpdate> {
    let (mut location, mut spelt) = (&[][..], None);
    let wire: ResourceRequest =
        decode_without(entry, &[LOCATION, SIZE], |field, bytes| match field {
            LOCATION => location = bytes,
            _ => spelt = Some(bytes),
        })?;
    if wire.execution.is_some_and(|execution| execution.kind != GUARANTEED) {
        return Err(unsupported("opportunistic containers"));
    }
    let spelt = spelt.ok_or_else(|| Exception::InvalidResource.because("an ask has no size"))?;
    let (_, size) = match last_size {
        Some(last) if last.0 == spelt => last,
        _ => last_size.insert((spelt, Resource::decode(spelt)?.read(types)?)),
    };
    let location = str::from_utf8(location)
        .map_err(|_| Exception::Malformed.because("a resource name is not UTF-8"))?;
    let mut ask =
        AskUpdate::new(wire.priority.value, size.clone(), wire.count.try_into().unwrap_or(0));
    ask.request_id = wire.request_id;
    ask.location = Location::from_name(location);
    ask.relax_locality = wire.relax_locality;
    ask.label = wire.label;
    Ok(ask)
}
