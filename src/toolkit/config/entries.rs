//! Reads the keys and values that a user typed into the fields of a section.

use super::{
    ConfigError, Result, Value,
    duration::UNITS,
    line,
    scalar::folded,
    schema::{Field, Type},
};

/// Far more than any field needs. A key is tried at each of its dashes, so it must be short.
const MAX_KEY_BYTES: usize = 128;

/// Reads a section without variants over the defaults in `settings`.
pub(super) fn read<S>(fields: &[Field<S>], value: Value, settings: S) -> Result<S> {
    Entries::new(value, fields)?.read_all(fields, settings)
}

/// A key and its value, with the field and the unit that the key names.
pub(super) struct Entry {
    pub(super) name: &'static str,
    unit: Option<&'static str>,
    pub(super) key: String,
    pub(super) value: Value,
}

/// The entries of one table that have not been read yet.
pub(super) struct Entries(pub(super) Vec<Entry>);

impl Entries {
    /// Refuses unknown fields first, since a misspelt one is why another is missing.
    pub(super) fn new<S>(value: Value, fields: &[Field<S>]) -> Result<Self> {
        let main = fields[0].0;
        let is_field = |key: &str| find_field(key, fields).is_some();
        let mut table = Vec::new();
        for (key, value) in value.into_table() {
            match (key.as_str(), value) {
                ("", Value::Text(text)) => table.extend(line::read(&text, main, &is_field)?),
                ("", lone) => table.push((main.to_owned(), lone)),
                (_, value) => table.push((key, value)),
            }
        }
        let entries = table.into_iter().filter_map(|(k, v)| Entry::new(k, v, fields).transpose());
        let entries = Self(entries.collect::<Result<_>>()?);
        let named = |name| entries.0.iter().find(|entry| entry.name == name);
        match (named("max_attempts"), named("retries")) {
            (Some(attempts), Some(retries)) => Err(attempts.repeats(retries)),
            _ => Ok(entries),
        }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|entry| entry.name == name)
    }

    pub(super) fn require(&self, name: &str, fix: &str) -> Result<()> {
        if self.has(name) {
            Ok(())
        } else {
            Err(ConfigError::new(format!("missing; {fix}")).under(name))
        }
    }

    pub(super) fn read_all<S>(mut self, fields: &[Field<S>], mut settings: S) -> Result<S> {
        fields.iter().try_for_each(|field| self.read(field, &mut settings))?;
        Ok(settings)
    }

    /// Takes the entry of a field that may be set only once.
    pub(super) fn take(&mut self, name: &str) -> Result<Option<Entry>> {
        let mut found = self.0.extract_if(.., |entry| entry.name == name);
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => Err(second.repeats(&first)),
            (only, _) => Ok(only),
        }
    }

    /// Reads `field` into `settings`, if it is set.
    pub(super) fn read<S>(&mut self, field: &Field<S>, into: &mut S) -> Result<()> {
        let &(name, ref ty) = field;
        if matches!(ty, Type::Table(..)) && self.has(name) {
            // A nested table may come in pieces, one for each dotted key.
            let pieces = self.0.extract_if(.., |entry| entry.name == name);
            let table = Value::Table(pieces.flat_map(|entry| entry.value.into_table()).collect());
            return ty.read(into, table, None).map_err(|error| error.under(name));
        }
        let Some(Entry { key, unit, value, .. }) = self.take(name)? else { return Ok(()) };
        ty.read(into, value, unit).map_err(|error| error.under(&key))
    }
}

impl Entry {
    /// Gives `None` for a null that stands for the field's absence.
    fn new<S>(key: String, value: Value, fields: &[Field<S>]) -> Result<Option<Self>> {
        let Some((&(name, ref ty), rest)) = find_field(&key, fields) else {
            let names: Vec<_> = fields.iter().map(|&(name, _)| name).collect();
            let is_misspelt_unit =
                |(name, ty): &Field<S>| ty.takes_unit() && folded(&key).starts_with(&folded(name));
            let mut problem = format!("unknown field; the fields are {}", names.join(", "));
            if fields.iter().any(is_misspelt_unit) {
                problem += &format!("; a duration's name may end in _{}", UNITS.join(", _"));
            }
            // The value may be a secret that was meant for something else.
            return Err(ConfigError::new(problem).under(&key));
        };
        let (unit, value) = match (rest, value) {
            (_, Value::Null) if ty.is_nullable() => return Ok(None),
            (Rest::InnerKey(key), value) => (None, Value::Table(vec![(key.to_owned(), value)])),
            (Rest::Unit(unit), value) => (Some(unit), value),
            (Rest::Nothing, value) => (None, value),
        };
        Ok(Some(Self { name, unit, key, value }))
    }

    fn repeats(&self, Self { name, value, .. }: &Self) -> ConfigError {
        self.error(format!("`{name}` is also set to {value}; keep one of the two"))
    }

    pub(super) fn error(&self, problem: String) -> ConfigError {
        ConfigError::about(&self.value, problem).under(&self.key)
    }
}

/// What follows the name of a field in a key.
enum Rest<'k> {
    Nothing,
    Unit(&'static str),
    /// A key of the table that the field holds.
    InnerKey(&'k str),
}

/// The field that `key` names, and the rest of the key.
fn find_field<'f, 'k, S>(key: &'k str, fields: &'f [Field<S>]) -> Option<(&'f Field<S>, Rest<'k>)> {
    if key.len() > MAX_KEY_BYTES {
        return None;
    }
    let named = |key: &str| fields.iter().find(|(name, _)| folded(name) == key);
    let in_table = |(table, inner_key)| {
        let field = named(&folded(table)).filter(|(_, ty)| matches!(ty, Type::Table(..)))?;
        Some((field, Rest::InnerKey(inner_key)))
    };
    if let Some(parts) = key.split_once('.') {
        return in_table(parts);
    }
    let with_unit = |unit: &'static str| {
        let field = named(folded(key).strip_suffix(unit)?).filter(|(_, ty)| ty.takes_unit())?;
        Some((field, Rest::Unit(unit)))
    };
    named(&folded(key))
        .map(|field| (field, Rest::Nothing))
        .or_else(|| UNITS.into_iter().find_map(with_unit))
        // The name of an environment variable cannot have a dot.
        .or_else(|| {
            key.match_indices(['_', '-']).find_map(|(at, _)| in_table((&key[..at], &key[at + 1..])))
        })
}
