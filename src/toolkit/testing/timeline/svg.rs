//! A timeline as an image. It brings its own background, so it reads on any page.

use std::{fmt, time::Duration};

use super::{
    row::{Ending, Interval, Kind, Row},
    track::{Track, axis_of},
};
use crate::{
    ErrorKind,
    testing::drawing::{Axis, Escaped, Shapes, fitted, plain, time, width},
};

const WIDTH: f64 = 880.0;
const MARGIN: f64 = 24.0;
const HEADING: f64 = 36.0;
const ROW: f64 = 48.0;
/// The room under the last row of a track.
const FOOTER: f64 = 22.0;
/// How far above a bar its label is.
const LABEL_OFFSET: f64 = 19.0;
const AXIS_END: f64 = 700.0;
const OUTCOMES: f64 = AXIS_END + 20.0;
const MAX_GAPS: u32 = 8;
/// Where a user's text ends at the latest.
const TEXT_END: f64 = WIDTH - 8.0;
/// How much wider a name is than other text, being large and bold.
const NAME_SCALE: f64 = 1.35;
/// The least width of a bar.
const MIN_BAR_WIDTH: f64 = 3.0;

pub(super) struct Svg<'a>(pub(super) &'a [Track]);

impl fmt::Display for Svg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tracks = self.0;
        let labels = tracks.iter().flat_map(|track| &track.rows).map(|row| width(&row.label()));
        let left = MARGIN + labels.fold(0.0, f64::max) + 24.0;
        let bottom = MARGIN + tracks.iter().map(height_of).sum::<f64>();
        let height = bottom + 60.0;

        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" class="persevere" role="img" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">"#
        )?;
        let titles = tracks.iter().map(|it| format!("{}: {}", plain(&it.name), it.summary()));
        writeln!(f, "<title>{}</title>", Escaped(&titles.collect::<Vec<_>>().join("; ")))?;
        writeln!(f, "<style>\n{}</style>", include_str!("style.css"))?;

        let axis = axis_of(tracks);
        let mut canvas = Canvas { draw: Shapes { f, used: Vec::new() }, axis: &axis, left };
        canvas.draw.rect("card", (0.5, WIDTH - 0.5), height / 2.0, height - 1.0, 10.0)?;
        let mut top = MARGIN;
        for track in tracks {
            canvas.track(track, top)?;
            top += height_of(track);
        }
        for tick in axis.ticks(MAX_GAPS) {
            canvas.draw.text("muted small centred", canvas.x(tick), bottom + 4.0, &time(tick))?;
        }
        canvas.legend(bottom + 35.0)?;
        writeln!(f, "</svg>")
    }
}

fn height_of(track: &Track) -> f64 {
    HEADING + track.rows.len() as f64 * ROW + FOOTER
}

struct Canvas<'a, 'f> {
    draw: Shapes<'a, 'f>,
    axis: &'a Axis,
    /// Where the axis begins.
    left: f64,
}

impl Canvas<'_, '_> {
    fn track(&mut self, track: &Track, top: f64) -> fmt::Result {
        let room = TEXT_END - 2.0 * MARGIN;
        let name = fitted(&plain(&track.name), room / 3.0);
        let summary = fitted(&track.summary(), room - width(&name) * NAME_SCALE);
        writeln!(
            self.draw.f,
            r#"<text x="{MARGIN}" y="{}"><tspan class="name">{}</tspan><tspan class="muted" dx="12">{}</tspan></text>"#,
            top + 14.0,
            Escaped(&name),
            Escaped(&summary),
        )?;
        for tick in self.axis.ticks(MAX_GAPS) {
            let x = self.x(tick);
            self.draw.line("grid", (x, top + HEADING), (x, top + height_of(track) - 8.0))?;
        }
        for (index, row) in track.rows.iter().enumerate() {
            let (y, later) = (top + HEADING + (index as f64 + 0.5) * ROW, &track.rows[index + 1..]);
            self.draw.text("", MARGIN, y, &row.label())?;
            let outcome = row.outcome();
            writeln!(self.draw.f, "<g><title>{}</title>", Escaped(&outcome))?;
            self.draw.text("", OUTCOMES, y - 7.0, &fitted(&outcome, TEXT_END - OUTCOMES))?;
            self.draw.text("muted small", OUTCOMES, y + 9.0, &row.times())?;
            writeln!(self.draw.f, "</g>")?;
            if let Kind::Deadline { kind, passed } = row.kind {
                self.frame(row.interval(self.axis.now), kind, passed, later, y)?;
            } else {
                let label_end = self.limit(track.limit_of(row), y)?;
                self.wait(row, later.first(), label_end, y)?;
                self.bar(row, y)?;
            }
        }
        Ok(())
    }

    /// A deadline is a frame around the rows that it covers.
    fn frame(
        &mut self,
        interval: Interval,
        kind: ErrorKind,
        passed: bool,
        later: &[Row],
        y: f64,
    ) -> fmt::Result {
        let is_successor =
            |it: &Row| it.is_deadline() && it.interval(self.axis.now).length() == interval.length();
        let covered = later.iter().take_while(|it| it.from < interval.to && !is_successor(it));
        let height = (covered.count() + 1) as f64 * ROW - 2.0;
        let middle = y - 16.0 + height / 2.0;

        let (class, edge, text, operator) = match kind {
            ErrorKind::TotalTimeout => ("total", "total-passed", "total-text", "timeout_total"),
            _ => ("limit", "limit-passed", "limit-text", "timeout_each"),
        };
        let (from, to) = self.edges(interval);
        self.draw.rect(class, (from - 9.0, to), middle, height, 4.0)?;
        if passed {
            self.draw.rect(edge, (to - 3.0, to + 1.0), middle, height + 1.0, 2.0)?;
        }
        let label = self.length(operator, interval);
        self.draw.text(text, (from + 4.0).min(AXIS_END - width(&label)), y, &label)
    }

