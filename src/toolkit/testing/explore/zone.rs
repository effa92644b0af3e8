//! A convex set of waits.
//!
//! A point gives the time at which each wait ends, in milliseconds and up to a constant. Its entry 0
//! is the start of the run, and is always zero. A deadline or a race bounds the difference of two
//! such times, so a zone is a table of those bounds. Model checkers for timed automata call it a
//! difference bound matrix.

use std::collections::BTreeSet;

pub(super) type Point = Vec<i128>;

#[derive(Debug, Clone)]
pub(super) struct Zone {
    /// `most[a][b]` is the highest `point[a] - point[b]` in the zone.
    most: Vec<Vec<i128>>,
    /// For each wait, the entry of a point from which it is measured.
    origins: Vec<usize>,
}

/// The bound `point[late] - point[early] <= most`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cut {
    pub(super) late: usize,
    pub(super) early: usize,
    pub(super) most: i128,
}

impl Cut {
    /// Keeps the points that this one leaves out.
    pub(super) fn opposite(self) -> Self {
        Self { late: self.early, early: self.late, most: -self.most - 1 }
    }

    pub(super) fn is_parallel_to(self, other: Self) -> bool {
        [(self.late, self.early), (self.early, self.late)].contains(&(other.late, other.early))
    }
}

impl Zone {
    /// The one point at which nothing has been drawn.
    pub(super) fn new() -> Self {
        Self { most: vec![vec![0]], origins: Vec::new() }
    }

    pub(super) fn waits(&self) -> usize {
        self.origins.len()
    }

    /// Adds a wait from `low` to `high` long, which begins with entry `origin`.
    pub(super) fn with_wait(mut self, origin: usize, low: i128, high: i128) -> Self {
        for row in &mut self.most {
            row.push(row[origin] - low);
        }
        let mut row = Vec::from_iter(self.most[origin].iter().map(|most| most + high));
        row[self.most.len()] = 0;
        self.most.push(row);
        self.origins.push(origin);
        self
    }

    /// The part that is within `cut`, which must leave a point.
    pub(super) fn within(&self, Cut { late, early, most }: Cut) -> Self {
        let mut part = self.clone();
        for (a, row) in part.most.iter_mut().enumerate() {
            for (b, bound) in row.iter_mut().enumerate() {
                *bound = (self.most[a][late] + most + self.most[early][b]).min(*bound);
            }
        }
        part
    }

    /// The points that are within `cut` and touch it.
    pub(super) fn face(&self, cut: Cut) -> Self {
        self.within(cut).within(Cut { most: cut.most - 1, ..cut }.opposite())
    }

    /// Cuts through the middle of its least width that is not zero. `None` if it is one point.
    pub(super) fn halve_thinnest(&self) -> Option<Cut> {
        let pairs = (1..self.most.len()).flat_map(|late| (0..late).map(move |early| (late, early)));
        let widths = pairs.map(|(a, b)| (self.most[a][b] + self.most[b][a], a, b));
        let (_, late, early) = widths.filter(|&(width, ..)| width > 0).min()?;
        self.halve(late, early)
    }

    /// Cuts through the middle of `point[late] - point[early]`. `None` if that has one value.
    pub(super) fn halve(&self, late: usize, early: usize) -> Option<Cut> {
        let width = self.most[late][early] + self.most[early][late];
        (width > 0).then(|| Cut { late, early, most: width / 2 - self.most[early][late] })
    }

    pub(super) fn contains(&self, point: &[i128]) -> bool {
        let row_holds =
            |(row, a): (&Vec<_>, &i128)| row.iter().zip(point).all(|(m, b)| a - b <= *m);
        self.most.iter().zip(point).all(row_holds)
    }

    /// The sum of its widths in all directions.
    pub(super) fn size(&self) -> i128 {
        self.most.iter().flatten().sum()
    }

    /// The length of each wait at `point`.
    pub(super) fn lengths(&self, point: &[i128]) -> Vec<u128> {
        let length = |(end, &origin): (&i128, &usize)| (end - point[origin]).unsigned_abs();
        point[1..].iter().zip(&self.origins).map(length).collect()
    }

    /// The lowest and highest value of entry `free`, given those others that `point` has.
    pub(super) fn room(&self, free: usize, point: &[impl Copy + Into<Option<i128>>]) -> [i128; 2] {
        let (mut low, mut high) = (i128::MIN, i128::MAX);
        for (entry, &time) in point.iter().enumerate() {
            let Some(time) = time.into().filter(|_| entry != free) else { continue };
            low = low.max(time - self.most[entry][free]);
            high = high.min(time + self.most[free][entry]);
        }
        [low, high]
    }

    /// A corner is reached by pushing the entries, in some order, as far as those before allow.
    pub(super) fn corners(&self) -> Vec<Point> {
        let mut start = vec![None; self.most.len()];
        start[0] = Some(0);
        let mut partial = BTreeSet::from([start]);
        for _ in 0..self.waits() {
            let mut further = BTreeSet::new();
            for point in &partial {
                for free in (0..point.len()).filter(|&entry| point[entry].is_none()) {
                    for time in self.room(free, point) {
                        let mut point = point.clone();
                        point[free] = Some(time);
                        further.insert(point);
                    }
                }
            }
            partial = further;
        }
        partial.into_iter().map(|point| point.into_iter().flatten().collect()).collect()
    }
}

/// As many points as `corners`, with the same sum, all next to their mean and inside their zone.
pub(super) fn middles(corners: &[Point]) -> Vec<Point> {
    let count = corners.len() as i128;
    let sum = |entry: usize| corners.iter().map(|corner| corner[entry]).sum::<i128>();
    let sums = Vec::from_iter((0..corners[0].len()).map(sum));
    (0..count)
        .map(|shift| sums.iter().map(|sum| (sum + shift).div_euclid(count)).collect())
        .collect()
}
