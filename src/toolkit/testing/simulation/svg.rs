//! Reports as an image: a column for each, and a row for each measure.

use std::fmt::{self, Write};

use super::series::{COLUMNS, Chart, Measure, peak};
use crate::testing::drawing::{Axis, Escaped, Shapes, fitted, plain, time, width};

const LEAST_WIDTH: f64 = 880.0;
const LEAST_COLUMN: f64 = 240.0;
const LEFT: f64 = 64.0;
const GAP: f64 = 28.0;
const HEADING: f64 = 112.0;
const PLOT: f64 = 72.0;
const ROW: f64 = PLOT + 40.0;

/// Each with its title and its class in the style sheet.
const ROWS: [(Measure, &str, &str); 4] = [
    (Measure::Success, "Calls that succeed, by when they began", "success"),
    (Measure::Requests, "Requests a second (dashed: calls a second)", "requests"),
    (Measure::Attempts, "Attempts for each call", "attempts"),
    (Measure::Latency, "Latency, 99th percentile", "latency"),
];

pub(super) struct Svg<'a>(pub(super) &'a [(&'a str, Chart<'a>)]);

impl fmt::Display for Svg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.0.len().max(1) as f64;
        let full = LEAST_WIDTH.max(LEFT + count * (LEAST_COLUMN + GAP));
        let column = (full - LEFT) / count - GAP;
        let height = HEADING + ROWS.len() as f64 * ROW + 14.0;
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" class="persevere-crowd" role="img" width="{full}" height="{height}" viewBox="0 0 {full} {height}">"#
        )?;
        let titles = self.0.iter().map(|(name, chart)| {
            format!("{}: {}", plain(name), chart.verdict().unwrap_or_else(|| chart.totals()))
        });
        writeln!(f, "<title>{}</title>", Escaped(&Vec::from_iter(titles).join("; ")))?;
        writeln!(f, "<style>\n{}</style>", include_str!("style.css"))?;

        let mut draw = Shapes { f, used: Vec::new() };
        draw.rect("card", (0.5, full - 0.5), height / 2.0, height - 1.0, 10.0)?;
        let tops = ROWS.map(|(measure, ..)| self.top_of(measure));
        for (index, (name, chart)) in self.0.iter().enumerate() {
            let left = LEFT + index as f64 * (column + GAP);
            let mut canvas = Canvas { draw: &mut draw, chart, left, width: column };
            canvas.heading(name)?;
            for (row, (measure, _, class)) in ROWS.into_iter().enumerate() {
                canvas.plot(measure, class, tops[row], HEADING + row as f64 * ROW)?;
            }
            canvas.footer(HEADING + ROWS.len() as f64 * ROW - (ROW - PLOT))?;
        }
        for (row, (measure, title, _)) in ROWS.into_iter().enumerate() {
            let y = HEADING + row as f64 * ROW;
            draw.text("", LEFT, y - 14.0, title)?;
            draw.text("muted small right", LEFT - 8.0, y + 2.0, &measure.format(tops[row]))?;
            draw.text("muted small right", LEFT - 8.0, y + PLOT - 2.0, "0")?;
        }
        writeln!(f, "</svg>")
    }
}

impl Svg<'_> {
    /// A round number that no curve of the row exceeds.
    fn top_of(&self, measure: Measure) -> f64 {
        let peak_of =
            |it| self.0.iter().map(|(_, chart)| peak(&chart.series(it))).fold(0.0, f64::max);
        let peak = match measure {
            Measure::Success => return 1.0,
            Measure::Requests => peak_of(measure).max(peak_of(Measure::Calls)),
            _ => peak_of(measure),
        };
        let peak = if peak > 0.0 { peak } else { 1.0 };
        let unit = 10f64.powf(peak.log10().floor());
        let steps = [1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0].map(|step| step * unit);
        steps.into_iter().find(|&top| top >= peak).unwrap_or(10.0 * unit)
    }
}

/// One report's column.
struct Canvas<'a, 'b, 'f> {
    draw: &'a mut Shapes<'b, 'f>,
    chart: &'a Chart<'a>,
    left: f64,
    width: f64,
}

