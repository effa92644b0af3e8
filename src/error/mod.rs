mod rejection;

pub(crate) use rejection::Opening;
pub use rejection::Rejection;
