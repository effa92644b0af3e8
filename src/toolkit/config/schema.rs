//! The fields of a section as data. One row says how a field is named, read and written.

use std::{sync::Arc, time::Duration};

use super::{Result, Value, duration, scalar};
use crate::base::one_line;

/// A field of the settings `S`. The first of a section is the one that a lone value stands for.
pub(super) type Field<S> = (&'static str, Type<S>);

/// Finds a field's place in the settings.
type Slot<S, T> = fn(&mut S) -> &mut T;

pub(super) enum Type<S> {
    /// The name of a [`Variant`](super::variant::Variant), which decides what other fields apply.
    Tag,
    Switch(Slot<S, bool>),
    Count(Slot<S, u32>),
    Percent(Slot<S, u32>),
    CountOrUnlimited(Slot<S, u32>),
    /// Another way to give the retries, which counts the first attempt too. It is never written.
    Attempts(Slot<S, u32>),
    Factor(Slot<S, f64>),
    Jitter(Slot<S, f64>),
    Name(Slot<S, Arc<str>>),
    Time(Slot<S, Duration>),
    OptionalTime(Slot<S, Option<Duration>>),
    TimeList(Slot<S, Vec<Duration>>),
    /// A nested section, with its reader and its writer. Its fields may also follow a dot.
    Table(fn(&mut S, Value) -> Result<()>, fn(&S) -> Option<Result<Value>>),
}

impl<S> Type<S> {
    /// Whether the field's name may end in a unit, as in `total_ms`.
    pub(super) fn takes_unit(&self) -> bool {
        matches!(self, Self::Time(_) | Self::OptionalTime(_) | Self::TimeList(_))
    }

    /// Whether leaving the field out means "none", so that a null may stand for that.
    pub(super) fn is_nullable(&self) -> bool {
        matches!(self, Self::Jitter(_) | Self::Name(_) | Self::OptionalTime(_) | Self::Table(..))
    }

    pub(super) fn read(&self, settings: &mut S, value: Value, unit: Option<&str>) -> Result<()> {
        match self {
            Self::Tag => {}
            Self::Switch(slot) => *slot(settings) = scalar::switch(&value)?,
            Self::Count(slot) => *slot(settings) = scalar::count(&value)?,
            Self::Percent(slot) => *slot(settings) = scalar::percent(&value)?,
            Self::CountOrUnlimited(slot) => *slot(settings) = scalar::count_beyond(0, &value)?,
            Self::Attempts(slot) => *slot(settings) = scalar::count_beyond(1, &value)?,
            Self::Factor(slot) => *slot(settings) = scalar::factor(&value)?,
            Self::Jitter(slot) => *slot(settings) = scalar::jitter(&value)?,
            Self::Name(slot) => *slot(settings) = one_line(&scalar::text(&value, "a name")?),
            Self::Time(slot) => *slot(settings) = duration::read(&value, unit)?,
            Self::OptionalTime(slot) if scalar::means_off(&value) => *slot(settings) = None,
            Self::OptionalTime(slot) => *slot(settings) = Some(duration::read(&value, unit)?),
            Self::TimeList(slot) => *slot(settings) = duration::read_list(&value, unit)?,
            Self::Table(read, _) => read(settings, value)?,
        }
        Ok(())
    }

    /// Gives `None` for a field that is not set.
    fn write(&self, settings: &mut S) -> Option<Result<Value>> {
        Some(match self {
            Self::Tag | Self::Attempts(_) => return None,
            Self::Switch(slot) => Ok(Value::Bool(slot(settings).then_some(true)?)),
            Self::CountOrUnlimited(slot) if *slot(settings) == u32::MAX => return None,
            Self::Jitter(slot) if *slot(settings) == 0.0 => return None,
            Self::Name(slot) if slot(settings).is_empty() => return None,
            Self::Count(slot) | Self::Percent(slot) | Self::CountOrUnlimited(slot) => {
                Ok(Value::Integer((*slot(settings)).into()))
            }
            Self::Factor(slot) | Self::Jitter(slot) => Ok(Value::Float(*slot(settings))),
            Self::Name(slot) => scalar::write_name(slot(settings)),
            Self::Time(slot) => duration::write(*slot(settings)),
            Self::OptionalTime(slot) => duration::write((*slot(settings))?),
            Self::TimeList(slot) => duration::write_list(slot(settings)),
            Self::Table(_, write) => write(settings)?,
        })
    }
}

/// Writes those of `fields` that are set, in order.
pub(super) fn write<'f, S: 'f>(
    fields: impl IntoIterator<Item = &'f Field<S>>,
    mut settings: S,
) -> Result<Vec<(String, Value)>> {
    let write = |&(name, ref ty): &Field<S>| {
        let written = ty.write(&mut settings)?;
        Some(written.map(|value| (name.to_owned(), value)).map_err(|error| error.under(name)))
    };
    fields.into_iter().filter_map(write).collect()
}
