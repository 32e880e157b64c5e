//! The order of the modules in a crate's `lib.rs` is the order of its layers, and no path may point upwards.

use std::path::{Path, PathBuf};

/// The text of each Rust file of a layer.
fn files(layer: &Path) -> Vec<(PathBuf, String)> {
    match layer.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![(layer.with_extension("rs"), std::fs::read_to_string(layer.with_extension("rs")).unwrap())],
    }
}

fn source_folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name).join("src")
}

fn layers(folder: &Path) -> Vec<String> {
    let root = std::fs::read_to_string(folder.join("lib.rs")).unwrap();
    let declared =
        |line: &str| Some(line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';')?.to_string());
    root.lines().filter_map(declared).collect()
}

/// The first name of each path from the crate's root, in a file this many modules below that.
fn roots(text: &str, depth: usize) -> Vec<String> {
    let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let text = text.replace("$crate::", "").replace(&"super::".repeat(depth), "crate::");
    let first_name =
        |path: &str| path.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap().to_string();
    let names = |rest: &str| match rest.strip_prefix('{') {
        Some(group) => {
            group.split(';').next().unwrap().split(',').map(first_name).filter(|name| !name.is_empty()).collect()
        }
        None => vec![first_name(rest)],
    };
    text.split("crate::").skip(1).flat_map(names).collect()
}

#[test]
fn no_path_points_upwards() {
    for folder in ["compiler", "runtime"].map(source_folder) {
        let layers = layers(&folder);
        assert!(layers.len() > 10);
        for (height, layer) in layers.iter().enumerate() {
            for (path, text) in files(&folder.join(layer)) {
                let depth = path.strip_prefix(&folder).unwrap().iter().count() - usize::from(path.ends_with("mod.rs"));
                for root in roots(&text, depth).into_iter().filter(|root| root != "fault") {
                    assert!(
                        layers[..=height].contains(&root),
                        "{} uses `{root}`, which is not below it",
                        path.display()
                    );
                }
            }
        }
    }
}

#[test]
fn every_way_to_write_a_path_is_seen() {
    let text = "use crate::{a, b::c};\nuse super::super::d::E;\nuse super::f;\nfn g() { crate::h::i() }";
    assert_eq!(roots(text, 2), ["a", "b", "d", "h"]);
}

/// A small call runs outside any pool, where rayon would start its global one, and a forked process would then hang.
#[test]
fn only_threaded_work_calls_rayon() {
    let folder = source_folder("runtime");
    for layer in
        layers(&folder).iter().filter(|layer| !["base", "threads", "graph", "formats", "push"].contains(&&***layer))
    {
        for (path, text) in files(&folder.join(layer)) {
            assert!(!text.contains("rayon::"), "{} should go through `base::parallel`", path.display());
        }
    }
}
