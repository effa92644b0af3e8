//! What every other layer uses: time arithmetic, safe text, locks, sliding counts and errors.

mod error;
mod invalid;
mod sync;
mod text;
mod time;
mod window;

pub use error::*;
pub(crate) use invalid::*;
pub(crate) use sync::*;
pub(crate) use text::*;
pub(crate) use time::*;
pub(crate) use window::*;
