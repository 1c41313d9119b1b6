//! The requests of clients, and the envelopes of the replies.

use super::*;

messages! {
    AboutApp {
        1 app: ApplicationId = [message, required];
    }
    AboutAttempt {
        1 attempt: ApplicationAttemptId = [message, required];
    }
    AboutContainer {
        1 container: WireContainerId = [message, required];
    }
    NewAppReply {
        1 app: ApplicationId = [message, required];
        2 max_allocation: Resource = [message, required];
    }
    SubmitRequest {
        1 submission: Submission = [message, required];
    }
    Submission {
        1 app: Option<ApplicationId> = [message, optional];
        2 name: String = [string, required, default = "N/A"];
        3 queue: Option<String> = [string, optional];
        4 priority: Option<Priority> = [message, optional];
        5 master: Option<LaunchContext> = [message, optional];
        6 cancel_tokens: Option<bool> = [bool, optional];
        7 unmanaged: bool = [bool, required];
        8 max_attempts: i32 = [int32, required];
        9 master_size: Option<Resource> = [message, optional];
        10 app_type: String = [string, required, default = "YARN"];
        11 keep_containers: bool = [bool, required];
        12 tags: Vec<String> = [string, repeated];
        13 failure_window: i64 = [int64, required];
        14 log_aggregation: Option<Vec<u8>> = [bytes = "vec", optional];
        15 reservation: Option<WireReservationId> = [message, optional];
        16 label: Option<String> = [string, optional];
        17 master_asks: Vec<ResourceRequest> = [message, repeated];
        18 timeouts: Vec<SubmittedTimeout> = [message, repeated];
    }
    WireReservationId {
        1 id: i64 = [int64, required];
        2 cluster_timestamp: i64 = [int64, required];
    }
    SubmittedTimeout {
        2 seconds: i64 = [int64, required];
    }
    KillRequest {
        1 app: ApplicationId = [message, required];
        2 diagnostics: String = [string, required];
    }
    MoveRequest {
        1 app: ApplicationId = [message, required];
        2 queue: String = [string, required];
    }
    PriorityRequest {
        1 app: ApplicationId = [message, required];
        2 priority: Priority = [message, required];
    }
    PriorityReply {
        1 priority: Priority = [message, required];
    }
    TimeoutsRequest {
        1 app: ApplicationId = [message, required];
        2 timeouts: Vec<Expiry> = [message, repeated];
    }
    TimeoutsReply {
        1 timeouts: Vec<Expiry> = [message, repeated];
    }
    Expiry {
        1 kind: i32 = [int32, required];
        2 at: String = [string, required];
    }
    AppsRequest {
        1 types: Vec<String> = [string, repeated];
        2 states: Vec<i32> = [int32, repeated, packed = "false"];
        3 users: Vec<String> = [string, repeated];
        4 queues: Vec<String> = [string, repeated];
        5 limit: Option<i64> = [int64, optional];
        6 started_from: Option<i64> = [int64, optional];
        7 started_to: Option<i64> = [int64, optional];
        8 finished_from: Option<i64> = [int64, optional];
        9 finished_to: Option<i64> = [int64, optional];
        10 tags: Vec<String> = [string, repeated];
        11 scope: i32 = [int32, required];
        12 name: Option<String> = [string, optional];
    }
    AppReports {
        1 reports: Vec<AppReport> = [message, repeated];
    }
    AttemptReports {
        1 reports: Vec<AttemptReport> = [message, repeated];
    }
    ContainerReports {
        1 reports: Vec<ContainerReport> = [message, repeated];
    }
    NodesRequest {
        1 states: Vec<i32> = [int32, repeated, packed = "false"];
    }
    NodeReports {
        1 reports: Vec<NodeReport> = [message, repeated];
    }
    ClusterMetricsReply {
        1 metrics: ClusterMetrics = [message, required];
    }
    QueueRequest {
        1 name: String = [string, required];
        2 with_apps: bool = [bool, required];
        3 with_children: bool = [bool, required];
        4 recursive: bool = [bool, required];
    }
    QueueReply {
        1 queue: Option<QueueInfo> = [message, optional];
    }
    QueueRightsReply {
        1 queues: Vec<QueueRights> = [message, repeated];
    }
    ResourceTypesReply {
        1 types: Vec<ResourceTypeInfo> = [message, repeated];
    }
    /// Labels to look up or to remove, or a user's groups.
    Names {
        1 names: Vec<String> = [string, repeated];
    }
    /// The cluster's labels, or those to add. Old releases know only the names.
    LabelList {
        1 names: Vec<String> = [string, repeated];
        2 labels: Vec<NodeLabel> = [message, repeated];
    }
    /// Which nodes have, or are to get, which labels.
    NodesToLabels {
        1 nodes: Vec<NodeToLabels> = [message, repeated];
        2 fail_on_unknown_nodes: Option<bool> = [bool, optional];
    }
    LabelsToNodes {
        1 labels: Vec<LabelToNodes> = [message, repeated];
    }
    LabelToNodes {
        1 label: String = [string, required];
        2 nodes: Vec<NodeId> = [message, repeated];
    }
}
