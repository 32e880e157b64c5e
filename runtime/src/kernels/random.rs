//! Random matrices. Each is a function of its call's key alone: block k of its elements, row by row, comes
//! from stream k of a counter-based generator, whichever thread or node makes it.

use std::ops::Range;

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use marlin_compiler::layout::Window;
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::base::{Result, parallel};
use crate::matrix::{CsrBuilder, Dense, Matrix, Sparse};

/// A checkpoint records it. It must change whenever a key would give other numbers.
pub const GENERATOR: &str = "chacha8/1";

const BLOCK: usize = 1 << 13;
/// A block of a sparse matrix is as many elements as hold this many entries on average.
const SPARSE_BLOCK: f64 = 256.0;

/// Hands out the keys of a run's random calls, in order.
#[derive(Clone, Copy)]
pub struct Keys {
    source: u64,
    pub calls: u64,
}

impl Keys {
    pub fn new(seed: u64) -> Keys {
        Keys { source: seed, calls: 0 }
    }

    pub fn next_key(&mut self) -> i64 {
        self.calls += 1;
        generator(self.source as i64, self.calls).next_u64() as i64
    }

    /// The key that `seed =` pins, whatever the run's seed.
    pub fn pinned(seed: i64) -> i64 {
        generator(seed, 0).next_u64() as i64
    }

    /// The keys of one of the rounds that may run side by side under the same key.
    pub fn of_round(key: i64, round: usize) -> Keys {
        Keys::new((key as u64).wrapping_add(round as u64))
    }
}

fn generator(key: i64, stream: u64) -> ChaCha8Rng {
    let mut generator = ChaCha8Rng::seed_from_u64(key as u64);
    generator.set_stream(stream);
    generator
}

/// The runs of consecutive positions that make up a window on a matrix with this many columns.
fn runs(cols: usize, Window([rows, along]): &Window) -> impl Iterator<Item = Range<u128>> {
    let at = move |row: usize, col: usize| row as u128 * cols as u128 + col as u128;
    let height = if along.len() == cols { rows.len().max(1) } else { 1 };
    rows.clone().step_by(height).map(move |row| at(row, along.start)..at(row + height - 1, along.end))
}

fn drawn(cols: usize, window: &Window, key: i64, draw: impl Fn(&mut ChaCha8Rng) -> f64 + Sync) -> Result<Dense> {
    let mut result = Dense::scratch(window.0[0].len(), window.0[1].len(), Element::F64)?;
    let width = window.0[1].len();
    parallel::for_each_piece(
        result.as_mut_slice::<f64>(),
        if width == cols { 4 * BLOCK } else { width * BLOCK.div_ceil(width) },
        |start, piece| {
            let mut position = (window.0[0].start + start / width) * cols + window.0[1].start + start % width;
            // The generator, its block, and the position of the element that it gives next.
            let (mut block, mut next) = (position / BLOCK, position / BLOCK * BLOCK);
            let mut source = generator(key, block as u64);
            for mut run in piece.chunks_mut(if width == cols { usize::MAX } else { width }) {
                while let Some(part) =
                    run.split_off_mut(..run.len().min(BLOCK - position % BLOCK)).filter(|part| !part.is_empty())
                {
                    if position / BLOCK != block {
                        (block, next) = (position / BLOCK, position / BLOCK * BLOCK);
                        source = generator(key, block as u64);
                    }
                    (next..position).for_each(|_| _ = draw(&mut source));
                    part.iter_mut().for_each(|slot| *slot = draw(&mut source));
                    position += part.len();
                    next = position;
                }
                position += cols - width;
            }
        },
    );
    Ok(result)
}

/// A window on the matrix with this many columns, as are the others here.
pub fn normal(cols: usize, window: &Window, key: i64) -> Result<Dense> {
    drawn(cols, window, key, |generator| generator.sample(StandardNormal))
}

pub fn uniform(
    cols: usize,
    window: &Window,
    Range { start, end }: Range<f64>,
    density: f64,
    key: i64,
) -> Result<Matrix> {
    if !(start <= end && (end - start).is_finite()) {
        return Err(fault!("`rand` needs a finite range with `min` at most `max`, but it is from {start} to {end}"));
    }
    if !(0.0..=1.0).contains(&density) {
        return Err(fault!("`rand` needs a `density` from 0 to 1, but it is {density}"));
    }
    let draw = |generator: &mut ChaCha8Rng| start + (end - start) * generator.random::<f64>();
    if density == 1.0 {
        return Ok(drawn(cols, window, key, draw)?.into());
    }
    // The gaps between entries are drawn, so that the cost follows the entries and not the cells.
    let ([top, left], [height, width], expected) = (window.corner(), window.size(), window.cells() * density);
    let mut builder = CsrBuilder::new(height, width, (expected + 6.0 * expected.sqrt()) as usize)?;
    let (span, log_miss) = ((SPARSE_BLOCK / density).min(1e37) as u128, (-density).ln_1p());
    let mut unvisited = 0;
    // Where a block spans many rows, looking at each row would cost more than the entries do.
    let whole_rows = window.with(1, 0..cols);
    for run in runs(cols, if span >= cols as u128 { &whole_rows } else { window })
        .filter(|run| density > 0.0 && !run.is_empty())
    {
        for block in (run.start / span).max(unvisited)..=(run.end - 1) / span {
            let (mut generator, mut next) = (generator(key, block as u64), block * span);
            loop {
                next = next.saturating_add(((1.0 - generator.random::<f64>()).ln() / log_miss) as u128);
                if next >= (block + 1) * span {
                    break;
                }
                let (row, col, value) = (next / cols as u128, (next % cols as u128) as usize, draw(&mut generator));
                if usize::try_from(row).is_ok_and(|row| window.0[0].contains(&row)) && window.0[1].contains(&col) {
                    builder.push(row as usize - top, col - left, value)?;
                }
                next += 1;
            }
            unvisited = block + 1;
        }
    }
    Ok(Sparse::new(builder.finish()?, Element::F64).into())
}

pub fn sample(population: i64, count: usize, replace: bool, key: i64) -> Result<Dense> {
    if population < i64::from(count > 0) || !replace && count as i64 > population {
        return Err(fault!("`sample` cannot draw {count} indices from {population}").help_if(
            population > 0,
            "it takes the population first, as in `sample(X.rows, 128)`; `replace = true` allows repeats",
        ));
    }
    if replace {
        return drawn(1, &Window::whole([count, 1]), key, |generator| generator.random_range(0..population) as f64);
    }
    let mut result = Dense::scratch(count, 1, Element::F64)?;
    let indices = rand::seq::index::sample(&mut generator(key, 0), population as usize, count);
    result.as_mut_slice::<f64>().iter_mut().zip(indices).for_each(|(slot, index)| *slot = index as f64);
    Ok(result)
}
