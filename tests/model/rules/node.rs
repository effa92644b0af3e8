//! One run of one operator, with everything above it.

use persevere::{ErrorKind, StopReason, breaker::Class};

use super::{
    Below, Cut, World,
    fairness::{self, Note},
    restart::{Hedge, Repeat, Retry},
    until::Until,
};
use crate::{
    case::{
        Admission, BEAT, CHECK_FAILURE, Case, FALLBACK_VALUE, Filter, Ms, NEVER, Op, Source, Step,
    },
    seen::{Answer, Call, Failure},
};

pub struct Node {
    /// How many operators this one and those above it are.
    depth: usize,
    pub stream: bool,
    /// The runs of what is above. Only a hedge has more than one.
    above: Vec<Node>,
    state: State,
    /// The limit that a `timeout_each_from` has taken for this run.
    limit: Option<Ms>,
}

enum State {
    Fresh,
    Attempt {
        id: u32,
        step: usize,
        due: Option<Ms>,
    },
    Limit {
        deadline: Ms,
        awaited: bool,
    },
    Permit {
        era: u32,
        call: fairness::Call,
    },
    Answering {
        due: Ms,
    },
    Asking {
        due: Ms,
        refusal: Option<Ms>,
    },
    Admitted,
    /// The operator has done its work for this run, and only passes answers on.
    Lifted,
    Retry(Retry),
    Repeat(Repeat),
    Hedge(Hedge),
    Until(Until),
    /// A fallback that may not start.
    Blocked,
}

impl Node {
    pub fn new(case: &Case, depth: usize) -> Self {
        let ops = &case.ops[..depth];
        let stream = matches!(case.source, Source::Feed | Source::Resume)
            || ops.iter().any(|op| matches!(op, Op::Repeat(_)));
        let above = depth.checked_sub(1).map(|depth| Self::new(case, depth)).into_iter().collect();
        Self { depth, stream, above, state: State::Fresh, limit: None }
    }

    pub fn ends_with(&self, answer: Answer) -> bool {
        match answer {
            Answer::Pending => false,
            Answer::Value(_) => !self.stream,
            Answer::Failed(_) | Answer::End => true,
        }
    }

    pub(super) fn poll(&mut self, world: &mut World, below: Below) -> Answer {
        let due = world.due;
        let answer = self.step(world, below);
        if answer != Answer::Pending {
            world.due = due;
        }
        if self.ends_with(answer) {
            self.cut(world, Cut::Unwanted);
        }
        answer
    }

    pub(super) fn cut(&mut self, world: &mut World, why: Cut) {
        match std::mem::replace(&mut self.state, State::Fresh) {
            State::Attempt { id, .. } => world.effects.drop_attempt(id),
            State::Permit { era, call } => {
                // A total that ends a connection which does all that is asked of it says nothing.
                let is_well = self.stream && world.connected.is_some() && !call.limits_items();
                let counts = why == Cut::Limit || (why == Cut::Total && !is_well);
                let class = if counts { call.cut(None) } else { Class::Ignored };
                self.record(world, era, class);
            }
            State::Admitted => {
                self.cut_above(world, why);
                world.effects.calls.push(Call::Finish { place: self.depth - 1, result: None });
            }
            State::Repeat(repeat) => {
                repeat.cut(world);
                return self.cut_above(world, Cut::Unwanted);
            }
            _ => {}
        }
        self.cut_above(world, why);
    }

    /// Of hedged attempts, a deadline blames only the oldest.
    fn cut_above(&mut self, world: &mut World, mut why: Cut) {
        for mut run in self.above.drain(..) {
            run.cut(world, std::mem::replace(&mut why, Cut::Unwanted));
        }
    }

    fn record(&self, world: &mut World, permit: u32, class: Class) {
        world.breakers.get_mut(&(self.depth - 1)).unwrap().record(permit, class, world.now);
    }

