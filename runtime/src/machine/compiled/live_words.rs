//! Which of the words that a loop writes are still needed at each instruction. Storing only those on the way out keeps
//! the others from taking up registers.

use marlin_compiler::program::Program;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::machine::code::{Address, Code, Instruction};
use crate::machine::scalar::Word;

pub fn live_words(program: &Program, code: &Code, number: usize) -> FxHashMap<Address, Vec<Word>> {
    let words: Vec<_> = code.instructions.iter().map(|instruction| instruction.words(program)).collect();
    let own: FxHashSet<Word> =
        words[code.loops[number].body.clone()].iter().flat_map(|own| own.1.iter().copied()).collect();
    let mut before = vec![Vec::new(); words.len() + 1];
    let mut reads: Vec<(Address, Word)> = Vec::new();
    for (address, instruction) in code.instructions.iter().enumerate() {
        reads.extend(words[address].0.iter().map(|&word| (address, word)));
        match *instruction {
            Instruction::Jump(to) => before[to].push(address),
            Instruction::Repeat(number) => {
                let saved = code.loops[number].place.iter().flat_map(|&place| &program.places.all[place].values);
                reads.extend(saved.map(|&(_, value)| (address, value)));
                before[code.loops[number].body.start].push(address)
            }
            Instruction::Return => {}
            Instruction::JumpIf { to, .. } | Instruction::EndColumn { again: to, .. } => {
                [to, address + 1].into_iter().for_each(|next| before[next].push(address))
            }
            Instruction::Collect { collect, after } => {
                [after, address + 1].into_iter().for_each(|next| before[next].extend([address, after - 1]));
                reads.push((after - 1, collect.item));
            }
            _ => before[address + 1].push(address),
        }
    }
    reads.retain(|read| own.contains(&read.1));
    let mut live: FxHashMap<Address, Vec<Word>> = FxHashMap::default();
    let mut seen = FxHashSet::default();
    while let Some((address, word)) = reads.pop() {
        if seen.insert((address, word)) {
            live.entry(address).or_default().push(word);
            reads.extend(
                before[address]
                    .iter()
                    .filter(|&&earlier| !words[earlier].1.contains(&word))
                    .map(|&earlier| (earlier, word)),
            );
        }
    }
    live
}
