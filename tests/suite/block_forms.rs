//! Sorting, running sums, lookups, `stack` and graphs in blocks give what they give on whole matrices, and gather nothing.

use marlin::{ExplainFormat, Machines, Script};

use crate::{count, printed};

/// The same text or the same error, however the matrices are cut.
fn assert_same_in_blocks(source: &str) {
    let outcome = |script: &Script| printed(script).map_err(|error| error.to_string());
    Script::new(source).check().unwrap();
    let whole = outcome(&Script::new(source));
    for split in [1, 2, 3, 7] {
        assert_eq!(outcome(&Script::new(source).split(count(split))), whole, "in {split}: {source}");
    }
}

/// It prints every element's place and bits, which `print` of a large matrix would not.
const SHOW: &str = "def show(A) {
      val B = dense(A)
      print(B.rows, B.cols, B[..min(B.rows, 1), ..min(B.cols, 1)] / 3)
      for i in 0..B.rows { for j in 0..B.cols { print(B[i, j] + 0) } }
    }\n";

#[test]
fn vectors_of_every_kind_are_ordered_and_searched_alike() {
    for vector in [
        "round(5 * randn(200, 1))",
        "randn(1, 150)",
        "f32(randn(90, 1))",
        "ones(130, 1)",
        "rand(170, 1) > 0.7",
        "rand(300, 1, density = 0.1) - rand(300, 1, density = 0.1)",
        "where(rand(140, 1) < 0.2, nan, round(randn(140, 1))) ./ round(rand(140, 1) + 0.3)",
        "arange(0, 100) % 2",
        "randn(1, 1)",
        "randn(2, 1)",
    ] {
        assert_same_in_blocks(&format!(
            "{SHOW}val x = {vector}
            show(sort(x)); show(sort(x, descending = true)); show(argsort(x)); show(argsort(x, descending = true))
            show(unique(x)); show(find(x)); show(find(x == 77))
            for q in [0, 0.013, 0.5, 0.77, 1] {{ print(quantile(x, q) + 0) }}"
        ));
    }
    assert_same_in_blocks(&format!("{SHOW}val A = round(3 * randn(20, 30))\nshow(unique(A))\nprint(quantile(A, 0.4))"));
    assert_same_in_blocks("print(quantile(rand(9, 9), 2))");
}

#[test]
fn running_totals_go_on_from_block_to_block() {
    for matrix in [
        "round(9 * randn(40, 5))",
        "f32(round(9 * randn(3, 50)))",
        "round(9 * rand(30, 30, density = 0.1))",
        "ones(8, 1) .* [1e16; 1; 1; -1e16; 1; 1e16; 1; -1e16]",
        "ones(6, 1) .* [-1e308; 0; 1e308; 1e308; -1e308; 0]",
        "ones(6, 1) .* [1e-300; 1; 1e300; 1e300; 1e-300; 1]",
        "ones(7, 1) .* [1; inf; 2; -inf; nan; 3; 4]",
    ] {
        assert_same_in_blocks(&format!("{SHOW}val A = {matrix}\nshow(cumsum(A)); show(cumprod(A)); show(cummax(A))"));
    }
}

#[test]
fn any_shape_becomes_any_other() {
    let shapes = [(1, 210), (210, 1), (2, 105), (7, 30), (15, 14), (35, 6)];
    for ((rows, cols), (new_rows, new_cols)) in shapes.into_iter().flat_map(|from| shapes.map(|to| (from, to))) {
        assert_same_in_blocks(&format!(
            "val (A, S) = (rand({rows}, {cols}), rand({rows}, {cols}, density = 0.2))
            val weights = round(99 * rand({new_rows}, {new_cols}))
            print(sum(reshape(round(99 * A), {new_rows}, {new_cols}) .* weights), sum(reshape(round(99 * S), {new_rows}, {new_cols}) .* weights))"
        ));
    }
}

