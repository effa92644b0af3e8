//! Turns a list of operator names into a real chain, with the settings of a case.

use std::{
    cell::RefCell,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{FusedFuture, ready},
    stream::{FusedStream, LocalBoxStream, poll_fn},
};
use persevere::{
    Chain, Error, Verdict,
    breaker::Class,
    deadline,
    op::{Many, One},
    prelude::*,
    schedule::{fixed, linear},
};
use tokio::time::Instant;

use crate::{
    case::{
        Arm, BEAT, CHECK_FAILURE, FALLBACK_VALUE, Filter, MAPPED, Source, Step, Waits, duration,
        millis,
    },
    item::Item,
    seen::{Answer, Call, Failure},
    stage::{Outcome, Stage},
};

/// A chain of either shape.
pub trait Subject {
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Answer;
    fn is_over(&self) -> bool;
}

impl<O, T: Item> Subject for Chain<O, T, u32, One> {
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Answer {
        answer(Future::poll(self, cx).map(Some))
    }

    fn is_over(&self) -> bool {
        FusedFuture::is_terminated(self)
    }
}

impl<O, T: Item> Subject for Chain<O, T, u32, Many> {
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Answer {
        answer(futures::Stream::poll_next(self, cx))
    }

    fn is_over(&self) -> bool {
        FusedStream::is_terminated(self)
    }
}

/// A chain that is polled under a propagated deadline.
pub struct Inheriting {
    chain: Rc<RefCell<Pin<Box<dyn Subject>>>>,
    polls: LocalBoxStream<'static, Answer>,
}

impl Inheriting {
    pub fn new(chain: Pin<Box<dyn Subject>>, deadline: Option<Instant>) -> Self {
        let chain = Rc::new(RefCell::new(chain));
        let polled = chain.clone();
        let polls = poll_fn(move |cx| Poll::Ready(Some(polled.borrow_mut().as_mut().poll(cx))));
        let carried = async { (deadline::carry(polls),) }.timeout_total_at(deadline);
        let (polls,) = carried.propagate_deadline().now_or_never().unwrap().unwrap();
        Self { chain, polls: Box::pin(polls) }
    }
}

impl Subject for Inheriting {
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Answer {
        let Poll::Ready(Some(answer)) = self.polls.as_mut().poll_next(cx) else { unreachable!() };
        answer
    }

    fn is_over(&self) -> bool {
        self.chain.borrow().is_over()
    }
}

fn answer(poll: Poll<Option<Result<impl Item, Error<u32>>>>) -> Answer {
    match poll {
        Poll::Pending => Answer::Pending,
        Poll::Ready(Some(Ok(value))) => Answer::Value(value.number()),
        Poll::Ready(Some(Err(error))) => Answer::Failed((&error).into()),
        Poll::Ready(None) => Answer::End,
    }
}

pub struct Stack {
    pub source: Source,
    pub names: &'static [&'static str],
    pub build: fn(&Rc<Stage>) -> Pin<Box<dyn Subject>>,
}

/// `stacks![Call: Each Retry; Feed: Total;]` is two stacks, each a source and its operators.
macro_rules! stacks {
    ($($source:ident: $($op:ident)*;)*) => {
        [$($crate::stacks::Stack {
            source: $crate::case::Source::$source,
            names: &[$(stringify!($op)),*],
            build: |stage| {
                use $crate::{case::*, stacks::*};
                let mut ops = stage.case.ops.iter().copied().enumerate();
                let chain = source!($source, stage.clone());
                $(let chain = apply!($op, chain, stage, ops.next().unwrap());)*
                Box::pin(chain)
            },
        }),*]
    };
}

macro_rules! source {
    (Call, $stage:expr) => {
        persevere::defer_with(calls($stage))
    };
    (Lend, $stage:expr) => {
        persevere::defer_mut($stage, lent_call)
    };
    (Once, $stage:expr) => {
        plain_call($stage)
    };
    (Dial, $stage:expr) => {
        persevere::defer_connect(dials($stage))
    };
    (Feed, $stage:expr) => {
        persevere::defer_stream({
            let stage = $stage;
            move || persevere::with_attempt(feeds(stage.clone()))
        })
    };
    (Resume, $stage:expr) => {
        persevere::resume_stream(0, connections($stage), advance($stage))
    };
    (Reuse, $stage:expr) => {
        persevere::reuse_stream(reused($stage))
    };
}

