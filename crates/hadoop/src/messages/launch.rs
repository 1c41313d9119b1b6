//! What starts a container on a NodeManager.

use super::{BytesEntry, TextEntry, Token};

messages! {
    LaunchContext {
        1 files: Vec<BytesEntry> = [message, repeated];
        2 credentials: Option<Vec<u8>> = [bytes = "vec", optional];
        3 service_data: Vec<BytesEntry> = [message, repeated];
        4 environment: Vec<TextEntry> = [message, repeated];
        5 commands: Vec<String> = [string, repeated];
        6 acls: Vec<AclEntry> = [message, repeated];
        7 retry_policy: Option<Vec<u8>> = [bytes = "vec", optional];
        8 tokens_conf: Option<Vec<u8>> = [bytes = "vec", optional];
    }
    LocalResource {
        1 url: ResourceUrl = [message, required];
        2 size: i64 = [int64, required];
        3 timestamp: i64 = [int64, required];
        4 kind: i32 = [int32, required];
        5 visibility: i32 = [int32, required];
        6 pattern: Option<String> = [string, optional];
    }
    ResourceUrl {
        1 scheme: Option<String> = [string, optional];
        2 host: Option<String> = [string, optional];
        3 port: i32 = [int32, required];
        4 path: String = [string, required];
        5 user: Option<String> = [string, optional];
    }
    AclEntry {
        1 access: i32 = [int32, required];
        2 acl: String = [string, required];
    }
    /// The protobuf form of a credentials file.
    WireCredentials {
        1 tokens: Vec<CredentialEntry> = [message, repeated];
        2 secrets: Vec<CredentialEntry> = [message, repeated];
    }
    CredentialEntry {
        1 alias: String = [string, required];
        2 token: Option<Token> = [message, optional];
        3 secret: Option<Vec<u8>> = [bytes = "vec", optional];
    }
    StartRequests {
        1 requests: Vec<StartRequest> = [message, repeated];
    }
    StartRequest {
        1 context: LaunchContext = [message, required];
        2 token: Token = [message, required];
    }
    StartReply {
        3 failures: Vec<ContainerFailure> = [message, repeated];
    }
    ContainerFailure {
        2 exception: SerializedException = [message, required];
    }
    SerializedException {
        1 message: String = [string, required];
        3 class: String = [string, required];
    }
}

impl AclEntry {
    pub const VIEW: i32 = 1;
    pub const MODIFY: i32 = 2;
}
