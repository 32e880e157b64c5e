//! The windows of images: their patches, maxima and means, and the derivatives of those.
//!
//! An image is a row, and a batch. Its windows are the stage's rows. The settings start with `(height, width, size, stride, pad)`.

use Kind::{Bool, Int, Matrix};
use marlin_compiler::facts::{Constant, Facts};
use marlin_compiler::fault;
use marlin_compiler::ops::{Derivative, Kind, Operands, Primitive, Strips};
use marlin_compiler::units::counted;

use super::{Entry, Strip};
use crate::base::Result;
use crate::kernels::images::{self, Geometry};
use crate::matrix::{Real, with_real};
use crate::value::Value;

const OF_IMAGES: Strips = Strips {
    streamed: 0,
    batch: Some(|settings| [geometry(settings).counts().iter().product(), 1]),
    flops: |a, made| a.cells().max(made.cells()),
    ..Strips::ROW_BY_ROW
};
const INTO_IMAGES: Strips = Strips { streamed: 1, yields_rows: false, ..OF_IMAGES };
const ONE_MATRIX: Primitive = Primitive {
    operands: &[Matrix, Int, Int, Int, Int, Int],
    strips: Some(OF_IMAGES),
    derivative: Derivative::Rules(&[0]),
    ..Primitive::PLAIN
};
/// The second matrix is images, and the last setting says whether only the pixels count where those are greatest.
const GUIDED: Primitive = Primitive { operands: &[Matrix, Matrix, Int, Int, Int, Int, Int, Bool], ..ONE_MATRIX };

/// No product of sides and channels overflows below this.
const LONGEST_SIDE: i64 = 1 << 30;

fn geometry(settings: &[usize]) -> Geometry {
    Geometry { height: settings[0], width: settings[1], size: settings[2], stride: settings[3], pad: settings[4] }
}

/// The geometry that starts at this operand, if it is known.
fn checked(operands: &mut Operands, first: usize) -> Result<Option<Geometry>> {
    let mut settings = Vec::new();
    for (position, name) in (first..).zip(["height", "width", "size", "stride", "pad"]) {
        let least = i64::from(name != "pad");
        match operands.int(position) {
            Some(given) if given < least => return Err(fault!("`{name}` must be at least {least}, but it is {given}")),
            Some(given) if given > LONGEST_SIDE => return Err(fault!("`{name}` can be up to 2^30, but it is {given}")),
            known => settings.extend(known.map(|known| known as usize)),
        }
    }
    match settings[..] {
        [height, width, size, _, pad] if size > height.min(width) + 2 * pad => {
            let padding = if pad > 0 { format!(" with `pad = {pad}`") } else { String::new() };
            Err(fault!("a window of {size}×{size} does not fit an image of {height}×{width}{padding}"))
        }
        _ => Ok((settings.len() == 5).then(|| geometry(&settings))),
    }
}

fn channels(cols: usize, height: usize, width: usize) -> Result<usize> {
    let channels = height.checked_mul(width).and_then(|pixels| cols.checked_div(pixels));
    channels.filter(|&channels| channels > 0 && channels * height * width == cols).ok_or_else(|| {
        fault!(
            "the images have {}, which are no whole number of channels of {height}×{width} pixels",
            counted(cols, "column")
        )
        .help("an image is one row, in the order (y, x, channel)")
    })
}

fn window_size([cols, rows, height, width]: [usize; 4]) -> Result<i64> {
    let channels = channels(cols, height, width)?;
    let size = Some((rows / channels).isqrt()).filter(|&size| size > 0 && size * size * channels == rows);
    size.map(|size| size as i64).ok_or_else(|| {
        fault!(
            "`W` has {}, which are no square window of the images' {}",
            counted(rows, "row"),
            counted(channels, "channel")
        )
        .help(format!("a 3×3 window needs {} rows", 9 * channels))
    })
}

fn pixel_count([cols, channels]: [usize; 2]) -> Result<i64> {
    cols.checked_div(channels).filter(|pixels| pixels * channels == cols).map(|pixels| pixels as i64).ok_or_else(|| {
        fault!(
            "the images have {}, which are no whole number of pixels of {}",
            counted(cols, "column"),
            counted(channels, "channel")
        )
    })
}

