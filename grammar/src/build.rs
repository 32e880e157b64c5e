//! Builds the syntax tree from pest's pairs.

use std::cell::{Cell, RefCell};
use std::sync::LazyLock;

use pest::iterators::Pairs;
use pest::pratt_parser::{Assoc, Op, PrattParser};

use crate::ast::*;
use crate::{FileId, Rule, Span, SyntaxError};

type Pair<'a> = pest::iterators::Pair<'a, Rule>;

/// Every later pass recurses over the tree, so its depth is bounded here.
const DEEPEST_TREE: usize = 4000;
const DEEPEST_PATTERN: usize = 100;

static PRECEDENCE: LazyLock<PrattParser<Rule>> = LazyLock::new(|| {
    PrattParser::new()
        .op(Op::infix(Rule::or, Assoc::Left))
        .op(Op::infix(Rule::and, Assoc::Left))
        .op(Op::infix(Rule::comparison, Assoc::Left))
        .op(Op::infix(Rule::additive, Assoc::Left))
        .op(Op::infix(Rule::multiplicative, Assoc::Left))
        .op(Op::prefix(Rule::negate) | Op::prefix(Rule::not))
        .op(Op::infix(Rule::power, Assoc::Right))
        .op(Op::postfix(Rule::arguments) | Op::postfix(Rule::index) | Op::postfix(Rule::dot))
});

pub fn script(mut pairs: Pairs<Rule>, text: &str, file: FileId) -> (Vec<Statement>, Vec<SyntaxError>) {
    let builder = Builder { text, file, errors: RefCell::default(), depth: Cell::new(0) };
    let statements = builder.statements(required(&mut pairs));
    (statements, builder.errors.into_inner())
}

/// The children of a pair, without the punctuation that says nothing.
fn parts(pair: Pair) -> impl Iterator<Item = Pair> {
    use Rule::*;
    pair.into_inner().filter(|part| {
        let punctuation = [
            EOI,
            separator,
            comma,
            semicolon,
            quote,
            equals,
            open_paren,
            close_paren,
            close_bracket,
            open_brace,
            close_brace,
        ];
        let keywords = [
            param_word,
            def_word,
            import_word,
            if_word,
            else_word,
            for_word,
            in_word,
            by_word,
            while_word,
            push_word,
            from_word,
        ];
        !punctuation.contains(&part.as_rule()) && !keywords.contains(&part.as_rule())
    })
}

fn required<'a>(parts: &mut impl Iterator<Item = Pair<'a>>) -> Pair<'a> {
    parts.next().expect("the grammar requires this part")
}

struct Builder<'a> {
    text: &'a str,
    file: FileId,
    errors: RefCell<Vec<SyntaxError>>,
    depth: Cell<usize>,
}

