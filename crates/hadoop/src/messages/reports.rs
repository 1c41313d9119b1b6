//! What clients are told of applications, containers, nodes and queues.

use super::*;

messages! {
    AppReport {
        1 id: ApplicationId = [message, required];
        2 user: String = [string, required];
        3 queue: String = [string, required];
        4 name: String = [string, required];
        5 host: String = [string, required];
        6 rpc_port: i32 = [int32, required];
        7 client_token: Option<Token> = [message, optional];
        8 state: i32 = [int32, required];
        9 tracking_url: String = [string, required];
        10 diagnostics: String = [string, required];
        11 started: i64 = [int64, required];
        12 finished: i64 = [int64, required];
        13 final_status: i32 = [int32, required];
        14 usage: UsageReport = [message, required];
        15 original_tracking_url: String = [string, required];
        16 attempt: ApplicationAttemptId = [message, required];
        17 progress: f32 = [float, required];
        18 app_type: String = [string, required];
        19 master_token: Option<Token> = [message, optional];
        20 tags: Vec<String> = [string, repeated];
        21 log_aggregation: Option<i32> = [int32, optional];
        22 unmanaged: bool = [bool, required];
        23 priority: Priority = [message, required];
        24 label: String = [string, required];
        25 master_label: Option<String> = [string, optional];
        26 timeouts: Vec<TimeoutEntry> = [message, repeated];
        27 launched: i64 = [int64, required];
        28 submitted: i64 = [int64, required];
    }
    UsageReport {
        1 containers: i32 = [int32, required];
        2 holds: i32 = [int32, required];
        3 used: Resource = [message, required];
        4 held: Resource = [message, required];
        5 needed: Resource = [message, required];
        6 memory_seconds: i64 = [int64, required];
        7 vcore_seconds: i64 = [int64, required];
        8 queue_percent: f32 = [float, required];
        9 cluster_percent: f32 = [float, required];
        10 preempted_memory_seconds: i64 = [int64, required];
        11 preempted_vcore_seconds: i64 = [int64, required];
        12 seconds: Vec<NumberEntry> = [message, repeated];
        13 preempted_seconds: Vec<NumberEntry> = [message, repeated];
    }
    TimeoutEntry {
        1 kind: i32 = [int32, required];
        2 timeout: Timeout = [message, required];
    }
    Timeout {
        1 kind: i32 = [int32, required];
        2 expires: String = [string, required];
        3 seconds_left: i64 = [int64, required];
    }
    AttemptReport {
        1 id: ApplicationAttemptId = [message, required];
        2 host: String = [string, required];
        3 rpc_port: i32 = [int32, required];
        4 tracking_url: String = [string, required];
        5 diagnostics: String = [string, required];
        6 state: i32 = [int32, required];
        7 master: Option<WireContainerId> = [message, optional];
        8 original_tracking_url: String = [string, required];
        9 started: i64 = [int64, required];
        10 finished: i64 = [int64, required];
    }
    ContainerReport {
        1 id: WireContainerId = [message, required];
        2 size: Resource = [message, required];
        3 node: NodeId = [message, required];
        4 priority: Priority = [message, required];
        5 created: i64 = [int64, required];
        6 finished: i64 = [int64, required];
        8 log_url: String = [string, required];
        9 exit_status: i32 = [int32, required];
        10 state: i32 = [int32, required];
        11 node_http_address: String = [string, required];
        12 execution: i32 = [int32, required];
    }
    NodeReport {
        1 id: NodeId = [message, required];
        2 http_address: String = [string, required];
        3 rack: String = [string, required];
        4 used: Resource = [message, required];
        5 capacity: Resource = [message, required];
        6 containers: i32 = [int32, required];
        7 state: i32 = [int32, required];
        8 health_report: String = [string, required];
        9 last_report: i64 = [int64, required];
        10 labels: Vec<String> = [string, repeated];
        11 containers_utilisation: Option<WireUtilisation> = [message, optional];
        12 node_utilisation: Option<WireUtilisation> = [message, optional];
        13 drain_seconds: Option<u32> = [uint32, optional];
        14 update: Option<i32> = [int32, optional];
        15 attributes: Vec<NodeAttribute> = [message, repeated];
    }
    ClusterMetrics {
        1 nodes: i32 = [int32, required];
        2 decommissioned: i32 = [int32, required];
        3 active: i32 = [int32, required];
        4 lost: i32 = [int32, required];
        5 unhealthy: i32 = [int32, required];
        6 rebooted: i32 = [int32, required];
        7 decommissioning: i32 = [int32, required];
        8 shut_down: i32 = [int32, required];
    }
    QueueInfo {
        1 name: String = [string, required];
        2 capacity: f32 = [float, required];
        3 max_capacity: Option<f32> = [float, optional];
        4 current_capacity: f32 = [float, required];
        5 state: i32 = [int32, required];
        6 children: Vec<QueueInfo> = [message, repeated];
        7 apps: Vec<AppReport> = [message, repeated];
        8 labels: Vec<String> = [string, repeated];
        9 default_label: Option<String> = [string, optional];
        10 statistics: QueueStatistics = [message, required];
        11 preemption_disabled: bool = [bool, required];
        12 partitions: Vec<QueuePartition> = [message, repeated];
        13 inner_preemption_disabled: Option<bool> = [bool, optional];
        14 weight: f32 = [float, required];
        15 path: String = [string, required];
        16 max_parallel_apps: i32 = [int32, required];
        17 scheduler: String = [string, required];
        18 min_vcores: i32 = [int32, required];
        19 min_memory: i64 = [int64, required];
        20 max_vcores: i32 = [int32, required];
        21 max_memory: i64 = [int64, required];
        22 held_vcores: i32 = [int32, required];
        23 held_memory: i64 = [int64, required];
        24 steady_vcores: i32 = [int32, required];
        25 steady_memory: i64 = [int64, required];
        27 max_running_apps: i32 = [int32, required];
    }
    QueueStatistics {
        1 submitted: i64 = [int64, required];
        2 running: i64 = [int64, required];
        3 pending: i64 = [int64, required];
        4 completed: i64 = [int64, required];
        5 killed: i64 = [int64, required];
        6 failed: i64 = [int64, required];
        7 active_users: i64 = [int64, required];
        8 available_memory: i64 = [int64, required];
        9 allocated_memory: i64 = [int64, required];
        10 pending_memory: i64 = [int64, required];
        11 held_memory: i64 = [int64, required];
        12 available_vcores: i64 = [int64, required];
        13 allocated_vcores: i64 = [int64, required];
        14 pending_vcores: i64 = [int64, required];
        15 held_vcores: i64 = [int64, required];
        16 containers: i64 = [int64, required];
        17 pending_containers: i64 = [int64, required];
        18 holds: i64 = [int64, required];
    }
    QueuePartition {
        1 label: String = [string, required];
        2 figures: QueueCapacities = [message, required];
    }
    QueueCapacities {
        1 capacity: f32 = [float, required];
        2 absolute_capacity: f32 = [float, required];
        3 max_capacity: f32 = [float, required];
        4 absolute_max_capacity: f32 = [float, required];
        5 master_share: f32 = [float, required];
        6 guarantee: Resource = [message, required];
        7 max: Resource = [message, required];
    }
    QueueRights {
        1 queue: String = [string, required];
        2 rights: Vec<i32> = [int32, repeated, packed = "false"];
    }
}

/// The one kind of timeout that there is.
pub const LIFETIME: i32 = 1;
