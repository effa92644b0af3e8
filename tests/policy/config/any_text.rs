//! No text panics, and what is too big is refused before it is read.

use std::{cell::Cell, iter};

use persevere::{Policy, config::to_line};
use serde::{
    Deserialize,
    de::value::{Error, MapDeserializer, SeqDeserializer},
};

use super::canonical;

const VALID: [&str; 4] = [
    "total=1m 30s, attempt_timeout_ms=250, retries=4",
    "PT30S schedule=exponential schedule.delay=1,5s schedule.factor=2 schedule.jitter=50%",
    "total=2d; schedule.delays=0s, 1.5 s, 00:01:30; budget.window=10s",
    "breaker='rate percent=50 min_calls=3 period=1h', breaker.name=\"a=\"\"b\"",
];

const PIECES: &[&str] = &[
    "#",
    " #",
    "=",
    ",",
    ".",
    ";",
    " ",
    "\"",
    "'",
    "“",
    "”",
    "-",
    "+",
    "%",
    "[",
    "]",
    ":",
    "\n",
    "\0",
    "µ",
    "M",
    "P",
    "T",
    "d",
    "e",
    "ns",
    "y",
    "0",
    "1",
    "000",
    "99999999999",
    "18446744073709551616",
    "1e308",
    "inf",
    "NaN",
    "\u{feff}",
    "💥",
    "total",
    "schedule.",
    "_ms",
    "delays=",
    "forever",
];

/// A linear congruential generator, so that every run sees the same texts.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    fn text(&mut self) -> String {
        let start = VALID.get(self.below(VALID.len() + 1));
        let mut text: Vec<char> = start.unwrap_or(&"").chars().collect();
        for _ in 0..=self.below(if start.is_some() { 3 } else { 8 }) {
            let at = self.below(text.len() + 1);
            let end = text.len().min(at + self.below(3));
            text.splice(at..end, PIECES[self.below(PIECES.len())].chars());
        }
        text.into_iter().collect()
    }
}

#[test]
fn any_text_is_a_policy_that_comes_back_or_a_short_error_on_one_line() {
    assert!(VALID.iter().all(|line| line.parse::<Policy>().is_ok()));
    let (mut dice, mut accepted) = (Dice(2026), 0);
    for _ in 0..30_000 {
        let text = dice.text();
        match text.parse::<Policy>() {
            Ok(policy) => {
                // Only a name that is still in quotes after one pair is dropped cannot be written.
                match to_line(&policy) {
                    Ok(line) => {
                        assert_eq!(canonical(&line.parse().expect(&text)), line, "{text:?}")
                    }
                    Err(error) => assert_eq!(error.field(), "breaker.name", "{text:?}"),
                }
                accepted += 1;
            }
            Err(error) => {
                let message = error.to_string();
                assert!(message.len() < 400 && !message.contains(char::is_control), "{message:?}");
            }
        }
    }
    assert!((300..29_700).contains(&accepted), "{accepted} accepted, so one side is untested");
}

#[test]
fn long_text_is_refused_for_its_length_and_not_repeated() {
    for (text, problem) in [
        ("9".repeat(10_000_000), "longer than 65536 bytes"),
        (format!("{}s", "9".repeat(60_000)), "too long"),
        ("total=1s ".repeat(7000), "more than 1000 entries"),
        (format!("schedule.delays={}", "1s,".repeat(20_000)), "more than 1000 entries"),
    ] {
        let message = text.parse::<Policy>().unwrap_err().to_string();
        assert!(message.contains(problem) && message.len() < 200, "{message}");
    }
}

#[test]
fn a_huge_list_or_table_is_not_read_past_the_limit() {
    let read = Cell::new(0);
    let huge = || iter::repeat_n("1s", 1_000_000).inspect(|_| read.set(read.get() + 1));

    assert!(Policy::deserialize(SeqDeserializer::<_, Error>::new(huge())).is_err());
    assert_eq!(read.take(), 1001);
    let table = MapDeserializer::<_, Error>::new(huge().map(|value| ("total", value)));
    assert!(Policy::deserialize(table).is_err());
    assert_eq!(read.take(), 1002);
}
