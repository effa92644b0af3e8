//! `map_concurrent` and `map_concurrent_scoped`. `tests/model/concurrent.rs` has their exact times.

mod calls;
mod checkpoints;
mod cursor;
mod endings;
mod memory;
mod slow_consumer;
#[path = "../chain/support.rs"]
#[allow(dead_code, unused_imports, reason = "the tests of chains use more of it")]
mod support;
mod threads;

use std::sync::Arc;

use persevere::observe::Event;
use support::*;

/// Runs `$body` on the chain of each form, named `$outputs`. `$source` and `$call` are made afresh.
macro_rules! in_both_forms {
    ($source:expr, $limit:expr, $call:expr, |$outputs:ident| $body:expr) => {{
        let $outputs = $source.map_concurrent($limit, $call);
        $body;
        $source.map_concurrent_scoped($limit, $call, |$outputs| async { $body }).await;
    }};
}
use in_both_forms;

/// A call that takes as many milliseconds as its item says.
fn wait(millis: u64) -> impl Future<Output = u64> {
    sleep(ms(millis)).map(move |()| millis)
}

/// An observer that does nothing.
fn ignore(_: &str, _: &Event) {}

type Seen<T> = Vec<(u128, Result<T, ErrorKind>)>;

/// All that a consumer gets, with the times, if it spends `pace` on each output.
async fn paced<T, E>(outputs: impl Stream<Item = Result<T, Error<E>>>, pace: u64) -> Seen<T> {
    let (began, mut seen, mut outputs) = (Instant::now(), Vec::new(), pin!(outputs));
    while let Some(output) = outputs.next().await {
        seen.push((began.elapsed().as_millis(), output.map_err(|error| error.kind())));
        if pace > 0 {
            sleep(ms(pace)).await;
        }
    }
    seen
}

async fn timed<T, E>(outputs: impl Stream<Item = Result<T, Error<E>>>) -> Seen<T> {
    paced(outputs, 0).await
}

/// Counts the calls that have been made and not yet dropped.
#[derive(Default)]
struct Alive(Arc<()>);

impl Alive {
    fn wait(&self, millis: u64) -> impl Future<Output = u64> + use<> {
        let token = self.0.clone();
        wait(millis).map(move |output| (output, token).0)
    }

    fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

fn tasks() -> usize {
    tokio::runtime::Handle::current().metrics().num_alive_tasks()
}
