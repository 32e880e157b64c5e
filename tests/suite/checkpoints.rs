//! `--checkpoint`: runs that are killed, or fail, and are started again.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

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
    for (source, options) in [(COUNTING, &["n=2"][..]), (COUNTING, &["--seed", "1"]), ("print(1)", &[])] {
        assert!(matches!(run(here, source, options), (1, report) if report.contains("another script, other params")));
    }
    let elsewhere = tempfile::tempdir().unwrap();
    std::fs::create_dir(elsewhere.path().join("saved"))
        .and_then(|()| std::fs::write(elsewhere.path().join("saved/marlin.state"), &saved))
        .unwrap();
    assert!(run(elsewhere.path(), COUNTING, &[]).1.contains("in another folder"));
    std::fs::write(here.join("step.csv"), "10\n").unwrap();
    assert!(run(here, COUNTING, &[]).1.contains("step.csv has changed"));
    assert_eq!(std::fs::read(&state).unwrap(), saved);
    for damaged in [saved[..saved.len() / 2].to_vec(), [&saved[..40], &[!saved[40]], &saved[41..]].concat(), Vec::new()]
    {
        std::fs::write(&state, damaged).unwrap();
        assert!(run(here, COUNTING, &[]).1.contains("it is damaged"));
    }
}

#[test]
fn registers_that_do_not_fit_the_program_are_refused_even_with_a_right_checksum() {
    let (folder, source) = (tempfile::tempdir().unwrap(), "var n = 0.0\nwhile now() < 60 { n += 1 }");
    let state = folder.path().join("saved/marlin.state");
    let mut first = command(folder.path(), source, &[]).spawn().unwrap();
    while !state.exists() {
        std::thread::sleep(Duration::from_millis(10));
    }
    first.kill().and_then(|()| first.wait()).unwrap();
    let saved = std::fs::read(&state).unwrap();
    // The first record starts with the fingerprint, the number of files and the address, each a number in 7-bit digits.
    let after_number = |start: usize| start + saved[start..].iter().position(|&byte| byte < 0x80).unwrap() + 1;
    let address = after_number(after_number(28));
    let mut changed = saved[..saved.len() - 4].to_vec();
    changed[address] = 0x7f;
    changed.extend(crc32fast::hash(&changed).to_le_bytes());
    std::fs::write(&state, changed).unwrap();
    let (status, report) = run(folder.path(), source, &[]);
    assert!(status == 1 && report.contains("damaged"), "{report}");
}
