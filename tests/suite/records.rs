//! Records, and the functions on nested forms.

use marlin::{Script, Value};

use crate::{failure, output};

#[test]
fn fields_are_read_and_assigned_and_never_alias() {
    let source = r#"
        var p = (W = [1, 2], rows = 7, layers = List((b = [1], tag = "a"), (b = [2], tag = "b")))
        val before = p
        p.W[1] *= 5
        for i in 0..2 { p.rows += 0.5; p.layers[i].b -= i }
        if p.rows > 7 { (p.layers[0].tag, p.W) = ("c", p.W + 1) }
        print(p, before.W, before.layers[1].b, p.W.rows)"#;
    assert_eq!(output(source), "(W = 2 11, rows = 8.0, layers = [(b = 1, tag = c), (b = 1, tag = b)]) 1 2 2 1");
}

#[test]
fn a_field_may_be_a_function_or_have_the_name_of_one() {
    let source = "def uncalled(p) = p.solve + p.anything
        val layer = (apply = x => 2 * x, solve = 3,)
        print(layer.apply(layer.solve))";
    assert_eq!(output(source), "6");
}

#[test]
fn grad_and_adam_keep_a_nested_form() {
    let source = "import nn
        def loss(p) { var total = p.gain^2; for layer in p.layers { total += sum(layer.W .^ 2) }; total }
        val p = (layers = List((W = f32([1, 2])), (W = [3; 4])), gain = 3)
        val (value, d) = grad(loss, p)
        val (next, m, _) = adam(p, d, zeros_like(p), zeros_like(p), 0, rate = 0.5, weight_decay = 1)
        print(value, d.gain, d.layers[0].W, d.layers[1].W.t, m.layers[0].W)
        print(round(1e4 * next.gain), round(1e4 * next.layers[1].W.t), zeros_like(p).layers[0].W + 16777217 == 16777216)";
    assert_eq!(output(source), "39.0 6.0 2 4 6 8 0.2 0.4 10000.0 10000 15000 1 1");
}

#[test]
fn mistakes_name_the_fields_and_the_forms() {
    for (source, wanted) in [
        ("val p = (W = 1, b = 2); print(p.c)", "it has `W`, `b`"),
        ("var p = (W = 1, b = 2); p.c = 3", "no field `c`"),
        ("print((a = 1, a = 2))", "already has a field `a`"),
        ("var p = (W = 1, b = 2); p = (b = 1, W = 2)", "cannot be assigned a record (b = Int, W = Int)"),
        ("val p = (W = 1, b = 2); p.W = 3", "is a val"),
        ("var X = [1]; X.t = [2]", "or a field of a record"),
        ("val (a, b) = (a = 1, b = 2)", "this is a record"),
        ("print(each((a, b) => a + b, (x = 1), (y = 1)))", "the forms must match"),
        ("print(each((a, b) => a + b, List(1, 2), List(1)))", "must have 2 items"),
        ("print(each((a, b) => a + b, List(1), 1))", "the forms must match"),
        ("print(each(1, 2))", "takes a function"),
        ("var x = 1; if (x = 2) { print(x) }", "compare with `==`"),
        ("print(List())", "one item or more"),
        (r#"print(List(1, "a"))"#, "must be an Int"),
    ] {
        let message = failure(source);
        assert!(message.contains(wanted), "{source}: {message}");
    }
}

#[test]
fn records_pass_to_and_from_rust() {
    let model = Script::new("def twice(p) = each(x => 2 * x, p)").compile().unwrap();
    let record = |a: i64| {
        let inner = Value::List(vec![Value::Record(vec![("b".into(), (a + a).into())])]);
        Value::Record(vec![("a".into(), a.into()), ("inner".into(), inner)])
    };
    assert_eq!(model.call("twice", [record(1)]).unwrap(), Some(record(2)));
}

#[test]
fn scores_and_layers_hold_at_their_edges() {
    let source = "import ml; import nn
        print(auc([3; 3; 7; 7; 3; 7], [0.1; 0.4; 0.4; 0.8; 0.8; 0.3]) == 5 / 9, auc([0; 1], [2; 1]), auc([0; 1], [nan; 1]))
        print(row_logsumexp([-inf, 2; -inf, -inf; inf, 0; nan, 0]).t, layer_norm([5, 5], [1, 1], [2, 3]))";
    assert_eq!(output(source), "true 0.0 nan 2 -inf inf nan 2 3");
    assert_eq!(output("import nn; print(layer_norm([1e200, -1e200], [1, 1], [0, 0]), gelu(-inf) == 0)"), "1 -1 true");
    assert!(failure("import ml; print(auc([0; 1; 2], [1; 2; 3]))").contains("two different labels"));
}
