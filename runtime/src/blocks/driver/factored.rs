//! The factorizations of square matrices in blocks, and solves with them. They refuse what the one-block versions do.

use std::ops::Range;

use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::layout::{DRIVER, Grid};
use marlin_compiler::ops::{Op, Solving};

use super::dispatch::Dispatch;
use super::execute::as_blocks;
use super::panels::inline;
use crate::base::Result;
use crate::linalg::panels::{Panel, Part};
use crate::linalg::scaling::{Scaling, Sweep, headroom, largest};
use crate::linalg::{self, Determinant, Form, growth, symmetry};
use crate::matrix::Dense;
use crate::tiles::{Block, Blocks, Panels, Strip, Tile};
use crate::value::{FactorPlace, Value};

/// Factors, with their records on the driver.
struct Factored {
    panels: Panels,
    records: Vec<Dense>,
}

impl Factored {
    fn pivots(&self) -> Vec<f64> {
        let records = self.records.iter().zip(&self.panels.strips);
        records
            .flat_map(|(record, strip)| (0..strip.rows.len()).map(|col| record.get(record.rows() - 1, col)))
            .collect()
    }

    /// Of each panel's rows, from its diagonal block on. QR has none.
    fn orders(&self) -> Vec<Vec<usize>> {
        let records = self.records.iter().filter(|_| self.panels.parts[0] == Part::Pivoted);
        records.map(|record| numbers(record).iter().map(|&row| row as usize).collect()).collect()
    }
}

fn numbers(row: &Dense) -> &[f64] {
    &row.as_slice::<f64>()[..row.cols()]
}

