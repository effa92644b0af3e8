//! Settings on one line: `total=1m 30s, schedule=fixed, schedule.delay=2s`.
//!
//! Values hold spaces and commas, so a value ends only where the next `key=` begins.

use super::{
    ConfigError, Result, Value,
    error::{field_marks, redacted},
    scalar::{closing_quote, is_blank, unquoted},
    value::{MAX_ENTRIES, too_many_entries},
};

fn is_separator(character: char) -> bool {
    is_blank(character) || matches!(character, ',' | ';')
}

/// The fields of `line`. Whatever stands before the first key is the value of `main`.
pub(super) fn read(
    line: &str,
    main: &str,
    is_field: &dyn Fn(&str) -> bool,
) -> Result<Vec<(String, Value)>> {
    let line = without_comments(unquoted(line));
    let line = unquoted(&line);
    // Only the table that a dotted key reaches into knows whether it names a field.
    let may_show = |key: &str| is_field(key) && !key.contains('.');
    let malformed = |problem| ConfigError::about_text(&redacted(line, may_show), problem);
    let mut fields = Vec::new();
    let (mut key, mut rest) = (None, line);
    loop {
        let (quoted, tail) = take_quoted(rest).ok_or_else(|| malformed("a quote is not closed"))?;
        let (plain, next) = match tail.split_once('=') {
            Some((before, after)) => {
                let before = before.trim_end_matches(is_blank);
                let next_key = before.rsplit(is_separator).next().unwrap_or_default();
                if next_key.is_empty() {
                    return Err(malformed("an `=` has no field name before it"));
                }
                let plain = &before[..before.len() - next_key.len()];
                // What looks like an unknown name may be the end of a secret, as in base64.
                if !is_field(next_key) && key.is_none_or(is_field) {
                    // The first word is the value of a known field, which may have a colon.
                    let words = before.trim_start_matches(is_blank);
                    let others = words.split_once(is_separator).filter(|_| key.is_some());
                    if field_marks(others.map_or(words, |(_, others)| others)).next().is_some() {
                        return Err(malformed("a field is unknown, or has `:` in place of `=`"));
                    }
                    if key.is_some() && quoted.is_none() && plain.trim_matches(is_blank).is_empty()
                    {
                        return Err(malformed(
                            "a value is missing, or has an `=` and needs quotes",
                        ));
                    }
                }
                (plain, Some((next_key, after)))
            }
            None => (tail, None),
        };
        let plain = plain.trim_start_matches(is_blank).trim_end_matches(is_separator);
        let value = match quoted {
            Some(_) if !plain.is_empty() => return Err(malformed("text follows a closing quote")),
            Some(quoted) => quoted,
            None => plain.to_owned(),
        };
        if key.is_some() || !value.is_empty() || next.is_none() {
            fields.push((key.unwrap_or(main).to_owned(), Value::Text(value)));
        }
        if fields.len() > MAX_ENTRIES {
            return Err(too_many_entries());
        }
        let Some((next_key, after)) = next else { return Ok(fields) };
        (key, rest) = (Some(next_key), after);
    }
}

/// Some readers of env files leave `# comments` in. One begins after a space, outside any quotes.
pub(super) fn without_comments(mut rest: &str) -> String {
    let mut kept = String::new();
    while let Some(at) = rest.find(['=', '#']) {
        let (through, after) = rest.split_at(at + 1);
        kept.push_str(through);
        rest = after;
        if through.ends_with('=') {
            rest = take_quoted(after).map_or("", |(_, tail)| tail);
            kept.push_str(&after[..after.len() - rest.len()]);
        } else if kept.chars().nth_back(1).is_none_or(is_blank) {
            kept.pop();
            rest = &after[after.find(['\n', '\r']).unwrap_or(after.len())..];
        }
    }
    kept + rest
}

/// Splits off the quoted text that `text` begins with, if any. A doubled quote stands for one.
fn take_quoted(text: &str) -> Option<(Option<String>, &str)> {
    let mut characters = text.trim_start_matches(is_blank).chars();
    let Some(quote) = characters.next().and_then(closing_quote) else { return Some((None, text)) };
    let (mut value, mut rest) = (String::new(), characters.as_str());
    loop {
        let (piece, after) = rest.split_once(quote)?;
        value.push_str(piece);
        let Some(after) = after.strip_prefix(quote) else { return Some((Some(value), after)) };
        value.push(quote);
        rest = after;
    }
}

/// Writes `value`. If it is a table, each of its keys follows `prefix`.
pub(super) fn write(prefix: &str, value: &Value) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "._-:/".contains(character);
    let field = |(key, value): &(String, Value)| match value {
        Value::Table(_) => write(&format!("{prefix}{key}."), value),
        _ => format!("{prefix}{key}={}", write("", value)),
    };
    match value {
        Value::Text(text) if text.chars().all(is_plain) => text.clone(),
        Value::Text(text) => format!("\"{}\"", text.replace('"', "\"\"")),
        Value::List(items) => items.iter().map(|it| write("", it)).collect::<Vec<_>>().join(", "),
        Value::Table(table) => table.iter().map(field).collect::<Vec<_>>().join(", "),
        number => number.to_string(),
    }
}
