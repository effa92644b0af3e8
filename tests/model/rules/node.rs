//! One run of one operator, with everything above it.

use persevere::{ErrorKind, StopReason, breaker::Class};

use super::{
    Below, Cut, World,
    events::Events,
    fairness::{self, Note},
    holder::Holder,
    restart::{Hedge, Repeat, Retry, settings},
    until::Until,
};
use crate::{
    case::{
        Admission, BEAT, CHECK_FAILURE, CONNECTED, Case, FALLBACK_VALUE, Filter, LOST, Ms, NEVER,
        Op, Source, Step, is_dropped,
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
    /// Whether an attempt has started under the permit.
    Admitted(bool),
    Listening,
    /// The consumer has had a beat since then.
    Beat(Ms),
    Events(Events),
    Holder(Holder),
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
        let stream = case.source.is_stream() || ops.iter().any(|op| matches!(op, Op::Repeat(_)));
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
                // A total that ends a connection which does all that is asked of it is no failure.
                let counts = why == Cut::Limit || (why == Cut::Total && !call.is_well());
                let class = if counts { call.cut(None) } else { call.left() };
                self.record(world, era, class);
            }
            State::Admitted(was_used) => {
                self.cut_above(world, why);
                world.effects.calls.push(Call::Finish {
                    place: self.depth - 1,
                    result: None,
                    was_used,
                });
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
                Op::Events => State::Events(Events::default()),
                Op::Batch(..) | Op::Debounce(_) | Op::Sample(_) => State::Holder(Holder::default()),
                Op::Wake(period) => {
                    world.signal = Some((0, period));
                    world.renew_signal();
                    State::Listening
                }
                _ => State::Fresh,
            };
        }
        // An item that has been read comes out before anything ends the stream.
        let holds_item = self.above.iter().any(Self::holds_item);
        match (&mut self.state, op) {
            (State::Retry(retry), _) => retry.poll(&mut self.above, world, below),
            (State::Repeat(repeat), _) => repeat.poll(&mut self.above, world, below),
            (State::Hedge(hedge), _) => hedge.poll(&mut self.above, world, below),
            (State::Until(until), _) => until.poll(&mut self.above, world, below),
            (State::Events(events), _) => events.poll(&mut self.above[0], world, below),
            (State::Holder(holder), _) => holder.poll(place, &mut self.above[0], world, below),
            (_, Op::Total(_) | Op::TotalAt(_) | Op::Inherit(_) | Op::Cancel(_) | Op::Stop(_))
                if holds_item =>
            {
                self.above[0].poll(world, below)
            }
            (State::Blocked, _) => Answer::Pending,
            (State::Limit { .. }, _) => self.limit(world, below, op),
            (State::Lifted, Op::FallbackStream(..)) => Answer::End,
            (State::Lifted, _) => self.above[0].poll(world, below),
            (_, Op::FilterValue(unwanted)) => self.filter(world, below, unwanted),
            (_, Op::Heartbeat(silence)) => self.heartbeat(world, below, silence),
            (_, Op::Breaker(circuit)) => self.breaker(world, below, circuit.slow_after),
            (_, Op::Guard(answers)) => self.guard(world, below, answers),
            (_, Op::Fallback(filter, answer) | Op::FallbackStream(filter, answer)) => {
                self.fallback(world, below, filter, answer)
            }
            (_, Op::Cancel(at)) if world.reached(at) => self.cancel(world),
            (_, Op::Stop(at)) if world.reached(at) => self.stop(world, below),
            _ => match (self.above[0].poll(world, below), op) {
                (Answer::Value(value @ ..BEAT), Op::Check(unwanted))
                    if value % 3 == unwanted
                        && world.refused.insert(place, value) != Some(value) =>
                {
                    world.fail(CHECK_FAILURE, self.depth)
                }
                (answer @ Answer::Value(_), Op::Wake(_)) => {
                    world.renew_signal();
                    answer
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
        let finishes = settings(world, self.depth - 1).any(|op| matches!(op, Op::FinishConnection));
        if !world.runs_streams() || finishes {
            let answer = self.above[0].poll(world, Below { stopping: true, ..below });
            if answer != Answer::Pending || self.is_running() {
                return answer;
            }
        }
        self.cancel(world)
    }

    fn cancel(&mut self, world: &World) -> Answer {
        let cancelled = Answer::Failed(world.error(ErrorKind::Cancelled, self.depth));
        self.flush().map_or(cancelled, Answer::Value)
    }

    /// Takes what an operator of time directly above holds.
    fn flush(&mut self) -> Option<u32> {
        if let State::Holder(holder) = &mut self.above[0].state { holder.flush() } else { None }
    }

    fn holds_item(&self) -> bool {
        matches!(&self.state, State::Events(events) if events.holds_item())
            || matches!(&self.state, State::Holder(holder) if holder.is_ending())
            || self.above.iter().any(Self::holds_item)
    }

    /// When the first of the running attempts is ready to go on.
    fn ready_at(&self) -> Ms {
        let own = match &self.state {
            State::Attempt { due: Some(due), .. } | State::Answering { due } => *due,
            State::Retry(retry) => retry.ready_at(),
            _ => NEVER,
        };
        self.above.iter().map(Self::ready_at).fold(own, Ms::min)
    }

    /// Whether a limit is running on the wait for an item.
    fn limits_silence(&self, case: &Case) -> bool {
        let op = self.depth.checked_sub(1).map(|place| case.ops[place]);
        let is_on_item = matches!(op, Some(Op::Each(_) | Op::First(_) | Op::EachFrom(..)));
        (is_on_item
            && matches!(self.state, State::Limit { deadline, awaited: true } if deadline != NEVER))
            || self.above.iter().any(|above| above.limits_silence(case))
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
            let told = matches!(source, Source::Call | Source::Feed);
            let id = world.effects.start(told.then_some((world.counts(0).0 + 1, below.fixed)));
            world.notes.push(Note::Started(world.now, below));
            if !source.connects() {
                world.events.push(CONNECTED);
                world.notes.extend(source.is_stream().then_some(Note::Up));
            }
            self.state = State::Attempt { id, step: 0, due: None };
        }
        if source == Source::Reuse {
            let (taken, due) = world.reused;
            let next = world.case.reused_step(taken);
            let due = *world.reused.1.insert(due.unwrap_or(world.after(next.takes())));
            if !world.reached(due) {
                return Answer::Pending;
            }
            world.reused = (taken + 1, None);
            let Step::Fail(_, failure) = next else { return Answer::Value(taken as u32) };
            return world.fail(failure, 0);
        }
        let State::Attempt { id, step, due } = &mut self.state else { unreachable!() };
        loop {
            let next = world.case.plan(*id)[*step];
            if !world.reached(*due.get_or_insert(world.after(next.takes()))) {
                return Answer::Pending;
            }
            (*step, *due) = (*step + 1, None);
            match (next, source) {
                (Step::Give(_), _) if source.connects() && *step == 1 => {
                    world.notes.push(Note::Up);
                    world.events.push(CONNECTED);
                }
                (Step::Give(_), Source::Resume) => return Answer::Value(world.cursor),
                (Step::Give(_), Source::Dial) => return Answer::Value(*step as u32 - 2),
                (Step::Give(_), _) => return Answer::Value(*id + *step as u32 - 1),
                (Step::Fail(_, failure), _) => return world.fail(failure, 0),
                (Step::End(_), _) => return Answer::End,
            }
        }
    }

    fn limit(&mut self, world: &mut World, below: Below, op: Op) -> Answer {
        let State::Limit { deadline, awaited } = self.state else { unreachable!() };
        let each = matches!(op, Op::Each(_) | Op::First(_) | Op::Connect(_));
        let deadline =
            deadline.saturating_add(if each && awaited { below.consumer_took } else { 0 });
        let moves = self.stream && matches!(op, Op::Each(_) | Op::First(_));
        let (due_before, passed) = (world.due, world.reached(deadline));
        // Past a stream's total, only an item that was already being waited for may come out.
        if !passed || (awaited && world.was_pending) || each || !self.stream {
            let mut above = Below { if_idle: below.if_idle.min(deadline), ..below };
            if deadline <= below.if_idle {
                above.idle_is_total = !each || (deadline == below.if_idle && below.idle_is_total);
            }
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

    fn filter(&mut self, world: &mut World, mut below: Below, unwanted: u32) -> Answer {
        loop {
            match self.above[0].poll(world, below) {
                Answer::Value(number) if is_dropped(number, unwanted) => {
                    world.cursor += u32::from(number < FALLBACK_VALUE);
                    (world.was_pending, below.consumer_took) = (false, 0);
                }
                answer => return answer,
            }
        }
    }

    fn heartbeat(&mut self, world: &mut World, below: Below, silence: Ms) -> Answer {
        let took = if let State::Beat(at) = self.state { world.now - at } else { 0 };
        let answer = self.above[0].poll(world, below.after_consumer(took));
        if answer == Answer::Pending {
            let due = if let State::Answering { due } = self.state {
                due.saturating_add(below.consumer_took)
            } else {
                world.after(silence.max(1))
            };
            self.state = State::Answering { due };
            if !world.reached(due) || world.now >= below.nearest {
                return answer;
            }
            self.state = State::Beat(world.now);
            return Answer::Value(BEAT);
        }
        self.state = State::Fresh;
        answer
    }

    fn guard(&mut self, world: &mut World, below: Below, answers: [Admission; 3]) -> Answer {
        let place = self.depth - 1;
        if !matches!(self.state, State::Admitted(_)) && !below.may_start(world.now) {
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
            _ => {}
        }
        let started = world.effects.started;
        let answer = self.above[0].poll(world, below);
        let was_used =
            matches!(self.state, State::Admitted(true)) || world.effects.started > started;
        self.state = State::Admitted(was_used);
        if self.ends_with(answer) {
            let result =
                if let Answer::Failed(failure) = answer { Err(failure.kind) } else { Ok(()) };
            world.effects.calls.push(Call::Finish { place, result: Some(result), was_used });
            self.state = State::Fresh;
        }
        answer
    }

    fn breaker(&mut self, world: &mut World, below: Below, slow_after: Option<Ms>) -> Answer {
        let breaker = &world.breakers[&(self.depth - 1)];
        let must_ask = match &self.state {
            State::Permit { era, call } => !call.has_started() && !breaker.is_in(*era),
            state => matches!(state, State::Fresh),
        };
        if must_ask {
            if !below.may_start(world.now) {
                return Answer::Pending;
            }
            match world.breakers.get_mut(&(self.depth - 1)).unwrap().acquire(world.now) {
                Ok(era) => {
                    self.state = State::Permit {
                        era,
                        call: fairness::Call { slow_after, ..Default::default() },
                    }
                }
                Err(retry_after) => {
                    self.cut(world, Cut::Unwanted);
                    let error = world.error(ErrorKind::CircuitOpen, self.depth);
                    return Answer::Failed(Failure { retry_after: Some(retry_after), ..error });
                }
            }
        }
        let State::Permit { era, ref mut call } = self.state else { unreachable!() };
        call.resume(self.above[0].ready_at(), below.consumer_took, world.now);
        let (seen, was_limited) = (world.notes.len(), self.above[0].limits_silence(world.case));
        let answer = self.above[0].poll(world, below);
        call.notes.extend(&world.notes[seen..]);
        let mut is_healthy = false;
        if self.stream {
            let healthy_after = settings(world, self.depth - 1).find_map(|op| match op {
                Op::Healthy(uptime) => Some(uptime),
                _ => None,
            });
            let (is_item, was_up) = (matches!(answer, Answer::Value(_)), call.uptime.is_up());
            let has_changed =
                world.notes[seen..].iter().any(|note| !matches!(note, Note::Failed(_)));
            let enough = healthy_after.unwrap_or(10_000);
            call.uptime.follow(world, below, seen, answer);
            if call.uptime.is_up() || call.uptime.has_reached(enough) {
                call.note_connected(world.now);
            }
            call.is_delivering = is_item || (call.is_delivering && !has_changed);
            call.had_item |= is_item;
            let is_limited = match answer {
                Answer::Failed(_) => was_limited,
                _ => self.above[0].limits_silence(world.case),
            };
            let is_up = call.uptime.is_up() || (was_up && !has_changed);
            call.may_be_quiet = is_up && !is_limited && !below.limits_items;
            let due = call.uptime.reached_at(enough).filter(|_| call.may_be_quiet);
            is_healthy = call.uptime.has_reached(enough)
                || (is_item && healthy_after.is_none())
                || due.is_some_and(|due| world.reached(due) && world.now < below.nearest);
        }
        let class = match answer {
            _ if is_healthy => call.ended(Class::Success, world.now),
            Answer::Pending => return answer,
            Answer::Value(_) if self.stream => return answer,
            Answer::Value(_) | Answer::End => call.ended(Class::Success, world.now),
            Answer::Failed(failure) => match failure.kind {
                ErrorKind::Failed => call.ended(call.last_failure(), world.now),
                ErrorKind::CircuitOpen | ErrorKind::Refused => Class::Ignored,
                ErrorKind::Cancelled => call.left(),
                ErrorKind::TotalTimeout if call.is_well() => call.left(),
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
                    world.events.extend([LOST, CONNECTED]);
                    world.notes.extend(self.stream.then_some(Note::Up));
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
