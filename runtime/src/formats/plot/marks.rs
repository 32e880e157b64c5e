//! From columns of numbers to lines, dots and bars, of which there are never many more than can be seen.

use marlin_compiler::fault;
use rustc_hash::FxHashSet;

use super::SIZE;
use super::axis::{bounds, drawable, on_scale};
use crate::base::Result;
use crate::value::Value;

const MOST_SERIES: usize = 1000;
/// A longer stretch keeps only the extremes of this many parts, which looks the same.
const PARTS: usize = 2000;
/// Dots that lie within this many pixels are drawn as one.
const DOT_SPACING: f64 = 2.0;
const MOST_BINS: usize = 100;

pub type Point = (f64, f64);

pub enum Marks {
    /// The stretches between its gaps.
    Line(Vec<Vec<Point>>),
    Dots(Vec<Point>),
    /// The two upper corners of each.
    Bars(Vec<[Point; 2]>),
}

impl Marks {
    pub fn points(&self) -> Box<dyn Iterator<Item = &Point> + '_> {
        match self {
            Marks::Line(stretches) => Box::new(stretches.iter().flatten()),
            Marks::Dots(dots) => Box::new(dots.iter()),
            Marks::Bars(bars) => Box::new(bars.iter().flatten()),
        }
    }
}

fn columns(value: &Value) -> Result<Vec<Vec<f64>>> {
    let columns = match value {
        Value::List(items) if items.iter().all(|item| matches!(item, Value::Float(_) | Value::Int(_))) => {
            vec![items.iter().map(Value::float).collect()]
        }
        Value::Matrix(matrix) => {
            let matrix = if matrix.rows() == 1 { matrix.clone().transposed() } else { matrix.clone() };
            if matrix.cols() > MOST_SERIES {
                return Err(fault!("{} columns are too many to draw; the limit is {MOST_SERIES}", matrix.cols())
                    .help("`Y.t` draws the rows"));
            }
            crate::memory::ensure_room(24.0 * matrix.rows() as f64 * matrix.cols() as f64, || "the chart".into())?;
            (0..matrix.cols()).map(|col| (0..matrix.rows()).map(|row| matrix.get(row, col)).collect()).collect()
        }
        _ => return Err(fault!("`Y` must be a matrix, or a List of numbers")),
    };
    columns.iter().try_for_each(|column: &Vec<f64>| drawable(column)).map(|()| columns)
}

fn only_column(x: &Value) -> Result<Vec<f64>> {
    let [only] = columns(x)?.try_into().map_err(|_| fault!("`x` must be a single row or column"))?;
    Ok(only)
}

fn series(y: &Value, x: Option<&Value>, is_log: bool) -> Result<Vec<Vec<Point>>> {
    let ys = columns(y)?;
    let length = ys.first().map_or(0, Vec::len);
    let xs = x.map_or_else(|| Ok((0..length).map(|position| position as f64).collect()), only_column)?;
    if xs.len() != length {
        return Err(fault!("`x` has {} elements, but each column has {length}", xs.len()));
    }
    Ok(ys.into_iter().map(|ys| xs.iter().zip(ys).map(|(&x, y)| (x, on_scale(y, is_log))).collect()).collect())
}

fn is_gap(&(x, y): &Point) -> bool {
    !(x.is_finite() && y.is_finite())
}

pub fn lines(y: &Value, x: Option<&Value>, is_log: bool) -> Result<Vec<Marks>> {
    let line = |points: Vec<Point>| {
        let stretches = points.split(is_gap).filter(|stretch| !stretch.is_empty());
        Marks::Line(stretches.map(|stretch| thinned(stretch, points.len() / PARTS)).collect())
    };
    Ok(series(y, x, is_log)?.into_iter().map(line).collect())
}

