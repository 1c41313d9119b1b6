//! The records of the state store of Hadoop's manager.

use super::{
    ApplicationAttemptId, BookedAmount, Definition, MasterKey, Priority, WireContainer,
    WireReservationId,
};

messages! {
    StoreVersion {
        1 major: i32 = [int32, required];
        2 minor: i32 = [int32, required];
    }
    /// That which the next active manager will use.
    StoredEpoch {
        1 epoch: i64 = [int64, required];
    }
    StoredKeys {
        1 current: Option<MasterKey> = [message, optional];
        2 next: Option<MasterKey> = [message, optional];
    }
    StoredApp {
        1 submitted: i64 = [int64, required];
        2 submission: Vec<u8> = [bytes = "vec", required];
        3 user: String = [string, required];
        4 started: i64 = [int64, required];
        5 end: Option<i32> = [int32, optional];
        6 diagnostics: String = [string, required];
        7 finished: i64 = [int64, required];
        8 caller: Option<Vec<u8>> = [bytes = "vec", optional];
        9 deadlines: Vec<Deadline> = [message, repeated];
        10 launched: i64 = [int64, required];
        11 real_user: Option<String> = [string, optional];
    }
    Deadline {
        1 kind: i32 = [int32, required, default = "1"];
        2 at: i64 = [int64, required];
    }
    /// The fields of a submission that change afterwards.
    Placement {
        3 queue: String = [string, required];
        4 priority: Priority = [message, required];
        15 reservation: Option<WireReservationId> = [message, optional];
    }
    StoredAttempt {
        1 id: ApplicationAttemptId = [message, required];
        2 master: Option<WireContainer> = [message, optional];
        3 credentials: Vec<u8> = [bytes = "vec", required];
        4 end: Option<i32> = [int32, optional];
        5 tracking_url: Option<String> = [string, optional];
        6 diagnostics: String = [string, required];
        7 started: i64 = [int64, required];
        8 outcome: Option<i32> = [int32, optional];
        9 exit_status: i32 = [int32, required, default = "-1000"];
        10 memory_seconds: i64 = [int64, required];
        11 vcore_seconds: i64 = [int64, required];
        12 finished: i64 = [int64, required];
    }
    StoredBooking {
        1 definition: Definition = [message, required];
        2 allocations: Vec<BookedAmount> = [message, repeated];
        3 start: i64 = [int64, required];
        4 end: i64 = [int64, required];
        5 user: String = [string, required];
        6 has_gangs: bool = [bool, required];
        7 accepted_at: i64 = [int64, required];
        8 id: WireReservationId = [message, required];
    }
}