    fn step(&mut self, world: &mut World, below: Below) -> Answer {
        let Some(place) = self.depth.checked_sub(1) else { return self.attempt(world, below) };
        let op = match world.case.ops[place] {
            Op::EachFrom(_, 0) => Op::Each(NEVER),
            Op::EachFrom(step, count) => {
                let number = count.min(world.counts(place).0 + 1);
                Op::Each(*self.limit.get_or_insert(step * Ms::from(number)))
            }
            op => op,
        };
        if self.stream && below.awaits_first && matches!(op, Op::Each(_)) {
            return self.above[0].poll(world, below);
        }
        let below =
            Below { awaits_first: below.awaits_first && !matches!(op, Op::AsAttempt), ..below };
        if let State::Fresh = self.state {
            self.state = match op {
                Op::Each(limit) | Op::Total(limit) | Op::First(limit) | Op::Connect(limit) => {
                    State::Limit { deadline: world.after(limit), awaited: false }
                }
                Op::TotalAt(deadline) | Op::Inherit(deadline) => {
                    State::Limit { deadline, awaited: false }
                }
                Op::Retry(_) => State::Retry(Retry::new(world, place)),
                Op::Repeat(waits) => State::Repeat(Repeat::new(world, place, waits)),
                Op::Hedge(delay, extra) => State::Hedge(Hedge::new(world, place, delay, extra)),
                Op::Until(wanted, waits) => State::Until(Until {
                    place,
                    wanted,
                    waits,
                    began: world.now,
                    retries: 0,
                    resume: 0,
                    earlier: world.last,
                }),
                _ => State::Fresh,
            };
        }
        match (&mut self.state, op) {
            (State::Retry(retry), _) => retry.poll(&mut self.above, world, below),
            (State::Repeat(repeat), _) => repeat.poll(&mut self.above, world, below),
            (State::Hedge(hedge), _) => hedge.poll(&mut self.above, world, below),
            (State::Until(until), _) => until.poll(&mut self.above, world, below),
            (State::Blocked, _) => Answer::Pending,
            (State::Limit { .. }, _) => self.limit(world, below, op),
            (State::Lifted, Op::FallbackStream(..)) => Answer::End,
            (State::Lifted, _) => self.above[0].poll(world, below),
            (_, Op::Heartbeat(silence)) => self.heartbeat(world, below, silence),
            (_, Op::Breaker(circuit)) => self.breaker(world, below, circuit.slow_after),
            (_, Op::Guard(answers)) => self.guard(world, below, answers),
            (_, Op::Fallback(filter, answer) | Op::FallbackStream(filter, answer)) => {
                self.fallback(world, below, filter, answer)
            }
            (_, Op::Cancel(at)) if world.reached(at) => {
                Answer::Failed(world.error(ErrorKind::Cancelled, self.depth))
            }
            (_, Op::Stop(at)) if world.reached(at) => self.stop(world, below),
            _ => match (self.above[0].poll(world, below), op) {
                (Answer::Value(value), Op::Check(unwanted)) if value % 3 == unwanted => {
                    world.fail(CHECK_FAILURE, self.depth)
                }
                (Answer::End, Op::FailOnEnd) => world.fail(CHECK_FAILURE, self.depth),
                (Answer::Failed(failure), Op::AsAttempt)
                    if failure.kind == ErrorKind::TotalTimeout =>
                {
                    Answer::Failed(Failure {
                        kind: ErrorKind::AttemptTimeout,
                        stop: None,
                        ..failure
                    })
                }
                (answer, _) => answer,
            },
        }
    }

    fn stop(&mut self, world: &mut World, below: Below) -> Answer {
        if matches!(world.case.source, Source::Call | Source::Lend) {
            let answer = self.above[0].poll(world, Below { stopping: true, ..below });
            if answer != Answer::Pending || self.is_running() {
                return answer;
            }
        }
        Answer::Failed(world.error(ErrorKind::Cancelled, self.depth))
    }

    /// Whether an attempt, a fallback's answer or a hook is running.
    fn is_running(&self) -> bool {
        matches!(
            self.state,
            State::Attempt { .. }
                | State::Answering { .. }
                | State::Retry(Retry { hook: Some(_), .. })
        ) || self.above.iter().any(Self::is_running)
    }

