//! What a rejection says.

use std::fmt;
use std::time::{Duration, SystemTime};

use persevere::Refusal;
use persevere::breaker::{CircuitBreaker, Trip};
use tokio::time::advance;

use crate::support::*;

/// The message, with each digit of its date as `#`.
fn message(breaker: &CircuitBreaker) -> String {
    let error: Box<dyn std::error::Error + Send + Sync> = breaker.try_acquire().unwrap_err().into();
    let text = error.to_string();
    let date = text.split_once("since ").unwrap().1.split_once(',').unwrap().0;
    text.replace(date, &date.replace(|c: char| c.is_ascii_digit(), "#"))
}

fn name(refusal: &Refusal) -> &str {
    refusal.guard().strip_prefix("circuit '").unwrap().strip_suffix('\'').unwrap()
}

fn cause(refusal: &Refusal) -> &str {
    refusal.reason().strip_prefix("it opened after 1 failure; last failure: ").unwrap()
}

fn rejection_after(cause: impl fmt::Display) -> Refusal {
    let breaker = touchy().name(&cause).build();
    breaker.try_acquire().unwrap().failure(&cause);
    breaker.try_acquire().unwrap_err()
}

#[tokio::test(start_paused = true)]
async fn the_message_tells_the_whole_story() {
    let breaker = CircuitBreaker::builder(Trip::consecutive(5)).name("smp.example.org").build();
    fail(&breaker, 4);
    breaker.try_acquire().unwrap().failure("read timed out");
    advance(secs(18)).await;
    assert_eq!(
        message(&breaker),
        "circuit 'smp.example.org' open since ####-##-##T##:##:##Z, 42s remaining, after 5 failures; \
         last failure: read timed out"
    );
}

#[tokio::test(start_paused = true)]
async fn the_remaining_time_is_rounded_up_and_its_extremes_are_worded() {
    for (open_for, wording) in [
        (ms(41_001), "42s remaining"),
        (ms(1000), "1s remaining"),
        (ms(999), "999ms remaining"),
        (Duration::from_nanos(1), "1ms remaining"),
        (Duration::ZERO, "now half-open with every probe in use"),
        (Duration::MAX, "until it is reset"),
    ] {
        let breaker = touchy().open_for(open_for).build();
        fail(&breaker, 1);
        let _probe = breaker.try_acquire();
        let expected = format!(
            "circuit open since ####-##-##T##:##:##Z, {wording}, after 1 failure; last failure: boom"
        );
        assert_eq!(message(&breaker), expected);
    }
}

#[test]
fn open_since_is_the_wall_clock_time_of_the_trip() {
    let before = SystemTime::now();
    let breaker = touchy().build();
    fail(&breaker, 1);
    let since = breaker.snapshot().open_since().unwrap();
    assert!((before..=SystemTime::now()).contains(&since));
}

#[test]
fn names_and_causes_stay_on_one_line() {
    let rejection = rejection_after("a\r\nERROR forged\t\u{1b}[0m\u{85}\u{2028}é 'q' C:\\dir");
    let escaped = r"a\r\nERROR forged\t\u{1b}[0m\u{85}\u{2028}é 'q' C:\dir";
    assert_eq!((name(&rejection), cause(&rejection)), (escaped, escaped));
}

#[test]
fn names_and_causes_are_cut_to_256_bytes_between_characters() {
    for (text, kept) in [
        ("x".repeat(256), "x".repeat(256)),
        ("x".repeat(257), "x".repeat(253) + "…"),
        ("🦀".repeat(1_000_000), "🦀".repeat(63) + "…"),
    ] {
        let rejection = rejection_after(text);
        assert_eq!((name(&rejection), cause(&rejection)), (&*kept, &*kept));
    }
}

#[test]
fn a_cause_is_stopped_at_the_limit_and_may_fail_to_format() {
    struct Words(u64);
    impl fmt::Display for Words {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            for written in 0..self.0 {
                assert!(written < 100, "it should have been stopped");
                f.write_str("word")?;
            }
            Err(fmt::Error)
        }
    }
    assert_eq!(cause(&rejection_after(Words(2))), "wordword");
    assert_eq!(cause(&rejection_after(Words(u64::MAX))).len(), 256);
}

#[test]
fn rejections_are_two_words_and_share_their_text() {
    assert!(size_of::<Refusal>() <= 16);
    let breaker = touchy().open_for(Duration::MAX).build();
    fail(&breaker, 1);
    let [first, second] = [(); 2].map(|()| breaker.try_acquire().unwrap_err());
    assert_eq!(first, second);
    assert!(std::ptr::eq(first.reason(), second.reason()));
}

#[test]
fn text_cannot_reverse_the_rest_of_a_log_line() {
    let rejection = rejection_after("a\u{202e}b\u{2067}c");
    assert_eq!(cause(&rejection), r"a\u{202e}b\u{2067}c");
}

#[tokio::test(start_paused = true)]
async fn a_chain_gives_the_refusal_of_its_breaker() {
    let breaker = touchy().name("billing").build();
    fail(&breaker, 1);
    let error = persevere::defer(|| async {}).circuit_breaker(&breaker).await.unwrap_err();
    assert_eq!(error.kind(), persevere::ErrorKind::CircuitOpen);
    assert_eq!(error.refusal(), Some(&breaker.try_acquire().unwrap_err()));
}