impl Canvas<'_, '_, '_> {
    fn heading(&mut self, name: &str) -> fmt::Result {
        // The name is larger than other text, and the totals are smaller.
        self.draw.text("name", self.left, 28.0, &fitted(&plain(name), self.width / 1.3))?;
        if let Some(verdict) = self.chart.verdict() {
            let recovered = self.chart.recovery.is_some_and(|it| it.time().is_some());
            self.draw.text(if recovered { "good" } else { "bad" }, self.left, 49.0, &verdict)?;
        }
        let totals = format!("{}, seed {}", self.chart.totals(), self.chart.record.seed);
        self.draw.text("muted small", self.left, 68.0, &fitted(&totals, (self.width + GAP) / 0.95))
    }

    fn plot(&mut self, measure: Measure, class: &str, top: f64, y: f64) -> fmt::Result {
        let middle = y + PLOT / 2.0;
        self.draw.rect("plot", (self.left, self.left + self.width), middle, PLOT, 0.0)?;
        for trouble in &self.chart.record.troubles {
            let (from, to) = (self.x(trouble.period.start), self.x(trouble.period.end));
            self.draw.rect("trouble", (from, to.max(from + 1.0)), middle, PLOT, 0.0)?;
        }
        let (line, area) = self.paths(measure, top, y);
        writeln!(self.draw.f, r#"<path class="area {class}" d="{area}"/>"#)?;
        writeln!(self.draw.f, r#"<path class="line {class}" d="{line}"/>"#)?;
        if measure == Measure::Requests {
            let (line, _) = self.paths(Measure::Calls, top, y);
            writeln!(self.draw.f, r#"<path class="line calls" d="{line}"/>"#)?;
        }
        Ok(())
    }

    /// The curve and the area under it. Both have a gap where there was nothing to measure.
    fn paths(&self, measure: Measure, top: f64, y: f64) -> (String, String) {
        let (mut line, mut area) = (String::new(), String::new());
        let (floor, step) = (y + PLOT, self.width / COLUMNS as f64);
        let values = Vec::from_iter(self.chart.series(measure).into_iter().enumerate());
        for piece in values.split(|(_, value)| value.is_none()) {
            let points = piece.iter().filter_map(|&(column, value)| {
                Some((self.left + (column as f64 + 0.5) * step, floor - value? / top * PLOT))
            });
            let points = Vec::from_iter(points);
            let Some((first, last)) = points.first().zip(points.last()) else { continue };
            let (start, end) = (first.0 - step / 2.0, last.0 + step / 2.0);
            let mut curve = format!("M{start:.1} {:.1}", first.1);
            for (x, y) in &points {
                let _ = write!(curve, "L{x:.1} {y:.1}");
            }
            let _ = write!(line, "{curve}H{end:.1}");
            let _ = write!(area, "{curve}H{end:.1}V{floor}H{start:.1}Z");
        }
        (line, area)
    }

    /// The time axis, and the names of as many faults as have room.
    fn footer(&mut self, y: f64) -> fmt::Result {
        let (record, right) = (self.chart.record, self.left + self.width);
        for tick in
            (Axis { now: record.length, end: record.length }).ticks((self.width / 40.0) as u32)
        {
            let x = self.x(tick);
            self.draw.line("tick", (x, y), (x, y + 4.0))?;
            self.draw.text("muted small centred", x, y + 14.0, &time(tick))?;
        }
        let mut free_from = self.left;
        for trouble in &record.troubles {
            let name = fitted(&plain(&trouble.name), self.width);
            let x = self.x(trouble.period.start).min(right - width(&name)).max(free_from);
            if x + width(&name) <= right + 1.0 && x <= self.x(trouble.period.end) {
                self.draw.text("bad small", x, y + 32.0, &name)?;
                free_from = x + width(&name) + 8.0;
            }
        }
        Ok(())
    }

    fn x(&self, time: std::time::Duration) -> f64 {
        self.left + self.chart.share(time) * self.width
    }
}
