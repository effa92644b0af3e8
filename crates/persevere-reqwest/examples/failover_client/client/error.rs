use std::time::Duration;

use reqwest::StatusCode;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("not found")]
    NotFound,
    #[error("the topic exists")]
    Exists,
    #[error("the agent answered {status}: {body:?}")]
    Rejected { status: StatusCode, body: String },
    /// The change may or may not have been made. A search tells which.
    #[error(transparent)]
    OutcomeUnknown(persevere_reqwest::Error),
    /// Nothing was changed.
    #[error(transparent)]
    GaveUp(persevere_reqwest::Error),
    #[error(transparent)]
    Transport(reqwest::Error),
    #[error("unreadable answer: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error("a read timeout of {0:?} leaves no room for a long poll: the least is 2ms")]
    ReadTimeoutTooShort(Duration),
    #[error("the client is closed")]
    Closed,
    #[error("the watch loop has stopped")]
    WatchLoopGone,
}

impl From<persevere_reqwest::Error> for ClientError {
    fn from(error: persevere_reqwest::Error) -> Self {
        if error.outcome_unknown() { Self::OutcomeUnknown(error) } else { Self::GaveUp(error) }
    }
}

impl From<reqwest::Error> for ClientError {
    fn from(error: reqwest::Error) -> Self {
        Self::Transport(error.without_url())
    }
}
