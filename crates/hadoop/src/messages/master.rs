//! Between an application's master and the manager.

use super::*;

messages! {
    RegisterMasterRequest {
        1 host: String = [string, required];
        2 rpc_port: i32 = [int32, required];
        3 tracking_url: String = [string, required];
        4 placement_constraints: Vec<TagsConstraint> = [message, repeated];
    }
    RegisterMasterReply {
        1 max_allocation: Resource = [message, required];
        2 client_key: Option<Vec<u8>> = [bytes = "vec", optional];
        3 acls: Vec<AclEntry> = [message, repeated];
        4 kept: Vec<WireContainer> = [message, repeated];
        5 queue: String = [string, required];
        6 node_tokens: Vec<NodeToken> = [message, repeated];
        7 scheduled_by: Vec<i32> = [int32, repeated, packed = "false"];
        8 profiles: Option<Profiles> = [message, optional];
        9 resource_types: Vec<ResourceTypeInfo> = [message, repeated];
    }
    NodeToken {
        1 node: NodeId = [message, required];
        2 token: Token = [message, required];
    }
    WireAllocateRequest {
        1 asks: Vec<ResourceRequest> = [message, repeated];
        2 releases: Vec<WireContainerId> = [message, repeated];
        3 blocklist: BlocklistChange = [message, required];
        4 response_id: i32 = [int32, required];
        5 progress: f32 = [float, required];
        7 container_updates: Vec<UpdateRequest> = [message, repeated];
        10 scheduling_requests: Vec<SchedulingRequest> = [message, repeated];
        11 tracking_url: Option<String> = [string, optional];
    }
    BlocklistChange {
        1 add: Vec<String> = [string, repeated];
        2 remove: Vec<String> = [string, repeated];
    }
    WireAllocateReply {
        2 response_id: i32 = [int32, required];
        3 granted: Vec<WireContainer> = [message, repeated];
        4 finished: Vec<ContainerStatus> = [message, repeated];
        5 headroom: Resource = [message, required];
        6 updated_nodes: Vec<NodeReport> = [message, repeated];
        7 cluster_nodes: i32 = [int32, required];
        8 preemption: Option<PreemptionMessage> = [message, optional];
        9 node_tokens: Vec<NodeToken> = [message, repeated];
        12 master_token: Option<Token> = [message, optional];
        13 priority: Priority = [message, required];
        15 update_errors: Vec<UpdateError> = [message, repeated];
        16 updated: Vec<UpdatedContainer> = [message, repeated];
        17 kept: Vec<WireContainer> = [message, repeated];
        18 rejected: Vec<RejectedRequest> = [message, repeated];
    }
    UpdateRequest {
        1 version: i32 = [int32, required];
        2 container: WireContainerId = [message, required];
        3 kind: i32 = [int32, required];
        4 size: Option<Resource> = [message, optional];
    }
    UpdateError {
        1 reason: String = [string, required];
        2 request: UpdateRequest = [message, required];
        3 version: i32 = [int32, required];
    }
    UpdatedContainer {
        1 kind: i32 = [int32, required];
        2 container: WireContainer = [message, required];
    }
    PreemptionMessage {
        1 strict: StrictContract = [message, required];
        2 contract: PreemptionContract = [message, required];
    }
    StrictContract {
        1 containers: Vec<PreemptionContainer> = [message, repeated];
    }
    PreemptionContract {
        2 containers: Vec<PreemptionContainer> = [message, repeated];
    }
    PreemptionContainer {
        1 id: WireContainerId = [message, required];
    }
    FinishMasterRequest {
        1 diagnostics: String = [string, required];
        2 tracking_url: Option<String> = [string, optional];
        3 final_status: i32 = [int32, required];
    }
    /// The reply to a finish, or to a kill.
    Done {
        1 done: bool = [bool, required];
    }
}
