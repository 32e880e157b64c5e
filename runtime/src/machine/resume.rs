//! Saves the machine at a place of the script, and starts it from there again.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use marlin_compiler::facts::{Facts, MatrixFacts};
use marlin_compiler::fault;
use marlin_compiler::ops::{Conduct, Op};
use marlin_compiler::program::{Apply, Place, ValueId};
use marlin_compiler::types::Type;
use marlin_compiler::units::bytes;

use super::code::{Address, Instruction};
use super::{Flow, Machine, Settings};
use crate::base::Result;
use crate::blocks::stored::require;
use crate::checkpoint::{Checkpoints, Identity, Keyed, Position};
use crate::kernels::random::GENERATOR;
use crate::simd::Level;
use crate::value::Value;

/// Kernels and compiled loops rely on what the checker knows of a value.
fn fits(value: &Value, ty: &Type, facts: &Facts) -> bool {
    let agrees = |known: &MatrixFacts| {
        value.shape().is_some_and(|shape| {
            known.rows.is_none_or(|rows| rows == shape.rows)
                && known.cols.is_none_or(|cols| cols == shape.cols)
                && known.element.is_none_or(|element| element == shape.element)
        })
    };
    value.is_nothing_or(ty)
        && (value.given().is_some() || *ty == Type::Nothing)
        && (*ty != Type::Matrix || facts.matrix().is_none_or(agrees))
}

