//! Parses a script and everything that it imports.

use marlin_grammar::ast::{ImportTarget, Name, Statement};
use marlin_grammar::{FileId, Span};
use rustc_hash::FxHashMap;

use crate::base::diagnostic::{Diagnostic, Fault, quoted_list};
use crate::base::sources::Sources;
use crate::base::units;
use crate::fault;

/// Finds imported files on the compiler's behalf.
pub trait Loader {
    /// The name and text of the file at `path`, which is relative to the file named `importer`.
    /// One file must always get the same name.
    fn load(&self, path: &str, importer: &str) -> Result<(String, String), Fault>;
}

const DEEPEST_IMPORT: usize = 64;
/// Of a script and the files that it imports, together.
pub const MOST_SOURCE_BYTES: usize = 4_000_000;

/// Owns syntax trees for as long as the functions in them may be called.
#[derive(Default)]
pub struct Trees(typed_arena::Arena<Vec<Statement>>);

#[derive(Clone, Default)]
pub struct Modules<'a> {
    statements: FxHashMap<FileId, &'a [Statement]>,
    /// The file that each `import` statement brings in.
    pub imports: FxHashMap<Span, FileId>,
    pub prelude: FileId,
    /// The rules of `grad`, if any source may call that.
    pub derivatives: Option<FileId>,
}

impl<'a> Modules<'a> {
    pub fn statements(&self, file: FileId) -> &'a [Statement] {
        self.statements[&file]
    }

    /// The script, and what was loaded for it.
    pub fn files_from(&self, script: FileId) -> impl Iterator<Item = FileId> {
        (script..).take_while(|file| self.statements.contains_key(file))
    }

    /// The functions that importing a file brings in.
    pub fn exports(&self, file: FileId) -> impl Iterator<Item = &'a Name> + use<'a> {
        self.statements(file).iter().filter_map(|statement| match statement {
            Statement::Def { name, .. } if !name.text.starts_with('_') => Some(name),
            _ => None,
        })
    }
}

/// `earlier` are the modules of a REPL's last input. Imports are read again, since their files may have changed.
pub fn load<'a>(
    trees: &'a Trees,
    sources: &mut Sources,
    loader: &dyn Loader,
    earlier: Option<&Modules<'a>>,
) -> Result<Modules<'a>, Vec<Diagnostic>> {
    let (modules, errors) = load_despite_errors(trees, sources, loader, earlier);
    if errors.is_empty() { Ok(modules) } else { Err(errors) }
}

/// A file that does not parse has no statements, and an import that fails brings in nothing.
pub fn load_despite_errors<'a>(
    trees: &'a Trees,
    sources: &mut Sources,
    loader: &dyn Loader,
    earlier: Option<&Modules<'a>>,
) -> (Modules<'a>, Vec<Diagnostic>) {
    let (script, modules) = (sources.script(), earlier.cloned().unwrap_or_default());
    let by_name = [(sources.get(script).name.clone(), script)].into_iter().collect();
    let mut loading = Loading { trees, sources, loader, modules, by_name, bytes: 0, errors: Vec::new() };
    loading.parse(script, 0);
    if loading.modules.derivatives.is_none() && loading.sources.mentions("grad") {
        loading.modules.derivatives = Some(loading.built_in("derivatives", marlin_stdlib::DERIVATIVES));
    }
    if earlier.is_none() {
        loading.modules.prelude = loading.built_in("prelude", marlin_stdlib::PRELUDE);
    }
    (loading.modules, loading.errors)
}

struct Loading<'a, 'l> {
    trees: &'a Trees,
    sources: &'l mut Sources,
    loader: &'l dyn Loader,
    modules: Modules<'a>,
    by_name: FxHashMap<String, FileId>,
    bytes: usize,
    errors: Vec<Diagnostic>,
}

impl Loading<'_, '_> {
    fn built_in(&mut self, name: &str, text: &str) -> FileId {
        let file = self.sources.add(name, text, true);
        self.parse(file, 0);
        file
    }

    fn parse(&mut self, file: FileId, depth: usize) {
        let source = self.sources.get(file);
        self.bytes += if source.standard { 0 } else { source.text.len() };
        if self.bytes > MOST_SOURCE_BYTES {
            self.modules.statements.insert(file, &[]);
            return self.errors.push(too_long().at(Span::default()));
        }
        let statements = marlin_grammar::parse(&source.text, file).unwrap_or_else(|errors| {
            self.errors.extend(errors.into_iter().map(Diagnostic::from));
            Vec::new()
        });
        for statement in &statements {
            let Statement::Import { target, span } = statement else { continue };
            if self.bytes > MOST_SOURCE_BYTES {
                break;
            }
            match self.import(target, file, depth + 1) {
                Ok(imported) => drop(self.modules.imports.insert(*span, imported)),
                Err(fault) => self.errors.push(fault.at(*span)),
            }
        }
        self.modules.statements.insert(file, self.trees.0.alloc(statements));
    }

    fn import(&mut self, target: &ImportTarget, importer: FileId, depth: usize) -> Result<FileId, Fault> {
        let (name, text) = match target {
            ImportTarget::File(path) => self.loader.load(path, &self.sources.get(importer).name)?,
            ImportTarget::Module(name) => (format!("module {name}"), standard_module(name)?.into()),
        };
        match self.by_name.get(&name) {
            Some(file) if self.modules.statements.contains_key(file) => Ok(*file),
            Some(_) => Err(fault!("`{name}` imports itself, directly or through other files")
                .help("move the functions that both need into a file of their own")),
            None if depth > DEEPEST_IMPORT => Err(fault!("imports are nested more than {DEEPEST_IMPORT} deep")),
            None => {
                let file = self.sources.add(&name, &text, matches!(target, ImportTarget::Module(_)));
                self.by_name.insert(name, file);
                self.parse(file, depth);
                Ok(file)
            }
        }
    }
}

pub fn too_long() -> Fault {
    fault!("the script has more than {}, with what it imports", units::bytes(MOST_SOURCE_BYTES as f64))
        .help("keep data in files of its own, and `read` them")
}

fn standard_module(name: &str) -> Result<&'static str, Fault> {
    let found = marlin_stdlib::MODULES.iter().find(|module| module.name == name);
    found.map(|module| module.source).ok_or_else(|| {
        let modules = quoted_list(marlin_stdlib::MODULES.iter().map(|module| module.name));
        fault!("there is no standard module `{name}`").help(format!(
            "the standard modules are {modules}; matrix functions need no import; a file is `import \"{name}.marlin\"`"
        ))
    })
}
