//! A plan's nodes in the script's own notation.

use super::Report;
use crate::base::facts::Constant;
use crate::forecast::{GUESSED_SIZE, Section};
use crate::ops::text::constant_text;
use crate::ops::{Cell, Conduct, Index, Op, Reduction, Route, Selection, Solving, Source};
use crate::plan::NodeId;

impl Report<'_> {
    /// The name that the script gave a node, or else a number.
    pub(super) fn name(&self, section: &Section, id: NodeId) -> String {
        let (dag, node) = (&section.plan.dag, &section.plan.dag[id]);
        match (&node.op, node.value.and_then(|value| self.program.values[value].name.as_ref())) {
            (Op::Constant(Constant::Int(size)), _)
                if *size as usize == GUESSED_SIZE && section.size(GUESSED_SIZE).is_none() =>
            {
                "?".into()
            }
            (Op::Constant(constant), _) => constant_text(constant, None),
            (_, Some(name)) => name.to_string(),
            (Op::Rescue(_), None) => self.name(section, node.args[0]),
            (Op::Transpose, None) => format!("{}.t", self.name(section, dag[id].args[0])).replace(".t.t", ""),
            _ => format!("#{}", id.index()),
        }
    }

    pub(super) fn expression(&self, section: &Section, id: NodeId) -> String {
        let node = &section.plan.dag[id];
        let args: Vec<String> = node.args.iter().take(8).map(|&arg| self.name(section, arg)).collect();
        let call = |name: &str, args: &[String]| format!("{name}({})", args.join(", "));
        let factor = || args.get(2).map_or(String::new(), |factor| format!("{factor} * "));
        match &node.op {
            Op::Cell(cell @ (Cell::Negate | Cell::Not)) => format!("{}{}", cell.name(), args[0]),
            Op::Cell(cell) if !cell.name().starts_with(char::is_alphabetic) => {
                format!("{} {} {}", args[0], cell.name(), args[1])
            }
            Op::Cell(cell) => call(cell.name(), &args),
            Op::Reduce(reduction, axis) => call(&format!("{}{}", axis.prefix(), reduction.name()), &args[..1]),
            Op::Product => format!("{}{} * {}", factor(), args[0], args[1]),
            Op::SteeredProduct => format!("{} * {}", args[0], args[1]),
            Op::Cross => format!("{}{}.t * {}", factor(), args[0], args[1]),
            Op::Transpose => format!("{}.t", args[0]),
            Op::Substitute { part, by_rows } => {
                let name = match part {
                    Solving::Whole => "solve",
                    Solving::Transposed => "transposed solve",
                    Solving::FirstHalf => "first half of solve",
                    Solving::SecondHalf => "second half of solve",
                };
                call(name, &args) + if *by_rows { " for each row" } else { "" }
            }
            Op::Decompose(Route::Whole) => format!("factors of {}", args[0]),
            Op::Decompose(Route::Symmetric) => format!("factors of the symmetric {}", args[0]),
            Op::Decompose(Route::LowRank) => {
                let core = args.get(4).map_or(String::new(), |core| format!("{core} * "));
                format!("factors of {} + {} * {} * {core}{}.t", args[0], args[3], args[1], args[2])
            }
            Op::Decompose(Route::Kronecker) => format!("factors of {} and of {}", args[0], args[1]),
            Op::Mirror => format!("lower half of {}, mirrored", args[0]),
            &Op::AddLower { crosses } => {
                format!("{} + {} * {}{} * {}", args[0], args[3], args[1], if crosses { ".t" } else { "" }, args[2])
            }
            Op::KronProduct => format!("kron({}, {}) * {}", args[0], args[1], args[2]),
            Op::MaskedProduct => format!("{} * {} at the non-zeros of {}", args[0], args[1], args[2]),
            Op::Centre => format!("{} - {}, kept sparse", args[0], args[1]),
            Op::Leaf(position) => format!("operand {} of {}", position + 1, args[0]),
            Op::Unbuilt(_) => format!("a formula of {}, not built", args.join(", ")),
            Op::Scatter(_) => format!("rows of {} added up by {}", args[1], args[0]),
            Op::Element => format!("{}[{}]", args[0], args[1..].join(", ")),
            Op::Select(Selection::Grid(rows, cols)) => {
                let (row_args, col_args) = args[1..].split_at(rows.operand_count());
                format!("{}[{}, {}]", args[0], index_text(*rows, row_args), index_text(*cols, col_args))
            }
            Op::Assign(..) | Op::SetElement => format!("{} with {} assigned to a part", args[0], args[1]),
            op @ Op::Call(primitive) => {
                let is_given =
                    |&(_, arg): &(_, &NodeId)| section.plan.dag[*arg].facts.constant() != Some(&Constant::Nothing);
                let written = args.iter().zip(&node.args[..node.args.len() - usize::from(op.is(Conduct::Random))]);
                call(primitive.name, &written.filter(is_given).map(|(text, _)| text.clone()).collect::<Vec<_>>())
            }
            Op::Convert(element) => call(element.name(), &args),
            Op::Sampled(sampled) => {
                let name = |arg: usize| self.name(section, node.args[arg]);
                let source = |source: &Source| match *source {
                    Source::Matrix(arg) => name(arg),
                    Source::Product(left, right) => format!("{} * {}.t", name(left), name(right)).replace(".t.t", ""),
                };
                format!(
                    "a formula of {} at the non-zeros of {}",
                    sampled.sources.iter().map(source).collect::<Vec<_>>().join(", "),
                    args[0]
                )
            }
            other => call(&other.name(), &args),
        }
    }
}

fn index_text(index: Index, args: &[String]) -> String {
    match index {
        Index::All => "..".into(),
        Index::Range if args[0] == "0" => format!("..{}", args[1]),
        Index::Range => format!("{0}..{0} + {1}", args[0], args[1]),
        Index::From => format!("{}..", args[0]),
        Index::One | Index::Listed => args[0].clone(),
    }
}

impl Section {
    /// `8192×300`, `?×10 f32 sparse`, or nothing for a scalar.
    pub(super) fn shape_text(&self, id: NodeId) -> String {
        let Some(matrix) = self.plan.dag[id].facts.matrix() else { return String::new() };
        matrix
            .sized(matrix.rows.and_then(|rows| self.size(rows)), matrix.cols.and_then(|cols| self.size(cols)))
            .described()
    }

    /// Whether a node is work on matrices, rather than bookkeeping.
    pub(super) fn is_shown(&self, id: NodeId) -> bool {
        let (dag, node) = (&self.plan.dag, &self.plan.dag[id]);
        let on_matrices = node.args.iter().chain([&id]).any(|&id| dag[id].facts.matrix().is_some());
        on_matrices
            && !dag.is_leaf(id)
            && !matches!(node.op, Op::Format(_) | Op::Pack)
            && !node.op.is(Conduct::Effect)
            && !matches!(node.op, Op::Rescue(_) | Op::Reduce(Reduction::Extent, _))
    }
}
