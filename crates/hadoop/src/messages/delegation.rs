//! Delegation tokens: the calls about them, their identifiers, and the records of them.

use super::*;

messages! {
    GetTokenRequest {
        1 renewer: String = [string, required];
    }
    /// The reply to that, and the request to renew or to cancel.
    AboutToken {
        1 token: Option<Token> = [message, optional];
    }
    RenewTokenReply {
        1 expires: u64 = [uint64, required];
    }
    /// Ours, and the timeline server's.
    DelegationIdentifier {
        1 owner: String = [string, required];
        2 renewer: String = [string, required];
        3 real_user: String = [string, required];
        4 issued: u64 = [uint64, required];
        5 max_date: u64 = [uint64, required];
        6 sequence: i32 = [int32, required];
        7 key_id: i32 = [int32, required];
    }
    ClientTokenIdentifier {
        1 attempt: ApplicationAttemptId = [message, required];
        2 client: String = [string, required];
    }
    /// In our store as in Hadoop's.
    StoredDelegation {
        1 identifier: Vec<u8> = [bytes = "vec", required];
        2 expires: u64 = [uint64, required];
    }
    DelegationKey {
        1 key: MasterKey = [message, required];
        2 expires: u64 = [uint64, required];
    }
    /// An application's tokens, which outlive its own record until they are cancelled.
    StoredAppTokens {
        1 user: String = [string, required];
        2 cancel_at_end: bool = [bool, required];
        3 tokens: Vec<AppToken> = [message, repeated];
        4 replacements: Vec<AppToken> = [message, repeated];
    }
    AppToken {
        1 token: Token = [message, required];
        2 namenodes: Vec<String> = [string, repeated];
    }
    SystemCredentials {
        1 app: ApplicationId = [message, required];
        2 credentials: Vec<u8> = [bytes = "vec", required];
    }
}
