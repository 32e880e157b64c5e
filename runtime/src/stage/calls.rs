//! Hands a strip to a primitive, one batch at a time.

use std::ops::Range;

use marlin_compiler::plan::stage::StripCall;

use super::Job;
use super::strip::Place;
use crate::base::Result;
use crate::matrix::Dense;
use crate::primitives::{Entry, Rows, Strip};

pub enum Destination<'a> {
    Lane(Place),
    /// With whether a batch is to be cleared when it is first met.
    Batches(&'a Dense, bool),
}

fn rows_of(place: Place, rows: Range<usize>) -> Rows {
    assert!(place.col_stride == 1 || place.cols <= 1);
    let size = [rows.len(), place.cols];
    Rows { address: place.at(rows.start, 0), size, stride: place.row_stride, precision: place.precision }
}

/// # Safety
/// The places must be set for these rows. Nothing else may touch the destination's rows, or its batches that they lie in.
pub unsafe fn run(
    job: &Job,
    entry: &Entry,
    call: &StripCall,
    places: &[Place],
    rows: Range<usize>,
    to: Destination,
) -> Result<()> {
    let batch_rows = call.batch_rows.unwrap_or(job.stage.rows);
    for batch in rows.start / batch_rows..rows.end.div_ceil(batch_rows) {
        let (top, batches) = (batch * batch_rows, job.stage.rows / batch_rows);
        let own = rows.start.max(top)..rows.end.min(top + batch_rows);
        let of_lane = |place: Place| rows_of(place, own.start - rows.start..own.end - rows.start);
        let of_stack = |stack: &Dense| {
            let height = stack.rows() / batches;
            rows_of(Place::of(stack), batch * height..(batch + 1) * height)
        };
        let stacks = call.batch_args.iter().map(|&arg| of_stack(job.args[arg].dense()));
        let operands = call.streams.iter().map(|&lane| of_lane(places[lane])).chain(stacks).collect();
        let result = match to {
            Destination::Lane(place) => of_lane(place),
            Destination::Batches(stack, _) => of_stack(stack),
        };
        // SAFETY: the caller vouches for the lanes and the destination, and `verify` has found that each stack has this batch.
        unsafe {
            if matches!(to, Destination::Batches(_, true)) && own.start == top {
                result.address.write_bytes(0, result.size[0] * result.size[1] * result.precision.bytes());
            }
            (entry.on_strip)(Strip::new(
                job.context.backend,
                &call.settings,
                own.start - top..own.end - top,
                operands,
                result,
            ))?;
        }
    }
    Ok(())
}
