//! The operators that run what is above them more than once.

use std::mem;

use persevere::{ErrorKind, StopReason};

use super::{
    Below, Cut, World,
    fairness::Note,
    node::{Node, matches},
    uptime::Uptime,
};
use crate::{
    case::{Arm, LOST, Ms, NEVER, Op, Step, Waits},
    seen::{Answer, Call, Failure},
};

const RESTARTS_WITHOUT_A_WAIT: u32 = 32;

pub(super) fn delay(waits: Waits, retry: u32, elapsed: Ms) -> Option<Ms> {
    let delay = waits.first * if waits.linear { retry.into() } else { 1 };
    (retry <= waits.retries && elapsed + delay <= waits.within).then_some(delay)
}

/// When a restart after `wait` is due, given that a chain never spins.
pub(super) fn restart_at(world: &mut World, wait: Ms) -> Ms {
    if wait > 0 {
        return world.after(wait);
    }
    if world.pending_since_restart && world.now > world.last_restart {
        world.streak = 0;
    }
    (world.last_restart, world.pending_since_restart) = (world.now, false);
    if world.streak < RESTARTS_WITHOUT_A_WAIT {
        world.streak += 1;
        return world.now;
    }
    world.streak = 0;
    world.after(1)
}

/// The calls that follow the operator at `place` and set it up.
pub(super) fn settings<'a>(world: &World<'a>, place: usize) -> impl Iterator<Item = Op> + use<'a> {
    use Op::*;
    let rest = world.case.ops[place + 1..].iter().copied();
    rest.take_while(|op| {
        matches!(
            op,
            OrWhen(_) | GiveUpEarly | ResetOnItem | ResetAfter(_) | Budget | Before(_) | Fatal(_)
        ) || matches!(
            op,
            Next(_) | Healthy(_) | UntilFirstItem | FixedRate | ContinueWhen(_) | FinishConnection
        )
    })
}

pub struct Retry {
    place: usize,
    arms: Vec<(Arm, u32)>,
    began: Ms,
    /// That of the schedule which set the latest wait.
    within: Ms,
    had_item: bool,
    uptime: Uptime,
    resume: Ms,
    is_waiting: bool,
    is_demanded: bool,
    /// Whether an item has come in any attempt.
    has_delivered: bool,
    /// A running `before_retry`: when it ends, the error, and the wait that follows.
    pub hook: Option<(Ms, Failure, Ms)>,
}

impl Retry {
    pub fn new(world: &mut World, place: usize) -> Self {
        let mut arms = Vec::new();
        for op in std::iter::once(world.case.ops[place]).chain(settings(world, place)) {
            match op {
                Op::Retry(arm) | Op::OrWhen(arm) => arms.push((arm, 0)),
                Op::Budget => world.count_call(place),
                _ => {}
            }
        }
        Self {
            place,
            arms,
            began: world.now,
            within: 0,
            had_item: false,
            uptime: Uptime::default(),
            resume: 0,
            is_waiting: false,
            is_demanded: false,
            has_delivered: false,
            hook: None,
        }
    }

    pub(super) fn poll(&mut self, above: &mut [Node], world: &mut World, below: Below) -> Answer {
        let step = settings(world, self.place).find_map(|op| match op {
            Op::Before(step) => Some(step),
            _ => None,
        });
        while self.is_ready(world, below) {
            if let Some((_, failure, wait)) = self.hook.take() {
                if let Some(Step::Fail(_, failure)) = step {
                    return world.fail(failure, self.place);
                }
                let failure = Failure { elapsed: world.counts(self.place).1, ..failure };
                if self.gives_up(world, below, failure, wait) {
                    return Answer::Failed(Failure {
                        stop: Some(StopReason::NoTimeLeft),
                        ..failure
                    });
                }
                if world.now - self.began + wait > self.within {
                    return Answer::Failed(Failure {
                        stop: Some(StopReason::ScheduleSpent),
                        ..failure
                    });
                }
                self.wait(world, below, failure, wait);
                continue;
            }
            if self.is_waiting && below.stopping {
                break;
            }
            if mem::take(&mut self.is_waiting) {
                self.resume = 0;
                world.renew_signal();
            }
            let first_note = world.notes.len();
            let answer = above[0].poll(world, below);
            if above[0].stream {
                self.uptime.follow(world, below, first_note, answer);
                self.reset_if_healthy(world, answer);
            }
            let Answer::Failed(failure) = answer else { return answer };
            let mut failure = world.describe(failure, self.place);
            let wait = match self.decide(world, below, &mut failure) {
                Ok(wait) => wait,
                Err(stop) => return Answer::Failed(Failure { stop: Some(stop), ..failure }),
            };
            world.recover(failure.kind);
            match step.filter(|_| world.after(wait) < below.if_idle && !below.stopping) {
                Some(step) => {
                    world.effects.calls.push(Call::BeforeRetry { kind: failure.kind });
                    self.hook = Some((world.after(step.takes()), failure, wait));
                }
                None => self.wait(world, below, failure, wait),
            }
            above[0] = Node::new(world.case, self.place);
        }
        Answer::Pending
    }

