//! Words and numbers, as people type them.

use super::{ConfigError, Result, Value};

const NO_LIMIT: [&str; 5] = ["forever", "unlimited", "infinite", "infinity", "inf"];
const OFF: [&str; 3] = ["none", "off", "false"];

/// White space, and the invisible marks that editors leave.
pub(super) fn is_blank(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}')
}

pub(super) fn closing_quote(opening: char) -> Option<char> {
    match opening {
        '"' | '\'' => Some(opening),
        '“' => Some('”'),
        '‘' => Some('’'),
        _ => None,
    }
}

/// Without stray spaces, and without the pair of quotes that some readers of env files leave on.
pub(super) fn unquoted(text: &str) -> &str {
    let text = text.trim_matches(is_blank);
    let mut characters = text.chars();
    let closing = characters.next().and_then(closing_quote);
    let inside = closing.and_then(|quote| characters.as_str().strip_suffix(quote));
    inside.unwrap_or(text).trim_matches(is_blank)
}

/// `max_delay`, `MAX_DELAY`, `max-delay` and `maxDelay` are one name.
pub(super) fn folded(name: &str) -> String {
    let letters = name.chars().filter(|&c| !is_blank(c) && !matches!(c, '_' | '-'));
    letters.map(|letter| letter.to_ascii_lowercase()).collect()
}

pub(super) fn means_no_limit(text: &str) -> bool {
    NO_LIMIT.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether `value` switches off something that is optional.
pub(super) fn means_off(value: &Value) -> bool {
    match value {
        Value::Text(text) => OFF.iter().any(|word| unquoted(text).eq_ignore_ascii_case(word)),
        other => matches!(other, Value::Bool(false)),
    }
}

pub(super) fn switch(value: &Value) -> Result<bool> {
    const EXPECTED: &str = "true or false";
    if let Value::Bool(is_on) = value {
        return Ok(*is_on);
    }
    match text(value, EXPECTED)?.to_ascii_lowercase().as_str() {
        "true" | "on" | "yes" | "1" => Ok(true),
        "false" | "off" | "no" | "0" | "none" => Ok(false),
        _ => Err(mismatch(value, EXPECTED)),
    }
}

fn mismatch(value: &Value, expected: &str) -> ConfigError {
    ConfigError::about(value, format!("write {expected}"))
}

/// The text of a word or a number. `expected` says what belongs here.
pub(super) fn text(value: &Value, expected: &str) -> Result<String> {
    match value {
        Value::Text(text) if !unquoted(text).is_empty() => Ok(unquoted(text).to_owned()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        Value::Text(_) | Value::Null => Err(ConfigError::about(
            value,
            format!("the value is empty; write {expected}, or leave the field out"),
        )),
        _ => Err(mismatch(value, expected)),
    }
}

/// Turns a decimal comma into a point, unless it may just as well group thousands.
pub(super) fn with_decimal_point(text: &str, value: &Value) -> Result<String> {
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

/// The index of the one of `words` that `value` is, in any case.
pub(super) fn one_of(value: &Value, words: &[&str]) -> Result<usize> {
    let expected = format!("one of {}", words.join(", "));
    let given = folded(&text(value, &expected)?);
    words.iter().position(|word| folded(word) == given).ok_or_else(|| mismatch(value, &expected))
}

/// `text` as a finite number from 0 to `max`.
fn number(text: &str, max: f64, value: &Value, expected: &str) -> Result<f64> {
    let number = with_decimal_point(text.trim_matches(is_blank), value)?.parse::<f64>().ok();
    // `abs` is for a negative zero.
    let number = number.filter(|number| (0.0..=max).contains(number)).map(f64::abs);
    number.ok_or_else(|| mismatch(value, expected))
}

fn whole_number(text: &str, value: &Value, expected: &str) -> Result<u32> {
    // In much of the world `1.000` is a thousand.
    let may_be_grouped = text.split_once('.').is_some_and(|(_, fraction)| fraction.len() == 3);
    match number(text, u32::MAX.into(), value, expected)? {
        number if number.fract() == 0.0 && !may_be_grouped => Ok(number as u32),
        _ => Err(mismatch(value, expected)),
    }
}

pub(super) fn count(value: &Value) -> Result<u32> {
    const EXPECTED: &str = "a whole number from 0 to 4294967295";
    whole_number(&text(value, EXPECTED)?, value, EXPECTED)
}

pub(super) fn retries(value: &Value) -> Result<u32> {
    const EXPECTED: &str = "a whole number from 0 to 4294967295, or \"unlimited\"";
    let text = text(value, EXPECTED)?;
    if means_no_limit(&text) { Ok(u32::MAX) } else { whole_number(&text, value, EXPECTED) }
}

/// The retries that a number of attempts leaves after the first.
pub(super) fn retries_of_attempts(value: &Value) -> Result<u32> {
    const EXPECTED: &str = "a whole number from 1 to 4294967295, or \"unlimited\"";
    let text = text(value, EXPECTED)?;
    if means_no_limit(&text) {
        return Ok(u32::MAX);
    }
    let problem = "the first attempt counts too; write 1 for no retry, or \"unlimited\"";
    let attempts = whole_number(&text, value, EXPECTED)?;
    attempts.checked_sub(1).ok_or_else(|| ConfigError::about(value, problem))
}

pub(super) fn percent(value: &Value) -> Result<u32> {
    const EXPECTED: &str = "a whole percentage, such as 20 or \"20%\"";
    let text = text(value, EXPECTED)?;
    whole_number(text.strip_suffix('%').unwrap_or(&text), value, EXPECTED)
}

pub(super) fn factor(value: &Value) -> Result<f64> {
    const EXPECTED: &str = "a number that is not negative, such as 2 or 1.5";
    number(&text(value, EXPECTED)?, f64::MAX, value, EXPECTED)
}

pub(super) fn jitter(value: &Value) -> Result<f64> {
    const EXPECTED: &str =
        "a fraction from 0 to 1, a percentage such as \"50%\", \"full\" or \"none\"";
    if means_off(value) {
        return Ok(0.0);
    }
    let text = text(value, EXPECTED)?.to_ascii_lowercase();
    match (text.as_str(), text.strip_suffix('%')) {
        ("full", _) => Ok(1.0),
        (_, Some(percent)) => Ok(number(percent, 100.0, value, EXPECTED)? / 100.0),
        (fraction, None) => number(fraction, 1.0, value, EXPECTED),
    }
}

pub(super) fn write_name(name: &str) -> Result<Value> {
    let (value, problem) = (name.into(), "the spaces or quotes around it would not be read back");
    if unquoted(name) == name { Ok(value) } else { Err(ConfigError::about(&value, problem)) }
}
