//! `rand`, `randn` and `sample`. A key and a position decide each number, so any tile can be made by itself.

use marlin_compiler::facts::MatrixFacts;
use marlin_compiler::ops::{BlockForm, Conduct, Derivative, Kind, Numbers, Primitive};

use super::Entry;
use crate::kernels::random;

const RANDOM: Primitive = Primitive {
    on_blocks: BlockForm::EachTile,
    derivative: Derivative::Flat,
    conduct: &[Conduct::Random],
    ..Primitive::PLAIN
};

pub static RAND: Entry = Entry::new(
    Primitive {
        name: "rand",
        operands: &[Kind::Int, Kind::Int, Kind::Float, Kind::Float, Kind::Float, Kind::Int],
        shape: |operands| {
            let (size, density) = (MatrixFacts::doubles(operands.size(0)?, operands.size(1)?), operands.float(4));
            Ok(size.stored_as(density.map(|density| density < 1.0), density.unwrap_or(1.0)).into())
        },
        derivative: Derivative::Refused(&[2, 3, 4]),
        ..RANDOM
    },
    |mut call| {
        let (rows, cols, min, max, density, key) = call.take();
        Ok(random::uniform(cols, &call.window([rows, cols]), min..max, density, key)?.into())
    },
);

pub static RANDN: Entry = Entry::new(
    Primitive {
        name: "randn",
        operands: &[Kind::Int; 3],
        shape: |operands| Ok(MatrixFacts::doubles(operands.size(0)?, operands.size(1)?).into()),
        ..RANDOM
    },
    |mut call| {
        let (rows, cols, key) = call.take();
        Ok(random::normal(cols, &call.window([rows, cols]), key)?.into())
    },
);

pub static SAMPLE: Entry = Entry::new(
    Primitive {
        name: "sample",
        operands: &[Kind::Int, Kind::Int, Kind::Bool, Kind::Int],
        shape: |operands| Ok(MatrixFacts::doubles(operands.size(1)?, Some(1)).into()),
        on_blocks: BlockForm::Gather,
        numbers: Numbers::Positions,
        ..RANDOM
    },
    |mut call| {
        let (population, count, replace, key) = call.take();
        Ok(random::sample(population, count, replace, key)?.into())
    },
);
