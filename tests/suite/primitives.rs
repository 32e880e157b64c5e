//! Walks the list of primitives. Builds with assertions also compare each result with its shape rule.

use marlin::Script;
use marlin_compiler::ops::{Conduct, Derivative, Primitive};
use marlin_compiler::reference;
use marlin_runtime::primitives;

use crate::{count, printed};

/// Those that users do not call by name, each with a script that reaches it.
const INNER: &[(&str, &str)] = &[
    ("head_mix_back", "import nn\nprint(grad(V => sum(attention([1; 2], [3; 4], V)), [5; 6]))"),
    ("window_size", "import nn\nprint(conv2d([1, 2; 3, 4], [2], 1, 2))"),
    ("pixel_count", "import nn\nprint(add_channels([1, 2; 3, 4], [2]))"),
    ("add_patches", "import nn\nprint(grad(X => sum(patches(X, 1, 2, 2, pad = 1)), [1, 2; 3, 4]))"),
    ("window_max", "import nn\nprint(max_pool([1, 2, 4, 3; 5, 6, 7, 8], 2, 2))"),
    ("window_mean", "import nn\nprint(mean_pool([1, 2, 4, 3; 5, 6, 7, 8], 2, 2))"),
    ("add_shares", "import nn\nprint(grad(X => sum(max_pool(X, 2, 2)), [1, 2, 4, 4; 5, 6, 7, 8]))"),
    ("row_put", "print(grad(A => sum(row_pick(A, [1, 1; 0, 1])), [1, 2; 3, 4]))"),
    ("with_nonzeros", "print(map(sparse([0, 2]), x => if x > 1 { list(2, i => x)[1] } else { 0.0 }))"),
    ("row_fft", "print(fft([1, 2; 3, 5; 7, 1], [0, 1; 1, 0; 2, 2]))"),
    ("row_ranked", "print(col_quantile([1, 2; 3, 5; 7, 1], 0.3))"),
    ("eigenvalues", "val (values, _) = eigh([2, 1; 1, 2])\nprint(values)"),
    ("singular_values", "val (_, s, _) = svd([2, 1; 1, 2; 0, 0; 1, 1])\nprint(s)"),
    ("extreme_eigen", "val (values, _) = eigh(diag(arange(0, 200)), 2)\nprint(values)"),
    ("cofactors", "print(grad(det, [1, 2; 3, 4]))"),
    ("change_of_cofactors", "print(grad(A => { val (_, d) = grad(det, A); sum(d) }, [1, 2; 3, 4]))"),
    ("weight_range", "import graph\nprint(shortest_paths(graph([0, 2; 0, 0]), 0))"),
    ("distances", "import graph\nprint(shortest_paths(graph([0, 2; 0, 0]), 0))"),
];

fn all() -> impl Iterator<Item = &'static Primitive> {
    primitives::ALL.iter().map(|entry| &entry.primitive)
}

