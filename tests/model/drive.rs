//! Polls a real chain and the model at the same random moments, and compares them each time.

use std::{
    env,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Wake, Waker},
};

use fastrand::Rng;
use persevere::breaker::State;

use crate::{
    case::{BEAT, Case, Ms, NEVER, Source, duration, pick},
    properties,
    rules::Model,
    seen::{Answer, Call, Effects},
    stacks::Stack,
    stage::Stage,
};

const CASES: u64 = 100;
const MOST_POLLS: u32 = 60;

fn setting(name: &str) -> Option<u64> {
    let text = env::var(name).ok()?;
    Some(text.trim().parse().unwrap_or_else(|_| panic!("{name} must be a number, not {text:?}")))
}

/// What a chain is held to.
#[derive(Clone, Copy)]
enum Judge {
    ModelAndProperties,
    Properties,
}

/// Runs random cases of each stack, and fails with the first bad case of each.
pub fn check(stacks: &[Stack]) {
    check_with(Judge::ModelAndProperties, stacks);
}

/// [`check`] without the model.
pub fn check_properties(stacks: &[Stack]) {
    check_with(Judge::Properties, stacks);
}

pub fn seeds() -> impl Iterator<Item = u64> {
    let first = setting("MODEL_SEED").unwrap_or(0);
    (0..setting("MODEL_CASES").unwrap_or(CASES)).map(move |case| first.wrapping_add(case))
}

fn check_with(judge: Judge, stacks: &[Stack]) {
    let bad =
        stacks.iter().filter_map(|stack| seeds().find_map(|seed| run(judge, stack, seed).err()));
    let bad: Vec<_> = bad.collect();
    assert!(bad.is_empty(), "{} stacks break a rule:\n\n{}", bad.len(), bad.join("\n\n"));
}

fn run(judge: Judge, stack: &Stack, seed: u64) -> Result<(), String> {
    let mut rng = Rng::with_seed(seed);
    let case = Case::random(stack.source, stack.names, &mut rng);
    let mut history = Vec::new();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let play = || match judge {
        Judge::ModelAndProperties => runtime.block_on(play(stack, &case, rng, &mut history)),
        Judge::Properties => runtime.block_on(play_blind(stack, &case, rng, &mut history)),
    };
    panic::catch_unwind(AssertUnwindSafe(play)).map_err(|panic| {
        let fault = panic.downcast_ref::<String>().map(String::as_str);
        let fault = fault.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        format!("MODEL_SEED={seed} MODEL_CASES=1\n{case:?}\npolls: {history:?}\n{fault}")
    })
}

#[derive(Default)]
struct Task {
    woken: AtomicBool,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Relaxed);
    }
}

async fn pass(stage: &Stage, time: Ms) {
    let until = stage.now() + time;
    // An attempt asks for its poll on time, however late that then comes.
    loop {
        let next = stage.next_alarm().clamp(stage.now(), until);
        // This also yields, so each poll begins with a whole cooperative budget.
        tokio::time::advance(duration(next - stage.now())).await;
        stage.ring();
        if next == until {
            break;
        }
    }
}

/// How long a consumer spends on each item, beat and event.
fn paces(rng: &mut Rng) -> &'static [Ms] {
    if rng.u8(..3) == 0 { &[0, 10, 30, 60, 200, 70_000] } else { &[0] }
}

/// Polls at random moments, with nothing to say when the chain is due.
async fn play_blind(stack: &Stack, case: &Case, mut rng: Rng, history: &mut Vec<(Ms, Answer)>) {
    let stage = Stage::new(case.clone());
    let mut chain = (stack.build)(&stage);
    let paces = paces(&mut rng);
    for _ in 0..rng.u32(1..MOST_POLLS) {
        let answer = chain.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        history.push((stage.now(), answer));
        properties::check(&stage, history.iter().map(|(_, answer)| *answer), chain.is_over());
        if chain.is_over() {
            break;
        }
        let gaps = if answer == Answer::Pending { &[0, 1, 10, 10, 10, 20, 50] } else { paces };
        pass(&stage, pick(&mut rng, gaps)).await;
    }
    drop(chain);
    properties::no_permit_outlives_its_call(&stage, true);
}

