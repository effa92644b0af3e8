//! Which of a server's refusals end a scheduler, and which are waited out.

use persevere_durable::{ErrorKind, Scheduler, Status, Store};

use crate::database::{Database, on_server};
use crate::warnings::Warnings;
use crate::world::*;

on_store! { postgres:
    a_refusal_that_passes_is_waited_out,
    a_refusal_that_lasts_ends_the_scheduler_and_is_named,
    a_column_that_changes_under_a_prepared_statement_is_no_fault,
}

/// Makes the next `times` updates of a job fail with `code`.
async fn refuse_updates(w: &World, code: &str, times: u32) {
    let sql = format!(
        "DROP SEQUENCE IF EXISTS tries; CREATE SEQUENCE tries;
         CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF nextval('tries') <= {times} THEN RAISE 'not now' USING ERRCODE = '{code}'; END IF;
             RETURN NEW;
         END $$;
         CREATE OR REPLACE TRIGGER refuse BEFORE UPDATE ON persevere_jobs
         FOR EACH ROW EXECUTE FUNCTION refuse()"
    );
    w.database.execute(&sql).await;
}

async fn a_refusal_that_passes_is_waited_out(w: &World) {
    let codes = "08006 08P01 25006 25P03 25P04 40001 40P01 53100 53200 55006 55P03 57014 57P01 \
                 58030 72000 XX000 26000 42P05";
    for code in codes.split(' ') {
        w.add(code).await;
        refuse_updates(w, code, 2).await;
        w.scheduler(|_| Ok(())).run_due().await.unwrap();
        assert_eq!(w.standing(code).await, (Status::Done, 1));
    }
}

async fn a_refusal_that_lasts_ends_the_scheduler_and_is_named(w: &World) {
    w.add("a").await;
    for code in ["0A000", "23514", "42501", "42P01", "55000", "XX001"] {
        refuse_updates(w, code, u32::MAX).await;
        let error = w.scheduler(|_| Ok(())).run_until(std::future::pending::<()>()).await;
        let error = error.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Database, "{code}");
        assert!(error.to_string().contains("not now"), "{error}");
    }
}

async fn a_column_that_changes_under_a_prepared_statement_is_no_fault(w: &World) {
    w.add("a").await;
    w.record("a").await;
    w.database.execute("ALTER TABLE persevere_jobs ALTER message TYPE varchar(5000)").await;

    assert_eq!(w.standing("a").await, (Status::Waiting, 0));
}

/// Runs a scheduler on `url`, which is turned away for a while by `refuse`, until `admit`.
async fn outlives(w: &World, url: &str, [refuse, admit]: [String; 2], cause: &str) {
    let name = w.database.name().unwrap();
    let mut warnings = Warnings::of_a_new_queue();
    // The warning names no queue, but its cause names the database or the role.
    warnings.queue = name.to_owned();
    let queue = Store::open(url).await.unwrap().queue::<u32>("jobs").unwrap();
    let worker = Worker::start(w.listen(Scheduler::new(&queue, |_| async { Ok(()) })));
    on_server(&refuse).await;
    let end =
        format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'");
    // A session that had passed the check may not have been listed yet.
    eventually(async || {
        on_server(&end).await;
        warnings.count(cause) >= 3
    })
    .await;
    let error = Store::open(url).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Database, "opening is refused at once: {error}");

    let (id, ()) = tokio::join!(queue.enqueue(&1), on_server(&admit));
    eventually(async || w.heard.all().len() == 1).await;
    worker.stop().await;
    assert_eq!(w.standing(&id.unwrap()).await, (Status::Done, 1));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
async fn a_scheduler_outlives_a_database_that_takes_no_connections() {
    run(Database::postgres_database().await, async |w: &World| {
        let name = w.database.name().unwrap();
        let steps = [false, true].map(|on| format!("ALTER DATABASE {name} ALLOW_CONNECTIONS {on}"));
        outlives(w, &w.database.url, steps, "not currently accepting connections").await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
async fn a_scheduler_behind_pgbouncer_outlives_that_too() {
    run(Database::pgbouncer().await, async |w: &World| {
        let name = w.database.name().unwrap();
        let queue = w.store.queue::<u32>("jobs").unwrap();
        let worker = Worker::start(w.listen(Scheduler::new(&queue, |_| async { Ok(()) })));
        on_server(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false")).await;
        on_server(&format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        ))
        .await;
        tokio::time::sleep(secs(3) / 2).await;
        on_server(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true")).await;

        // pgbouncer waits 15 s before it tries the server again.
        eventually(async || queue.job(&1).id("a").enqueue().await.is_ok()).await;
        eventually(async || w.heard.all().len() == 1).await;
        worker.stop().await;
        assert_eq!(w.standing("a").await, (Status::Done, 1));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
async fn a_scheduler_outlives_a_password_that_is_being_rotated() {
    let database = Database::postgres_database().await;
    let role = database.name().unwrap().to_owned();
    let [wrong, right] = [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string());
    on_server(&format!("CREATE ROLE {role} LOGIN PASSWORD '{right}'")).await;
    run(database, async |w: &World| {
        w.database.execute(&format!("GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")).await;
        let mut url: reqwest::Url = w.database.url.parse().unwrap();
        url.set_username(&role).unwrap();
        url.set_password(Some(&right)).unwrap();
        let steps = [&wrong, &right].map(|word| format!("ALTER ROLE {role} PASSWORD '{word}'"));
        outlives(w, url.as_str(), steps, "password authentication failed").await;
    })
    .await;
    on_server(&format!("DROP ROLE {role}")).await;
}
