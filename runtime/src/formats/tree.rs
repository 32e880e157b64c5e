//! Folders and what is in them: on this machine, or as the keys in one listing of a bucket make them up.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use marlin_compiler::fault;

use super::input::io_fault;
use super::manifest::{self, Manifest, mark_of};
use crate::base::Result;
use crate::storage::{Object, Stamp};

pub enum Tree {
    Local,
    /// All that lie below some folder. Paths sort by their components, so those of a folder follow each other.
    Objects(BTreeMap<PathBuf, Stamp>),
}

fn inside<'a>(objects: &'a BTreeMap<PathBuf, Stamp>, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
    let paths = objects.range(folder.to_path_buf()..).map(|(path, _)| path.as_path());
    paths.take_while(move |path| path.starts_with(folder)).filter(move |path| *path != folder)
}

impl Tree {
    pub fn below(folder: &Path) -> Result<Tree> {
        let objects = Object::at(folder).and_then(|folder| folder.below()).map_err(io_fault)?;
        Ok(Tree::Objects(objects.into_iter().map(|(name, stamp)| (folder.join(name), stamp)).collect()))
    }

    pub fn stamp(&self, path: &Path) -> Option<Stamp> {
        if let Tree::Objects(objects) = self { objects.get(path).cloned() } else { None }
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        if let Tree::Objects(objects) = self { inside(objects, path).next().is_some() } else { path.is_dir() }
    }

    pub fn entries(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let Tree::Objects(objects) = self else {
            let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
            return entries.map_err(io_fault);
        };
        let names = inside(objects, folder).filter_map(|path| path.strip_prefix(folder).ok()?.iter().next());
        Ok(names.collect::<BTreeSet<_>>().into_iter().map(|name| folder.join(name)).collect())
    }

    pub fn matches(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        let options =
            MatchOptions { require_literal_leading_dot: true, require_literal_separator: true, case_sensitive: true };
        let Tree::Objects(objects) = self else {
            let matches = glob::glob_with(pattern, options).map_err(|error| fault!("{}", error.msg))?;
            return matches.collect::<std::result::Result<_, _>>().map_err(|error| fault!("{error}"));
        };
        let pattern = Pattern::new(pattern.trim_end_matches('/')).map_err(|error| fault!("{}", error.msg))?;
        let all: BTreeSet<&Path> = objects.keys().flat_map(|path| path.ancestors()).collect();
        Ok(all.into_iter().filter(|path| pattern.matches_path_with(path, options)).map(PathBuf::from).collect())
    }

    /// Leaves out the parts that belong to an unfinished `write`, or to one that has been replaced.
    pub fn committed(&self, mut files: Vec<PathBuf>) -> Result<std::result::Result<Vec<PathBuf>, String>> {
        fn mark(path: &Path) -> Option<&str> {
            mark_of(path.file_name()?.to_str()?)
        }
        let parts = files.iter().filter(|file| matches!(self, Tree::Objects(_)) && mark(file).is_some());
        for folder in parts.filter_map(|part| part.parent().map(PathBuf::from)).collect::<BTreeSet<_>>() {
            let Some((Manifest { mark: wanted, parts, .. }, _)) = Manifest::of(&folder).map_err(io_fault)? else {
                continue;
            };
            let found = self.entries(&folder)?.iter().filter(|entry| mark(entry) == Some(&wanted)).count();
            if found != parts {
                let manifest = folder.join(manifest::NAME);
                return Ok(Err(format!("{} names {parts} parts, but {found} of them are there", manifest.display())));
            }
            files.retain(|file| file.parent() != Some(&folder) || mark(file).is_none_or(|own| own == wanted));
        }
        Ok(Ok(files))
    }
}
