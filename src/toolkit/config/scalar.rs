//! Words and numbers, as people type them.

use super::{ConfigError, Result, Value};

const NO_LIMIT: [&str; 2] = ["forever", "unlimited"];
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
        "true" => Ok(true),
        "false" => Ok(false),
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

/// The index of the one of `words` that `value` is, in any case.
pub(super) fn one_of(value: &Value, words: &[&str]) -> Result<usize> {
    let expected = format!("one of {}", words.join(", "));
    let given = folded(&text(value, &expected)?);
    words.iter().position(|word| folded(word) == given).ok_or_else(|| mismatch(value, &expected))
}

/// `text` as a finite number from 0 to `max`.
fn number(text: &str, max: f64, value: &Value, expected: &str) -> Result<f64> {
    let number = text.trim_matches(is_blank).parse::<f64>().ok();
    // `abs` is for a negative zero.
    let number = number.filter(|number| (0.0..=max).contains(number)).map(f64::abs);
    number.ok_or_else(|| mismatch(value, expected))
}

pub(super) fn count(value: &Value) -> Result<u32> {
    const EXPECTED: &str = "a whole number from 0 to 4294967295";
    text(value, EXPECTED)?.parse().map_err(|_| mismatch(value, EXPECTED))
}

/// A count that may be unlimited, without its first `least`.
pub(super) fn count_beyond(least: u32, value: &Value) -> Result<u32> {
    let expected = format!("a whole number from {least} to 4294967295, or \"unlimited\"");
    let text = text(value, &expected)?;
    if means_no_limit(&text) {
        return Ok(u32::MAX);
    }
    let count = text.parse::<u32>().ok().and_then(|count| count.checked_sub(least));
    count.ok_or_else(|| mismatch(value, &expected))
}

pub(super) fn percent(value: &Value) -> Result<u32> {
    const EXPECTED: &str = "a whole percentage without the sign, such as 20";
    text(value, EXPECTED)?.parse().map_err(|_| mismatch(value, EXPECTED))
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
