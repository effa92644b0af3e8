//! Shows that a few runs speak for every value of the random waits.
//!
//! Extremes alone do not: under `within`, the longest run has a wait that only just fits. But while
//! the order of events stays the same, each time is a sum of waits and constants. So if all corners
//! of a convex [`Zone`] have one order, all its points have, and each time and each gap is longest
//! at a corner. A zone whose corners differ is cut in two where the order changes.
//!
//! Any cut is sound, because both parts are examined. A good one only ends the search sooner.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use super::{
    draws::{Draws, Runner},
    trace::Trace,
    zone::{Cut, Point, Zone, middles},
};
use crate::base::NANOS_PER_MILLI;

/// The corners of a zone double with each wait.
pub(super) const MOST_WAITS: usize = 8;

/// Runs the corners of zones that together hold every value. `None` if it gave up.
pub(super) async fn cover<R: Runner>(draws: &mut Draws<'_, R>) -> Option<()> {
    let mut zones = vec![Zone::new()];
    while let Some(zone) = zones.pop() {
        draws.spend(1)?;
        let corners = zone.corners();
        let mut probe = Probe { draws: &mut *draws, zone: &zone };
        let traces = probe.all(&corners).await?;
        if !probe.is_uniform(&corners, &traces).await? {
            let cut = probe.find_cut(&corners, &traces).await?;
            zones.extend([zone.within(cut.opposite()), zone.within(cut)]);
        } else if traces[0].draws.len() > zone.waits() {
            zones.push(with_next_wait(zone, &corners, &traces)?);
        }
    }
    Some(())
}

/// Adds the wait that all `corners` draw next.
fn with_next_wait(zone: Zone, corners: &[Point], traces: &[Arc<Trace>]) -> Option<Zone> {
    let waits = zone.waits();
    let options = || traces.iter().map(|trace| trace.draws[waits].options);
    if waits == MOST_WAITS || options().any(|it| !it.are_millis) {
        return None;
    }
    let drawn_at = |trace: &Trace| trace.decided_by(waits).1.last().map_or(0, nanos);
    let moves_with = |&entry: &usize| {
        let lag = |at: usize| drawn_at(&traces[at]) - corners[at][entry] * NANOS_PER_MILLI as i128;
        (1..corners.len()).all(|at| lag(at) == lag(0))
    };
    let origin = (0..=waits).rfind(moves_with).unwrap_or(waits);
    let (low, high) = (options().map(|it| it.low).min()?, options().map(|it| it.high).max()?);
    Some(zone.with_wait(origin, low.try_into().ok()?, high.try_into().ok()?))
}

/// Looks at the points of one zone, as far as its waits decide a run.
struct Probe<'a, 'r, R> {
    draws: &'a mut Draws<'r, R>,
    zone: &'a Zone,
}

impl<R: Runner> Probe<'_, '_, R> {
    async fn at(&mut self, point: &[i128]) -> Option<Arc<Trace>> {
        self.draws.at(self.zone.lengths(point)).await
    }

    async fn all(&mut self, points: &[Point]) -> Option<Vec<Arc<Trace>>> {
        let mut traces = Vec::new();
        for point in points {
            traces.push(self.at(point).await?);
        }
        Some(traces)
    }

    /// Whether the runs have the same events, at times whose weighted sums are all zero.
    fn cancel_out(&self, runs: &[(i128, &Trace)]) -> bool {
        let waits = self.zone.waits();
        let runs = Vec::from_iter(runs.iter().map(|(weight, run)| (weight, run.decided_by(waits))));
        let (_, (events, _)) = runs[0];
        let sum = |event: usize| {
            let term = |(weight, (_, times)): &(&i128, (_, &[_]))| {
                weight.checked_mul(nanos(&times[event]))
            };
            runs.iter().try_fold(0i128, |sum, run| sum.checked_add(term(run)?))
        };
        runs.iter().all(|(_, (other, _))| *other == events)
            && (0..events.len()).all(|event| sum(event) == Some(0))
    }

    fn have_one_order(&self, one: &Trace, other: &Trace) -> bool {
        one.decided_by(self.zone.waits()).0 == other.decided_by(self.zone.waits()).0
    }

