//! Each host has a retry budget of its own.

use std::future::ready;

use persevere::{Policy, RetryBudget, observe::Event, schedule::fixed};
use persevere_reqwest::{HttpPolicy, SendWith};
use tokio::{sync::watch, task::JoinSet, time::advance};

use crate::{server::*, support::*};

const CROWD: usize = 150;

/// Sends a crowd to each of two hosts that are down, and gives the retries that each crowd gets at
/// once. The second starts when the first has taken all that it can.
async fn retries_of_two_crowds(
    policy: Policy,
    wrap: impl FnOnce(Policy) -> HttpPolicy,
) -> [usize; 2] {
    let (count, mut failures) = watch::channel(0);
    let observer = move |_: &str, event: &Event<'_>| {
        count.send_modify(|it| {
            *it += usize::from(matches!(event, Event::AttemptEnded { attempt: 1, .. }))
        });
    };
    let policy = wrap(policy.schedule(fixed(secs(1)).retries(1)).observe("test", observer));
    let (client, mut retries) = (http(), [0; 2]);
    for (crowd, dead) in [Server::refusing(), Server::refusing()].iter().enumerate() {
        let (cancel, cancelled) = watch::channel(());
        let mut calls = JoinSet::new();
        for number in 0..CROWD {
            // The path and the query are no part of the key.
            let request = client.get(format!("{}{number}?{number}", dead.url()));
            let mut cancelled = cancelled.clone();
            calls.spawn(
                request.send_with(&policy).cancel_on(async move { cancelled.changed().await }),
            );
        }
        failures.wait_for(|&count| count == CROWD * (crowd + 1)).await.unwrap();
        advance(secs(1)).await;
        for _ in 0..CROWD {
            tokio::task::yield_now().await;
        }
        drop(cancel);
        let results = calls.join_all().await.into_iter();
        retries[crowd] = results.map(|it| it.unwrap_err().attempts() as usize - 1).sum();
    }
    retries
}

#[test]
fn a_dead_host_spends_its_own_budget_and_leaves_another_its_retries() {
    on_a_held_clock(async {
        let with_hook = |it| HttpPolicy::new(it).before_attempt(|request, _| ready(Ok(request)));
        for wrap in [HttpPolicy::new, with_hook] {
            assert_eq!(retries_of_two_crowds(Policy::default(), wrap).await, [100, 100]);
        }
    });
}

#[test]
fn a_budget_that_the_caller_gives_is_one_for_all_hosts_and_none_limits_nothing() {
    on_a_held_clock(async {
        let budget = RetryBudget::builder().floor_per_second(1).window(secs(20)).build();
        let shared = Policy::default().budget(&budget);
        assert_eq!(retries_of_two_crowds(shared, HttpPolicy::new).await, [20, 1]);

        let unlimited = Policy::default().no_budget();
        assert_eq!(retries_of_two_crowds(unlimited, HttpPolicy::new).await, [CROWD; 2]);
    });
}
