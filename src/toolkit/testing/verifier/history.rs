//! What has happened so far, in bounded memory.

use std::{collections::VecDeque, fmt, time::Duration};

use crate::base::shortened;

/// How many lines are kept from the start, and how many from the end.
const KEPT: usize = 16;
const MAX_LINE: usize = 300;

#[derive(Default)]
pub(super) struct History {
    lines: VecDeque<(Duration, String)>,
    left_out: u64,
}

impl History {
    pub(super) fn record(&mut self, at: Duration, line: &str) {
        if self.lines.len() == 2 * KEPT {
            self.lines.remove(KEPT);
            self.left_out += 1;
        }
        self.lines.push_back((at, shortened(line, MAX_LINE)));
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.lines.is_empty() { "history: nothing yet" } else { "history:" })?;
        for (index, (at, line)) in self.lines.iter().enumerate() {
            if index == KEPT && self.left_out > 0 {
                write!(f, "\n{:>10}  {} more", "…", self.left_out)?;
            }
            write!(f, "\n{at:>10?}  {line}")?;
        }
        Ok(())
    }
}