fn library(name: &str) -> String {
    std::fs::read_to_string(format!("{}/stdlib/{name}.marlin", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn each_has_a_name_of_its_own_and_a_def() {
    let library = ["prelude", "derivatives", "graph", "ml", "nn"].map(library).concat();
    for primitive in all() {
        assert!(std::ptr::eq(primitives::named(primitive.name).unwrap(), primitive), "{primitive:?} is there twice");
        assert!(
            [" ", "("].iter().any(|before| library.contains(&format!("{before}_{}(", primitive.name)))
                || all().any(|other| other.alone.is_some_and(|(_, alone)| alone == primitive)),
            "no def calls {primitive:?}"
        );
    }
}

#[test]
fn each_has_an_example_that_prints_the_same_whole_and_in_blocks() {
    let entries = reference::entries();
    // Those on files have the tests of their formats.
    for primitive in all().filter(|primitive| !primitive.conduct.contains(&Conduct::Effect)) {
        let documented = entries.iter().filter(|entry| entry.name == primitive.name).flat_map(|entry| {
            let import = entry.module.map_or(String::new(), |module| format!("import {module}\n"));
            entry.examples.iter().map(move |(code, _)| format!("{import}print({code})"))
        });
        let inner = INNER.iter().filter(|inner| inner.0 == primitive.name).map(|inner| inner.1.to_string());
        let examples: Vec<_> = documented.chain(inner).map(Script::new).collect();
        assert!(!examples.is_empty(), "{primitive:?} has no example");
        for script in examples {
            assert_eq!(printed(&script).unwrap(), printed(&script.clone().split(count(2))).unwrap(), "{primitive:?}");
        }
    }
}

#[test]
fn each_has_the_rules_that_it_claims_and_no_others() {
    let rules = library("derivatives");
    for primitive in all() {
        let claimed = if let Derivative::Rules(operands) = primitive.derivative { operands } else { &[] };
        let has_rule = |position: &usize| rules.contains(&format!("def {}_{position}(", primitive.name));
        assert_eq!((0..primitive.operands.len()).filter(has_rule).collect::<Vec<_>>(), claimed, "{primitive:?}");
    }
}

#[test]
fn results_have_the_shapes_that_the_rules_give_for_every_kind_of_operand() {
    let calls = "cumsum(A), cumprod(A), cummax(A), sort(A[0, ..]), argsort(A[.., 0]), unique(A), find(A[1, ..]), tril(A), triu(A, 1), kron(A, A), \
        reshape(A, 1, 4), entries(A), lu(A), qr(A), svd(A), svd(A, 1), eigh(A), eig(A), expm(A), cholesky(A), lstsq(A, A), \
        row_sort(A), row_argsort(A), row_cumsum(A), col_quantile(A, 0.5), search_sorted([0, 2], A), fft(A), ifft(A, A), eigh(A, 1), pinv(A)";
    for matrix in ["S", "f32(S)", "sparse(S)", "f32(sparse(S))", "S > 1"] {
        let script = Script::new(format!("val S = [2, 1; 1, 3]\nval A = {matrix}\nval all = ({calls})")).output("all");
        let kinds = |script: &Script| {
            let marlin::Value::List(results) = script.run().unwrap().values.remove("all").unwrap() else { panic!() };
            results.iter().map(std::mem::discriminant).collect::<Vec<_>>()
        };
        assert_eq!(kinds(&script), kinds(&script.clone().split(count(2))), "{matrix}");
    }
}

/// Its factor would be nearly dense, and take minutes.
#[test]
fn the_eigenvalues_of_a_random_graph_come_from_products() {
    let source = "val half = rand(20_000, 20_000, density = 0.0005)
        val A = half + half.t
        val (values, V) = eigh(A, 4)
        print(norm(A * V - V .* values.t) < 1e-7)";
    assert_eq!(crate::output(source), "true");
}

#[test]
fn the_crowded_eigenvalues_of_a_chain_converge() {
    let source = "val chain = 2 * eye(6000) - diag(ones(5999, 1), 1) - diag(ones(5999, 1), -1)
        val modes = 2 - 2 * cos(arange(1, 6001) * pi / 6001)
        val ((lowest, shapes), (highest, _)) = (eigh(chain, 3, largest = false), eigh(chain, 3))
        print(max(abs(lowest ./ modes[..3] - 1)) < 1e-8, norm(chain * shapes - shapes .* lowest.t) < 1e-9)
        print(max(abs(highest - modes[5997..])) < 1e-12)
        // A stiff first entry holds that end still, and leaves a chain that is one shorter.
        for stiffness in [1e10, 1e12, 1e16, 1e30] {
          var held = chain
          held[0, 0] = stiffness
          val (values, _) = eigh(held, 3, largest = false)
          print(max(abs(values ./ (2 - 2 * cos(arange(1, 4) * pi / 6000)) - 1)) < 1e-7)
        }";
    assert_eq!(crate::output(source), ["true"; 7].join(" "));
}
