use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::error::Result;
use crate::store::{Driver, Due, NewRow};
use crate::time::Time;
use crate::{Queue, text};

/// A builder for a job, from [`Queue::job`].
#[derive(Debug)]
#[must_use = "the job is stored only by `enqueue` or `enqueue_in`"]
pub struct NewJob<'a, T> {
    queue: &'a Queue<T>,
    payload: &'a T,
    id: Option<String>,
    needs_confirmation: bool,
    received_at: Option<Time>,
    due: Due,
}

/// The result of enqueueing a job.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Enqueued {
    /// The id that you gave, or a new UUID.
    pub id: String,
    /// False if your id was there already. That job stays as it is, with its first payload.
    ///
    /// It is also false when this very call stored the job, lost its connection and asked again.
    pub is_new: bool,
}

impl<T> Queue<T> {
    /// Begins a job that has an id or times of your own, needs a confirmation or joins a
    /// transaction.
    pub fn job<'a>(&'a self, payload: &'a T) -> NewJob<'a, T> {
        let due = Due::After(Duration::ZERO);
        NewJob { queue: self, payload, id: None, needs_confirmation: false, received_at: None, due }
    }

    /// Stores a job that is due now, and gives its new id.
    ///
    /// # Errors
    /// As for [`NewJob::enqueue`].
    pub async fn enqueue(&self, payload: &T) -> Result<String>
    where
        T: Serialize + DeserializeOwned,
    {
        Ok(self.job(payload).enqueue().await?.id)
    }
}

impl<T> NewJob<'_, T> {
    /// Names the job, so that enqueueing it twice stores it once.
    ///
    /// An id is 1 to 255 bytes of any text but NUL, and is taken until the job is purged.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Once its work is done, the job awaits [`Queue::confirm`] for
    /// [a limited time](crate::Scheduler::confirm_within).
    pub fn needs_confirmation(self) -> Self {
        Self { needs_confirmation: true, ..self }
    }

    /// Makes the job due at `time` on the database's clock, or now if that has passed.
    ///
    /// Its deadlines count from when it first falls due, unless you give a
    /// [time of receipt](Self::received_at).
    ///
    #[cfg_attr(feature = "sqlite", doc = "```")]
    #[cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
    /// # #[tokio::main] async fn main() -> Result<(), persevere_durable::Error> {
    /// # use persevere_durable::Store;
    /// # use std::time::{Duration, SystemTime};
    /// # let mails = Store::open(":memory:").await?.queue::<u32>("mails")?;
    /// let tomorrow = SystemTime::now() + Duration::from_secs(24 * 3600);
    /// mails.job(&7).due_at(tomorrow).enqueue().await?;
    /// # Ok(()) }
    /// ```
    #[doc(alias("run_at", "schedule_at", "not_before"))]
    pub fn due_at(self, time: SystemTime) -> Self {
        Self { due: Due::At(Time::ceil(time)), ..self }
    }

    /// Makes the job due `wait` after it is enqueued. This and [`due_at`](Self::due_at) replace
    /// each other.
    ///
    #[cfg_attr(feature = "sqlite", doc = "```")]
    #[cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
    /// # #[tokio::main] async fn main() -> Result<(), persevere_durable::Error> {
    /// # use persevere_durable::Store;
    /// # use std::time::Duration;
    /// # let mails = Store::open(":memory:").await?.queue::<u32>("mails")?;
    /// mails.job(&7).due_after(Duration::from_secs(600)).enqueue().await?;
    /// assert_eq!(mails.health().await?.overdue, 0);
    /// # Ok(()) }
    /// ```
    #[doc(alias("delay", "run_in"))]
    pub fn due_after(self, wait: Duration) -> Self {
        Self { due: Due::After(wait), ..self }
    }

    /// Sets the job's time of receipt, from which its deadlines count. Without one, they count from
    /// when it first falls due, which for most jobs is when they are enqueued.
    ///
    /// The deadlines are [`defer_within`](crate::Scheduler::defer_within),
    /// [`free_rejections_for`](crate::Scheduler::free_rejections_for) and
    /// [`confirm_within`](crate::Scheduler::confirm_within). The receipt does not change when the
    /// job is due.
    ///
    #[cfg_attr(feature = "sqlite", doc = "```")]
    #[cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
    /// # #[tokio::main] async fn main() -> Result<(), persevere_durable::Error> {
    /// # use persevere_durable::Store;
    /// # use std::time::SystemTime;
    /// # let mails = Store::open(":memory:").await?.queue::<u32>("mails")?;
    /// let received = SystemTime::now();
    /// // Reading and checking the upload takes a while.
    /// mails.job(&7).received_at(received).needs_confirmation().enqueue().await?;
    /// # Ok(()) }
    /// ```
    pub fn received_at(self, time: SystemTime) -> Self {
        Self { received_at: Some(Time::floor(time)), ..self }
    }
}

