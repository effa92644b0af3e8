//! Migrations, and databases that earlier versions wrote.

use futures_util::future::join_all;
use persevere::schedule::exponential;
use persevere_durable::{
    AttemptOutcome, Confirmation, ErrorKind, ManualClock, Scheduler, Setback, Status, Store,
};

use crate::database::Database;
use crate::world::*;

on_both_stores! {
    many_instances_may_migrate_at_once,
    a_migration_that_fails_leaves_nothing_behind,
    a_newer_format_is_refused,
    format_1_opens_and_every_job_in_it_goes_on,
    what_release_0_1_0_stored_opens_whole_and_finishes,
    what_release_0_1_1_stored_opens_whole_and_finishes,
    format_1_once_opened_has_the_schema_of_a_new_database,
    each_outcome_is_stored_under_its_documented_word,
    format_2_opens_with_the_schema_of_a_new_database_and_its_jobs_go_on,
}

fn is_sqlite(w: &World) -> bool {
    w.database.url.starts_with("sqlite")
}

async fn empty_database(w: &World) -> Database {
    match w.database.name() {
        _ if is_sqlite(w) => Database::sqlite().await,
        Some(_) => Database::pgbouncer().await,
        None => Database::postgres().await,
    }
}

async fn many_instances_may_migrate_at_once(w: &World) {
    for _ in 0..5 {
        let database = empty_database(w).await;
        let opening = (0..8).map(|_| tokio::spawn(Store::open(database.url.clone())));
        for store in join_all(opening).await {
            store.unwrap().unwrap().queue("jobs").unwrap().enqueue(&1).await.unwrap();
        }
        let applied =
            sqlx::query_scalar::<_, i64>("SELECT format FROM persevere_migrations ORDER BY 1");
        assert_eq!(applied.fetch_all(&database.raw).await.unwrap(), [1, 2]);
        database.remove().await;
    }
}

async fn a_migration_that_fails_leaves_nothing_behind(w: &World) {
    let database = empty_database(w).await;
    database.execute("CREATE TABLE persevere_notices (mine TEXT)").await;
    assert_eq!(Store::open(&database.url).await.unwrap_err().kind(), ErrorKind::Database);

    database.execute("DROP TABLE persevere_notices").await;
    Store::open(&database.url).await.unwrap();
    database.remove().await;
}

const FROM_THE_FUTURE: &str = "
    CREATE TABLE persevere_migrations (format BIGINT PRIMARY KEY, applied_at BIGINT NOT NULL);
    INSERT INTO persevere_migrations VALUES (1, 0), (999, 0)";

async fn a_newer_format_is_refused(w: &World) {
    let database = empty_database(w).await;
    database.execute(FROM_THE_FUTURE).await;
    let file = database.url.strip_prefix("sqlite://").and_then(|url| url.split('?').next());
    let bytes = || file.map(|file| std::fs::read(file).unwrap());
    let before = bytes();
    let error = Store::open(&database.url).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::NewerFormat);
    assert!(error.to_string().contains("format 999"), "{error}");
    assert!(bytes() == before, "the file was changed");
    assert!(sqlx::query("SELECT 1 FROM persevere_jobs").fetch_all(&database.raw).await.is_err());
    database.remove().await;
}

/// The fixtures are dumps of real databases, taken 30 seconds after `at(0)`. They never change.
async fn restore(w: &World, [sqlite, postgres]: [&str; 2]) -> Database {
    let database = empty_database(w).await;
    database.execute(if is_sqlite(w) { sqlite } else { postgres }).await;
    database
}

macro_rules! dumps {
    ($name:literal) => {
        [
            include_str!(concat!("../data/", $name, "-sqlite.sql")),
            include_str!(concat!("../data/", $name, "-postgres.sql")),
        ]
    };
}

async fn format_1(w: &World) -> Database {
    restore(w, dumps!("format-1")).await
}

async fn format_1_opens_and_every_job_in_it_goes_on(w: &World) {
    every_job_goes_on(w, format_1(w).await, &[]).await;
}

async fn what_release_0_1_0_stored_opens_whole_and_finishes(w: &World) {
    every_job_goes_on(w, restore(w, dumps!("release-0.1.0")).await, &[]).await;
}

async fn what_release_0_1_1_stored_opens_whole_and_finishes(w: &World) {
    use Status::*;
    let more = [
        ("cancelled", Cancelled, Cancelled, 1),
        ("timed out", Waiting, Done, 2),
        ("received", Waiting, Unconfirmed, 1),
        ("reminder", Waiting, Done, 1),
    ];
    every_job_goes_on(w, restore(w, dumps!("release-0.1.1")).await, &more).await;
}

