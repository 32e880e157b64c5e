//! The Rust interface.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use marlin::ndarray::array;
use marlin::{ErrorKind, Script, SparseMatrix, Value};

#[test]
fn every_kind_of_value_passes_in_and_out() {
    let sparse = |entries| SparseMatrix { rows: 2, cols: 2, entries };
    let outputs = Script::new("param X: Matrix; param S: Matrix; param m: Matrix; param rate = 0.5\nval all = (X[m, ..] * rate, S.t, X > 1, list(1, i => \"a\"))")
        .param("X", array![[1f32, 2.0], [3.0, 4.0]].reversed_axes())
        .param("S", sparse(vec![(0, 1, 2.0), (0, 1, 3.0)]))
        .param("m", array![[false], [true]])
        .param("rate", 2)
        .output("all")
        .run()
        .unwrap();
    let list = Value::List(vec!["a".into()]);
    let wanted = vec![
        array![[4f32, 8.0]].into(),
        sparse(vec![(1, 0, 5.0)]).into(),
        array![[false, true], [true, true]].into(),
        list,
    ];
    assert_eq!(outputs["all"], Value::List(wanted));
}

#[test]
fn the_shapes_of_inputs_are_checked_before_the_run() {
    let error = Script::new("param X: Matrix\nprint(X * X)").param("X", array![[1.0, 2.0]]).check().unwrap_err();
    assert_eq!(
        error.messages().collect::<Vec<_>>(),
        ["cannot multiply 1×2 by 1×2: the left has 2 columns and the right has 1 row"]
    );
}

#[test]
fn random_numbers_depend_on_the_seed_alone() {
    let source = "val unused = rand(3, 3)\nval all = (randn(300, 200), sample(99, 9), stack(3000, i => rand(1, 40)), rand(500, 500, density = 0.1))";
    let draw = |seed, threads, optimize| {
        let script = Script::new(source).seed(seed).threads(NonZeroUsize::new(threads).unwrap()).optimize(optimize);
        script.output("all").run().unwrap().values
    };
    assert_eq!(draw(7, 1, true), draw(7, 4, false));
    assert_ne!(draw(7, 1, true), draw(8, 1, true));
}

#[test]
fn a_run_repeats_bit_for_bit() {
    let script = Script::new(
        "val X = randn(30_000, 60)\nval all = (sum(exp(X)), X.t * tanh(X * randn(60, 40)), col_variance(X))",
    );
    let run = || script.clone().threads(NonZeroUsize::new(3).unwrap()).output("all").run().unwrap().values;
    assert_eq!(run(), run());
}

#[test]
fn endless_work_can_be_cancelled() {
    for source in ["var i = 0\nwhile i >= 0 { i = (i + 1) % 9 }", "print(sum(exp(ones(3_000_000, 3_000_000))))"] {
        let flag = Arc::new(AtomicBool::new(false));
        let script = Script::new(source).cancel_on(flag.clone());
        let running = std::thread::spawn(move || script.run());
        std::thread::sleep(std::time::Duration::from_millis(100));
        flag.store(true, Ordering::Relaxed);
        assert_eq!(running.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    }
}
