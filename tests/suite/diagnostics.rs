//! Whole reports are snapshots; the many smaller cases check the words that matter.

use marlin::Script;

use crate::failure;

#[test]
fn a_shape_conflict_shows_both_operands_and_where_they_came_from() {
    insta::assert_snapshot!(failure(
        "val X = ones(128, 784)\n\n\n\nval W = ones(300, 784)\ndef layer(x) = tanh(x * W)\n\n\n\nprint(layer(X))"
    ));
}

#[test]
fn a_conflict_found_while_running_reads_the_same() {
    let report = |rows: &str| failure(&format!("val n = {rows}\n\n\nval A = ones(n, 2)\nprint(A * A)"));
    assert_eq!(report("3"), report("int(sum([1, 2]))"));
}

#[test]
fn several_errors_come_in_one_pass() {
    insta::assert_snapshot!(failure(
        "rate = 0.1\nval total = 3\ntotal += rat\nprint(ones(2, 3) + ones(3, 2), sum(ones(2, 2), axis = 0))"
    ));
    insta::assert_snapshot!(failure("# weights\nval G = A' @ A\nval y = 2 +* 3\nprint(G ** 2)"));
}

#[test]
fn each_mistake_gets_words_that_say_what_to_do() {
    let cases = [
        ("print(A %*% A)", "the matrix product is `A * B`"),
        ("print(A.T)", "the transpose is `X.t`"),
        ("B <- A", "write `val B = ...`"),
        ("print(A[:, 0])", "write `a..b`"),
        ("print(A[0, ])", "`X[i, ..]` is a whole row"),
        ("print(A(1, 2))", "index with brackets"),
        ("print([1 2])", "a `,` is missing"),
        ("print([1 -2])", "`[a, -b]`"),
        ("print(A \\ A)", "solve(A, b)"),
        ("print(np.sum(A))", "functions need no prefix"),
        ("print(A > 0 & A < 2)", "write `&&`"),
        ("print('text')", "double quotes"),
        ("print(.5)", "write `0.5`"),
        ("print(\"a {1 +} b\")", "braces in a string"),
        ("print(\"open)", "this string is not closed"),
        ("print(sum(A)", "this `(` is never closed"),
        ("if true {\nprint(1)", "this `{` is never closed"),
        ("for i in 0..3:\n  print(i)", "put it in braces"),
        ("val r = 0..3", "arange(a, b)"),
        ("val if = 3", "`if` is a keyword"),
        ("print(sum(A, 0))", "`col_sum(X)`"),
        ("print(rand(2, 2, sed = 1))", "did you mean `seed`?"),
        ("print(f(1))\ndef f(x) = x", "must come before its first use"),
        ("def unused() = missing", "`missing` is not defined"),
        ("def f(g) = g(g)\nprint(f(f))", "cannot be recursive"),
        ("print(map(A, x => { print(x); x }))", "must have no effects"),
        ("val x = if sum(A) > 0 { 1 } else { \"one\" }", "gives a String, but an earlier one gives an Int"),
        ("val x = print(1)", "this has no value"),
        ("val (a, b) = svd(A)", "2 names need a tuple of 2 values"),
        ("def f(x) {\n  val y = x\n    - 1\n}\nprint(f(1))", "the rest of the one above"),
        ("print(var(A))", "`variance(x)`"),
        ("break", "only inside a loop"),
        ("import numpy", "no standard module `numpy`"),
        ("print(A[1..0, ..])", "ends before it starts"),
        ("print(A[0])", "one index is for a single row or column"),
        ("print(dot(A, A[0, ..]))", "must have the same shape"),
        ("print(7 % int(A[0, 0] - 1))", "division by zero"),
        ("print(int(A[0, 0] / 0))", "inf cannot become an Int"),
        ("print(sample(3, 5))", "cannot draw 5 indices from 3"),
        ("print(stack(2, i => [i; i]))", "must give one row"),
        ("print(list(2, i => i)[2])", "outside this List of 2 items"),
        ("for i in 0..3 by int(A[0, 0]) - 1 { }", "step cannot be 0"),
        ("var B = A\nB[A[.., 0] > 0, ..] = ones(3, 2)\nprint(B)", "cannot assign 3×2 to a selection of 2×2"),
        ("var x = ones(90_000, 1)\nfor i in 0..90_001 { x[i] = 2 }\nprint(x)", "the index 90000 is outside"),
        ("var n = 0\nfor i in 0..100_000 { n += i * 2_000_000_000 }\nprint(n)", "Int overflow"),
        ("print(solve(A, A))", "singular"),
        ("print(solve(kron(eye(99), sparse(A)), ones(198, 1)))", "singular"),
        ("print(solve(f32([1, 1; 1, 1.0000001]), A))", "singular"),
        ("print(inverse(A * nan))", "holds nan or inf"),
    ];
    let report = |source: &str| failure(&format!("val A = ones(2, 2)\n{source}"));
    let wrong: Vec<_> = cases
        .iter()
        .filter(|(source, words)| !report(source).contains(words))
        .map(|(source, _)| report(source))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn check_allows_unset_params_and_still_finds_what_does_not_depend_on_them() {
    let script = |line: &str| Script::new(format!("param X: Matrix\nparam k: Int\n{line}"));
    assert!(script("print(X * ones(k, 3))").check().is_ok());
    assert!(script("print(X * ones(k, 3) * ones(4, 1))").check().unwrap_err().to_string().contains("?×3 by 4×1"));
}
