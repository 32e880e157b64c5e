//! The fuzzers' seeds, and the inputs that have shown a fault, held to the fuzzers' own rules.

use std::path::{Path, PathBuf};

use marlin::{ErrorKind, ExplainFormat, Script};

use crate::{count, printed};

fn inputs(target: &str) -> impl Iterator<Item = PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/inputs").join(target);
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path())
}

#[test]
fn a_script_is_explained_or_refused() {
    for input in inputs("script") {
        if let Err(error) = Script::from_file(&input).and_then(|script| script.explain(ExplainFormat::Text)) {
            assert!(error.kind() == ErrorKind::Script && !error.to_string().is_empty(), "{input:?}: {error}");
        }
    }
}

#[test]
fn a_file_is_refused_or_is_the_same_whole_and_in_blocks() {
    let folder = tempfile::tempdir().unwrap();
    for (formats, code) in include_str!("../../fuzz/readings").lines().filter_map(|line| line.split_once(": ")) {
        for (format, input) in formats.split(' ').flat_map(|format| inputs(format).map(move |input| (format, input))) {
            let path = folder.path().join("input").with_extension(format);
            std::fs::copy(&input, &path).unwrap();
            let script = Script::new(format!("val path = {path:?}\n{code}"));
            match printed(&script) {
                Ok(whole) => assert_eq!(printed(&script.split(count(2))).unwrap(), whole, "{input:?}"),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Script, "{input:?}: {error}"),
            }
        }
    }
}
