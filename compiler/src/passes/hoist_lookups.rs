//! Moves what a graph remembers, such as its degrees, out of the loops that ask for it, so that those can be compiled.

use crate::ops::Conduct;
use crate::program::{Block, Program, Statement};

pub fn run(program: &mut Program) {
    let mut body = std::mem::take(&mut program.body);
    in_block(program, &mut body, 0);
    program.body = body;
}

/// `depth` loops enclose the block.
fn in_block(program: &mut Program, block: &mut Block, depth: usize) {
    for mut statement in std::mem::take(&mut block.statements) {
        let is_loop = matches!(statement, Statement::Loop { .. } | Statement::Collect(_));
        statement.blocks_mut().for_each(|inner| in_block(program, inner, depth + usize::from(is_loop)));
        if let Statement::Loop { body, .. } = &mut statement
            && !super::segments::reads_the_clock(body)
        {
            take_lookups(program, body, depth, &mut block.statements);
        }
        block.statements.push(statement);
    }
}

/// Those whose operands lie within no more than `depth` loops.
fn take_lookups(program: &mut Program, block: &mut Block, depth: usize, taken: &mut Vec<Statement>) {
    for mut statement in std::mem::take(&mut block.statements) {
        match &statement {
            Statement::Apply(apply)
                if apply.op.is(Conduct::Remembered)
                    && apply.args.iter().all(|arg| program.values[arg.value].depth <= depth) =>
            {
                let result = &mut program.values[apply.result];
                (result.depth, result.varies_to) = (depth, result.varies_to.min(depth));
                taken.push(statement);
            }
            _ => {
                if !matches!(statement, Statement::Loop { .. } | Statement::Collect(_)) {
                    statement.blocks_mut().for_each(|inner| take_lookups(program, inner, depth, taken));
                }
                block.statements.push(statement);
            }
        }
    }
}
