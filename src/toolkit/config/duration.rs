//! Durations, as people type them. jiff does the parsing; this decides what is ambiguous.

use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};

use super::{
    ConfigError, Result, Value,
    scalar::{self, is_blank, means_no_limit, unquoted},
    value::{MAX_ENTRIES, too_many_entries},
};
use crate::policy::Pretty;

/// A chain treats much longer durations as "no limit", which a user must ask for by name.
const MAX_DURATION: Duration = Duration::from_secs(500 * 365 * 86_400);
const TOO_LONG: &str = "more than 500 years; for no limit write \"forever\"";
const MALFORMED: &str =
    r#"write a duration such as "500ms", "1m30s" or "1d 12h", of at most 500 years, or "forever""#;
const MAX_BYTES: usize = 128;
const EXPECTED: &str = "a duration such as \"500ms\", \"1m30s\" or \"PT30S\"";

/// The endings of a field's name that give its unit, as in `total_ms`.
pub(super) const UNITS: [&str; 5] = ["ms", "secs", "minutes", "hours", "days"];

/// Reads a duration, or with a `unit` from the field's name a number of those.
pub(super) fn read(value: &Value, unit: Option<&str>) -> Result<Duration> {
    let refuse = |problem: &str| ConfigError::about(value, problem);
    let expected = if unit.is_some() { "a number" } else { EXPECTED };
    let typed = scalar::text(value, expected)?;
    if means_no_limit(&typed) {
        return Ok(Duration::MAX);
    }
    if typed.len() > MAX_BYTES {
        return Err(refuse(&format!("too long; write {expected}")));
    }
    let typed = with_decimal_point(&typed.replace(is_blank, " "), value)?;
    let number = typed.parse::<f64>().ok().filter(|_| !typed.contains(char::is_alphabetic));
    let text = match (number, unit) {
        (Some(0.0), _) => return Ok(Duration::ZERO),
        _ if typed.starts_with('-') => {
            return Err(refuse("a duration cannot be negative"));
        }
        // A computed number has more decimals than jiff reads: 0.1 × 3 is 0.30000000000000004.
        (Some(number), Some(unit)) => {
            // jiff takes a fraction only of hours and smaller units.
            let (number, unit) = if unit == "days" { (number * 24.0, "h") } else { (number, unit) };
            format!("{}{unit}", format!("{number:.9}").parse().unwrap_or(number))
        }
        (Some(_), None) => {
            let problem =
                format!("a bare number is ambiguous; write \"{typed}s\" or \"{typed}ms\"");
            return Err(refuse(&problem));
        }
        (None, Some(_)) => {
            return Err(refuse("the field's name gives the unit, so write a number"));
        }
        (None, None) if may_be_months(&typed) => {
            return Err(refuse("`M` is ambiguous; write `m` for minutes, or a month in days"));
        }
        (None, None) => typed.to_ascii_lowercase(),
    };
    match parse(&text) {
        // Zero has a meaning of its own, such as "no deadline".
        Ok(Duration::ZERO) if typed.contains(|c| matches!(c, '1'..='9')) => {
            Err(refuse("too short to tell from zero; write 0, or at least a nanosecond"))
        }
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        Err(problem) if unit.is_none() => Err(refuse(problem)),
        // A number in a known unit can fail only by its size.
        Ok(_) | Err(_) => Err(refuse(TOO_LONG)),
    }
}

/// Whether a capital `M` is a unit, with no hours before it or seconds after it to settle which.
fn may_be_months(text: &str) -> bool {
    let units: Vec<_> =
        text.split(|c: char| !c.is_alphabetic()).filter(|u| !u.is_empty()).collect();
    let is_clock = |unit: &&str| unit.starts_with(['h', 'H', 's', 'S']);
    !text.starts_with(['p', 'P']) && units.contains(&"M") && !units.iter().any(is_clock)
}

fn parse(text: &str) -> Result<Duration, &'static str> {
    let signed = match (text.parse::<SignedDuration>(), text.parse::<Span>()) {
        (Ok(duration), _) => duration,
        (_, Ok(span)) => span
            .to_duration(SpanRelativeTo::days_are_24_hours())
            .map_err(|_| "months and years have no fixed length; write days, such as \"30d\"")?,
        _ => return Err(MALFORMED),
    };
    signed.try_into().map_err(|_| "a duration cannot be negative")
}

/// Turns a decimal comma into a point, unless it may just as well group thousands.
fn with_decimal_point(text: &str, value: &Value) -> Result<String> {
    let is_digit = |character: char| character.is_ascii_digit();
    for (comma, _) in text.match_indices(',') {
        let (before, after) = (&text[..comma], &text[comma + 1..]);
        let whole = &before[before.trim_end_matches(is_digit).len()..];
        let fraction = &after[..after.len() - after.trim_start_matches(is_digit).len()];
        if whole.is_empty() || fraction.is_empty() {
            continue;
        }
        if fraction.len() == 3 && !whole.starts_with('0') {
            let problem = "the comma is ambiguous; write a point for a fraction, and nothing between thousands";
            return Err(ConfigError::about(value, problem));
        }
        return Ok(format!("{before}.{after}"));
    }
    Ok(text.to_owned())
}

/// Reads a list of durations, or text that has them between commas.
pub(super) fn read_list(value: &Value, unit: Option<&str>) -> Result<Vec<Duration>> {
    let items = match value {
        Value::List(items) => items.clone(),
        Value::Text(text) => {
            // Every other decimal comma leaves a bare number, which is refused.
            let zero_comma = |pair: &[&str]| {
                pair[0].trim_matches(is_blank) == "0" && pair[1].starts_with(char::is_numeric)
            };
            let items: Vec<_> = unquoted(text).split(',').collect();
            if unit.is_none() && items.windows(2).any(zero_comma) {
                let problem = "the comma after 0 is ambiguous; write \"0s,\" or a decimal point";
                return Err(ConfigError::about(value, problem));
            }
            items.into_iter().map(Value::from).collect()
        }
        single => vec![single.clone()],
    };
    match items.len() {
        0 => return Err(ConfigError::about(value, "the list is empty; write at least one delay")),
        1..=MAX_ENTRIES => {}
        _ => return Err(too_many_entries()),
    }
    let read_item =
        |(index, item)| read(item, unit).map_err(|error| error.under(&format!("[{index}]")));
    items.iter().enumerate().map(read_item).collect()
}

pub(super) fn write(duration: Duration) -> Result<Value> {
    let value = Value::Text(Pretty(duration).to_string());
    if duration > MAX_DURATION && duration != Duration::MAX {
        let problem = "more than 500 years; for no limit use `Duration::MAX`";
        return Err(ConfigError::about(&value, problem));
    }
    Ok(value)
}

pub(super) fn write_list(durations: &[Duration]) -> Result<Value> {
    if durations.len() > MAX_ENTRIES {
        return Err(too_many_entries());
    }
    durations.iter().copied().map(write).collect::<Result<_>>().map(Value::List)
}
