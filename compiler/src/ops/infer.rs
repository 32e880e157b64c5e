//! Each operator's shape rule, and constant folding. The checker and the planner share them, so an
//! error reads the same whether it is found before the run or during it.

use smallvec::SmallVec;

use super::{Axis, Op, Reduction, Route, infer_cells, infer_selection, text, to_index, to_int};
use crate::base::diagnostic::Fault;
use crate::base::facts::{Constant, Element, Facts, MatrixFacts};
use crate::base::types::Type;
use crate::base::units::counted;
use crate::fault;
use crate::layout::{Steering, counts_of_blocks};

pub struct Inferred {
    pub facts: Facts,
    /// The scalar operands whose values would tell more.
    pub wanted: SmallVec<[usize; 2]>,
}

pub fn infer(op: &Op, args: &[&Facts]) -> Result<Inferred, Fault> {
    if let Some(constant) = fold(op, args) {
        return Ok(Inferred { facts: Facts::Constant(constant), wanted: SmallVec::new() });
    }
    let mut operands = Operands { args, wanted: SmallVec::new() };
    let facts = rule(op, &mut operands)?;
    facts.matrix().iter().flat_map(|matrix| [matrix.rows, matrix.cols]).flatten().try_for_each(addressable)?;
    Ok(Inferred { facts, wanted: operands.wanted })
}

/// An operation that would fail is left for the run, which may never reach it.
fn fold(op: &Op, args: &[&Facts]) -> Option<Constant> {
    let constant = |position: usize| args.get(position)?.constant();
    let int = |position| constant(position)?.int();
    let float = |position| constant(position)?.float();
    let size = |size: Option<usize>| Some(Constant::Int(size? as i64));
    match op {
        Op::Constant(constant) => Some(constant.clone()),
        Op::Cell(cell) => {
            let operand = |position| if position < args.len() { float(position) } else { Some(0.0) };
            let result = cell.apply(operand(0)?, operand(1)?, operand(2)?);
            Some(if cell.is_predicate() { Constant::Bool(result != 0.0) } else { Constant::Float(result) })
        }
        Op::Int(op) => {
            let result = op.apply(int(0)?, int(1)?)?;
            Some(if op.is_comparison() { Constant::Bool(result != 0) } else { Constant::Int(result) })
        }
        Op::Choose => constant(if int(0)? != 0 { 1 } else { 2 }).cloned(),
        Op::Cast(Type::Float) => float(0).map(Constant::Float),
        Op::Cast(Type::Int) => int(0).or_else(|| to_int(float(0)?).ok()).map(Constant::Int),
        Op::ToIndex => to_index(float(0)?).ok().map(Constant::Int),
        Op::Format(pieces) => {
            let constants: Vec<_> = args.iter().map(|arg| arg.constant()).collect::<Option<_>>()?;
            let mut text = String::new();
            text::assemble(&mut text, pieces, |text, position, decimals| {
                text.push_str(&text::constant_text(constants[position], decimals))
            });
            (text.len() < 1 << 16).then(|| Constant::String(text.into()))
        }
        Op::CompareStrings => match (constant(0)?, constant(1)?) {
            (Constant::String(a), Constant::String(b)) => Some(Constant::Int(a.cmp(b) as i64)),
            _ => None,
        },
        Op::ExpectSize(_) => (int(0)? == int(1)?).then_some(Constant::Nothing),
        Op::Assert => (int(0)? != 0).then_some(Constant::Nothing),
        Op::Rows => size(args[0].matrix()?.rows),
        Op::Cols => size(args[0].matrix()?.cols),
        Op::IsSparse => args[0].matrix()?.sparse.map(Constant::Bool),
        _ => None,
    }
}

/// What a shape rule is given.
pub struct Operands<'a> {
    pub args: &'a [&'a Facts],
    wanted: SmallVec<[usize; 2]>,
}

