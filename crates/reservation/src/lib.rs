//! Plans that book capacity ahead of time.
