//! A guarded sled database with one writer.
