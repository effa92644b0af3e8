//! Reading and writing the fields of one table.

use std::time::Duration;

use super::{
    ConfigError, Section, Value,
    duration::{self, UNITS},
    line,
    scalar::folded,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Plain,
    /// Its name may end in a unit.
    Time,
    /// Its own fields may be written beside it, after a dot.
    Table,
}

/// The fields that a table may have. The first is the one that a lone value stands for.
pub(super) type Layout = [(&'static str, Kind)];

struct Entry {
    name: &'static str,
    /// As it was typed.
    key: String,
    unit: Option<&'static str>,
    /// What follows the dot in `schedule.delay`.
    inner_key: Option<String>,
    value: Value,
}

/// The fields that have not been read yet.
pub(super) struct Fields(Vec<Entry>);

impl Fields {
    /// Refuses unknown fields first, since a misspelt one is why another is missing.
    pub(super) fn open(value: Value, layout: &Layout) -> Result<Self, ConfigError> {
        let main = layout[0].0;
        let mut table = Vec::new();
        for (key, value) in entries(value) {
            match (key.as_str(), value) {
                ("", Value::Text(text)) => table.extend(line::read(&text, main)?),
                ("", lone) => table.push((main.to_owned(), lone)),
                (_, value) => table.push((key, value)),
            }
        }
        let known = table.into_iter().map(|(key, value)| Entry::new(key, value, layout));
        known.collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|entry| entry.name == name)
    }

    /// Takes a null in one of these for the field's absence, which also means "none".
    pub(super) fn ignore_nulls(&mut self, names: &[&str]) {
        self.0.retain(|entry| !(matches!(entry.value, Value::Null) && names.contains(&entry.name)));
    }

    fn take(&mut self, name: &str) -> Vec<Entry> {
        self.0.extract_if(.., |entry| entry.name == name).collect()
    }

    pub(super) fn read_in_unit<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&Value, Option<&str>) -> Result<T, ConfigError>,
    ) -> Result<Option<T>, ConfigError> {
        match &self.take(name)[..] {
            [] => Ok(None),
            [one] => read(&one.value, one.unit).map(Some).map_err(|error| error.under(&one.key)),
            [first, second, ..] => Err(second
                .refuse(format!("`{name}` is also set to {}; keep one of the two", first.value))),
        }
    }

    pub(super) fn read<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&Value) -> Result<T, ConfigError>,
    ) -> Result<Option<T>, ConfigError> {
        self.read_in_unit(name, |value, _| read(value))
    }

    pub(super) fn duration(&mut self, name: &str) -> Result<Option<Duration>, ConfigError> {
        self.read_in_unit(name, duration::read)
    }

    pub(super) fn section<T: Section>(&mut self, name: &str) -> Result<Option<T>, ConfigError> {
        if !self.has(name) {
            return Ok(None);
        }
        let table = self.take(name).into_iter().flat_map(|entry| match entry.inner_key {
            Some(key) => vec![(key, entry.value)],
            None => entries(entry.value),
        });
        T::read(Value::Table(table.collect())).map(Some).map_err(|error| error.under(name))
    }

    /// Refuses a field that is left over, because it is not one of `chosen`.
    pub(super) fn finish(self, chosen: &str) -> Result<(), ConfigError> {
        match self.0.first() {
            Some(entry) => Err(entry.refuse(format!("does not apply to {chosen}; remove it"))),
            None => Ok(()),
        }
    }
}

/// A table's entries. Anything else is one entry with no key.
fn entries(value: Value) -> Vec<(String, Value)> {
    match value {
        Value::Table(table) => table,
        lone => vec![(String::new(), lone)],
    }
}

impl Entry {
    fn new(key: String, value: Value, layout: &Layout) -> Result<Self, ConfigError> {
        let (head, inner_key) = match key.split_once('.') {
            Some((head, inner_key)) => (folded(head), Some(inner_key.to_owned())),
            None => (folded(&key), None),
        };
        let fitting =
            || layout.iter().filter(|(_, kind)| inner_key.is_none() || *kind == Kind::Table);
        let exact = fitting().find(|(name, _)| folded(name) == head).map(|&(name, _)| (name, None));
        let with_unit = || {
            fitting().filter(|(_, kind)| *kind == Kind::Time).find_map(|&(name, _)| {
                let ending = head.strip_prefix(&folded(name))?;
                UNITS.iter().find(|&&unit| unit == ending).map(|&unit| (name, Some(unit)))
            })
        };
        // `max_delays` is a slip of the hand, and not `max_delay_s`.
        let is_plural = |&(_, unit): &(_, Option<&str>)| {
            unit == Some("s") && !key.to_ascii_lowercase().ends_with("_s")
        };
        match exact.or_else(with_unit).filter(|found| !is_plural(found)) {
            Some((name, unit)) => Ok(Self { name, key, unit, inner_key, value }),
            None => {
                let names: Vec<_> = layout.iter().map(|&(name, _)| name).collect();
                let problem = format!("unknown field; the fields are {}", names.join(", "));
                Err(ConfigError::about(&value, problem).under(&key))
            }
        }
    }

    fn refuse(&self, problem: String) -> ConfigError {
        ConfigError::about(&self.value, problem).under(&self.key)
    }
}

pub(super) fn required<T>(value: Option<T>, name: &str, by: &str) -> Result<T, ConfigError> {
    value.ok_or_else(|| ConfigError::new(format!("missing; {by} needs it")).under(name))
}

/// A table that is being written.
#[derive(Default)]
pub(super) struct Table(Vec<(String, Value)>);

impl Table {
    pub(super) fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.push((name.to_owned(), value.into()));
    }

    pub(super) fn try_set(
        &mut self,
        name: &str,
        value: Result<Value, ConfigError>,
    ) -> Result<(), ConfigError> {
        value.map(|value| self.set(name, value)).map_err(|error| error.under(name))
    }

    pub(super) fn duration(&mut self, name: &str, value: Duration) -> Result<(), ConfigError> {
        self.try_set(name, duration::write(value))
    }

    pub(super) fn finish(self) -> Value {
        Value::Table(self.0)
    }
}
