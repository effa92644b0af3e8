//! Locations as people type them.

use persevere_durable::{ErrorKind, Store};

#[tokio::test]
async fn a_location_that_cannot_be_meant_is_refused_without_its_password() {
    for location in [
        "",
        "  ",
        "sqlite:",
        "sqlite://",
        "user=u password=secret host=h",
        "mysql://u:secret@h/db",
        "postgres://u:secret@h:x",
    ] {
        let error = Store::open(location).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{location:?}: {error}");
        assert!(!format!("{error} {error:?}").contains("secret"), "{error}");
    }
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_server_that_refuses_is_named_without_the_password() {
    // Bound but not listening, so the port is ours and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let error = Store::open(format!(" PostgreSQL://u:secret@{address}/db\n")).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Unavailable);
    let text = error.to_string();
    assert!(text.contains(&address.to_string()) && text.contains("refused"), "{text}");
    assert!(!text.contains("secret"));
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_postgres_store_can_be_closed_or_outlive_its_runtime() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let unclosed = runtime.block_on(async {
        let database = crate::database::Database::postgres().await;
        let store = Store::open(&database.url).await.unwrap();
        let queue = store.queue::<u8>("q").unwrap();
        store.close().await;
        assert_eq!(queue.enqueue(&1).await.unwrap_err().kind(), ErrorKind::Database);

        let unclosed = Store::open(&database.url).await.unwrap();
        database.remove().await;
        unclosed
    });
    drop((runtime, unclosed));
}

#[cfg(feature = "sqlite")]
mod sqlite {
    use super::*;

    #[tokio::test]
    async fn a_path_and_its_urls_open_the_same_file_in_wal_mode() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("my jobs.db").display().to_string();
        let forms =
            [&path, &format!(" {path}\n"), &format!("sqlite:{path}"), &format!("SQLite://{path}")];
        for (n, location) in forms.into_iter().enumerate() {
            let queue = Store::open(location).await.unwrap().queue::<u8>("q").unwrap();
            assert_eq!(queue.job(&1).id("a").enqueue().await.unwrap().is_new, n == 0);
        }
        // The header's write version.
        assert_eq!(std::fs::read(path).unwrap()[18], 2);
    }

    #[tokio::test]
    async fn a_closed_store_refuses_reads_and_writes() {
        let store = Store::open(":memory:").await.unwrap();
        let queue = store.queue::<u8>("q").unwrap();
        store.close().await;

        assert_eq!(queue.enqueue(&1).await.unwrap_err().kind(), ErrorKind::Database);
        assert_eq!(queue.counts().await.unwrap_err().kind(), ErrorKind::Database);
    }

    #[tokio::test]
    async fn a_call_that_is_dropped_midway_leaves_no_transaction_open() {
        let folder = tempfile::tempdir().unwrap();
        for location in [folder.path().join("jobs.db"), ":memory:".into()] {
            let queue = Store::open(location).await.unwrap().queue::<u8>("q").unwrap();
            for polls in 0..50 {
                let id = queue.enqueue(&1).await.unwrap();
                let (mut replay, mut left) = (Box::pin(queue.replay(&id)), polls % 10);
                std::future::poll_fn(|context| match replay.as_mut().poll(context) {
                    std::task::Poll::Pending if left > 0 => {
                        left -= 1;
                        std::task::Poll::Pending
                    }
                    _ => std::task::Poll::Ready(()),
                })
                .await;
            }
            // Reads have connections of their own, which see only what is committed.
            assert_eq!(queue.counts().await.unwrap().values().sum::<u32>(), 50);
        }
    }

    #[tokio::test]
    async fn each_store_in_memory_is_its_own() {
        for _ in 0..2 {
            let queue = Store::open(":memory:").await.unwrap().queue::<u8>("q").unwrap();
            assert!(queue.job(&1).id("a").enqueue().await.unwrap().is_new);
            assert_eq!(queue.get("a").await.unwrap().unwrap().payload, Some(1));
        }
    }

    #[tokio::test]
    async fn a_missing_folder_or_a_foreign_file_is_named_and_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let notes = folder.path().join("notes.txt");
        std::fs::write(&notes, "not a database\n".repeat(100)).unwrap();
        for path in [&folder.path().join("missing/jobs.db"), &notes] {
            let error = Store::open(path).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Database);
            assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
        }
        assert_eq!(std::fs::read_to_string(notes).unwrap(), "not a database\n".repeat(100));
    }

    #[cfg(feature = "postgres")]
    #[tokio::test]
    #[ignore = "needs PostgreSQL: run it under .ci/postgres"]
    async fn a_connection_to_the_other_kind_of_database_is_refused() {
        let database = crate::database::Database::postgres().await;
        let queue = Store::open(&database.url).await.unwrap().queue::<u8>("q").unwrap();
        let pool = sqlx::SqlitePool::connect("sqlite::memory:").await.unwrap();
        let error = queue.job(&1).enqueue_in(&mut pool.acquire().await.unwrap()).await.unwrap_err();

        assert_eq!(
            error.to_string(),
            "the queue is in PostgreSQL, but the connection is to SQLite"
        );
        database.remove().await;
    }
}