macro_rules! apply {
    (@ $op:expr, $pattern:pat => $call:expr) => {{
        let $pattern = $op else { unreachable!() };
        $call
    }};
    (Each, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Each(ms)) => $c.timeout_each(duration(ms))) };
    (Total, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Total(ms)) => $c.timeout_total(duration(ms))) };
    (TotalAt, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::TotalAt(ms)) => $c.timeout_total_at($s.began.checked_add(duration(ms)))) };
    (AsAttempt, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::AsAttempt) => $c.as_attempt()) };
    (Retry, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Retry(arm)) => $c.retry_when(verdict(arm), schedule(arm.waits)).on_retry(hook($s))) };
    (OrWhen, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::OrWhen(arm)) => $c.or_when(verdict(arm), schedule(arm.waits))) };
    (GiveUpEarly, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::GiveUpEarly) => $c.give_up_early()) };
    (ResetOnItem, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::ResetOnItem) => $c.reset_on_item()) };
    (ResetAfter, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::ResetAfter(ms)) => $c.reset_after(duration(ms))) };
    (Budget, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Budget) => $c.budget(&$s.budget)) };
    (Map, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Map) => $c.map_failure(map)) };
    (Flatten, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Flatten) => $c.map_failure(nest).flatten_errors()) };
    (Check, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Check(unwanted)) => $c.check(check($s, unwanted))) };
    (MapValue, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::MapValue) => $c.map_value(Box::new)) };
    (FilterValue, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::FilterValue(unwanted)) => $c.filter_value(keeps($s, unwanted))) };
    (Repeat, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Repeat(waits)) => $c.repeat(schedule(waits))) };
    (Cancel, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Cancel(at)) => $c.cancel_on($s.alarm(at))) };
    (Stop, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Stop(at)) => $c.stop_on($s.alarm(at))) };
    (Before, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Before(step)) => $c.before_retry(before_retry($s, step))) };
    (Until, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Until(wanted, waits)) => $c.retry_until(is_done(wanted), schedule(waits))) };
    (EachFrom, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::EachFrom(ms, count)) => $c.timeout_each_from(persevere::schedule::linear(duration(ms)).retries(count))) };
    (Fatal, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Fatal(on)) => $c.fatal_when(filter(on))) };
    (Next, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Next(arm)) => $c.next_when(verdict(arm))) };
    (Failover, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (place, Op::Failover(circuit)) => $c.failover(&$s.endpoints(place, circuit))) };
    (Fallback, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Fallback(on, step)) => $c.fallback(filter(on), fallback($s, step))) };
    (Hedge, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Hedge(ms, extra)) => $c.hedge(duration(ms), extra)) };
    (Breaker, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (place, Op::Breaker(circuit)) => $c.circuit_breaker(&$s.breaker(place, circuit)).classify(classify)) };
    (BreakerByError, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (place, Op::Breaker(circuit)) => $c.circuit_breaker(&$s.breaker(place, circuit)).classify_by_error(classify_error)) };
    (Guard, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (place, Op::Guard(answers)) => $c.guard($crate::guard::Scripted::new($s, place, answers))) };
    (First, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::First(ms)) => $c.timeout_first(duration(ms))) };
    (Connect, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Connect(ms)) => $c.timeout_connect(duration(ms))) };
    (FailOnEnd, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::FailOnEnd) => $c.fail_on_end(|| CHECK_FAILURE)) };
    (FallbackStream, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::FallbackStream(on, step)) => $c.fallback_stream(filter(on), fallback_stream($s, step))) };
    (Heartbeat, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Heartbeat(ms)) => $c.heartbeat(duration(ms), beat)) };
    (Batch, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Batch(max, ms)) => $c.batch(max, duration(ms))) };
    (Debounce, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Debounce(ms)) => $c.debounce(duration(ms))) };
    (Sample, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Sample(ms)) => $c.sample(duration(ms))) };
    (UntilFirstItem, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::UntilFirstItem) => $c.until_first_item()) };
    (Wake, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Wake(ms)) => $c.wake_on(signals($s, ms))) };
    (FixedRate, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::FixedRate) => $c.fixed_rate()) };
    (ContinueWhen, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::ContinueWhen(on)) => $c.continue_when(filter(on))) };
    (FinishConnection, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::FinishConnection) => $c.finish_connection()) };
    (Healthy, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Healthy(ms)) => $c.healthy_after(duration(ms))) };
    (Summary, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Summary) => $c.with_summary()) };
    (Events, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Events) => $c.connection_events()) };
    (Bulkhead, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (place, Op::Bulkhead(limit)) => $c.bulkhead(&$s.bulkhead(place, limit))) };
    (RateLimit, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::RateLimit(ms)) => $c.rate_limit(&persevere::RateLimiter::new(1, duration(ms)))) };
    (Propagate, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Propagate) => $c.propagate_deadline()) };
    (Inherit, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Inherit(at)) => Inheriting::new(Box::pin($c), $s.began.checked_add(duration(at)))) };
    (Observe, $c:ident, $s:ident, $op:expr) => { apply!(@ $op, (_, Op::Observe) => $c.observe("case", $s.auditor())) };
}

