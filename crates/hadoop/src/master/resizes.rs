//! Requests to resize containers, and what is said of those that are refused.

use warpline_core::{Direction, RefusedResize, Resize, ResizeRefusal, ResourceTypes};

use crate::error::{Exception, Result, unsupported};
use crate::messages::{Resource, UpdateError, UpdateRequest};

const INCREASE: i32 = 0;
const DECREASE: i32 = 1;
const PROMOTE: i32 = 2;

pub(super) fn kind_of(direction: Direction) -> i32 {
    match direction {
        Direction::Up => INCREASE,
        Direction::Down => DECREASE,
    }
}

/// `None` for a promotion, since every container is guaranteed already.
pub(super) fn read(wire: UpdateRequest, types: &ResourceTypes) -> Result<Option<Resize>> {
    let direction = match wire.kind {
        INCREASE => Direction::Up,
        DECREASE => Direction::Down,
        PROMOTE => return Ok(None),
        _ => return Err(unsupported("opportunistic containers")),
    };
    let size =
        wire.size.ok_or_else(|| Exception::InvalidResource.because("an update has no size"))?;
    let (container, version) = ((&wire.container).into(), wire.version as u32);
    Ok(Some(Resize { container, version, direction, size: size.read(types)? }))
}

pub(super) fn spell_refusal(refused: &RefusedResize, types: &ResourceTypes) -> UpdateError {
    let Resize { container, version, direction, size } = &refused.request;
    // Masters compare these words.
    let reason = match refused.why {
        ResizeRefusal::UnknownContainer => "INVALID_CONTAINER_ID",
        ResizeRefusal::WrongVersion => "INCORRECT_CONTAINER_VERSION_ERROR",
        ResizeRefusal::UnderWay => "UPDATE_OUTSTANDING_ERROR",
        ResizeRefusal::OutOfRange => "RESOURCE_OUTSIDE_ALLOWED_RANGE",
    };
    let request = UpdateRequest {
        version: *version as i32,
        container: (*container).into(),
        kind: kind_of(*direction),
        size: Some(Resource::of(size, types)),
    };
    UpdateError {
        reason: reason.into(),
        request,
        version: refused.version.map_or(-1, |it| it as i32),
    }
}
