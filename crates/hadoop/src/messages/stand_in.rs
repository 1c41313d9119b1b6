//! As little of an `allocate` reply as a stand-in master must read.

use super::{Empty, WireContainerId};

messages! {
    GrantsReply {
        2 response_id: i32 = [int32, required];
        3 granted: Vec<Grant> = [message, repeated];
        4 finished: Vec<Empty> = [message, repeated];
    }
    Grant {
        1 id: WireContainerId = [message, required];
        2 node: NodePort = [message, required];
    }
    NodePort {
        2 port: i32 = [int32, required];
    }
}
