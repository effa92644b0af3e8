use crate::base::Tick;

/// What happened above an operator during one poll, for an operator that has
/// [asked](super::Scope::reports).
#[derive(Clone, Copy, Default)]
pub struct Report {
    /// How many attempts started.
    pub(crate) started: u32,
    /// When the first of them started.
    pub(crate) started_at: Option<Tick>,
    /// The latest change to a stream's connection.
    pub(crate) connection: Option<Connection>,
    /// Whether any ended with an error of the operation's own, even if that was then retried.
    pub(crate) failed: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Connection {
    /// The stream is connecting, or waiting to reconnect.
    Down,
    UpSince(Tick),
}
