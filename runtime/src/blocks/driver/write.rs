//! `write` of a matrix in blocks: by the nodes where the format allows, and else strip by strip through the driver.

use std::cell::RefCell;
use std::path::Path;

use marlin_compiler::blocks::{Call, Kernel, Operand, Schedule};
use marlin_compiler::facts::Shape;
use marlin_compiler::layout::{LARGE_BYTES, Window, even_cuts, ranges};

use super::dispatch::Dispatch;
use super::execute::Instead;
use crate::base::{Context, Result};
use crate::blocks::worker::Work;
use crate::formats::parts::Writing;
use crate::formats::{self, Strips};
use crate::matrix::Matrix;
use crate::tiles::Blocks;
use crate::value::Value;

impl Dispatch<'_> {
    pub fn write(&mut self, args: &[Value]) -> Result<()> {
        self.spare_sources(Path::new(args[0].text()));
        let context = self.context;
        match args[1].blocks() {
            Some(blocks) => formats::write(context, args, &Streamed { blocks, dispatch: RefCell::new(self) }),
            None => formats::write(context, args, args[1].matrix()),
        }
    }
}

struct Streamed<'a, 'b> {
    blocks: &'a Blocks,
    dispatch: RefCell<&'a mut Dispatch<'b>>,
}

impl Streamed<'_, '_> {
    /// Bands that run right across the matrix, none of more than about `most_bytes`.
    fn bands(&self, axis: usize, most_bytes: f64) -> Vec<Window> {
        let (shape, whole) = (self.blocks.shape, Window::whole(self.blocks.shape.size()));
        let band = |band: std::ops::Range<usize>| {
            let count = (shape.bytes() * band.len() as f64 / shape.size()[axis] as f64 / most_bytes).ceil() as usize;
            ranges(&even_cuts(band, count)).map(|part| whole.with(axis, part)).collect::<Vec<_>>()
        };
        ranges(&self.blocks.layout.cuts[axis]).flat_map(band).collect()
    }
}

impl Strips for Streamed<'_, '_> {
    fn shape(&self) -> Shape {
        self.blocks.shape
    }

    fn nonzeros(&self) -> Result<usize> {
        self.dispatch.borrow_mut().count_nonzeros(self.blocks)
    }

    fn visit(&self, axis: usize, visitor: &mut dyn FnMut(usize, &Matrix) -> Result<()>) -> Result<()> {
        self.bands(axis, LARGE_BYTES).iter().try_for_each(|band| {
            let strip = self.dispatch.borrow_mut().gather(&self.blocks.window(band).into())?;
            visitor(band.corner()[axis], &strip)
        })
    }

    fn write_in_parts(&self, _: &Context, writing: Writing) -> Result<()> {
        let mut dispatch = self.dispatch.borrow_mut();
        let layout = &self.blocks.layout;
        let call = |(number, region): (usize, Window)| Call {
            node: layout.tiles[layout.number_at(region.corner()) + number % layout.bands(1)],
            operands: vec![Operand::Part(0, region.clone())],
            targets: Vec::new(),
            region,
        };
        let calls = self.bands(0, dispatch.cluster.task_bytes() / 2.0).into_iter().enumerate().map(call).collect();
        let (schedule, instead) = (
            Schedule { kernel: Kernel::Copy, calls, results: Vec::new() },
            Instead { work: Work::Write(writing), keeps: Vec::new() },
        );
        dispatch.run_for_tiles(&schedule, Some(instead), &[self.blocks.clone().into()], None).map(drop)
    }
}
