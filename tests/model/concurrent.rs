//! `map_concurrent` beside a model of its own, since its calls run between the polls of the stream.
//!
//! Times come from so wide a range that no two events are at the same one by chance.

use std::sync::Arc;

use fastrand::Rng;
use futures::{FutureExt, Stream, StreamExt, stream};
use persevere::{Error, ErrorKind, prelude::*};
use tokio::time::{Duration, Instant, sleep, sleep_until};

use crate::drive::seeds;

type Ms = u64;

const LONG: Ms = 100_000_000;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Order {
    Completion,
    Input,
    Key,
}

/// What is written below `map_concurrent`.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Below {
    Stop,
    Cancel,
    Total,
}

#[derive(Debug, Clone, Copy)]
struct Item {
    at: Ms,
    key: u8,
    call: Ms,
    /// What the consumer spends on its output.
    pace: Ms,
}

#[derive(Debug)]
struct Case {
    items: Vec<Item>,
    end_at: Ms,
    fails: bool,
    limit: usize,
    read_ahead: usize,
    order: Order,
    below: (Below, Ms),
}

#[derive(Debug, Default, PartialEq)]
struct Trace {
    starts: Vec<(Ms, usize)>,
    /// With the checkpoint.
    outputs: Vec<(Ms, usize, Option<usize>)>,
    end: (Ms, Option<ErrorKind>),
}

impl Case {
    fn random(rng: &mut Rng) -> Self {
        let (is_bursty, is_slow, mut at) = (rng.bool(), rng.u8(..3) == 0, 0);
        let items = (0..rng.u8(..16)).map(|_| {
            at += if is_bursty && rng.u8(..5) > 0 { 0 } else { rng.u64(1..LONG / 2) };
            let pace = if is_slow && rng.bool() { rng.u64(1..LONG) } else { 0 };
            Item { at, key: rng.u8(..3), call: rng.u64(1..LONG), pace }
        });
        let items = items.collect();
        let below = [Below::Stop, Below::Cancel, Below::Total][rng.usize(..3)];
        Self {
            items,
            end_at: at + rng.u64(1..LONG),
            fails: rng.bool(),
            limit: [1, 2, 3, 5, usize::MAX][rng.usize(..5)],
            read_ahead: [0, 0, 1, 4, usize::MAX][rng.usize(..5)],
            order: [Order::Completion, Order::Input, Order::Key][rng.usize(..3)],
            below: (below, rng.u64(1..8 * LONG)),
        }
    }

    fn due(&self, below: Below) -> Ms {
        if self.below.0 == below { self.below.1 } else { 100 * LONG }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    AwaitsKey,
    Called { ends_at: Ms },
    AwaitsEarlier,
    Dropped,
    Yielded,
}

struct Model<'a> {
    case: &'a Case,
    now: Ms,
    /// Of each item that has been read.
    stages: Vec<Stage>,
    /// Set once nothing more is read.
    ending: Option<Option<ErrorKind>>,
    is_cut: bool,
    trace: Trace,
}

impl Model<'_> {
    fn calls(&self) -> impl Iterator<Item = (Ms, usize)> {
        self.stages.iter().zip(0..).filter_map(|(stage, item)| match *stage {
            Stage::Called { ends_at } => Some((ends_at, item)),
            _ => None,
        })
    }

    /// How many items from the first on have been yielded.
    fn done(&self) -> usize {
        self.stages.iter().take_while(|&&stage| stage == Stage::Yielded).count()
    }

    fn held(&self) -> usize {
        self.stages.iter().filter(|&&stage| stage != Stage::Yielded).count()
    }

    fn cut_if_due(&mut self) {
        let (kind, dropped_at) = match self.case.below {
            (_, at) if self.is_cut || at > self.now => return,
            (Below::Stop, _) => return,
            (Below::Cancel, _) => (ErrorKind::Cancelled, self.now),
            (Below::Total, at) => (ErrorKind::TotalTimeout, at),
        };
        for stage in &mut self.stages {
            if matches!(*stage, Stage::Called { ends_at } if ends_at > dropped_at) {
                *stage = Stage::Dropped;
            }
        }
        (self.is_cut, self.ending) = (true, Some(Some(kind)));
    }

    fn start_calls(&mut self) {
        let Case { items, limit, read_ahead, .. } = self.case;
        while !self.is_cut && self.calls().count() < *limit {
            let blocks = |earlier: usize, item: usize| {
                self.case.order == Order::Key
                    && items[earlier].key == items[item].key
                    && self.stages[earlier] != Stage::Yielded
            };
            let may_start = |&item: &usize| {
                self.stages[item] == Stage::AwaitsKey && !(0..item).any(|it| blocks(it, item))
            };
            if let Some(item) = (0..self.stages.len()).find(may_start) {
                self.stages[item] = Stage::Called { ends_at: self.now + items[item].call };
                self.trace.starts.push((self.now, item));
            } else if self.ending.is_some() || self.held() >= limit.saturating_add(*read_ahead) {
                break;
            } else if self.case.due(Below::Stop) <= self.now {
                self.ending = Some(Some(ErrorKind::Cancelled));
            } else if self.source_at() > self.now {
                break;
            } else if self.stages.len() < items.len() {
                self.stages.push(Stage::AwaitsKey);
            } else {
                self.ending = Some(self.case.fails.then_some(ErrorKind::Failed));
            }
        }
    }

    fn source_at(&self) -> Ms {
        self.case.items.get(self.stages.len()).map_or(self.case.end_at, |item| item.at)
    }

    fn poll(&mut self) -> Option<usize> {
        self.cut_if_due();
        loop {
            self.start_calls();
            if self.stages.get(self.done()) == Some(&Stage::AwaitsEarlier) {
                return Some(self.done());
            }
            let (_, item) = self.calls().min().filter(|&(ends_at, _)| ends_at <= self.now)?;
            if self.case.order != Order::Input || item == self.done() {
                return Some(item);
            }
            self.stages[item] = Stage::AwaitsEarlier;
        }
    }
}

