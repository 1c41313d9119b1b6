//! Java's numbers, which are signed, and its names for classes.

pub(crate) fn int(amount: impl TryInto<i32>) -> i32 {
    amount.try_into().unwrap_or(i32::MAX)
}

pub(crate) fn long(amount: u64) -> i64 {
    amount.try_into().unwrap_or(i64::MAX)
}

pub(crate) fn simple_name(class: &str) -> &str {
    class.rsplit(['.', '$']).next().unwrap_or(class)
}