    /// Gives the right edge of its label.
    fn limit(&mut self, limit: Option<Interval>, y: f64) -> Result<f64, fmt::Error> {
        let Some(limit) = limit else { return Ok(self.left) };
        let (from, to) = self.edges(limit);
        self.draw.rect("limit", (from - 3.0, to), y, 20.0, 5.0)?;
        let label = self.length("limit", limit);
        let x = from.min(AXIS_END - width(&label));
        self.draw.text("limit-text small", x, y - LABEL_OFFSET, &label)?;
        Ok(x + width(&label))
    }

    /// A wait steps down to the attempt that it leads to, clear of the limit that it is not under.
    fn wait(&mut self, row: &Row, next: Option<&Row>, label_end: f64, y: f64) -> fmt::Result {
        let Some(wait) = row.wait.filter(|wait| !wait.planned.is_zero()) else { return Ok(()) };
        let (from, to) = self.edges(wait.taken);
        let label = format!("wait {}", time(wait.planned));
        let half = width(&label) / 2.0;

        let leads_on = |next: &Row| {
            next.from >= wait.taken.to && !matches!(next.kind, Kind::Wait | Kind::Deadline { .. })
        };
        let (x, label_y) = if row.kind != Kind::Wait && next.is_some_and(leads_on) {
            // In a long run the steps have no width, and would only strike out the label.
            if to > from + MIN_BAR_WIDTH {
                self.draw.line("wait", (from, y + 13.0), ((to - 5.0).max(from), y + ROW))?;
            }
            (((from + to) / 2.0).min(to - half).max(self.left + half), y + ROW + 16.0)
        } else {
            self.draw.line("wait", ((from + 4.0).min(to), y), (to, y))?;
            (((from + to) / 2.0).max(label_end + half), y - LABEL_OFFSET)
        };
        if x + half > OUTCOMES {
            return Ok(());
        }
        self.draw.text("muted small centred", x, label_y, &label)
    }

    fn bar(&mut self, row: &Row, y: f64) -> fmt::Result {
        let class = match (row.kind, &row.ending) {
            (Kind::Wait, _) => return Ok(()),
            (Kind::Omitted { .. } | Kind::Queued, _) => "omitted",
            (_, None) => "running",
            (_, Some(Ending::Succeeded)) => "succeeded",
            (_, Some(Ending::Failed(_))) => "failed",
            (_, Some(Ending::Interrupted(ErrorKind::Cancelled) | Ending::Dropped)) => "dropped",
            (_, Some(Ending::Interrupted(_))) => "timed-out",
        };
        // The bar is thin while a stream connects.
        let (whole, connecting) = (row.interval(self.axis.now), row.connecting(self.axis.now));
        if let Some(connecting) = connecting {
            self.draw.rect(class, self.edges(connecting), y, 6.0, 3.0)?;
        }
        if connecting.is_none_or(|it| it.to < whole.to) {
            let rest = Interval { from: connecting.map_or(whole.from, |it| it.to), ..whole };
            self.draw.rect(class, self.edges(rest), y, 14.0, 3.0)?;
        }
        row.items.marks.iter().try_for_each(|&item| self.draw.dot(self.x(item), y))
    }

    fn legend(&mut self, y: f64) -> fmt::Result {
        const ENTRIES: [(&str, &str); 9] = [
            ("total", "timeout_total"),
            ("limit", "timeout_each"),
            ("wait", "wait"),
            ("succeeded", "succeeded"),
            ("failed", "failed"),
            ("timed-out", "timed out"),
            ("dropped", "dropped"),
            ("running", "running"),
            ("item", "item"),
        ];
        let used = std::mem::take(&mut self.draw.used);
        let mut x = MARGIN;
        for (class, label) in ENTRIES.into_iter().filter(|(class, _)| used.contains(class)) {
            match class {
                "wait" => self.draw.line(class, (x + 1.0, y), (x + 20.0, y))?,
                "item" => self.draw.dot(x + 14.0, y)?,
                _ => self.draw.rect(class, (x, x + 20.0), y, 12.0, 3.0)?,
            }
            self.draw.text("muted small", x + 26.0, y, label)?;
            x += 38.0 + width(label);
        }
        Ok(())
    }

    /// With an arrow if it ends beyond the axis.
    fn length(&self, name: &str, interval: Interval) -> String {
        let beyond = if interval.to > self.axis.end { " →" } else { "" };
        format!("{name} {}{beyond}", time(interval.length()))
    }

    fn x(&self, time: Duration) -> f64 {
        self.left + self.axis.share(time) * (AXIS_END - self.left)
    }

    /// Never so close that nothing shows.
    fn edges(&self, interval: Interval) -> (f64, f64) {
        let from = self.x(interval.from);
        (from, self.x(interval.to).max(from + MIN_BAR_WIDTH))
    }
}
