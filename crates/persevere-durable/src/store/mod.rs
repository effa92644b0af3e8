//! All the SQL. The statements are written once, over a `Dialect`. Each group of modules below
//! imports only from itself and the groups before it.

// What the two databases have in common.
mod dialect;
mod driver;
mod limits;
mod row;

// Connections.
mod own_pool;
mod pool;
mod users_pool;

// The store, and a call on it.
mod backend;
mod call;
mod handle;
mod server_clock;
mod session;
mod wakeups;

// The statements.
mod batch;
mod changes;
mod insert;
mod inspect;
mod jobs;
mod leases;
mod message;
mod migrate;
mod notices;
mod purge;
mod replay;

// The databases, and the choice between them.
mod open;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

pub(crate) use self::call::Try;
pub(crate) use self::driver::Driver;
pub use self::handle::Store;
pub(crate) use self::insert::{Due, NewRow};
pub(crate) use self::inspect::Survey;
pub(crate) use self::jobs::read_state;
pub(crate) use self::leases::{Claim, LeaseKey, Order, Table};
pub(crate) use self::limits::CallTimeout;
pub(crate) use self::notices::read_notice;
pub(crate) use self::replay::ReplayCursor;
pub(crate) use self::session::Session;
pub(crate) use self::wakeups::Wakeups;