    fn is_ready(&self, world: &mut World, below: Below) -> bool {
        if let Some((due, ..)) = self.hook {
            return world.reached(due);
        }
        let signal = world.signal.filter(|_| self.is_waiting && !self.is_demanded);
        world.reached(self.resume)
            || signal.is_some_and(|(at, _)| world.reached(at) && below.may_start(world.now))
    }

    /// When its hook or its wait is over.
    pub(super) fn ready_at(&self) -> Ms {
        self.hook.map_or(if self.is_waiting { self.resume } else { Ms::MAX }, |(due, ..)| due)
    }

    fn wait(&mut self, world: &mut World, below: Below, failure: Failure, wait: Ms) {
        let Failure { kind, attempts, elapsed, .. } = failure;
        if below.may_start(world.now) {
            world.effects.calls.push(Call::OnRetry { kind, attempts, elapsed, wait });
            world.events.push(LOST);
        }
        self.is_demanded = failure.retry_after.is_some();
        (self.resume, self.is_waiting) = (restart_at(world, wait), true);
    }

    fn gives_up(&self, world: &World, below: Below, failure: Failure, wait: Ms) -> bool {
        let early = settings(world, self.place).any(|op| matches!(op, Op::GiveUpEarly));
        let must_fit = if early { Some(wait) } else { failure.retry_after };
        must_fit.is_some_and(|wait| world.after(wait) >= below.if_idle)
    }

    fn reset_if_healthy(&mut self, world: &World, answer: Answer) {
        self.had_item |= matches!(answer, Answer::Value(_));
        self.has_delivered |= self.had_item;
        let Answer::Failed(_) = answer else { return };
        let (had_item, uptime) = (mem::take(&mut self.had_item), mem::take(&mut self.uptime));
        let enough = settings(world, self.place).find_map(|op| match op {
            Op::ResetAfter(enough) => Some(enough),
            _ => None,
        });
        let on_item = settings(world, self.place).any(|op| matches!(op, Op::ResetOnItem));
        if (on_item && had_item) || uptime.has_reached(enough.unwrap_or(60_000)) {
            self.began = world.now;
            self.arms.iter_mut().for_each(|(_, count)| *count = 0);
        }
    }

    fn decide(
        &mut self,
        world: &mut World,
        below: Below,
        failure: &mut Failure,
    ) -> Result<Ms, StopReason> {
        let budgeted = settings(world, self.place).any(|op| matches!(op, Op::Budget));
        if self.has_delivered
            && settings(world, self.place).any(|op| matches!(op, Op::UntilFirstItem))
        {
            return Err(StopReason::NotRetryable);
        }
        for earlier in world.earlier.clone() {
            let matching = self.arms.iter().find(|(arm, _)| matches(arm.filter, earlier));
            let demand = matching.and_then(|(arm, _)| arm.demand);
            world.demand(earlier, demand);
            failure.retry_after = failure.retry_after.max(earlier.retry_after).max(demand);
        }
        let matching = self.arms.iter_mut().find(|(arm, _)| matches(arm.filter, *failure));
        let (arm, count) = matching.ok_or(StopReason::NotRetryable)?;
        world.demand(*failure, arm.demand);
        *count += 1;
        self.within = arm.waits.within;
        failure.retry_after = failure.retry_after.max(arm.demand);
        let elapsed = world.now - self.began;
        let exactly = arm.exactly && arm.demand.is_some();
        let waits = if exactly { Waits { first: 0, ..arm.waits } } else { arm.waits };
        let delay = delay(waits, *count, elapsed).ok_or(StopReason::ScheduleSpent)?;
        let wait = delay.max(failure.retry_after.unwrap_or(0));

        let too_late = world.after(wait) >= below.if_idle;
        let unfit = |demand| elapsed.saturating_add(demand) > waits.within;
        if failure.retry_after.is_some_and(unfit) || self.gives_up(world, below, *failure, wait) {
            return Err(StopReason::NoTimeLeft);
        }
        // A wait that the deadline will cut leads to no retry, so it is free.
        if !too_late && !below.stopping && budgeted && !world.spend() {
            return Err(StopReason::BudgetSpent);
        }
        Ok(wait)
    }
}

