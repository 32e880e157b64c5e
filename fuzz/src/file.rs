//! Any bytes, in a file of the format that `MARLIN_FORMAT` names, must be read or refused with a message.
//! What can be read whole must give the same matrix when it is read in blocks.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::sources::Sources;
use marlin_compiler::{Loader, Request, fault};
use marlin_runtime::{Console, Module, Runtime, Settings, State, Stop, primitives};

static FORMAT: LazyLock<String> = LazyLock::new(|| std::env::var("MARLIN_FORMAT").expect("fuzz/run sets the format"));
static FILE: LazyLock<PathBuf> =
    LazyLock::new(|| tempfile::tempdir().unwrap().keep().join("input").with_extension(&*FORMAT));

/// Compiled once, since compiling takes longer than reading.
static PROGRAMS: LazyLock<Vec<Module>> = LazyLock::new(|| {
    let compile = |line: &str| {
        let mut sources = Sources::of_script("fuzz", &format!("val path = {:?}\n{line}", *FILE));
        Module::new(marlin_compiler::compile(&mut sources, &NoImports, &Request::new(primitives::named)).unwrap())
    };
    let lines = include_str!("../readings").lines().filter_map(|line| line.split_once(": "));
    lines
        .filter(|(formats, _)| formats.split(' ').any(|format| format == *FORMAT))
        .map(|line| compile(line.1))
        .collect()
});

struct NoImports;

impl Loader for NoImports {
    fn load(&self, path: &str, _: &str) -> Result<(String, String), Fault> {
        Err(fault!("there is no {path}"))
    }
}

fn printed(module: &Module, split: Option<usize>) -> Result<String, Stop> {
    let mut settings = Settings { threads: 1, memory: Some(200 << 20), ..Settings::default() };
    settings.forced.split = split;
    let mut bytes = Vec::new();
    Runtime::new(settings).run(module, State::new(Vec::new()), Console { printed: &mut bytes, warn: &drop })?;
    Ok(String::from_utf8(bytes).unwrap())
}

// libFuzzer's hook would also abort at the panics of other crates' decoders, which Marlin turns into messages.
fuzz_target!(init: std::panic::set_hook(Box::new(|panic| eprintln!("{panic}"))), |bytes: &[u8]| {
    std::fs::write(&*FILE, bytes).unwrap();
    for program in PROGRAMS.iter() {
        let Ok(whole) = printed(program, None) else { continue };
        match printed(program, Some(2)) {
            Ok(in_blocks) => assert_eq!(in_blocks, whole),
            Err(Stop::Failed(refusal)) if refusal.message.contains("of memory") => {}
            Err(stop) => panic!("only the reading in blocks fails: {stop:?}"),
        }
    }
});
