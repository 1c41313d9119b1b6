//! Between a NodeManager and its manager.

use super::*;

messages! {
    RegisterNodeRequest {
        1 node: NodeId = [message, required];
        3 http_port: i32 = [int32, required];
        4 capacity: Resource = [message, required];
        5 version: String = [string, required];
        6 containers: Vec<NodeContainer> = [message, repeated];
        7 apps: Vec<ApplicationId> = [message, repeated];
        8 labels: Option<OwnLabels> = [message, optional];
        10 log_reports: Vec<LogReport> = [message, repeated];
        11 attributes: Option<AttributeList> = [message, optional];
        12 status: Option<NodeStatus> = [message, optional];
    }
    OwnLabels {
        1 labels: Vec<NodeLabel> = [message, repeated];
    }
    NodeContainer {
        1 id: WireContainerId = [message, required];
        2 state: i32 = [int32, required];
        3 size: Resource = [message, required];
        4 priority: Priority = [message, required];
        5 diagnostics: String = [string, required];
        6 exit_status: i32 = [int32, required];
        7 created: i64 = [int64, required];
        9 version: i32 = [int32, required];
        11 request_id: i64 = [int64, required, default = "-1"];
        12 tags: Vec<String> = [string, repeated];
    }
    RegisterNodeReply {
        1 container_key: Option<MasterKey> = [message, optional];
        2 node_key: Option<MasterKey> = [message, optional];
        3 action: i32 = [int32, required];
        4 manager_id: i64 = [int64, required];
        5 diagnostics: Option<String> = [string, optional];
        6 version: String = [string, required];
        7 labels_accepted: bool = [bool, required];
        8 capacity: Option<Resource> = [message, optional];
        9 attributes_accepted: bool = [bool, required];
    }
    UnregisterNodeRequest {
        1 node: NodeId = [message, required];
    }
    HeartbeatRequest {
        1 status: NodeStatus = [message, required];
        2 container_key: Option<KeyId> = [message, optional];
        3 node_key: Option<KeyId> = [message, optional];
        4 labels: Option<OwnLabels> = [message, optional];
        5 log_reports: Vec<LogReport> = [message, repeated];
        7 attributes: Option<AttributeList> = [message, optional];
        8 tokens_version: i64 = [int64, required];
    }
    /// A [`MasterKey`] less its secret.
    KeyId {
        1 id: i32 = [int32, required];
    }
    NodeStatus {
        1 node: NodeId = [message, required];
        2 response_id: i32 = [int32, required];
        3 containers: Vec<ContainerStatus> = [message, repeated];
        4 health: Option<NodeHealth> = [message, optional];
        5 gathering_logs: Vec<ApplicationId> = [message, repeated];
        6 containers_utilisation: Option<WireUtilisation> = [message, optional];
        7 node_utilisation: Option<WireUtilisation> = [message, optional];
        8 enlarged: Vec<WireContainer> = [message, repeated];
    }
    NodeHealth {
        1 healthy: bool = [bool, required];
        2 report: String = [string, required];
    }
    WireUtilisation {
        1 memory: i32 = [int32, required];
        2 virtual_memory: i32 = [int32, required];
        3 cores: f32 = [float, required];
    }
    LogReport {
        1 app: ApplicationId = [message, required];
        2 status: i32 = [int32, required];
    }
    WireHeartbeatReply {
        1 response_id: i32 = [int32, required];
        2 container_key: Option<MasterKey> = [message, optional];
        3 node_key: Option<MasterKey> = [message, optional];
        4 action: i32 = [int32, required];
        5 stop: Vec<WireContainerId> = [message, repeated];
        6 ended_apps: Vec<ApplicationId> = [message, repeated];
        7 next_interval: i64 = [int64, required];
        8 diagnostics: Option<String> = [string, optional];
        9 forget: Vec<WireContainerId> = [message, repeated];
        10 tokens: Vec<SystemCredentials> = [message, repeated];
        11 labels_accepted: bool = [bool, required];
        13 signals: Vec<SignalRequest> = [message, repeated];
        14 capacity: Option<Resource> = [message, optional];
        17 resized: Vec<WireContainer> = [message, repeated];
        18 attributes_accepted: Option<bool> = [bool, optional];
        19 tokens_version: Option<i64> = [int64, optional];
    }
    SignalRequest {
        1 container: WireContainerId = [message, required];
        2 command: i32 = [int32, required];
    }
}

impl WireHeartbeatReply {
    pub const RESYNC: i32 = 1;
    pub const SHUTDOWN: i32 = 2;
}
