use crate::support::*;

#[tokio::test(start_paused = true)]
async fn every_item_comes_once_across_errors_refusals_stalls_and_clean_ends() {
    let cursors = RefCell::new(Vec::new());
    let connect = |from: u32| {
        cursors.borrow_mut().push(from);
        let entries = stream::iter(from..from + 2).map(Ok);
        ready(match cursors.borrow().len() {
            1 => Ok(entries.chain(stream::iter([Err(500)])).boxed()),
            2 => Err(503),
            3 => Ok(entries.chain(stream::pending()).boxed()),
            _ => Ok(entries.boxed()),
        })
    };
    let log = resume_stream(10, connect, |cursor, entry| *cursor = entry + 1)
        .timeout_each(ms(100))
        .retry_when(always, fixed(ms(10)))
        .repeat(immediate().retries(1));
    assert_eq!(log.map(Result::unwrap).collect::<Vec<_>>().await, Vec::from_iter(10..18));
    assert_eq!(cursors.take(), [10, 12, 12, 14, 16]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_next_does_not_move_the_cursor() {
    let connect = |after: Option<String>| async move {
        let next = after.unwrap_or_default() + "x";
        Ok(stream::once(sleep(ms(25)).map(|()| Ok(next))).chain(stream::iter([Err(500)])))
    };
    let chain = resume_stream(None, connect, |cursor, id: &String| *cursor = Some(id.clone()));
    let mut log = pin!(chain.retry_when(always, fixed(ms(15))));
    let mut seen = Vec::new();
    while seen.len() < 3 {
        seen.extend(
            tokio::time::timeout(ms(10), log.next()).await.ok().flatten().map(Result::unwrap),
        );
    }
    assert_eq!(seen, ["x", "xx", "xxx"]);
}
