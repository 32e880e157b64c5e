//! The REPL with piped input.

use crate::command_line::with_input;
use crate::words;

fn repl(input: &str) -> (i32, String, String) {
    let (status, out, errors) = with_input(&[], input);
    (status, words(&out), errors)
}

#[test]
fn values_show_with_their_shapes_and_inputs_span_lines() {
    let input = "val A = [1, 2;\n3, 4]\nA.t\ndef f(x) {\n2 * x\n}\nif f(1) > 5 { 1 } // one\n\nelse { 2 }\n1 +\n2\neye(1)\n\"a\"";
    assert_eq!(repl(input), (0, "2×2 matrix 1 3 2 4 2 3 1×1 sparse matrix 1 a".into(), "".into()));
}

#[test]
fn a_failed_input_changes_nothing_not_even_the_random_numbers() {
    let (before, after) = ("var A = zeros(1, 2)\nvar n = 1\n", "print(A, n, rand(1, 1))\n:vars\n");
    let (status, out, errors) =
        repl(&format!("{before}A[0] = 5; n = 2; val B = rand(1, 1); print(A[7])\nnone\n{after}"));
    assert_eq!((status, out), (1, repl(&format!("{before}{after}")).1));
    assert!(errors.contains("<input 3>") && errors.contains("`none` is not defined"), "{errors}");
}

#[test]
fn a_session_prints_what_the_same_script_does() {
    let script = "import nn\nvar x = 1\nval k = rand(2, 1)\ndef f(a) = a + sum(k)\nval k = 5\nval (sum, L) = (2, list(2, i => eye(i)))\n\
        x += 2\nprint(f(x), k, sum([sum, 1]), length(L), rand(1, 1), softmax([0, 0]))\ndef f(a) = a^2\nprint(grad(f, 3))\n\
        val P = partition(ones(4, 4), 2, 2)\nprint(mean(P * P))\n";
    assert_eq!(repl(script), (0, crate::output(script), "".into()));
    assert_eq!(repl("var x = 1\nx /= 2\nx").1, "0.5");
}

#[test]
fn commands_describe_without_running() {
    let (status, out, _) =
        repl("val X = f32(ones(5, 3))\n:type X.t * X\n:type print(1)\n:vars\n:explain X * X.t * X\n:quit\nprint(7)");
    assert!(
        status == 0 && out.starts_with("Matrix 3×3 f32 nothing val X: Matrix 5×3 f32") && out.contains("as planned"),
        "{out}"
    );
    assert!(!out.ends_with('7'));
    assert!(repl(":help solve").1.starts_with("solve(A: Matrix, B: Matrix) The X with"));
    assert_eq!(repl("/// Twice.\ndef f(x) = 2 * x\n:help f").1, "/// Twice. def f(x) = 2 * x");
    assert!(repl(":time 1 + 1").1.starts_with("2 0."));
    assert!(repl(":tpye 1").2.contains("did you mean `:type`?"));
}

#[test]
fn load_keeps_a_scripts_definitions() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("lib.marlin"), "def double(x) = 2 * x").unwrap();
    std::fs::write(folder.path().join("a b.marlin"), "import \"lib.marlin\"\nparam n = 1\nval m = double(n)").unwrap();
    assert_eq!(
        repl(&format!(":load \"{}/a b.marlin\" n=4\ndouble(m)", folder.path().display())),
        (0, "16".into(), "".into())
    );
}

#[test]
fn later_inputs_know_what_is_a_mask_and_whose_a_name_is() {
    let input =
        "val x = [1; 2; 3]\nval others = 1 - (x > 1)\ndef softmax(X) = 7\nimport nn\nprint(x[others], softmax(x))";
    assert_eq!(repl(input), (0, "1 7".into(), "".into()));
}
