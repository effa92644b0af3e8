use std::{fmt, time::Duration};

/// Writes a duration exactly, as people do and as configuration reads it: `250ms`, `1m30s`.
pub(crate) struct Pretty(pub(crate) Duration);

impl fmt::Display for Pretty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Duration::ZERO => return f.write_str("0s"),
            Duration::MAX => return f.write_str("forever"),
            _ => {}
        }
        let secs = self.0.as_secs();
        for (count, unit) in [(secs / 86_400, 'd'), (secs / 3600 % 24, 'h'), (secs / 60 % 60, 'm')]
        {
            if count > 0 {
                write!(f, "{count}{unit}")?;
            }
        }
        match Duration::new(secs % 60, self.0.subsec_nanos()) {
            Duration::ZERO => Ok(()),
            rest => write!(f, "{rest:?}"),
        }
    }
}