    /// The order may hide a change, such as which of two limits cut an attempt. The times are then
    /// no longer linear, so their mean over the corners is not what they are in the middle.
    async fn is_uniform(&mut self, corners: &[Point], traces: &[Arc<Trace>]) -> Option<bool> {
        if !traces.iter().all(|trace| self.have_one_order(trace, &traces[0])) {
            return Some(false);
        }
        let middles = self.all(&middles(corners)).await?;
        let weighted =
            traces.iter().map(|it| (1, &**it)).chain(middles.iter().map(|it| (-1, &**it)));
        Some(self.cancel_out(&Vec::from_iter(weighted)))
    }

    /// Finds a line along which the run changes, and the bound that it crosses there.
    async fn find_cut(&mut self, corners: &[Point], traces: &[Arc<Trace>]) -> Option<Cut> {
        let mut lines = Vec::new();
        for from in 0..corners.len() {
            for to in 0..corners.len() {
                if let Some((line, length)) = Line::between(&corners[from], &corners[to]) {
                    lines.push((self.have_one_order(&traces[from], &traces[to]), line, length));
                }
            }
        }
        lines.sort_by_key(|&(has_one_order, ..)| has_one_order);
        // A fold from corner to corner crosses no edge, so lines through the middle come next.
        let middle = middles(corners).swap_remove(0);
        for entry in 1..middle.len() {
            let [from, to] = self.zone.room(entry, &middle).map(|time| {
                let mut end = middle.clone();
                end[entry] = time;
                end
            });
            let chords = [Line::between(&from, &to), Line::between(&from, &middle)];
            lines.extend(chords.into_iter().flatten().map(|(line, length)| (true, line, length)));
        }
        for (_, line, length) in lines {
            if self.is_straight(&line, length).await? {
                continue;
            }
            let (mut straight, mut bent) = (0, length);
            while bent - straight > 1 {
                let middle = straight.midpoint(bent);
                *if self.is_straight(&line, middle).await? { &mut straight } else { &mut bent } =
                    middle;
            }
            return self.cut_after(Line { from: line.at(straight), ..line }).await;
        }
        // A line of one step shows no bend, so the change hides where the zone is thin.
        self.zone.halve_thinnest()
    }

    /// Whether the run `length` along `line` is what its first step leads one to expect.
    async fn is_straight(&mut self, line: &Line, length: i128) -> Option<bool> {
        let runs = self.all(&[line.at(0), line.at(1), line.at(length)]).await?;
        Some(self.cancel_out(&[(length - 1, &runs[0]), (-length, &runs[1]), (1, &runs[2])]))
    }

    /// The first step of `line` crosses several bounds. The one that matters changes the run all
    /// over its face, and so in the middle too.
    async fn cut_after(&mut self, line: Line) -> Option<Cut> {
        let Line { from, step } = &line;
        let entries = |wanted| (0..step.len()).filter(move |&at| step[at] == wanted);
        let mut cuts = Vec::new();
        for late in entries(1) {
            let cut = |early| Cut { late, early, most: from[late] - from[early] };
            cuts.extend(entries(0).map(cut).map(|cut| (cut, self.zone.face(cut))));
        }
        cuts.sort_by_key(|(_, face)| Reverse(face.size()));
        for (cut, face) in &cuts {
            let across = Line { from: middles(&face.corners()).swap_remove(0), step: step.clone() };
            if !self.zone.contains(&across.at(1)) {
                continue;
            }
            let back = i128::from(self.zone.contains(&across.at(-1)));
            if !self.is_straight(&Line { from: across.at(-back), ..across }, back + 1).await? {
                return Some(*cut);
            }
        }
        cuts.first().map(|&(cut, _)| cut)
    }
}

/// The points from `from` on, as some of its entries grow together.
struct Line {
    from: Point,
    /// For each entry, 0 or 1.
    step: Point,
}

impl Line {
    /// The line from one point to another, if there is one, and its length. Each edge is on one.
    fn between(from: &[i128], to: &[i128]) -> Option<(Self, i128)> {
        let gaps = || to.iter().zip(from).map(|(to, from)| to - from);
        let length = gaps().max().filter(|&most| most > 0)?;
        gaps().all(|gap| gap == 0 || gap == length).then(|| {
            (Self { from: from.to_vec(), step: gaps().map(|gap| gap / length).collect() }, length)
        })
    }

    fn at(&self, distance: i128) -> Point {
        self.from.iter().zip(&self.step).map(|(from, step)| from + step * distance).collect()
    }
}

fn nanos(time: &Duration) -> i128 {
    time.as_nanos() as i128
}