/// A job's id, its stored status, and the status and the attempts with which it ends.
type Story = (&'static str, Status, Status, u32);

/// Each of `more` is owed to the hook.
async fn every_job_goes_on(w: &World, database: Database, more: &[Story]) {
    let store = Store::open(&database.url).await.unwrap();
    let queue = store.with_clock(&ManualClock::new(at(30))).queue::<u32>("jobs").unwrap();
    let get = async |id| queue.get(id).await.unwrap().unwrap();

    use Status::*;
    let stories = [
        ("done", Done, Done, 1),
        ("failed", Failed, Failed, 1),
        ("rejected", Rejected, Rejected, 0),
        ("confirmed", Confirmed, Confirmed, 1),
        ("unconfirmed", Unconfirmed, Unconfirmed, 1),
        ("hook owed", Done, Done, 1),
        ("to confirm", AwaitingConfirmation, Confirmed, 1),
        ("to time out", AwaitingConfirmation, Unconfirmed, 1),
        ("retrying", Waiting, Done, 4),
        ("deferred", Deferred, Done, 1),
        ("running", Running, Done, 2),
        ("replayed", Waiting, Done, 2),
        ("new", Waiting, Done, 1),
    ];
    let stories = [&stories, more].concat();
    assert_eq!(queue.counts().await.unwrap().values().sum::<u32>() as usize, stories.len());
    assert_eq!(schema_of(&database).await, schema_of(&w.database).await);
    for &(id, stored, ..) in &stories {
        let record = get(id).await;
        assert_eq!((record.summary.status, record.payload), (stored, Some(7)), "{id}");
    }
    assert_eq!(get("failed").await.history[0].error.as_deref(), Some("it's \"gone\" 🦀"));

    assert_eq!(queue.confirm("to confirm", "").await.unwrap(), Confirmation::Accepted);
    assert!(!queue.job(&1).id("done").enqueue().await.unwrap().is_new);
    queue.job(&1).id("added").enqueue().await.unwrap();
    let scheduler = Scheduler::new(&queue, |mut job| async move {
        match (job.id(), job.attempt(), job.progress::<String>()?.as_deref()) {
            ("retrying", 3, _) => Err(Setback::retry("down")),
            ("reminder", _, None) => {
                job.save_progress(&"put off".to_owned()).await?;
                Err(Setback::defer("away"))
            }
            ("deferred", _, progress) if progress != Some("scanned") => Err(Setback::fail("lost")),
            _ => Ok(()),
        }
    });
    w.listen(scheduler)
        .schedule(exponential(secs(20)))
        .fast_forward(secs(100 * HOUR))
        .await
        .unwrap();

    for (id, _, status, attempts) in stories {
        let job = get(id).await.summary;
        assert_eq!((job.status, job.attempts), (status, attempts), "{id}");
    }
    let starts = get("retrying").await.history.into_iter().map(|attempt| attempt.started_at);
    assert_eq!(Vec::from_iter(starts), [0, 20, 60, 140].map(at));
    assert_eq!(get("running").await.history[0].outcome, AttemptOutcome::Lost);
    assert_eq!(get("replayed").await.summary.run, 2);
    let mut told = Vec::from_iter(w.heard.all().into_iter().map(|finished| finished.id));
    told.sort();
    let owed =
        "added, deferred, hook owed, new, replayed, retrying, running, to confirm, to time out";
    let mut owed = Vec::from_iter(owed.split(", ").chain(more.iter().map(|story| story.0)));
    owed.sort();
    assert_eq!(told, owed);
    database.remove().await;
}

const SQLITE_SCHEMA: &str = "SELECT sql FROM sqlite_schema WHERE sql LIKE '%persevere%'";

const POSTGRES_SCHEMA: &str = "
    SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default,
                     collation_name, is_identity)
    FROM information_schema.columns WHERE table_schema = current_schema()
    UNION ALL SELECT replace(indexdef, current_schema(), '')
    FROM pg_indexes WHERE schemaname = current_schema()
    UNION ALL SELECT concat_ws(' ', conrelid::regclass, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE connamespace = current_schema()::regnamespace
    UNION ALL SELECT concat_ws(' ', proname, proconfig, prosrc)
    FROM pg_proc WHERE pronamespace = current_schema()::regnamespace";

async fn schema_of(database: &Database) -> Vec<String> {
    let sql = if database.url.starts_with("sqlite") { SQLITE_SCHEMA } else { POSTGRES_SCHEMA };
    let mut parts: Vec<String> = sqlx::query_scalar(sql).fetch_all(&database.raw).await.unwrap();
    parts.sort();
    parts
}

/// This fails if a released script is edited where a new one should have been added.
async fn format_1_once_opened_has_the_schema_of_a_new_database(w: &World) {
    let old = format_1(w).await;
    Store::open(&old.url).await.unwrap();

    let schema = schema_of(&w.database).await;
    assert!(schema.iter().any(|part| part.contains("persevere_notices_due")), "{schema:?}");
    assert_eq!(schema_of(&old).await, schema);
    old.remove().await;
}

/// The fixtures have every status, but not every outcome.
async fn each_outcome_is_stored_under_its_documented_word(w: &World) {
    w.add("a").await;
    w.database.execute("UPDATE persevere_jobs SET attempts = 6").await;
    for (n, word) in (1..).zip(["done", "retry", "failed", "panicked", "lost", "circuit_open"]) {
        let row = format!("(1, {n}, 'attempt {n}', 1, 0, 0, '{word}', NULL)");
        w.database.execute(&format!("INSERT INTO persevere_attempts VALUES {row}")).await;
    }

    use AttemptOutcome::*;
    assert_eq!(w.outcomes("a").await, [Done, Retry, Failed, Panicked, Lost, CircuitOpen]);
}

/// These fixtures have what format 2 added, and were also taken 30 seconds after `at(0)`.
async fn format_2_opens_with_the_schema_of_a_new_database_and_its_jobs_go_on(w: &World) {
    let database = restore(w, dumps!("format-2")).await;
    let store = Store::open(&database.url).await.unwrap();
    assert_eq!(schema_of(&database).await, schema_of(&w.database).await);

    let queue = store.with_clock(&ManualClock::new(at(30))).queue::<u32>("jobs").unwrap();
    w.listen(Scheduler::new(&queue, |_| async { Ok(()) })).fast_forward(secs(HOUR)).await.unwrap();
    let heard = w.heard.all().into_iter().map(|job| (job.status, job.finished_at));
    let ends = [(Status::Cancelled, at(0)), (Status::Done, at(60)), (Status::Unconfirmed, at(350))];
    assert_eq!(Vec::from_iter(heard), ends);
    use AttemptOutcome::{Cancelled, TimedOut};
    for (id, outcome) in [("cancelled", Cancelled), ("timed out", TimedOut)] {
        assert_eq!(queue.get(id).await.unwrap().unwrap().history[0].outcome, outcome);
    }
    database.remove().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
async fn tables_in_a_later_schema_of_the_path_are_migrated_where_they_are() {
    run(Database::postgres().await, async |w: &World| {
        let (first, second) = (Database::postgres().await, format_1(w).await);
        let (_, second_schema) = second.url.rsplit_once('=').unwrap();
        let store = Store::open(format!("{},{second_schema}", first.url)).await.unwrap();

        assert!(store.queue::<u32>("jobs").unwrap().get("done").await.unwrap().is_some());
        assert_eq!(schema_of(&first).await, [""; 0]);
        assert_eq!(schema_of(&second).await, schema_of(&w.database).await);
        tokio::join!(first.remove(), second.remove());
    })
    .await;
}

/// A restore of an earlier backup leaves the function behind in the same way.
#[tokio::test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
async fn a_database_whose_tables_were_dropped_opens_as_a_new_one() {
    run(Database::postgres().await, async |w: &World| {
        let schema = schema_of(&w.database).await;
        let tables = "persevere_jobs, persevere_attempts, persevere_notices, persevere_migrations";
        w.database.execute(&format!("DROP TABLE {tables}")).await;
        Store::open(&w.database.url).await.unwrap();

        assert_eq!(schema_of(&w.database).await, schema);
    })
    .await;
}

/// Default privileges hold for the whole database, so this runs the script in a transaction that it
/// rolls back.
#[tokio::test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
async fn every_role_may_enqueue_even_where_new_functions_are_private() {
    use sqlx::{AssertSqlSafe, Executor};

    run(Database::postgres().await, async |w: &World| {
        let old = format_1(w).await;
        let (_, schema) = old.url.rsplit_once('=').unwrap();
        let mut transaction = old.raw.begin().await.unwrap();
        let script = format!(
            "ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC; {};
             SELECT has_function_privilege('public', oid, 'EXECUTE')::int FROM pg_proc
             WHERE pronamespace = '{schema}'::regnamespace",
            include_str!("../../migrations/postgres/0002.sql")
        );
        let rows = transaction.fetch_all(AssertSqlSafe(script)).await.unwrap();
        assert_eq!(sqlx::Row::get::<i32, _>(rows.last().unwrap(), 0), 1);
        transaction.rollback().await.unwrap();
        old.remove().await;
    })
    .await;
}