#[test]
fn positions_in_blocks_pick_what_others_do() {
    for selection in [
        "A[i, ..]",
        "A[.., j]",
        "A[i, j]",
        "A[i, 2..5]",
        "A[3, j]",
        "S[i, ..]",
        "S[.., j.t]",
        "A[0 * i + 11, ..]",
        "A[.., 0][i]",
        "A[0, ..][j]",
        "A[.., A[0, ..] > 0]",
        "[5, 6, 7][j % 3]",
        "A[i, 0..0]",
        "A[i + 1, ..]",
        "A[.., j - 1]",
        "A[i / 2, ..]",
        "A[find(i > 99), ..]",
        "A[floor(2 * rand(12, 1)), ..]",
    ] {
        assert_same_in_blocks(&format!(
            "{SHOW}val (A, S) = (randn(12, 9), rand(12, 9, density = 0.3))
            val (i, j) = (arange(0, 40) * 7 % 12, arange(0, 25) * 5 % 9)
            show({selection})"
        ));
    }
}

#[test]
fn positions_in_blocks_assign_what_others_do() {
    for assignment in [
        "A[i, ..] = randn(40, 9)",
        "A[i, ..] += randn(40, 1)",
        "A[i, ..] -= randn(1, 9)",
        "A[i.t, 2..8] *= 2",
        "A[i, 3] = arange(0, 40)",
        "A[.., j] = rand(12, 25, density = 0.3)",
        "A[3..7, j] += arange(0, 25).t",
        "A[i, j] = 1",
        "A[0 * i + 11, ..] += randn(40, 9)",
        "A[A[.., 0] > 0, ..] = 0",
        "A[.., A[0, ..] > 0] = A[.., A[0, ..] > 0] * 2",
        "A[i[..12] > 99, ..] = 1",
        "A[i, 0..0] = 1",
        "A = A[.., 0]; A[argsort(A)] = arange(0, 12)",
        "A = A[0, ..]; A[A < 0] = 7",
        "A = f32(A); A[i, ..] += randn(40, 9)",
        "A = A > 0; A[i[..5], ..] = true",
        "A = A > 0; A[i[..2], 8] = 0.5",
        "A = rand(12, 9, density = 0.3); A[i, 1..] = rand(40, 8, density = 0.2)",
        "A[i + 1, ..] = 0",
        "A[.., j / 2] = 0",
        "A[A[.., 0] > 0, ..] = randn(12, 9)",
    ] {
        assert_same_in_blocks(&format!(
            "{SHOW}var A = randn(12, 9)
            val (i, j) = (arange(0, 40) * 7 % 12, arange(0, 25) * 5 % 9)
            {assignment}
            show(A)"
        ));
    }
}

#[test]
fn a_stack_goes_to_the_nodes_strip_by_strip() {
    for stacked in [
        "stack(23, i => i * i)",
        "stack(23, i => i % 3 == 0)",
        "stack(23, i => [i, rand(1, 1)[0], 2])",
        "stack(9, i => sum(stack(i + 1, j => i * j)))",
        "stack(1, i => [1, 2])",
        "stack(0, i => i)",
        "stack(12, i => ones(1, if i < 10 { 2 } else { 3 }))",
    ] {
        assert_same_in_blocks(&format!("{SHOW}for round in 0..2 {{ show({stacked}) }}\nprint(rand(1, 1))"));
    }
}

