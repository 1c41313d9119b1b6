//! Hadoop's protobuf messages, cut to the fields that we use.
//!
//! A field is `required` here wherever its absence means nothing special. It then reads as its
//! default and is always written, which matters because Java takes an absent field for null.
//! Enums are plain `int32`, and a message that we only pass on stays `bytes`.

/// Declares messages, one field a line: its number, name, Rust type and prost attributes.
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($tag:tt $field:ident: $type:ty = [$($wire:tt)*];)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {
            $(#[prost($($wire)*, tag = $tag)] pub $field: $type,)*
        }
    )*};
}

mod admin;
mod client;
mod constraints;
mod delegation;
mod fields;
mod launch;
mod master;
mod partial;
mod records;
mod reports;
mod reservations;
mod rpc;
mod stored;
mod tracker;

pub(crate) use fields::Fields;
pub(crate) use partial::decode_without;
pub use {
    admin::*, client::*, constraints::*, delegation::*, launch::*, master::*, records::*,
    reports::*, reservations::*, rpc::*, stored::*, tracker::*,
};

/// The Java names of the protocols, less `org.apache.hadoop.`.
pub const CLIENT_PROTOCOL: &str = "yarn.api.ApplicationClientProtocolPB";
pub const MASTER_PROTOCOL: &str = "yarn.api.ApplicationMasterProtocolPB";
pub const TRACKER_PROTOCOL: &str = "yarn.server.api.ResourceTrackerPB";

messages! {
    Empty {}
}
