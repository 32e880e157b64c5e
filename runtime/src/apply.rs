//! The kernel of each pure operator that passes can take apart. Dense element-wise work and reductions run in stages instead.

use std::sync::Arc;

use marlin_compiler::facts::{Element, Facts};
use marlin_compiler::fault;
use marlin_compiler::ops::text::{self, Piece};
use marlin_compiler::ops::{Axis, Op, Route, Solving, infer, to_index, to_int};
use marlin_compiler::types::Type;
use marlin_compiler::units::counted;

use crate::base::{Context, Result};
use crate::kernels::{assign, create, form, join, kronecker, listed_rows, positions, product, select, sparse};
use crate::linalg::{self, Factors};
use crate::matrix::{Matrix, Operand, display};
use crate::primitives::{Entry, entry_of};
use crate::value::{FactorPlace, Factored, Value, positions_of};

/// An operand that nothing else holds may be taken over by the result.
pub fn apply(context: &Context, op: &Op, args: &mut [Value]) -> Result<Value> {
    let optional = |position: usize| args.get(position).map_or(0.0, Value::float);
    Ok(match op {
        Op::Cell(cell) => match cell.apply(optional(0), optional(1), optional(2)) {
            truth if cell.is_predicate() => Value::Bool(truth != 0.0),
            number => Value::Float(number),
        },
        Op::Int(op) => {
            match op.apply(args[0].int(), args[1].int()).ok_or_else(|| op.fault(args[0].int(), args[1].int()))? {
                truth if op.is_comparison() => Value::Bool(truth != 0),
                number => Value::Int(number),
            }
        }
        Op::Choose => args[if args[0].holds() { 1 } else { 2 }].clone(),
        Op::Cast(Type::Int) if matches!(args[0], Value::Float(_)) => Value::Int(to_int(args[0].float())?),
        Op::Cast(ty) => std::mem::take(&mut args[0]).widened(ty),
        Op::ToIndex => Value::Int(to_index(args[0].float())?),
        Op::Format(pieces) => formatted(pieces, args)?,
        Op::CompareStrings => Value::Int(args[0].text().cmp(args[1].text()) as i64),
        Op::Pack => Value::Tuple(args.iter_mut().map(std::mem::take).collect()),
        Op::Field(position) => args[0].items()[*position].clone(),
        Op::Heading => Value::String(display::heading((args[0].size(), args[1].size()), args[2].holds()).into()),
        Op::EmptyList => Value::List(Default::default()),
        Op::ListLength => Value::Int(args[0].items().len() as i64),
        Op::ListGet => args[0].items()[list_position(&args[0], &args[1])?].clone(),
        Op::ListSet | Op::ListAppend => {
            let (mut list, item) = (std::mem::take(&mut args[0]), std::mem::take(&mut args[1]));
            match args.get(2).map(|index| list_position(&list, index)).transpose()? {
                Some(position) => list.list_mut().set(position, item)?,
                None => list.list_mut().push(item)?,
            }
            list
        }
        Op::ExpectSize(complaint) if args[0].int() != args[1].int() => {
            return Err(text::size_fault(complaint, args[0].int(), args[1].int()));
        }
        Op::Assert if !args[0].holds() && args[1].text().is_empty() => return Err(fault!("`assert` failed")),
        Op::Assert if !args[0].holds() => return Err(fault!("{}", args[1].text())),
        Op::ExpectSize(_) | Op::Assert => Value::Nothing,
        Op::Call(primitive) if cfg!(debug_assertions) => checked_call(context, op, entry_of(primitive), args)?,
        Op::Call(primitive) => entry_of(primitive).run(context, args)?,
        Op::Draw(primitive) => Value::Float(entry_of(primitive).run(context, args)?.matrix().get(0, 0)),

        Op::Rows => Value::Int(args[0].matrix().rows() as i64),
        Op::Cols => Value::Int(args[0].matrix().cols() as i64),
        Op::IsSparse => Value::Bool(args[0].matrix().is_sparse()),
        Op::Element => Value::Float(select::element(args[0].matrix(), args[1].int(), args.get(2).map(Value::int))?),
        &Op::Reduce(reduction, axis) => match sparse::reduce(reduction, axis, args[1].holds(), args[0].matrix())? {
            total if axis == Axis::All => Value::Float(total.get(0, 0)),
            totals => totals.into(),
        },
        Op::Factor if let Value::Factors(factors) = &args[0] => {
            factors.here().check(context).map(|()| args[0].clone())?
        }
        &Op::Decompose(route) => FactorPlace::Here(decomposed(context, route, args)?).into(),
        Op::Factor => FactorPlace::Here(linalg::factor(context, args[0].take_matrix())?).into(),
        _ => making_a_matrix(context, op, args)?.into(),
    })
}

