//! `write` of a matrix in blocks: by the nodes where the format allows, and else strip by strip through the driver.

use std::cell::RefCell;
use std::path::Path;

use marlin_compiler::facts::Shape;
use marlin_compiler::layout::{LARGE_BYTES, Window, even_cuts, ranges};

use super::dispatch::Dispatch;
use super::errands::int;
use crate::base::{Context, Result};
use crate::blocks::worker::Work;
use crate::formats::parts::Plan;
use crate::formats::{self, Strips};
use crate::matrix::Matrix;
use crate::storage::Receipt;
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

    fn write_in_parts(&self, context: &Context, plan: &Plan) -> Result<Vec<Receipt>> {
        let mut dispatch = self.dispatch.borrow_mut();
        let (layout, cluster) = (&self.blocks.layout, dispatch.cluster);
        // A label takes several times as much as a number.
        let bands =
            self.bands(0, if plan.has_labels() { cluster.strip_bytes() / 8.0 } else { cluster.task_bytes() / 2.0 });
        let own = |band: &Window| plan.for_rows(band.0[0].clone());
        let errand = |(number, band): (usize, &Window)| {
            let node = layout.tiles[layout.number_at(band.corner()) + number % layout.bands(1)];
            Ok((Work::Write(own(band)?), (node, vec![self.blocks.window(band).into(), int(band.corner()[0])])))
        };
        match dispatch.varied_errands(0, bands.iter().enumerate().map(errand)) {
            // The nodes may not see the driver's folder. If that was not the cause, the driver finds it too.
            Err(_) if cluster.is_remote && !context.cancel.is_set() => {
                dispatch.wait_out();
                let write = |band: &Window| {
                    own(band)?.part(context, band.corner()[0], &dispatch.gather(&self.blocks.window(band).into())?)
                };
                bands.iter().map(write).collect()
            }
            outcome => outcome.and_then(|_| dispatch.take_remarks()),
        }
    }
}
