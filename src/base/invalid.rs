//! A setting that makes no sense: a panic in code, and an error in configuration.

#[allow(dead_code, reason = "only configuration reads the parts of the message")]
pub(crate) struct InvalidSetting {
    pub(crate) field: &'static str,
    pub(crate) value: u32,
    pub(crate) problem: &'static str,
    pub(crate) message: &'static str,
}

/// The error for the variable `$field`. A `const fn` can panic only with a finished message.
macro_rules! invalid {
    ($field:ident, $problem:literal) => {{
        let message = concat!("`", stringify!($field), "` ", $problem);
        Err(InvalidSetting { field: stringify!($field), value: $field, problem: $problem, message })
    }};
}
pub(crate) use invalid;

#[track_caller]
pub(crate) const fn assert_valid(validation: Result<(), InvalidSetting>) {
    if let Err(invalid) = validation {
        panic!("{}", invalid.message);
    }
}