fn decomposed(context: &Context, route: Route, args: &mut [Value]) -> Result<Factors> {
    match route {
        Route::Whole | Route::Symmetric => Factors::of_whole(context, args[0].take_matrix(), route == Route::Symmetric),
        Route::LowRank => Factors::of_low_rank(
            context,
            args[0].sparse().clone(),
            [1, 2].map(|side| args[side].dense().clone()),
            args[3].float(),
            args.get(4).map(|core| core.matrix().to_dense()).transpose()?,
        ),
        Route::Kronecker => Factors::of_kronecker(context, args[0].take_matrix(), args[1].take_matrix()),
    }
}

fn formatted(pieces: &[Piece], args: &mut [Value]) -> Result<Value> {
    Value::ensure_printable(args)?;
    let (mut whole, pieces, args) = match (pieces, args) {
        ([Piece::Value(_), later @ ..], [Value::String(start), rest @ ..]) => (std::mem::take(start), later, rest),
        (_, args) => (Arc::default(), pieces, args),
    };
    text::assemble(Arc::make_mut(&mut whole), pieces, |text, position, decimals| {
        args[position].add_text(text, decimals)
    });
    Ok(Value::String(whole))
}

/// Stages rely on the shapes that the rules have given, so a kernel must make exactly those.
fn checked_call(context: &Context, op: &Op, entry: &Entry, args: &mut [Value]) -> Result<Value> {
    fn agrees(promised: &Facts, made: &Facts) -> bool {
        match (promised, made) {
            (Facts::Matrix(promised), Facts::Matrix(made)) => promised.join(made) == *promised,
            (Facts::Tuple(promised), Facts::Tuple(made)) => promised.iter().zip(made).all(|(a, b)| agrees(a, b)),
            _ => !matches!(promised, Facts::Matrix(_) | Facts::Tuple(_)),
        }
    }
    let facts: Vec<Facts> = args.iter().map(Value::facts).collect();
    let (promised, result) = (infer(op, &facts.iter().collect::<Vec<_>>())?.facts, entry.run(context, args)?);
    assert!(agrees(&promised, &result.facts()), "{op:?} promises {promised:?}, but makes {:?}", result.facts());
    Ok(result)
}

