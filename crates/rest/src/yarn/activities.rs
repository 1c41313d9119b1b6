//! `app-activities`: why an application waits. The reasons are always kept, so the first call has the answer.

use axum::response::Response;
use warpline_core::{AppId, Blocked};
use warpline_http::{By, Id, Result};

use super::Format;
use super::filter::Params;

pub(super) async fn of_app(
    By(caller): By,
    format: Format,
    Id(id): Id<AppId>,
    params: Params,
) -> Result<Response> {
    let priorities: Vec<i32> = params.parsed_list("requestPriorities")?;
    let request_ids: Vec<i64> = params.parsed_list("allocationRequestIds")?;
    let limit = params.parsed("limit")?.map_or(usize::MAX, std::num::NonZeroUsize::get);
    let record = caller.listed_app(id).await?.view.record;
    let now = jiff::Timestamp::now();
    let explanations = caller.explain(record.id).await?;
    let wanted = explanations.iter().filter(|waiting| {
        (priorities.is_empty() || priorities.contains(&waiting.ask.priority))
            && (request_ids.is_empty() || request_ids.contains(&waiting.ask.request_id))
    });
    let allocations = wanted.take(limit).map(|waiting| {
        let state = match waiting.wait.reason {
            Blocked::Holding { .. } => "RESERVED",
            reason if reason.limit().is_some() => "REJECTED",
            _ => "SKIPPED",
        };
        let request = object! {
            requestPriority: waiting.ask.priority,
            allocationRequestId: waiting.ask.request_id,
            allocationState: state,
            diagnostic: waiting.wait.to_string(),
        };
        object! {
            // A reason holds for the whole cluster, not for one node's heartbeat.
            nodeId: "",
            timestamp: now.as_millisecond(),
            dateTime: now.strftime("%a %b %d %H:%M:%S UTC %Y").to_string(),
            queueName: record.queue.rsplit('.').next(),
            appPriority: record.priority,
            allocationState: state,
            diagnostic: waiting.wait.to_string(),
            children: [request],
        }
    });
    let allocations: Vec<_> = allocations.collect();
    let activities = object! {
        applicationId: record.id.to_string();
        diagnostic: allocations.is_empty().then_some("the application waits for nothing"),
        allocations: Some(allocations).filter(|allocations| !allocations.is_empty()),
    };
    Ok(format.wrapped("appActivities", &activities))
}

const NO_HEARTBEAT_LOG: &str = "scheduling does not follow nodes' heartbeats, so there is no record by node; see scheduler/app-activities/APP";

pub(super) async fn of_nodes(format: Format) -> Response {
    format.wrapped("activities", &object! { diagnostic: NO_HEARTBEAT_LOG })
}

pub(super) async fn of_nodes_in_bulk(format: Format) -> Response {
    format.wrapped(
        "bulkActivities",
        &object! { activities: [object! { diagnostic: NO_HEARTBEAT_LOG }] },
    )
}
