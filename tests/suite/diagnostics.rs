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

#[test]
fn a_call_that_can_never_be_right_is_reported_where_nothing_calls_it() {
    for (source, words) in [
        ("def f(X) = sum(X, axis = 0)", "no argument `axis`"),
        ("def f(X) = X.sum(0)", "takes no axis"),
        ("def f(n) = zeros(n)", "lacks `c`"),
        ("def f(n) = zeros(n, \"two\")", "must be an Int"),
        ("def g(a) = a\nval f = x => g(x, x)", "cannot take 2 arguments"),
        ("def f(x) { def inner(y) = exp(y, base = 2); x }\nprint(f(1))", "no argument `base`"),
        ("def f(x: Float) = ones(2, 3) * ones(2, 3)", "cannot multiply"),
        ("def f(X: Matrix) { for i in 0..3 { if i > 1 { print(norm(X, 2)) } } }", "takes no axis"),
    ] {
        let report = Script::new(source).check().expect_err(source).to_string();
        assert!(report.contains(words), "{report}");
    }
    for source in [
        "param n = 1\ndef f() = zeros(n - 2, 1)",
        "var W = ones(2, 3)\ndef f() = W * W",
        "def f(rows) { var M = zeros(0, 3); M = [M; rows]; ones(1, 5) * M }",
        "def f(fast: Bool) = (if fast { exp } else { log })(1)",
        "def f(G, x) { var y = x; push (u, v) in G { y[v] += x[u] }; grad(z => sum(z .* y), [1]) }",
    ] {
        Script::new(source).check().expect(source);
    }
}

#[test]
fn nested_rows_are_refused_but_nested_columns_are_joined() {
    for source in ["print([[1, 2], [3, 4]])", "print([[1], [2]])", "def f(A) = [[A, A], [A, A]]"] {
        assert!(failure(source).contains("separate rows with `;`"), "{source}");
    }
    assert_eq!(crate::output("print([[1; 2], [3; 4]], [[1, 2]; [3, 4]], [[1, 2], 3])"), "1 3 2 4 1 2 3 4 1 2 3");
}

#[test]
fn numbers_that_may_be_meant_as_a_mask_are_refused_as_an_index() {
    let start = "val x = [10; 20; 30; 40]\nval (a, b) = (x > 15, x < 35)\n";
    for (index, words) in [
        ("a + b", "is computed from masks"),
        ("[zeros(1, 1); ones(3, 1)]", "holds only 0 and 1"),
        ("f64(a)", "holds only 0 and 1"),
        ("round(x / 45)", "holds only 0 and 1"),
        ("1 - a[..3]", "the mask has 3 elements"),
    ] {
        let report = failure(&format!("{start}print(x[{index}])"));
        assert!(report.contains(words), "{report}");
    }
}

#[test]
fn an_index_error_names_the_dimension_as_written() {
    for matrix in ["exp(X).t", "(X * ones(3, 3)).t", "X.t + X.t", "(exp(X) - col_max(X)).t", "exp(X.t)"] {
        for (index, words) in
            [("[7, 0]", "3 rows"), ("[0, 50]", "40 columns"), ("[[7], ..]", "3 rows"), ("[.., 49..51]", "40 columns")]
        {
            for optimize in [true, false] {
                let script = Script::new(format!("val X = rand(40, 3)\nprint(({matrix}){index})")).optimize(optimize);
                let report = crate::printed(&script).unwrap_err().to_string();
                assert!(report.contains(words), "{report}");
            }
        }
    }
}

#[test]
fn a_name_that_two_imports_define_cannot_be_used_unless_the_script_chooses() {
    let folder = tempfile::tempdir().unwrap();
    for (name, factor) in [("metres", 1000), ("percent", 100)] {
        std::fs::write(folder.path().join(name), format!("def scaled(x) = {factor} * x\ndef {name}() = 1")).unwrap();
    }
    let run =
        |source: &str| crate::printed(&Script::new(source).named(folder.path().join("main").display().to_string()));
    let report = run("import \"metres\"\nimport \"percent\"\nprint(scaled(1))").unwrap_err().to_string();
    assert!(report.contains("`scaled` is defined both in"), "{report}");
    assert_eq!(run("import \"metres\"\nimport \"percent\"\nprint(metres() + percent())").unwrap(), "2\n");
    assert_eq!(run("import \"metres\"\nval scaled = scaled\nimport \"percent\"\nprint(scaled(1))").unwrap(), "1000\n");
}