fn making_a_matrix(context: &Context, op: &Op, args: &mut [Value]) -> Result<Matrix> {
    let matrix = |position: usize| args[position].matrix();
    let factor = || args.get(2).filter(|_| *op != Op::SteeredProduct).map_or(1.0, Value::float);
    Ok(match op {
        Op::Diag => create::diag(matrix(0), args[1].int())?.into(),
        Op::OneHot => create::one_hot(matrix(0), args[1].size())?.into(),
        Op::Join { row_lengths, all_truth } if matches!(args, [Value::Matrix(_), ..]) => {
            join::join_onto(row_lengths, *all_truth, args[0].take_matrix(), &args[1..])?
        }
        Op::Join { row_lengths, all_truth } => join::join(row_lengths, *all_truth, &*args)?,
        Op::Transpose => args[0].take_matrix().transposed(),
        Op::Convert(element) => args[0].take_matrix().converted(*element)?,
        Op::Sparsify => matrix(0).to_sparse()?.into(),
        Op::AsIndex(flags) => positions::refuse_flags(*flags, matrix(0)).map(|()| args[0].take_matrix())?,
        Op::Select(selection) => select::select(
            matrix(0),
            positions_of(matrix(0).size(), *selection, &args[1..])?,
            select::Sharing::LargePartsOnly,
        )?,
        Op::Assign(selection, update) => {
            let positions = positions_of(matrix(0).size(), *selection, &args[2..])?;
            assign::assign(args[0].take_matrix(), positions, *update, std::mem::take(&mut args[1]).into_matrix()?)?
        }
        &Op::UpdateRows { update, scaling } => {
            let (table, factor) = (args[0].take_matrix().into_dense()?, args[1].float());
            let part = |pair: &[Value]| {
                Ok((pair[0].dense().clone().row_major()?, positions::listed(pair[1].matrix(), table.rows(), "row")?))
            };
            let parts: Vec<_> = args[2..].chunks(2).map(part).collect::<Result<_>>()?;
            listed_rows::update_by_sums(table, &parts, update, scaling, factor)?.into()
        }
        Op::SetElement => {
            let mut target = args[0].take_matrix();
            assign::set_element(&mut target, args[2].int(), args.get(3).map(Value::int), args[1].float())?;
            target
        }
        Op::Diagonal => form::diagonal(matrix(0))?.into(),
        Op::Product | Op::SteeredProduct if matrix(0).is_sparse() || matrix(1).is_sparse() => {
            sparse::product(context, matrix(0), matrix(1))?
        }
        Op::Partition | Op::Cache | Op::Gather => args[0].take_matrix(),
        Op::Product | Op::SteeredProduct => {
            let (factor, left) = (factor(), args[0].take_matrix().into_dense()?);
            product::product_over_left(context, left, args[1].dense(), factor)?.into()
        }
        Op::Cross => {
            product::product(context, &args[0].dense().clone().transposed(), args[1].dense(), factor())?.into()
        }
        &Op::Lower { crosses } => {
            let left = if crosses { args[0].dense().clone().transposed() } else { args[0].dense().clone() };
            product::lower_product(context, &left, args[1].dense(), factor())?.into()
        }
        &Op::AddLower { crosses } => {
            let (total, left) = (args[0].take_matrix().into_dense()?, args[1].dense().clone());
            let left = if crosses { left.transposed() } else { left };
            product::add_lower_product(context, &left, args[2].dense(), args[3].float(), total)?.into()
        }
        Op::Mirror => product::mirrored(args[0].take_matrix().into_dense()?)?.into(),
        Op::KronProduct => {
            let sides = args[2].take_matrix().into_dense()?;
            kronecker::product(context, args[0].matrix(), args[1].matrix(), sides)?.into()
        }
        Op::MaskedProduct => sparse::masked_product(context, args[0].sparse(), args[1].sparse(), args[2].sparse())?,
        Op::Centre => sparse::centre(args[0].sparse().clone(), args[1].dense())?.into(),
        _ if let Some((part, by_rows)) = op.as_solve() => {
            let sides = if by_rows { args[1].take_matrix().transposed() } else { args[1].take_matrix() };
            let solved = match (part, args[0].factors()) {
                (Solving::FirstHalf, Factored { place: FactorPlace::InBlocks(..), .. }) => sides.into_dense()?,
                (_, factors) => factors.here().substitute(context, sides, part)?,
            };
            if by_rows { solved.transposed() } else { solved }.row_major()?.into()
        }
        Op::Inverse => args[0].factors().here().inverse(context)?.into(),
        Op::Pattern => {
            let operands: Vec<_> = args[2..].iter().map(Value::sparse).collect();
            sparse::union(args[0].size(), args[1].size(), &operands)?.converted(Element::Mask)?.into()
        }
        Op::Sampled(sampled) => {
            let matrices: Vec<_> = args.iter().map(|arg| Operand::from(arg).matrix()).collect();
            let scalars: Vec<f64> = sampled.scalars.iter().map(|&arg| args[arg].float()).collect();
            sparse::evaluate(sampled, args[0].sparse(), &matrices, &scalars)?.into()
        }
        _ => unreachable!("the machine or the planner deals with {op:?}"),
    })
}

fn list_position(list: &Value, index: &Value) -> Result<usize> {
    let (length, index) = (list.items().len(), index.int());
    usize::try_from(index).ok().filter(|&position| position < length).ok_or_else(|| {
        fault!("the index {index} is outside this List of {}", counted(length, "item")).help("indices start at 0")
    })
}
