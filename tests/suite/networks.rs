//! The layers of `nn` against their definitions in plain loops, at sizes that leave something over everywhere.

use marlin::Script;

use crate::command_line::marlinc;
use crate::{count, failure, output, plan, printed};

const DEFINITIONS: &str = "
import nn
// The columns of a padded image that hold one pixel of each window.
def places(height, width, c, size, stride, y, x) {
  val (down, across) = (div(height - size, stride) + 1, div(width - size, stride) + 1)
  val i = arange(0, down * across * c)
  ((div(i, across * c) * stride + y) * width + div(i, c) % across * stride + x) * c + i % c
}
def plain_conv(X, W, height, width, size, stride, pad) {
  val (c, tall, wide) = (div(X.cols, height * width), height + 2 * pad, width + 2 * pad)
  var padded = zeros(X.rows, tall * wide * c)
  for y in 0..height { padded[.., ((y + pad) * wide + pad) * c..((y + pad) * wide + pad + width) * c] = X[.., y * width * c..(y + 1) * width * c] }
  val windows = div(places(tall, wide, c, size, stride, 0, 0).rows, c)
  var sums = zeros(X.rows * windows, W.cols)
  for k in 0..size * size {
    sums += reshape(padded[.., places(tall, wide, c, size, stride, div(k, size), k % size)], sums.rows, c) * W[k * c..(k + 1) * c, ..]
  }
  reshape(sums, X.rows, windows * W.cols)
}
def plain_pool(X, height, width, size, stride, combine) {
  val pixel = k => X[.., places(height, width, div(X.cols, height * width), size, stride, div(k, size), k % size)]
  var total = pixel(0)
  for k in 1..size * size { total = combine(total, pixel(k)) }
  total
}
def plain_attention(Q, K, V, heads, length, causal, keys) {
  val (known, d, e) = (div(K.rows, div(Q.rows, length)), div(Q.cols, heads), div(V.cols, heads))
  var result = zeros(Q.rows, V.cols)
  for s in 0..div(Q.rows, length) {
    val (queries, own) = (arange(s * length, (s + 1) * length), arange(s * known, (s + 1) * known))
    val seen = outer(arange(0, length), arange(0, known), (i, j) => !causal || j <= i + known - length) && keys[own].t
    for h in 0..heads {
      val E = exp(Q[queries, h * d..(h + 1) * d] * K[own, h * d..(h + 1) * d].t / sqrt(d)) .* seen
      result[queries, h * e..(h + 1) * e] = E ./ max(row_sum(E), 1e-30) * V[own, h * e..(h + 1) * e]
    }
  }
  result
}
def compare(own, plain, A, B, C) {
  val weights = cos(7 * plain(A, B, C))
  def all(f, A, B, C) {
    val (_, dA, dB, dC) = grad((A, B, C) => sum(sin(f(A, B, C)) .* weights), A, B, C)
    List(f(A, B, C), dA, dB, dC)
  }
  val (wanted, double, single) = (all(plain, A, B, C), all(own, A, B, C), all(own, f32(A), f32(B), f32(C)))
  for i in 0..4 {
    val off = found => norm(found[i] - wanted[i]) / (1 + norm(wanted[i]))
    assert(off(double) < 1e-12 && off(single) < 1e-3, \"part {i} is off by {off(double)} and {off(single)}\")
  }
}
";

fn holds_under_every_setting(code: &str) {
    let script = Script::new(format!("{DEFINITIONS}{code}"));
    let settings =
        [script.clone().threads(count(3)), script.clone().optimize(false), script.clone().split(count(3)), script];
    for (number, script) in settings.iter().enumerate() {
        printed(script).unwrap_or_else(|error| panic!("setting {number}: {error}"));
    }
}

#[test]
fn convolutions_and_their_derivatives_follow_the_definition() {
    for [images, height, width, channels, size, stride, pad, filters] in
        [[1, 41, 37, 3, 3, 1, 1, 17], [29, 9, 8, 1, 5, 1, 0, 9], [14, 7, 10, 11, 3, 2, 3, 35], [5, 2, 3, 2, 4, 3, 1, 1]]
    {
        holds_under_every_setting(&format!(
            "compare((X, W, b) => tanh(add_channels(conv2d(X, W, {height}, {width}, {stride}, {pad}), b)),
              (X, W, b) => {{ val Y = plain_conv(X, W, {height}, {width}, {size}, {stride}, {pad}); tanh(Y + b[.., arange(0, Y.cols) % b.cols]) }},
              randn({images}, {height} * {width} * {channels}), xavier({size} * {size} * {channels}, {filters}), randn(1, {filters}))"
        ));
    }
}

