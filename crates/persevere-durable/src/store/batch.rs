//! Many rows in one statement. They travel as one JSON argument, so the statement's text is the
//! same for any number of them and is prepared once.

use serde_json::Value;

use super::row::{Arg, Row};
use super::session::Session;
use crate::error::Result;

impl Session<'_> {
    /// Runs `sql` with `rows` as a CTE named `picked`, or nothing if there are no rows.
    ///
    /// Each row names its columns, all in the same way. `args` begin at `$3`.
    pub(super) async fn fetch_for_each<const N: usize>(
        &mut self,
        rows: Vec<[(&'static str, Arg<'_>); N]>,
        sql: &str,
        args: &[Arg<'_>],
    ) -> Result<Vec<Row>> {
        let Some(first) = rows.first() else { return Ok(Vec::new()) };
        let columns = first.iter().enumerate().map(|(index, (name, arg))| match arg {
            Arg::Int(_) => format!("CAST(value ->> {index} AS BIGINT) AS {name}"),
            Arg::Text(_) => format!("value ->> {index} AS {name}"),
            Arg::Flag(_) => format!("value ->> {index} IS NOT NULL AS {name}"),
        });
        let sql = format!(
            "WITH picked AS MATERIALIZED (SELECT {} FROM {}) {sql}",
            Vec::from_iter(columns).join(", "),
            self.dialect.json_rows,
        );
        let json =
            rows.iter().map(|row| Value::from_iter(row.iter().map(|(_, arg)| to_json(*arg))));
        let json = Value::from_iter(json).to_string();
        self.fetch(sql, &[&[Arg::text(&json)], args].concat()).await
    }
}

fn to_json(arg: Arg<'_>) -> Value {
    match arg {
        Arg::Int(int) => int.into(),
        Arg::Text(text) => text.into(),
        // The databases read JSON's `true` differently, but agree on `null`.
        Arg::Flag(flag) => flag.then_some(1).into(),
    }
}
