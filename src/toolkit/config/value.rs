//! Configuration as it was written, whatever the format.
//!
//! Everything is read into this first, because serde does not tell a value its field, and most
//! formats do not add it to an error.

use std::fmt;

use serde::{
    Deserializer, Serialize, Serializer,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor},
};

use super::{ConfigError, Result, error::redacted};

pub(super) const MAX_ENTRIES: usize = 1000;
const MAX_BYTES: usize = 64 * 1024;
const MAX_DEPTH: usize = 4;

#[derive(Clone)]
pub(super) enum Value {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
    List(Vec<Value>),
    Table(Vec<(String, Value)>),
}

impl Value {
    pub(super) fn text(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            // It is not shown, since nothing has yet said that its field is a known one.
            return Err(ConfigError::new(format!("longer than {MAX_BYTES} bytes")));
        }
        Ok(text.into())
    }

    /// A table's entries. Anything else is one entry with no key.
    pub(super) fn into_table(self) -> Vec<(String, Self)> {
        match self {
            Self::Table(table) => table,
            lone => vec![(String::new(), lone)],
        }
    }
}

pub(super) fn too_many_entries() -> ConfigError {
    ConfigError::new(format!("more than {MAX_ENTRIES} entries"))
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

/// For a message: short, and on one line.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(text) => write!(f, "{:?}", redacted(text, |_| false)),
            Self::List(items) => f.write_str(if items.is_empty() { "[]" } else { "[…]" }),
            Self::Table(fields) => f.write_str(if fields.is_empty() { "{}" } else { "{…}" }),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            // Not every format has `i128`, and only counts are written.
            Self::Integer(count) => serializer.serialize_i64(*count as i64),
            Self::Float(value) => serializer.serialize_f64(*value),
            Self::Text(text) => serializer.serialize_str(text),
            Self::List(items) => serializer.collect_seq(items),
            Self::Table(fields) => serializer.collect_map(fields.iter().map(|(k, v)| (k, v))),
        }
    }
}

/// Reads the value at a path of keys.
#[derive(Clone, Copy)]
pub(super) struct ValueVisitor<'a>(pub(super) &'a [&'a str]);

impl ValueVisitor<'_> {
    fn refuse<E: de::Error>(self, error: ConfigError) -> E {
        E::custom(self.0.iter().rfold(error, |error, key| error.under(key)))
    }

    /// The path of entry number `index` of a list or table here.
    fn entry<'k, E: de::Error>(&'k self, index: usize, key: &'k str) -> Result<Vec<&'k str>, E> {
        if self.0.len() == MAX_DEPTH {
            Err(self.refuse(ConfigError::new("nested deeper than any setting")))
        } else if index > MAX_ENTRIES {
            Err(self.refuse(too_many_entries()))
        } else {
            Ok([self.0, &[key]].concat())
        }
    }
}

impl<'de> DeserializeSeed<'de> for ValueVisitor<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($method:ident($($argument:tt)*) => $value:expr,)*) => {$(
        fn $method<E>(self, $($argument)*) -> Result<Value, E> {
            Ok($value)
        }
    )*};
}

impl<'de> Visitor<'de> for ValueVisitor<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, a list or a table")?;
        self.0.last().map_or(Ok(()), |key| write!(f, " for {:?}", redacted(key, |_| false)))
    }

    visit_scalars! {
        visit_unit() => Value::Null,
        visit_none() => Value::Null,
        visit_bool(value: bool) => Value::Bool(value),
        visit_i64(value: i64) => Value::Integer(value.into()),
        visit_u64(value: u64) => Value::Integer(value.into()),
        visit_i128(value: i128) => Value::Integer(value),
        visit_u128(value: u128) => Value::Text(value.to_string()),
        visit_f64(value: f64) => Value::Float(value),
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.deserialize(deserializer)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        Value::text(text).map_err(|error| self.refuse(error))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        loop {
            let key = format!("[{}]", items.len());
            let path = &self.entry(items.len(), &key)?;
            match list.next_element_seed(ValueVisitor(path))? {
                Some(item) => items.push(item),
                None => return Ok(Value::List(items)),
            }
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Value, A::Error> {
        let mut fields = Vec::new();
        while let Some(key) = table.next_key::<String>()? {
            let value = table.next_value_seed(ValueVisitor(&self.entry(fields.len(), &key)?))?;
            // How TOML hands over a time of day, and JSON with `arbitrary_precision` a number.
            if key == "$__toml_private_datetime" || key == "$serde_json::private::Number" {
                return Ok(value);
            }
            fields.push((key, value));
        }
        Ok(Value::Table(fields))
    }
}
