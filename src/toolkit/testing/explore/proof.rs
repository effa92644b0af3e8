//! Shows that a few runs speak for every value of the random waits.
//!
//! Extremes alone do not: under `within`, the longest run has a wait that only just fits. But while
//! the order of events stays the same, each time is a sum of waits and constants. So if all corners
//! of a convex [`Zone`] have one order, all its points have, and each time and each gap is longest
//! at a corner. A zone whose corners differ is cut in two where the order changes.
//!
//! Any cut is sound, because both parts are examined. A good one only ends the search sooner.
//!
//! A timer for a share of the time left is rounded to milliseconds, so its time is a staircase.
//! That bends on every line through a zone, and only cuts along its steps ever come to an end.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use super::{
    draws::{Draws, Runner},
    trace::Trace,
    zone::{Cut, Point, Zone, middles},
};
use crate::base::NANOS_PER_MILLI;

/// The corners of a zone double with each wait.
pub(super) const MOST_WAITS: usize = 8;

/// After this many parallel cuts in a row, the bends are taken for a staircase.
const STAIRS: usize = 3;

/// Runs the corners of zones that together hold every value. `None` if it gave up.
pub(super) async fn cover<R: Runner>(draws: &mut Draws<'_, R>) -> Option<()> {
    // Each zone comes with the latest cuts that led to it, as far as they are parallel.
    let mut zones = vec![(Zone::new(), Vec::<Cut>::new())];
    while let Some((zone, mut parallel)) = zones.pop() {
        draws.spend(1)?;
        let corners = zone.corners();
        let mut probe = Probe { draws: &mut *draws, zone: &zone };
        let traces = probe.all(&corners).await?;
        if !probe.is_uniform(&corners, &traces).await? {
            if !probe.all_have_one_order(&traces) {
                parallel.clear();
            }
            // To search for each step would cost more than to run them all.
            let stair = parallel.get(STAIRS - 1).and_then(|cut| zone.halve(cut.late, cut.early));
            let cut = match stair {
                Some(cut) => cut,
                None => probe.find_cut(&corners, &traces).await?,
            };
            parallel.retain(|other| other.is_parallel_to(cut));
            parallel.push(cut);
            zones.extend([cut.opposite(), cut].map(|cut| (zone.within(cut), parallel.clone())));
        } else if traces[0].draws.len() > zone.waits() {
            zones.push((with_next_wait(zone, &corners, &traces)?, Vec::new()));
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

    fn all_have_one_order(&self, traces: &[Arc<Trace>]) -> bool {
        traces.iter().all(|trace| self.have_one_order(trace, &traces[0]))
    }

    /// The order may hide a change, such as which of two limits cut an attempt. The times are then
    /// no longer linear, so their mean over the corners is not what they are in the middle.
    async fn is_uniform(&mut self, corners: &[Point], traces: &[Arc<Trace>]) -> Option<bool> {
        if !self.all_have_one_order(traces) {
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
        for (has_one_order, line, length) in lines {
            let change = if has_one_order { Change::Slope } else { Change::Order };
            if !self.shows(change, &line, length).await? {
                continue;
            }
            let (mut straight, mut bent) = (0, length);
            while bent - straight > 1 {
                let middle = straight.midpoint(bent);
                *if self.shows(change, &line, middle).await? { &mut bent } else { &mut straight } =
                    middle;
            }
            return self.cut_after(change, Line { from: line.at(straight), ..line }).await;
        }
        // A line of one step shows no bend, so the change hides where the zone is thin.
        self.zone.halve_thinnest()
    }

    /// Whether the run `length` along `line` is not what its start leads one to expect.
    async fn shows(&mut self, change: Change, line: &Line, length: i128) -> Option<bool> {
        if change == Change::Order {
            let ends = self.all(&[line.at(0), line.at(length)]).await?;
            return Some(!self.all_have_one_order(&ends));
        }
        let runs = self.all(&[line.at(0), line.at(1), line.at(length)]).await?;
        Some(!self.cancel_out(&[(length - 1, &runs[0]), (-length, &runs[1]), (1, &runs[2])]))
    }

    /// The first step of `line` crosses several bounds. The one that matters changes the run all
    /// over its face, and so in the middle too.
    async fn cut_after(&mut self, change: Change, line: Line) -> Option<Cut> {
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
            let across = Line { from: across.at(-back), ..across };
            if self.shows(change, &across, back + 1).await?
                && (change == Change::Order || self.bends_alike_beside(&across, *cut).await?)
            {
                return Some(*cut);
            }
        }
        cuts.first().map(|&(cut, _)| cut)
    }

    /// Whether a line next to `across` bends just as it does on the face of `cut`. On a face that
    /// crosses the steps of a staircase it does not. True if there is no telling.
    async fn bends_alike_beside(&mut self, across: &Line, cut: Cut) -> Option<bool> {
        let here = [0, 1, 2].map(|distance| across.at(distance));
        // The two entries of the cut move against all others, and entry 0 stays zero.
        let moves = |entry| i128::from(entry == cut.late || entry == cut.early);
        let beside = |by: i128| {
            let shift = |(entry, time): (usize, &i128)| time + by * (moves(entry) - moves(0));
            here.each_ref().map(|point| Point::from_iter(point.iter().enumerate().map(shift)))
        };
        let mut both = [1, -1].into_iter().map(|by| [here.clone(), beside(by)].concat());
        let Some(points) = both.find(|points| points.iter().all(|it| self.zone.contains(it)))
        else {
            return Some(true);
        };
        let runs = self.all(&points).await?;
        let weighted = [1, -2, 1, -1, 2, -1].into_iter().zip(runs.iter().map(|it| &**it));
        Some(!self.all_have_one_order(&runs) || self.cancel_out(&Vec::from_iter(weighted)))
    }
}

/// What a search along a line looks for.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// Other events, whatever their times.
    Order,
    /// Other events, or times that are not on a straight line.
    Slope,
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