fn expect(case: &Case) -> Trace {
    let (stages, trace) = Default::default();
    let mut model = Model { case, now: 0, stages, ending: None, is_cut: false, trace };
    loop {
        if let Some(item) = model.poll() {
            let before = model.done();
            model.stages[item] = Stage::Yielded;
            let checkpoint = (model.done() > before).then(|| model.done() - 1);
            model.trace.outputs.push((model.now, item, checkpoint));
            model.now += case.items[item].pace;
        } else if let Some(kind) = model.ending.filter(|_| model.is_cut || model.held() == 0) {
            return Trace { end: (model.now, kind), ..model.trace };
        } else {
            let times = model.calls().map(|call| call.0).chain([model.source_at(), case.below.1]);
            model.now = times.filter(|&time| time > model.now).min().unwrap();
        }
    }
}

type Output = Result<(usize, Option<usize>), Error<()>>;

async fn consume(case: &Case, began: Instant, outputs: impl Stream<Item = Output>) -> Trace {
    let now = || began.elapsed().as_millis() as Ms;
    let (mut outputs, mut trace) = (Box::pin(outputs), Trace::default());
    loop {
        let (item, checkpoint) = match outputs.next().await {
            Some(Ok(output)) => output,
            last => return Trace { end: (now(), last.map(|it| it.unwrap_err().kind())), ..trace },
        };
        trace.outputs.push((now(), item, checkpoint));
        if case.items[item].pace > 0 {
            sleep(Duration::from_millis(case.items[item].pace)).await;
        }
    }
}

async fn run(case: &Case, is_scoped: bool) -> Trace {
    let began = Instant::now();
    let at = move |time| began + Duration::from_millis(time);
    let items = case.items.iter().zip(0..).map(|(item, number)| (item.at, Some(Ok(number))));
    let source = stream::iter(items.chain([(case.end_at, case.fails.then_some(Err(())))]))
        .filter_map(|(time, item)| sleep_until(at(time)).map(move |()| item));
    let (mut starts, alive) = (Vec::new(), Arc::new(()));
    let call = |item: usize| {
        starts.push((began.elapsed().as_millis() as Ms, item));
        let alive = alive.clone();
        sleep(Duration::from_millis(case.items[item].call)).map(move |()| (item, alive).0)
    };
    // Macros, since the chains differ in type.
    macro_rules! finish {
        ($chain:expr) => {{
            let chain = $chain.read_ahead(case.read_ahead).with_checkpoint(|&item| item);
            let chain = chain.stop_on(sleep_until(at(case.due(Below::Stop))));
            let chain = chain.timeout_total_at(at(case.due(Below::Total)));
            consume(case, began, chain.cancel_on(sleep_until(at(case.due(Below::Cancel))))).await
        }};
    }
    macro_rules! ordered {
        ($chain:expr) => {
            match case.order {
                Order::Completion => finish!($chain),
                Order::Input => finish!($chain.in_order()),
                Order::Key => finish!($chain.in_order_by_key(|&item| case.items[item].key)),
            }
        };
    }
    let trace = if is_scoped {
        source.map_concurrent_scoped(case.limit, call, |it| async move { ordered!(it) }).await
    } else {
        let outputs = source.map_concurrent(case.limit, call);
        ordered!(outputs)
    };
    assert_eq!(Arc::strong_count(&alive), 1, "a call has outlived the stream");
    Trace { starts, ..trace }
}

#[tokio::test(start_paused = true)]
async fn concurrent_calls_keep_their_rules_in_every_order_and_both_forms() {
    // There is one stack here, where the other tests have many.
    for seed in seeds().flat_map(|seed| (0..20).map(move |part| (seed, part))) {
        let case = Case::random(&mut Rng::with_seed(seed.0.wrapping_mul(20).wrapping_add(seed.1)));
        for is_scoped in [false, true] {
            let replay = format!("MODEL_SEED={} MODEL_CASES=1, scoped: {is_scoped}", seed.0);
            assert_eq!(run(&case, is_scoped).await, expect(&case), "{replay}\n{case:?}");
        }
    }
}
