//! Edge lists as people download them, bad input, and which loop runs.

use marlin::Script;

use crate::{count, failure, output, plan, printed, words};

/// The labels and the matrix of a file's graph, or the error.
fn read(name: &str, contents: impl AsRef<[u8]>, arguments: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), contents).unwrap();
    let source = format!(
        "param path: String\nval G = read_graph(path{arguments})\nprint(list(G.vertex_count, v => label(G, v)), adjacency(G))"
    );
    let script = Script::new(source).param("path", folder.path().join(name).to_str().unwrap());
    let outcome = |script: &Script| printed(script).map_or_else(|error| error.to_string(), |text| words(&text));
    assert_eq!(outcome(&script.clone().split(count(3))), outcome(&script), "in parts");
    outcome(&script)
}

#[test]
fn a_long_edge_list_reads_the_same_in_parts() {
    let lines = |line: &dyn Fn(usize) -> String| (0..1500).map(line).collect::<String>();
    let numbers = lines(&|edge| format!("{} {}\n", edge % 19, edge % 7));
    for (contents, is_sound) in [
        (format!("# nodes\nsource target\n{numbers}007 18446744073709551615\n"), true),
        (format!("{numbers}{}", lines(&|edge| format!("ann{} 007\n", edge % 9))), true),
        (format!("source,target\n{}source,bob\n", lines(&|edge| format!("ann{},bob\n", edge % 9))), false),
        (lines(&|edge| format!("{};{};{},5\r\n", edge % 19, edge % 7, edge % 19)), true),
        (format!("{numbers}3 NA\n"), false),
        (lines(&|edge| format!("{} {} {}\n", edge % 19, edge % 7, edge / 1499)), false),
    ] {
        assert_eq!(!read("edges.txt", &contents, "").contains("cannot"), is_sound, "{contents:.40}");
    }
}

#[test]
fn an_edge_list_reads_the_same_however_it_was_saved() {
    for contents in [
        "9 10\n10 -2\n",
        "\u{feff}# From\tTo\r\n9\t10\r\n\r\n% more\r\n10 \t -2",
        "source,target\r9,10\r10,-2\r",
        "\"a\";\"b\";\n\"9\";\"10\";\n10;-2;\n;;\n",
        "9.0e+00 1.0e+01 # a remark\n  10.0 -2.0\n",
        ",a,b\n0,9,10\n1,10,-2\n",
        "\"from\" \"to\"\n\"1\" 9 10\n\"2\" 10 -2\n",
        "Report,\n,\nTarget,Source,Type,Weight\n10,9,Directed,1\n-2,10,Directed,1\n",
        "\"from\" \"to\"\n\"7\" 9 10\n\"3\" 10 -2\n",
        "\ta\tb\n0\t9\t10\n1\t10\t-2\n",
        "id,source_id,target_id\n501,9,10\n#502,10,-2\n",
        "Row,From user,To user,Year\n1,9,10,2025\n2,10,-2,2026\n",
        "source,target,relation\n9,10,work\n10,-2,club\n",
        "source,target,seen\n9,10,2026-01-31\n10,-2,2026-02-01\n",
        "# src dst timestamp\n9 10 5\n10 -2 6\n",
        "My graph\nfrom to\n9 10\n10 -2\n",
        "sep=|\n9|10|100%\n10|-2|100%\n",
        "9 10 {}\n10 -2 {'kind': 'road'}\n",
        "9 10 1,0\n10 -2 1,0\n",
        "9, 10, 1\n10, -2, 1.0\n9, 10, 1\n",
    ] {
        assert_eq!(read("edges.txt", contents, ""), "[-2, 9, 10] 0 0 0 0 0 1 1 0 0", "{contents:?}");
    }
}