fn thinned(stretch: &[Point], part_length: usize) -> Vec<Point> {
    if part_length < 4 {
        return stretch.into();
    }
    if !stretch.is_sorted_by(|a, b| a.0 <= b.0) && !stretch.is_sorted_by(|a, b| a.0 >= b.0) {
        let (pixel, mut moving) = (pixels(stretch.iter(), 1.0), stretch.to_vec());
        moving.dedup_by_key(|point| pixel(point));
        return moving;
    }
    let extremes = |part: &[Point]| {
        let by_height = |&a: &usize, &b: &usize| part[a].1.total_cmp(&part[b].1);
        let mut kept =
            [Some(0), (0..part.len()).min_by(by_height), (0..part.len()).max_by(by_height), Some(part.len() - 1)];
        kept.sort_unstable();
        kept.map(|position| part[position.unwrap_or(0)])
    };
    stretch.chunks(part_length).flat_map(extremes).collect()
}

/// Which square of this side a point falls into, if these fill the picture.
fn pixels<'a, I: Iterator<Item = &'a Point> + Clone>(points: I, side: f64) -> impl Fn(&Point) -> [u32; 2] + use<I> {
    let (across, down) = (bounds(points.clone().map(|point| point.0)), bounds(points.map(|point| point.1)));
    let cell = move |value: f64, (low, high): (f64, f64), size: u32| {
        ((value - low) / (high - low) * f64::from(size) / side) as u32
    };
    move |point| [cell(point.0, across, SIZE.0), cell(point.1, down, SIZE.1)]
}

pub fn dots(y: &Value, x: Option<&Value>, is_log: bool) -> Result<Vec<Marks>> {
    let mut all = series(y, x, is_log)?;
    all.iter_mut().for_each(|points| points.retain(|point| !is_gap(point)));
    let pixel = pixels(all.iter().flatten(), DOT_SPACING);
    let visible = |points: &Vec<Point>| {
        let mut taken = FxHashSet::default();
        Marks::Dots(points.iter().copied().filter(|point| taken.insert(pixel(point))).collect())
    };
    Ok(all.iter().map(visible).collect())
}

/// `x` gives the edges of the bins.
pub fn bars(y: &Value, x: Option<&Value>, is_log: bool) -> Result<Vec<Marks>> {
    let columns = columns(y)?;
    let edges = x.map_or_else(|| Ok(usual_edges(&columns)), only_column)?;
    if edges.len() < 2 || !edges.is_sorted_by(|a, b| a < b) || edges.iter().any(|edge| !edge.is_finite()) {
        return Err(fault!("for a histogram, `x` gives the edges of the bins: two or more finite numbers that ascend"));
    }
    let inner = &edges[1..edges.len() - 1];
    let counted = |column: &Vec<f64>| {
        let mut counts = vec![0.0; edges.len() - 1];
        let inside = column.iter().filter(|&value| (edges[0]..=edges[counts.len()]).contains(value));
        let bins: Vec<usize> = inside.map(|value| inner.partition_point(|edge| edge <= value)).collect();
        bins.into_iter().for_each(|bin| counts[bin] += 1.0);
        let bars = edges
            .windows(2)
            .zip(counts)
            .map(|(bin, count)| [bin[0], bin[1]].map(|edge| (edge, on_scale(count, is_log))));
        Marks::Bars(bars.filter(|bar| !is_gap(&bar[0])).collect())
    };
    Ok(columns.iter().map(counted).collect())
}

/// By Rice's rule. Whole numbers get bins that hold equally many of them.
fn usual_edges(columns: &[Vec<f64>]) -> Vec<f64> {
    let values = || columns.iter().flatten().copied().filter(|value| value.is_finite());
    let (low, high) = bounds(values());
    let bins = ((2.0 * (values().count() as f64 / columns.len() as f64).cbrt()).ceil() as usize).clamp(5, MOST_BINS);
    let size = low.abs().max(high.abs());
    let (first, width, bins) = if size < 1e12 && values().all(|value| value.fract() == 0.0) {
        let width = ((high - low + 1.0) / bins.max(30) as f64).ceil();
        (low - 0.5, width, ((high - low + 1.0) / width).ceil() as usize)
    } else if high - low <= 1e-12 * size || size < 1e-290 {
        (low - 0.05 * size.max(1e-280), 0.1 * size.max(1e-280), 1)
    } else {
        (low, (high - low) / bins as f64, bins)
    };
    (0..bins).map(|bin| first + bin as f64 * width).chain([high.max(first + bins as f64 * width)]).collect()
}
