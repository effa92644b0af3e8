//! A process that runs out of file descriptors. The test starts itself again with a low limit, so
//! that no other test is affected.

#![cfg(all(feature = "sqlite", unix))]

use std::fs::File;
use std::process::Command;
use std::time::Duration;

use futures_util::future::try_join_all;
use persevere_durable::{Status, Store};

const CHILD: &str = "PERSEVERE_FEW_DESCRIPTORS";

#[tokio::test]
async fn calls_on_sqlite_wait_for_a_file_descriptor() {
    if std::env::var_os(CHILD).is_none() {
        let mut child = Command::new("sh");
        child.args(["-c", r#"ulimit -n 128 && exec "$0""#]).arg(std::env::current_exe().unwrap());
        let output = child.env(CHILD, "1").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(printed.contains("1 passed"), "{printed}");
    }
    let folder = tempfile::tempdir().unwrap();
    let queue = Store::open(folder.path().join("jobs.db")).await.unwrap().queue("jobs").unwrap();
    queue.enqueue(&1).await.unwrap();

    let files = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
    // Calls side by side need new connections.
    let mut calls = Box::pin(try_join_all((0..4).map(|_| queue.counts())));
    let early = tokio::time::timeout(Duration::from_millis(500), &mut calls).await;
    drop(files);
    let counts = match early {
        Ok(counts) => counts,
        Err(_still_waiting) => calls.await,
    };

    assert!(counts.unwrap().iter().all(|counts| counts[&Status::Waiting] == 1));
}
