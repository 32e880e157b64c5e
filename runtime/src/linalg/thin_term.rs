//! The matrix `U * C * V.t` for a narrow U and V, with bounds on the rounding of its products.

use marlin_compiler::facts::Element;
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::Form;
use crate::base::{Context, Result, parallel};
use crate::kernels::{product, structure};
use crate::matrix::Dense;
use crate::simd::vectorized;

#[derive(Debug)]
pub struct ThinTerm {
    sides: [Side; 2],
    scale: f64,
    /// C is this times the scale, or without it the scale alone.
    core: Option<Dense>,
}

#[derive(Clone, Debug)]
pub struct Side {
    pub matrix: Dense,
    /// A weight for each column, such that no entry of C exceeds the product of its two.
    weights: Array1<f64>,
    /// Of the rows, with those weights. The product of two bounds an entry of the whole.
    pub norms: Array1<f64>,
}

impl ThinTerm {
    pub fn new([u, v]: [Dense; 2], scale: f64, core: Option<Dense>) -> Result<ThinTerm> {
        let is_same = are_same(&u, &v);
        let u = u.converted(Element::F64)?;
        let (v, core) = (
            if is_same { u.clone() } else { v.converted(Element::F64)? },
            core.map(|core| core.converted(Element::F64)).transpose()?,
        );
        if is_same && core.is_none() {
            let side = Side::new(u, Array1::from_elem(v.cols(), scale.abs().sqrt()));
            return Ok(ThinTerm { sides: [side.clone(), side], scale, core });
        }
        // A column may be large on one side and small on the other, which must not loosen the bounds.
        let left = norms(u.view::<f64>().t(), None).mapv(|norm| if norm > 0.0 { norm } else { 1.0 });
        let right = if is_same {
            left.clone()
        } else {
            norms(v.view::<f64>().t(), None).mapv(|norm| if norm > 0.0 { norm } else { 1.0 })
        };
        let most = match &core {
            None => [&left * &right, &left * &right],
            Some(core) => {
                let sizes = Array2::from_shape_fn((u.cols(), v.cols()), |(row, col)| {
                    left[row] * core.get(row, col).abs() * right[col]
                });
                [1, 0].map(|axis| sizes.fold_axis(Axis(axis), 0.0, |most: &f64, size| most.max(*size)))
            }
        };
        let [own, other] = most.map(|most| most.mapv(|most| (scale.abs() * most).sqrt()));
        let (own, other) = (Side::new(u, own / left), other / right);
        let other = if is_same && own.weights == other { own.clone() } else { Side::new(v, other) };
        Ok(ThinTerm { sides: [own, other], scale, core })
    }

    /// U and V, or for the transpose V and U.
    pub fn sides(&self, form: Form) -> [&Side; 2] {
        if form == Form::Plain { [0, 1] } else { [1, 0] }.map(|side| &self.sides[side])
    }

    pub fn has_equal_sides(&self) -> bool {
        are_same(&self.sides[0].matrix, &self.sides[1].matrix)
    }

    pub fn is_semidefinite(&self) -> bool {
        self.has_equal_sides() && self.core.is_none() && self.scale > 0.0
    }

    pub fn is_finite(&self) -> bool {
        let mut matrices = self.sides.iter().map(|side| &side.matrix).chain(&self.core);
        matrices.all(|matrix| structure::is_finite(matrix.view::<f64>()))
    }

    /// C, or its transpose, times a matrix that nothing else holds.
    pub fn weighted(&self, context: &Context, matrix: Dense, form: Form) -> Result<Dense> {
        let mut matrix = match &self.core {
            Some(core) if form == Form::Plain => product::product(context, core, &matrix, 1.0)?,
            Some(core) => product::product(context, &core.clone().transposed(), &matrix, 1.0)?,
            None => matrix,
        };
        product::scale(matrix.view_mut::<f64>(), self.scale);
        Ok(matrix)
    }

    /// What the left side's columns are combined by, in the product with `x`.
    pub fn coefficients(&self, context: &Context, x: &Dense, form: Form) -> Result<Dense> {
        self.weighted(
            context,
            product::product(context, &self.sides(form)[1].matrix.clone().transposed(), x, 1.0)?,
            form,
        )
    }

    /// Times a row's norm, this is the size of the terms in that row of the product with `x`. They add up as a random walk does.
    pub fn spread(&self, x: ArrayView1<f64>, coefficients: ArrayView1<f64>, form: Form) -> f64 {
        let [left, right] = self.sides(form);
        let shares =
            coefficients.iter().zip(&left.weights).filter(|pair| *pair.1 > 0.0).map(|(own, weight)| own / weight);
        length(x.iter().zip(&right.norms).map(|(x, norm)| x * norm)) + length(shares)
    }

    pub fn built(&self, context: &Context) -> Result<Dense> {
        let [left, right] = self.sides(Form::Plain);
        let rest = self.weighted(context, right.matrix.clone().transposed().copied()?, Form::Plain)?;
        product::product(context, &left.matrix, &rest, 1.0)
    }
}

impl Side {
    fn new(matrix: Dense, weights: Array1<f64>) -> Side {
        Side { norms: norms(matrix.view(), weights.as_slice()), matrix, weights }
    }
}

fn are_same(a: &Dense, b: &Dense) -> bool {
    (a.address(), a.strides(), a.shape()) == (b.address(), b.strides(), b.shape())
}

/// Of the rows, with the columns weighted. They are 0 or inf where the squares leave their range.
fn norms(matrix: ArrayView2<f64>, weights: Option<&[f64]>) -> Array1<f64> {
    let (mut squares, ones) =
        (vec![0.0; matrix.nrows()], vec![1.0; if weights.is_some() { 0 } else { matrix.ncols() }]);
    let (weights, rows) = (weights.unwrap_or(&ones), (8 * parallel::rows_per_task(matrix.ncols())).max(256));
    parallel::for_each_piece(&mut squares, rows, |first, squares| {
        let band = matrix.slice(ndarray::s![first..first + squares.len(), ..]);
        if band.strides()[0] == 1 {
            for (column, weight) in band.columns().into_iter().zip(weights) {
                let column = column.to_slice().unwrap_or_default();
                vectorized!(squares.iter_mut().zip(column).for_each(|(sum, entry)| *sum += (entry * weight).powi(2)));
            }
            return;
        }
        let mut weighted = vec![0.0; weights.len()];
        for (sum, row) in squares.iter_mut().zip(band.rows()) {
            ndarray::Zip::from(&mut weighted)
                .and(row)
                .and(weights)
                .for_each(|own, entry, weight| *own = entry * weight);
            *sum = ndarray::aview1(&weighted).dot(&ndarray::aview1(&weighted));
        }
    });
    squares.into_iter().map(f64::sqrt).collect()
}

fn length(numbers: impl Iterator<Item = f64>) -> f64 {
    numbers.map(|number| number * number).sum::<f64>().sqrt()
}
