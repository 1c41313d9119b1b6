//! Small changes to a valid input, most of which leave enough of it to get past a parser's first steps.

use std::ops::Range;

use fastrand::Rng;

/// At and past the edges of every width.
const NUMBERS: &str = "0 1 -1 -0 0.5 1e-320 101 255 65536 2147483647 2147483648 -2147483648 4294967295 4294967296 \
    9007199254740993 9223372036854775807 -9223372036854775808 18446744073709551615 18446744073709551616 1e308 1e999 NaN inf";

/// Punctuation, characters whose length changes with their case, and lengths in binary.
const FRAGMENTS: &[&[u8]] = &[
    b" ",
    b"\n",
    b"\0",
    b"\"",
    b"\\",
    b",",
    b".",
    b":",
    b"=",
    b"%",
    b"*",
    b"[",
    b"]",
    b"{}",
    b"${",
    "é".as_bytes(),
    "İ".as_bytes(),
    "\u{212a}".as_bytes(),
    "\u{a0}".as_bytes(),
    "\u{feff}".as_bytes(),
    b"\x7f\xff\xff\xff",
    b"\x8c\xff\xff\xff\xff",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
];

/// One of the examples, with one to four changes.
pub(crate) fn mutant(examples: &[&[u8]], seed: u64) -> Vec<u8> {
    let random = &mut Rng::with_seed(seed);
    let mut input = examples[random.usize(..examples.len())].to_vec();
    for _ in 0..[1, 1, 1, 2, 2, 4][random.usize(..6)] {
        let other = examples[random.usize(..examples.len())];
        let (place, bytes) = change(&input, other, random);
        input.splice(place, bytes);
    }
    input
}

/// A place in `input`, and what to put there.
fn change(input: &[u8], other: &[u8], random: &mut Rng) -> (Range<usize>, Vec<u8>) {
    let is_number = |byte: u8| byte.is_ascii_digit();
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    let is_line = |byte: u8| byte != b'\n';
    let at = random.usize(..=input.len());
    let next = |length: usize| at..input.len().min(at + length);
    match random.u8(..16) {
        0 => (next(1), vec![random.u8(..)]),
        1 => (next(1), input[next(1)].iter().map(|byte| byte ^ (1 << random.u8(..8))).collect()),
        2 => (next(random.usize(1..9)), Vec::new()),
        3 => (at..input.len(), Vec::new()),
        4 => (at..at, input[next(random.usize(1..40))].repeat([1, 2, 200][random.usize(..3)])),
        5 | 6 => (next(random.usize(..2)), FRAGMENTS[random.usize(..FRAGMENTS.len())].into()),
        7 => (run(input, is_word, random), Vec::new()),
        8 | 9 => (run(input, is_word, random), other[run(other, is_word, random)].into()),
        10 => (run(input, is_line, random), Vec::new()),
        11 => (run(input, is_line, random), other[run(other, is_line, random)].into()),
        _ => {
            let numbers: Vec<_> = NUMBERS.split(' ').collect();
            (run(input, is_number, random), numbers[random.usize(..numbers.len())].into())
        }
    }
}

/// One of the unbroken runs of such bytes, each as likely as any other. Empty if there is none.
fn run(bytes: &[u8], belongs: impl Fn(u8) -> bool, random: &mut Rng) -> Range<usize> {
    let is_start = |&at: &usize| belongs(bytes[at]) && (at == 0 || !belongs(bytes[at - 1]));
    let starts: Vec<_> = (0..bytes.len()).filter(is_start).collect();
    let start = random.choice(starts).unwrap_or(bytes.len());
    start..start + bytes[start..].iter().take_while(|&&byte| belongs(byte)).count()
}