pub(crate) use {apply, source, stacks};

// The closures are made out here so that all stacks share their types, and so their machine code.

type Boxed<T> = futures::future::LocalBoxFuture<'static, T>;
type Items<T = u32> = LocalBoxStream<'static, Result<T, u32>>;

pub fn calls(stage: Rc<Stage>) -> impl FnMut(persevere::Attempt) -> Boxed<Outcome> {
    move |attempt| Box::pin(stage.call(Some(attempt)))
}

pub fn lent_call(stage: persevere::Lent<Rc<Stage>>) -> Boxed<Outcome> {
    let call = stage.call(None);
    Box::pin(call.inspect(move |_| drop(stage)))
}

pub fn feeds(stage: Rc<Stage>) -> impl FnMut(persevere::Attempt) -> Items {
    move |attempt| Box::pin(stage.feed(attempt))
}

pub fn connections(stage: Rc<Stage>) -> impl FnMut(u32) -> Boxed<Result<Items, u32>> {
    move |cursor| Box::pin(stage.connect(cursor).map(|items| Ok(Box::pin(items?) as Items)))
}

pub fn dials(stage: Rc<Stage>) -> impl FnMut() -> Boxed<Result<Items, u32>> {
    let mut connect = connections(stage);
    move || connect(0)
}

pub fn plain_call(stage: Rc<Stage>) -> Boxed<Outcome> {
    Box::pin(async move { stage.call(None).await })
}

pub fn reused(stage: Rc<Stage>) -> Items {
    Box::pin(stage.reused())
}

pub fn advance(stage: Rc<Stage>) -> impl FnMut(&mut u32, &u32) {
    move |cursor, &item| {
        stage.log.borrow_mut().advanced.push(item);
        *cursor = item + 1;
    }
}

pub fn signals(stage: &Rc<Stage>, period: u64) -> impl Fn() -> Boxed<()> + use<> {
    let stage = stage.clone();
    move || Box::pin(stage.alarm((stage.now() + 1).next_multiple_of(period)))
}

pub fn beat<T: Item>() -> T {
    T::of(BEAT)
}

pub fn schedule(waits: Waits) -> Box<dyn Schedule> {
    let Waits { first, retries, within, .. } = waits;
    let (first, within) = (duration(first), duration(within));
    match waits.linear {
        true => Box::new(linear(first).retries(retries).within(within)),
        false => Box::new(fixed(first).retries(retries).within(within)),
    }
}

