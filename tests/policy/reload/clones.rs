//! Which policies a reload reaches, and what it leaves of their changes.

use persevere::{
    Bulkhead, Bulkheads, Policy, RateLimiter, RateLimiters, RetryBudget, schedule::fixed,
};

use super::{line, read};
use crate::support::{breaker, secs};

const EVERYTHING: &str = "total=9s attempt_timeout=2s idle_timeout=3s retries=4 schedule=immediate \
    breaker.failures=5 breakers.failures=6 budget=7 bulkhead=8 rate_limit=9/s propagate_deadline=true \
    first_item_timeout=4s bulkheads=9 rate_limits=9/m";

const NO_GUARDS: &str =
    "total=2s breaker=off breakers=off bulkhead=off bulkheads=off rate_limit=off rate_limits=off";

#[test]
fn new_settings_replace_the_old_ones_whole() {
    let policy = Policy::new(secs(1)).retries(1).bulkhead(&Bulkhead::new(1));
    let clone = policy.clone();
    for text in [EVERYTHING, NO_GUARDS, "budget=off", EVERYTHING, &EVERYTHING.replace('9', "1")] {
        clone.reload(read(text)).unwrap();
        assert_eq!((line(&policy), policy.explain()), (line(&read(text)), read(text).explain()));
    }
}

/// One for each builder method that sets what a file can set too.
const CHANGES: [fn(Policy) -> Policy; 13] = [
    |it| it.total(secs(30)),
    |it| it.attempt_timeout(secs(0)),
    |it| it.idle_timeout(secs(30)),
    |it| it.first_item_timeout(secs(30)),
    |it| it.no_retry(),
    |it| it.schedule(fixed(secs(30))),
    |it| it.circuit_breaker(&breaker(30, secs(30))),
    |it| it.budget(&RetryBudget::default()),
    |it| it.no_budget(),
    |it| it.bulkhead(&Bulkhead::new(30)),
    |it| it.bulkheads(&Bulkheads::new(Bulkhead::builder(30))),
    |it| it.rate_limits(&RateLimiters::new(RateLimiter::builder(30, secs(1)))),
    |it| it.propagate_deadline(),
];

#[test]
fn a_changed_clone_keeps_its_change_and_follows_in_all_else() {
    for change in CHANGES {
        let policy = Policy::new(secs(1));
        let changed = change(policy.clone());
        let its_clone = change(policy.clone()).clone();
        for text in [EVERYTHING, NO_GUARDS] {
            policy.reload(read(text)).unwrap();
            let expected = line(&change(read(text)));
            assert_eq!([line(&changed), line(&its_clone)], [&*expected; 2]);
            assert_eq!(line(&policy), line(&read(text)));
        }
    }
}

#[test]
fn a_change_to_settings_that_were_read_stays_as_it_would_after_a_restart() {
    for change in CHANGES {
        let policy = change(read("total=1s"));
        for text in [EVERYTHING, NO_GUARDS] {
            policy.reload(read(text)).unwrap();
            assert_eq!(line(&policy), line(&change(read(text))));
        }
    }
    let policy = read("total=1s").retries(1);
    policy.reload(read("total=2s").retries(2)).unwrap();
    policy.reload(read("total=3s retries=3")).unwrap();
    assert_eq!(line(&policy), "total=3s, retries=2");
    policy.reload(Policy::new(secs(4))).unwrap();
    assert_eq!(line(&policy), "total=4s");
}

#[test]
fn policies_that_were_made_from_one_template_reload_apart() {
    let house = Policy::new(secs(60));
    let (billing, search) = (house.clone().total(secs(5)), house.clone().total(secs(1)));
    billing.reload(read("total=7s")).unwrap();
    assert_eq!([&house, &billing, &search].map(line), ["total=1m", "total=7s", "total=1s"]);

    house.reload(Policy::new(secs(30)).retries(2)).unwrap();
    assert_eq!([&billing, &search].map(line), ["total=7s", "total=1s, retries=2"]);
}

#[test]
fn a_policy_that_is_replaced_with_a_changed_clone_again_and_again_does_not_grow() {
    let original = Policy::new(secs(1));
    let mut policy = original.clone().attempt_timeout(secs(3));
    let held = allocation_counter::measure(|| {
        (0..10_000).for_each(|retries| policy = policy.clone().retries(retries));
    });
    assert!(held.count_current <= 1, "{held:?}");
    original.reload(read("total=9s attempt_timeout=1s retries=1")).unwrap();
    assert_eq!(line(&policy), "total=9s, attempt_timeout=3s, retries=9999");
}

/// Three numbers, each of them a policy's own or else that of the policy it was changed from.
struct Model {
    own: [Option<u32>; 3],
    origin: usize,
}

fn expected(models: &[Model], at: usize) -> [u32; 3] {
    let Model { own, origin } = models[at];
    std::array::from_fn(|n| own[n].unwrap_or_else(|| expected(models, origin)[n]))
}

fn with(policy: Policy, which: usize, number: u32) -> Policy {
    match which {
        0 => policy.total(secs(number.into())),
        1 => policy.retries(number),
        _ => policy.attempt_timeout(secs(number.into())),
    }
}

#[test]
fn any_clones_changes_drops_and_reloads_agree_with_a_model() {
    let all = |number| (0..3).fold(Policy::default(), |it, which| with(it, which, number));
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut models = vec![Model { own: [Some(1); 3], origin: 0 }];
        let mut policies = vec![(all(1), 0)];
        for number in 2..40 {
            let (policy, at) = policies.swap_remove(random.usize(..policies.len()));
            match random.u8(..8) {
                0..3 => policies.extend([(policy.clone(), at), (policy, at)]),
                3..6 => {
                    let which = random.usize(..3);
                    let own = std::array::from_fn(|n| (n == which).then_some(number));
                    policies.push((with(policy, which, number), models.len()));
                    models.push(Model { own, origin: at });
                }
                6 if !policies.is_empty() => drop(policy),
                _ => {
                    policy.reload(all(number)).unwrap();
                    models[at].own = [Some(number); 3];
                    policies.push((policy, at));
                }
            }
            for (policy, at) in &policies {
                let settings = policy.settings();
                let seen = [
                    settings.total.unwrap().as_secs() as u32,
                    settings.retries.unwrap(),
                    settings.attempt_timeout.unwrap().as_secs() as u32,
                ];
                assert_eq!(seen, expected(&models, *at), "seed {seed}, step {number}");
            }
        }
    }
}