impl Builder<'_> {
    fn span(&self, pair: &Pair) -> Span {
        let start = pair.as_span().start();
        // pest counts the white space and comment after an absent optional part; the last token knows better.
        let mut last = pair.clone();
        while let Some(child) = last.clone().into_inner().next_back() {
            last = child;
        }
        Span { file: self.file, start, end: last.as_span().end() }
    }

    fn error(&self, span: Span, message: &str, help: &str) {
        self.errors.borrow_mut().push(SyntaxError::new(span, message).help(help));
    }

    fn name(&self, pair: Pair) -> Name {
        Name { text: pair.as_str().into(), span: self.span(&pair) }
    }

    /// The `///` lines directly above a position.
    fn doc(&self, position: usize) -> String {
        let above = self.text[..position].trim_end_matches([' ', '\t']).lines().rev();
        let mut lines: Vec<_> = above.map_while(|line| line.trim().strip_prefix("///")).map(str::trim).collect();
        lines.reverse();
        lines.join("\n")
    }

    fn statements(&self, pair: Pair) -> Vec<Statement> {
        parts(pair).map(|statement| self.statement(statement)).collect()
    }

    fn statement(&self, pair: Pair) -> Statement {
        let (rule, span) = (pair.as_rule(), self.span(&pair));
        let parts = &mut parts(pair);
        match rule {
            Rule::binding => Statement::Bind {
                mutable: required(parts).as_rule() == Rule::var_word,
                pattern: self.pattern(required(parts), 1),
                value: self.expression(required(parts)),
            },
            Rule::param => Statement::Param { parameter: self.parameter(required(parts)), doc: self.doc(span.start) },
            Rule::def => Statement::Def {
                name: self.name(required(parts)),
                function: self.function(parts),
                doc: self.doc(span.start),
            },
            Rule::import => Statement::Import { target: self.import_target(required(parts)), span },
            Rule::leave => Statement::Break(span),
            Rule::skip => Statement::Continue(span),
            Rule::give => Statement::Return(parts.nth(1).map(|value| self.expression(value)), span),
            _ => {
                let target = self.expression(required(parts));
                let Some(sign) = parts.next() else { return Statement::Expr(target) };
                let operator = Operator::from_symbol(sign.as_str().trim_end_matches('='));
                Statement::Assign { target, operator, value: self.expression(required(parts)) }
            }
        }
    }

    fn import_target(&self, pair: Pair) -> ImportTarget {
        if pair.as_rule() == Rule::name {
            return ImportTarget::Module(pair.as_str().into());
        }
        let span = self.span(&pair);
        let mut path = String::new();
        for part in self.string(pair) {
            match part {
                StringPart::Text(text) => path += &text,
                StringPart::Hole(..) => self.error(span, "an import's path must be plain text", "remove the braces"),
            }
        }
        ImportTarget::File(path)
    }

    fn pattern(&self, pair: Pair, depth: usize) -> Pattern {
        if pair.as_rule() == Rule::name {
            return Pattern::Name(self.name(pair));
        }
        let span = self.span(&pair);
        if depth > DEEPEST_PATTERN {
            self.error(span, "these names are nested too deeply", "take the tuple apart in several steps");
            return Pattern::Tuple(Vec::new(), span);
        }
        Pattern::Tuple(parts(pair).map(|part| self.pattern(part, depth + 1)).collect(), span)
    }

    fn function<'a>(&self, rest: &mut impl Iterator<Item = Pair<'a>>) -> Function {
        let head = required(rest);
        let parameters = match head.as_rule() {
            Rule::name => vec![Parameter { name: self.name(head), annotation: None, default: None }],
            _ => parts(head).map(|parameter| self.parameter(parameter)).collect(),
        };
        Function { parameters, body: Box::new(self.primary(required(rest))) }
    }

    fn parameter(&self, pair: Pair) -> Parameter {
        let mut parts = parts(pair).peekable();
        let name = self.name(required(&mut parts));
        let annotation = parts.next_if(|part| part.as_rule() == Rule::annotation).map(|part| self.annotation(part));
        Parameter { name, annotation, default: parts.next().map(|value| self.expression(value)) }
    }

    fn annotation(&self, pair: Pair) -> Annotation {
        let mut parts = parts(pair);
        let type_name = self.name(required(&mut parts));
        let size = |size: Pair| match self.primary(size) {
            Expr { kind: ExprKind::Name(name), .. } => Size::Named(name),
            Expr { kind: ExprKind::Int(size), .. } => Size::Fixed(size),
            Expr { span, .. } => {
                self.error(span, "a size must be a whole number or a name", "write it like `Matrix[n, 1]`");
                Size::Fixed(0)
            }
        };
        Annotation { type_name, sizes: parts.map(size).collect() }
    }

    /// Builds a part that makes the tree up to `levels` deeper.
    fn nested(&self, pair: Pair, levels: usize, build: impl FnOnce(Pair) -> Expr) -> Expr {
        let outer = self.depth.get();
        if outer + levels > DEEPEST_TREE {
            let start = pair.as_span().start();
            let span = Span { file: self.file, start, end: self.text.ceil_char_boundary(start + 1) };
            let help =
                format!("it can have about {DEEPEST_TREE} operands, operators and brackets; name its parts with `val`");
            self.error(span, "this expression is too long or too deeply nested", &help);
            return Expr { kind: ExprKind::Int(0), span };
        }
        self.depth.set(outer + levels);
        let expr = build(pair);
        self.depth.set(outer);
        expr
    }

    fn expression(&self, pair: Pair) -> Expr {
        let levels = pair.clone().into_inner().len();
        self.nested(pair, levels, |pair| {
            self.refuse_chained_comparison(&pair);
            PRECEDENCE
                .map_primary(|primary| self.primary(primary))
                .map_prefix(|sign, operand| {
                    let span = self.span(&sign).to(operand.span);
                    let wrap = if sign.as_rule() == Rule::negate { ExprKind::Negate } else { ExprKind::Not };
                    Expr { kind: wrap(Box::new(operand)), span }
                })
                .map_postfix(|target, suffix| self.suffix(target, suffix))
                .map_infix(|left, sign, right| {
                    let operator = Operator::from_symbol(sign.as_str()).expect("the grammar lists the same operators");
                    let span = left.span.to(right.span);
                    Expr { kind: ExprKind::Binary(operator, Box::new(left), Box::new(right)), span }
                })
                .parse(pair.into_inner())
        })
    }

    fn refuse_chained_comparison(&self, pair: &Pair) {
        let mut comparing = false;
        for part in pair.clone().into_inner() {
            match part.as_rule() {
                Rule::comparison if comparing => {
                    self.error(self.span(&part), "comparisons do not chain", "write `a < b && b < c`");
                }
                Rule::comparison => comparing = true,
                Rule::and | Rule::or => comparing = false,
                _ => {}
            }
        }
    }

    fn suffix(&self, target: Expr, pair: Pair) -> Expr {
        let span = target.span.to(self.span(&pair));
        let kind = match pair.as_rule() {
            Rule::arguments => {
                ExprKind::Call { callee: Box::new(target), arguments: self.arguments(pair), dotted: false }
            }
            Rule::index => ExprKind::Index(Box::new(target), parts(pair).map(|part| self.subscript(part)).collect()),
            _ => {
                let mut parts = parts(pair);
                let callee = Box::new(self.primary(required(&mut parts)));
                let mut arguments = vec![Argument { name: None, value: target }];
                arguments.extend(parts.flat_map(|rest| self.arguments(rest)));
                ExprKind::Call { callee, arguments, dotted: true }
            }
        };
        Expr { kind, span }
    }

    fn arguments(&self, pair: Pair) -> Vec<Argument> {
        let mut arguments: Vec<Argument> = Vec::new();
        for argument in parts(pair) {
            let mut parts = parts(argument).peekable();
            let name = parts.next_if(|part| part.as_rule() == Rule::name).map(|name| self.name(name));
            let value = self.expression(required(&mut parts));
            if name.is_none() && arguments.last().is_some_and(|last| last.name.is_some()) {
                self.error(value.span, "this argument follows a named one", "put named arguments last");
            }
            arguments.push(Argument { name, value });
        }
        arguments
    }

    fn subscript(&self, pair: Pair) -> Subscript {
        let span = self.span(&pair);
        let mut inner = parts(pair).peekable();
        let next_bound = |inner: &mut std::iter::Peekable<_>| {
            inner.next_if(|part: &Pair| part.as_rule() == Rule::expression).map(|part| self.expression(part))
        };
        let (start, dots, end) = (next_bound(&mut inner), inner.next(), next_bound(&mut inner));
        let step = inner.next().and_then(|stride| parts(stride).last()).map(|step| self.expression(step));
        match (start, end, step) {
            (Some(value), ..) if dots.is_none() => Subscript::Value(value),
            (Some(start), Some(end), Some(step)) => Subscript::Stepped([start, end, step]),
            (start, end, step) => {
                if step.is_some() {
                    self.error(span, "a range with a step needs both ends", "write it like `0..x.rows by 2`");
                }
                Subscript::Range(start, end)
            }
        }
    }

    fn primary(&self, pair: Pair) -> Expr {
        if pair.as_rule() == Rule::expression {
            return self.expression(pair);
        }
        let span = self.span(&pair);
        let kind = match pair.as_rule() {
            Rule::number => self.number(pair.as_str(), span),
            Rule::boolean => ExprKind::Bool(pair.as_str() == "true"),
            Rule::string => ExprKind::String(self.string(pair)),
            Rule::name => ExprKind::Name(self.name(pair)),
            Rule::block => ExprKind::Block(self.statements(pair)),
            Rule::lambda => ExprKind::Lambda(self.function(&mut parts(pair))),
            Rule::matrix => ExprKind::Matrix(parts(pair).map(|row| self.row(row)).collect()),
            Rule::group => {
                let mut items: Vec<_> = parts(pair).map(|item| self.expression(item)).collect();
                if items.len() == 1 { items.remove(0).kind } else { ExprKind::Tuple(items) }
            }
            Rule::record => {
                let field = |field: Pair| {
                    let parts = &mut parts(field);
                    (self.name(required(parts)), self.expression(required(parts)))
                };
                ExprKind::Record(parts(pair).map(field).collect())
            }
            Rule::conditional => {
                let levels = pair.clone().into_inner().len() / 4;
                return self.nested(pair, levels, |pair| self.conditional(&mut parts(pair), span));
            }
            Rule::for_loop => self.for_loop(pair),
            Rule::push_loop => {
                let mut parts = parts(pair).peekable();
                let (pattern, graph) =
                    (self.pattern(required(&mut parts), 1), Box::new(self.expression(required(&mut parts))));
                let frontier = parts
                    .next_if(|part| part.as_rule() == Rule::expression)
                    .map(|part| Box::new(self.expression(part)));
                ExprKind::Push { pattern, graph, frontier, body: Box::new(self.primary(required(&mut parts))) }
            }
            _ => {
                let parts = &mut parts(pair);
                let condition = Box::new(self.expression(required(parts)));
                ExprKind::While { condition, body: Box::new(self.primary(required(parts))) }
            }
        };
        Expr { kind, span }
    }

    fn row(&self, pair: Pair) -> Vec<Expr> {
        let items: Vec<_> = parts(pair).collect();
        // MATLAB reads `[1 -2]` as two items, and we would silently subtract.
        if let [only] = &items[..] {
            for sign in only.clone().into_inner().filter(|part| part.as_rule() == Rule::additive) {
                let span = self.span(&sign);
                if self.text[..span.start].ends_with(' ') && !self.text[span.end..].starts_with(char::is_whitespace) {
                    let help = "for two items write `[a, -b]`; for one, put spaces on both sides: `[a - b]`";
                    self.error(span, "this sign could start a new item or join two numbers", help);
                }
            }
        }
        items.into_iter().map(|item| self.expression(item)).collect()
    }

    fn conditional<'a>(&self, rest: &mut impl Iterator<Item = Pair<'a>>, whole: Span) -> Expr {
        let mut pieces: Vec<Expr> = rest.map(|piece| self.primary(piece)).collect();
        let mut otherwise = if pieces.len() % 2 == 1 { pieces.pop() } else { None };
        while let (Some(then), Some(condition)) = (pieces.pop(), pieces.pop()) {
            let span = if pieces.is_empty() { whole } else { condition.span.to(whole) };
            let (condition, then) = (Box::new(condition), Box::new(then));
            otherwise = Some(Expr { kind: ExprKind::If { condition, then, otherwise: otherwise.map(Box::new) }, span });
        }
        otherwise.expect("the grammar requires one branch")
    }

    fn for_loop(&self, pair: Pair) -> ExprKind {
        let mut parts = parts(pair).filter(|part| part.as_rule() != Rule::dots).peekable();
        let pattern = self.pattern(required(&mut parts), 1);
        let first = self.expression(required(&mut parts));
        let mut bound = || parts.next_if(|part| part.as_rule() == Rule::expression).map(|part| self.expression(part));
        let over = match bound() {
            Some(end) => Sequence::Range { start: first, end, step: bound() },
            None => Sequence::Items(first),
        };
        ExprKind::For { pattern, over: Box::new(over), body: Box::new(self.primary(required(&mut parts))) }
    }

    fn number(&self, text: &str, span: Span) -> ExprKind {
        let digits = text.replace('_', "");
        if digits.contains(['.', 'e', 'E']) {
            return ExprKind::Float(digits.parse().expect("the grammar admits only valid floats"));
        }
        ExprKind::Int(digits.parse().unwrap_or_else(|_| {
            self.error(span, "this number is too large for an Int, which has 64 bits", "add `.0` to make it a Float");
            0
        }))
    }

    fn string(&self, pair: Pair) -> Vec<StringPart> {
        let piece = |piece: Pair| match (piece.as_rule(), piece.as_str()) {
            (Rule::text, text) => StringPart::Text(text.into()),
            (Rule::escape, "\\n") => StringPart::Text("\n".into()),
            (Rule::escape, "\\t") => StringPart::Text("\t".into()),
            (Rule::escape, text) => StringPart::Text(text[1..].into()),
            _ => {
                let mut parts = parts(piece);
                let value = self.expression(required(&mut parts));
                let decimals = parts.next().map(|format| Decimals {
                    count: format.as_str().trim_matches(['.', 'e', 'f']).parse().expect("one or two digits"),
                    exponent: format.as_str().ends_with('e'),
                });
                StringPart::Hole(value, decimals)
            }
        };
        parts(pair).map(piece).collect()
    }
}
