//! A failed response that is read while the call waits, so that it starves no other request.

use std::{pin::Pin, task::Context, time::Duration};

use reqwest::Response;
use tokio::time::{Sleep, sleep};

use crate::{incoming::Incoming, time_limit::TimeLimit};

/// How much of the body is read.
const MOST_BYTES: u32 = 64 * 1024;
/// How long a body may hold a stream of a shared connection.
const MOST_TIME: Duration = Duration::from_millis(250);

pub(crate) struct Drain {
    response: Incoming,
    timer: Timer,
}

enum Timer {
    /// Most bodies come with their headers, and need no timer.
    NotStarted,
    Running(Pin<Box<Sleep>>),
    Over,
}

impl Drain {
    pub(crate) fn new(response: Incoming) -> Self {
        Self { response, timer: Timer::NotStarted }
    }

    /// Ends the time early, because the next attempt may need this very stream.
    pub(crate) fn hurry(&mut self) {
        self.timer = Timer::Over;
    }

    /// Reads what has come. A body that ends the call is left whole for the caller, and so is one
    /// with a connection to itself.
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, call_goes_on: bool) {
        let has_read_enough = self.response.poll_read_ahead(cx, MOST_BYTES).is_ready();
        if call_goes_on
            && self.response.shares_its_connection()
            && (has_read_enough || self.is_out_of_time(cx))
        {
            self.timer = Timer::Over;
            self.response.cut_short();
        }
    }

    fn is_out_of_time(&mut self, cx: &mut Context<'_>) -> bool {
        if let Timer::NotStarted = self.timer {
            self.timer = Timer::Running(Box::pin(sleep(MOST_TIME)));
        }
        match &mut self.timer {
            Timer::Running(timer) => timer.as_mut().poll(cx).is_ready(),
            _ => true,
        }
    }

    pub(crate) fn into_response(self, total: Option<TimeLimit>) -> Response {
        self.response.into_response(total)
    }
}
