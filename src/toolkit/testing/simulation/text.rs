//! A report as a chart for a terminal.

use std::{collections::BTreeMap, fmt};

use super::series::{COLUMNS, Chart, Measure, peak};
use crate::base::shortened;
use crate::testing::drawing::{Axis, plain, time};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const LABEL: usize = 15;

pub(super) fn write(f: &mut fmt::Formatter<'_>, chart: &Chart<'_>) -> fmt::Result {
    let record = chart.record;
    write!(f, "seed {}: {}", record.seed, chart.totals())?;
    if record.unfinished > 0 {
        write!(f, ", {} never ended", record.unfinished)?;
    }
    if let Some((verdict, recovery)) = chart.verdict().zip(chart.recovery) {
        let (share, within) = (Measure::Success.format(recovery.share), time(recovery.within));
        write!(f, "; {verdict} (to {share} within {within})")?;
    }
    writeln!(f)?;

    // Calls and requests share a scale, so that the extra load shows.
    let load = peak(&chart.series(Measure::Calls)).max(peak(&chart.series(Measure::Requests)));
    for measure in
        [Measure::Calls, Measure::Requests, Measure::Attempts, Measure::Success, Measure::Latency]
    {
        let series = chart.series(measure);
        let (top, note) = match measure {
            _ if series.iter().all(Option::is_none) => continue,
            Measure::Requests | Measure::Attempts if record.layers.is_empty() => continue,
            Measure::Calls | Measure::Requests => (load, ("up to", peak(&series))),
            Measure::Success => {
                (1.0, ("down to", series.into_iter().flatten().fold(1.0, f64::min)))
            }
            _ => (peak(&series), ("up to", peak(&series))),
        };
        let bars = String::from_iter(series.map(|value| bar(value, top)));
        writeln!(f, "{:LABEL$}{bars}  {} {}", measure.name(), note.0, measure.format(note.1))?;
    }
    troubles(f, chart)?;
    axis(f, chart)
}

fn bar(value: Option<f64>, top: f64) -> char {
    match value {
        None => ' ',
        Some(0.0) => '·',
        Some(value) => BARS[((value / top * 8.0).round() as usize).clamp(1, 8) - 1],
    }
}

/// A row for each kind.
fn troubles(f: &mut fmt::Formatter<'_>, chart: &Chart<'_>) -> fmt::Result {
    let mut rows = BTreeMap::new();
    for trouble in &chart.record.troubles {
        let [start, end] = [trouble.period.start, trouble.period.end].map(|it| column(chart, it));
        let start = start.min(COLUMNS - 1);
        rows.entry(&trouble.name).or_insert([' '; COLUMNS])[start..end.max(start + 1)].fill('━');
    }
    rows.into_iter().try_for_each(|(name, row)| {
        let (name, row) = (shortened(&plain(name), LABEL - 1), String::from_iter(row));
        writeln!(f, "{name:LABEL$}{}", row.trim_end())
    })
}

fn axis(f: &mut fmt::Formatter<'_>, chart: &Chart<'_>) -> fmt::Result {
    let (mut line, mut labels) = (['─'; COLUMNS + 1], String::new());
    for tick in (Axis { now: chart.record.length, end: chart.record.length }).ticks(6) {
        let column = column(chart, tick);
        line[column] = '┬';
        labels = format!("{labels:column$}{}", time(tick));
    }
    write!(f, "{:LABEL$}{}\n{:LABEL$}{labels}", "", String::from_iter(line), "")
}

fn column(chart: &Chart<'_>, time: std::time::Duration) -> usize {
    (chart.share(time) * COLUMNS as f64).round() as usize
}
