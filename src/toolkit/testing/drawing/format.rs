//! Times and users' text, formatted for a picture.

use std::{fmt::Display, time::Duration};

use crate::base::{push_escaped, shortened};

const MAX_TEXT: usize = 200;

/// One short line that is safe in a terminal and in XML.
pub(crate) fn plain(text: impl Display) -> String {
    let mut line = String::new();
    shortened(&text.to_string(), MAX_TEXT).chars().for_each(|it| push_escaped(&mut line, it));
    line
}

/// To the millisecond, which is all that the timer knows.
pub(crate) fn time(time: Duration) -> String {
    const MINUTE: u128 = 60_000;
    const HOUR: u128 = 60 * MINUTE;
    match time.as_millis() {
        _ if time == Duration::MAX => "for ever".to_owned(),
        0 => "0".to_owned(),
        millis if millis % HOUR == 0 => format!("{}h", millis / HOUR),
        millis if millis % MINUTE == 0 => format!("{}min", millis / MINUTE),
        _ => format!("{:?}", Duration::new(time.as_secs(), time.subsec_millis() * 1_000_000)),
    }
}
