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

/// A log of the numbers from `from` on.
fn numbers(from: u32) -> impl Future<Output = Result<impl Stream<Item = Result<u32, u16>>, u16>> {
    ready(Ok(stream::iter(from..).map(Ok)))
}

/// Refuses item 1 the first time.
fn refuse_once() -> impl FnMut(&u32) -> Result<(), u16> {
    let mut has_refused = false;
    move |&item| {
        if item == 1 && !std::mem::replace(&mut has_refused, true) { Err(422) } else { Ok(()) }
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_that_a_check_refuses_is_read_again_and_never_shown_to_advance() {
    let advanced = RefCell::new(Vec::new());
    let source = || {
        resume_stream(0, numbers, |cursor, &item| {
            advanced.borrow_mut().push(item);
            *cursor = item + 1;
        })
    };
    let near = source().check(refuse_once()).retry_when(always, immediate());
    assert_eq!(near.take(4).collect::<Vec<_>>().await, [0, 1, 2, 3].map(Ok));
    assert_eq!(advanced.take(), [0, 1, 2, 3]);

    let far = source().timeout_each(HOUR).retry_when(is(503), immediate()).repeat(immediate());
    let far = far.check(refuse_once()).retry_when(always, immediate());
    assert_eq!(far.take(4).collect::<Vec<_>>().await, [0, 1, 2, 3].map(Ok));
    assert_eq!(advanced.take(), [0, 1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_beat_or_an_item_of_a_fallback_does_not_move_the_cursor() {
    let connect = |from| {
        let entry = sleep(ms(15)).map(move |()| Ok(from));
        ready(Ok(stream::once(entry).chain(stream::iter([Err(503)]))))
    };
    let log = resume_stream(0, connect, |cursor, item| *cursor = item + 1)
        .fallback_stream(always, |_| stream::iter([77]))
        .repeat(immediate())
        .heartbeat(ms(10), || 99);
    assert_eq!(log.take(6).collect::<Vec<_>>().await, [99, 0, 77, 99, 1, 77].map(Ok));
}
