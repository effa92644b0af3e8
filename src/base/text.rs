//! Turning users' text into text that is safe to keep and to print.

use std::fmt::{self, Write};
use std::sync::Arc;

/// The most bytes kept of a name or a cause, the ellipsis included.
const LIMIT: usize = 256;
const ELLIPSIS: char = '…';

/// Formats `value` with control characters escaped, and stops it at the limit.
pub(crate) fn one_line(value: &dyn fmt::Display) -> Arc<str> {
    let mut line = Line(String::with_capacity(LIMIT + 16));
    // Whether the limit or the value itself stops the writing, the text so far is kept.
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
            push_escaped(&mut self.0, character);
        }
        Ok(())
    }
}

/// Escapes what could end a line, control a terminal, reverse its neighbours or break XML.
pub(crate) fn push_escaped(line: &mut String, character: char) {
    let is_unsafe = matches!(
        character,
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}'
    );
    if is_unsafe || character.is_control() {
        line.extend(character.escape_default());
    } else {
        line.push(character);
    }
}

/// At most `max` characters, the last of which is `…` if any are left out.
#[allow(dead_code, reason = "only optional features shorten text")]
pub(crate) fn shortened(text: &str, max: usize) -> String {
    match text.chars().nth(max) {
        Some(_) => text.chars().take(max - 1).chain([ELLIPSIS]).collect(),
        None => text.to_owned(),
    }
}
