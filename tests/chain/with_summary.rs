use crate::support::*;

#[tokio::test(start_paused = true)]
async fn above_a_repeat_it_counts_the_round_and_below_it_the_whole() {
    let script = || Script::new().fail_after(ms(10), 503).succeed_after(ms(10), 7);
    let text = |item: Result<(u8, persevere::CallSummary), _>| item.ok().unwrap().1.to_string();
    let (retries, rounds) = (fixed(ms(100)), fixed(ms(1000)).retries(1));

    let (first, second) = (script(), script());
    let above = defer(|| first.call()).retry_when(always, retries).with_summary().repeat(rounds);
    assert_eq!(
        above.map(text).collect::<Vec<_>>().await,
        ["2 attempts in 120ms", "1 attempt in 10ms"]
    );
    let below = defer(|| second.call()).retry_when(always, retries).repeat(rounds).with_summary();
    assert_eq!(
        below.map(text).collect::<Vec<_>>().await,
        ["2 attempts in 120ms", "3 attempts in 1.13s"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_total_below_it_keeps_the_last_failure() {
    let script = down().hang();
    let chain = defer(|| script.call()).retry_when(always, immediate()).with_summary();
    assert_eq!(summary(chain.timeout_total(ms(50)).await), (TotalTimeout, 2, 50, Some(503)));
}