#[test]
fn graphs_in_parts_give_the_same_answers() {
    for matrix in [
        "ceil(9 * rand(120, 120, density = 0.03))",
        "rand(150, 150, density = 0.008) != 0",
        "diag(ones(79, 1), 1)",
        "one_hot(zeros(60, 1), 60)",
        "zeros(5, 5)",
        "2 * ones(1, 1)",
    ] {
        assert_same_in_blocks(&format!(
            "import graph
            {SHOW}val D = graph({matrix})
            def report(G) {{
              print(G, G.edge_count, sum(adjacency(G) .* arange(0, G.vertex_count)))
              show(out_degree(G)); show(in_degree(G)); show(bfs(G, 0)); show(shortest_paths(G, 0)); show(components(G))
              show(triangles(G)); show(round(1e9 * pagerank(G, weighted = true))); show(round(1e6 * betweenness(G, [0])))
              show(round(1e6 * pagerank_delta(G, max_steps = 999)))
            }}
            report(D); report(reverse(D)); report(undirected(D, repeats = \"sum\"))"
        ));
    }
    assert_same_in_blocks("print(undirected(graph(ones(3, 3) + triu(ones(3, 3), 2))))");
    assert_same_in_blocks(
        "var x = zeros(9, 1)\npush (u, v) in graph(ones(9, 9)) from arange(0, 12) { x[v] += 1 }\nprint(x)",
    );
}

fn gathers_on_20_nodes(source: &str) -> Vec<u64> {
    let script = Script::new(source).planned_for(Machines { nodes: count(20), cores: None, network: None });
    let plan: serde_json::Value = serde_json::from_str(&script.explain(ExplainFormat::Json).unwrap()).unwrap();
    plan["gathers"].as_array().unwrap().iter().map(|gather| gather["line"].as_u64().unwrap()).collect()
}

const LARGE: &str =
    "import graph; val (x, G) = (rand(400_000_000, 1), graph(rand(50_000_000, 50_000_000, density = 3e-7)))\n";

#[test]
fn everyday_work_on_400_million_rows_gathers_nothing() {
    for result in [
        "sort(x)",
        "argsort(x)",
        "cumsum(x)",
        "reshape(x, 20_000, 20_000)",
        "reshape(x, 1, x.rows)",
        "x - quantile(x, 0.9)",
        "unique(x)",
        "find(x > 0.5)",
        "x[argsort(x)]",
        "x[floor(x * x.rows), ..]",
        "x[find(x > 0.5)]",
        "if x.rows > 0 { var y = x; y[argsort(x)] = 2 * x; y[x > 0.5] = 0; y } else { x }",
        "x + stack(x.rows, i => i % 7)",
        "stack(x.rows, i => [i, 1]) .* x",
        "pagerank(G)",
        "bfs(G, 0)",
        "components(G)",
        "shortest_paths(undirected(G, repeats = \"min\"), 0)",
        "adjacency(reverse(G))",
    ] {
        assert_eq!(gathers_on_20_nodes(&format!("{LARGE}write(\"out.npy\", {result})")), [0; 0], "{result}");
    }
}

#[test]
fn explain_shows_the_gathers_that_are_left() {
    for work in [
        "print(sum(triangles(G)))",
        "print(sum(stack(x.rows, i => if x[i] > 0.5 { x[0] } else { 1 })))",
        "var y = [0; 0]; push (u, v) in graph([0, 1; 1, 0]) { y[v] += x[u] }; print(y)",
        "var y = x; y[argsort(x), [0]] = 2 * x; print(sum(y))",
    ] {
        assert_eq!(gathers_on_20_nodes(&format!("{LARGE}{work}")), [2], "{work}");
    }
}

#[test]
fn explain_says_when_the_driver_alone_is_quicker() {
    let advises = |source: &str| {
        let machines = Machines { nodes: count(4), cores: Some(count(16)), network: Some(125e6) };
        Script::new(source)
            .threads(count(16))
            .planned_for(machines)
            .explain(ExplainFormat::Text)
            .unwrap()
            .contains("alone would be")
    };
    assert!(advises("val A = rand(4000, 4000)\nprint(sum(A .* A.t))"));
    assert!(!advises("val X = rand(9_000_000, 100)\nprint(X.t * exp(X))"));
}

#[test]
fn a_running_sum_that_overflows_inside_a_tile_stays_infinite() {
    assert_same_in_blocks("val y = ones(4, 1) .* [1e308; 0; 1e308; -1e308]\nprint(cumsum([y; y * 0]).t)");
}

#[test]
fn a_small_sparse_vector_with_a_large_dense_result_is_ordered_within_the_budget() {
    let source = "val S = from_entries([5; 8_000_000], [0; 0], [2; -3], 9_000_000, 1)
        print(cumsum(S)[S.rows - 1], sort(S)[0], argsort(S)[S.rows - 1])";
    assert_eq!(printed(&Script::new(source).memory(64_000_000)).unwrap(), "-1.0 -3.0 5.0\n");
}
