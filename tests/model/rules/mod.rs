//! The model: the documented rules as a plain interpreter, with no timer, no waker and no pinning.
//!
//! It shares no code with the library. A run of an operator is a [`Node`], made afresh for each
//! attempt, and a node that waits says until when.

mod breaker;
mod events;
mod fairness;
mod holder;
mod node;
mod restart;
mod until;
mod uptime;

use std::collections::{BTreeMap, BTreeSet};

use persevere::ErrorKind;

pub use self::breaker::Breaker;
use self::{fairness::Note, node::Node};
use crate::{
    case::{Case, FALLBACK_VALUE, MAPPED, Ms, NEVER, Op},
    seen::{Answer, Effects, Failure},
};

/// The deadlines written below an operator.
#[derive(Clone, Copy)]
struct Below {
    /// The nearest of all.
    nearest: Ms,
    /// The nearest that no item moves.
    fixed: Ms,
    /// The nearest of the chain's own.
    own: Ms,
    /// The length of the shortest of those.
    own_limit: Ms,
    /// The nearest if no item comes now, which takes in the limits on an item that have not begun.
    if_idle: Ms,
    /// Whether that is a total.
    idle_is_total: bool,
    limits_items: bool,
    /// How long the consumer has just spent on a beat or an event.
    consumer_took: Ms,
    awaits_first: bool,
    /// Whether the signal of a `stop_on` has come.
    stopping: bool,
}

impl Below {
    const NOTHING: Self = Self {
        nearest: NEVER,
        fixed: NEVER,
        own: NEVER,
        own_limit: NEVER,
        if_idle: NEVER,
        idle_is_total: false,
        limits_items: false,
        consumer_took: 0,
        awaits_first: false,
        stopping: false,
    };

    fn after_consumer(self, took: Ms) -> Self {
        Self { consumer_took: self.consumer_took.max(took), ..self }
    }

    fn may_start(self, now: Ms) -> bool {
        now < self.nearest && !self.stopping
    }
}

/// Why a run is ended from below.
#[derive(Clone, Copy, PartialEq)]
enum Cut {
    Limit,
    Total,
    Unwanted,
}

/// What all operators of a chain share.
pub struct World<'a> {
    case: &'a Case,
    now: Ms,
    /// When the chain must next be woken.
    pub due: Ms,
    pub effects: Effects,
    /// By the operator's place in the chain.
    pub breakers: BTreeMap<usize, Breaker>,
    pub allowance: u32,
    /// By the place of each `repeat`, and the whole chain's after the last place.
    rounds: BTreeMap<usize, Round>,
    /// The latest failure, and how many operators are above the place where it arose.
    last: Option<(u32, usize)>,
    /// What breakers go by, in order.
    notes: Vec<Note>,
    /// The errors of hedged attempts that failed before the one that is on its way down.
    earlier: Vec<Failure>,
    /// How often the guard at each place has been asked.
    asked: BTreeMap<usize, usize>,
    cursor: u32,
    /// The value that the check at each place has failed last.
    refused: BTreeMap<usize, u32>,
    /// How many steps a reused stream has taken, and when the next is over.
    reused: (usize, Option<Ms>),
    /// What a `connection_events` would tell, in order.
    events: Vec<u32>,
    /// When the signal of a `wake_on` comes or came, and its period.
    signal: Option<(Ms, Ms)>,
    /// The first poll of the `sample` at each place, and its latest tick.
    sampled: BTreeMap<usize, (Ms, Ms)>,
    /// Restarts in a row with no real wait.
    streak: u32,
    last_restart: Ms,
    pending_since_restart: bool,
    /// Whether the consumer was left waiting by the previous poll.
    was_pending: bool,
}

/// What attempts and elapsed time are counted from.
struct Round {
    began: Ms,
    started_before: u32,
    /// The places whose budget has counted this call.
    counted: BTreeSet<usize>,
}

