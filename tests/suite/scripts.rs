//! Runs the scripts in `tests/scripts`. Each carries what it prints in `//>` comments.

use std::num::NonZeroUsize;
use std::path::Path;

use marlin::{Backend, Script};

use crate::{printed, words};

#[test]
fn scripts_print_what_they_say_under_every_setting() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scripts");
    let paths: Vec<_> =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect();
    assert!(!paths.is_empty());
    let mut failures = Vec::new();
    for path in paths {
        let source = std::fs::read_to_string(&path).unwrap();
        let wanted: Vec<_> =
            source.lines().filter_map(|line| line.split_once("//>")).map(|(_, text)| words(text)).collect();
        for (optimize, threads, backend, split) in [
            (true, 1, Backend::Faer, 0),
            (true, 3, Backend::default(), 0),
            (false, 2, Backend::default(), 0),
            (true, 2, Backend::default(), 3),
        ] {
            let script =
                Script::from_file(&path).unwrap().optimize(optimize).threads(NonZeroUsize::new(threads).unwrap());
            let script = NonZeroUsize::new(split).into_iter().fold(script, Script::split);
            let text = printed(&script.backend(backend)).unwrap_or_else(|error| error.to_string());
            let got: Vec<_> = text.lines().map(words).collect();
            if got != wanted {
                let same = got.iter().zip(&wanted).take_while(|(got, wanted)| got == wanted).count();
                failures.push(format!(
                    "{} ({optimize}, {threads}, {split}): {:?} in place of {:?}",
                    path.display(),
                    &got[same..],
                    wanted.get(same)
                ));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
