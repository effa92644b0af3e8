//! What the client must do against each kind of server.

use std::time::Duration;

use persevere::{Error, ErrorKind};

use crate::{
    client::{Failure, Limits},
    server::Reply::{self, Drip, Silence, Status},
};

#[derive(Debug)]
pub struct Scenario {
    pub title: &'static str,
    pub replies: &'static [Reply],
    pub limits: Limits,
    /// How the call ends, and how many requests the server has seen by then.
    pub expected: (Ending, usize),
}

/// A call's result, reduced to what the scenarios tell apart.
#[derive(Debug, PartialEq)]
pub enum Ending {
    Body(String),
    Status(u16),
    TransportTimeout,
    OtherTransportError,
    Interrupted(ErrorKind),
}

impl From<Result<String, Error<Failure>>> for Ending {
    fn from(result: Result<String, Error<Failure>>) -> Self {
        match result.map_err(Error::into_failure) {
            Ok(body) => Self::Body(body),
            Err(Ok(Failure::Status(status))) => Self::Status(status.as_u16()),
            Err(Ok(Failure::Transport(error))) if error.is_timeout() => Self::TransportTimeout,
            Err(Ok(Failure::Transport(_))) => Self::OtherTransportError,
            Err(Err(error)) => Self::Interrupted(error.kind()),
        }
    }
}

pub fn scenarios() -> Vec<Scenario> {
    let usual = Limits::default();
    let short_attempt = Limits { attempt: Duration::from_secs(1), ..usual };
    let short_read = Limits { read: Duration::from_millis(250), ..usual };
    let short_total = Limits { total: Duration::from_millis(1500), ..usual };
    let ok = || Ending::Body("ok".into());
    let cut = || Ending::Interrupted(ErrorKind::AttemptTimeout);
    let scenario = |title, replies, limits, ending, requests| Scenario {
        title,
        replies,
        limits,
        expected: (ending, requests),
    };
    vec![
        scenario("200", &[Status(200)], usual, ok(), 1),
        scenario("503, 503, 200", &[Status(503), Status(503), Status(200)], usual, ok(), 3),
        scenario("Always 503", &[Status(503)], usual, Ending::Status(503), 3),
        scenario("404", &[Status(404)], usual, Ending::Status(404), 1),
        scenario("500", &[Status(500)], usual, Ending::Status(500), 1),
        scenario("No response, attempt limit 1 s", &[Silence], short_attempt, cut(), 1),
        scenario(
            "No response, read timeout 250 ms",
            &[Silence],
            short_read,
            Ending::TransportTimeout,
            1,
        ),
        scenario("A body that drips for ever, attempt limit 1 s", &[Drip], short_attempt, cut(), 1),
        scenario(
            "503, then no response, total 1.5 s",
            &[Status(503), Silence],
            short_total,
            Ending::Interrupted(ErrorKind::TotalTimeout),
            2,
        ),
    ]
}
