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
    case::{BEAT, Case, Ms, NEVER, Op, duration, pick},
    rules::Model,
    seen::Answer,
    stacks::Stack,
    stage::Stage,
};

const CASES: u64 = 100;
const MOST_POLLS: u32 = 60;

fn setting(name: &str) -> Option<u64> {
    let text = env::var(name).ok()?;
    Some(text.trim().parse().unwrap_or_else(|_| panic!("{name} must be a number, not {text:?}")))
}

/// Runs random cases of each stack, and fails with the first bad case of each.
pub fn check(stacks: &[Stack]) {
    let first = setting("MODEL_SEED").unwrap_or(0);
    let cases = setting("MODEL_CASES").unwrap_or(CASES);
    let seeds = || (0..cases).map(|case| first.wrapping_add(case));
    let bad = stacks.iter().filter_map(|stack| seeds().find_map(|seed| run(stack, seed).err()));
    let bad: Vec<_> = bad.collect();
    assert!(bad.is_empty(), "{} stacks break a rule:\n\n{}", bad.len(), bad.join("\n\n"));
}

fn run(stack: &Stack, seed: u64) -> Result<(), String> {
    let mut rng = Rng::with_seed(seed);
    let case = Case::random(stack.source, stack.names, &mut rng);
    let mut history = Vec::new();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let play = || runtime.block_on(play(stack, &case, rng, &mut history));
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
    // This also yields, so each poll begins with a whole cooperative budget.
    tokio::time::advance(duration(time)).await;
    stage.ring();
}

async fn play(stack: &Stack, case: &Case, mut rng: Rng, history: &mut Vec<(Ms, Answer)>) {
    let stage = Stage::new(case.clone());
    let mut chain = (stack.build)(&stage);
    let mut model = Model::new(case);
    let mut task = Arc::<Task>::default();
    let mut woke_itself_at = None;
    let punctual = rng.bool();
    let polls = if rng.u8(..4) == 0 { rng.u32(..6) } else { MOST_POLLS };

    for _ in 0..polls {
        let waiting = matches!(history.last(), Some((_, Answer::Pending)));
        let due = if waiting { model.world.due } else { NEVER };
        let on_time = if due == NEVER { 0 } else { due - stage.now() };
        let (early, late) =
            (on_time.saturating_sub(1), on_time + pick(&mut rng, &[1, 10, 30, 200]));
        let gap = pick(&mut rng, &[0, early, on_time, on_time, on_time, late]);
        // A beat leaves the timer unarmed, so a later poll would need one more to catch up.
        let after_beat = matches!(history.last(), Some((_, Answer::Value(BEAT))));
        pass(&stage, if punctual || after_beat { on_time } else { gap }).await;
        let now = stage.now();
        assert!(task.woken.swap(false, Relaxed) || now < due, "no wake-up came at {due} ms");

        if rng.u8(..3) == 0 {
            task = Arc::default();
        }
        let answer = chain.as_mut().poll(&mut Context::from_waker(&Waker::from(task.clone())));
        history.push((now, answer));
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
    let effects = stage.effects.borrow_mut().take();
    assert_eq!(
        effects,
        model.world.effects.take(),
        "the chain (left) and the model act differently"
    );
    for audit in stage.audits.borrow().iter().map(|audit| audit.borrow()) {
        let told = (audit.started, audit.running.len(), audit.strays.len());
        assert_eq!(told, (effects.started, effects.alive.len(), 0), "an observer has {audit:?}");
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
    for (place, breaker) in &*stage.breakers.borrow() {
        let Op::Breaker(circuit) = stage.case.ops[*place] else { unreachable!() };
        let permits: Result<Vec<_>, _> =
            (0..circuit.probes).map(|_| breaker.try_acquire()).collect();
        assert!(permits.is_ok() || breaker.state() == State::Open, "a permit leaked");
    }
}
