//! The requests of `yarn rmadmin`.

use super::{NodeId, Resource};

messages! {
    RefreshNodesRequest {
        1 how: i32 = [int32, required, default = "1"];
        2 timeout_seconds: Option<i32> = [int32, optional];
    }
    NodeIds {
        1 nodes: Vec<NodeId> = [message, repeated];
    }
    AboutUser {
        1 user: String = [string, required];
    }
    ResizeRequest {
        1 nodes: Vec<NodeResize> = [message, repeated];
    }
    NodeResize {
        1 node: NodeId = [message, required];
        2 option: ResourceOption = [message, required];
    }
    ResourceOption {
        1 capacity: Resource = [message, required];
        2 overcommit_timeout: i32 = [int32, required, default = "-1"];
    }
}

impl RefreshNodesRequest {
    pub const GRACEFUL: i32 = 2;
    pub const FORCEFUL: i32 = 3;
}