#[test]
fn labels_may_be_names_or_numbers_of_any_size() {
    for (name, contents, arguments, wanted) in [
        ("e.csv", "New York,Rome\nRome,New York\n", "", "[New York, Rome] 0 1 1 0"),
        ("e.csv", "from;to;km\nb;a;1,5\n", "", "[a, b] 0 0 1.5 0"),
        ("e.txt", "ann #rust\n# a comment\n", "", "[#rust, ann] 0 0 1 0"),
        ("e.txt", "18446744073709551615 9\n", "", "[9, 18446744073709551615] 0 0 1 0"),
        ("e.txt", "010 9\n", ", labels = \"text\"", "[010, 9] 0 1 0 0"),
        ("e.gr", "c roads\np sp 3 1\na 1 2 7\n", "", "[1, 2, 3] 0 7 0 0 0 0 0 0 0"),
        ("e.mtx", "%%MatrixMarket matrix coordinate real symmetric\n3 3 1\n2 1 4\n", "", "[1, 2, 3] 0 4 0 4 0 0 0 0 0"),
        ("e.txt", "1 2\n2 1\n1 2\n", ", directed = false, repeats = \"sum\"", "[1, 2] 0 3 3 0"),
        ("e.txt", "1 2 {'a': 1, 'b': 2}\n1 2 {}\n", ", weighted = false, repeats = \"sum\"", "[1, 2] 0 2 0 0"),
        ("e.txt", "# nothing\n", "", "[]"),
        ("e.txt", "away from\nfrom to\nto away\n", "", "[away, from, to] 0 1 0 0 0 1 1 0 0"),
        ("e.txt", "from to 3\n", "", "[from, to] 0 3 0 0"),
        ("e.csv", "\"from\",\"to\"\n\"DE\",\"NA\"\n", "", "[DE, NA] 0 1 0 0"),
        ("e.csv", "from,to\nDE,NA\n", ", labels = \"text\"", "[DE, NA] 0 1 0 0"),
        ("e.csv", "1,2,\"1,250\"\n2,1,0.5\n", "", "[1, 2] 0 1250 0.5 0"),
        ("e.csv", "7,2,1,0.5,9\n", ", columns = (2, 1, 4)", "[1, 2] 0 9 0 0"),
        ("e.csv", "from,to,year,km\n1,2,2026,5\n", ", weighted = true", "[1, 2] 0 5 0 0"),
        ("e.col", "p edge 2 1\ne 1 2\n", "", "[1, 2] 0 1 1 0"),
        ("e.net", "p min 2 1\na 1 2 0 4 2\n", ", columns = (0, 1, 3)", "[1, 2] 0 4 0 0"),
        ("e.txt", "%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n", "", "[1, 2] 0 1 0 0"),
    ] {
        assert_eq!(read(name, contents, arguments), wanted, "{contents:?}");
    }
}

