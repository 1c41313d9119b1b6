//! Hadoop's RPC and the YARN protocols.
