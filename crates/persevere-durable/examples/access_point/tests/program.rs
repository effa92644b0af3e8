use persevere_durable::{Status, Store};

use super::database::Database;
use crate::messages::Outgoing;

async fn run(arguments: &[&str], token: Option<&str>) -> crate::Result<()> {
    crate::run(arguments.iter().map(|word| word.to_string()), token.map(str::to_owned)).await
}

#[tokio::test]
async fn the_story_ends_by_itself() {
    run(&[], None).await.unwrap();
}

#[tokio::test]
async fn the_story_runs_on_a_given_sqlite_database_and_again() {
    run_twice_on(Database::sqlite().await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
async fn the_story_runs_on_a_given_postgres_database_and_again() {
    run_twice_on(Database::postgres().await).await;
}

async fn run_twice_on(database: Database) {
    run(&["--database", &database.url], None).await.unwrap();
    run(&[&format!("--database={}", database.url)], Some("mine")).await.unwrap();

    let outbound = Store::open(&database.url).await.unwrap().queue::<Outgoing>("outbound");
    assert_eq!(outbound.unwrap().counts().await.unwrap()[&Status::Done], 8);
    database.remove().await;
}

#[tokio::test]
async fn with_the_flag_it_outlasts_the_story() {
    let serving = run(&["--serve"], Some("mine"));
    // Three stories in a row take longer than one, whatever the machine's speed.
    let stories = async {
        for _ in 0..3 {
            run(&[], None).await.unwrap();
        }
    };
    tokio::select! {
        ended = serving => panic!("it stopped serving: {ended:?}"),
        () = stories => {}
    }
}

#[tokio::test]
async fn there_is_no_built_in_token() {
    let error = run(&["--serve"], None).await.unwrap_err();
    assert!(error.to_string().contains("ACCESS_POINT_TOKEN"));
    assert_eq!(run(&["--serve"], Some("")).await.unwrap_err().to_string(), "the token is empty");
}

#[tokio::test]
async fn a_wrong_argument_or_setting_is_named() {
    for arguments in [&["--nonsense"][..], &["--database"]] {
        assert!(run(arguments, None).await.unwrap_err().to_string().starts_with("usage"));
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, super::CONFIG.replace("\"60s\"", "60")).unwrap();
    let error = run(&["--config", file.path().to_str().unwrap()], None).await.unwrap_err();
    assert!(error.to_string().contains("`delay`"), "{error}");
}
