//! Reads inputs at a terminal, with history, colours and completion.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use marlin_compiler::reference;
use reedline::{
    ColumnarMenu, Completer, CompletionResult, EditCommand, Emacs, FileBackedHistory, KeyCode, KeyModifiers,
    MenuBuilder, Prompt, PromptEditMode, PromptHistorySearch, Reedline, ReedlineEvent, ReedlineMenu, Signal, Span,
    Suggestion, ValidationResult, Validator,
};

use super::highlight::Colours;
use super::{Reader, commands};
use crate::cli::{has_colour, own_folder, show};
use crate::session::Session;
use marlin_grammar::typing::is_in_name;

const REMEMBERED_INPUTS: usize = 10_000;
const MENU: &str = "names";

pub struct Editor {
    lines: Reedline,
    names: Names,
    standard: Vec<String>,
}

impl Editor {
    pub fn new() -> Editor {
        let mut keys = reedline::default_emacs_keybindings();
        let complete = ReedlineEvent::UntilFound(vec![ReedlineEvent::Menu(MENU.into()), ReedlineEvent::MenuNext]);
        keys.add_binding(KeyModifiers::NONE, KeyCode::Tab, complete);
        keys.add_binding(KeyModifiers::ALT, KeyCode::Enter, ReedlineEvent::Edit(vec![EditCommand::InsertNewline]));
        // Without a place for it, the history lasts until the end.
        let history = own_folder()
            .and_then(|folder| FileBackedHistory::with_file(REMEMBERED_INPUTS, folder.join("history")).ok());
        let names = Names::default();
        let lines = Reedline::create()
            .with_edit_mode(Box::new(Emacs::new(keys)))
            .with_history(Box::new(history.unwrap_or_default()))
            .with_validator(Box::new(Brackets))
            .with_highlighter(Box::new(Colours))
            .with_ansi_colors(has_colour())
            .with_completer(Box::new(names.clone()))
            .with_menu(ReedlineMenu::EngineCompleter(Box::new(ColumnarMenu::default().with_name(MENU))))
            .with_quick_completions(true)
            .with_partial_completions(true)
            .use_bracketed_paste(true);
        let functions = reference::entries().into_iter().filter(|entry| entry.module.is_none()).map(|entry| entry.name);
        let words = marlin_grammar::KEYWORDS.into_iter().chain(commands::names());
        show(
            io::stderr(),
            concat!("Marlin ", env!("CARGO_PKG_VERSION"), ". `:help` lists the commands, and Ctrl-D leaves.\n"),
        );
        Editor { lines, names, standard: functions.chain(words.map(String::from)).collect() }
    }
}

impl Reader for Editor {
    fn next(&mut self, session: &Session) -> io::Result<Option<String>> {
        let own = session.names().into_iter().map(|named| named.name.to_string());
        *self.names.0.lock().unwrap_or_else(PoisonError::into_inner) = own.chain(self.standard.clone()).collect();
        loop {
            match self.lines.read_line(&Arrow)? {
                Signal::Success(input) if !input.trim().is_empty() => {
                    // Saved now, it outlasts an input that never ends.
                    let _ = self.lines.sync_history();
                    return Ok(Some(input));
                }
                Signal::CtrlD => return Ok(None),
                _ => {}
            }
        }
    }
}

#[derive(Clone, Default)]
struct Names(Arc<Mutex<BTreeSet<String>>>);

impl Completer for Names {
    fn complete(&mut self, line: &str, end: usize) -> CompletionResult {
        let before = line[..end].trim_end_matches(is_in_name);
        let start = if before == ":" { 0 } else { before.len() };
        let names = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let suggestion =
            |name: &String| Suggestion { value: name.clone(), span: Span::new(start, end), ..Suggestion::default() };
        CompletionResult::fresh(
            names
                .iter()
                .filter(|name| start < end && name.starts_with(&line[start..end]))
                .map(suggestion)
                .collect::<Vec<_>>(),
        )
    }
}

struct Brackets;

impl Validator for Brackets {
    fn validate(&self, input: &str) -> ValidationResult {
        if marlin_grammar::is_incomplete(input) { ValidationResult::Incomplete } else { ValidationResult::Complete }
    }
}

struct Arrow;

impl Prompt for Arrow {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        "marlin".into()
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _: PromptEditMode) -> Cow<'_, str> {
        "> ".into()
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        "   ...> ".into()
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        format!(" (search: {})> ", search.term).into()
    }
}
