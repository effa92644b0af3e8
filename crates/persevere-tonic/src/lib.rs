// The manual page is the readme, whose path differs between a checkout and a package.
#![doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]

mod attempt;
mod call;
mod chains;
mod failure;
mod headers;
mod method;
mod rules;
mod server;
mod status;

pub use attempt::PossibleRepeat;
pub use call::{Call, call_once_with, call_with};
pub use chains::{defer_call, resume_call};
pub use method::Method;
pub use rules::{classify, retry_on};
pub use server::{DeadlineLayer, DeadlineService};
pub use status::{chain_error, into_status, outcome_unknown};

type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;