impl Operands<'_> {
    pub fn matrix(&self, position: usize) -> MatrixFacts {
        self.args[position].matrix().copied().unwrap_or(MatrixFacts::UNKNOWN)
    }

    /// Whether an operand that may be left out is there.
    pub fn is_given(&self, position: usize) -> bool {
        self.args[position].constant() != Some(&Constant::Nothing)
    }

    /// The value of a scalar that the result's shape depends on.
    pub fn value(&mut self, position: usize) -> Option<&Constant> {
        let value = self.args[position].constant();
        if value.is_none() {
            self.wanted.push(position);
        }
        value
    }

    pub fn int(&mut self, position: usize) -> Option<i64> {
        self.value(position)?.int()
    }

    pub fn float(&mut self, position: usize) -> Option<f64> {
        self.value(position)?.float()
    }

    pub fn size(&mut self, position: usize) -> Result<Option<usize>, Fault> {
        let checked = |size: i64| size.try_into().map_err(|_| fault!("a size cannot be negative, but this is {size}"));
        self.int(position).map(checked).transpose()
    }

    /// The length of an operand that must be a single row or column.
    pub fn length(&self, position: usize) -> Result<Option<usize>, Fault> {
        let vector = self.matrix(position);
        match (vector.rows, vector.cols) {
            (length, Some(1)) | (Some(1), length) => Ok(length),
            (Some(_), Some(_)) => Err(fault!("a single row or column is needed, but this is {vector}")),
            _ => Ok(None),
        }
    }

    pub fn square(&self, position: usize) -> Result<MatrixFacts, Fault> {
        let matrix = self.matrix(position);
        let size =
            agree(matrix.rows, matrix.cols).ok_or_else(|| fault!("a square matrix is needed, but this is {matrix}"))?;
        Ok(matrix.sized(size, size))
    }

    /// The element of arithmetic on all the matrix operands.
    pub fn element(&self) -> Option<Element> {
        infer_cells::widest(self.args).map(Element::numeric)
    }

    /// A dense result of arithmetic on the operands.
    pub fn dense(&self, rows: Option<usize>, cols: Option<usize>) -> Facts {
        MatrixFacts::dense(rows, cols, self.element()).into()
    }

    /// The solution of a system whose matrix and right side are the first two operands.
    pub fn solution(&self) -> Result<Facts, Fault> {
        let (a, b) = (self.matrix(0), self.matrix(1));
        agree(a.rows, b.rows).ok_or_else(|| {
            fault!("the matrix is {a} and the right side {b}, but they need the same number of rows")
                .help_if(a.rows == b.cols, "the right side may need `.t`")
        })?;
        Ok(self.dense(a.cols, b.cols))
    }
}

/// The size that two must share, or `None` if they are known to differ.
pub fn agree(a: Option<usize>, b: Option<usize>) -> Option<Option<usize>> {
    if a.is_some() && b.is_some() && a != b { None } else { Some(a.or(b)) }
}

/// Whether all of several things hold, of which some may be unknown.
pub fn all_hold(flags: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut all = Some(true);
    for flag in flags {
        if flag == Some(false) {
            return flag;
        }
        all = all.and(flag);
    }
    all
}

/// Positions are held in Floats, which count no further exactly.
pub fn addressable(size: usize) -> Result<(), Fault> {
    if size > 1 << f64::MANTISSA_DIGITS {
        let more = if size == usize::MAX { "more than " } else { "" };
        return Err(fault!("a matrix can have up to 2^53 rows or columns, but this has {more}{size}"));
    }
    Ok(())
}

