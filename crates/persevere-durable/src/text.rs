//! Turns users' names, messages and payloads into text that both databases store as it is.

use std::any::Any;
use std::fmt::{self, Display, Write as _};
use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, ErrorKind, Result};

const MAX_NAME: usize = 255;
const MAX_MESSAGE: usize = 2_000;
const ELLIPSIS: char = '…';

/// Names are rejected rather than sanitized, because two sanitized names could collide.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let problem = match name.len() {
        0 => "is empty".to_owned(),
        bytes if bytes > MAX_NAME => format!("has {bytes} bytes, and the limit is {MAX_NAME}"),
        _ if name.contains('\0') => format!("{name:?} contains a NUL character"),
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("the {what} {problem}")))
}

/// At most [`MAX_MESSAGE`] bytes, without NUL, which PostgreSQL cannot store.
pub(crate) fn message(text: impl Display) -> String {
    struct Bounded(String);

    impl fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            for c in text.chars() {
                if self.0.len() > MAX_MESSAGE {
                    return Err(fmt::Error);
                }
                self.0.push(if c == '\0' { char::REPLACEMENT_CHARACTER } else { c });
            }
            Ok(())
        }
    }

    let mut out = Bounded(String::new());
    // An error only says that the text ends early. `#` makes anyhow and eyre print their causes.
    let _ = write!(out, "{text:#}");
    let Bounded(mut out) = out;
    if out.len() > MAX_MESSAGE {
        out.truncate(out.floor_char_boundary(MAX_MESSAGE - ELLIPSIS.len_utf8()));
        out.push(ELLIPSIS);
    }
    out
}

pub(crate) fn panic_message(who: &str, panic: &(dyn Any + Send)) -> String {
    let literal = panic.downcast_ref::<&str>().copied();
    match literal.or_else(|| panic.downcast_ref::<String>().map(String::as_str)) {
        Some(text) => message(format_args!("the {who} panicked: {text}")),
        None => format!("the {who} panicked"),
    }
}

/// Writes `value` as JSON, stopping as soon as it passes `limit` bytes.
pub(crate) fn to_json<T>(what: &str, value: &T, limit: u32) -> Result<String>
where
    T: Serialize + DeserializeOwned,
{
    struct Bounded {
        json: Vec<u8>,
        limit: usize,
    }

    impl io::Write for Bounded {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            if bytes.len() > self.limit - self.json.len() {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            self.json.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let unwritable = |error: crate::error::BoxError| {
        Error::caused_by(ErrorKind::Invalid, &format!("the {what} cannot be stored as JSON"), error)
    };
    let mut out = Bounded { json: Vec::new(), limit: limit as usize };
    match serde_json::to_writer(&mut out, value) {
        Ok(()) => {}
        Err(error) if error.is_io() => {
            let message = format!("the {what} is past the limit of {limit} bytes of JSON");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Err(error) => return Err(unwritable(error.into())),
    }
    // Some values, such as NaN, serialize but do not deserialize. The caller must get that error
    // now, not from a failed job.
    from_json::<T>(what, &out.json)?;
    String::from_utf8(out.json).map_err(|error| unwritable(error.into()))
}

pub(crate) fn from_json<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| {
        Error::caused_by(ErrorKind::Invalid, &format!("the {what} cannot be read back"), error)
    })
}
