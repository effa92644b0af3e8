//! The user's side of a real chain: scripted attempts, guards and observers, all recorded.
//!
//! The attempts use no tokio timer, so none can wake the chain in place of its own.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    future::poll_fn,
    rc::Rc,
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use futures::{Stream, stream};
use persevere::{
    Attempt, Bulkhead, Endpoint, Endpoints, RetryBudget,
    breaker::{CircuitBreaker, Trip},
    observe::{Event, Observer},
};
use tokio::time::Instant;

use crate::{
    case::{Case, Circuit, FALLBACK_VALUE, Ms, NEVER, Op, Step, duration, millis},
    seen::Effects,
};

pub struct Stage {
    pub case: Case,
    pub began: Instant,
    pub effects: RefCell<Effects>,
    pub budget: RetryBudget,
    /// By the operator's place in the chain.
    pub breakers: RefCell<Vec<(usize, CircuitBreaker)>>,
    pub bulkheads: RefCell<Vec<(usize, Bulkhead)>>,
    /// How many each scripted guard has out.
    pub permits: RefCell<BTreeMap<usize, usize>>,
    pub log: RefCell<Log>,
    pub audits: RefCell<Vec<Rc<RefCell<Audit>>>>,
    alarms: RefCell<Vec<(Ms, std::rc::Weak<RefCell<Waker>>)>>,
}

/// What has become of the entries of a resumed log.
#[derive(Default)]
pub struct Log {
    pub read: usize,
    pub refused: usize,
    pub dropped: Vec<u32>,
    pub advanced: Vec<u32>,
}

impl Stage {
    pub fn new(case: Case) -> Rc<Self> {
        let day = Duration::from_secs(86_400);
        let budget = RetryBudget::builder().percent(100).floor_per_second(0).window(day).build();
        (0..case.allowance).for_each(|_| budget.record_call());
        Rc::new(Self {
            case,
            began: Instant::now(),
            effects: RefCell::default(),
            budget,
            breakers: RefCell::default(),
            bulkheads: RefCell::default(),
            permits: RefCell::default(),
            log: RefCell::default(),
            audits: RefCell::default(),
            alarms: RefCell::default(),
        })
    }

    pub fn now(&self) -> Ms {
        millis(self.began.elapsed())
    }

    pub fn next_alarm(&self) -> Ms {
        self.alarms.borrow().iter().map(|(at, _)| *at).min().unwrap_or(NEVER)
    }

    /// Wakes whatever has come due and is not yet dropped.
    pub fn ring(&self) {
        let now = self.now();
        for (_, waker) in self.alarms.borrow_mut().extract_if(.., |(at, _)| *at <= now) {
            waker.upgrade().inspect(|waker| waker.borrow().wake_by_ref());
        }
    }

    /// Completes at `at`, and wakes only the waker of its latest poll.
    pub fn alarm(self: &Rc<Self>, at: Ms) -> impl Future<Output = ()> + Unpin + use<> {
        let (stage, waker) = (self.clone(), Rc::new(RefCell::new(Waker::noop().clone())));
        self.alarms.borrow_mut().push((at, Rc::downgrade(&waker)));
        poll_fn(move |cx| {
            waker.borrow_mut().clone_from(cx.waker());
            if stage.now() >= at { Poll::Ready(()) } else { Poll::Pending }
        })
    }

    fn start(self: &Rc<Self>, told: Option<Attempt>) -> Run {
        let told = told.map(|attempt| {
            let deadline = attempt.deadline().map_or(NEVER, |at| millis(at - self.began));
            let remaining = attempt.remaining().map_or(NEVER, |left| self.now() + millis(left));
            assert_eq!(deadline, remaining, "`deadline` and `remaining` disagree");
            let current = persevere::deadline::current();
            let propagated = self.case.ops.iter().fold(NEVER, |nearest, op| match op {
                Op::Propagate => nearest.min(deadline),
                Op::Inherit(at) => nearest.min(*at),
                _ => nearest,
            });
            assert_eq!(current.map_or(NEVER, |at| millis(at - self.began)), propagated);
            (attempt.number(), deadline)
        });
        let id = self.effects.borrow_mut().start(told);
        Run { stage: self.clone(), id, step: 0, alarm: None }
    }

    pub fn call(self: &Rc<Self>, told: Option<Attempt>) -> impl Future<Output = Outcome> + use<> {
        let mut run = self.start(told);
        poll_fn(move |cx| run.poll(cx).map(Option::unwrap))
    }

    pub fn feed(self: &Rc<Self>, told: Attempt) -> impl Stream<Item = Outcome> + use<> {
        let mut run = self.start(Some(told));
        stream::poll_fn(move |cx| run.poll(cx))
    }

