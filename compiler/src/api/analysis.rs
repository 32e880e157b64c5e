//! All that an editor asks about a script, which may be half written. Nothing runs.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use marlin_grammar::ast::Name;
use marlin_grammar::typing::is_in_name;
use marlin_grammar::{FileId, Mended, Span, mend};
use rustc_hash::{FxHashMap, FxHashSet};

use super::reference::{self, Entry};
use crate::base::diagnostic::{Diagnostic, Fault};
use crate::base::sources::Sources;
pub use crate::check::notes::{FileProbe, Note};
pub use crate::check::symbols::{Definition, Kind};
use crate::check::symbols::{Reach, Use};
use crate::check::{self, Request};
use crate::fault;
use crate::load::modules::{self, Loader, MOST_SOURCE_BYTES, Trees};
use crate::ops::Primitives;

pub static STANDARD_ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(reference::entries);

pub struct Analysis {
    /// The script is the first file. The texts are mended ones, with each name where it was.
    pub sources: Sources,
    /// Each lies in the script.
    pub errors: Vec<Diagnostic>,
    /// By the place of their names.
    pub definitions: FxHashMap<Span, Definition>,
    /// Each name in the user's files, with the place of its definition, which is the default for those that have no source.
    pub mentions: Vec<(Name, Span)>,
    /// The names that somewhere mean one thing in one call, and another in the next, or whose meaning is not known.
    pub doubtful: FxHashSet<Arc<str>>,
    /// The file that each `import` brings in.
    pub imports: FxHashMap<Span, FileId>,
    /// The parts of the script that did not parse.
    pub unread: Vec<Range<usize>>,
    reaches: Vec<Reach>,
    notes: FxHashMap<Span, Vec<Note>>,
}

/// Mends imported files, and keeps the first syntax error of each.
struct Mending<'a> {
    loader: &'a dyn Loader,
    broken: RefCell<FxHashMap<String, Fault>>,
}

impl Loader for Mending<'_> {
    fn load(&self, path: &str, importer: &str) -> Result<(String, String), Fault> {
        let (name, text) = self.loader.load(path, importer)?;
        let Err(errors) = marlin_grammar::parse(&text, 0) else { return Ok((name, text)) };
        let place = Sources::of_script(&name, &text).position(errors[0].span);
        self.broken.borrow_mut().insert(name.clone(), fault!("{place}: {}", errors[0].message));
        Ok((name, mend(&text).text))
    }
}

/// With the text that is left to check.
fn syntax_errors(text: &str) -> (Vec<Diagnostic>, Mended) {
    if text.len() > MOST_SOURCE_BYTES {
        return (vec![modules::too_long().at(Span::default())], mend(""));
    }
    let Err(errors) = marlin_grammar::parse(text, 0) else {
        return (Vec::new(), Mended { text: text.into(), replaced: Vec::new() });
    };
    // A later error in a line that could be kept only echoes the first.
    let mended = mend(text);
    let is_replaced = |at: usize| mended.replaced.iter().any(|range| (range.start..=range.end).contains(&at));
    let errors = errors.into_iter().enumerate().filter(|(number, error)| *number == 0 || is_replaced(error.span.start));
    (errors.map(|(_, error)| error.into()).collect(), mended)
}

