use futures_util::future::join_all;
use persevere_durable::{Connection, ErrorKind, Scheduler, Status};
use serde::{Deserialize, Serialize};

use crate::world::*;

on_both_stores! {
    a_typed_payload_reaches_the_handler_as_it_was,
    an_own_id_stores_the_job_once_even_from_many_instances,
    a_job_joins_the_users_transaction,
    a_payload_past_the_limit_is_refused,
    a_payload_that_would_not_come_back_is_refused,
    ids_and_names_are_any_text_within_the_limits,
}

async fn a_typed_payload_reaches_the_handler_as_it_was(w: &World) {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Document {
        text: String,
        amount: f64,
        serial: u128,
    }
    let text = "nul \0, quotes ' \", \\u0000, $1, 🦀".to_owned();
    let sent = Document { text, amount: 0.1 + 0.2e-300 + 5.125e-7, serial: u128::MAX };
    let queue = w.store.queue::<Document>("documents").unwrap();
    let id = queue.enqueue(&sent).await.unwrap();
    let received = Log::default();
    let log = received.clone();
    let scheduler = Scheduler::new(&queue, move |job| {
        log.push(job.payload);
        async { Ok(()) }
    });
    scheduler.run_due().await.unwrap();

    assert_eq!(queue.get(&id).await.unwrap().unwrap().payload.as_ref(), Some(&sent));
    assert_eq!(received.all(), [sent]);
}

async fn an_own_id_stores_the_job_once_even_from_many_instances(w: &World) {
    let queues = join_all((0..4).map(|_| w.instance(&w.clock))).await;
    let enqueues =
        queues.iter().zip(&[0, 1, 2, 3]).map(|(queue, n)| queue.job(n).id("a").enqueue());
    let new: Vec<_> = join_all(enqueues).await.into_iter().map(|r| r.unwrap().is_new).collect();
    let winner = w.record("a").await.payload.unwrap();
    assert_eq!(new, [0, 1, 2, 3].map(|n| n == winner));

    w.scheduler(|_| Ok(())).run_due().await.unwrap();
    assert!(!w.queue.job(&9).id("a").enqueue().await.unwrap().is_new);
    assert_eq!(w.standing("a").await, (Status::Done, 1));
}

async fn a_job_joins_the_users_transaction(w: &World) {
    async fn check<DB: sqlx::Database>(w: &World, pool: sqlx::Pool<DB>)
    where
        sqlx::Transaction<'static, DB>: Connection,
    {
        let mut transaction = pool.begin().await.unwrap();
        w.queue.job(&1).id("undone").enqueue_in(&mut transaction).await.unwrap();
        transaction.rollback().await.unwrap();

        let mut transaction = pool.begin().await.unwrap();
        for is_new in [true, false] {
            let receipt = w.queue.job(&2).id("kept").enqueue_in(&mut transaction).await.unwrap();
            assert_eq!(receipt.is_new, is_new);
        }
        assert_eq!(w.count(Status::Waiting).await, 0);
        transaction.commit().await.unwrap();

        assert_eq!(w.queue.get("undone").await.unwrap(), None);
        assert_eq!(w.summary("kept").await.due_at, Some(at(0)));
    }
    match &w.database.url {
        #[cfg(feature = "sqlite")]
        url if url.starts_with("sqlite") => {
            check(w, sqlx::SqlitePool::connect(url).await.unwrap()).await
        }
        #[cfg(feature = "postgres")]
        url if url.starts_with("postgres") => {
            // pgbouncer refuses this setting.
            let options: sqlx::postgres::PgConnectOptions = url.parse().unwrap();
            check(w, sqlx::PgPool::connect_lazy_with(options.extra_float_digits(None))).await
        }
        url => unreachable!("{url}"),
    }
}

async fn a_payload_past_the_limit_is_refused(w: &World) {
    let queue = w.store.queue::<String>("texts").unwrap();
    // Two of the bytes are JSON's quotes.
    let largest = "x".repeat((1 << 20) - 2);
    let id = queue.enqueue(&largest).await.unwrap();
    assert_eq!(queue.get(&id).await.unwrap().unwrap().payload.as_ref(), Some(&largest));

    let error = queue.enqueue(&(largest + "x")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert_eq!(error.to_string(), "the payload is past the limit of 1048576 bytes of JSON");
    let small = queue.clone().max_payload(4);
    assert_eq!(small.enqueue(&"abc".to_owned()).await.unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(queue.counts().await.unwrap()[&Status::Waiting], 1);
}

async fn a_payload_that_would_not_come_back_is_refused(w: &World) {
    let queue = w.store.queue::<f64>("amounts").unwrap();

    assert_eq!(queue.enqueue(&f64::NAN).await.unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(queue.counts().await.unwrap()[&Status::Waiting], 0);
}

async fn ids_and_names_are_any_text_within_the_limits(w: &World) {
    for good in ["a", "A", "a ", "'; --", "%", "1", "01", "🦀", &"x".repeat(255)] {
        assert!(w.queue.job(&1).id(good).enqueue().await.unwrap().is_new, "{good}");
        assert_eq!(w.summary(good).await.id, good);
    }
    for (bad, why) in [("", "is empty"), ("a\0", "NUL"), (&"x".repeat(256), "the limit is 255")] {
        let as_id = w.queue.job(&1).id(bad).enqueue().await.unwrap_err();
        for error in [as_id, w.store.queue::<u32>(bad).unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::Invalid);
            assert!(error.to_string().contains(why), "{error}");
        }
    }
}
