//! Random matrices. Each is a function of its call's key alone: block k of its elements, row by row, comes
//! from stream k of a counter-based generator, whichever thread makes it.

use std::ops::Range;

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::matrix::{CsrBuilder, Dense, Matrix, Sparse};
use crate::{Result, parallel};

const BLOCK: usize = 1 << 13;

/// Hands out the keys of a run's random calls, in order.
#[derive(Clone, Copy)]
pub struct Keys {
    source: u64,
    calls: u64,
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

fn drawn(rows: usize, cols: usize, key: i64, draw: impl Fn(&mut ChaCha8Rng) -> f64 + Sync) -> Result<Dense> {
    let mut result = Dense::scratch(rows, cols, Element::F64)?;
    parallel::for_each_piece(result.as_mut_slice::<f64>(), BLOCK, |start, block| {
        let mut generator = generator(key, (start / BLOCK) as u64);
        block.fill_with(|| draw(&mut generator));
    });
    Ok(result)
}

pub fn normal(rows: usize, cols: usize, key: i64) -> Result<Dense> {
    drawn(rows, cols, key, |generator| generator.sample(StandardNormal))
}

pub fn uniform(rows: usize, cols: usize, Range { start, end }: Range<f64>, density: f64, key: i64) -> Result<Matrix> {
    if !(start <= end && (end - start).is_finite()) {
        return Err(fault!("`rand` needs a finite range with `min` at most `max`, but it is from {start} to {end}"));
    }
    if !(0.0..=1.0).contains(&density) {
        return Err(fault!("`rand` needs a `density` from 0 to 1, but it is {density}"));
    }
    let draw = |generator: &mut ChaCha8Rng| start + (end - start) * generator.random::<f64>();
    if density == 1.0 {
        return Ok(drawn(rows, cols, key, draw)?.into());
    }
    // The gaps between entries are drawn, so that the cost follows the entries and not the cells.
    let (cells, expected) = (rows as u128 * cols as u128, rows as f64 * cols as f64 * density);
    let mut builder = CsrBuilder::new(rows, cols, (expected + 6.0 * expected.sqrt()) as usize)?;
    let (mut generator, log_miss, mut next) = (generator(key, 0), (-density).ln_1p(), 0u128);
    while density > 0.0 && next < cells {
        next = next.saturating_add(((1.0 - generator.random::<f64>()).ln() / log_miss) as u128);
        if next < cells {
            builder.push((next / cols as u128) as usize, (next % cols as u128) as usize, draw(&mut generator))?;
            next += 1;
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
        return drawn(count, 1, key, |generator| generator.random_range(0..population) as f64);
    }
    let mut result = Dense::scratch(count, 1, Element::F64)?;
    let indices = rand::seq::index::sample(&mut generator(key, 0), population as usize, count);
    result.as_mut_slice::<f64>().iter_mut().zip(indices).for_each(|(slot, index)| *slot = index as f64);
    Ok(result)
}
