//! Suggestions for names and forms that come from NumPy, MATLAB and R, or from a slip of the finger.

use std::sync::Arc;

use marlin_grammar::Span;
use marlin_grammar::ast::{Expr, ExprKind, Name, Operator, Statement};

use crate::base::diagnostic::{Fault, closest};
use crate::base::sources::Sources;
use crate::fault;

const FOREIGN_NAMES: [(&[&str], &str); 29] = [
    (&["T", "transpose"], "the transpose is `X.t`"),
    (&["np", "numpy", "jnp", "math", "scipy", "linalg"], "functions need no prefix: write `exp(X)` or `zeros(2, 3)`"),
    (&["nn"], "after `import nn`, its functions need no prefix: write `softmax(X)`"),
    (&["True", "TRUE"], "write `true`"),
    (&["False", "FALSE"], "write `false`"),
    (&["shape", "size", "dim", "nrow", "ncol", "numel"], "a matrix's size is `X.rows` and `X.cols`"),
    (&["len"], "write `X.rows` for a matrix, or `length(L)` for a List"),
    (&["range", "seq"], "a loop runs over `a..b`; a vector of numbers is `arange(start, end, step)`"),
    (&["matmul", "crossprod"], "the matrix product is `A * B`"),
    (&["inv"], "write `inverse(A)`, or `solve(A, b)`"),
    (&["pinv"], "write `lstsq(A, b)`"),
    (&["chol"], "write `cholesky(A)`"),
    (&["eigen", "eigvals"], "`eigh(A)` gives the values and vectors of a symmetric matrix"),
    (&["pow", "power"], "a power is `x ^ k`, or `X .^ k` on every element"),
    (&["mod"], "the remainder is `a % b`"),
    (&["maximum", "minimum", "pmax", "pmin"], "`max(a, b)` and `min(a, b)` act on every element"),
    (&["array", "matrix", "c"], "write a matrix like `[1, 2; 3, 4]`"),
    (&["hstack", "vstack", "concatenate", "cbind", "rbind"], "join matrices with `[A, B]` or `[A; B]`"),
    (&["disp", "println", "printf", "fprintf", "cat"], "write `print(\"loss {loss:.4}\")`"),
    (&["end"], "a block ends with `}`; the last row is `X[X.rows - 1, ..]`, and `a..` runs to the end"),
    (&["NA", "None", "NULL"], "a missing number is `nan`"),
    (&["load", "loadtxt", "csvread", "read_csv", "readmatrix"], "`read(path)` reads every format"),
    (&["tan"], "write `sin(x) ./ cos(x)`"),
    (&["log2", "log10"], "divide by the logarithm of the base: `log(x) / log(10)`"),
    (&["prod"], "for positive numbers, write `exp(sum(log(x)))`"),
    (&["repmat", "tile"], "rows and columns broadcast by themselves; `kron(ones(r, c), A)` repeats a matrix"),
    (&["sd"], "write `std(x)`"),
    (&["clip"], "write `clamp(x, low, high)`"),
    (&["median"], "write `quantile(x, 0.5)`"),
];

pub fn unknown_name(name: &str, defined_later: bool, visible: &[Arc<str>]) -> Fault {
    let fault = fault!("`{name}` is not defined");
    let defines = |module: &&marlin_stdlib::Module| module.source.contains(&format!("def {name}("));
    let habit = FOREIGN_NAMES.iter().find(|habit| habit.0.contains(&name));
    if defined_later {
        fault.help("its `def` must come before its first use")
    } else if let Some(module) = marlin_stdlib::MODULES.iter().find(defines) {
        fault.help(format!("add `import {}` at the top of the script", module.name))
    } else if let Some((_, help)) = habit {
        fault.help(*help)
    } else if let Some(guess) = closest(name, visible.iter().map(|name| &**name)) {
        fault.help(format!("did you mean `{guess}`?"))
    } else {
        fault.help("no standard function has that name, and a `val` or `var` lasts only to the end of its block")
    }
}

/// The target of R's `x <- e`, which parses as a comparison with `-e`.
pub fn arrow_assignment<'a>(expr: &'a Expr, sources: &Sources) -> Option<&'a Name> {
    let ExprKind::Binary(Operator::Less, left, _) = &expr.kind else { return None };
    let ExprKind::Name(name) = &left.kind else { return None };
    sources.get(expr.span.file).text[left.span.end..].trim_start().starts_with("<-").then_some(name)
}

/// An indented line that starts with `-`: it was meant to go on with the line above, but is a value of its own.
pub fn stray_continuation(above: &Statement, statement: &Statement, sources: &Sources) -> Option<Fault> {
    let Statement::Expr(expr) = statement else { return None };
    let line_before = |span: Span| sources.get(span.file).text[..span.start].rsplit('\n').next().unwrap_or("");
    (sources.text(expr.span).starts_with('-') && matches!(above, Statement::Bind { .. } | Statement::Assign { .. }))
        .then_some(())?;
    let (own, upper) = (line_before(expr.span), line_before(above.span()));
    let is_indented =
        own.trim().is_empty() && own.len() > upper.len() - upper.trim_start().len() && !upper.contains('{');
    is_indented.then(|| {
        fault!("this line looks like the rest of the one above, but would be a value of its own")
            .help("to go on with the line above, end that line with the `-`; otherwise indent the two alike")
    })
}

pub fn arrow_fault(name: &Name) -> Fault {
    fault!("`<-` does not assign").help(format!("write `val {} = ...`, or assign to a var with `=`", name.text))
}

/// What to write instead of a named argument that a standard function does not have.
pub fn foreign_argument(function: &str, argument: &str, has: impl Fn(&str) -> bool) -> Option<String> {
    match argument {
        "axis" | "dim" => Some(per_axis(function)),
        "reverse" | "decreasing" if has("descending") => Some("write `descending = true`".into()),
        "sep" | "delimiter" if has("separator") => Some("write `separator =`".into()),
        _ => None,
    }
}

pub fn per_axis(reduction: &str) -> String {
    if reduction == "norm" {
        return "there are `col_norm` and `row_norm`; other norms are `sum(abs(x))` and `max(abs(x))`".into();
    }
    format!("`col_{reduction}(X)` gives one result for each column, and `row_{reduction}(X)` one for each row")
}

/// NumPy's `[[1, 2], [3, 4]]`, which would put its rows side by side.
pub fn nested_rows(expr: &Expr) -> Option<Fault> {
    fn only_row(expr: &Expr) -> Option<&[Expr]> {
        if let ExprKind::Matrix(rows) = &expr.kind { (rows.len() == 1).then(|| &rows[0][..]) } else { None }
    }
    let items = only_row(expr).filter(|items| items.len() > 1)?;
    items.iter().all(|item| only_row(item).is_some()).then(|| {
        fault!("rows in brackets of their own would stand side by side here, not one below the other")
            .help("separate rows with `;`, as in `[1, 2; 3, 4]`; for one long row, leave out the inner brackets")
    })
}
