//! The reservation calls of the client protocol.

use super::{Priority, Resource, WireReservationId};

messages! {
    AboutReservation {
        1 id: Option<WireReservationId> = [message, optional];
    }
    BookRequest {
        1 queue: String = [string, required];
        2 definition: Option<Definition> = [message, optional];
        3 id: Option<WireReservationId> = [message, optional];
    }
    RebookRequest {
        1 definition: Option<Definition> = [message, optional];
        2 id: Option<WireReservationId> = [message, optional];
    }
    Definition {
        1 stages: WireStages = [message, required];
        2 arrival: i64 = [int64, required];
        3 deadline: i64 = [int64, required];
        4 name: String = [string, required];
        5 recurrence: String = [string, required];
        6 priority: Priority = [message, required];
    }
    WireStages {
        1 each: Vec<WireStage> = [message, repeated];
        2 interpreter: Option<i32> = [int32, optional];
    }
    WireStage {
        1 size: Resource = [message, required];
        2 containers: i32 = [int32, required, default = "1"];
        3 gang: i32 = [int32, required, default = "1"];
        4 duration: i64 = [int64, required];
    }
    BookingsRequest {
        1 queue: String = [string, required];
        3 id: String = [string, required];
        4 start: Option<i64> = [int64, optional];
        5 end: Option<i64> = [int64, optional];
        6 with_allocations: bool = [bool, required];
    }
    BookingReports {
        1 reports: Vec<BookingReport> = [message, repeated];
    }
    BookingReport {
        1 definition: Definition = [message, required];
        2 allocations: Vec<BookedAmount> = [message, repeated];
        5 user: String = [string, required];
        7 accepted_at: i64 = [int64, required];
        8 id: WireReservationId = [message, required];
    }
    BookedAmount {
        1 start: i64 = [int64, required];
        2 end: i64 = [int64, required];
        3 amount: Resource = [message, required];
    }
}
