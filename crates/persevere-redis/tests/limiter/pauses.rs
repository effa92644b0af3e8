//! All processes obey one ban.

use tokio::time::sleep;

use crate::world::*;

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn those_who_already_wait_in_other_processes_obey_a_pause_and_resume_at_the_rate() {
    let world = World::new();
    let [banned, b, c] = world.processes(per_second(10));
    banned.acquire().await.unwrap();
    let callers = [world.calls(&b, 2).await, world.calls(&c, 2).await];
    sleep(ms(50)).await;
    banned.pause(secs(30));

    assert_eq!(starts(callers.into_iter().flatten()).await, [30_050, 30_250, 30_150, 30_350]);
    // The first call, two tickets, the pause, two who learn of it, and four starts.
    assert_eq!(world.trips(), 10);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn no_burst_follows_a_pause() {
    let world = World::new();
    let [a, b] = world.processes(per_second(10).burst(10));
    a.pause(secs(5));
    flush().await;
    assert_eq!(starts(world.calls(&b, 3).await).await, [5000, 5100, 5200]);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_pause_takes_back_a_slot_that_its_own_process_has_been_granted() {
    let world = World::new();
    let [limiter] = world.processes(per_second(10));
    let callers = world.calls(&limiter, 3).await;
    sleep(ms(95)).await;
    limiter.pause(secs(1));
    assert_eq!(starts(callers).await, [0, 1095, 1195]);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_pause_refuses_the_waiters_that_it_makes_too_late() {
    let world = World::new();
    let [a, b] = world.processes(per_second(10).max_wait(secs(2)));
    a.acquire().await.unwrap();
    let call = || async { (wait_of(b.acquire().await), world.now()) };
    let ban = async {
        sleep(ms(10)).await;
        a.pause(secs(60));
    };
    let (first, second, ()) = tokio::join!(call(), call(), ban);
    assert_eq!([first, second], [(ms(59_922), 88); 2]);

    let trips = world.trips();
    assert_eq!(wait_of(b.acquire().await), ms(59_922));
    assert_eq!(world.trips(), trips);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Redis: run it under .ci/redis"]
async fn a_pause_is_capped_and_holds_for_its_key_only() {
    let world = World::new();
    let [a, b] =
        [(); 2].map(|()| world.builder(per_second(10).max_pause(secs(20))).by_key().build());
    a.get("north").pause(secs(9999));
    flush().await;
    assert_eq!(wait_of(b.get("north").try_acquire().await), secs(20));
    b.get("south").try_acquire().await.unwrap();
}
