//! Huge requests and absurd scripts end in a result or a diagnostic.

use marlin::Script;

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
        "print(arange(0, 1e15))",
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

#[test]
fn each_limit_names_itself() {
    let chain = |first: &str, next: &str, count: usize| {
        let line = |level: usize| next.replace('@', &level.to_string()).replace('#', &(level - 1).to_string());
        format!("{first}\n{}", (1..=count).map(line).collect::<Vec<_>>().join("\n"))
    };
    let many = |item: &str, count: usize| chain("", item, count);
    let cases = [
        (format!("//{}", "x".repeat(4_000_000)), "more than 4.0 MB"),
        (format!("val {}a{} = 1", "(".repeat(50_000), ", _)".repeat(50_000)), "nested too deeply"),
        (chain("val t0 = (1, 2)", "val t@ = (t#, t#)", 60), "more than 1000 parts"),
        (chain("val t0 = 1", "val t@ = list(1, i => t#)", 2000), "more than 1000 parts"),
        (chain("val t0 = 1", "val t@ = list(2, i => t#)", 60) + "\nprint(t60)", "String would have more"),
        ("var s = \"ab\"\nwhile true { s = s + s }".into(), "String would have more"),
        (chain("def f0(x) = x", "def f@(x) = f#(x)", 300) + "\nprint(f300(1))", "nested too deeply"),
        (
            format!("{}\nwhile true {{{}}}", many("var a@ = 0", 4000), many("if now() < 0 { a@ = 1; break }", 4000)),
            "too large",
        ),
        ("print(entries(from_entries([0], [1], [2], 1, 2^53 + 1)))".into(), "up to 2^53 rows or columns"),
        ("val x = 1 $ ".repeat(20_000), "`$` is not Marlin"),
    ];
    for (source, complaint) in cases {
        let error = Script::new(&source).run().expect_err(complaint).to_string();
        assert!(error.contains(complaint), "{complaint} is not in {error}");
    }
    assert_eq!(Script::new("print(1 < 2 < 3)\n".repeat(50_000)).check().unwrap_err().messages().count(), 10);
    assert!(Script::new("").threads(crate::count(1 << 40)).run().unwrap_err().to_string().contains("4096 threads"));
    assert!(Script::from_reader(std::io::repeat(b' ')).unwrap_err().to_string().contains("more than 4.0 MB"));
}

#[test]
fn imports_nest_64_deep() {
    let folder = tempfile::tempdir().unwrap();
    let file = |level: usize| folder.path().join(format!("{level}.marlin"));
    for level in 0..=65 {
        let text = if level < 65 { format!("import \"{}.marlin\"", level + 1) } else { String::new() };
        std::fs::write(file(level), text).unwrap();
    }
    Script::from_file(file(1)).unwrap().check().unwrap();
    assert!(Script::from_file(file(0)).unwrap().check().unwrap_err().to_string().contains("more than 64 deep"));
}
