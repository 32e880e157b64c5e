//! The primitives that standard modules call as `_name`. Their wrappers there check the arguments' types.

use std::f64::consts::PI;

use marlin_grammar::Span;

use super::Checker;
use super::call::Arg;
use super::expr::Text;
use super::value::Val;
use crate::base::facts::{Constant, Element, Facts};
use crate::base::types::Type;
use crate::fault;
use crate::ops::{Axis, Cell, Op, Primitive, Reduction, Seal};
use crate::program::{Collection, ValueId};

/// The names in scope that the prelude cannot define.
pub const PREDEFINED: [&str; 7] = ["inf", "nan", "pi", "print", "grad", "each", "List"];

/// The primitives that are one operator on their arguments, and the type of the result.
fn plain(name: &str) -> Option<(Op, Type)> {
    let making_a_matrix = match name {
        "rows" => return Some((Op::Rows, Type::Int)),
        "cols" => return Some((Op::Cols, Type::Int)),
        "is_sparse" => return Some((Op::IsSparse, Type::Bool)),
        "length" => return Some((Op::ListLength, Type::Int)),
        "assert" => return Some((Op::Assert, Type::Nothing)),
        "warn" => return Some((Op::Warn, Type::Nothing)),
        "now" => return Some((Op::Now, Type::Float)),
        "random_key" => return Some((Op::RandomKey, Type::Int)),
        "factor" => return Some((Op::Factor, Type::Factors)),
        "fill" => Op::Fill,
        "diag" => Op::Diag,
        "one_hot" => Op::OneHot,
        "transpose" => Op::Transpose,
        "as_column" => Op::AsColumn,
        "orient_like" => Op::OrientLike,
        "chances_like" => Op::ChancesLike,
        "spread" => Op::Spread,
        "f32" => Op::Convert(Element::F32),
        "f64" => Op::Convert(Element::F64),
        "precision_like" => Op::PrecisionLike,
        "dense" => Op::Densify,
        "sparse" => Op::Sparsify,
        "diagonal" => Op::Diagonal,
        "multiply" => Op::SteeredProduct,
        "partition" => Op::Partition,
        "gather" => Op::Gather,
        "cache" => Op::Cache,
        "zero_wins_product" => Op::ZeroWinsProduct,
        "solve" => Op::Solve,
        "solve_transposed" => Op::SolveTransposed,
        "inverse" => Op::Inverse,
        _ => return reduction(name),
    };
    Some((making_a_matrix, Type::Matrix))
}

fn reduction(name: &str) -> Option<(Op, Type)> {
    [Axis::EachRow, Axis::EachColumn, Axis::All].into_iter().find_map(|axis| {
        let name = name.strip_prefix(axis.prefix())?;
        let (reduction, _) = Reduction::NAMES.iter().find(|entry| entry.1 == name)?;
        Some((Op::Reduce(*reduction, axis), if axis == Axis::All { Type::Float } else { Type::Matrix }))
    })
}

impl<'a> Checker<'a> {
    pub(super) fn bind_predefined(&mut self) {
        let numbers = [f64::INFINITY, f64::NAN, PI].map(|value| Val::Data(self.constant(Constant::Float(value))));
        for (position, name) in PREDEFINED.into_iter().enumerate() {
            let value = numbers.get(position).cloned().unwrap_or_else(|| Val::Primitive(name.into()));
            self.bind(&name.into(), value, None);
        }
    }

