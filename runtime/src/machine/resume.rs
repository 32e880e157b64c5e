//! Saves the machine between two instructions, and starts it from there again.

use std::path::Path;
use std::time::{Duration, Instant};

use marlin_compiler::fault;
use marlin_compiler::ops::{Conduct, Op};
use marlin_compiler::program::Apply;
use marlin_compiler::types::Type;

use super::code::{Address, Instruction};
use super::{Flow, Machine, Settings};
use crate::checkpoint::{Checkpoints, Position};
use crate::formats;
use crate::value::Value;

impl Machine<'_> {
    pub(super) fn run_resumably(&mut self, folder: &Path, settings: &Settings) -> Flow<()> {
        // The room on the disk changes, and decides only what is refused.
        let cluster = marlin_compiler::layout::Cluster {
            large: [self.options.cluster.large[0], 0.0],
            memory: settings.memory.unwrap_or(0) as f64,
            ..self.options.cluster
        };
        let options =
            (env!("CARGO_PKG_VERSION"), settings.seed, settings.threads, settings.optimize, settings.backend, cluster);
        let mut checkpoints =
            Checkpoints::open(folder, &format!("{options:?} {:?} {:?}", std::env::current_dir().ok(), self.program))
                .map_err(|fault| self.stop(fault, 0))?;
        let mut start = 0;
        if let Some((position, cells)) = checkpoints
            .load(&self.context, self.driver, |position, cells| self.can_take(position, cells))
            .map_err(|fault| self.stop(fault, 0))?
        {
            (start, self.words, self.cells, self.keys.calls) =
                (position.address, position.words, cells, position.random_calls);
            self.world.iter_mut().for_each(|world| {
                world.started = Instant::now().checked_sub(position.elapsed).unwrap_or(world.started)
            });
        }
        self.checkpoints = Some(checkpoints);
        self.interpret(start)?;
        self.checkpoints.take().into_iter().for_each(Checkpoints::clear);
        Ok(())
    }

    /// Compiled loops index the registers unchecked, and kernels rely on their types.
    fn can_take(&self, Position { address, words, .. }: &Position, cells: &[Value]) -> bool {
        let (code, values) = (self.code, &self.program.values);
        let is_inside_collect = |(start, instruction): (Address, &Instruction)| matches!(instruction, Instruction::Collect { after, .. } if (start + 1..*after).contains(address));
        if (words.len(), cells.len()) != (self.words.len(), self.cells.len()) {
            return false;
        }
        // Values that take turns in a cell may differ in type.
        let mut suits = vec![false; cells.len()];
        for (info, &cell) in values.iter().zip(&code.cell_of).filter(|(_, cell)| **cell < cells.len()) {
            suits[cell] = suits[cell] || cells[cell].is_nothing_or(&info.ty);
        }
        !suits.contains(&false)
            && values.iter().zip(words).all(|(info, &word)| info.ty != Type::Bool || word <= 1)
            && *address < code.instructions.len()
            && !code.instructions.iter().enumerate().any(is_inside_collect)
    }

    fn save(&mut self, address: Address) -> Flow<()> {
        let elapsed = self.world.as_ref().map_or(Duration::ZERO, |world| world.started.elapsed());
        let position = Position { address, words: self.words.clone(), random_calls: self.keys.calls, elapsed };
        let saved =
            self.checkpoints.as_mut().map_or(Ok(()), |own| own.save(&self.context, self.driver, position, &self.cells));
        saved.map_err(|fault| self.stop(fault, 0))
    }

    /// What `list` has gathered so far is in no register, so nothing is saved inside it.
    #[inline]
    pub(super) fn save_if_due(&mut self, address: Address) -> Flow<()> {
        if self.checkpoints.as_ref().is_some_and(Checkpoints::is_due)
            && self.collecting == 0
            && self.column.is_none()
            && self.sharing.is_none()
        {
            self.save(address)
        } else {
            Ok(())
        }
    }

    /// Before the instruction at this address, which may read or write a file.
    pub(super) fn mind_files(&mut self, apply: &Apply, address: Address) -> Flow<()> {
        if self.checkpoints.is_none() || !apply.op.touches_files() {
            return Ok(());
        }
        let args: Vec<_> = apply.args.iter().map(|arg| self.peek(arg.value)).collect();
        let Some(checkpoints) = &mut self.checkpoints else { return Ok(()) };
        let paths = if let Op::Call(primitive) = apply.op { primitive.paths } else { &[] };
        let read =
            paths.iter().filter_map(|&position| args[position].given()).flat_map(|path| formats::versions(path.text()));
        checkpoints.note_reading(read.collect(), Path::new(args[0].text()));
        match (
            apply.op.is(Conduct::WritesFile) && checkpoints.must_precede_writing(Path::new(args[0].text())),
            self.collecting,
        ) {
            (false, _) => Ok(()),
            (true, 0) => self.save(address),
            (true, _) => Err(self.stop(
                fault!("a run cannot be saved before this `write`, which is inside `list`").help("use a `for` loop"),
                apply.site,
            )),
        }
    }
}
