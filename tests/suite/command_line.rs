//! `marlinc` as a process.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

fn start(args: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_marlinc"));
    command
        .args(args)
        .current_dir(std::env::temp_dir())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command.spawn().unwrap()
}

/// Status, standard output and standard error.
fn finish(child: Child) -> (i32, String, String) {
    let done = child.wait_with_output().unwrap();
    (done.status.code().unwrap(), String::from_utf8(done.stdout).unwrap(), String::from_utf8(done.stderr).unwrap())
}

pub fn marlinc(args: &[&str]) -> (i32, String, String) {
    finish(start(args))
}

pub fn with_input(args: &[&str], input: &str) -> (i32, String, String) {
    let mut child = start(args);
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    finish(child)
}

#[test]
fn completions_know_the_options() {
    assert!(marlinc(&["completions", "bash"]).1.contains("--no-optimize"));
}

#[test]
fn a_warning_names_its_line() {
    let (status, _, errors) =
        marlinc(&["run", "-e", "import graph\nprint(pagerank(graph([0, 1; 0, 0]), max_steps = 2))"]);
    assert!(status == 0 && errors.starts_with("<code>:2:7: warning: in `pagerank`"), "{errors}");
}

#[test]
fn help_after_a_file_lists_its_params() {
    let (status, out, _) = marlinc(&["run", &crate::examples::path("dnn"), "--help"]);
    assert!(status == 0 && out.contains("epochs = 20") && out.contains("as MNIST's are"), "{out}");
    assert!(marlinc(&["run", "--help"]).1.contains("--no-optimize"));
}

#[test]
fn a_script_can_come_from_standard_input_as_windows_saves_it() {
    let script = "\u{feff}param n = 1 // size\r\nprint(n + 1)\r\n";
    assert_eq!(with_input(&["run", "-", "n=1e3", "--threads", "2"], script), (0, "1001\n".into(), String::new()));
}

#[test]
fn the_status_tells_a_wrong_script_from_wrong_usage() {
    let code = "param steps: Int\nprint(steps)";
    let cases: [(&[&str], i32, &str); 8] = [
        (&["run", "-e", "print(1 +)"], 1, "<code>:1:10"),
        (&["check", "absent.marlin"], 1, "absent.marlin"),
        (&["check", "-e", code], 0, ""),
        (&["run", "-e", code], 2, "`steps=VALUE`"),
        (&["run", "-e", code, "steps=1", "step=2"], 2, "did you mean `steps`?"),
        (&["run", "-e", code, "steps=1.5"], 2, "is an Int"),
        (&["run", "-e", code, "steps"], 2, "NAME=VALUE"),
        (&["run", "-e", code, "--threads", "0"], 2, "--threads"),
    ];
    for (args, wanted, words) in cases {
        let (status, out, err) = marlinc(args);
        assert!(
            status == wanted && out.is_empty() && err.contains(words) && !err.contains('\x1b'),
            "{args:?}: {status} {err}"
        );
    }
}

#[test]
fn openblas_runs_if_it_is_built_in_and_is_refused_otherwise() {
    let (status, out, err) =
        marlinc(&["run", "--blas", "openblas", "-e", "print(max(ones(300, 200) * ones(200, 100)))"]);
    if cfg!(feature = "openblas") {
        assert_eq!((status, &*out), (0, "200.0\n"));
    } else {
        assert!(status == 2 && err.contains("--features openblas"));
    }
}

#[test]
fn stats_go_to_standard_error_by_line() {
    let (_, out, err) = marlinc(&["run", "--stats", "-e", "val A = ones(300, 300)\nprint(max(A * A))"]);
    assert!(out == "300.0\n" && err.contains("GFLOP/s") && err.contains("print(max(A * A))"), "{err}");
}

fn after_first_line(code: &str) -> Child {
    let mut child = start(&["run", "-e", code]);
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    assert_eq!(finish(after_first_line("while true { print(1) }")), (0, String::new(), String::new()));
}

#[cfg(unix)]
#[test]
fn ctrl_c_gives_status_130_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let in_folder = |name: &str| format!("\"{}/{name}\"", folder.path().display());
    // None of these would end for minutes.
    let endless = [
        ("while true { }".to_string(), 0),
        ("val (_, s, _) = svd(rand(9000, 9000)); print(s)".into(), 0),
        (format!("write({}, rand(100_000, 100_000, density = 1e-6))", in_folder("x.csv.gz")), 1),
        (format!("write({}, rand(100_000, 100_000, density = 1e-6))", in_folder("x.csv/")), 1),
    ];
    for (code, drafts) in endless {
        let child = after_first_line(&format!("print(now()); {code}"));
        while folder.path().read_dir().unwrap().count() < drafts {
            std::thread::yield_now();
        }
        assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
        assert_eq!(
            (finish(child), folder.path().read_dir().unwrap().count()),
            ((130, String::new(), String::new()), 0)
        );
    }
}

#[cfg(unix)]
#[test]
fn a_write_that_runs_out_of_room_leaves_the_old_file_whole() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["x.csv", "x.npy", "x.csv.gz", "x.npz", "x.parquet", "x.mtx"] {
        std::fs::write(folder.path().join(name), "old").unwrap();
        // A limit on the size of files makes writes fail as a full disk does.
        let shell = "trap '' XFSZ; ulimit -f 8; exec \"$0\" run -e \"$1\"";
        let code = format!("write(\"{name}\", rand(500, 50))");
        let done = Command::new("sh")
            .args(["-c", shell, env!("CARGO_BIN_EXE_marlinc"), &code])
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(
            done.status.code() == Some(1)
                && String::from_utf8_lossy(&done.stderr).contains(&format!("cannot `write` {name}"))
        );
        assert_eq!(std::fs::read(folder.path().join(name)).unwrap(), b"old");
        std::fs::remove_file(folder.path().join(name)).unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), 0, "a draft of {name} was left behind");
    }
}

#[test]
fn a_transposed_sparse_product_repeats_its_bits_on_many_threads() {
    let source = "val (n, count) = (300_000, 700_000)
        val A = from_entries(floor(n * rand(count, 1)), floor(n * rand(count, 1) .^ 4), rand(count, 1), n, n)
        var x = ones(n, 1)
        for step in 0..6 { x = sin(A.t * x) }
        print(sum(x .* arange(0, n)), x[0])";
    let first = marlinc(&["run", "-e", source, "--threads", "48"]);
    assert_eq!(first.0, 0, "{first:?}");
    (0..3).for_each(|_| assert_eq!(marlinc(&["run", "-e", source, "--threads", "48"]), first));
}

#[cfg(unix)]
#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let source = "print(0)\nval start = now()\nwhile now() - start < 0.5 { }\nprint(\"done\")";
    let mut command = Command::new("nohup");
    command.args([env!("CARGO_BIN_EXE_marlinc"), "run", "-e", source]).stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "0");
    assert!(Command::new("kill").args(["-HUP", &child.id().to_string()]).status().unwrap().success());
    assert_eq!((lines.next().as_deref(), child.wait().unwrap().code()), (Some("done"), Some(0)));
}
