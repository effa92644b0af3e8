//! Sections whose first field picks a variant, such as a breaker's trip or a schedule's shape.

use super::{
    ConfigError, Result, Value,
    entries::Entries,
    scalar,
    schema::{self, Field, Type},
};

type Names = &'static [&'static str];

/// A variant's name, its own fields, and the function that builds it from their values.
pub(super) type Variant<S, T> = (&'static str, Names, fn(&S) -> T);

pub(super) struct Tagged<S: 'static, T: 'static> {
    /// A field that no variant lists applies to all of them.
    pub(super) fields: &'static [Field<S>],
    pub(super) variants: &'static [Variant<S, T>],
    /// The variant to take where none is named: the first here whose fields are all set.
    pub(super) implied: &'static [(Names, &'static str)],
}

impl<S, T> Tagged<S, T> {
    /// Reads `value` over the defaults in `settings`, and builds the variant that it picks.
    pub(super) fn read(&self, value: Value, settings: &mut S) -> Result<T> {
        let (tag, mut entries) = (self.fields[0].0, Entries::new(value, self.fields)?);
        let missing = |name, fix| ConfigError::new(format!("missing; {fix}")).under(name);
        let names: Vec<_> = self.variants.iter().map(|&(name, ..)| name).collect();
        let implied = self.implied.iter().find(|(all, _)| all.iter().all(|name| entries.has(name)));
        let (key, named) = match (entries.take(tag)?, implied) {
            (Some(entry), _) => (entry.key, entry.value),
            (None, Some(&(_, name))) => (tag.to_owned(), name.into()),
            (None, None) => return Err(missing(tag, format!("write one of {}", names.join(", ")))),
        };
        let index = scalar::one_of(&named, &names).map_err(|error| error.under(&key))?;
        let (variant, own, build) = self.variants[index];
        let chosen = format!("the {tag} `{variant}`");
        for field @ &(name, ref ty) in self.fields_of(own) {
            // Of a variant's own fields, only a factor has a default.
            if own.contains(&name) && !entries.has(name) && !matches!(ty, Type::Factor(_)) {
                return Err(missing(name, format!("{chosen} needs it")));
            }
            entries.read(field, settings)?;
        }
        match entries.0.first() {
            Some(unread) => Err(unread.error(format!("does not apply to {chosen}; remove it"))),
            None => Ok(build(settings)),
        }
    }

    /// Writes `settings` as the first variant that would be read back as the same.
    pub(super) fn write(&self, settings: S, is_same: impl Fn(T) -> bool) -> Result<Value> {
        let found = self.variants.iter().find(|(.., build)| is_same(build(&settings)));
        let &(variant, own, _) = found.expect("every variant has a row in its table");
        let mut table = schema::write(self.fields_of(own), settings)?;
        // `shape=delays, delays=1s` would say it twice.
        if own != [variant] {
            table.insert(0, (self.fields[0].0.to_owned(), variant.into()));
        }
        Ok(Value::Table(table))
    }

    /// A variant's `own` fields, and then those that apply to every variant.
    fn fields_of(&self, own: Names) -> impl Iterator<Item = &Field<S>> {
        let is_common = |name| self.variants.iter().all(|(_, own, _)| !own.contains(&name));
        let own = own.iter().filter_map(|&name| self.fields.iter().find(|field| field.0 == name));
        own.chain(self.fields.iter().filter(move |field| is_common(field.0)))
    }
}
