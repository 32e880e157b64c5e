//! An axis: what it spans, and where its numbers stand.

use std::ops::Range;

use marlin_compiler::fault;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::prelude::Ranged;

use crate::base::Result;

/// Plotters' arithmetic on a range must not overflow.
const LARGEST: f64 = 1e300;

pub fn drawable(values: &[f64]) -> Result<()> {
    match values.iter().any(|value| value.is_finite() && value.abs() > LARGEST) {
        true => Err(fault!("a number beyond {LARGEST:e} cannot be drawn").help("plot its `log`")),
        false => Ok(()),
    }
}

/// What is not positive has no place on a log scale, and is not finite there.
pub fn on_scale(value: f64, is_log: bool) -> f64 {
    if is_log { value.log10() } else { value }
}

/// The least and the greatest of those that are finite.
pub fn bounds(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let finite = values.filter(|value| value.is_finite());
    finite.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    Linear,
    /// For positions and counts.
    Whole,
    /// Its coordinates are logarithms.
    Log,
}

#[derive(Clone)]
pub struct Axis {
    pub span: Range<f64>,
    pub scale: Scale,
}

impl Axis {
    /// With a margin of this share, and never so narrow that its labels could not be told apart.
    pub fn around((low, high): (f64, f64), margin: f64, scale: Scale) -> Axis {
        let size = low.abs().max(high.abs());
        let margin = match high - low {
            width if scale != Scale::Linear && width <= 1e-10 => 1.0,
            _ if size < 1.0 / LARGEST => 1.0,
            width if width <= 1e-13 * size => 0.05 * size,
            width => margin * width,
        };
        Axis { span: low - margin..high + margin, scale }
    }

    pub fn label(&self, at: f64) -> String {
        let (value, digits) = if self.scale == Scale::Log { (10f64.powf(at), 11) } else { (at, 14) };
        let rounded: f64 = format!("{value:.digits$e}").parse().unwrap_or(value);
        let plain = if self.scale == Scale::Log { 1e-4..1e6 } else { 1e-4..1e12 };
        if rounded == 0.0 || plain.contains(&rounded.abs()) {
            format!("{}", rounded + 0.0)
        } else {
            format!("{rounded:e}")
        }
    }

    /// Of its longest label, in pixels, with some room around it.
    pub fn label_width(&self) -> u32 {
        24 + 9 * self.key_points(10).iter().map(|&at| self.label(at).len() as u32).max().unwrap_or(0)
    }
}

/// The multiples of 1, 2 or 5 times a power of ten that lie in a range, about `most` of them at the most.
fn round_numbers(Range { start, end }: Range<f64>, most: usize) -> Vec<f64> {
    let least = (end - start) / most as f64;
    let unit = 10f64.powf(least.log10().floor());
    let step =
        [1.0, 2.0, 5.0, 10.0].map(|factor| factor * unit).into_iter().find(|&step| step >= least).unwrap_or(least);
    let first = (start / step - 1e-9).ceil();
    (0..=most)
        .map(|count| first + count as f64)
        .take_while(|&multiple| multiple <= end / step + 1e-9)
        .map(|multiple| multiple * step)
        .collect()
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        first
            + (f64::from(last - first) * ((value - self.span.start) / (self.span.end - self.span.start))).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let (low, high) = (self.span.start.min(self.span.end), self.span.start.max(self.span.end));
        let even = |range: Range<f64>| round_numbers(range, hint.max_num_points());
        match self.scale {
            _ if hint.max_num_points() == 0 => Vec::new(),
            Scale::Linear => even(low..high),
            Scale::Log if high - low < 0.7 => {
                even(10f64.powf(low)..10f64.powf(high)).into_iter().map(f64::log10).collect()
            }
            Scale::Log if high - low < 3.0 => {
                let steps = (low.floor() as i32..=high as i32)
                    .flat_map(|power| [1f64, 2.0, 5.0].map(|step| f64::from(power) + step.log10()));
                steps.filter(|at| (low..=high).contains(at)).collect()
            }
            Scale::Whole | Scale::Log => {
                even(low..high).into_iter().filter(|at| (at - at.round()).abs() < 1e-9).map(f64::round).collect()
            }
        }
    }

    fn range(&self) -> Range<f64> {
        self.span.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, at: &f64) -> String {
        self.label(*at)
    }
}
