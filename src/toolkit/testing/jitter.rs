//! A test's control over jitter.

use crate::schedule::seed_thread;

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