#[test]
fn a_malformed_edge_is_named_with_its_file_and_line() {
    let long: String = (0..300).map(|vertex| format!("{vertex} {}\n", vertex + 1)).collect();
    for (name, contents, wanted) in [
        ("e.txt", "1 2\n3\n4 5\n", "line 2: an edge needs a source and a target"),
        ("e.txt", "1 2 0.5\n3 4 heavy\n", "line 2: the weight `heavy` is not a number"),
        ("e.txt", "1 2 0.5\n3 4\n", "line 2: this edge has no weight"),
        ("e.txt", "1 2\n3 4 5\n", "line 2: this edge has a third column"),
        ("e.txt", "1\t2\t3\n2\t\t4\n", "line 2: an edge needs a source and a target"),
        ("e.txt", "1 2\n2 3x\n3 4\n", "line 2: the label `3x` is not a whole number"),
        ("e.csv", "1,2\n#N/A,3\n", "line 2: the label `#N/A` stands for a missing value"),
        ("e.csv", "from,to\nann,bob\n#DIV/0!,ann\n", "line 3: the label `#DIV/0!` stands for a missing value"),
        ("e.csv", "from,to\nann,NA\n", "line 2: the label `NA` stands for a missing value"),
        ("e.txt", "1 2\nn/a 3\n", "line 2: the label `n/a` is not a whole number"),
        ("e.txt", "1 2\nNone 3\n", "line 2: the label `None` is not a whole number"),
        ("e.csv", "1;2\n1.000;2\n", "line 2: the label `1.000` has a point"),
        ("e.csv", "1;2;1,5\n2;3;1.250\n", "line 2: the weight `1.250` uses points and commas"),
        ("e.csv", "from,to\n#rust,ann\n", "line 2: `#rust,ann` may be a comment or an edge"),
        ("e.txt", "from to\nfrom here\n", "line 1: `from to` may be a header or an edge"),
        ("e.txt", "1 2 1700000000\n", "the third column may hold weights or timestamps"),
        ("e.csv", "id,a,b\n9,1,2\n", "the column `id` may not be an end"),
        ("e.txt", "from to\n2 11 12\n3 12 13\n5 13 11\n", "its header is one name short"),
        ("e.net", "p min 2 1\na 1 2 0 4 2\n", "the arcs of the problem `p min 2 1` have several numbers"),
        ("e.adjlist", "0 1 2\n1 2 0\n", "this is an adjacency list"),
        ("e.txt", "0 1 2 3\n1 2 3\n", "its lines differ in length"),
        ("e.csv", "from,to\nann,#rust\n#rust,bob\n", "line 3: `#rust,bob` may be a comment or an edge"),
        ("e.txt", "1 2\n3 4.5\n", "line 2: the label `4.5` is not a whole number"),
        ("e.txt", &format!("{long}7 8x\n"), "line 301: the label `8x` is not a whole number"),
        ("e.csv", "person,friend\nann,bob\nbob,eve\n", "line 1: `person,friend` may be a header or an edge"),
        (
            "e.mtx",
            "%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 3\n",
            "line 3: `3` is not a number from 1 to 2",
        ),
        ("e.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 2 2\n1 2\n", "the file is truncated"),
    ] {
        let report = read(name, contents, "");
        assert!(report.contains(&format!("{name}: {wanted}")), "{report}");
    }
}

#[test]
fn an_edge_list_is_decoded_and_its_weights_are_read_like_the_cells_of_a_table() {
    let latin = b"from;to;km\ncaf\xe9;bar;1\xa0234,5\n";
    assert_eq!(read("e.csv", latin, ", encoding = \"latin1\""), "[bar, café] 0 0 1234.5 0");
    assert!(read("e.csv", latin, "").contains("`encoding ="));
    let late = format!("{}2\t1\t0,5\n", "1\t2\t7\n".repeat(999));
    assert_eq!(read("e.tsv", late, ""), "[1, 2] 0 7 0.5 0");
}

#[test]
fn a_push_that_cannot_run_says_why() {
    for (statement, wanted) in [
        ("val k = typo; push (u, v) in G { x[v] += if u > 0 { k } else { 1 } }", "`typo` is not defined"),
        ("push (u, v) in G from [3] { x[v] += 1 }", "3 is not a vertex of this graph"),
        ("push (u, v) in G from [0.5] { x[v] += 1 }", "0.5 is not a vertex"),
        ("push (u, v) in G from [1; 0] > 0 { x[v] += 1 }", "a mask of all 3 vertices"),
        ("push (u, v) in G { x[v] += short[v] }", "the index 2 is outside the matrix's 2 rows"),
        ("push (u, v) in G { x[v] += x[u, v] }", "the index 1 is outside the matrix's 1 column"),
        ("push (u, v) in G { x[v] += x[u / 2] }", "the index 0.5 is not a whole number"),
        ("push (u, v) in G { x[v] += div(1, u) }", "division by zero"),
        ("push (u, v) in G { x[v] += v * 9223372036854775807 }", "Int overflow"),
        ("push (u, v) in G { short[v] += 1 }", "an element for each of the 3 vertices"),
        ("push (u, v) in G { x[v] = 1 }", "with `+=`, `-=`, `min=` or `max=`"),
        ("push (u, v) in G { print(u) }", "the body of a `push` cannot"),
        ("push (u, v) in G { for i in 0..2 { x[v] += i } }", "cannot hold a loop"),
        ("for i in 0..2 { push (u, v) in G { break } }", "control cannot leave"),
    ] {
        let report = failure(&format!(
            "val G = graph([0, 1, 0; 0, 0, 1; 0, 0, 0])\nvar (x, short) = (zeros(3, 1), ones(2, 1))\n{statement}"
        ));
        assert!(report.contains(wanted) && report.contains(":3:"), "{report}");
    }
}