pub fn filter(filter: Filter) -> impl Fn(&Error<u32>) -> bool {
    move |error| match filter {
        Filter::Any => true,
        Filter::Timeouts => error.is_timeout(),
        Filter::Rejections => error.is_rejected(),
        Filter::EvenFailures => error.failed_with(|failure| failure % 2 == 0),
    }
}

pub fn verdict(arm: Arm) -> impl Fn(&Error<u32>) -> Verdict {
    move |error| match (filter(arm.filter)(error), arm.demand) {
        (true, Some(demand)) if arm.exactly => Verdict::RetryExactly(duration(demand)),
        (true, Some(demand)) => Verdict::RetryAfter(duration(demand)),
        (matched, _) => matched.into(),
    }
}

pub fn hook(stage: &Rc<Stage>) -> impl Fn(&Error<u32>, Duration) + use<> {
    let stage = stage.clone();
    move |error, wait| {
        let Failure { kind, attempts, elapsed, .. } = error.into();
        let call = Call::OnRetry { kind, attempts, elapsed, wait: millis(wait) };
        stage.effects.borrow_mut().calls.push(call);
    }
}

pub fn fallback<T: Item>(
    stage: &Rc<Stage>,
    step: Step,
) -> impl Fn(&Error<u32>) -> Boxed<Result<T, u32>> + use<T> {
    let stage = stage.clone();
    move |error| {
        stage.effects.borrow_mut().calls.push(Call::Fallback { kind: error.kind() });
        Box::pin(stage.answer(step).map(|answer| answer.map(T::of)))
    }
}

pub fn before_retry(
    stage: &Rc<Stage>,
    step: Step,
) -> impl Fn(&Error<u32>) -> Boxed<Result<(), u32>> + use<> {
    let stage = stage.clone();
    move |error| {
        stage.effects.borrow_mut().calls.push(Call::BeforeRetry { kind: error.kind() });
        Box::pin(stage.answer(step).map(|answer| answer.map(drop)))
    }
}

pub fn is_done<T: Item>(wanted: u32) -> impl Fn(&T) -> bool {
    move |value| value.number() % 3 == wanted
}

pub fn fallback_stream<T: Item>(
    stage: &Rc<Stage>,
    step: Step,
) -> impl Fn(&Error<u32>) -> Items<T> + use<T> {
    let answer = fallback(stage, step);
    move |error| Box::pin(answer(error).into_stream())
}

pub fn check<T: Item>(
    stage: &Rc<Stage>,
    unwanted: u32,
) -> impl FnMut(&T) -> Result<(), u32> + use<T> {
    let (stage, mut refused) = (stage.clone(), None);
    move |item| {
        let number = item.number();
        if number >= BEAT || number % 3 != unwanted || refused.replace(number) == Some(number) {
            return Ok(());
        }
        stage.log.borrow_mut().refused += usize::from(number < FALLBACK_VALUE);
        Err(CHECK_FAILURE)
    }
}

pub fn keeps<T: Item>(stage: &Rc<Stage>, unwanted: u32) -> impl Fn(&T) -> bool + use<T> {
    let stage = stage.clone();
    move |item| {
        let is_dropped = crate::case::is_dropped(item.number(), unwanted);
        if is_dropped && item.number() < FALLBACK_VALUE {
            stage.log.borrow_mut().dropped.push(item.number());
        }
        !is_dropped
    }
}

pub fn map(failure: u32) -> u32 {
    failure + MAPPED
}

pub fn nest(failure: u32) -> Error<u32> {
    defer(|| ready(Err::<(), _>(failure))).now_or_never().unwrap().unwrap_err()
}

pub fn classify(failure: &u32) -> Class {
    match failure % MAPPED {
        2 => Class::Success,
        3 => Class::Ignored,
        _ => Class::Failure,
    }
}

/// The same classes as [`classify`]. It is asked about nothing but failures and timeouts.
pub fn classify_error(error: &Error<u32>) -> Class {
    if error.is_timeout() {
        return Class::Failure;
    }
    assert_eq!(error.kind(), persevere::ErrorKind::Failed);
    classify(error.last_failure().unwrap())
}
