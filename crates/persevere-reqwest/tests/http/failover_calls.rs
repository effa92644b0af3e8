//! The calls of the `failover_client` example.

use persevere::{ErrorKind, Policy, StopReason, schedule::fixed};

use crate::{
    agent::Agent,
    client::{Client, ClientError, Resource, Settings},
    server::*,
    support::*,
};

const ORDERS: &str = r#"{"name":"orders"}"#;
const READ_ONLY: &str = r#"{"error":"Method Not Allowed","reason":"the database is read-only"}"#;

fn client(url: impl AsRef<str>, policy: Policy) -> Client {
    Client::new(url.as_ref().parse().unwrap(), Settings { policy, ..Settings::default() }).unwrap()
}

fn one_knob(total: u64) -> Policy {
    Policy::new(secs(total)).observe("test", skip_waits)
}

fn gave_up<T: std::fmt::Debug>(result: Result<T, ClientError>) -> persevere_reqwest::Error {
    match result {
        Err(ClientError::GaveUp(error)) => error,
        other => panic!("expected to give up, got {other:?}"),
    }
}

#[derive(Debug, Clone, Copy)]
enum Once {
    DeleteTopic,
    DeleteTemplate,
    Create,
}

impl Once {
    const ALL: [Self; 3] = [Self::DeleteTopic, Self::DeleteTemplate, Self::Create];

    async fn call(self, client: &Client) -> Result<(), ClientError> {
        match self {
            Self::DeleteTopic => client.delete_topic("orders").await.map(drop),
            Self::DeleteTemplate => client.delete_template("orders").await.map(drop),
            Self::Create => client.create_topic("orders").await.map(drop),
        }
    }

    /// The status for a request that has been carried out before.
    fn repeated(self) -> u16 {
        if let Self::Create = self { 409 } else { 404 }
    }
}

#[test]
fn a_500_a_429_or_a_transport_error_is_retried() {
    on_a_held_clock(async {
        for first in [reply(500, ""), reply(429, ""), LOST, cut(200, "{")] {
            let server =
                Server::start([first.clone(), reply(200, ORDERS), first, reply(200, "[]")]);
            let client = client(server.url(), one_knob(60));
            assert_eq!(client.get_or_create_topic("orders").await.unwrap().name, "orders");
            assert_eq!((client.search("").await.unwrap(), server.count()), (vec![], 4));
        }
    });
}

#[test]
fn a_405_whose_reason_is_a_read_only_database_is_retried() {
    on_a_held_clock(async {
        for body in [
            READ_ONLY,
            r#"{"reason": "Database is currently in READ ONLY mode."}"#,
            r#"{"code": 7, "reason": "cannot write to a readonly database"}"#,
            r#"{"reason": "the database is read\u002donly"}"#,
        ] {
            let server = Server::start([reply(405, body), reply(200, ORDERS)]);
            let topic = client(server.url(), one_knob(60)).get_or_create_topic("orders").await;
            assert_eq!((topic.unwrap().name.as_str(), server.count()), ("orders", 2), "{body}");
        }
    });
}