impl Analysis {
    pub fn of(name: &str, text: &str, loader: &dyn Loader, primitives: Primitives, probe: FileProbe) -> Analysis {
        let (mut errors, mended) = syntax_errors(text);
        let (trees, mut sources) = (Trees::default(), Sources::of_script(name, &mended.text));
        let loader = Mending { loader, broken: RefCell::default() };
        let (modules, mut found) = modules::load_despite_errors(&trees, &mut sources, &loader, None);
        for (span, &file) in &modules.imports {
            found.extend(loader.broken.borrow().get(&sources.get(file).name).map(|fault| fault.clone().at(*span)));
        }
        let request = Request { allow_unset_params: true, ..Request::new(primitives) };
        let (checked, symbols, notes) = check::examine(&modules, &sources, &request, probe);
        // Without an import, every use of its functions would be an error too.
        let found = if found.is_empty() { checked } else { found };

        let unread_text = mended.replaced.iter().filter_map(|range| text.get(range.start..range.end.min(text.len())));
        let unread_words: FxHashSet<&str> = unread_text.flat_map(|part| part.split(|c| !is_in_name(c))).collect();
        let unknown: FxHashSet<Span> =
            symbols.uses.iter().filter(|own| own.candidates.is_empty()).map(|own| own.name.span).collect();
        let is_echo = |&Diagnostic { span, .. }: &Diagnostic| {
            let is_lost = |word| word == "_" && !loader.broken.borrow().is_empty() || unread_words.contains(word);
            let is_declared_there = unknown.contains(&span) || symbols.definitions.contains_key(&span);
            span.file == 0 && mended.replaced.iter().any(|range| (range.start..=range.end).contains(&span.start))
                || is_declared_there && is_lost(sources.text(span))
        };
        let import_of = |file: FileId| {
            let own = modules.imports.iter().filter(|(span, imported)| span.file == 0 && **imported <= file);
            own.max_by_key(|import| import.1).map_or(Span::default(), |import| *import.0)
        };
        errors.extend(found.into_iter().filter(|error| !is_echo(error)).map(|error| {
            match error.span {
                span if span.file == 0 => error,
                span => Diagnostic {
                    span: error
                        .labels
                        .iter()
                        .map(|label| label.0)
                        .find(|label| label.file == 0)
                        .unwrap_or(import_of(span.file)),
                    message: format!("{}: {}", sources.position(span), error.message),
                    ..error
                },
            }
        }));

        let distinct = |(span, by_call): (Span, Vec<(u64, Note)>)| {
            let mut own: Vec<Note> = Vec::new();
            by_call.into_iter().for_each(|(_, note)| own.extend((!own.contains(&note)).then_some(note)));
            (span, own)
        };
        let mut analysis = Analysis {
            sources: sources.clone(),
            errors,
            definitions: symbols.definitions,
            mentions: Vec::new(),
            doubtful: FxHashSet::default(),
            imports: modules.imports.clone(),
            unread: mended.replaced,
            reaches: symbols.reaches,
            notes: notes.values.into_iter().map(distinct).collect(),
        };
        let own = analysis.definitions.values().filter(|own| own.kind != Kind::Standard);
        let mut mentions: Vec<_> = own.map(|own| (own.name.clone(), own.name.span)).collect();
        mentions.extend(
            symbols
                .uses
                .iter()
                .filter(|own| !notes.fields.contains(&own.name.span))
                .flat_map(|own| analysis.resolved(own)),
        );
        mentions.sort_by_key(|mention| (mention.0.span.file, mention.0.span.start));
        let known: FxHashSet<Span> = mentions.iter().map(|mention| mention.0.span).collect();
        for Use { name, candidates, arguments } in &symbols.uses {
            let Some(arguments) = arguments else { continue };
            let varies = |own: &Span| {
                !analysis.may_be_function(*own) && analysis.notes(*own).iter().any(|note| note.is_function)
            };
            let is_both = notes.fields.contains(&name.span) && notes.callees.contains(&name.span);
            let names = arguments
                .iter()
                .filter(|own| !known.contains(&own.span))
                .chain((is_both || candidates.iter().any(varies)).then_some(name));
            analysis.doubtful.extend(names.map(|own| own.text.clone()));
        }
        analysis.mentions = mentions;
        analysis
    }

    fn may_be_function(&self, definition: Span) -> bool {
        self.notes(definition).iter().all(|note| note.is_function)
    }

    /// The name and those of its arguments, with their definitions.
    fn resolved(&self, Use { name, candidates, arguments }: &Use) -> Vec<(Name, Span)> {
        let function = candidates.iter().find(|&&own| arguments.is_some() && self.may_be_function(own));
        let Some(&meant) = function.or(candidates.first()) else { return Vec::new() };
        let parameters = self.definitions.get(&meant).map_or(&[][..], |definition| &definition.parameters);
        let named = arguments.iter().flatten().filter_map(|argument| {
            Some((argument.clone(), parameters.iter().find(|parameter| parameter.text == argument.text)?.span))
        });
        named.chain([(name.clone(), meant)]).collect()
    }

    /// Of the value of a name or an expression, one for each different call of the function around it.
    pub fn notes(&self, span: Span) -> &[Note] {
        self.notes.get(&span).map_or(&[], Vec::as_slice)
    }

    /// The name at an offset of the script, or just before it.
    pub fn mention_at(&self, offset: usize) -> Option<&(Name, Span)> {
        self.mentions
            .iter()
            .rfind(|(name, _)| name.span.file == 0 && (name.span.start..=name.span.end).contains(&offset))
    }

    /// The smallest expression on one line of the script that holds an offset, and of which something is known.
    pub fn expression_at(&self, offset: usize) -> Option<Span> {
        let around = self.notes.keys().filter(|span| span.file == 0 && (span.start..span.end).contains(&offset));
        around.min_by_key(|span| span.end - span.start).copied().filter(|&span| !self.sources.text(span).contains('\n'))
    }

    /// Each name that has a meaning at a place, with its definition. A name's nearest meaning comes first.
    pub fn names_at(&self, file: FileId, offset: usize) -> impl Iterator<Item = (&str, Span)> {
        let is_there = move |reach: &&Reach| {
            reach.file.is_none_or(|own| own == file && (reach.range.start..=reach.range.end).contains(&offset))
        };
        self.reaches.iter().rev().filter(is_there).map(|reach| (&*reach.name, reach.definition))
    }

    /// What a call of a name at an offset of the script would call.
    pub fn callee_at(&self, name: &str, offset: usize) -> Option<Span> {
        self.names_at(0, offset).find(|own| own.0 == name && self.may_be_function(own.1)).map(|own| own.1)
    }

    /// The signature and the documentation of a function.
    pub fn entry(&self, name: &str, definition: Span) -> Option<Entry> {
        let Some(Definition { body, doc, .. }) = self.definitions.get(&definition) else {
            return STANDARD_ENTRIES.iter().find(|entry| entry.name == name && definition == Span::default()).cloned();
        };
        let head = self.sources.text(Span { end: body.as_ref()?.start, ..definition });
        let lambda = head.trim_end().strip_suffix("=>").and_then(|head| head.split_once('='));
        let lambda = lambda.map(|(_, parameters)| format!("{name}({})", parameters.trim().trim_matches(['(', ')'])));
        Some(reference::entry(name, None, "", lambda.as_deref().unwrap_or(head), doc))
    }
}