impl<T: Serialize + DeserializeOwned> NewJob<'_, T> {
    /// Stores the job. It is on disk when this returns.
    ///
    /// # Errors
    /// [`TooLarge`](crate::ErrorKind::TooLarge) past the queue's [limit](Queue::max_payload),
    /// [`Invalid`](crate::ErrorKind::Invalid) for a bad id or a payload that does not survive a
    /// round trip through JSON, or the database's. After
    /// [`Unavailable`](crate::ErrorKind::Unavailable) the job may have been stored: an
    /// [`id`](Self::id) makes it safe to try again.
    pub async fn enqueue(self) -> Result<Enqueued> {
        let (row, queue) = (self.row()?, self.queue);
        let inserted = queue.store.call(|this_try| row.insert(this_try)).await?;
        queue.wakeups.jobs.send_replace(());
        Ok(Enqueued { id: row.id, is_new: inserted || self.id.is_none() })
    }

    /// Stores the job as part of your own transaction on the store's database, so that it exists
    /// only if that commits. Schedulers find it at their next poll.
    ///
    /// On PostgreSQL it waits 25 seconds for a lock, or your `lock_timeout` if that is shorter. The
    /// connection may go through a pooler even if the store's do not.
    ///
    #[cfg_attr(feature = "sqlite", doc = "```")]
    #[cfg_attr(not(feature = "sqlite"), doc = "```ignore")]
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// use persevere_durable::{Store, sqlx};
    ///
    /// let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
    /// let receipts = Store::from_sqlite_pool(pool.clone()).await?.queue::<u32>("receipts")?;
    /// # sqlx::query("CREATE TABLE orders (id INTEGER)").execute(&pool).await?;
    ///
    /// let mut transaction = pool.begin().await?;
    /// sqlx::query("INSERT INTO orders VALUES (7)").execute(&mut *transaction).await?;
    /// receipts.job(&7).enqueue_in(&mut transaction).await?;
    /// transaction.commit().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As for [`enqueue`](Self::enqueue), but nothing is tried again, because a lost connection
    /// ends your transaction. After [`Unavailable`](crate::ErrorKind::Unavailable), close the
    /// connection: the call has a limit of 30 seconds, and the database may not have answered.
    pub async fn enqueue_in(self, connection: &mut impl Connection) -> Result<Enqueued> {
        let row = self.row()?;
        let is_new = row.insert_on(&self.queue.store, connection.driver()).await?;
        Ok(Enqueued { id: row.id, is_new })
    }

    fn row(&self) -> Result<NewRow<'_>> {
        let id = self.id.clone().unwrap_or_else(|| Uuid::now_v7().to_string());
        text::check_name("job's id", &id)?;
        let payload = text::to_json("payload", self.payload, self.queue.max_payload)?;
        let Self { needs_confirmation, received_at, due, .. } = *self;
        Ok(NewRow { queue: &self.queue.name, id, payload, needs_confirmation, received_at, due })
    }
}

/// What [`NewJob::enqueue_in`] takes: sqlx's transactions, pooled connections and plain
/// connections, to SQLite or PostgreSQL. It is sealed.
#[diagnostic::on_unimplemented(
    message = "a job cannot be enqueued in `{Self}`",
    label = "pass `&mut transaction`, or `&mut connection`",
    note = "it must come from `persevere_durable::sqlx`, with this crate's feature for its database on: `sqlite` or `postgres`",
    note = "with only a pool, call `enqueue()`"
)]
pub trait Connection: sealed::Sealed {}

#[diagnostic::do_not_recommend]
impl<C: sealed::Sealed> Connection for C {}

mod sealed {
    use super::Driver;

    pub trait Sealed: Send {
        fn driver(&mut self) -> &mut dyn Driver;
    }

    impl<D: Driver> Sealed for D {
        fn driver(&mut self) -> &mut dyn Driver {
            self
        }
    }

    impl<DB: sqlx::Database<Connection: Driver>> Sealed for sqlx::Transaction<'_, DB> {
        fn driver(&mut self) -> &mut dyn Driver {
            &mut **self
        }
    }

    impl<DB: sqlx::Database<Connection: Driver>> Sealed for sqlx::pool::PoolConnection<DB> {
        fn driver(&mut self) -> &mut dyn Driver {
            &mut **self
        }
    }
}