impl Machine<'_> {
    pub(super) fn run_resumably(&mut self, folder: &Path, settings: &Settings) -> Flow<()> {
        let opened = Checkpoints::open(folder, self.identity(settings), settings.checkpoint_interval);
        let mut checkpoints = opened.map_err(|fault| self.stop(fault, 0))?;
        let start = self.resume(&mut checkpoints);
        let start =
            start.map_err(|fault| self.stop(fault.within(format!("cannot resume from {}", folder.display())), 0))?;
        self.checkpoints = Some(checkpoints);
        self.interpret(start)?;
        self.checkpoints.take().into_iter().for_each(Checkpoints::clear);
        Ok(())
    }

    fn identity(&self, settings: &Settings) -> Identity {
        let (cluster, places) = (self.options.cluster, &self.program.places);
        let own = [
            ("release", Some(env!("CARGO_PKG_VERSION").into())),
            ("processor", Some(format!("{:?}", Level::best()))),
            ("threads", Some(settings.threads.to_string())),
            ("memory", settings.memory.map(|memory| bytes(memory as f64))),
            ("the machine's memory", (settings.memory.is_none() && !cluster.is_remote).then(|| bytes(cluster.memory))),
            ("optimizer", Some(if settings.optimize { "on" } else { "off" }.into())),
            ("products", Some(format!("{:?}", settings.backend))),
            ("nodes", cluster.is_remote.then(|| cluster.nodes.to_string())),
            ("cores of a node", cluster.is_remote.then(|| cluster.cores.to_string())),
            ("split", cluster.forced.split.map(|split| split.to_string())),
            ("multiply", cluster.forced.multiply.map(|strategy| strategy.name().into())),
            ("push", settings.push.map(|kind| format!("{kind:?}"))),
            ("hubs", settings.hubs.map(|hubs| hubs.to_string())),
        ];
        Identity {
            script: places.statements.iter().map(|statement| statement.hash.clone()).collect(),
            params: places.params.clone(),
            seed: settings.seed,
            generator: GENERATOR.into(),
            settings: own.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect(),
        }
    }

    /// Each place that the run can reach, and the address at which it goes on from there.
    fn entries(&self) -> impl Iterator<Item = (&Place, Address)> {
        let heads = self.code.loops.iter().filter_map(|own| Some((own.place?, own.body.start)));
        let others = (1..).zip(&self.code.instructions).filter_map(|(next, instruction)| match instruction {
            Instruction::Apply(apply) if let Op::Place(place) = apply.op => Some((place, next)),
            _ => None,
        });
        heads.chain(others).map(|(place, address)| (&self.program.places.all[place], address))
    }

    /// Each value once, with all its keys.
    fn keyed(&self, place: &Place) -> BTreeMap<ValueId, Keyed> {
        let mut values = BTreeMap::new();
        for (key, value) in &place.values {
            let once = (self.program.values[*value].depth == 0).then_some(*value);
            values
                .entry(*value)
                .or_insert(Keyed { keys: Vec::new(), value: Value::Nothing, ty: self.program.ty(*value).clone(), once })
                .keys
                .push(key.clone());
        }
        values
    }

    /// Gives the address to start at.
    fn resume(&mut self, checkpoints: &mut Checkpoints) -> Result<Address> {
        let program = self.program;
        let Some(found) = checkpoints.find(&program.places.statements)? else { return Ok(0) };
        let Position { place: path, random_calls, seconds } = found.position();
        let (place, start) = self.entries().find(|entry| entry.0.path == *path).ok_or_else(|| {
            checkpoints.refusal(fault!("it was saved at `{path}`, a place that this release of Marlin does not have"))
        })?;
        let needed = self.keyed(place).into_iter().filter(|(value, _)| program.constant(*value).is_none());
        let ((numbers, mut values), site): ((Vec<_>, Vec<_>), _) = (needed.unzip(), place.site);
        checkpoints.load(&self.context, self.driver, &found, &mut values)?;
        for (number, Keyed { value, .. }) in numbers.into_iter().zip(values) {
            require(fits(&value, program.ty(number), &program.values[number].facts))?;
            self.store(number, value);
        }
        for (number, own) in self.code.loops.iter().enumerate().filter(|(_, own)| own.body.contains(&start)) {
            own.counter.into_iter().for_each(|counter| self.words[counter.limit] = self.words[counter.end]);
            self.cross_boundary(number, true);
        }
        self.keys.calls = *random_calls;
        if let Some(world) = &mut self.world {
            let elapsed = Duration::try_from_secs_f64(*seconds).unwrap_or_default();
            world.started = Instant::now().checked_sub(elapsed).unwrap_or(world.started);
            found.warning.into_iter().for_each(|warning| (world.console.warn)(program.diagnose(warning, site, &[])));
        }
        Ok(start)
    }

    #[cold]
    fn save(&mut self, place: &Place, must: bool) -> Flow<()> {
        let seconds = self.world.as_ref().map_or(0.0, |world| world.started.elapsed().as_secs_f64());
        let position = Position { place: place.path.clone(), random_calls: self.keys.calls, seconds };
        let filled = |(number, keyed)| Keyed {
            value: self.program.constant(number).map_or_else(|| self.peek(number), Value::from),
            ..keyed
        };
        let values: Vec<Keyed> = self.keyed(place).into_iter().map(filled).collect();
        let saved = self.checkpoints.as_mut().map(|own| own.save(&self.context, self.driver, position, &values, must));
        saved.unwrap_or(Ok(())).map_err(|fault| self.stop(fault, place.site))
    }

    #[inline]
    pub(super) fn save_if_due(&mut self, place: Option<usize>) -> Flow<()> {
        let (Some(checkpoints), Some(place)) = (&self.checkpoints, place) else { return Ok(()) };
        let place = &self.program.places.all[place];
        if checkpoints.is_due(place.is_bound_to_release) && self.sharing.is_none() {
            self.save(place, false)
        } else {
            Ok(())
        }
    }

    pub(super) fn pass_place(&mut self, number: usize) -> Flow<()> {
        let place = &self.program.places.all[number];
        let target = place.target.map(|path| self.peek(path));
        let must = self
            .checkpoints
            .as_mut()
            .zip(target)
            .is_some_and(|(own, path)| own.must_precede_writing(path.text().as_ref()));
        if must { self.save(place, true) } else { self.save_if_due(Some(number)) }
    }

    /// Before an instruction that may read or write a file.
    pub(super) fn mind_files(&mut self, apply: &Apply) -> Flow<()> {
        if self.checkpoints.is_none() || !apply.op.touches_files() {
            return Ok(());
        }
        let args: Vec<_> = apply.args.iter().map(|arg| self.peek(arg.value)).collect();
        let Some(checkpoints) = &mut self.checkpoints else { return Ok(()) };
        let paths = if let Op::Call(primitive) = apply.op { primitive.paths } else { &[] };
        let noted = paths
            .iter()
            .filter_map(|&position| args[position].given())
            .try_for_each(|path| checkpoints.note_reading(path.text()));
        // A `write` that has a place has been seen to there.
        if apply.op.is(Conduct::WritesFile) && checkpoints.must_precede_writing(args[0].text().as_ref()) {
            let fault = fault!("a run cannot be saved before this `write`, which is inside `list` or `grad`");
            return Err(self.stop(fault.help("write in a `for` loop, outside them"), apply.site));
        }
        noted.map_err(|fault| self.stop(fault, apply.site))
    }
}