#[test]
fn pooling_and_its_derivatives_follow_the_definition() {
    for [images, height, width, channels, size, stride] in
        [[1, 60, 51, 19, 2, 2], [31, 9, 8, 8, 3, 2], [4, 5, 7, 3, 2, 3]]
    {
        let (geometry, random) = (
            format!("{height}, {width}, {size}, {stride}"),
            format!("randn({images}, {height} * {width} * {channels})"),
        );
        holds_under_every_setting(&format!(
            "compare((A, B, C) => max_pool(A, {geometry}) .* mean_pool(B, {geometry}) + C,
              (A, B, C) => plain_pool(A, {geometry}, max) .* plain_pool(B, {geometry}, (a, b) => a + b) / {size}^2 + C,
              {random}, {random}, [0.5])"
        ));
    }
}

#[test]
fn attention_and_its_derivatives_follow_the_definition() {
    for ([sequences, heads, length, known, width, value_width], causal) in [
        ([1, 2, 601, 601, 7, 5], true),
        ([13, 3, 21, 34, 18, 33], true),
        ([13, 4, 9, 5, 4, 1], true),
        ([2, 1, 1, 70, 64, 64], false),
        ([9, 5, 110, 103, 2, 17], false),
    ] {
        holds_under_every_setting(&format!(
            "val keys = rand({sequences} * {known}, 1) < 0.8
            compare((Q, K, V) => attention(Q, K, V, {heads}, {length}, {causal}, keys),
              (Q, K, V) => plain_attention(Q, K, V, {heads}, {length}, {causal}, keys),
              randn({sequences} * {length}, {heads} * {width}), randn(keys.rows, {heads} * {width}), randn(keys.rows, {heads} * {value_width}))"
        ));
    }
}

#[test]
fn gates_in_one_pipeline_give_what_their_own_products_give() {
    holds_under_every_setting(
        "compare((X, W, b) => { val G = [X, sin(X)] * W + b; sigmoid(G[.., ..70]) .* tanh(G[.., 70..140]) + G[.., 140..] },
          (X, W, b) => { val gate = k => X * W[..45, k..k + 70] + sin(X) * W[45.., k..k + 70] + b[.., k..k + 70]; sigmoid(gate(0)) .* tanh(gate(70)) + gate(140) },
          randn(101, 45), xavier(90, 210), randn(1, 210))",
    );
}

