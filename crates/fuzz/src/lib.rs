//! A seeded mutation fuzzer for the tests of the parsers. `cargo xtask fuzz` runs those tests at length.

mod mutation;

use std::collections::BTreeMap;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use mutation::mutant;

/// An input that takes this long has hung.
const PATIENCE: Duration = Duration::from_secs(180);

/// Gives `check` damaged copies of the examples, one for each seed below `seeds`.
///
/// `check` says whether the input was taken, and panics if it was mishandled. With `WARPLINE_FUZZ_SECONDS` the seeds go
/// on for that long, from `WARPLINE_FUZZ_FROM`.
pub fn fuzz(seeds: u64, examples: &[impl AsRef<[u8]>], mut check: impl FnMut(&[u8]) -> bool) {
    let examples: Vec<&[u8]> = examples.iter().map(AsRef::as_ref).collect();
    for example in &examples {
        assert!(check(example), "an example is refused: {}", example.escape_ascii());
    }
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let (from, seconds) =
        (setting("WARPLINE_FUZZ_FROM").unwrap_or(0), setting("WARPLINE_FUZZ_SECONDS").unwrap_or(0));
    let (started, watchdog) = (Instant::now(), watchdog());
    let (mut tried, mut taken, mut findings) = (0, 0, BTreeMap::new());
    while tried < seeds || started.elapsed().as_secs() < seconds {
        let seed = from.wrapping_add(tried);
        let input = mutant(&examples, seed);
        watchdog.send((seed, input.clone())).expect("the watchdog outlives the loop");
        match catch_unwind(AssertUnwindSafe(|| check(&input))) {
            Ok(is_taken) => taken += u64::from(is_taken),
            Err(panic) => {
                let said = panic.downcast_ref::<String>().map(String::as_str);
                let said = said.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
                // One fault is met many times, with other numbers in its message.
                let kind: String = said.chars().filter(|c| c.is_alphabetic()).take(50).collect();
                let finding = || format!("seed {seed}: {said}\n{}", input.escape_ascii());
                findings.entry(kind).or_insert_with(finding);
            }
        }
        tried += 1;
    }
    println!("{tried} inputs in {} s, {taken} of them taken", started.elapsed().as_secs());
    assert!(findings.is_empty(), "{}", findings.into_values().collect::<Vec<_>>().join("\n\n"));
    assert!(0 < taken && taken < tried, "the inputs are all taken, or all refused");
}

/// Is sent each input as it is begun, and ends the process if the next is too long in coming.
fn watchdog() -> mpsc::SyncSender<(u64, Vec<u8>)> {
    let (sender, begun) = mpsc::sync_channel::<(u64, Vec<u8>)>(256);
    std::thread::spawn(move || {
        let (mut seed, mut input) = Default::default();
        loop {
            match begun.recv_timeout(PATIENCE) {
                Ok(next) => (seed, input) = next,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => break,
            }
        }
        // Not `eprintln`, which the test harness would hold back.
        let _ = writeln!(std::io::stderr(), "seed {seed} hangs:\n{}", input.escape_ascii());
        std::process::exit(1);
    });
    sender
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic = "attempt to multiply with overflow"]
    fn an_unchecked_number_is_found() {
        fuzz(1000, &["12G"], |input| {
            let digits = str::from_utf8(input).ok().and_then(|text| text.strip_suffix('G'));
            let gigabytes = digits.and_then(|digits| digits.parse::<u64>().ok());
            gigabytes.is_some_and(|gigabytes| gigabytes.strict_mul(1024) > 0)
        });
    }

    #[test]
    #[should_panic = "all taken"]
    fn a_check_that_refuses_nothing_is_no_check() {
        fuzz(10, &["a"], |_| true);
    }
}