#[test]
fn other_client_errors_make_exactly_one_request() {
    on_a_held_clock(async {
        for (status, body) in [
            (400, READ_ONLY),
            (401, ""),
            (405, ""),
            (405, "the database is read-only"),
            (405, r#"["the database is read-only"]"#),
            (405, r#"{"reason": null, "detail": {"reason": "the database is read-only"}}"#),
            (405, r#"{"reason": "use GET"}"#),
            (405, r#"{"reason": "use GET", "hint": "the database is read-only"}"#),
            (405, r#"{"reason": "field 'id' is read-only"}"#),
            (405, r#"{"reason": "the field 'database' is read-only"}"#),
            (405, r#"{"reason": "target_database is read-only"}"#),
            (405, r#"{"reason": "the database is not read-only, but PUT is off"}"#),
        ] {
            let server = Server::start([reply(status, body), reply(200, ORDERS)]);
            let result = client(server.url(), one_knob(60)).get_or_create_topic("orders").await;
            let Err(ClientError::Rejected { status: got, body: text }) = result else {
                panic!("{body}")
            };
            assert_eq!((got.as_u16(), &*text, server.count()), (status, body, 1));
        }
    });
}

#[test]
fn only_a_reason_that_blames_the_database_itself_is_retried() {
    on_a_held_clock(async {
        let blaming = [
            "database 'control-plane' is read-only",
            "The database has been switched to read-only mode",
            "database is running in 'read-only' mode",
            "Database: read-only",
            "DB is in READ_ONLY state",
            "cannot update field 'name': the database is read-only",
            "can't write, the database is read-only; try again",
            "cannot execute INSERT in a read-only database",
        ];
        let near_misses = [
            "property database is read-only",
            "'database' is read-only",
            "spec.database is read-only",
            "source-database is read-only",
            "the database name is read-only",
            "the id of the database is read-only",
            "topic 'a' in the database is read-only",
            "cannot change the read-only database id",
            "database read-only flag cannot be set",
            "database: read-only attribute 'id'",
            "PUT is off for this database. Read-only clients use GET",
            "the database is no longer read-only",
            "this is not a read-only database",
            "no topic named 'the database is read-only'",
            "read-only",
        ];
        for (reasons, requests) in [(&blaming[..], 2), (&near_misses[..], 1)] {
            for reason in reasons {
                let body = serde_json::json!({ "reason": reason }).to_string();
                let server = Server::start([reply(405, body), reply(200, ORDERS)]);
                let result = client(server.url(), one_knob(60)).create_topic("orders").await;
                assert_eq!((result.is_ok(), server.count()), (requests == 2, requests), "{reason}");
            }
        }
    });
}

#[test]
fn the_policys_own_attempt_timeout_holds_beside_the_read_timeout() {
    on_a_held_clock(async {
        let server = Server::start([Step::Late(secs(2)), reply(200, "")]);
        client(server.url(), policy().attempt_timeout(secs(2))).search("").await.unwrap();
        assert_eq!(server.gaps(), [secs(3)]);
    });
}

#[test]
fn an_agent_that_never_answers_ends_the_call_at_the_total() {
    on_a_held_clock(async {
        // The first attempt ends at the read timeout of 30 s, and the second is cut short.
        let server = Server::start([Step::Late(secs(30)), Step::Late(secs(9))]);
        let error = gave_up(client(server.url(), policy().total(secs(40))).search("").await);
        assert_eq!((error.kind(), error.elapsed()), (ErrorKind::TotalTimeout, secs(40)));
        assert_eq!(server.count(), 2);
    });
}

#[test]
fn a_total_that_runs_out_on_500s_names_the_500_as_its_cause() {
    on_a_held_clock(async {
        let between_attempts = (vec![reply(500, "")], one_knob(10));
        let mid_attempt = (vec![reply(500, ""), Step::Late(secs(9))], policy());
        for (script, policy) in [between_attempts, mid_attempt] {
            let server = Server::start(script);
            let error = gave_up(client(server.url(), policy).search("").await);

            assert_eq!(error.stop_reason(), Some(StopReason::NoTimeLeft));
            assert!(server.count() > 1 && error.elapsed() <= secs(10));
            let cause = std::error::Error::source(&error).unwrap().to_string();
            assert_eq!(cause, "HTTP 500 Internal Server Error");
            assert!(error.to_string().ends_with(&cause));
        }
    });
}

#[test]
fn a_no_retry_call_makes_one_request_and_a_total_of_zero_none() {
    on_a_held_clock(async {
        let server = Server::start([reply(500, "")]);
        gave_up(client(server.url(), one_knob(60)).no_retry().search("").await);
        assert_eq!(server.count(), 1);
        gave_up(client(server.url(), one_knob(0)).search("").await);
        assert_eq!(server.count(), 1);
    });
}

#[test]
fn a_call_cancelled_during_a_wait_ends_at_once_with_no_further_request() {
    on_a_held_clock(async {
        let (server, (policy, waiting)) = (Server::start([reply(500, "")]), stepped_policy());
        let client = client(server.url(), policy);
        let (result, ()) = tokio::join!(client.search(""), async {
            waiting.begun().await;
            client.close().await;
        });

        let error = gave_up(result);
        assert_eq!((error.kind(), error.elapsed()), (ErrorKind::Cancelled, secs(0)));
        assert_eq!((error.attempts(), server.count()), (1, 1));
    });
}

#[test]
fn a_delete_or_strict_create_whose_response_is_lost_is_not_sent_again() {
    on_a_held_clock(async {
        for once in Once::ALL {
            for loss in [LOST, Step::Late(secs(30)), cut(200, ""), reply(504, "")] {
                let server = Server::start([loss, reply(once.repeated(), "")]);
                let error = once.call(&client(server.url(), one_knob(60))).await.unwrap_err();

                assert!(matches!(error, ClientError::OutcomeUnknown(_)), "{once:?}: {error:?}");
                assert!(error.to_string().contains("the outcome is unknown"));
                assert_eq!(server.count(), 1);
            }
        }
    });
}

#[test]
fn a_delete_or_strict_create_that_certainly_did_nothing_is_retried() {
    on_a_held_clock(async {
        for once in Once::ALL {
            let script = [reply(405, READ_ONLY), reply(429, ""), reply(once.repeated(), "")];
            let server = Server::start(script);
            let error = once.call(&client(server.url(), one_knob(60))).await.unwrap_err();
            assert!(matches!(error, ClientError::NotFound | ClientError::Exists), "{error:?}");
            assert_eq!(server.count(), 3);

            let down = Server::refusing();
            assert_eq!(gave_up(once.call(&client(down.url(), policy())).await).attempts(), 3);
        }
    });
}

#[test]
fn an_empty_200_is_an_empty_result() {
    on_a_held_clock(async {
        for body in ["", "\n"] {
            let server = Server::start([reply(200, body)]);
            let client = client(server.url(), one_knob(60));
            assert_eq!(client.delete_topic("orders").await.unwrap(), []);
            assert_eq!(client.delete_template("orders").await.unwrap(), []);
            assert_eq!((client.search("o").await.unwrap(), server.count()), (vec![], 3));
        }
    });
}

#[test]
fn the_client_rides_out_the_agents_change_of_leader() {
    on_a_held_clock(async {
        let agent = Agent::start().await.unwrap();
        let client = client(agent.url(), policy().schedule(fixed(secs(1))));
        let odd = Resource { name: "../a b&name=c#é".to_owned() };
        client.create_topic("drafts").await.unwrap();

        agent.fail_over(3);
        assert!(matches!(client.delete_topic("drafts").await, Err(ClientError::OutcomeUnknown(_))));
        assert_eq!(client.create_topic(&odd.name).await.unwrap(), odd);
        assert!(matches!(client.create_topic(&odd.name).await, Err(ClientError::Exists)));
        assert!(matches!(client.delete_topic("drafts").await, Err(ClientError::NotFound)));
        assert_eq!(client.search("").await.unwrap(), [odd]);
    });
}
