//! Operators that need no plan, and their effects: printing, the clock, random keys, inputs and outputs.

use std::io::ErrorKind;

use marlin_compiler::fault;
use marlin_compiler::ops::{Conduct, Op};
use marlin_compiler::plan::Work;
use marlin_compiler::program::SiteId;

use super::{Flow, Machine, Stop, World};
use crate::base::Shown;
use crate::blocks::driver::Step;
use crate::kernels::random::Keys;
use crate::value::Value;
use crate::{apply, formats};

impl Machine<'_> {
    /// Applies an operator that needs no plan, wherever its operands are.
    pub(super) fn apply_anywhere(&mut self, op: &Op, args: &mut [Value], site: SiteId) -> Flow<Value> {
        if let (Op::Rows | Op::Cols, [matrix @ (Value::Renumbered(_) | Value::Truths(_) | Value::Unbuilt(_))]) =
            (op, &*args)
        {
            return Ok(Value::Int(matrix.shape().map_or(0, |shape| shape.size()[usize::from(*op == Op::Cols)]) as i64));
        }
        args.iter_mut().try_for_each(Value::make_plain).map_err(|fault| self.stop(fault, site))?;
        self.apart_if_needed(Some(op), args, site, |machine, args| machine.apply_to_plain(op, args, site))
    }

    pub(super) fn apply_to_plain(&mut self, op: &Op, args: &mut [Value], site: SiteId) -> Flow<Value> {
        if *op != Op::Keep && self.driver.is_needed_for(Some(op)) {
            let step = Step { work: &Work::Apply(op.clone()), results: &[None], wants_rows: false, reuse: None };
            if let Some(mut results) =
                self.driver.run(&self.context, step, args).map_err(|fault| self.stop(fault, site))?
            {
                return Ok(results.swap_remove(0));
            }
        }
        self.apply(op, args, site)
    }

    /// Applies any operator, effects included.
    pub(super) fn apply(&mut self, op: &Op, args: &mut [Value], site: SiteId) -> Flow<Value> {
        match (op, &mut self.world) {
            _ if op.is(Conduct::Visible) && self.context.check_cancelled().is_err() => Err(Stop::Cancelled),
            (Op::RandomKey, _) => {
                Ok(Value::Int(args.first().map_or_else(|| self.keys.next_key(), |seed| Keys::pinned(seed.int()))))
            }
            (Op::RandomPosition, _) => {
                self.keys.calls = args.first().map_or(self.keys.calls, |calls| calls.int() as u64);
                Ok(Value::Int(self.keys.calls as i64))
            }
            (Op::Keep, Some(world)) => {
                world.values = args.iter_mut().map(std::mem::take).collect();
                Ok(Value::Nothing)
            }
            (Op::Now, Some(world)) => Ok(Value::Float(world.started.elapsed().as_secs_f64())),
            (Op::Input(number), Some(world)) => {
                let input = std::mem::take(&mut world.values[*number]);
                self.driver.spread(&self.context, input).map_err(|fault| self.stop(fault, site))
            }
            (Op::Output(name), Some(world)) => {
                let output = std::mem::take(&mut args[0])
                    .for_the_caller()
                    .map(|output| world.outputs.push((name.clone(), output)));
                output.map(|()| Value::Nothing).map_err(|fault| self.stop(fault, site))
            }
            (Op::Warn, Some(world)) => {
                (world.console.warn)(self.program.diagnose(fault!("{}", args[0].text()), site, &[]));
                Ok(Value::Nothing)
            }
            (Op::Print, Some(World { screen: Some(screen), .. })) if args.len() > 1 => {
                screen.show(Shown::Table(args[0].text().into()));
                Ok(Value::Nothing)
            }
            (Op::Call(primitive), Some(World { screen: Some(screen), .. })) if primitive.name == "plot" => {
                let shown = formats::plot(&self.context, args, true).map(|chart| screen.show(chart));
                shown.map(|()| Value::Nothing).map_err(|fault| self.stop(fault, site))
            }
            (Op::Print, Some(world)) => {
                match world.console.printed.write_all([args[0].text(), "\n"].concat().as_bytes()) {
                    Ok(()) => Ok(Value::Nothing),
                    Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Stop::OutputClosed),
                    Err(error) => Err(self.stop(fault!("cannot print: {error}"), site)),
                }
            }
            _ => apply::apply(&self.context, op, args).map_err(|fault| self.stop(fault, site)),
        }
    }
}
