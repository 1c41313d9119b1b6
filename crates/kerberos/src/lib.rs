//! Kerberos, through the GSSAPI library of the system.
