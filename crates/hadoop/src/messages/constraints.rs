//! Scheduling requests with their placement constraints, and node attributes.

use super::*;

messages! {
    SchedulingRequest {
        1 request_id: i64 = [int64, required];
        2 priority: Priority = [message, required];
        3 execution: Option<ExecutionTypeRequest> = [message, optional];
        4 tags: Vec<String> = [string, repeated];
        5 sizing: Sizing = [message, required];
        6 constraint: Option<WireConstraint> = [message, optional];
    }
    Sizing {
        1 count: i32 = [int32, required];
        2 size: Option<Resource> = [message, optional];
    }
    RejectedRequest {
        1 reason: i32 = [int32, required];
        2 request: SchedulingRequest = [message, required];
    }
    WireConstraint {
        1 simple: Option<SimpleConstraint> = [message, optional];
        2 composite: Option<CompositeConstraint> = [message, optional];
    }
    SimpleConstraint {
        1 scope: String = [string, required];
        2 targets: Vec<ConstraintTarget> = [message, repeated];
        3 min: i32 = [int32, required];
        4 max: i32 = [int32, required];
        5 operator: Option<i32> = [int32, optional];
    }
    ConstraintTarget {
        1 kind: i32 = [int32, required];
        2 key: String = [string, required];
        3 values: Vec<String> = [string, repeated];
    }
    CompositeConstraint {
        1 kind: i32 = [int32, required];
        2 children: Vec<WireConstraint> = [message, repeated];
    }
    /// For every request of an attempt that has these tags.
    TagsConstraint {
        1 tags: Vec<String> = [string, repeated];
        2 constraint: WireConstraint = [message, required];
    }

    AttributeKey {
        1 prefix: String = [string, required, default = "rm.yarn.io"];
        2 name: String = [string, required];
    }
    NodeAttribute {
        1 key: AttributeKey = [message, required];
        2 kind: i32 = [int32, required, default = "1"];
        3 value: String = [string, required];
    }
    AttributeList {
        1 attributes: Vec<NodeAttribute> = [message, repeated];
    }
    AttributeKeys {
        1 keys: Vec<AttributeKey> = [message, repeated];
    }
    AttributeToHosts {
        1 key: AttributeKey = [message, required];
        2 hosts: Vec<TextEntry> = [message, repeated];
    }
    AttributesToHosts {
        1 attributes: Vec<AttributeToHosts> = [message, repeated];
    }
    HostToAttributes {
        1 host: String = [string, required];
        2 attributes: Vec<NodeAttribute> = [message, repeated];
    }
    HostsToAttributes {
        1 hosts: Vec<HostToAttributes> = [message, repeated];
    }
    MapAttributesRequest {
        1 operation: i32 = [int32, required, default = "1"];
        2 hosts: Vec<HostToAttributes> = [message, repeated];
        3 fail_on_unknown_nodes: bool = [bool, required];
    }
}
