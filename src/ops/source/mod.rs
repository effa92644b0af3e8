//! The top of a chain: where attempts are made, counted and dropped.

mod always_ok;
mod attempt;
mod body;
mod connects;
mod defer;
mod lend;
mod made;
mod marks;
mod once;
mod resume;
mod reuse;
mod slot;
mod value;

pub use always_ok::AlwaysOk;
pub use attempt::Attempt;
pub(crate) use body::{Connect, FromClosure, Gives, Items};
pub use connects::Connects;
pub(crate) use defer::*;
pub use lend::Lent;
pub(crate) use lend::{Lend, Lends};
pub(crate) use made::{Answers, MakesFuture, MakesStream};
pub(crate) use marks::Marks;
pub use once::Resubscribe;
pub(crate) use once::{Once, StartsAgain};
pub(crate) use resume::{HasCursor, Resume};
pub(crate) use reuse::Reuse;
pub(crate) use slot::Slot;
pub(crate) use value::Item;
pub use value::{IntoResult, PlainValue};
