//! Benchmarks and checks for this repository.

fn main() {}
