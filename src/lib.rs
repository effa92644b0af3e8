//! Timeouts and retries for any future or stream.
#![forbid(unsafe_code)]
