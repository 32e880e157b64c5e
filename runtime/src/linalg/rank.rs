//! Which columns of a least-squares problem are independent, and how the others follow from them.

use marlin_algebra::dense::{self as algebra, Triangle, solve_triangular};
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::{norm, times};
use crate::base::Context;

/// The most columns of a combination that is fitted again, at the cost of a QR for each such combination.
const MOST_REFITTED: usize = 64;

/// How far the columns, each of about unit length, may be from what was meant.
pub enum Noise {
    /// One share of the first pivot for all.
    Common(f64),
    /// The norm of each column's error.
    EachColumn(Vec<f64>),
}

/// A problem after pivoted QR, without the rows that are only noise.
pub struct Independent {
    /// A row for each independent column. Those come first.
    pub r: Array2<f64>,
    /// The right sides, rotated alike.
    pub sides: Array2<f64>,
    /// The column of the problem that each of `r` is.
    pub order: Vec<usize>,
    /// Of each column of the problem.
    noise: Vec<f64>,
}

impl Independent {
    pub fn of(context: &Context, matrix: ArrayView2<f64>, sides: ArrayView2<f64>, noise: Noise) -> Independent {
        let (cols, height) = (matrix.ncols(), matrix.nrows().min(matrix.ncols()));
        let (noise, spreads) = match noise {
            Noise::Common(share) => {
                (vec![share * matrix.columns().into_iter().map(norm).fold(0.0, f64::max); cols], false)
            }
            Noise::EachColumn(norms) => (norms, true),
        };
        let (q, r, order) = algebra::pivoted_qr(matrix);
        let mut found = Independent { r, sides: times(context, q.t(), sides), order, noise };
        let (mut rank, mut is_fresh) = (0, true);
        while rank < height {
            if found.stands_out(rank, spreads) {
                (rank, is_fresh) = (rank + 1, false);
            } else if is_fresh {
                break;
            } else {
                found.pivot_again(context, rank);
                is_fresh = true;
            }
        }
        found.r.slice_collapse(s![..rank, ..]);
        found.sides.slice_collapse(s![..rank, ..]);
        found
    }

    /// Whether more than noise is left of a column beside the earlier ones. If noise `spreads`, theirs counts too.
    fn stands_out(&self, col: usize, spreads: bool) -> bool {
        let (pivot, own) = (self.r[[col, col]].abs(), self.noise[self.order[col]]);
        if !spreads || pivot > 1e3 * own {
            return pivot > own;
        }
        let mut weights = self.r.slice(s![..col, col..=col]).to_owned();
        solve_triangular(self.r.slice(s![..col, ..col]), Triangle::Upper, weights.view_mut(), 1);
        weights.iter_mut().zip(&self.order).for_each(|(weight, &earlier)| *weight *= self.noise[earlier]);
        pivot > own.hypot(norm(&weights))
    }

    /// Pivots are chosen by running lengths that lose half their digits, so a dependent column can come before a real one.
    fn pivot_again(&mut self, context: &Context, first: usize) {
        let (q, rest, order) = algebra::pivoted_qr(self.r.slice(s![first.., first..]));
        let above = self.r.slice(s![..first, first..]).select(Axis(1), &order);
        self.r.slice_mut(s![..first, first..]).assign(&above);
        self.r.slice_mut(s![first.., first..]).assign(&rest);
        let rotated = times(context, q.t(), self.sides.slice(s![first.., ..]));
        self.sides.slice_mut(s![first.., ..]).assign(&rotated);
        let later: Vec<usize> = order.iter().map(|col| self.order[first + col]).collect();
        self.order[first..].copy_from_slice(&later);
    }

    pub fn leading(&self) -> ArrayView2<'_, f64> {
        self.r.slice(s![.., ..self.r.nrows()])
    }

    /// Each column as a combination of the independent ones.
    pub fn combinations(&self) -> Array2<f64> {
        let rank = self.r.nrows();
        let mut weights = self.r.as_standard_layout().into_owned();
        weights.slice_mut(s![.., ..rank]).assign(&Array2::eye(rank));
        solve_triangular(self.leading(), Triangle::Upper, weights.view_mut(), 1);
        let sensitivities: Vec<f64> = weights.slice(s![.., ..rank]).rows().into_iter().map(norm).collect();
        let lengths: Vec<f64> = self.r.columns().into_iter().map(norm).collect();
        weights.slice_mut(s![.., ..rank]).assign(&Array2::eye(rank));
        for (col, mut weights) in weights.columns_mut().into_iter().enumerate().skip(rank) {
            // Weights that noise explains become 0: where units differ much, they would tie unrelated columns together.
            let noise = self.noise[self.order[col]];
            let share = |row: usize| weights[row].abs() * lengths[row];
            let is_noise = |row: usize| {
                weights[row].abs() <= noise * sensitivities[row]
                    && share(row) <= (1e-6 * lengths[col]).max(30.0 * noise)
            };
            let (cleared, kept): (Vec<usize>, Vec<usize>) = (0..rank).partition(|&row| is_noise(row));
            let (faint, felt): (Vec<usize>, Vec<usize>) = cleared.into_iter().partition(|&row| share(row) <= noise);
            let refitted = (!felt.is_empty() && (1..=MOST_REFITTED).contains(&kept.len()))
                .then(|| self.fitted(&kept, self.r.column(col), noise))
                .flatten();
            match refitted {
                Some(refitted) => {
                    weights.fill(0.0);
                    kept.iter().zip(refitted).for_each(|(&row, weight)| weights[row] = weight);
                }
                None => faint.into_iter().for_each(|row| weights[row] = 0.0),
            }
        }
        weights
    }

    /// The weights with which some independent columns make another, if they do so within its noise.
    fn fitted(&self, columns: &[usize], target: ArrayView1<f64>, noise: f64) -> Option<Array1<f64>> {
        let (mut both, count) = (self.r.select(Axis(1), columns), columns.len());
        both.push_column(target).ok()?;
        let r = algebra::triangular_factor(both.view());
        let mut weights = r.slice(s![..count, count..]).to_owned();
        solve_triangular(r.slice(s![..count, ..count]), Triangle::Upper, weights.view_mut(), 1);
        (r[[count, count]].abs() <= noise * (1.0 + norm(&weights))).then(|| weights.column(0).to_owned())
    }
}