impl World<'_> {
    fn runs_streams(&self) -> bool {
        self.case.source.is_stream()
    }

    fn after(&self, wait: Ms) -> Ms {
        self.now.saturating_add(wait)
    }

    /// Whether `time` has come. If not, the chain must be woken then.
    fn reached(&mut self, time: Ms) -> bool {
        if time > self.now {
            self.due = self.due.min(time);
        }
        time <= self.now
    }

    /// Listens for the next signal of a `wake_on`.
    fn renew_signal(&mut self) {
        if let Some((at, period)) = &mut self.signal {
            *at = (self.now + 1).next_multiple_of(*period);
        }
    }

    fn join_round(&mut self, place: usize) {
        let (started_before, counted) = (self.effects.started, BTreeSet::new());
        let fresh = Round { began: self.now, started_before, counted };
        self.rounds.entry(place).or_insert(fresh);
    }

    /// The attempts and the time so far, counted below `depth` operators.
    fn counts(&self, depth: usize) -> (u32, Ms) {
        let (_, round) = self.rounds.range(depth..).next().unwrap();
        (self.effects.started - round.started_before, self.now - round.began)
    }

    fn error(&self, kind: ErrorKind, depth: usize) -> Failure {
        let (attempts, elapsed) = self.counts(depth);
        Failure { kind, attempts, elapsed, stop: None, retry_after: None, last: None }
    }

    /// An error as it looks below `depth` operators.
    fn describe(&self, failure: Failure, depth: usize) -> Failure {
        let last = self.last.map(|(failure, origin)| {
            let between = self.case.ops.iter().take(depth).skip(origin);
            failure + MAPPED * between.filter(|op| matches!(op, Op::Map)).count() as u32
        });
        Failure { last, ..failure }
    }

    fn fail(&mut self, failure: u32, depth: usize) -> Answer {
        self.last = Some((failure, depth));
        self.notes.push(Note::Failed(failure));
        Answer::Failed(self.error(ErrorKind::Failed, depth))
    }

    /// A call earns a retry once, in the outermost layer with the budget.
    fn count_call(&mut self, place: usize) {
        let layers = self.case.ops[place..].iter().filter(|op| matches!(op, Op::Budget));
        let (_, round) = self.rounds.range_mut(place..).next().unwrap();
        self.allowance += u32::from(layers.count() == 1 && round.counted.insert(place));
    }

    /// A retry or a fallback goes on after an error of this kind.
    fn recover(&mut self, kind: ErrorKind) {
        self.notes.push(Note::Recovered(kind));
        self.earlier.clear();
    }

    /// A wait that a filter demands for an operation's own failure reaches every guard of the chain.
    fn demand(&mut self, failure: Failure, wait: Option<Ms>) {
        let Some(wait @ 1..) = wait.filter(|_| failure.kind == ErrorKind::Failed) else { return };
        let guards = self.case.ops.iter().enumerate().filter(|(_, op)| matches!(op, Op::Guard(_)));
        guards.for_each(|(place, _)| self.effects.pause(place, wait));
    }

    fn spend(&mut self) -> bool {
        self.allowance.checked_sub(1).map(|left| self.allowance = left).is_some()
    }
}

pub struct Model<'a> {
    pub world: World<'a>,
    root: Option<Node>,
    stream: bool,
}

impl<'a> Model<'a> {
    pub fn new(case: &'a Case) -> Self {
        let breakers = case.ops.iter().enumerate().filter_map(|(place, op)| match op {
            Op::Breaker(circuit) => Some((place, Breaker::new(*circuit))),
            _ => None,
        });
        let world = World {
            case,
            now: 0,
            due: NEVER,
            effects: Effects::default(),
            breakers: breakers.collect(),
            allowance: case.allowance,
            rounds: BTreeMap::new(),
            last: None,
            notes: Vec::new(),
            earlier: Vec::new(),
            asked: BTreeMap::new(),
            cursor: 0,
            refused: BTreeMap::new(),
            reused: (0, None),
            events: Vec::new(),
            signal: None,
            sampled: BTreeMap::new(),
            streak: 0,
            last_restart: 0,
            pending_since_restart: false,
            was_pending: false,
        };
        let root = Node::new(case, case.ops.len());
        Self { world, stream: root.stream, root: Some(root) }
    }

    pub fn poll(&mut self, now: Ms) -> Answer {
        let world = &mut self.world;
        (world.now, world.due) = (now, NEVER);
        world.earlier.clear();
        world.join_round(world.case.ops.len());
        let Some(root) = &mut self.root else { return Answer::End };
        let answer = match root.poll(world, Below::NOTHING) {
            Answer::Failed(failure) => Answer::Failed(world.describe(failure, usize::MAX)),
            answer => answer,
        };
        if let Answer::Value(..FALLBACK_VALUE) = answer {
            world.cursor += 1;
        }
        world.was_pending = answer == Answer::Pending;
        world.pending_since_restart |= world.was_pending;
        if root.ends_with(answer) {
            self.root = None;
        }
        answer
    }

    pub fn is_stream(&self) -> bool {
        self.stream
    }

    pub fn is_over(&self) -> bool {
        self.root.is_none()
    }

    pub fn drop_chain(&mut self) {
        if let Some(mut root) = self.root.take() {
            root.cut(&mut self.world, Cut::Unwanted);
        }
    }
}