fn rule(op: &Op, operands: &mut Operands) -> Result<Facts, Fault> {
    let a = if operands.args.is_empty() { MatrixFacts::UNKNOWN } else { operands.matrix(0) };
    let numeric = a.element.map(Element::numeric);
    Ok(match op {
        Op::Cell(cell) => infer_cells::cell(*cell, operands)?,
        Op::Map(formula) => infer_cells::map(formula, operands),
        Op::Join { row_lengths, all_truth } => infer_selection::join(row_lengths, *all_truth, operands)?,
        Op::AsIndex(flags) => infer_selection::as_index(*flags, operands)?,
        Op::Select(selection) => infer_selection::select(*selection, operands)?,
        Op::Assign(selection, _) => infer_selection::assign(*selection, operands)?,
        Op::SetElement => infer_selection::set_element(operands)?,
        Op::Element if operands.args.len() == 2 => infer_selection::one_index(&a).map(|()| Facts::Unknown)?,
        Op::Pack => Facts::Tuple(operands.args.iter().map(|&arg| forget_constant(arg)).collect()),
        Op::Field(position) => match operands.args[0] {
            Facts::Tuple(items) => items[*position].clone(),
            _ => Facts::Unknown,
        },
        Op::ExpectSize(complaint) => match (operands.args[0].constant(), operands.args[1].constant()) {
            (Some(Constant::Int(actual)), Some(Constant::Int(expected))) => {
                return Err(text::size_fault(complaint, *actual, *expected));
            }
            _ => Facts::Unknown,
        },
        Op::Reduce(reduction, axis) => reduce(*reduction, *axis, operands),
        Op::Fill => MatrixFacts::doubles(operands.size(0)?, operands.size(1)?).into(),
        Op::Diag => {
            let length = operands.length(0).map_err(|fault| fault.help("`diagonal(A)` is a matrix's diagonal"))?;
            let size = length.zip(operands.int(1)).map(|(length, k)| length + k.unsigned_abs() as usize);
            MatrixFacts::dense(size, size, numeric).with_entries(length).into()
        }
        Op::OneHot => {
            let length = operands.length(0)?;
            MatrixFacts::doubles(length, operands.size(1)?).with_entries(length).into()
        }
        Op::Transpose => a.sized(a.cols, a.rows).into(),
        Op::AsColumn => a.sized(operands.length(0)?, Some(1)).into(),
        Op::OrientLike => orient_like(a, operands.matrix(1))?,
        Op::ChancesLike => match (a.cols, operands.matrix(1)) {
            (Some(own), MatrixFacts { cols: Some(classes), .. }) if own == classes => a.into(),
            (Some(1), model @ MatrixFacts { cols: Some(_), .. }) => {
                MatrixFacts::dense(a.rows, model.cols, model.element.map(Element::numeric)).into()
            }
            (Some(own), MatrixFacts { cols: Some(classes), .. }) => {
                return Err(fault!("there are {classes} classes, but the labels have {own} columns")
                    .help("give a column of class numbers, or a column of chances for each class"));
            }
            (_, model) => MatrixFacts::UNKNOWN.sized(a.rows, model.cols).into(),
        },
        Op::Spread => MatrixFacts::dense(a.rows, operands.matrix(1).cols, a.element).into(),
        Op::SumLike => {
            let model = operands.matrix(1);
            let keeps = a.rows.zip(a.cols).zip(model.rows.zip(model.cols)).map(|(own, model)| own == model);
            match (keeps, a.sparse) {
                (Some(true), _) => a.into(),
                (Some(false), _) => MatrixFacts::dense(model.rows, model.cols, numeric).into(),
                (None, sparse) => MatrixFacts {
                    element: a.element.filter(|&element| element != Element::Mask),
                    sparse: sparse.filter(|&sparse| !sparse),
                    ..a.sized(model.rows, model.cols)
                }
                .into(),
            }
        }
        Op::Convert(element) => MatrixFacts { element: Some(*element), ..a }.into(),
        Op::PrecisionLike => {
            let like = |(own, model): (Element, Element)| if own == Element::Mask { own } else { model.numeric() };
            MatrixFacts { element: a.element.zip(operands.matrix(1).element).map(like), ..a }.into()
        }
        Op::Densify => a.stored_as(Some(false), 1.0).into(),
        Op::Sparsify if a.sparse == Some(true) => a.into(),
        // How full the result is decides how later work on it is planned, so that waits until it exists.
        Op::Sparsify => MatrixFacts { element: None, ..a }.stored_as(Some(true), 0.1).into(),
        Op::Diagonal => MatrixFacts::dense(a.shorter_side(), Some(1), a.element).into(),
        Op::Product | Op::ZeroWinsProduct => product(a, operands.matrix(1), operands.element())?.into(),
        Op::SteeredProduct => {
            let steering: Vec<_> = (2..operands.args.len()).map(|position| operands.value(position).cloned()).collect();
            Steering::of(&steering.iter().map(Option::as_ref).collect::<Vec<_>>())?;
            product(a, operands.matrix(1), operands.element())?.into()
        }
        Op::Partition => {
            counts_of_blocks([1, 2].map(|position| operands.int(position).unwrap_or(1)))?;
            a.into()
        }
        Op::Cache | Op::Gather | Op::UpdateRows { .. } => a.into(),
        Op::Call(primitive) => (primitive.shape)(operands)?,
        Op::Cross => product(a.sized(a.cols, a.rows), operands.matrix(1), operands.element())?.into(),
        Op::Scatter(_) => MatrixFacts::dense(operands.size(2)?, operands.matrix(1).cols, Some(Element::F64)).into(),
        Op::Factor => operands.square(0).map_err(|fault| fault.help("`lstsq` solves systems of any shape"))?.into(),
        Op::Solve | Op::SolveTransposed => operands.solution()?,
        Op::Substitute { .. } => operands.dense(operands.matrix(1).rows, operands.matrix(1).cols),
        Op::Mirror | Op::AddLower { .. } | Op::Centre | Op::Decompose(Route::Whole | Route::Symmetric) => a.into(),
        Op::KronProduct => {
            let rows = a.rows.zip(operands.matrix(1).rows).map(|(outer, inner)| outer * inner);
            operands.dense(rows, operands.matrix(2).cols)
        }
        Op::MaskedProduct => MatrixFacts {
            element: a.element.max(operands.matrix(1).element).map(Element::numeric),
            ..operands.matrix(2)
        }
        .into(),
        Op::Inverse => operands.square(0).map(|a| operands.dense(a.rows, a.cols))?,
        Op::Pattern => {
            let density = (2..operands.args.len()).map(|position| operands.matrix(position).density).sum();
            let facts = MatrixFacts::dense(operands.size(0)?, operands.size(1)?, Some(Element::Mask));
            facts.stored_as(Some(true), density).into()
        }
        Op::Sampled(sampled) => MatrixFacts { element: Some(sampled.formula.outputs[0].element), ..a }.into(),
        _ => Facts::Unknown,
    })
}