impl Dispatch<'_> {
    pub fn whole_strips(&mut self, matrix: &Blocks) -> Result<Vec<Strip>> {
        self.strips(matrix, &self.bands(matrix.shape.rows, matrix.shape.cols), |_| 0..matrix.shape.cols)
    }

    /// The transpose of the matrix that finished strips make.
    fn as_columns(&mut self, strips: impl IntoIterator<Item = Grid<Tile>>, element: Element) -> Result<Value> {
        self.settle()?;
        self.settled(
            Blocks::new(Grid::joined(0, strips.into_iter().collect()), element.numeric(), false)
                .transposed_if(true)
                .into(),
        )
    }

    fn swept(&mut self, outputs: Vec<[std::sync::Arc<Block>; 2]>, combine: fn(f64, f64) -> f64) -> Result<Sweep> {
        let (mut rows, mut totals) = (Vec::new(), Vec::new());
        for pair in outputs {
            let pair = self.fetch_all(pair)?;
            rows.extend(numbers(&pair[0]));
            totals.resize(pair[1].cols(), 0.0);
            totals.iter_mut().zip(numbers(&pair[1])).for_each(|(total, &more)| *total = combine(*total, more));
        }
        Ok((rows, totals))
    }

    /// Also gives the part of the transpose that holds all the non-zeros, if one does.
    fn survey(&mut self, strips: &[Strip]) -> Result<(Sweep, Option<Part>)> {
        let (mut sweeps, mut triangles) = (Vec::new(), Vec::new());
        for strip in strips {
            let [rows, cols, fits] =
                self.on_panel(strip.node, Panel::Survey { first: strip.rows.start }, &[&strip.tiles])?;
            sweeps.push([rows, cols]);
            triangles.push(fits);
        }
        let triangles = self.fetch_all(triangles)?;
        let side = (0..2).find(|&side| triangles.iter().all(|fits| fits.get(0, side) != 0.0));
        Ok((self.swept(sweeps, f64::max)?, side.map(|side| [Part::Upper, Part::Lower][side])))
    }

    fn sums(&mut self, strips: &[Strip], weights: &[f64]) -> Result<Sweep> {
        let weights = inline(weights)?;
        let outputs = strips
            .iter()
            .map(|strip| self.on_panel(strip.node, Panel::Sums, &[&strip.tiles, &weights]))
            .collect::<Result<_>>()?;
        self.swept(outputs, |a, b| a + b)
    }

    pub fn factor(&mut self, matrix: &Blocks) -> Result<FactorPlace> {
        let strips = self.whole_strips(matrix)?;
        let (sweep, triangle) = self.survey(&strips)?;
        let scaling = Scaling::equilibrating(sweep)?;
        if let Some(factors) = self.attempt(matrix.shape, &strips, scaling.clone(), triangle)? {
            return Ok(factors);
        }
        let balanced = scaling.balanced(|weights| self.sums(&strips, weights))?;
        self.attempt(matrix.shape, &strips, balanced, triangle)?.ok_or_else(linalg::singular)
    }

    fn all_scaled(&mut self, strips: &[Strip], scaling: &Scaling) -> Result<Vec<Strip>> {
        let scale = |strip: &Strip| self.scaled(strip, &scaling.rows[strip.rows.clone()], &scaling.cols, Element::F64);
        strips.iter().map(scale).collect()
    }

    fn with_records(&mut self, part: Part, strips: Vec<Strip>) -> Result<Factored> {
        let panels = self.factor_panels(part, strips)?;
        let records = self.fetch_all(panels.records.iter().map(|record| record.tiles[0].block.clone()))?;
        Ok(Factored { panels, records })
    }

    /// LU of the `scaled` strips, or if its pivots grow, QR of the `original` ones under the same scaling.
    fn stable_factors(&mut self, scaled: Vec<Strip>, original: &[Strip], scaling: &Scaling) -> Result<Factored> {
        let lu = self.with_records(Part::Pivoted, scaled)?;
        if !lu.records.iter().any(|record| growth::is_excessive(record.get(1, 0), scaling.rows.len())) {
            return Ok(lu);
        }
        drop(lu);
        let scaled = self.all_scaled(original, scaling)?;
        self.with_records(Part::Reflected, scaled)
    }

    /// `None` if the matrix is singular under this scaling.
    fn attempt(
        &mut self,
        shape: Shape,
        strips: &[Strip],
        scaling: Scaling,
        triangle: Option<Part>,
    ) -> Result<Option<FactorPlace>> {
        let scaled = self.all_scaled(strips, &scaling)?;
        let norm = self.sums(&scaled, &vec![1.0; shape.cols])?.0.into_iter().map(f64::recip).fold(0.0, f64::max);
        let panels = match triangle {
            Some(part) => Panels { strips: scaled, records: Vec::new(), parts: vec![part] },
            None => self.stable_factors(scaled, strips, &scaling)?.panels,
        };
        let inverse_norm = linalg::inverse_norm(shape.rows, |vector, form| {
            let side = Strip { rows: 0..1, node: DRIVER, tiles: inline(&vector.column(0).to_vec())? };
            let solved = self.substitute(&panels, form, side)?.tiles.tiles[0].block.clone();
            Ok(self.fetch_all([solved])?[0].view::<f64>().t().to_owned())
        })?;
        Ok((norm * inverse_norm * linalg::epsilon(shape.element) < 1.0)
            .then(|| FactorPlace::InBlocks(shape, scaling, panels)))
    }

    /// `None` for factors that are on the driver. Without `sides`, it gives the inverse.
    pub fn solve(&mut self, op: &Op, factors: &FactorPlace, sides: Option<&Value>) -> Result<Option<Value>> {
        let FactorPlace::InBlocks(shape, Scaling { rows, cols }, panels) = factors else { return Ok(None) };
        let part = match (op.as_solve(), sides) {
            (Some((Solving::FirstHalf, _)), _) => return Ok(None),
            (Some((part, true)), Some(sides)) => {
                let solved = self.solve(&Op::Substitute { part, by_rows: false }, factors, Some(&transposed(sides)))?;
                return Ok(solved.as_ref().map(transposed));
            }
            (Some((part, _)), _) => part,
            _ if *op == Op::Inverse => Solving::Whole,
            _ => return Ok(None),
        };
        let size = shape.rows;
        let (form, before, after) =
            if part == Solving::Transposed { (Form::Transposed, cols, rows) } else { (Form::Plain, rows, cols) };
        let element =
            sides.and_then(Value::shape).map_or(Element::Mask, |shape| shape.element).max(shape.element).numeric();
        let given = match sides.map(as_blocks) {
            Some(None) => return Ok(Some(crate::matrix::Matrix::from(Dense::zeros(size, 0, element)?).into())),
            Some(Some(sides)) => Some(self.whole_strips(&sides.transposed_if(true))?),
            None => None,
        };
        let bands: Vec<Range<usize>> = given
            .as_ref()
            .map_or_else(|| self.bands(size, size), |given| given.iter().map(|strip| strip.rows.clone()).collect());
        let scales = given.as_ref().map(|given| self.survey(given)).transpose()?.map(|((scales, _), _)| scales);
        let (mut solutions, largest_scale) = (Vec::new(), largest(before));
        for (number, band) in bands.into_iter().enumerate() {
            let room = |side: usize| scales.as_ref().map_or(1.0, |scales| headroom(1.0 / scales[side], largest_scale));
            let (rooms, node) = (band.clone().map(room).collect::<Vec<_>>(), number % self.cluster.nodes);
            let scaled = match &given {
                Some(given) => self.scaled(&given[number], &rooms, before, Element::F64)?,
                None => {
                    let [block] = self.on_panel(node, Panel::Diagonal(band.clone()), &[&inline(before)?])?;
                    Strip { tiles: Tile::alone(block, [band.len(), size]), rows: band, node }
                }
            };
            let solved = self.substitute(panels, form, scaled)?;
            let restored: Vec<f64> = rooms.into_iter().map(f64::recip).collect();
            solutions.push(self.scaled(&solved, &restored, after, element)?.tiles);
        }
        self.as_columns(solutions, element).map(Some)
    }

    pub fn determinant(&mut self, matrix: &Blocks) -> Result<Determinant> {
        let strips = self.whole_strips(matrix)?;
        let Ok(scaling) = Scaling::equilibrating(self.survey(&strips)?.0) else { return Ok(Determinant::of(f64::NAN)) };
        let scaled = self.all_scaled(&strips, &scaling)?;
        let found = self.stable_factors(scaled, &strips, &scaling)?;
        Ok(Determinant::of_pivots(found.pivots(), found.orders(), &scaling))
    }

    /// The closer look of [`symmetry`] at each pair of entries.
    pub fn check_pairs(&mut self, matrix: &Blocks) -> Result<()> {
        let (strips, element) = (self.whole_strips(matrix)?, matrix.shape.element);
        let scales = inline(&self.survey(&strips)?.0.0)?;
        let mut parts = Vec::new();
        for strip in &strips {
            let work = Panel::OwnSizes { first: strip.rows.start };
            parts.extend(self.on_panel::<1>(strip.node, work, &[&strip.tiles, &scales])?);
        }
        let sizes = inline(&self.fetch_all(parts.drain(..))?.iter().flat_map(numbers).copied().collect::<Vec<_>>())?;
        for (strip, mirrored) in strips.iter().zip(self.whole_strips(&matrix.transposed_if(true))?) {
            let work = Panel::Gaps { first: strip.rows.start, element };
            parts.extend(self.on_panel::<1>(strip.node, work, &[&strip.tiles, &mirrored.tiles, &sizes])?);
        }
        let gaps = self.fetch_all(parts)?;
        symmetry::check_gaps([0, 1].map(|col| gaps.iter().map(|gaps| gaps.get(0, col)).fold(0.0, f64::max)))
    }

    pub fn pivoted_factors(&mut self, matrix: &Blocks) -> Result<Value> {
        let strips = self.whole_strips(&matrix.transposed_if(true))?;
        // This refuses nan and inf.
        Scaling::equilibrating(self.survey(&strips)?.0)?;
        let found = self.with_records(Part::Pivoted, strips)?;
        let (orders, strips) = (found.orders(), found.panels.strips);
        // From the last panel back: where each final row below a panel was when that panel was factored.
        let (mut below, mut later) = (Vec::new(), Vec::new());
        for (strip, order) in strips.iter().zip(&orders).rev() {
            later.push(below.iter().map(|&row| row as f64).chain([0.0]).collect::<Vec<_>>());
            below = (0..strip.rows.len())
                .chain(below.iter().map(|row| row + strip.rows.len()))
                .map(|row| order[row])
                .collect();
        }
        let (mut final_rows, element) = (vec![0.0; below.len()], matrix.shape.element.numeric());
        below.iter().enumerate().for_each(|(row, &from)| final_rows[from] = row as f64);
        let mut factors: [Vec<Grid<Tile>>; 3] = Default::default();
        for (strip, later) in strips.iter().zip(later.iter().rev()) {
            let operands = [&strip.tiles, &inline(later)?, &inline(&final_rows[strip.rows.clone()])?];
            let parts: [_; 3] =
                self.on_panel(strip.node, Panel::Unpack { first: strip.rows.start, element }, &operands)?;
            factors.iter_mut().zip(parts).for_each(|(factor, part)| factor.push(strip.replaced_by(part).tiles));
        }
        Ok(Value::Tuple(factors.into_iter().map(|strips| self.as_columns(strips, element)).collect::<Result<_>>()?))
    }

    pub fn lower_factor(&mut self, matrix: &Blocks) -> Result<Value> {
        let strips = self.cholesky(matrix)?;
        let widen = |strip: Strip| {
            let (size, work) = (
                [strip.rows.len(), matrix.shape.cols],
                Panel::Widen { first: strip.rows.start, element: matrix.shape.element.numeric() },
            );
            self.on_panel(strip.node, work, &[&strip.tiles]).map(|[block]| Tile::alone(block, size))
        };
        let strips = strips.into_iter().map(widen).collect::<Result<Vec<_>>>()?;
        self.as_columns(strips, matrix.shape.element)
    }
}

fn transposed(matrix: &Value) -> Value {
    matrix
        .blocks()
        .map_or_else(|| matrix.matrix().clone().transposed().into(), |blocks| blocks.transposed_if(true).into())
}