/// A size that follows from others. As a shape rule it is known to the plan, and a misfit is found before the run if it can be.
macro_rules! size_from {
    ($count:literal sizes by $function:ident) => {
        Entry::new(
            Primitive {
                name: stringify!($function),
                operands: &[Int; $count],
                result: Int,
                shape: |operands| {
                    let sizes = (0..$count).map(|position| operands.size(position)).collect::<Result<Vec<_>>>()?;
                    let known = sizes.into_iter().flatten().collect::<Vec<_>>().try_into();
                    known.map_or(Ok(Facts::Unknown), |sizes| Ok(Facts::Constant(Constant::Int($function(sizes)?))))
                },
                derivative: Derivative::Flat,
                ..Primitive::PLAIN
            },
            |call| $function(std::array::from_fn(|position| call.args[position].int().max(0) as usize)).map(Value::Int),
        )
    };
}

/// `(X.cols, W.rows, height, width)`: the side of a convolution's window.
pub static WINDOW_SIZE: Entry = size_from!(4 sizes by window_size);
/// `(X.cols, channels)`
pub static PIXEL_COUNT: Entry = size_from!(2 sizes by pixel_count);

/// A row for each window of the first operand, with this many pixels in it.
fn by_windows(operands: &mut Operands, first: usize, pixels: fn(Geometry) -> usize) -> Result<Facts> {
    let (images, Some(geometry)) = (operands.matrix(0), checked(operands, first)?) else {
        return Ok(operands.dense(None, None));
    };
    let [down, across] = geometry.counts();
    let channels = images.cols.map(|cols| channels(cols, geometry.height, geometry.width)).transpose()?;
    let cols = channels.map(|channels| channels.saturating_mul(pixels(geometry)));
    Ok(operands.dense(images.rows.map(|count| count.saturating_mul(down * across)), cols))
}

fn guide<'a, T: Real>(strip: &Strip<'a>) -> Option<&'a [T]> {
    (strip.settings[5] != 0).then(|| strip.row(1))
}

/// A kernel that cannot fail, with names for its float, its geometry and its windows.
macro_rules! on_windows {
    (|$strip:ident, $float:ident, $geometry:ident, $windows:ident| $body:expr) => {
        |$strip| {
            let ($geometry, $windows) = (geometry($strip.settings), $strip.rows.clone());
            with_real!($strip.precision(), $float => $body);
            Ok(())
        }
    };
}

pub static PATCHES: Entry = Entry::by_strips(
    Primitive { name: "patches", shape: |operands| by_windows(operands, 1, |own| own.size * own.size), ..ONE_MATRIX },
    on_windows!(|strip, T, own, windows| images::patches::<T>(own, strip.row(0), windows, strip.result_elements())),
);

pub static ADD_PATCHES: Entry = Entry::by_strips(
    Primitive {
        name: "add_patches",
        shape: |operands| {
            let (patches, own) = (operands.matrix(0), checked(operands, 1)?);
            let rows = patches.rows.zip(own).map(|(rows, own)| rows / own.counts().iter().product::<usize>());
            let cols = patches.cols.zip(own).map(|(cols, own)| cols / (own.size * own.size) * own.height * own.width);
            Ok(operands.dense(rows, cols))
        },
        strips: Some(INTO_IMAGES),
        ..ONE_MATRIX
    },
    on_windows!(|strip, T, own, windows| images::add_patches::<T>(
        own,
        strip.operand(0),
        windows,
        strip.result_elements()
    )),
);

pub static WINDOW_MAX: Entry = Entry::by_strips(
    Primitive { name: "window_max", shape: |operands| by_windows(operands, 1, |_| 1), ..ONE_MATRIX },
    on_windows!(|strip, T, own, windows| images::window_max::<T>(own, strip.row(0), windows, strip.result())),
);

pub static WINDOW_MEAN: Entry = Entry::by_strips(
    Primitive { name: "window_mean", shape: |operands| by_windows(operands, 2, |_| 1), ..GUIDED },
    on_windows!(|strip, T, own, windows| images::window_mean::<T>(
        own,
        strip.row(0),
        guide(&strip),
        windows,
        strip.result()
    )),
);

pub static ADD_SHARES: Entry = Entry::by_strips(
    Primitive {
        name: "add_shares",
        shape: |operands| {
            checked(operands, 2).map(|_| operands.dense(operands.matrix(1).rows, operands.matrix(1).cols))
        },
        strips: Some(INTO_IMAGES),
        ..GUIDED
    },
    on_windows!(|strip, T, own, windows| images::add_shares::<T>(
        own,
        strip.operand(0),
        guide(&strip),
        windows,
        strip.result_elements()
    )),
);