pub struct Repeat {
    place: usize,
    waits: Waits,
    began: Ms,
    rounds: u32,
    /// When the running round was due, and when it started.
    round: (Ms, Ms),
    uptime: Uptime,
    phase: Phase,
}

enum Phase {
    Running { had_item: bool },
    Due(Ms),
    NoMore,
}

impl Repeat {
    pub fn new(world: &mut World, place: usize, waits: Waits) -> Self {
        world.join_round(place);
        if !world.runs_streams() {
            world.notes.push(Note::Up);
        }
        Self {
            place,
            waits,
            began: world.now,
            rounds: 0,
            round: (world.now, world.now),
            uptime: Uptime::default(),
            phase: Phase::Running { had_item: false },
        }
    }

    /// Only a round that was cut or has failed goes on counting under a retry below.
    pub(super) fn cut(self, world: &mut World) {
        if !matches!(self.phase, Phase::Running { .. }) {
            world.rounds.remove(&self.place);
        }
    }

    pub(super) fn poll(&mut self, above: &mut [Node], world: &mut World, below: Below) -> Answer {
        loop {
            let had_item = match self.phase {
                Phase::NoMore => {
                    world.rounds.remove(&self.place);
                    return Answer::End;
                }
                Phase::Due(at) if !world.reached(at) || !below.may_start(world.now) => {
                    return Answer::Pending;
                }
                Phase::Due(at) => {
                    self.round = (at, world.now);
                    above[0] = Node::new(world.case, self.place);
                    world.rounds.remove(&self.place);
                    world.join_round(self.place);
                    false
                }
                Phase::Running { had_item } => had_item,
            };
            let first_note = world.notes.len();
            let answer = above[0].poll(world, below);
            self.uptime.follow(world, below, first_note, answer);
            let had_item = had_item || matches!(answer, Answer::Value(_));
            self.phase = Phase::Running { had_item };
            let failure = match answer {
                Answer::Failed(failure) => Some(world.describe(failure, self.place)),
                _ if above[0].ends_with(answer) => None,
                _ => return answer,
            };
            let demand = failure.and_then(|failure| failure.retry_after).unwrap_or(0);
            if let Some(failure) = failure {
                let goes_on = settings(world, self.place)
                    .any(|op| matches!(op, Op::ContinueWhen(filter) if matches(filter, failure)));
                if !goes_on || demand == NEVER {
                    return answer;
                }
            }
            // A good round's failures are forgotten, but not those that a retry below has seen.
            if failure.is_none()
                && !world.case.ops[self.place..].iter().any(|op| matches!(op, Op::Retry(_)))
            {
                world.last = None;
            }
            if world.runs_streams() {
                world.notes.push(Note::Down);
            }
            let uptime = mem::take(&mut self.uptime);
            let healthy = settings(world, self.place).any(|op| match op {
                Op::ResetOnItem => had_item,
                Op::ResetAfter(enough) => uptime.has_reached(enough),
                _ => false,
            });
            if healthy {
                (self.rounds, self.began) = (0, world.now);
            }
            self.rounds += 1;
            let is_fixed_rate = settings(world, self.place).any(|op| matches!(op, Op::FixedRate));
            let (due, started) = self.round;
            let next_round = |wait| match wait {
                1.. if is_fixed_rate => {
                    let earliest = world.after(demand).max(started + 1);
                    due + (earliest - due).next_multiple_of(wait)
                }
                _ => world.after(wait.max(demand)),
            };
            let from = if is_fixed_rate { due.max(self.began) } else { world.now };
            let wait = delay(self.waits, self.rounds, from - self.began)
                .filter(|&wait| next_round(wait) - self.began <= self.waits.within);
            self.phase = match wait {
                None if failure.is_some() => return answer,
                None => Phase::NoMore,
                Some(period @ 1..) if is_fixed_rate => Phase::Due(next_round(period)),
                Some(0) if had_item && demand == 0 => Phase::Due(world.now),
                Some(wait) => Phase::Due(restart_at(world, wait.max(demand))),
            };
            failure.inspect(|failure| world.recover(failure.kind));
            if !matches!(self.phase, Phase::NoMore) && !below.stopping {
                world.events.push(LOST);
            }
            if let Answer::Value(_) = answer {
                return answer;
            }
        }
    }
}

pub struct Hedge {
    place: usize,
    delay: Ms,
    left: u32,
    next: Option<Ms>,
    /// The attempts that failures have called for, and the end of the waits that they demanded.
    owed: u32,
    not_before: Ms,
    /// The latest failure, while nothing runs.
    last: Option<Failure>,
    has_started: bool,
    budgeted: bool,
    earlier: Vec<Failure>,
}

