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
    ServiceStatus {
        1 state: i32 = [int32, required];
        2 is_ready: bool = [bool, required];
        3 why_not: Option<String> = [string, optional];
    }
}

impl ServiceStatus {
    pub(crate) const ACTIVE: i32 = 1;
    pub(crate) const STANDBY: i32 = 2;
}

impl RefreshNodesRequest {
    pub const GRACEFUL: i32 = 2;
    pub const FORCEFUL: i32 = 3;
}
