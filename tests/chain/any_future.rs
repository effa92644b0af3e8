use std::{borrow::Cow, net, num::NonZero, path, process, sync::Arc, time::SystemTime};

use persevere::{Bulkhead, PlainValue};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_chain_can_begin_with_any_operator() {
    let cancelled = sleep(HOUR).into_chain().cancel_on(sleep(ms(10))).await;
    assert_eq!(summary(cancelled), (Cancelled, 1, 10, None));

    let bulkhead = Bulkhead::new(1);
    let call = || async { sleep(ms(10)).await }.into_chain().bulkhead(&bulkhead).with_summary();
    let (first, second) = tokio::join!(call(), call());
    assert_eq!([first, second].map(|it| it.unwrap().1.elapsed()), [ms(10), ms(20)]);

    let items = stream::iter([Ok(1), Err(503), Ok(2)]).into_chain();
    assert_eq!(summary(drain(items).await.1), (Failed, 1, 0, Some(503)));
}

#[derive(Debug, Clone, PartialEq)]
struct Reading(u8);

impl PlainValue for Reading {}

#[tokio::test(start_paused = true)]
async fn plain_values_pass_through() {
    macro_rules! pass {
        ($($value:expr),*) => { $(assert_eq!(ready($value).timeout_total(HOUR).await, Ok($value));)* };
    }
    let address = net::SocketAddr::from(([127, 0, 0, 1], 80));
    pass!(HOUR, Instant::now(), SystemTime::UNIX_EPOCH, address, address.ip(), 0..3, Reading(7));
    pass!(path::PathBuf::from("a"), process::ExitStatus::default());
    pass!(NonZero::<u8>::MIN, Arc::new(Reading(7)), Box::new(Reading(7)));

    let inferred = ready(Cow::Owned(String::from("a"))).timeout_total(HOUR).await;
    assert_eq!(inferred.unwrap().to_string(), "a");

    let connect = || async { Ok::<_, u16>(stream::iter([Reading(7)])) };
    assert_eq!(defer_connect(connect).collect::<Vec<_>>().await, [Ok(Reading(7))]);
}
