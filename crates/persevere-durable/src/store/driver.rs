//! Running a statement with `$n` arguments on a connection to either database.

use futures_util::future::BoxFuture;
use sqlx::database::HasStatementCache;
use sqlx::{AssertSqlSafe, Database, Encode, Executor, IntoArguments, Type};

use super::dialect::Dialect;
use super::row::{Arg, Columns, Row};

/// How often a statement is prepared. Behind a pooler, a prepared statement is sure to be there
/// only until its transaction ends, and its name may mean another client's statement after that.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Prepare {
    /// Once for each connection, under a name.
    Once,
    /// Each time and with no name. The connection must be in a transaction.
    EachTime,
    /// The same, in a transaction of its own if the connection is in none.
    EachTimeInTransaction,
    /// The same if the connection leads to a pooler, and otherwise once.
    OnceIfDirect,
}

/// A connection to either database.
pub trait Driver: Send {
    fn dialect(&self) -> &'static Dialect;

    fn fetch<'a>(
        &'a mut self,
        sql: String,
        args: &'a [Arg<'a>],
        prepare: Prepare,
    ) -> BoxFuture<'a, sqlx::Result<Vec<Row>>>;

    /// Runs statements that take no arguments, in one round trip. They never hold users' text.
    fn script(&mut self, sql: String) -> BoxFuture<'_, sqlx::Result<()>>;
}

/// [`Driver::fetch`] for any database. Users' text reaches it only through `args`.
pub(crate) async fn fetch<DB>(
    connection: &mut DB::Connection,
    sql: String,
    args: &[Arg<'_>],
    prepare: Prepare,
) -> sqlx::Result<Vec<Row>>
where
    DB: Database<Arguments: IntoArguments<DB>, Row: Columns> + HasStatementCache,
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    for<'q> Option<i64>: Encode<'q, DB> + Type<DB>,
    for<'q> Option<&'q str>: Encode<'q, DB> + Type<DB>,
    for<'q> bool: Encode<'q, DB> + Type<DB>,
{
    let query = args.iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, arg| match *arg {
        Arg::Int(int) => query.bind(int),
        Arg::Text(text) => query.bind(text),
        Arg::Flag(flag) => query.bind(flag),
    });
    let is_named = matches!(prepare, Prepare::Once | Prepare::OnceIfDirect);
    let rows = query.persistent(is_named).fetch_all(connection).await?;
    Ok(rows.into_iter().map(Row::new).collect())
}
