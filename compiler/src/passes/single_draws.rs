//! Makes `rand(1, 1)[0]` and its like one operator on scalars, so that a loop of them needs no plan.

use rustc_hash::FxHashMap;

use crate::ops::{Conduct, Op};
use crate::program::{Apply, Block, Program, Statement, ValueId};

pub fn run(program: &mut Program) {
    let mut body = std::mem::take(&mut program.body);
    let mut reads = FxHashMap::default();
    body.reads().into_iter().for_each(|value| *reads.entry(value).or_insert(0) += 1);
    in_block(program, &reads, &mut body);
    program.body = body;
}

fn in_block(program: &Program, reads: &FxHashMap<ValueId, usize>, block: &mut Block) {
    // The position of each draw of one number that is read once.
    let mut draws = FxHashMap::default();
    for mut statement in std::mem::take(&mut block.statements) {
        statement.blocks_mut().for_each(|inner| in_block(program, reads, inner));
        if let Statement::Apply(apply) = &statement {
            if draws_one(program, apply) && reads.get(&apply.result) == Some(&1) {
                draws.insert(apply.result, block.statements.len());
            } else if takes_the_first(program, apply)
                && let Some(&position) = draws.get(&apply.args[0].value)
                && let Statement::Apply(draw) = &mut block.statements[position]
                && let Op::Call(primitive) = draw.op
            {
                (draw.op, draw.result) = (Op::Draw(primitive), apply.result);
                continue;
            }
        }
        block.statements.push(statement);
    }
}

fn draws_one(program: &Program, apply: &Apply) -> bool {
    let made = program.values[apply.result].facts.matrix();
    apply.op.is(Conduct::Random) && made.is_some_and(|made| (made.rows, made.cols) == (Some(1), Some(1)))
}

fn takes_the_first(program: &Program, apply: &Apply) -> bool {
    let is_zero = |value: ValueId| program.constant(value).and_then(|index| index.int()) == Some(0);
    apply.op == Op::Element && apply.args[1..].iter().all(|index| is_zero(index.value))
}
