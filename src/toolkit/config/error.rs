use std::fmt;

use super::{Value, scalar::is_blank};

/// The most characters of a user's key or value that a message shows, the ellipsis included.
const MAX_SHOWN: usize = 61;

/// A setting that cannot be read or written. Its message is one line, with the field, the value
/// and the fix:
///
/// ```text
/// `schedule.delay` = 500: a bare number is ambiguous; write "500s" or "500ms"
/// ```
///
/// The value of an unknown field is never shown, since it may be a secret. For the same reason,
/// unreadable text is quoted only up to where a value would begin. The format's own error may show
/// more: the `Display` of a `toml` error can quote a line of the file, but its `message()` does not.
///
/// ```
/// let error =
///     "total=10s, schedule=fixed, schedule.delay=500".parse::<persevere::Policy>().unwrap_err();
/// assert_eq!(error.field(), "schedule.delay");
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigError {
    field: String,
    value: Option<String>,
    problem: String,
}

impl ConfigError {
    pub(super) fn new(problem: impl Into<String>) -> Self {
        Self { field: String::new(), value: None, problem: problem.into() }
    }

    pub(super) fn about(value: &Value, problem: impl Into<String>) -> Self {
        Self { value: Some(value.to_string()), ..Self::new(problem) }
    }

    pub(super) fn invalid(setting: crate::base::InvalidSetting) -> Self {
        Self::about(&Value::Integer(setting.value.into()), setting.problem).under(setting.field)
    }

    /// For text that is already [`redacted`].
    pub(super) fn about_text(text: &str, problem: impl Into<String>) -> Self {
        Self { value: Some(format!("{text:?}")), ..Self::new(problem) }
    }

    /// The same error, seen from the table that holds its field as `key`.
    pub(super) fn under(self, key: &str) -> Self {
        let key = redacted(key, |_| false).escape_debug().to_string();
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        Self { field: format!("{key}{dot}{}", self.field), ..self }
    }

    /// The path of the field, such as `schedule.delay`. Empty if the error is about no one field.
    pub fn field(&self) -> &str {
        &self.field
    }
}

fn shortened(text: &str) -> String {
    crate::base::shortened(text, MAX_SHOWN)
}

/// Where `text` has an `=` or a `:` that may stand between a name and its value. A time of day has none.
pub(super) fn field_marks(text: &str) -> impl Iterator<Item = usize> {
    let is_clock = |at: usize| {
        let word = text[..at].trim_end_matches(|c: char| c.is_ascii_digit());
        word.len() < at && !word.ends_with(|c: char| c.is_alphabetic() || c == '_')
    };
    let marks = text.match_indices(['=', ':']);
    marks.filter(move |&(at, mark)| mark == "=" || !is_clock(at)).map(|(at, _)| at)
}

/// `text` up to the first value whose name `may_show` refuses. Text that cannot be read may hold
/// any field, and so a secret.
pub(super) fn redacted(text: &str, may_show: impl Fn(&str) -> bool) -> String {
    let text = shortened(text);
    let name_before = |at: usize| {
        let is_boundary = |c: char| is_blank(c) || ",;=\"'".contains(c);
        text[..at].trim_end_matches(is_blank).rsplit(is_boundary).next().unwrap_or_default()
    };
    let hidden = field_marks(&text).find(|&at| at + 1 < text.len() && !may_show(name_before(at)));
    match hidden {
        Some(at) => format!("{}…", &text[..=at]),
        None => text,
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { field, value, problem } = self;
        match (field.as_str(), value) {
            ("", None) => f.write_str(problem),
            ("", Some(value)) => write!(f, "{value}: {problem}"),
            (field, None) => write!(f, "`{field}`: {problem}"),
            (field, Some(value)) => write!(f, "`{field}` = {value}: {problem}"),
        }
    }
}

impl std::error::Error for ConfigError {}
