//! A test's control over jitter.

use std::marker::PhantomData;

use crate::schedule::{Steering, seed_thread};

/// Makes all jitter on this thread repeat from here on, while each call still draws its own waits.
///
/// It reaches every chain, policy and schedule that runs on the thread, also in code that the test
/// cannot change. That includes all tasks of a `#[tokio::test]` and all hosts of a turmoil
/// simulation, but not the workers of a multi-thread runtime.
///
/// ```
/// use persevere::{Policy, testing::{Script, seed}};
/// # fn secs(n: u64) -> std::time::Duration { std::time::Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
///
/// let starts = async || {
///     let script = Script::<(), u16>::new().fail_after(secs(0), 503);
///     let _ = Policy::new(secs(60)).run(|| script.call()).await;
///     script.starts()
/// };
///
/// seed(7);
/// let (first, second) = (starts().await, starts().await);
/// assert_ne!(first, second);
///
/// seed(7);
/// assert_eq!((starts().await, starts().await), (first, second));
/// # }
/// ```
///
/// - Calls draw in turn from one sequence, so the rest of the test must repeat too. A
///   `tokio::select!` without `biased;` does not, nor does the order of a `HashMap`.
/// - The seed lasts until the thread ends or is seeded again. Each call starts the sequence afresh,
///   so a test that begins with it does not depend on what its thread ran before.
/// - A schedule with a [`seed`](crate::schedule::Backoff::seed) of its own keeps its own waits.
pub fn seed(seed: u64) {
    seed_thread(seed);
}

/// Decides the next random draws on this thread, as a [`Counterexample`](super::Counterexample)
/// does to repeat its run.
///
/// Each number places one draw in its range, from 0 for the shortest wait to 1 for the longest. It
/// overrides any seed. Draws are random again when the numbers run out or the result is dropped.
///
/// ```
/// use persevere::{schedule::fixed, testing::replay};
/// # fn ms(n: u64) -> std::time::Duration { std::time::Duration::from_millis(n) }
///
/// let _jitter = replay([1.0, 0.0, 0.5]);
/// let waits = fixed(ms(100)).jitter(0.2).retries(3).preview();
/// assert!(waits.eq([ms(100), ms(80), ms(90)]));
/// ```
///
/// # Panics
///
/// If a number is not from 0 to 1.
#[track_caller]
pub fn replay(draws: impl IntoIterator<Item = f64>) -> Replay {
    let draws = Vec::from_iter(draws);
    if let Some(draw) = draws.iter().find(|draw| !(0.0..=1.0).contains(*draw)) {
        panic!("`replay` takes numbers from 0 to 1, not {draw}");
    }
    let mut draws = draws.into_iter();
    let steering = Steering::new(move |options| Some(options.at(draws.next()?)));
    Replay { _steering: steering, _on_its_thread: PhantomData }
}

/// Keeps a [`replay`] in force.
#[derive(Debug)]
#[must_use = "the replay ends when this is dropped: write `let _jitter = replay(..)`"]
pub struct Replay {
    _steering: Steering,
    _on_its_thread: PhantomData<*const ()>,
}
