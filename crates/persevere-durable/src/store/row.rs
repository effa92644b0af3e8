//! The values that go to either database and come back: integers, flags and text.

use sqlx::{ColumnIndex, Decode, Type};

use crate::error::{Error, ErrorKind, Result};
use crate::time::Time;

#[derive(Debug, Clone, Copy)]
pub enum Arg<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
    Flag(bool),
}

impl Arg<'_> {
    pub(crate) fn time(time: impl Into<Option<Time>>) -> Self {
        Self::Int(time.into().map(Time::millis))
    }

    pub(crate) fn int(int: impl Into<i64>) -> Self {
        Self::Int(Some(int.into()))
    }
}

impl<'a> Arg<'a> {
    pub(crate) fn text(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

pub(crate) trait Columns: Send + Sync {
    fn int(&self, name: &str) -> sqlx::Result<Option<i64>>;
    fn flag(&self, name: &str) -> sqlx::Result<bool>;
    fn bytes(&self, name: &str) -> sqlx::Result<Option<&[u8]>>;
}

impl<R: sqlx::Row> Columns for R
where
    for<'r> &'r str: ColumnIndex<R>,
    for<'r> i64: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> bool: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> &'r [u8]: Decode<'r, R::Database>,
{
    fn int(&self, name: &str) -> sqlx::Result<Option<i64>> {
        self.try_get(name)
    }

    fn flag(&self, name: &str) -> sqlx::Result<bool> {
        self.try_get(name)
    }

    // Text is read as bytes, because SQLite does not check that it is UTF-8.
    fn bytes(&self, name: &str) -> sqlx::Result<Option<&[u8]>> {
        self.try_get_unchecked(name)
    }
}

/// A row from either database. Numbers out of range saturate, so that no row is unreadable for it.
pub struct Row(Box<dyn Columns>);

impl std::fmt::Debug for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Row").finish_non_exhaustive()
    }
}

fn unreadable(error: sqlx::Error) -> Error {
    Error::caused_by(ErrorKind::Database, "a stored row cannot be read", error)
}

fn required<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| {
        Error::new(ErrorKind::Database, format!("a stored row has no valid `{name}`"))
    })
}

impl Row {
    pub(super) fn new(columns: impl Columns + 'static) -> Self {
        Self(Box::new(columns))
    }

    pub(crate) fn int(&self, name: &str) -> Result<i64> {
        required(name, self.0.int(name).map_err(unreadable)?)
    }

    pub(crate) fn count(&self, name: &str) -> Result<u32> {
        Ok(self.int(name)?.max(0).try_into().unwrap_or(u32::MAX))
    }

    pub(crate) fn flag(&self, name: &str) -> Result<bool> {
        self.0.flag(name).map_err(unreadable)
    }

    pub(crate) fn maybe_time(&self, name: &str) -> Result<Option<Time>> {
        Ok(self.0.int(name).map_err(unreadable)?.map(Time::from_millis))
    }

    pub(crate) fn time(&self, name: &str) -> Result<Time> {
        self.int(name).map(Time::from_millis)
    }

    pub(crate) fn maybe_bytes(&self, name: &str) -> Result<Option<&[u8]>> {
        self.0.bytes(name).map_err(unreadable)
    }

    pub(crate) fn bytes(&self, name: &str) -> Result<&[u8]> {
        required(name, self.maybe_bytes(name)?)
    }

    pub(crate) fn maybe_text(&self, name: &str) -> Result<Option<String>> {
        Ok(self.maybe_bytes(name)?.map(|bytes| String::from_utf8_lossy(bytes).into_owned()))
    }

    pub(crate) fn text(&self, name: &str) -> Result<String> {
        required(name, self.maybe_text(name)?)
    }

    pub(crate) fn parse<T>(&self, name: &str, parse: fn(&str) -> Option<T>) -> Result<T> {
        required(name, parse(&self.text(name)?))
    }
}
