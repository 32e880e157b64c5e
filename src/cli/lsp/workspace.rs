//! The documents that are open, which stand in for their files, and the scripts that lie beside them.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lsp_types::{TextDocumentPositionParams, Url};
use marlin_compiler::Loader;
use marlin_compiler::analysis::Analysis;
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::Constant;
use marlin_compiler::fault;
use marlin_compiler::ops::Op;
use marlin_runtime::{facts_in_header, primitives};
use serde_json::Value;

use super::document::{Document, Place, Text};
use crate::imports::read_script;

/// How many files and folders are looked at for the scripts that use a name.
const MOST_ENTRIES: usize = 100_000;

struct Open {
    text: Arc<str>,
    version: i32,
    analysed: OnceCell<Document>,
}

pub struct Workspace {
    roots: Vec<PathBuf>,
    open: BTreeMap<Url, Open>,
}

/// One name for a file, however it is reached.
fn real(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}

/// What a document is called in its analysis.
fn name_of(uri: &Url) -> String {
    uri.to_file_path().map_or(uri.to_string(), |path| real(path).display().to_string())
}

/// Notes each file that it loads.
struct Importing<'a>(&'a Workspace, RefCell<Vec<(String, Url, Text)>>);

impl Loader for Importing<'_> {
    fn load(&self, path: &str, importer: &str) -> Result<(String, String), Fault> {
        let (uri, text) = self.0.file(real(Path::new(importer).with_file_name(path)))?;
        self.1.borrow_mut().push((name_of(&uri), uri.clone(), Text::new(text.clone())));
        Ok((name_of(&uri), text.to_string()))
    }
}

impl Workspace {
    /// From the parameters of `initialize`.
    pub fn new(start: &Value) -> Workspace {
        let folders = start["workspaceFolders"].as_array().into_iter().flatten().map(|folder| &folder["uri"]);
        let roots =
            folders.chain([&start["rootUri"]]).filter_map(|uri| Url::parse(uri.as_str()?).ok()?.to_file_path().ok());
        Workspace { roots: roots.collect(), open: BTreeMap::new() }
    }

    pub fn text_of(&self, uri: &Url) -> Option<&str> {
        self.open.get(uri).map(|open| &*open.text)
    }

    /// Opens, changes or closes a document. Gives it and those that may import it.
    pub fn set(&mut self, uri: Url, content: Option<(String, i32)>) -> Vec<Url> {
        match content {
            Some((text, version)) => {
                self.open.insert(uri.clone(), Open { text: text.into(), version, analysed: OnceCell::new() })
            }
            None => self.open.remove(&uri),
        };
        let importers = self.open.iter_mut().filter(|(other, open)| **other != uri && open.text.contains("import"));
        let mut outdated: Vec<Url> = importers.map(|(other, open)| (other.clone(), open.analysed.take()).0).collect();
        outdated.push(uri);
        outdated
    }

    /// A copy in which these files have other texts.
    pub fn with_texts(&self, texts: impl Iterator<Item = (Url, String)>) -> Workspace {
        let own = self.open.iter().map(|(uri, open)| (uri.clone(), open.text.clone()));
        let opened = |(uri, text)| (uri, Open { text, version: 0, analysed: OnceCell::new() });
        Workspace {
            roots: self.roots.clone(),
            open: own.chain(texts.map(|(uri, text)| (uri, text.into()))).map(opened).collect(),
        }
    }

    /// After files have changed.
    pub fn forget_analyses(&mut self) -> Vec<Url> {
        self.open.values_mut().for_each(|open| drop(open.analysed.take()));
        self.open.keys().cloned().collect()
    }

    pub fn open(&self, uri: &Url) -> Option<&Document> {
        self.open
            .get(uri)
            .map(|open| open.analysed.get_or_init(|| self.analysed(uri.clone(), open.text.clone(), Some(open.version))))
    }

    pub fn place(&self, asked: &TextDocumentPositionParams) -> Option<Place<'_>> {
        self.open(&asked.text_document.uri).map(|open| Place(open, open.text.offset(asked.position)))
    }

    fn file(&self, path: PathBuf) -> Result<(Url, Arc<str>), Fault> {
        let is_it = |uri: &Url| uri.to_file_path().is_ok_and(|own| real(own) == path);
        match self.open.iter().find(|(uri, _)| is_it(uri)) {
            Some((uri, open)) => Ok((uri.clone(), open.text.clone())),
            // A pipe would hold the server up.
            None if path.exists() && !path.is_file() => Err(fault!("{} is not a file", path.display())),
            None => {
                let text = read_script(&path)?.into();
                Ok((
                    Url::from_file_path(&path)
                        .map_err(|()| fault!("save the script, so that its imports can be found"))?,
                    text,
                ))
            }
        }
    }

    fn analysed(&self, uri: Url, text: Arc<str>, version: Option<i32>) -> Document {
        let (name, loader) = (name_of(&uri), Importing(self, RefCell::default()));
        // Paths count from wherever the script will be run, which is most likely one of these. No server is asked.
        let probe = |op: &Op, args: &[Constant]| {
            let Some(Constant::String(path)) = args.first() else { return None };
            let folders = Path::new(&name).parent().into_iter().chain(self.roots.iter().map(PathBuf::as_path));
            let found = folders.map(|folder| folder.join(&**path)).find(|path| path.is_absolute() && path.is_file())?;
            facts_in_header(op, &[&[Constant::String(found.to_str()?.into())], &args[1..]].concat())
        };
        let analysis = Analysis::of(&name, &text, &loader, primitives::named, &probe);
        Document { uri, version, text: Text::new(text), imported: loader.1.into_inner(), analysis }
    }

    /// The scripts that are open or below a root, and hold any of these words.
    pub fn scripts_with(&self, words: &[&str]) -> Vec<Document> {
        let is_searched = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || name == "target" || name == "node_modules")
        };
        let entries =
            self.roots.iter().flat_map(|root| walkdir::WalkDir::new(root).into_iter().filter_entry(is_searched));
        let paths = entries.take(MOST_ENTRIES).flatten().map(walkdir::DirEntry::into_path);
        let on_disk = paths
            .filter(|path| path.extension().is_some_and(|ending| ending == "marlin"))
            .filter_map(|path| self.file(real(path)).ok());
        let scripts: BTreeMap<Url, Arc<str>> =
            on_disk.chain(self.open.iter().map(|(uri, open)| (uri.clone(), open.text.clone()))).collect();
        scripts
            .into_iter()
            .filter(|script| words.iter().any(|word| script.1.contains(word)))
            .map(|(uri, text)| self.analysed(uri, text, None))
            .collect()
    }
}
