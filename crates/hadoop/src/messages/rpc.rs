//! The headers around every call, and the SASL exchange.

messages! {
    CallHeader {
        1 kind: i32 = [int32, required];
        2 operation: i32 = [int32, required];
        3 call_id: i32 = [sint32, required];
        4 client_id: Vec<u8> = [bytes = "vec", required];
        5 retry_count: i32 = [sint32, required, default = "-1"];
    }
    MethodHeader {
        1 method: String = [string, required];
        2 protocol: String = [string, required];
        3 version: u64 = [uint64, required];
    }
    ReplyHeader {
        1 call_id: u32 = [uint32, required];
        2 status: i32 = [int32, required];
        3 ipc_version: u32 = [uint32, required];
        4 exception_class: Option<String> = [string, optional];
        5 error_message: Option<String> = [string, optional];
        6 error_detail: Option<i32> = [int32, optional];
        7 client_id: Vec<u8> = [bytes = "vec", required];
        8 retry_count: i32 = [sint32, required, default = "-1"];
    }
    ConnectionContext {
        2 user: Option<UserInformation> = [message, optional];
        3 protocol: String = [string, required];
    }
    UserInformation {
        1 effective_user: String = [string, required];
        2 real_user: Option<String> = [string, optional];
    }
    Sasl {
        2 state: i32 = [int32, required];
        3 token: Option<Vec<u8>> = [bytes = "vec", optional];
        4 auths: Vec<SaslAuth> = [message, repeated];
    }
    SaslAuth {
        1 method: String = [string, required];
        2 mechanism: String = [string, required];
        3 protocol: String = [string, required];
        4 server_id: String = [string, required];
        5 challenge: Option<Vec<u8>> = [bytes = "vec", optional];
    }
}

impl ReplyHeader {
    pub const SUCCESS: i32 = 0;
    pub const ERROR: i32 = 1;
    pub const FATAL: i32 = 2;
}

impl Sasl {
    pub const SUCCESS: i32 = 0;
    pub const NEGOTIATE: i32 = 1;
    pub const INITIATE: i32 = 2;
    pub const CHALLENGE: i32 = 3;
    pub const RESPONSE: i32 = 4;
    pub const WRAP: i32 = 5;
}