/// A field of a tuple is read when it runs, so it must not look like a value that needs no statement.
fn forget_constant(facts: &Facts) -> Facts {
    if facts.constant().is_some() { Facts::Unknown } else { facts.clone() }
}

fn reduce(reduction: Reduction, axis: Axis, operands: &mut Operands) -> Facts {
    operands.value(1);
    let a = operands.matrix(0);
    let element = match reduction {
        Reduction::Argmin | Reduction::Argmax | Reduction::Count => Some(Element::F64),
        _ => a.element.map(Element::numeric),
    };
    match axis {
        Axis::All => Facts::Unknown,
        Axis::EachRow => MatrixFacts::dense(a.rows, Some(1), element).into(),
        Axis::EachColumn => MatrixFacts::dense(Some(1), a.cols, element).into(),
    }
}

fn orient_like(b: MatrixFacts, a: MatrixFacts) -> Result<Facts, Fault> {
    let fits = |rows, cols| agree(a.rows, rows).and(agree(a.cols, cols)).is_some();
    let may_be_vector = agree(a.rows, Some(1)).or(agree(a.cols, Some(1))).is_some();
    if fits(b.rows, b.cols) || may_be_vector && fits(b.cols, b.rows) {
        Ok(b.sized(a.rows, a.cols).into())
    } else {
        Err(fault!("the operands must have the same shape, but are {a} and {b}"))
    }
}

fn product(a: MatrixFacts, b: MatrixFacts, element: Option<Element>) -> Result<MatrixFacts, Fault> {
    let Some(inner) = agree(a.cols, b.rows) else {
        let single = |matrix: &MatrixFacts| (matrix.rows, matrix.cols) == (Some(1), Some(1));
        let help = if single(&a) || single(&b) {
            "a 1×1 matrix is not a scalar: use `dot(x, y)` or `scalar(M)`"
        } else if (a.rows, a.cols) == (b.rows, b.cols) {
            "`*` is the matrix product: multiply element by element with `.*`, or transpose one side with `.t`"
        } else if a.cols == b.cols {
            "the right side may need `.t`"
        } else if a.rows == b.rows {
            "the left side may need `.t`"
        } else if a.rows == b.cols {
            "the two sides may be the wrong way round"
        } else {
            "a product needs as many columns on the left as rows on the right"
        };
        let (cols, rows) = (counted(a.cols.unwrap_or(0), "column"), counted(b.rows.unwrap_or(0), "row"));
        return Err(fault!("cannot multiply {a} by {b}: the left has {cols} and the right has {rows}").help(help));
    };
    let density = super::cost::product_density(a.density, b.density, inner.unwrap_or(1));
    Ok(MatrixFacts::dense(a.rows, b.cols, element).stored_as(all_hold([a.sparse, b.sparse].into_iter()), density))
}
