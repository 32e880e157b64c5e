//! Huge requests and absurd scripts end in a result or a diagnostic.

use crate::{failure, output};

#[test]
fn a_matrix_that_cannot_fit_is_refused_with_its_size_and_line() {
    let report = failure("val n = 3_000_000\nprint(rand(n, n)[0, 0])");
    assert!(report.contains("a 3000000×3000000 matrix needs 72.0 TB") && report.contains(":2:7"), "{report}");
    let others = [
        "print(dense(eye(5_000_000)))",
        "print(ones(4_000_000_000_000, 4_000_000_000_000))",
        "print(rand(10_000_000, 10_000_000, density = 0.5))",
        "print(kron(ones(3000, 3000), ones(3000, 3000)))",
        "print(arange(0, 1e17))",
        "print(length(list(1_000_000_000_000_000, i => i)))",
        "print(sparse(ones(2_000_000, 1)) * sparse(ones(1, 2_000_000)))",
        "val (values, _) = eigh(eye(2_000_000)); print(values)",
    ];
    for source in others {
        assert!(failure(source).contains("of memory"), "{source}");
    }
}

#[test]
fn deep_and_long_scripts_are_refused_or_run() {
    let n = 100_000;
    assert!(failure(&format!("print({}1{})", "(".repeat(n), ")".repeat(n))).contains("nested"));
    assert!(failure(&format!("print(1{})", " + 1".repeat(n))).contains("too long"));
    assert_eq!(output(&format!("val x = [1]\nprint(x{})", " + x".repeat(1500))), "1501");
    assert_eq!(output(&format!("var x = [1]\n{}print(x)", "x = x + 1\n".repeat(20_000))), "20001");
    let doubling: String =
        (1..60).map(|level| format!("def f{level}(x) = f{0}(x) + f{0}(x + 1)\n", level - 1)).collect();
    assert!(failure(&format!("def f0(x) = x\n{doubling}print(f59(1))")).contains("too large"));
}
