//! Whether a matrix is symmetric but for rounding: as a whole, and at each pair of entries beside the sizes of its own two
//! rows, so that a large entry elsewhere hides nothing. All of it works on strips of rows, for a matrix in blocks too.

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use ndarray::ArrayView2;

use super::epsilon;
use super::scaling::{largest, largest_by_rows, reciprocal_power};
use crate::base::Result;
use crate::matrix::{Dense, Matrix};

/// One pair may be this much further apart than the whole.
const PAIR_LEEWAY: f64 = 16.0;
/// A gap within this many roundings of a larger row's size may come from cancellation.
const CANCELLATION: f64 = 64.0;

/// What a first pass over some pairs has found.
#[derive(Clone, Copy)]
pub struct Asymmetry {
    /// The sums are in this unit.
    unit: f64,
    /// Of `A - A.t`, and of `A`.
    gap_squares: f64,
    squares: f64,
    widest_gap: f64,
    least_diagonal: f64,
}

pub(super) fn refusal() -> Fault {
    fault!("the matrix is not symmetric").help("its symmetric part is `(A + A.t) / 2`")
}

fn pair_tolerance(element: Element) -> f64 {
    PAIR_LEEWAY * epsilon(element).sqrt()
}

impl Asymmetry {
    /// For entries of at most this magnitude.
    pub fn up_to(most: f64) -> Asymmetry {
        let unit = if most == 0.0 { f64::MIN_POSITIVE } else { 1.0 / reciprocal_power(most) };
        Asymmetry::from_numbers([unit, 0.0, 0.0, 0.0, f64::INFINITY])
    }

    pub fn from_numbers([unit, gap_squares, squares, widest_gap, least_diagonal]: [f64; 5]) -> Asymmetry {
        Asymmetry { unit, gap_squares, squares, widest_gap, least_diagonal }
    }

    pub fn numbers(self) -> [f64; 5] {
        [self.unit, self.gap_squares, self.squares, self.widest_gap, self.least_diagonal]
    }

    pub fn add_diagonal(&mut self, entry: f64) {
        self.squares += (entry / self.unit).powi(2);
        self.least_diagonal = self.least_diagonal.min(entry.abs());
    }

    /// Gives the pair's mean.
    #[inline]
    pub fn add_pair(&mut self, a: f64, b: f64) -> f64 {
        let scale = self.unit.recip();
        self.squares += (scale * a).powi(2) + (scale * b).powi(2);
        if a == b {
            return a;
        }
        self.gap_squares += 2.0 * (scale * a - scale * b).powi(2);
        self.widest_gap = self.widest_gap.max((a - b).abs());
        a / 2.0 + b / 2.0
    }

    pub fn merged(self, other: Asymmetry) -> Asymmetry {
        let unit = self.unit.max(other.unit);
        let [own, more] = [self, other].map(|part| (part.unit / unit).powi(2));
        Asymmetry {
            unit,
            gap_squares: own * self.gap_squares + more * other.gap_squares,
            squares: own * self.squares + more * other.squares,
            widest_gap: self.widest_gap.max(other.widest_gap),
            least_diagonal: self.least_diagonal.min(other.least_diagonal),
        }
    }

    /// Refuses a matrix that is not symmetric as a whole. Otherwise says whether its pairs need a closer look.
    pub fn is_in_doubt(self, element: Element) -> Result<bool> {
        if self.gap_squares > epsilon(element) * self.squares {
            return Err(refusal());
        }
        Ok(self.widest_gap > pair_tolerance(element) * self.least_diagonal)
    }
}

/// The size that each row has in its own right: about its diagonal entry if the matrix is positive definite. An entry
/// counts less as its column has larger ones. `scales` are those of [`largest_by_rows`], for all rows.
pub fn own_sizes(strip: ArrayView2<f64>, first: usize, scales: &[f64]) -> Vec<f64> {
    let size = |(row, entries): (usize, ndarray::ArrayView1<f64>)| {
        let shares =
            entries.iter().zip(scales).map(|(entry, scale)| entry.abs() * (entry.abs() * scale / 2.0).min(1.0));
        shares.fold(entries[first + row].abs(), f64::max)
    };
    strip.rows().into_iter().enumerate().map(size).collect()
}

/// Among the rows that have a gap too wide for their sizes: the widest such gap, and the widest that is plainly rounding.
pub fn gaps(
    strip: ArrayView2<f64>,
    mirrored: ArrayView2<f64>,
    first: usize,
    sizes: &[f64],
    element: Element,
) -> [f64; 2] {
    let (roots, tolerance) = (sizes.iter().map(|size| size.sqrt()).collect::<Vec<_>>(), pair_tolerance(element));
    let mut found = [0.0f64; 2];
    for (row, (entries, others)) in (first..).zip(strip.rows().into_iter().zip(mirrored.rows())) {
        let (mut excessive, mut rounding) = (0.0f64, 0.0f64);
        for (col, (a, b)) in entries.iter().zip(others).enumerate() {
            let gap = (a - b).abs();
            let allowed = tolerance * (roots[row] * roots[col]).max(a.abs());
            if gap <= allowed.max(CANCELLATION * epsilon(element) * sizes[row].max(sizes[col])) {
                rounding = rounding.max(gap);
            } else {
                excessive = excessive.max(gap);
            }
        }
        if excessive > 0.0 {
            found = [found[0].max(excessive), found[1].max(rounding)];
        }
    }
    found
}

/// Given the greatest [`gaps`] of all strips. Rows that cancellation has left with nothing but rounding are far from
/// symmetric among themselves. They are known by having as much rounding where they meet the larger rows.
pub fn check_gaps([excessive, rounding]: [f64; 2]) -> Result<()> {
    if excessive > CANCELLATION * rounding { Err(refusal()) } else { Ok(()) }
}

/// Evens out asymmetry that is only rounding in an f64 copy of `original`, and refuses any more.
pub fn symmetrize(copy: &mut Dense, original: &Matrix) -> Result<()> {
    let mut found = Asymmetry::up_to(largest(copy.as_slice()));
    let mut matrix = copy.view_mut::<f64>();
    for row in 0..matrix.nrows() {
        found.add_diagonal(matrix[[row, row]]);
        for col in 0..row {
            let (lower, upper) = (matrix[[row, col]], matrix[[col, row]]);
            let mean = found.add_pair(lower, upper);
            if lower != upper {
                (matrix[[row, col]], matrix[[col, row]]) = (mean, mean);
            }
        }
    }
    if !found.is_in_doubt(original.element())? {
        return Ok(());
    }
    let whole = original.to_f64()?;
    let sizes = own_sizes(whole.view(), 0, &largest_by_rows(&whole.clone().into())?.0);
    check_gaps(gaps(whole.view(), whole.view().t(), 0, &sizes, original.element()))
}
