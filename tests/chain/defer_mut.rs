use crate::support::*;

#[derive(Debug, Default)]
struct Connection {
    calls: Vec<u32>,
}

impl Connection {
    async fn send(&mut self) -> Result<usize, u16> {
        self.calls.push(self.calls.len() as u32 + 1);
        if self.calls.len() < 3 { pending().await } else { Ok(self.calls.len()) }
    }

    async fn send_reliably(&mut self) -> Result<usize, Error<u16>> {
        let chain = defer_mut(self, |mut this| async move { this.send().await });
        chain.timeout_each(ms(100)).retry_when(Error::is_timeout, immediate()).await
    }
}

#[tokio::test(start_paused = true)]
async fn borrowed_state_survives_timeouts_inside_a_spawned_task() {
    let task = tokio::spawn(async {
        let mut connection = Connection::default();
        let (result, ()) = tokio::join!(connection.send_reliably(), sleep(ms(1)));
        (result, connection.calls)
    });
    assert_eq!(task.await.unwrap(), (Ok(3), vec![1, 2, 3]));
}

#[tokio::test(start_paused = true)]
async fn owned_state_is_lent_too_and_prints_as_itself() {
    let chain = defer_mut(0, |mut calls| {
        *calls += 1;
        ready(if *calls < 3 { Err(503) } else { Ok(format!("{calls:?}")) })
    });
    assert_eq!(chain.retry_when(always, immediate()).await.unwrap(), "3");
}

/// Each attempt moves the state into a task that holds it for `held`, and fails at once.
async fn escaping(held: Duration, total: Duration) -> (ErrorKind, u32, u128, Option<u16>) {
    let chain = defer_mut(0, |mut calls| {
        *calls += 1;
        let failure = *calls;
        tokio::spawn(sleep(held).map(|()| drop(calls)));
        ready(Err::<(), u16>(failure))
    });
    summary(chain.retry_when(always, fixed(ms(10)).retries(2)).timeout_total(total).await)
}

#[tokio::test(start_paused = true)]
async fn the_next_attempt_waits_for_state_that_escaped() {
    assert_eq!(escaping(ms(300), HOUR).await, (Failed, 3, 600, Some(3)));
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_escaped_state_is_under_the_deadlines_and_is_no_attempt() {
    assert_eq!(escaping(HOUR, ms(500)).await, (TotalTimeout, 1, 500, Some(1)));
    assert_eq!(escaping(ms(500), ms(500)).await, (TotalTimeout, 1, 500, Some(1)));
}