async fn play(stack: &Stack, case: &Case, mut rng: Rng, history: &mut Vec<(Ms, Answer)>) {
    let stage = Stage::new(case.clone());
    let mut chain = (stack.build)(&stage);
    let mut model = Model::new(case);
    let mut task = Arc::<Task>::default();
    let mut woke_itself_at = None;
    let (punctual, paces) = (rng.bool(), paces(&mut rng));
    let polls = if rng.u8(..4) == 0 { rng.u32(..6) } else { MOST_POLLS };

    for _ in 0..polls {
        let waiting = matches!(history.last(), Some((_, Answer::Pending)));
        let due = if waiting { model.world.due } else { NEVER };
        let on_time = if due == NEVER { 0 } else { due - stage.now() };
        let (early, late) =
            (on_time.saturating_sub(1), on_time + pick(&mut rng, &[1, 10, 30, 200]));
        let gap = pick(&mut rng, &[0, early, on_time, on_time, on_time, late]);
        let given = history.last().and_then(|&(_, answer)| match answer {
            Answer::Value(number) => Some(number),
            _ => None,
        });
        let pace = given.map_or(0, |_| pick(&mut rng, paces));
        pass(&stage, pace + if punctual { on_time } else { gap }).await;
        let now = stage.now();
        assert!(task.woken.swap(false, Relaxed) || now < due, "no wake-up came at {due} ms");

        if rng.u8(..3) == 0 {
            task = Arc::default();
        }
        let mut poll = || chain.as_mut().poll(&mut Context::from_waker(&Waker::from(task.clone())));
        let mut answer = poll();
        // A beat or an event leaves the timer unarmed, so the chain may ask for one more poll to
        // learn what has fallen due since.
        // So may one whose alarm is due as soon as it is set.
        let may_ask = given >= Some(BEAT) || case.holds_items();
        if may_ask && answer == Answer::Pending && task.woken.swap(false, Relaxed) {
            answer = poll();
        }
        history.push((now, answer));
        properties::check(&stage, history.iter().map(|(_, answer)| *answer), chain.is_over());
        let expected = model.poll(now);
        assert_eq!(answer, expected, "the chain (left) and the model answer differently");
        compare_effects(&stage, &mut model);
        let woke_itself = answer == Answer::Pending && task.woken.load(Relaxed);
        let again = woke_itself && woke_itself_at.replace(now) == Some(now) && waiting;
        assert!(!again, "the chain spins");
        assert_eq!(chain.is_over(), model.is_over(), "`is_terminated` is wrong");
        if model.is_over() || answer == Answer::Pending && model.world.due == NEVER && punctual {
            break;
        }
    }

    if model.is_over() {
        // Everything is settled by the last poll, not by the drop.
        compare_remains(&stage, &mut model);
        task.woken.store(false, Relaxed);
        pass(&stage, 500).await;
        if model.is_stream() {
            assert_eq!(chain.as_mut().poll(&mut Context::from_waker(Waker::noop())), Answer::End);
        }
    }
    drop(chain);
    model.drop_chain();
    compare_remains(&stage, &mut model);
    task.woken.store(false, Relaxed);
    pass(&stage, 500).await;
    assert!(!task.woken.load(Relaxed), "a dropped chain woke its task");
}

fn compare_effects(stage: &Stage, model: &mut Model) {
    let (effects, expected) = (stage.effects.borrow_mut().take(), model.world.effects.take());
    // A reused stream cannot tell where an attempt starts or ends. Only an observer can.
    let mut seen = expected.clone();
    if stage.case.source == Source::Reuse {
        seen.calls.retain(|call| !matches!(call, Call::Start { .. }));
        seen = Effects { calls: seen.calls, paused: seen.paused, ..Effects::default() };
    }
    assert_eq!(effects, seen, "the chain (left) and the model act differently");
    for audit in stage.audits.borrow().iter().map(|audit| audit.borrow()) {
        let told = (audit.started, audit.running.len(), audit.strays.len());
        assert_eq!(told, (expected.started, expected.alive.len(), 0), "an observer has {audit:?}");
    }
    assert_eq!(stage.budget.remaining(), model.world.allowance, "the budget is wrong");
    for (place, breaker) in &*stage.breakers.borrow() {
        let (real, model) = (breaker.snapshot(), model.world.breakers.get_mut(place).unwrap());
        assert_eq!(
            (real.state(), (real.state() == State::Closed).then(|| real.failures())),
            (model.state(stage.now()), model.failures()),
            "the breaker (left) and the model differ",
        );
    }
}

/// Once a chain is over, nothing of it is left running or held.
fn compare_remains(stage: &Stage, model: &mut Model) {
    compare_effects(stage, model);
    assert_eq!(stage.effects.borrow().alive.len(), 0, "an attempt outlived the chain");
    for audit in stage.audits.borrow().iter() {
        assert!(!audit.borrow().unfinished, "an observer's last event is not `Finished`");
    }
    properties::no_permit_outlives_its_call(stage, true);
}
