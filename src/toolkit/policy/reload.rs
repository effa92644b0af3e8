//! New settings for a running policy.

use std::fmt;

use super::Policy;

impl Policy {
    /// Gives this policy and all its clones the settings of `new`, wherever they are held.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// use persevere::Policy;
    ///
    /// let policy = Policy::new(secs(10)).retries(5);
    /// let (reads, writes) = (policy.clone(), policy.clone().no_retry());
    ///
    /// policy.reload(Policy::new(secs(2)).retries(3))?;
    /// assert_eq!((reads.settings().total, reads.settings().retries), (Some(secs(2)), Some(3)));
    /// assert_eq!((writes.settings().total, writes.settings().retries), (Some(secs(2)), Some(0)));
    /// # Ok::<(), persevere::policy::ReloadError>(())
    /// ```
    ///
    /// | Part | After the reload |
    /// |---|---|
    /// | Timeouts, schedule, retries and propagation | Those of `new`, with the default for any that it does not set |
    /// | A guard or budget that both have | It takes the new settings and keeps its listeners and its state: open circuits, permits that are out, a spent quota, the budget's debt. If you share it with other policies or chains, it changes for them too. A breaker also keeps its name. |
    /// | Several rate limiters | They are paired in order. Text has room for one, so it changes the first and leaves the others, or switches all `off`. |
    /// | A guard that only `new` has | It is added. |
    /// | A guard that `new` does not have | It is removed, and its state is lost. Text must set it to `off` for that. |
    /// | Observers, [endpoints](Self::failover) and [guards of your own](Self::guard) | They stay. Those of `new` are not used. |
    /// | Calls and streams that were made before | They keep their timeouts, schedule and set of guards to their end. |
    ///
    /// # Changes in code
    ///
    /// A clone that you have changed with a builder method, like `writes` above, keeps that change
    /// and follows its original in all else. It is a policy of its own, so reloading it reaches only
    /// the clones made of it since, and it then stops following.
    ///
    /// What you have changed in a policy that was read from text stays when `new` is read from text
    /// too, as it would after a restart. So `text.parse::<Policy>()?.no_retry()` never retries,
    /// whatever a later text says.
    ///
    /// # Errors
    ///
    /// A file that is still being written often reads as valid settings with their end missing. So if
    /// either policy was read from text, `new` is refused when it leaves out a guard that is in use,
    /// or when it sets nothing at all and the present settings do. Nothing has changed then.
    ///
    /// Any other field that is left out takes its default, as it would at a start, so that an earlier
    /// version of a file can be brought back. Rename a finished file into place, since one that is
    /// only half written may look the same.
    #[doc(alias("set_settings", "update", "reconfigure", "EnableReloads"))]
    pub fn reload(&self, new: Policy) -> Result<(), ReloadError> {
        self.lineage.reload(&new.plan())
    }
}

/// [`Policy::reload`] has refused settings that look incomplete. The text says what is missing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ReloadError {
    /// The guard's field, or `None` if all fields are missing.
    missing: Option<&'static str>,
}

impl ReloadError {
    pub(super) const EMPTY: Self = Self { missing: None };

    pub(super) fn missing(field: &'static str) -> Self {
        Self { missing: Some(field) }
    }
}

impl fmt::Display for ReloadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.missing {
            Some(field) => {
                write!(f, r#"`{field}`: missing, but in use; to remove it, write "off""#)
            }
            None => f.write_str("the new settings are empty; write at least `total`"),
        }
    }
}

impl std::error::Error for ReloadError {}
