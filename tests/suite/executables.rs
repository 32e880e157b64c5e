//! `marlinc build`.

use std::process::Command;

use crate::command_line::marlinc;

#[test]
fn an_executable_runs_without_its_sources_and_never_replaces_them() {
    let [sources, home] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let path = |name: &str| sources.path().join(name).display().to_string();
    let script =
        "import \"a.marlin\"\n/// How many.\nparam n: Int\nprint(a(n) + sum(read(\"{script_folder()}/x.csv\")))";
    for (name, text) in [
        ("main", script),
        ("a", "import \"b.marlin\"\ndef a(n) = b(n) + 1"),
        ("b", "def b(n) = div(60, n)"),
        ("bad", "x"),
    ] {
        std::fs::write(path(&format!("{name}.marlin")), text).unwrap();
    }
    for _ in 0..2 {
        assert_eq!(marlinc(&["build", &path("main.marlin"), "-o", &path("tool")]), (0, "".into(), "".into()));
    }
    assert_eq!(marlinc(&["build", &path("main.marlin"), "-o", &path("main.marlin")]).0, 1);
    assert_eq!(marlinc(&["build", &path("bad.marlin"), "-o", &path("tool")]).0, 1);
    assert_eq!(std::fs::read_to_string(path("main.marlin")).unwrap(), script);

    let tool = home.path().join("tool");
    std::fs::rename(path("tool"), &tool).unwrap();
    std::fs::write(home.path().join("x.csv"), "100\n").unwrap();
    drop(sources);
    let run = |args: &[&str]| {
        let done = Command::new(&tool).args(args).env_clear().output().unwrap();
        (done.status.code().unwrap(), String::from_utf8([done.stdout, done.stderr].concat()).unwrap())
    };
    assert_eq!(run(&["n=3", "--threads", "1"]), (0, "121.0\n".into()));
    assert!(
        matches!(run(&["--help"]), (0, help) if help.contains("tool [NAME=VALUE") && help.contains("How many.") && help.contains("--seed"))
    );
    assert!(matches!(run(&["n=0"]), (1, report) if report.contains("div(60, n)")));
    assert_eq!(run(&[]).0, 2);
}