impl Hedge {
    pub fn new(world: &mut World, place: usize, delay: Ms, extra: u32) -> Self {
        let budgeted = settings(world, place).any(|op| matches!(op, Op::Budget));
        if budgeted {
            world.count_call(place);
        }
        Self {
            place,
            delay,
            left: extra,
            next: None,
            owed: 0,
            not_before: 0,
            last: None,
            has_started: false,
            budgeted,
            earlier: Vec::new(),
        }
    }

    pub(super) fn poll(&mut self, runs: &mut Vec<Node>, world: &mut World, below: Below) -> Answer {
        let (mut turn, mut is_new) = (0, false);
        loop {
            while turn < runs.len() {
                let (before, due) = (world.effects.started, world.due);
                let answer = runs[turn].poll(world, below);
                let has_started = world.effects.started > before;
                self.has_started |= has_started;
                let is_held_back = std::mem::take(&mut is_new) && !has_started;
                let queues = is_held_back && runs.len() == 1 && answer == Answer::Pending;
                self.has_started &= !queues;
                let is_left_out = is_held_back && !queues;
                if is_left_out {
                    world.due = due;
                }
                world.allowance += u32::from(is_left_out && self.budgeted);
                if !world.earlier.is_empty() {
                    self.keep_last();
                    self.earlier.append(&mut world.earlier);
                }
                let is_fatal = settings(world, self.place).any(|op| match (op, answer) {
                    (Op::Fatal(filter), Answer::Failed(failure)) => {
                        matches(filter, world.describe(failure, self.place))
                    }
                    _ => false,
                });
                let answer = match answer {
                    Answer::Failed(failure) if !is_fatal => {
                        Answer::Failed(self.ask_for_next(failure, world, below))
                    }
                    answer => answer,
                };
                match answer {
                    Answer::Pending if is_left_out => runs.remove(turn).cut(world, Cut::Unwanted),
                    Answer::Pending => turn += 1,
                    Answer::Failed(failure) => {
                        runs.remove(turn);
                        self.keep_last();
                        self.last = Some(world.describe(failure, self.place));
                        if is_fatal {
                            return self.fail(world, true);
                        }
                    }
                    answer => return answer,
                }
            }
            if runs.is_empty() && (self.left == 0 || self.owed == 0 || below.stopping) {
                return self.fail(world, false);
            }
            if !runs.is_empty() {
                self.keep_last();
                if world.now >= below.nearest {
                    world.earlier.append(&mut self.earlier);
                }
            }
            if self.left == 0 || (!self.has_started && !runs.is_empty()) {
                return Answer::Pending;
            }
            let delay = if self.owed > 0 { 0 } else { self.delay };
            let next = *self.next.get_or_insert_with(|| restart_at(world, delay));
            if below.stopping
                || !world.reached(next.max(self.not_before))
                || !below.may_start(world.now)
            {
                return Answer::Pending;
            }
            (self.left, self.next, self.owed) = (self.left - 1, None, self.owed.saturating_sub(1));
            if !self.budgeted || world.spend() {
                runs.push(Node::new(world.case, self.place));
                is_new = true;
            }
        }
    }

    fn ask_for_next(&mut self, failure: Failure, world: &mut World, below: Below) -> Failure {
        let arm = settings(world, self.place).find_map(|op| match op {
            Op::Next(arm) => Some(arm),
            _ => None,
        });
        let Some(arm) = arm.filter(|arm| matches(arm.filter, world.describe(failure, self.place)))
        else {
            return failure;
        };
        world.demand(failure, arm.demand);
        let retry_after = failure.retry_after.max(arm.demand);
        let end = world.after(retry_after.unwrap_or(0));
        if end >= below.if_idle {
            self.left = 0;
        } else if end > world.now {
            self.not_before = self.not_before.max(end);
        }
        (self.owed, self.next) = (self.owed + 1, None);
        Failure { retry_after, ..failure }
    }

    /// A rejection is forgotten once the race goes on without it.
    fn keep_last(&mut self) {
        let is_real =
            |it: &Failure| !matches!(it.kind, ErrorKind::CircuitOpen | ErrorKind::Refused);
        self.earlier.extend(self.last.take().filter(is_real));
    }

    fn fail(&mut self, world: &mut World, is_fatal: bool) -> Answer {
        let failure = self.last.take().or_else(|| self.earlier.pop()).unwrap();
        let real = self.earlier.pop_if(|_| failure.kind == ErrorKind::Refused && !is_fatal);
        let failure = Failure { elapsed: world.counts(self.place).1, ..real.unwrap_or(failure) };
        let demands = self.earlier.iter().map(|earlier| earlier.retry_after);
        let retry_after = demands.fold(failure.retry_after, Option::max);
        world.earlier.append(&mut self.earlier);
        Answer::Failed(Failure { retry_after, ..failure })
    }
}
