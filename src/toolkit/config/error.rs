use std::fmt;

use super::Value;

/// The most characters of a user's key or value that a message shows, the ellipsis included.
const MAX_SHOWN: usize = 61;

/// A setting that cannot be read or written. Its message is one line, with the field, the value
/// and the fix:
///
/// ```text
/// `schedule.delay` = 500: a bare number is ambiguous; write "500s" or "500ms"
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

    /// The same error, seen from the table that holds its field as `key`.
    pub(super) fn under(self, key: &str) -> Self {
        let key = shortened(key).escape_debug().to_string();
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        Self { field: format!("{key}{dot}{}", self.field), ..self }
    }

    /// The path of the field, such as `schedule.delay`. Empty if the error is about no one field.
    pub fn field(&self) -> &str {
        &self.field
    }
}

pub(super) fn shortened(text: &str) -> String {
    crate::base::shortened(text, MAX_SHOWN)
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
