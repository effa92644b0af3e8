//! Turning a user's name or cause into text that is safe to keep and to log.

use std::fmt::{self, Write};
use std::sync::Arc;

/// The most bytes kept of a name or a cause, the ellipsis included.
const LIMIT: usize = 256;
const ELLIPSIS: char = '…';

/// Formats `value` with control characters escaped, and stops it at the limit.
pub(super) fn one_line(value: &dyn fmt::Display) -> Arc<str> {
    let mut line = Line(String::with_capacity(LIMIT + 16));
    // An error is the limit or the value's own; either way, what was written is the best there is.
    let _ = write!(line, "{value}");
    let Line(mut text) = line;
    if text.len() > LIMIT {
        while text.len() + ELLIPSIS.len_utf8() > LIMIT {
            text.pop();
        }
        text.push(ELLIPSIS);
    }
    text.into()
}

/// Takes text until it is just over the limit.
struct Line(String);

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            if self.0.len() > LIMIT {
                return Err(fmt::Error);
            }
            if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
                self.0.extend(character.escape_default());
            } else {
                self.0.push(character);
            }
        }
        Ok(())
    }
}