    pub(super) fn primitive(&mut self, name: &str, args: &[Arg<'a>], span: Span) -> Val<'a> {
        let name = name.trim_start_matches('_');
        let result = match (name, args) {
            ("print", _) => return self.print(args),
            ("grad", _) => return self.grad(args, span),
            ("each", _) => return self.each(args, span),
            ("update_each", [leaf, lists, forms @ ..]) => return self.update_each([leaf, lists], forms, span),
            ("sum_each", [leaf, lists, form]) => self.sum_each([leaf, lists], form.clone(), span),
            ("List", _) => self.listed(args, span),
            ("if_matrix" | "if_record" | "if_given", [value, then, otherwise]) => {
                let is_met = match self.type_of(&value.value) {
                    _ if name == "if_given" => !matches!(value.value, Val::Nothing),
                    Some(Type::Matrix) => name == "if_matrix",
                    found => name == "if_record" && matches!(found, Some(Type::Tuple(_, Some(_)))),
                };
                return self.call(&if is_met { then } else { otherwise }.value, vec![value.clone()], span);
            }
            ("apply", [operator, vectors]) if operator.value.is_function() => {
                return self.call(&operator.value, vec![Arg { name: None, value: vectors.value.clone(), span }], span);
            }
            ("apply", [matrix, vectors]) => {
                let role = || "`A`, unless it is a function,".into();
                let matrix = self.expect(matrix.span, &matrix.value, &Type::Matrix, &role);
                matrix.zip(vectors.value.data()).and_then(|(a, b)| self.emit(Op::Product, &[a, b], Type::Matrix))
            }
            ("diagonal_or", [operator, otherwise]) => match (self.type_of(&operator.value), operator.value.data()) {
                (Some(Type::Matrix), Some(matrix)) => self.emit(Op::Diagonal, &[matrix], Type::Matrix),
                _ => return otherwise.value.clone(),
            },
            ("lift", [function, fallback, matrices @ ..]) => return self.lift(function, fallback, matrices),
            ("min" | "max", [a, Arg { value: Val::Nothing, .. }, _])
                if self.type_of(&a.value) != Some(Type::Matrix) =>
            {
                self.mismatch(span, &a.value, "a single argument must be a matrix", Some("give two numbers to compare"))
            }
            ("min" | "max", [_, b, skip_nan]) if !matches!(b.value, Val::Nothing) => {
                if skip_nan.value.data().and_then(|skip| self.known_int(skip)) != Some(0) {
                    return self.fail_here(fault!("`skip_nan` is for the reduction of a single matrix"));
                }
                self.on_numbers(if name == "min" { Cell::Min } else { Cell::Max }, &args[..2])
            }
            ("list", [count, function]) => self.collection(Collection::List, count, function),
            ("stack", [count, function]) => self.collection(Collection::Rows, count, function),
            ("append", [list, item]) => self.append(list, item),
            ("multiply", [a, b, strategy, split]) => return self.multiply([a, b, strategy], split),
            ("is_unset", [arg]) => Some(self.constant(Constant::Bool(matches!(arg.value, Val::Nothing)))),
            ("grad_depth", []) => Some(self.int(self.grad_depth as i64)),
            ("without_derivative", [function]) => return self.seal(Seal::Constant, function, None),
            ("recomputing" | "apart", [function]) => return self.recomputing(function, name == "apart"),
            ("self_adjoint", [function, argument]) => return self.seal(Seal::Linear, function, Some(argument)),
            ("refusing_grad", [name, function]) => match name.value.data().and_then(|name| self.program.constant(name))
            {
                Some(Constant::String(name)) => return self.seal(Seal::Refused(name.clone()), function, None),
                _ => None,
            },
            ("adaptable", [matrix]) => matrix.value.data().inspect(|&matrix| _ = self.adaptable.insert(matrix)),
            ("script_folder", []) => Some(self.script_folder()),
            ("int", [number]) => self.truncate(number),
            ("where", [condition, a, b]) => self.pick(condition, a, b),
            _ if let Some(primitive) = (self.request.primitives)(name) => return self.described(primitive, args),
            _ => match (plain(name), Cell::NAMES.iter().find(|entry| entry.1 == name)) {
                (Some((op, ty)), _) => return self.plain_primitive(op, ty, args),
                (None, Some((cell, _))) => self.on_numbers(*cell, args),
                (None, None) => return self.fail_here(fault!("there is no primitive `_{name}`")),
            },
        };
        result.into()
    }

    /// Arguments that were left out are dropped.
    fn plain_primitive(&mut self, op: Op, ty: Type, args: &[Arg<'a>]) -> Val<'a> {
        if self.lacks_its_matrix(&ty, args) {
            return Val::Data(self.new_value(ty, Facts::Unknown));
        }
        let given = args.iter().filter(|arg| !matches!(arg.value, Val::Nothing));
        let operands: Option<Vec<_>> = given.map(|arg| self.pack(arg.span, &arg.value)).collect();
        operands.map_or(Val::Poison, |operands| self.emit_value(op, &operands, ty))
    }

    /// What is left out has no shape to check, and is used only on a way that is known not to run.
    fn lacks_its_matrix(&self, result: &Type, args: &[Arg]) -> bool {
        self.dead && *result == Type::Matrix && args.first().is_some_and(|arg| matches!(arg.value, Val::Nothing))
    }

    fn described(&mut self, primitive: &'static Primitive, args: &[Arg<'a>]) -> Val<'a> {
        if self.lacks_its_matrix(&primitive.result.ty(), args) {
            return Val::Data(self.new_value(Type::Matrix, Facts::Unknown));
        }
        let operands: Option<Vec<_>> =
            args.iter().map(|arg| self.pack(arg.span, &arg.value).map(|value| self.with_field_names(value))).collect();
        let result = operands.and_then(|operands| self.emit_call(primitive.name, operands));
        result.map_or(Val::Poison, |result| self.unpack(result))
    }

    /// Applies one of the runtime's primitives. Operands that are missing at the end are nothing.
    pub(super) fn emit_call(&mut self, name: &str, mut operands: Vec<ValueId>) -> Option<ValueId> {
        let primitive = (self.request.primitives)(name).expect("the runtime has the primitives that the checker names");
        let kinds = primitive.operands;
        operands.resize(kinds.len().max(operands.len()), self.constant(Constant::Nothing));
        // Kernels rely on this, and the wrappers in the standard modules give the errors that users see.
        let fits =
            operands.len() == kinds.len() && kinds.iter().zip(&operands).all(|(kind, &own)| kind.admits(self.ty(own)));
        if !fits && !self.dead {
            return self.fail_here(fault!("the primitive `_{name}` takes {kinds:?}")).data();
        }
        self.emit(Op::Call(primitive), &operands, primitive.result.ty())
    }

    /// With nothing to steer, it is the plain product, which the optimizer may rewrite.
    fn multiply(&mut self, given: [&Arg<'a>; 3], split: &Arg<'a>) -> Val<'a> {
        let is_int = |checker: &Self, item: &Val| checker.type_of(item) == Some(Type::Int);
        let counts = match &split.value {
            Val::Nothing => &[][..],
            Val::Tuple(items, None) if items.len() == 3 && items.iter().all(|item| is_int(self, item)) => items,
            other => {
                let help = Some("it gives the parts of m, k and n, as in `split = (4, 2, 4)`");
                return self.mismatch(split.span, other, "`split` must be three Ints", help).into();
            }
        };
        let values = given.iter().map(|arg| &arg.value).chain(counts);
        let Some(operands) = values.map(Val::data).collect::<Option<Vec<_>>>() else { return Val::Poison };
        if counts.is_empty() && self.program.constant(operands[2]) == Some(&Constant::String("auto".into())) {
            return self.emit_value(Op::Product, &operands[..2], Type::Matrix);
        }
        self.emit_value(Op::SteeredProduct, &operands, Type::Matrix)
    }

    fn on_numbers(&mut self, cell: Cell, args: &[Arg]) -> Option<ValueId> {
        let numbers: Option<Vec<_>> =
            args.iter().map(|arg| self.number(arg.span, &arg.value, "the argument")).collect();
        self.cell(cell, &numbers?)
    }

    fn pick(&mut self, condition: &Arg, a: &Arg, b: &Arg) -> Option<ValueId> {
        let condition = self.truth(condition.span, &condition.value, "the condition")?;
        let [a, b] = [a, b].map(|choice| self.number(choice.span, &choice.value, "each choice"));
        self.choose([condition, a?, b?])
    }

    /// The folder of the file that holds the call.
    fn script_folder(&mut self) -> ValueId {
        let name = &self.sources.get(self.program.sites[self.site].span.file).name;
        let folder = name.rsplit_once(std::path::is_separator).map_or(".", |(folder, _)| folder);
        self.constant(Constant::String(folder.into()))
    }

    fn truncate(&mut self, number: &Arg) -> Option<ValueId> {
        match number.value.data() {
            Some(whole) if self.ty(whole).is_whole() => Some(self.widen(whole, &Type::Int)),
            Some(float) if *self.ty(float) == Type::Float => self.emit(Op::Cast(Type::Int), &[float], Type::Int),
            _ => {
                let help = "`floor(X)` rounds each element; a 1×1 matrix becomes a number with `scalar(M)`";
                self.mismatch(number.span, &number.value, "the argument must be a number", Some(help))
            }
        }
    }

    fn collection(&mut self, kind: Collection, count: &Arg, function: &Arg<'a>) -> Option<ValueId> {
        let span = function.span;
        self.collect(kind, count.value.data()?, span, |checker, index| {
            let args = vec![Arg { name: None, value: Val::Data(index), span }];
            match kind {
                Collection::Rows => checker.call_pure(&function.value, args, span),
                Collection::List => checker.call(&function.value, args, span),
            }
        })
    }

    fn append(&mut self, list: &Arg, item: &Arg) -> Option<ValueId> {
        let operands = self.list_and_item(list.value.data()?, item.span, &item.value)?;
        self.emit(Op::ListAppend, &operands, self.ty(operands[0]).clone())
    }

    fn print(&mut self, args: &[Arg]) -> Val<'a> {
        let mut text = Text::default();
        for (position, arg) in args.iter().enumerate() {
            if let Some(name) = arg.name {
                return self.fail(name.span, fault!("`print` has no argument `{}`", name.text));
            }
            if position > 0 {
                text.add(" ");
            }
            self.show(&mut text, arg.span, &arg.value, None);
        }
        self.finish_text(text).map_or(Val::Poison, |line| self.emit_value(Op::Print, &[line], Type::Nothing))
    }
}
