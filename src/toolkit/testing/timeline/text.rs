//! A timeline for a terminal.

use std::{fmt, time::Duration};

use super::{
    axis::Axis,
    row::{Ending, Kind, Row, Stretch},
    track::Track,
    words::{plain, time},
};
use crate::{ErrorKind, base::shortened};

/// The columns from zero to the end of the axis.
const SPAN: usize = 40;
const LONGEST_OUTCOME: usize = 60;

pub(super) fn write(f: &mut fmt::Formatter<'_>, tracks: &[Track]) -> fmt::Result {
    if tracks.is_empty() {
        return f.write_str("(no events)");
    }
    let axis = Axis::of(tracks);
    let widest = |text: fn(&Row) -> String| {
        let rows = tracks.iter().flat_map(|track| &track.rows);
        rows.map(|row| text(row).chars().count()).max().unwrap_or(0)
    };
    let (labels, times) = (widest(Row::label), widest(Row::times));
    for track in tracks {
        writeln!(f, "{}: {}", plain(&track.name), track.summary())?;
        for row in &track.rows {
            let (label, lane) = (row.label(), lane(&axis, track, row));
            let outcome = shortened(&row.outcome(), LONGEST_OUTCOME);
            write!(f, "  {label:labels$}  {lane}  {:times$}  {outcome}", row.times())?;
            match row.wait {
                Some(wait) => writeln!(f, "; wait {}", time(wait.planned))?,
                None => writeln!(f)?,
            }
        }
    }

    let (mut rule, mut numbers) = (Lane { axis: &axis, cells: ['─'; SPAN + 1] }, String::new());
    for tick in axis.ticks(5) {
        rule.put(tick, '┬');
        numbers = format!("{numbers:0$}{1} ", rule.column(tick), time(tick));
    }
    write!(f, "  {:labels$}  {}\n  {0:labels$}  {}", "", rule.text(), numbers.trim_end())
}

fn lane(axis: &Axis, track: &Track, row: &Row) -> String {
    let mut lane = Lane { axis, cells: [' '; SPAN + 1] };
    let stretch = row.stretch(axis.now);
    if let Some(wait) = row.wait {
        lane.fill(wait.taken, '·');
    }
    if let Some(limit) = track.limit_of(row).filter(|limit| limit.to <= axis.end) {
        lane.put(limit.to, '┊');
    }
    match row.kind {
        Kind::Deadline { .. } => {
            lane.fill(stretch, '─');
            lane.put(stretch.from, '├');
            lane.put(stretch.to, if stretch.to > axis.end { '→' } else { '┤' });
        }
        Kind::Omitted { .. } => lane.fill(stretch, '░'),
        Kind::Wait => {}
        Kind::Attempt { .. } | Kind::Rejected | Kind::Fallback => lane.fill(stretch, '━'),
    }
    for &item in &row.items.marks {
        lane.put(item, '●');
    }
    if let Some(ending) = &row.ending {
        lane.put(stretch.to, sign(ending));
    }
    lane.text()
}

fn sign(ending: &Ending) -> char {
    match ending {
        Ending::Succeeded => '✓',
        Ending::Failed(_) => '✗',
        Ending::Interrupted(ErrorKind::Cancelled) | Ending::Dropped => '/',
        Ending::Interrupted(_) => '!',
    }
}

struct Lane<'a> {
    axis: &'a Axis,
    cells: [char; SPAN + 1],
}

impl Lane<'_> {
    fn column(&self, time: Duration) -> usize {
        (self.axis.share(time) * SPAN as f64).round() as usize
    }

    fn put(&mut self, time: Duration, sign: char) {
        self.cells[self.column(time)] = sign;
    }

    fn fill(&mut self, stretch: Stretch, sign: char) {
        let columns = self.column(stretch.from)..=self.column(stretch.to);
        self.cells[columns].fill(sign);
    }

    fn text(&self) -> String {
        self.cells.iter().collect()
    }
}
