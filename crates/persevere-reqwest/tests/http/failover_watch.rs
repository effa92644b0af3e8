//! The watch loop of the `failover_client` example.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use persevere::observe::{Event, Observer};
use tokio::{sync::oneshot, task::yield_now, time::advance};

use crate::{
    agent::Agent,
    client::{Client, ClientError, Resource, Settings, watch::PAUSE},
    server::*,
    support::*,
};

type News = oneshot::Receiver<Result<Resource, ClientError>>;

fn client(url: impl AsRef<str>, observer: impl Observer + Send + Sync + 'static) -> Client {
    let settings = Settings { watch_observer: Arc::new(observer), ..Settings::default() };
    Client::new(url.as_ref().parse().unwrap(), settings).unwrap()
}

fn watch(client: &Client, topic: &str) -> News {
    let (tell, told) = oneshot::channel();
    client.watch(topic, |news| drop(tell.send(news))).unwrap();
    told
}

async fn seen(news: News) -> String {
    news.await.unwrap().unwrap().name
}

fn exists(topic: &str) -> Step {
    reply(200, format!(r#"[{{"name":"{topic}"}}]"#))
}

/// Lets the loop do all that needs neither time nor a socket.
async fn settle() {
    for _ in 0..20 {
        yield_now().await;
    }
}

async fn add_a_watch_and_pause(client: &Client) {
    client.watch("another", drop).unwrap();
    settle().await;
    advance(PAUSE).await;
}

#[test]
fn the_window_travels_in_milliseconds_and_stays_below_the_read_timeout() {
    on_a_held_clock(async {
        let ms = Duration::from_millis;
        let default = Settings::default().read_timeout;
        assert_eq!(default, secs(30));
        let usual = [(default, 25_000), (secs(1), 833), (ms(300), 250)];
        for (read_timeout, window) in
            usual.into_iter().chain([(ms(2), 1), (Duration::MAX, u32::MAX)])
        {
            let server = Server::start([exists("a")]);
            let settings = Settings { read_timeout, ..Settings::default() };
            let client = Client::new(server.url().parse().unwrap(), settings).unwrap();
            seen(watch(&client, "a")).await;

            let head = &server.requests()[0].head;
            assert!(head.starts_with(&format!("POST /watch?window_ms={window} ")), "{head}");
        }
    });
}

#[test]
fn a_read_timeout_with_no_room_for_a_window_is_refused() {
    on_a_held_clock(async {
        let settings = Settings { read_timeout: Duration::from_millis(1), ..Settings::default() };
        let result = Client::new(Server::refusing().url().parse().unwrap(), settings);
        assert!(matches!(result, Err(ClientError::ReadTimeoutTooShort(_))));
    });
}

#[test]
fn a_quiet_polls_empty_200_is_a_success() {
    on_a_held_clock(async {
        let server = Server::start([reply(200, ""), reply(200, ""), exists("a")]);
        assert_eq!(seen(watch(&client(server.url(), skip_waits), "a")).await, "a");
        assert_eq!(server.gaps(), [PAUSE, PAUSE]);
    });
}

#[test]
fn failures_back_off_linearly_to_30s_and_a_success_resets_that() {
    on_a_held_clock(async {
        let failures = [reply(500, ""), LOST, reply(401, ""), reply(200, "not JSON")];
        let mut script: Vec<_> = failures.into_iter().cycle().take(33).collect();
        script.extend([reply(200, ""), LOST, LOST, exists("a")]);
        let server = Server::start(script);
        seen(watch(&client(server.url(), skip_waits), "a")).await;

        let mut expected: Vec<_> = (1..=30).chain([30; 3]).map(secs).collect();
        expected.extend([PAUSE, secs(1), secs(2)]);
        assert_eq!(server.gaps(), expected);
    });
}

#[test]
fn a_poll_that_hangs_ends_at_the_read_timeout() {
    on_a_held_clock(async {
        let server = Server::start([Step::Late(secs(30)), exists("a")]);
        seen(watch(&client(server.url(), skip_waits), "a")).await;
        assert_eq!(server.gaps(), [secs(31)]);
    });
}

#[test]
fn a_down_agent_is_not_polled_in_a_hot_loop_however_many_watches_come() {
    on_a_held_clock(async {
        let (mut server, waiting) = (Server::refusing(), Waiting::default());
        let client = client(server.url(), waiting.clone());
        let mut news = vec![watch(&client, "a")];
        for wait in 1..=3 {
            waiting.begun().await;
            if wait == 3 {
                server.listen([exists("a")]);
            }
            for _ in 0..wait * 2 {
                news.push(watch(&client, "a"));
                settle().await;
                advance(secs(1) / 2).await;
            }
        }
        for news in news {
            seen(news).await;
        }
        assert_eq!(
            server.requests().iter().map(|poll| poll.at).collect::<Vec<_>>(),
            [secs(1 + 2 + 3)]
        );
    });
}

#[test]
fn with_nothing_to_watch_the_loop_is_idle() {
    on_a_held_clock(async {
        let (server, events) = (Server::start([exists("a")]), Arc::new(Mutex::new(0)));
        let count = Arc::clone(&events);
        let client =
            client(server.url(), move |_: &str, _: &Event<'_>| *count.lock().unwrap() += 1);
        // Before the first watch, and after the last has been served.
        for polls in 0..2 {
            advance(PAUSE).await;
            settle().await;
            let before = *events.lock().unwrap();
            advance(secs(3600)).await;
            settle().await;
            assert_eq!((*events.lock().unwrap(), server.count()), (before, polls));
            seen(watch(&client, "a")).await;
        }
        assert_eq!(server.count(), 2);
    });
}

#[test]
fn a_watch_registered_just_as_the_loop_goes_idle_is_not_missed() {
    on_a_held_clock(async {
        let agent = Agent::start().await.unwrap();
        let client = client(agent.url(), Waiting::default());
        client.create_topic("a").await.unwrap();
        seen(watch(&client, "a")).await;

        // Each watch comes one step of the scheduler later, from before the pause ends to well after.
        for steps in 0..10 {
            settle().await;
            jump(PAUSE);
            for _ in 0..steps {
                yield_now().await;
            }
            assert_eq!(seen(watch(&client, "a")).await, "a");
        }
    });
}

#[test]
fn a_callback_can_register_the_next_watch() {
    on_a_held_clock(async {
        let server = Server::start([exists("a"), exists("b")]);
        let client = client(server.url(), skip_waits);
        let (same, (tell, told)) = (client.clone(), oneshot::channel());
        client.watch("a", move |_| drop(tell.send(watch(&same, "b")))).unwrap();
        assert_eq!(seen(told.await.unwrap()).await, "b");
    });
}

#[test]
fn a_watch_registered_during_a_poll_does_not_wait_for_that_poll() {
    on_a_held_clock(async {
        let server = Server::start([SILENT, exists("b")]);
        let client = client(server.url(), Waiting::default());
        let _a = watch(&client, "a");
        server.until_requests(1).await;

        let b = watch(&client, "b");
        settle().await;
        advance(PAUSE).await;
        assert_eq!(seen(b).await, "b");
        assert_eq!(server.requests()[1].body, br#"["a","b"]"#);
    });
}

#[test]
fn new_watches_do_not_starve_a_watcher_whose_agent_answers_slowly() {
    on_a_held_clock(async {
        let server = Server::start([Step::Slow(PAUSE * 3, r#"[{"name":"a"}]"#), SILENT]);
        let client = client(server.url(), Waiting::default());
        let a = watch(&client, "a");
        server.until_requests(1).await;
        for polls in 2..=3 {
            add_a_watch_and_pause(&client).await;
            server.until_requests(polls).await;
        }
        advance(PAUSE).await;
        assert_eq!(seen(a).await, "a");
    });
}

#[test]
fn new_watches_do_not_hide_a_hung_agent_from_the_read_timeout() {
    on_a_held_clock(async {
        let (server, waiting) = (Server::start([SILENT]), Waiting::default());
        let client = client(server.url(), waiting.clone());
        let _a = watch(&client, "a");
        server.until_requests(1).await;
        add_a_watch_and_pause(&client).await;
        server.until_requests(2).await;

        advance(secs(30) - PAUSE).await;
        waiting.begun().await;
        assert_eq!(server.count(), 2);
    });
}

#[test]
fn every_watcher_hears_of_a_topic_that_is_created_later() {
    on_a_held_clock(async {
        let agent = Agent::start().await.unwrap();
        let client = client(agent.url(), skip_waits);
        let (first, second, mut other) =
            (watch(&client, "a"), watch(&client, "a"), watch(&client, "b"));
        assert_eq!(client.search("").await.unwrap(), []);

        client.create_topic("a").await.unwrap();
        assert_eq!([seen(first).await, seen(second).await], ["a", "a"]);
        assert!(other.try_recv().is_err());
    });
}

#[test]
fn closing_cuts_a_poll_or_a_wait_short_and_ends_the_task() {
    on_a_held_clock(async {
        for (step, in_a_wait) in [(SILENT, false), (reply(500, ""), true)] {
            let (server, waiting) = (Server::start([step]), Waiting::default());
            let observer = Arc::new(waiting.clone());
            let client = client(server.url(), Arc::clone(&observer));
            let mut news = watch(&client, "a");
            if in_a_wait {
                waiting.begun().await
            } else {
                server.until_requests(1).await
            }

            client.close().await;
            assert!(matches!(news.try_recv(), Ok(Err(ClientError::Closed))));
            assert_eq!(Arc::strong_count(&observer), 1, "the task still holds its observer");
            drop(client);
            server.until_the_client_hangs_up().await;
            assert_eq!(server.count(), 1);
        }
    });
}

#[test]
fn dropping_the_client_closes_it() {
    on_a_held_clock(async {
        let server = Server::start([SILENT]);
        let news = watch(&client(server.url(), skip_waits).no_retry(), "a");
        assert!(matches!(news.await, Ok(Err(ClientError::Closed))));
    });
}

#[test]
fn a_watch_after_close_is_an_error() {
    on_a_held_clock(async {
        let server = Server::refusing();
        let client = client(server.url(), skip_waits);
        client.close().await;
        assert!(matches!(client.watch("a", drop), Err(ClientError::Closed)));
    });
}

#[test]
fn a_panicking_callback_does_not_end_the_loop() {
    on_a_held_clock(async {
        let server = Server::start([exists("a"), exists("b")]);
        let client = client(server.url(), skip_waits);
        client.watch("a", |_| panic!("a watcher's own bug")).unwrap();
        assert_eq!(seen(watch(&client, "a")).await, "a");
        assert_eq!(seen(watch(&client, "b")).await, "b");
    });
}

#[test]
fn watchers_get_an_error_if_the_loop_dies() {
    on_a_held_clock(async {
        let server = Server::start([LOST]);
        let client = client(server.url(), |_: &str, event: &Event<'_>| {
            assert!(!matches!(event, Event::RetryScheduled { .. }), "a bug inside the loop");
        });
        assert!(matches!(watch(&client, "a").await, Ok(Err(ClientError::WatchLoopGone))));
        assert!(matches!(client.watch("b", drop), Err(ClientError::WatchLoopGone)));
    });
}

#[test]
fn watchers_get_an_error_if_the_loops_runtime_shuts_down_before_it_ever_ran() {
    on_a_held_clock(async {
        let server = Server::refusing();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let client = {
            let _inside = runtime.enter();
            client(server.url(), skip_waits)
        };
        let news = watch(&client, "a");
        runtime.shutdown_background();
        assert!(matches!(news.await, Ok(Err(ClientError::WatchLoopGone))));
    });
}
