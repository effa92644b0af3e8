//! Times and users' text, made fit to print.

use std::{fmt::Display, time::Duration};

use crate::testing::shortened;

const LONGEST_TEXT: usize = 200;

/// One short line that cannot steer a terminal, reverse its neighbours or break XML.
pub(super) fn plain(text: impl Display) -> String {
    let mut line = String::new();
    for character in shortened(&text.to_string(), LONGEST_TEXT).chars() {
        let steers = matches!(
            character,
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}'
        );
        if steers || character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// To the millisecond, which is all that the timer knows.
pub(super) fn time(time: Duration) -> String {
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
