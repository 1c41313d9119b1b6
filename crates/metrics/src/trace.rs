//! The trace of an application, from its submission to its first container.

use std::time::{Duration, SystemTime};

use opentelemetry::trace::{Span, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};
use warpline_core::{AppRecord, Millis};

/// Emits the whole trace from the times in the record, whose last attempt has just had its first container.
/// Nothing is held open while an application waits, so the trace is whole across a restart too.
pub fn trace_first_container(record: &AppRecord) {
    let Some((attempt, earlier)) = record.attempts.split_last() else { return };
    let Some((asked, delay)) = attempt.first_ask.zip(attempt.first_container_delay) else { return };
    if earlier.iter().any(|attempt| attempt.first_container_delay.is_some()) {
        return;
    }
    let time = |at: Millis| SystemTime::UNIX_EPOCH + Duration::from_millis(at);
    let tracer = global::tracer("warpline");
    let attributes = [
        KeyValue::new("warpline.app.id", record.id.to_string()),
        KeyValue::new("warpline.app.name", record.spec.name.clone()),
        KeyValue::new("warpline.attempt.id", attempt.id.to_string()),
        KeyValue::new("warpline.queue", record.queue.clone()),
        KeyValue::new("user.name", record.spec.user.name.clone()),
    ];
    let whole = tracer
        .span_builder("application")
        .with_start_time(time(record.submitted))
        .with_attributes(attributes);
    let whole = Context::new().with_span(whole.start_with_context(&tracer, &Context::new()));
    for (name, from, to) in [
        ("until the first ask", record.submitted, asked),
        ("until the first container", asked, asked + delay),
    ] {
        tracer
            .span_builder(name)
            .with_start_time(time(from))
            .start_with_context(&tracer, &whole)
            .end_with_timestamp(time(to));
    }
    whole.span().end_with_timestamp(time(asked + delay));
}
