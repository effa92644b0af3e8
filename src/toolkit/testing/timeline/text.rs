//! A timeline for a terminal.

use std::{fmt, time::Duration};

use super::{
    row::{Ending, Interval, Kind, Row},
    track::{Track, axis_of},
};
use crate::{
    ErrorKind,
    base::shortened,
    testing::drawing::{Axis, plain, time},
};

/// The columns from zero to the end of the axis.
const SPAN: usize = 40;
const MAX_OUTCOME: usize = 60;

pub(super) fn write(f: &mut fmt::Formatter<'_>, tracks: &[Track]) -> fmt::Result {
    if tracks.is_empty() {
        return f.write_str("(no events)");
    }
    let axis = axis_of(tracks);
    let widest = |text: fn(&Row) -> String| {
        let rows = tracks.iter().flat_map(|track| &track.rows);
        rows.map(|row| text(row).chars().count()).max().unwrap_or(0)
    };
    let (labels, times) = (widest(Row::label), widest(Row::times));
    for track in tracks {
        writeln!(f, "{}: {}", plain(&track.name), track.summary())?;
        for row in &track.rows {
            let (label, cells) = (row.label(), cells(&axis, track, row));
            let outcome = shortened(&row.outcome(), MAX_OUTCOME);
            write!(f, "  {label:labels$}  {cells}  {:times$}  {outcome}", row.times())?;
            match row.wait {
                Some(wait) => writeln!(f, "; wait {}", time(wait.planned))?,
                None => writeln!(f)?,
            }
        }
    }

    let (mut rule, mut numbers) = (Cells { axis: &axis, cells: ['─'; SPAN + 1] }, String::new());
    for tick in axis.ticks(5) {
        rule.put(tick, '┬');
        numbers = format!("{numbers:0$}{1} ", rule.column(tick), time(tick));
    }
    write!(f, "  {:labels$}  {}\n  {0:labels$}  {}", "", rule.text(), numbers.trim_end())
}

fn cells(axis: &Axis, track: &Track, row: &Row) -> String {
    let mut cells = Cells { axis, cells: [' '; SPAN + 1] };
    let interval = row.interval(axis.now);
    if let Some(wait) = row.wait {
        cells.fill(wait.taken, '·');
    }
    if let Some(limit) = track.limit_of(row).filter(|limit| limit.to <= axis.end) {
        cells.put(limit.to, '┊');
    }
    match row.kind {
        Kind::Deadline { .. } => {
            cells.fill(interval, '─');
            cells.put(interval.from, '├');
            cells.put(interval.to, if interval.to > axis.end { '→' } else { '┤' });
        }
        Kind::Omitted { .. } => cells.fill(interval, '░'),
        Kind::Queued => cells.fill(interval, '·'),
        Kind::Wait => {}
        Kind::Attempt { .. } | Kind::Rejected | Kind::Fallback => cells.fill(interval, '━'),
    }
    if let Some(connecting) = row.connecting(axis.now) {
        cells.fill(connecting, '╍');
    }
    for &item in &row.items.marks {
        cells.put(item, '●');
    }
    if let Some(ending) = &row.ending {
        cells.put(interval.to, sign(ending));
    }
    cells.text()
}

fn sign(ending: &Ending) -> char {
    match ending {
        Ending::Succeeded => '✓',
        Ending::Failed(_) => '✗',
        Ending::Interrupted(ErrorKind::Cancelled) | Ending::Dropped => '/',
        Ending::Interrupted(_) => '!',
    }
}

struct Cells<'a> {
    axis: &'a Axis,
    cells: [char; SPAN + 1],
}

impl Cells<'_> {
    fn column(&self, time: Duration) -> usize {
        (self.axis.share(time) * SPAN as f64).round() as usize
    }

    fn put(&mut self, time: Duration, sign: char) {
        self.cells[self.column(time)] = sign;
    }

    fn fill(&mut self, interval: Interval, sign: char) {
        let columns = self.column(interval.from)..=self.column(interval.to);
        self.cells[columns].fill(sign);
    }

    fn text(&self) -> String {
        self.cells.iter().collect()
    }
}
