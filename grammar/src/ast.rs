//! The syntax tree.

use std::sync::Arc;

use crate::Span;

#[derive(Clone, Debug)]
pub struct Name {
    pub text: Arc<str>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Statement {
    Bind { mutable: bool, pattern: Pattern, value: Expr },
    Param { parameter: Parameter, doc: String },
    Def { name: Name, function: Function, doc: String },
    Import { target: ImportTarget, span: Span },
    Assign { target: Expr, operator: Option<Operator>, value: Expr },
    Break(Span),
    Continue(Span),
    Return(Option<Expr>, Span),
    Expr(Expr),
}

#[derive(Debug)]
pub enum ImportTarget {
    Module(String),
    File(String),
}

#[derive(Debug)]
pub enum Pattern {
    /// A name, or `_`.
    Name(Name),
    Tuple(Vec<Pattern>, Span),
}

#[derive(Debug)]
pub struct Function {
    pub parameters: Vec<Parameter>,
    pub body: Box<Expr>,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: Name,
    pub annotation: Option<Annotation>,
    pub default: Option<Expr>,
}

/// `Int`, or `Matrix[n, 1]`.
#[derive(Debug)]
pub struct Annotation {
    pub type_name: Name,
    pub sizes: Vec<Size>,
}

#[derive(Debug)]
pub enum Size {
    Fixed(i64),
    Named(Name),
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum ExprKind {
    Int(i64),
    Float(f64),
    Bool(bool),
    String(Vec<StringPart>),
    Name(Name),
    Tuple(Vec<Expr>),
    Record(Vec<(Name, Expr)>),
    Matrix(Vec<Vec<Expr>>),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    /// `f(a, b)`, or with `dotted`, `a.f(b)`. Only the type of `a` tells whether `f` is one of its fields.
    Call {
        callee: Box<Expr>,
        arguments: Vec<Argument>,
        dotted: bool,
    },
    Index(Box<Expr>, Vec<Subscript>),
    Lambda(Function),
    Block(Vec<Statement>),
    If {
        condition: Box<Expr>,
        then: Box<Expr>,
        otherwise: Option<Box<Expr>>,
    },
    For {
        pattern: Pattern,
        over: Box<Sequence>,
        body: Box<Expr>,
    },
    While {
        condition: Box<Expr>,
        body: Box<Expr>,
    },
    Push {
        pattern: Pattern,
        graph: Box<Expr>,
        frontier: Option<Box<Expr>>,
        body: Box<Expr>,
    },
}

#[derive(Debug)]
pub enum StringPart {
    Text(String),
    Hole(Expr, Option<Decimals>),
}

/// `:.4`, or with `exponent`, `:.4e`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Decimals {
    pub count: usize,
    pub exponent: bool,
}

#[derive(Debug)]
pub struct Argument {
    pub name: Option<Name>,
    pub value: Expr,
}

#[derive(Debug)]
pub enum Subscript {
    Value(Expr),
    Range(Option<Expr>, Option<Expr>),
    /// The start, the end and the step.
    Stepped([Expr; 3]),
}

#[derive(Debug)]
pub enum Sequence {
    Range { start: Expr, end: Expr, step: Option<Expr> },
    Items(Expr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
    MultiplyEach,
    DivideEach,
    PowerEach,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
    /// Only in `min=` and `max=`.
    Min,
    Max,
}

impl Operator {
    const SYMBOLS: [(Operator, &str); 19] = [
        (Self::Add, "+"),
        (Self::Subtract, "-"),
        (Self::Multiply, "*"),
        (Self::Divide, "/"),
        (Self::Remainder, "%"),
        (Self::Power, "^"),
        (Self::MultiplyEach, ".*"),
        (Self::DivideEach, "./"),
        (Self::PowerEach, ".^"),
        (Self::Equal, "=="),
        (Self::NotEqual, "!="),
        (Self::Less, "<"),
        (Self::LessOrEqual, "<="),
        (Self::Greater, ">"),
        (Self::GreaterOrEqual, ">="),
        (Self::And, "&&"),
        (Self::Or, "||"),
        (Self::Min, "min"),
        (Self::Max, "max"),
    ];

    pub fn symbol(self) -> &'static str {
        Self::SYMBOLS[self as usize].1
    }

    pub(crate) fn from_symbol(symbol: &str) -> Option<Self> {
        Self::SYMBOLS.iter().find(|entry| entry.1 == symbol).map(|entry| entry.0)
    }
}
