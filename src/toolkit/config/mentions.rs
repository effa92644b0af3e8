//! Which optional fields a policy's text sets and leaves out, so that a reload can tell a cut file.

use super::entries::{Entries, Entry};
use super::schema::Field;
use super::{Value, guards, limits, scalar, schedule};
use crate::policy::{Mention, Parts};

/// The optional settings of a table. Each has one or more fields, of which a text needs only one.
type Optional = &'static [&'static [&'static str]];

const RETRIES: &[&str] = &["retries", "max_attempts"];

/// A guard that is left out is refused even if it came from code, so that is not told here.
const POLICY: Optional = &[
    &["total"],
    &["attempt_timeout"],
    &["idle_timeout"],
    &["first_item_timeout"],
    RETRIES,
    &["schedule"],
    &["budget"],
    &["propagate_deadline"],
];

pub(super) fn of_policy(entries: &Entries) -> Vec<Mention> {
    let mut all = Vec::from_iter(mentions(entries, POLICY, None));
    let mut add = |table, written: Option<Entries>, optional| {
        all.extend(written.iter().flat_map(|entries| mentions(entries, optional, Some(table))));
    };
    let schedule = || nested(entries, "schedule", schedule::SCHEDULE.fields);
    add("schedule", schedule().filter(is_exponential), &[&["factor"]]);
    let of_schedule: Optional =
        &[RETRIES, &["within"], &["max_delay"], &["min_delay"], &["jitter", "jitter_around"]];
    add("schedule", schedule(), of_schedule);
    let of_budget: Optional = &[&["percent"], &["floor_per_second"], &["window"]];
    add("budget", nested(entries, "budget", guards::BUDGET), of_budget);
    for table in ["breaker", "breakers"] {
        // With `failures` alone, the trip is `consecutive`.
        let optional: Optional =
            &[&["trip", "calls", "period"], &["open_for"], &["probes"], &["slow_after"]];
        add(table, nested(entries, table, guards::BREAKER.fields), optional);
    }
    for table in ["bulkhead", "bulkheads"] {
        let optional: Optional = &[&["min_limit"], &["max_limit"], &["max_queue"], &["max_wait"]];
        add(table, nested(entries, table, limits::BULKHEAD), optional);
    }
    for table in ["rate_limit", "rate_limits"] {
        let optional: Optional = &[&["burst"], &["max_wait"], &["max_pause"], &["per_call"]];
        add(table, nested(entries, table, limits::RATE_LIMIT), optional);
    }
    all
}

fn is_exponential(schedule: &Entries) -> bool {
    let mut shapes = schedule.0.iter().filter(|entry| entry.name == "shape");
    shapes.any(|shape| scalar::one_of(&shape.value, &["exponential"]).is_ok())
}

/// `None` if the table is not there, or is switched off.
fn nested<S>(entries: &Entries, table: &str, fields: &[Field<S>]) -> Option<Entries> {
    let written = || entries.0.iter().filter(|entry| entry.name == table && !entry.is_default);
    let pieces = Vec::from_iter(written().flat_map(|entry| entry.value.clone().into_table()));
    let is_there = written().next().is_some() && !pieces.iter().any(guards::switches_off);
    is_there.then(|| Entries::as_written(Value::Table(pieces), fields).ok())?
}

fn mentions(
    entries: &Entries,
    optional: Optional,
    table: Option<&'static str>,
) -> impl Iterator<Item = Mention> {
    optional.iter().filter_map(move |names| {
        let written = || entries.0.iter().filter(|entry| names.contains(&entry.name));
        let set_as = written().find(|entry| !asks_for_default(entry)).map(|entry| entry.name);
        let part = Parts::of(table.unwrap_or(names[0]));
        (set_as.is_some() || written().next().is_none()).then_some(Mention {
            part,
            table,
            setting: names[0],
            set_as,
        })
    })
}

fn asks_for_default(entry: &Entry) -> bool {
    let is_on_by_default = matches!(entry.name, "budget" | "max_pause");
    entry.is_default || (scalar::means_off(&entry.value) && !is_on_by_default)
}