    fn attempt(&mut self, world: &mut World, below: Below) -> Answer {
        let source = world.case.source;
        if let State::Fresh = self.state {
            // No attempt starts at or after a deadline.
            if !below.may_start(world.now) {
                return Answer::Pending;
            }
            world.connected = (source != Source::Resume).then_some(world.now);
            let told = matches!(source, Source::Call | Source::Feed);
            let id = world.effects.start(told.then_some((world.counts(0).0 + 1, below.fixed)));
            world.notes.push(Note::Started(world.now, below));
            self.state = State::Attempt { id, step: 0, due: None };
        }
        let State::Attempt { id, step, due } = &mut self.state else { unreachable!() };
        loop {
            let next = world.case.plan(*id)[*step];
            if !world.reached(*due.get_or_insert(world.after(next.takes()))) {
                return Answer::Pending;
            }
            (*step, *due) = (*step + 1, None);
            match (next, source) {
                (Step::Give(_), Source::Resume) if *step == 1 => world.connected = Some(world.now),
                (Step::Give(_), Source::Resume) => {
                    world.cursor += 1;
                    return Answer::Value(world.cursor - 1);
                }
                (Step::Give(_), _) => return Answer::Value(*id + *step as u32 - 1),
                (Step::Fail(_, failure), _) => return world.fail(failure, 0),
                (Step::End(_), _) => return Answer::End,
            }
        }
    }

    fn limit(&mut self, world: &mut World, below: Below, op: Op) -> Answer {
        let State::Limit { deadline, awaited } = self.state else { unreachable!() };
        let each = matches!(op, Op::Each(_) | Op::First(_) | Op::Connect(_));
        let moves = self.stream && matches!(op, Op::Each(_) | Op::First(_));
        let (due_before, passed) = (world.due, world.reached(deadline));
        // Past a stream's total, only an item that was already being waited for may come out.
        if !passed || awaited || each || !self.stream {
            let mut above = Below { if_idle: below.if_idle.min(deadline), ..below };
            if !(each && self.stream) {
                above.fixed = below.fixed.min(deadline);
            }
            // A limit on an item does not run until a poll has found nothing.
            if !moves || awaited || passed {
                above.nearest = below.nearest.min(deadline);
            }
            above.limits_items |= moves && deadline != NEVER;
            above.awaits_first |= matches!(op, Op::First(_));
            if fairness::is_own(world.case, self.depth - 1) {
                let length = match op {
                    Op::Each(ms) | Op::Total(ms) | Op::First(ms) | Op::Connect(ms) => ms,
                    _ => deadline.saturating_sub(world.now - world.counts(self.depth).1),
                };
                (above.own, above.own_limit) =
                    (below.own.min(deadline), below.own_limit.min(length));
            }
            let due = std::mem::replace(&mut world.due, due_before);
            let answer = self.above[0].poll(world, above);
            let awaited = answer == Answer::Pending;
            let has_connected = matches!(self.above[0].state, State::Attempt { step: 1.., .. });
            self.state = match op {
                Op::Connect(_) if has_connected => State::Lifted,
                Op::First(_) if !awaited => State::Lifted,
                _ if moves && !awaited => State::Fresh,
                _ => State::Limit { deadline, awaited },
            };
            if !awaited || matches!(self.state, State::Lifted) {
                return answer;
            }
            world.due = world.due.min(due);
        }
        // Of several deadlines that have passed, the outermost is the one to report.
        if !passed || world.now >= below.nearest {
            return Answer::Pending;
        }
        self.cut_above(world, if each { Cut::Limit } else { Cut::Total });
        let error = |kind| world.error(kind, self.depth);
        Answer::Failed(match each {
            true => error(ErrorKind::AttemptTimeout),
            false => {
                Failure { stop: Some(StopReason::NoTimeLeft), ..error(ErrorKind::TotalTimeout) }
            }
        })
    }

    fn heartbeat(&mut self, world: &mut World, below: Below, silence: Ms) -> Answer {
        let mut answer = self.above[0].poll(world, below);
        if answer == Answer::Pending {
            let due = if let State::Answering { due } = self.state {
                due
            } else {
                world.after(silence.max(1))
            };
            self.state = State::Answering { due };
            if !world.reached(due) || world.now >= below.nearest {
                return answer;
            }
            answer = Answer::Value(BEAT);
        }
        self.state = State::Fresh;
        answer
    }

