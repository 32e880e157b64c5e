//! Takes an item out of its List while a replacement is made from it, as in `L[i] = append(L[i], x)`, so that it can
//! change in place.

use rustc_hash::FxHashMap;

use crate::base::facts::{Constant, Facts};
use crate::base::types::Type;
use crate::ops::{Conduct, Op};
use crate::program::{Apply, Block, Program, Statement, ValueId, ValueInfo};

/// How deep two indices are compared.
const DEEPEST_INDEX: usize = 4;

pub fn run(program: &mut Program) {
    let mut body = std::mem::take(&mut program.body);
    in_block(program, &mut body);
    program.body = body;
}

fn in_block(program: &mut Program, block: &mut Block) {
    let mut seen = Seen::default();
    // By the position of the statement that each follows.
    let mut insertions = FxHashMap::default();
    for mut statement in std::mem::take(&mut block.statements) {
        statement.blocks_mut().for_each(|inner| in_block(program, inner));
        if let Statement::Apply(set) = &mut statement
            && set.op == Op::ListSet
            && is_worth_lending(program.ty(set.args[1].value))
            && let Some(position) = seen.taking_of(set, &block.statements)
        {
            let emptying = emptying(program, &block.statements[position].applies()[0]);
            set.args[0] = emptying.result.into();
            insertions.insert(position, emptying);
        }
        seen.note(&statement, block.statements.len());
        block.statements.push(statement);
    }
    for (position, statement) in std::mem::take(&mut block.statements).into_iter().enumerate() {
        block.statements.push(statement);
        block.statements.extend(insertions.remove(&position).map(Statement::Apply));
    }
}

fn is_worth_lending(item: &Type) -> bool {
    matches!(item, Type::Matrix | Type::String | Type::List(_) | Type::Tuple(..))
}

/// Positions among a block's statements so far.
#[derive(Default)]
struct Seen {
    definition: FxHashMap<ValueId, usize>,
    last_read: FxHashMap<ValueId, usize>,
}

impl Seen {
    fn note(&mut self, statement: &Statement, position: usize) {
        if statement.blocks().next().is_some() {
            // A nested block may read any List, or leave with it.
            self.last_read.clear();
        }
        for apply in statement.applies() {
            self.definition.insert(apply.result, position);
            self.last_read.extend(apply.args.iter().map(|arg| (arg.value, position)));
        }
    }

    /// The last statement to read the List, if that takes the very item which `set` replaces.
    fn taking_of(&mut self, set: &Apply, statements: &[Statement]) -> Option<usize> {
        let position = self.last_read.remove(&set.args[0].value)?;
        let get = &statements[position].applies()[0];
        let is_same_item =
            get.op == Op::ListGet && self.are_equal([get.args[1].value, set.args[2].value], statements, DEEPEST_INDEX);
        is_same_item.then_some(position)
    }

    fn are_equal(&self, values: [ValueId; 2], statements: &[Statement], depth: usize) -> bool {
        let made_by = values.map(|value| self.definition.get(&value).map(|&at| &statements[at].applies()[0]));
        match made_by {
            _ if values[0] == values[1] => true,
            [Some(a), Some(b)] if depth > 0 && a.op == b.op && a.args.len() == b.args.len() => {
                !a.op.is(Conduct::Effect)
                    && a.args
                        .iter()
                        .zip(&b.args)
                        .all(|(a, b)| self.are_equal([a.value, b.value], statements, depth - 1))
            }
            _ => false,
        }
    }
}

/// The statement that gives the List of `get` with nothing in the place of its item.
fn emptying(program: &mut Program, get: &Apply) -> Apply {
    let (list, item) = (get.args[0], &program.values[get.result]);
    let like_item = |ty, facts| ValueInfo { ty, facts, name: None, ..*item };
    let nothing = ValueInfo { depth: 0, varies_to: 0, ..like_item(Type::Nothing, Facts::Constant(Constant::Nothing)) };
    let emptied = like_item(program.ty(list.value).clone(), Facts::Unknown);
    let first = program.values.len();
    program.values.extend([nothing, emptied]);
    let args = [list, first.into(), get.args[1]].into_iter().collect();
    Apply { op: Op::ListSet, args, result: first + 1, result_unused: false, site: get.site }
}