#[test]
fn a_check_under_a_test_fails_only_where_the_test_holds() {
    let source = "val (G, short) = (graph([0, 1, 0; 0, 0, 1; 0, 0, 0]), [5; 7])\nvar x = zeros(3, 1)
        push (u, v) in G { if v < 2 { x[v] += short[v] } else if u > 9 { x[v] += short[9] } }\nprint(x.t)";
    assert_eq!(output(source), "0 7 0");
}

const SKEWED: &str = "import graph
    val n = 20_000
    val A = from_entries(floor(rand(200_000, 1) * n), floor(rand(200_000, 1) .^ 6 * n), ones(200_000, 1), n, n) > 0
    val G = graph(A)\n";

fn kinds_run(source: &str) -> String {
    let stats = Script::new(source).threads(count(2)).stats(true).run().unwrap().stats.unwrap();
    let kinds = stats.lines().filter_map(|line| line.split_once("ran as ")?.1.split(',').next());
    kinds.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_loop_follows_the_skew_the_frontier_and_what_is_built() {
    assert_eq!(kinds_run(&format!("{SKEWED}assert(sum(pagerank(G)) > 0)")), "radar hubdup");
    assert_eq!(kinds_run(&format!("{SKEWED}assert(min(bfs(undirected(G), 0)) == 0)")), "pull serial");
    let uniform = "import graph\nassert(sum(pagerank(graph(rand(9000, 9000, density = 0.001)))) > 0)";
    assert_eq!(kinds_run(uniform), "hubdup");
}

#[test]
fn a_repeated_product_with_a_skewed_transpose_runs_over_its_edges() {
    let source =
        format!("{SKEWED}var x = rand(n, 1)\nfor step in 0..4 {{ x = round(A.t * x) % 9 + 1 }}\nassert(x[7] > 0)");
    assert_eq!(kinds_run(&source), "radar");
    let source = source + "\nprint(dot(x, arange(0, n)))";
    assert_eq!(plan(&source)["edge_loops"][0]["kind"], "radar");
    assert_eq!(output(&source), words(&printed(&Script::new(&source).optimize(false)).unwrap()));
}

#[test]
fn searches_that_mark_or_pull_change_what_atomic_updates_change() {
    for (graph, start) in [("G", "f32"), ("undirected(G)", "t"), ("reverse(G)", "")] {
        let source = format!(
            "{SKEWED}val (H, cost) = ({graph}, rand(n, 1))
             var best = {start}(fill(n, 1, -1))
             var frontier = arange(0, 3)
             for level in 0..9 {{
               frontier = push (u, v) in H from frontier {{ if v % 7 != level {{ best[v] max= cost[v] + div(level, 4) }} }}
               print(frontier.rows, dot(frontier, arange(0, frontier.rows)), sum(best))
             }}
             print(sum(push (u, v) in H {{ best[v] max= 1 }}))"
        );
        let script = || Script::new(&source).threads(count(3));
        assert_eq!(printed(&script()).unwrap(), printed(&script().push(marlin::PushKind::Atomic)).unwrap());
    }
}

#[test]
fn threads_find_the_distances_that_rounds_of_push_find() {
    for weights in ["1 + rand(i.rows, 1)", "exp(40 * rand(i.rows, 1))", "1e-9 + (rand(i.rows, 1) < 0.7)"] {
        let source = format!(
            "{SKEWED}val (i, j, _) = entries(A + A.t)
             val H = graph(from_entries(i, j, {weights}, n, n))
             var far = fill(n, 1, inf)
             far[3] = 0
             var frontier = [3]
             while frontier.rows > 0 {{ frontier = push (u, v, w) in H from frontier {{ far[v] min= far[u] + w }} }}
             print(all(shortest_paths(H, 3) == far), nnz(is_finite(far)) > 19_000)"
        );
        for threads in [1, 2, 5] {
            assert_eq!(printed(&Script::new(&source).threads(count(threads))).unwrap(), "true true\n");
        }
    }
}

#[test]
fn the_modules_algorithms_agree_with_each_other_on_a_large_graph() {
    let source = format!(
        "{SKEWED}val U = undirected(G)
         val hops = bfs(U, 5)
         val twice = shortest_paths(graph(2 * adjacency(U)), 5)
         val B = adjacency(U) - diag(diagonal(adjacency(U)))
         print(all(twice == 2 * hops), all(is_finite(hops) == (components(G) == components(U)[5])))
         print(norm(pagerank_delta(G) - pagerank(G)) < 1e-8, all(2 * triangles(G) == row_sum(B .* (B * B))))"
    );
    assert_eq!(output(&source.replace("20_000", "4000").replace("200_000", "30_000")), "true true true true");
}

#[test]
fn betweenness_copes_with_more_paths_than_a_float_can_count() {
    // A chain of 1,100 diamonds has 2^1100 shortest paths.
    let source = "import graph
        val k = 3 * arange(0, 1100)
        val G = graph(from_entries([k; k; k + 1; k + 2], [k + 1; k + 2; k + 3; k + 3], ones(4400, 1), 3301, 3301))
        print(betweenness(G, [0])[1..4].t)";
    assert_eq!(output(source), "1649 1649 3297");
}

#[test]
fn matrix_work_under_an_if_may_use_a_computed_index() {
    let source = "val (G, k) = (graph(ones(2, 2)), nnz(rand(2, 1) + 1))\nvar y = zeros(2, 1)
        push (u, v) in G { if u > 0 { y[v] += sum([1, 2; 3, 4][k - 1, ..]) + (k - 1) } }\nprint(y)";
    assert_eq!(output(source), "8 8");
}

#[test]
fn neither_a_matrix_nor_nothing_is_taken_for_edges() {
    for matrix in ["0 1 0\n1 0 1\n0 1 0\n", "0,2,0,0\n0,0,3,0\n0,0,0,4\n5,0,0,0\n"] {
        assert!(read("g.csv", matrix, "").contains("write `graph(read(path))`"), "{matrix}");
    }
    assert!(read("g.csv", "", "").contains("it is empty"));
    assert_eq!(read("g.txt", "0 1 1\n1 0 1\n1 1 0\n", ", weighted = true"), "[0, 1] 0 1 1 0");
}

#[test]
fn ranks_do_not_depend_on_the_unit_of_the_weights() {
    for (function, unit) in [("pagerank", "1e-310"), ("pagerank", "5e307"), ("pagerank_delta", "1e-310")] {
        let ranks = |unit: &str| format!("{function}(graph([0, 3, 2; 1, 0, 0; 0, 1, 0] * {unit}), weighted = true)");
        assert_eq!(output(&format!("import graph\nprint(norm({} - {}) < 1e-8)", ranks(unit), ranks("1"))), "true");
    }
}

#[test]
fn the_two_ends_of_an_edge_need_two_names() {
    assert!(failure("var x = [0]\npush (u, u) in graph([1]) { x[u] += 1 }").contains("already include `u`"));
}

#[test]
fn a_large_graph_adds_along_its_edges_as_a_product_does() {
    let source = "val n = 300_000
        val A = from_entries(sample(n, 3 * n, true), floor(n * rand(3 * n, 1) .^ 4), ones(3 * n, 1), n, n) != 0
        val (G, x) = (graph(A), round(rand(n, 1, -5, 5)))
        var (y, z) = (zeros(n, 1), zeros(n, 1))
        for pass in 0..2 {
          push (u, v) in G { y[v] += x[u] }
          push (u, v) in G { if x[u] > 0 { z[v] -= 2 } }
        }
        print(all(y == 2 * A.t * x), all(z == -4 * A.t * (x > 0)))";
    for (kind, name) in marlin::PushKind::NAMES {
        assert_eq!(printed(&Script::new(source).push(kind).threads(count(3))).unwrap(), "true true\n", "{name}");
    }
}
