//! Calls of a compiled script's functions, from Rust.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use marlin::ndarray::{Array2, array};
use marlin::{ErrorKind, Model, Script, Value};

fn compiled(source: &str) -> Model {
    Script::new(source).compile().unwrap()
}

fn number(model: &Model, function: &str, argument: impl Into<Value>) -> f64 {
    model.call(function, [argument.into()]).unwrap().unwrap().float().unwrap()
}

#[test]
fn one_function_takes_any_types_and_sizes_by_position_or_by_name() {
    let model = compiled(
        "val k = 2\ndef scaled(x, by = k) = x * by\ndef total(L) = sum(stack(L.length, i => L[i]))\ndef idle() { }",
    );
    let scaled = |x: Value, named: Vec<(&str, Value)>| model.call_with("scaled", [x], named).unwrap().unwrap();
    for _ in 0..2 {
        assert_eq!(scaled(3.into(), vec![]), 6.into());
        assert_eq!(scaled(array![[1f32, 2.0]].into(), vec![("by", 0.5.into())]), array![[0.5f32, 1.0]].into());
        assert_eq!(scaled(array![1.0, 2.0, 3.0].into(), vec![]), array![2.0, 4.0, 6.0].into());
        assert_eq!(number(&model, "total", Value::List(vec![1.into(), 2.5.into()])), 3.5);
    }
    assert_eq!((model.call("idle", []).unwrap(), model.value("k").unwrap()), (None, Some(2.into())));
}

#[test]
fn a_wrong_call_names_its_cause_and_harms_no_later_one() {
    let model = compiled("val X = ones(2, 3)\ndef apply(w: Matrix) = sum(X * w)");
    let refusal = |function, arguments: Vec<Value>| model.call(function, arguments).unwrap_err().to_string();
    assert!(refusal("apply", vec![array![1.0].into()]).contains("cannot multiply 2×3 by 1×1"));
    assert!(refusal("apply", vec!["w".into()]).contains("`w` of `apply` must be a Matrix, but this is a String"));
    assert!(refusal("apply", vec![]).contains("lacks `w`"));
    assert!(refusal("aply", vec![]).contains("did you mean `apply`?"));
    assert!(refusal("apply", vec![Value::List(vec![1.into(), "a".into()])]).contains("holds an Int and a String"));
    assert_eq!(number(&model, "apply", array![1.0, 2.0, 3.0]), 12.0);
}

/// The first call plans on the runtime's threads. Later ones start on the caller's, and move when they grow.
#[test]
fn a_call_gives_the_same_bits_wherever_it_runs() {
    let model = compiled(
        "def looped(n) { var x = ones(3, 1); for i in 0..n { x = sin(x) + 0.1 }; sum(x) }
        def listed(n) { val L = list(n, i => sum(sort(cos(arange(0, 9) * i)))); L[n - 1] + sum(stack(n, i => L[i] * i)) }
        def sized(n) { val X = rand(n, 20, seed = 1); val a = sum(X[0, ..]); if a > 0 { sum(solve(X.t * X + eye(20), X.t)) } else { a } }",
    );
    for function in ["looped", "listed", "sized"] {
        for size in [1, 30, 700, 30_000] {
            let [first, second, third] = [0; 3].map(|_| number(&model, function, size).to_bits());
            assert_eq!([second, third], [first; 2], "{function}({size})");
        }
    }
}

#[test]
fn the_random_stream_goes_on_from_the_top_level_through_calls_and_saving() {
    let source = "val first = rand(1, 1)\ndef draw(n) = sum(rand(n, 1))\n";
    let wanted =
        Script::new(format!("{source}val all = (draw(2), draw(2), draw(3))")).seed(5).output("all").run().unwrap();
    let model = Script::new(source).seed(5).compile().unwrap();
    let early = [2, 2].map(|n| number(&model, "draw", n));
    let copy = Model::from_bytes(&model.to_bytes().unwrap(), &Script::new("").seed(5)).unwrap();
    assert_eq!(wanted["all"], Value::List([early[0], early[1], number(&copy, "draw", 3)].map(Value::from).into()));
}

#[test]
fn threads_call_side_by_side_and_draw_different_numbers() {
    let model = compiled("def work(n) = (sum(ones(n, 50) * ones(50, 50)), rand(1, 1)[0])");
    let calls = |size: i32| (0..50).map(|_| model.call("work", [size.into()]).unwrap().unwrap()).collect::<Vec<_>>();
    let mut draws = Vec::new();
    std::thread::scope(|scope| {
        for (size, thread) in [1, 2, 3000, 4000].map(|size| (size, scope.spawn(move || calls(size)))) {
            for result in thread.join().unwrap() {
                let Value::Tuple(items) = result else { panic!() };
                assert_eq!(items[0], f64::from(2500 * size).into());
                draws.push(items[1].float().unwrap().to_bits());
            }
        }
    });
    draws.sort_unstable();
    draws.dedup();
    assert_eq!(draws.len(), 200);
}

#[test]
fn each_call_has_the_whole_budget_beside_the_top_level() {
    let source =
        "val kept = list(300, i => rand(10_000, 1))\ndef held(n) = list(n, i => rand(10_000, 1)).length + kept.length";
    let model = Script::new(source).memory(64 << 20).compile().unwrap();
    for _ in 0..3 {
        assert_eq!(number(&model, "held", 400), 700.0);
        assert!(model.call("held", [600.into()]).unwrap_err().to_string().contains("memory"));
    }
}

#[test]
fn an_endless_call_can_be_cancelled() {
    let flag = Arc::new(AtomicBool::new(false));
    let model = Script::new("def spin(k) { var i = k; while i >= 0 { i = (i + 1) % 9 }; i }")
        .cancel_on(flag.clone())
        .compile()
        .unwrap();
    std::thread::scope(|scope| {
        let spinning = scope.spawn(|| model.call("spin", [0.into()]));
        std::thread::sleep(std::time::Duration::from_millis(100));
        flag.store(true, Ordering::Relaxed);
        assert_eq!(spinning.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    });
    flag.store(false, Ordering::Relaxed);
    assert_eq!(number(&model, "spin", -1), -1.0);
}

/// The file is of model format 1, and must open in every later release.
#[test]
fn a_stored_model_opens_with_its_values() {
    let source = "import graph\nparam X: Matrix\nparam rate = 1.0\nval w = rand(2, 1)\ndef early() = w\nval w = [5; 6]
        val (G, names) = (graph(eye(3)), list(2, i => \"n{i}\"))\ndef all(k) = (X * w * rate * k, early() < 1, components(G), names)";
    let made = Script::new(source).param("X", Array2::<f32>::eye(2)).param("rate", 0.5).compile().unwrap();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/stored/model_format_1");
    for bytes in [std::fs::read(path).unwrap(), made.to_bytes().unwrap()] {
        let model = Model::from_bytes(&bytes, &Script::new("")).unwrap();
        let names = Value::List(vec!["n0".into(), "n1".into()]);
        let wanted = vec![array![5.0, 6.0].into(), array![[true], [true]].into(), array![0.0, 1.0, 2.0].into(), names];
        assert_eq!(model.call("all", [2.into()]).unwrap(), Some(Value::Tuple(wanted)));
        for length in 0..bytes.len() / 40 {
            assert!(Model::from_bytes(&bytes[..40 * length], &Script::new("")).is_err());
        }
    }
}
