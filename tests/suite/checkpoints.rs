//! `--checkpoint`: runs that are killed, or fail, and are started again.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn command(folder: &Path, source: &str, options: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_marlinc"));
    command.args(["run", "-e", source, "--checkpoint", "saved"]).args(options).current_dir(folder);
    command
}

/// The status, and all that it has shown.
fn run(folder: &Path, source: &str, options: &[&str]) -> (i32, String) {
    let done = command(folder, source, options).output().unwrap();
    (done.status.code().unwrap(), String::from_utf8([done.stdout, done.stderr].concat()).unwrap())
}

#[test]
fn a_killed_run_resumes_inside_nested_loops_with_every_kind_of_value() {
    // It waits in the middle, long enough to be saved there.
    let source = "print(\"start\")
        val (A, G, name) = (randn(9, 9), read_graph(\"edges.csv\"), \"a{now() >= 0}\")
        var (x, L) = (solve(A, ones(9, 1)), list(2, i => (f32(rand(3, 3)) > 0.5, rand(9, 9, density = 0.3))))
        for i in 0..3 {
          for j in 0..4 {
            val (mask, S) = L[j % 2]
            x = sin(solve(A, x) + S * randn(9, 1) + sum(mask))
            if i == 1 && j == 2 { print(\"waiting\"); while now() < PAUSE {} }
          }
        }
        print(name, label(G, 1), adjacency(G), list(9, i => x[i]))";
    for options in [&[][..], &["--split", "2"]] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("edges.csv"), "from,to,weight\nann,bob,2.5\n").unwrap();
        let undisturbed = run(folder.path(), &source.replace("PAUSE", "0"), options);
        let source = source.replace("PAUSE", "5");
        let mut first = command(folder.path(), &source, options).stdout(Stdio::null()).spawn().unwrap();
        while !folder.path().join("saved/marlin.state").exists() {
            assert!(first.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(10));
        }
        assert!(run(folder.path(), &source, options).1.contains("another run is using it"));
        first.kill().and_then(|()| first.wait()).unwrap();
        assert_eq!(run(folder.path(), &source, options), (0, undisturbed.1.replace("start\nwaiting\n", "")));
        assert!(!folder.path().join("saved").exists());
    }
}

const COUNTING: &str = "param n = 1\nval step = read(\"step.csv\")\nwrite(\"count.csv\", read(\"count.csv\") + n * step)\nprint(read(\"late.csv\"))";

/// A folder in which that script has stopped after its `write`.
fn stopped() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    ["step.csv", "count.csv"].iter().for_each(|name| std::fs::write(folder.path().join(name), "1\n").unwrap());
    assert!(run(folder.path(), COUNTING, &[]).1.contains("late.csv"));
    std::fs::write(folder.path().join("late.csv"), "7\n").unwrap();
    folder
}

#[test]
fn overwriting_an_input_does_not_apply_twice() {
    let folder = stopped();
    assert_eq!(run(folder.path(), COUNTING, &[]), (0, "7\n".into()));
    assert_eq!(std::fs::read_to_string(folder.path().join("count.csv")).unwrap(), "2\n");
}

#[test]
fn what_does_not_match_is_refused_and_left_as_it_is() {
    let folder = stopped();
    let (here, state) = (folder.path(), folder.path().join("saved/marlin.state"));
    let saved = std::fs::read(&state).unwrap();
    let refusals: [(&str, &[&str], &str); 5] = [
        (COUNTING, &["n=2"], "the param `n` was not given"),
        (COUNTING, &["--seed", "1"], "`--seed 0`"),
        (&COUNTING.replace("+ n", "- n"), &[], "at line 3"),
        (&format!("{COUNTING}\nprint(1)"), &[], "at line 5"),
        ("param n = 1", &[], "has lost statements"),
    ];
    for (source, options, cause) in refusals {
        let (status, report) = run(here, source, options);
        assert!(status == 1 && report.replace("\n  │", "").contains(cause), "{report}");
    }
    let values = std::fs::read_dir(here.join("saved")).unwrap().map(|entry| entry.unwrap().path());
    for file in values.filter(|path| path.extension().is_some_and(|ending| ending == "npy")) {
        let whole = std::fs::read(&file).unwrap();
        std::fs::write(&file, [&whole[..whole.len() - 1], &[0x55]].concat()).unwrap();
        assert!(run(here, COUNTING, &[]).1.contains("it is damaged"));
        std::fs::write(&file, whole).unwrap();
    }
    std::fs::write(here.join("step.csv"), "10\n").unwrap();
    assert!(run(here, COUNTING, &[]).1.contains("step.csv has changed"));
    assert_eq!(std::fs::read(&state).unwrap(), saved);
    for damaged in [saved[..saved.len() / 2].to_vec(), [&saved[..40], &[!saved[40]], &saved[41..]].concat(), Vec::new()]
    {
        std::fs::write(&state, damaged).unwrap();
        assert!(run(here, COUNTING, &[]).1.contains("it is damaged"));
    }
}

/// Changes a manifest, and mends its checksum.
fn edit_manifest(folder: &Path, from: &str, to: &str) {
    let path = folder.join("saved/marlin.state");
    let text = std::fs::read_to_string(&path).unwrap();
    let state = &text.split_once("\"state\":").unwrap().1.strip_suffix('}').unwrap();
    assert!(state.contains(from), "{state}");
    let state = state.replace(from, to);
    let sum = crc32fast::hash(state.as_bytes());
    std::fs::write(path, format!("{{\"format\":2,\"crc32\":{sum},\"state\":{state}}}")).unwrap();
}

/// It fails in round 5 until `late.csv` is there.
const STOPPING: &str = "var (n, X) = (0, ones(2, 2))
    for i in 0..9 { n += i; X = 2 * X; if i == 5 { n += int(sum(read(\"late.csv\"))) } }
    print(n, sum(X))";

#[test]
fn values_and_places_that_do_not_fit_the_program_are_refused_even_with_a_right_checksum() {
    let edits = [
        ("{\"int\":10}", "{\"string\":\"10\"}", "damaged"),
        ("\"size\":[2,2]", "\"size\":[1,4]", "damaged"),
        ("\"X\"", "\"Y\"", "lacks `X`"),
        ("statement#2/loop#1", "statement#2/loop#7", "`statement#2/loop#7`"),
        ("chacha8", "other", "other random numbers"),
    ];
    for (from, to, cause) in edits {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(run(folder.path(), STOPPING, &["--checkpoint-every", "0"]).0, 1);
        edit_manifest(folder.path(), from, to);
        let (status, report) = run(folder.path(), STOPPING, &[]);
        assert!(status == 1 && report.replace("\n  │", "").contains(cause), "{report}");
    }
}

/// Each ends with a line that depends on all its work. `STOP()` is where another test has it fail.
const VARIED: [&str; 8] = [
    "var (W, b) = (randn(20, 3), zeros(1, 3))
     val (X, Y) = (randn(300, 20), rand(300, 3))
     for epoch in 0..6 { for batch in 0..4 {
       val rows = sample(300, 50)
       val (_, g, h) = grad((W, b) => sum((tanh(X[rows, ..] * W + b) - Y[rows, ..]) .^ 2), W, b)
       W -= 0.001 * g; b -= 0.001 * h
       if epoch == 3 { STOP() }
     } }
     print(norm(W), norm(b))",
    "def settle(A, start) { var x = start; for k in 0..4 { x = solve(A, x); x /= norm(x); if k == 2 { STOP() } }; x }
     val A = randn(30, 30) + 9 * eye(30)
     var total = 0.0
     for i in 0..5 { total = 0.5 * total + sum((A * 2) * settle(A, rand(30, 1))) + sum(settle(A.t, ones(30, 1))) }
     print(total)",
    "var model = (w = f32(ones(4, 1)), seen = list(0, i => \"\"), mask = rand(5, 5) > 0.5)
     for x in [3; 1; 4; 1; 5; 9; 2; 6] { for word in List(\"a\", \"ö\") {
       if x == 4 { continue }
       model.w = model.w * 0.9 + x
       model.seen = append(model.seen, \"{word}{x}\")
       if x == 9 { STOP() }
     } }
     print(model.seen, sum(model.w), nnz(model.mask))",
    "import graph
     val G = undirected(graph(rand(200, 200, density = 0.02)), repeats = \"min\")
     var far = 0.0
     for source in 0..5 { far += sum(min(shortest_paths(G, source), 99)); if source == 2 { STOP() } }
     print(far, norm(pagerank(G, max_steps = 9, tol = 0)), sum(components(G)))",
    "var (n, steps, odd) = (27, 0, nan)
     while true {
       if n == 1 { break }
       n = if n % 2 == 0 { int(n / 2) } else { 3 * n + 1 }
       var inner = 0.0
       if steps % 20 == 0 { for j in n..n - 3 by -1 { inner += sqrt(float(j * j)); if steps > 0 && j < n { STOP() } }; odd = -inf }
       steps += 1 + int(inner < 0)
       if steps > 30 { break }
     }
     print(n, steps, odd)",
    "import ml
     val X = rand(400, 5) + one_hot(floor(5 * rand(400, 1)), 5)
     val (centres, _, _) = kmeans(X, 5)
     STOP()
     val S = rand(60, 400, density = 0.05)
     var H = S * X
     for i in 0..12 { H = tanh(S * (S.t * H) / 9) }
     print(norm(centres), norm(H))",
    "for i in 0..8 { write(\"count.csv\", read(\"count.csv\") * 2 + rand(1, 1)); if i == 4 { STOP() } }
     print(sum(read(\"count.csv\")))",
    "def scaled(M) = { val twice = 2 * M; x => twice * x }
     val step = scaled(rand(9, 9) / 9)
     val x = 1.5
     def first(limit) { for i in 0..99 { if i * x > limit { return i } }; -1 }
     var U = zeros(9, 12)
     for t in 1..12 { U[.., t] = step(U[.., t - 1]) + first(t / 4); if t == 6 { STOP() } }
     print(sum(U), each(m => { var s = 0.0; for k in 0..3 { s += sum(m) }; s }, (a = U, b = U.t)))",
];

fn fresh_folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("count.csv"), "1\n").unwrap();
    folder
}

#[test]
fn runs_that_are_killed_at_two_hundred_random_moments_give_the_uninterrupted_result() {
    let (mut random, mut resumed) = (ChaCha8Rng::seed_from_u64(1), 0);
    let often = ["--checkpoint-every", "0", "--split", "2"];
    for (source, options) in VARIED.iter().flat_map(|source| [(source, &often[..2]), (source, &often[..])]) {
        let (source, started) = (&source.replace("STOP()", "assert(true)"), Instant::now());
        let (whole, mut longest) = (run(fresh_folder().path(), source, options), started.elapsed());
        assert_eq!(whole.0, 0, "{}", whole.1);
        let (mut kills, mut folder) = (0, fresh_folder());
        while kills < 13 {
            let mut running = command(folder.path(), source, options).stdout(Stdio::piped()).spawn().unwrap();
            std::thread::sleep(longest.mul_f64(random.random_range(0.0..0.7)));
            let ended = running.kill().and_then(|()| running.wait_with_output()).unwrap();
            // A run that has printed its result may have cleared its checkpoint.
            let is_done = !ended.stdout.is_empty();
            if is_done {
                assert_eq!(String::from_utf8_lossy(&ended.stdout), whole.1, "{source}");
                longest = longest.mul_f64(0.9);
            } else {
                assert_eq!(ended.status.code(), None, "{source}");
                kills += 1;
                resumed += usize::from(folder.path().join("saved/marlin.state").exists());
            }
            // Every other one is killed again after it has resumed.
            if !is_done && kills % 2 == 1 {
                assert_eq!(run(folder.path(), source, options), whole, "{source}");
            }
            folder = if is_done || kills % 2 == 1 { fresh_folder() } else { folder };
        }
    }
    assert!(resumed > 50, "only {resumed} kills left a checkpoint");
}

fn numbers_in(printed: &str) -> Vec<f64> {
    printed.lines().next().unwrap().split([' ', ',', ')']).filter_map(|word| word.parse().ok()).collect()
}

#[test]
fn a_run_resumes_after_an_edit_of_its_layout_and_with_other_settings() {
    let settings: [&[&str]; 4] =
        [&[], &["--split", "3"], &["--no-optimize", "--threads", "1"], &["--split", "2", "--memory", "99MB"]];
    for (number, source) in VARIED.iter().enumerate() {
        let source = &source.replace("STOP()", "assert(sum(read(\"late.csv\")) > 0)");
        let edited = format!("// A remark.\n\n{}", source.replace(" = ", "  =  ").replace("> 0)", "> (0))"));
        let with_late_file = |folder: &Path| std::fs::write(folder.join("late.csv"), "1\n").unwrap();
        let folder = fresh_folder();
        with_late_file(folder.path());
        let wanted = run(folder.path(), source, &[]).1;
        for (before, after) in [(0, 0), (0, 1), (1, 2), (1, 3), (2, 0)].map(|(a, b)| (settings[a], settings[b])) {
            let folder = fresh_folder();
            assert_eq!(run(folder.path(), source, &[before, &["--checkpoint-every", "0"]].concat()).0, 1);
            // Only the closure's own matrix has no name.
            let manifest = std::fs::read_to_string(folder.path().join("saved/marlin.state")).unwrap();
            assert_eq!(manifest.contains("temporary"), number == 7, "{manifest}");
            with_late_file(folder.path());
            let (status, found) = run(folder.path(), &edited, after);
            assert_eq!((status, found.contains("rounding may differ")), (0, before != after), "{found}");
            let is_close = |(a, b): (f64, f64)| a == b || (a - b).abs() <= 1e-6 * b.abs();
            assert_eq!(numbers_in(&found).len(), numbers_in(&wanted).len());
            assert!(numbers_in(&found).into_iter().zip(numbers_in(&wanted)).all(is_close), "{found}{wanted}");
        }
    }
}

#[test]
fn a_large_matrix_is_saved_once_and_resumes_within_a_smaller_budget() {
    let folder = tempfile::tempdir().unwrap();
    let source = "val X = cache(rand(1000, 12_000)).t
        var total = 0.0
        for i in 0..6 { total += sum(abs(X - i)); if i == 4 { total += sum(read(\"late.csv\")) } }
        print(round(total))";
    assert_eq!(run(folder.path(), source, &["--checkpoint-every", "0"]).0, 1);
    let files = std::fs::read_dir(folder.path().join("saved")).unwrap().map(|entry| entry.unwrap().metadata().unwrap());
    assert_eq!(files.filter(|file| file.len() > 1 << 20).count(), 1);
    std::fs::write(folder.path().join("late.csv"), "0\n").unwrap();
    let (resumed, whole) = (run(folder.path(), source, &["--memory", "64MB"]), run(folder.path(), source, &[]));
    assert!(resumed.1.starts_with(&whole.1) && resumed.1.contains("memory: none"), "{resumed:?}");
}

#[test]
fn a_function_that_moves_to_another_file_is_a_change() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let source = format!("import \"a.marlin\"\nimport \"b.marlin\"\n{STOPPING}");
    write("a.marlin", "def one() = 1");
    write("b.marlin", "def _two() = 2\ndef three() = 3");
    assert_eq!(run(folder.path(), &source, &["--checkpoint-every", "0"]).0, 1);
    write("a.marlin", "def one() = 1\ndef _two() = 2");
    write("b.marlin", "def three() = 3");
    assert!(run(folder.path(), &source, &[]).1.contains("the script has changed"));
}

#[test]
fn sums_over_a_skewed_graph_resume_with_the_same_bits() {
    let source = "val (n, count) = (20_000, 200_000)
        val A = from_entries(floor(n * rand(count, 1)), floor(n * rand(count, 1) .^ 4), rand(count, 1), n, n)
        var x = randn(n, 1)
        for round in 0..8 { x = sin(A.t * x); if round == 4 { x += sum(read(\"late.csv\")) } }
        print(sum(x))";
    let (folder, often) = (tempfile::tempdir().unwrap(), ["--checkpoint-every", "0", "--threads", "2"]);
    assert_eq!(run(folder.path(), source, &often).0, 1);
    std::fs::write(folder.path().join("late.csv"), "0\n").unwrap();
    assert_eq!(run(folder.path(), source, &often), run(folder.path(), source, &often));
}