    /// Connects to a log of the numbers from `cursor` on.
    pub fn connect(
        self: &Rc<Self>,
        cursor: u32,
    ) -> impl Future<Output = Result<impl Stream<Item = Outcome> + use<>, u32>> + use<> {
        let mut run = self.start(None);
        async move {
            poll_fn(|cx| run.poll(cx)).await.unwrap()?;
            let mut log = cursor..;
            Ok(stream::poll_fn(move |cx| {
                run.poll(cx).map_ok(|_| {
                    run.stage.log.borrow_mut().read += 1;
                    log.next().unwrap()
                })
            }))
        }
    }

    /// Its items are the numbers of the steps that give them.
    pub fn reused(self: &Rc<Self>) -> impl Stream<Item = Outcome> + use<> {
        stream::unfold((self.clone(), 0), |(stage, taken)| async move {
            let step = stage.case.reused_step(taken);
            let answer = stage.answer(step).await.map(|_| taken as u32);
            Some((answer, (stage, taken + 1)))
        })
    }

    pub fn bulkhead(&self, place: usize, limit: u32) -> Bulkhead {
        let bulkhead = Bulkhead::new(limit);
        self.bulkheads.borrow_mut().push((place, bulkhead.clone()));
        bulkhead
    }

    pub fn answer(self: &Rc<Self>, step: Step) -> impl Future<Output = Outcome> + use<> {
        let alarm = self.alarm(self.now().saturating_add(step.takes()));
        async move {
            alarm.await;
            if let Step::Fail(_, failure) = step { Err(failure) } else { Ok(FALLBACK_VALUE) }
        }
    }

    pub fn breaker(&self, place: usize, circuit: Circuit) -> CircuitBreaker {
        let settings = CircuitBreaker::builder(Trip::consecutive(circuit.trip))
            .open_for(duration(circuit.open_for))
            .probes(circuit.probes);
        let slow_after = circuit.slow_after.map(duration);
        let breaker =
            slow_after.into_iter().fold(settings, |it, limit| it.slow_after(limit)).build();
        for _ in (0..circuit.trip).filter(|_| circuit.tripped) {
            breaker.try_acquire().unwrap().failure("before the case");
        }
        self.breakers.borrow_mut().push((place, breaker.clone()));
        breaker
    }

    pub fn endpoints(&self, place: usize, circuit: Circuit) -> Endpoints<()> {
        Endpoints::new(["first", "second"].map(|name| {
            let endpoint = Endpoint::new(name, ()).bulkhead(&self.bulkhead(place, 1));
            endpoint.circuit_breaker(&self.breaker(place, circuit))
        }))
    }

    pub fn auditor(&self) -> Auditor {
        let audit = Rc::<RefCell<Audit>>::default();
        self.audits.borrow_mut().push(audit.clone());
        Auditor(audit)
    }
}

pub type Outcome = Result<u32, u32>;

/// One attempt. It panics if it is polled after its last step.
struct Run {
    stage: Rc<Stage>,
    id: u32,
    step: usize,
    alarm: Option<futures::future::LocalBoxFuture<'static, ()>>,
}

impl Run {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Outcome>> {
        let Self { stage, id, step, alarm } = self;
        let next = *stage.case.plan(*id).get(*step).expect("an attempt was polled after its end");
        let due = stage.now().saturating_add(next.takes());
        ready!(alarm.get_or_insert_with(|| Box::pin(stage.alarm(due))).as_mut().poll(cx));
        (*step, *alarm) = (*step + 1, None);
        Poll::Ready(match next {
            Step::Give(_) => Some(Ok(*id + *step as u32 - 1)),
            Step::Fail(_, failure) => Some(Err(failure)),
            Step::End(_) => None,
        })
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.stage.effects.borrow_mut().drop_attempt(self.id);
    }
}

/// What one observer has been told.
#[derive(Debug, Default)]
pub struct Audit {
    pub started: u32,
    /// The numbers of the attempts that have started and not ended.
    pub running: Vec<u32>,
    /// The numbers of those that ended without running.
    pub strays: Vec<u32>,
    /// Whether anything has happened since the last `Finished`.
    pub unfinished: bool,
}

pub struct Auditor(Rc<RefCell<Audit>>);

impl Observer for Auditor {
    fn on_event(&self, _: &str, event: &Event<'_>) {
        let audit = &mut *self.0.borrow_mut();
        audit.unfinished = !matches!(event, Event::Finished { .. });
        match *event {
            Event::AttemptStarted { attempt, .. } => {
                audit.started += 1;
                audit.running.push(attempt);
            }
            Event::AttemptEnded { attempt, .. } => {
                match audit.running.iter().position(|&number| number == attempt) {
                    Some(index) => _ = audit.running.remove(index),
                    None => audit.strays.push(attempt),
                }
            }
            _ => {}
        }
    }
}