    fn guard(&mut self, world: &mut World, below: Below, answers: [Admission; 3]) -> Answer {
        let place = self.depth - 1;
        if !matches!(self.state, State::Admitted) && !below.may_start(world.now) {
            return Answer::Pending;
        }
        if let State::Fresh = self.state {
            world.effects.calls.push(Call::Admit { place, deadline: below.fixed });
            let asked = world.asked.entry(place).and_modify(|count| *count += 1).or_default();
            let Admission { takes, refusal } = answers[*asked % answers.len()];
            self.state = State::Asking { due: world.after(takes), refusal };
        }
        match self.state {
            State::Asking { due, .. } if !world.reached(due) => return Answer::Pending,
            State::Asking { refusal: Some(wait), .. } => {
                let error = world.error(ErrorKind::Refused, self.depth);
                return Answer::Failed(Failure {
                    retry_after: (wait > 0).then_some(wait),
                    ..error
                });
            }
            _ => self.state = State::Admitted,
        }
        let answer = self.above[0].poll(world, below);
        if self.ends_with(answer) {
            let result =
                if let Answer::Failed(failure) = answer { Err(failure.kind) } else { Ok(()) };
            world.effects.calls.push(Call::Finish { place, result: Some(result) });
            self.state = State::Fresh;
        }
        answer
    }

    fn breaker(&mut self, world: &mut World, below: Below, slow_after: Option<Ms>) -> Answer {
        if let State::Fresh = self.state {
            if !below.may_start(world.now) {
                return Answer::Pending;
            }
            match world.breakers.get_mut(&(self.depth - 1)).unwrap().acquire(world.now) {
                Ok(era) => {
                    self.state = State::Permit {
                        era,
                        call: fairness::Call { notes: Vec::new(), slow_after },
                    }
                }
                Err(retry_after) => {
                    let error = world.error(ErrorKind::CircuitOpen, self.depth);
                    return Answer::Failed(Failure { retry_after: Some(retry_after), ..error });
                }
            }
        }
        let State::Permit { era, ref mut call } = self.state else { unreachable!() };
        let seen = world.notes.len();
        let answer = self.above[0].poll(world, below);
        call.notes.extend(&world.notes[seen..]);
        let up_since = world.connected.filter(|_| self.stream && !call.limits_items());
        let is_quiet_but_up = !matches!(answer, Answer::Value(_))
            && up_since.is_some_and(|since| world.reached(since + 10_000))
            && (answer != Answer::Pending || world.now < below.nearest);
        let class = match answer {
            _ if is_quiet_but_up => Class::Success,
            Answer::Pending => return answer,
            Answer::End => Class::Success,
            Answer::Value(_) => call.ended(Class::Success, world.now),
            Answer::Failed(failure) => match failure.kind {
                ErrorKind::Failed => call.ended(call.last_failure(), world.now),
                ErrorKind::Cancelled | ErrorKind::CircuitOpen | ErrorKind::Refused => {
                    Class::Ignored
                }
                _ => call.cut(Some(world.now)),
            },
        };
        self.state = State::Lifted;
        self.record(world, era, class);
        answer
    }

    fn fallback(&mut self, world: &mut World, below: Below, filter: Filter, with: Step) -> Answer {
        if let State::Fresh = self.state {
            match self.above[0].poll(world, below) {
                Answer::Failed(failure)
                    if failure.kind != ErrorKind::Cancelled
                        && matches(filter, world.describe(failure, self.depth)) =>
                {
                    world.recover(failure.kind);
                    if !below.may_start(world.now) {
                        self.state = State::Blocked;
                        return Answer::Pending;
                    }
                    world.effects.calls.push(Call::Fallback { kind: failure.kind });
                    self.state = State::Answering { due: world.after(with.takes()) };
                }
                answer => return answer,
            }
        }
        let State::Answering { due } = self.state else { unreachable!() };
        match with {
            _ if !world.reached(due) => Answer::Pending,
            Step::Fail(_, failure) => world.fail(failure, self.depth),
            _ => {
                self.state = State::Lifted;
                Answer::Value(FALLBACK_VALUE)
            }
        }
    }
}

pub fn matches(filter: Filter, Failure { kind, last, .. }: Failure) -> bool {
    match filter {
        Filter::Any => true,
        Filter::Timeouts => matches!(kind, ErrorKind::AttemptTimeout | ErrorKind::TotalTimeout),
        Filter::Rejections => matches!(kind, ErrorKind::CircuitOpen | ErrorKind::Refused),
        Filter::EvenFailures => kind == ErrorKind::Failed && last.unwrap() % 2 == 0,
    }
}