#[test]
fn an_update_of_a_few_rows_has_the_bits_of_the_whole_one() {
    for (table, step) in
        [("f32(1 + rand(9000, 40))", "T -= 0.001 * g"), ("rand(9000, 1)", "T += g / 3"), ("rand(7, 9000).t", "T -= g")]
    {
        let source = format!(
            "var T = {table}
            val (few, many) = (sample(3, 2000, replace = true), sample(9000, 2000, replace = true))
            for s in 0..3 {{ val (_, g) = grad(T => mean(T[few, ..] .* T[many, ..]), T); {step} }}
            print(\"{{T[0, 0]}} {{T[2, 0]}} {{T[int(many[7]), 0]}}\")"
        );
        assert!(plan(&source)["rewrites"].to_string().contains("few rows"));
        assert_eq!(printed(&Script::new(&source)).unwrap(), printed(&Script::new(&source).optimize(false)).unwrap());
    }
}

#[test]
fn hidden_keys_and_unused_queries_let_no_nan_through() {
    let source = "import nn\nval X = [1; 1; nan]\nprint(grad(X => sum(attention(X, X, X, keys = !is_nan(X))[..2]), X))";
    assert_eq!(output(source), "(2.0, 1 1 0)");
    assert_eq!(output("import nn\nprint(max_pool([1, nan, 3, 2], 2, 2), attention([1], [nan], [2]))"), "nan nan");
}

#[test]
fn the_best_of_long_rows_are_those_that_sorting_finds() {
    holds_under_every_setting(
        "var A = [randn(3, 3001); round(2 * randn(2, 3001)); zeros(1, 3001); fill(1, 3001, nan); fill(1, 3001, -inf)]
        A[.., sample(3001, 40)] = nan
        A[6, [7; 2900]] = 1
        for k in List(0, 1, 10, 200, 3001) { for largest in List(true, false) { for M in List(A, f32(A)) {
          val (_, positions) = row_top(M, k, largest)
          for i in 0..M.rows { assert(all(positions[i, ..] == argsort(M[i, ..], largest)[.., ..k]), \"{k} of row {i}\") }
        } } }",
    );
}

#[test]
fn a_convolution_and_what_follows_it_are_one_pass() {
    let source =
        "import nn\nprint(sum(relu(add_channels(conv2d(rand(50, 784), rand(9, 8), 28, 28), rand(1, 8))) .^ 2))";
    assert!(plan(source)["rewrites"].to_string().contains("reshape moved"));
    let text = Script::new(source).explain(marlin::ExplainFormat::Text).unwrap();
    let pass = text.split("fused into one pass over 33800 rows").nth(1).unwrap();
    assert!(pass.contains("patches(") && pass.contains("max("), "{text}");
}

/// The weights of attention would take 72 MB, the distances 128, the derivative by the table 64 beside it, and Adam's new
/// values 48 beside the old.
#[test]
fn large_intermediates_never_exist() {
    for (megabytes, source) in [
        (
            30,
            "var X = randn(3000, 8)\nval (_, d) = grad(X => { var H = attention(X, X, X); for i in 0..2 { H += attention(H, H, X, causal = true) }; sum(H .^ 2) }, X)",
        ),
        (30, "val X = randn(3000, 8)\nval (_, d) = grad(X => sum(attention(attention(X, X, X), X, X) .^ 2), X)"),
        (30, "val (A, B) = (randn(4000, 8), randn(4000, 8))\nval (d, _) = row_top(A * B.t - row_sum(B .^ 2).t, 3)"),
        (
            70,
            "var d = (E = randn(1_000_000, 8))\nfor i in 1..4 { val (_, s) = grad(p => sum(p.E[sample(99, 9), ..] .^ 2), d); d = each((W, s) => W - s / i, d, s) }\nval d = d.E",
        ),
        (
            70,
            "var W = list(2, i => (a = randn(500, 1000), b = randn(500, 1000)))\nvar (m, v) = (zeros_like(W), zeros_like(W))\nval s = each(x => x + 1, W)\nfor i in 0..3 { (W, m, v) = adam(W, s, m, v, i) }\nval d = W[1].b",
        ),
    ] {
        let (status, _, report) =
            marlinc(&["run", "-e", &format!("import nn\n{source}\nprint(norm(d))"), "--stats", "--threads", "2"]);
        let words: Vec<&str> =
            report.lines().flat_map(|line| line.get(70..79)).flat_map(str::split_whitespace).collect();
        let peaks = words.windows(2).filter(|pair| pair[1] == "MB").map(|pair| pair[0].parse::<f64>().unwrap());
        assert!(status == 0 && (1.0..f64::from(megabytes)).contains(&peaks.fold(0.0, f64::max)), "{source}\n{report}");
    }
}

#[test]
fn a_step_of_adam_is_one_pass() {
    let source = "import nn\nval (X, W) = (rand(100, 900), rand(900, 800))\nval (_, slope) = grad(W => sum(sin(X * W)), W)\nprint(adam(W, slope, 2 * W, 3 * W, 0))";
    let text = Script::new(source).explain(marlin::ExplainFormat::Text).unwrap();
    assert_eq!(text.matches("one pass over 900 rows").count(), 1, "{text}");
}

#[test]
fn a_line_that_widens_a_large_f32_matrix_is_marked() {
    let source = "val X = f32(rand(300, 300))\nval Y = X + 0.1 * eye(300)\nprint(sum(Y + ones(1, 300)))";
    for report in [marlinc(&["explain", "-e", source]).1, marlinc(&["run", "-e", source, "--stats"]).2] {
        let marks: Vec<_> = report.lines().filter(|line| line.contains("is widened")).collect();
        assert!(marks.len() == 1 && marks[0].contains("line 3"), "{report}");
    }
}

#[test]
fn sizes_that_do_not_fit_are_errors_with_the_numbers() {
    for (call, words) in [
        ("conv2d(X, ones(9, 1), 5, 5)", "48 columns, which are no whole number of channels of 5×5"),
        ("conv2d(X, ones(20, 1), 4, 4)", "20 rows, which are no square window of the images' 3 channels"),
        ("conv2d(X, ones(75, 1), 4, 4)", "a window of 5×5 does not fit an image of 4×4"),
        ("max_pool(X, 4, 4, stride = 0)", "`stride` must be at least 1, but it is 0"),
        ("add_channels(X, ones(1, 5))", "48 columns, which are no whole number of pixels of 5 channels"),
        ("attention(X, X, X, heads = 5)", "5 heads cannot share the 48 columns of `K`"),
        ("attention(X, X, X[.., ..5], heads = 2)", "2 heads cannot share the 5 columns of `V`"),
        ("attention(X, X, X, length = 4)", "the 6 rows of `Q` are no whole number of sequences of length 4"),
        ("attention(X, X[..5, ..], X[..5, ..], length = 3)", "2 sequences, which cannot share the 5 rows of `K`"),
        ("attention(X, X, X[..5, ..])", "each of the 6 keys, but it has 5"),
        ("attention(X, X, X, keys = [1; 0])", "`K` is 6×48, so `keys` needs a column with as many rows"),
        ("attention(X, X, X, keys = fill(6, 1, -inf))", "`keys` must be a mask, but it holds -inf"),
        ("cross_entropy(X, X[.., ..3])", "48 classes, but the labels have 3 columns"),
        ("cross_entropy(X, fill(6, 1, 48))", "the label 48 does not fit 48 classes"),
        ("row_top(X, 49)", "`k` is 49, but the matrix has only 48 columns"),
        ("row_pick(X, fill(6, 1, 48))", "the index 48 is outside the matrix's 48 columns"),
        ("adam(X, X, X, X, -1)", "`step` counts from 0"),
        ("as_text([-1])", "no character has the number -1"),
    ] {
        let report = crate::words(&failure(&format!("import nn\nval X = rand(6, 48)\nprint({call})")).replace('│', ""));
        assert!(report.contains(words), "{call}: {report}");
    }
}

#[test]
fn a_text_has_the_same_characters_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let read = |bytes: &[u8], options: &str| {
        let path = folder.path().join("text");
        std::fs::write(&path, bytes).unwrap();
        printed(&Script::new(format!("print(read_characters({path:?}{options}).t)"))).map(|text| crate::words(&text))
    };
    for (bytes, options) in [
        (&b"\xc3\xa9\na"[..], ""),
        (b"\xef\xbb\xbf\xc3\xa9\r\na", ""),
        (b"\xff\xfe\xe9\0\n\0a\0", ""),
        (b"\xe9\na", ", encoding = \"latin1\""),
    ] {
        assert_eq!(read(bytes, options).unwrap(), "233 10 97");
    }
    assert!(read(b"a\n\xe9", "").unwrap_err().to_string().contains("line 2"));
}
