//! What an input does: it is code, or a command that starts with `:`.

use std::io;
use std::ops::ControlFlow;
use std::time::Instant;

use marlin_compiler::diagnostic::{Fault, closest};
use marlin_compiler::params::ParamValue;
use marlin_compiler::{fault, reference};

use crate::cli::{progress, show};
use crate::session::{Entry, Session};
use crate::{Error, ErrorKind, Script};

const LIST: [(&str, &str); 7] = [
    (":help NAME", "Describe a function or a module; alone, show this list"),
    (":type CODE", "Show the type and the shape, without running"),
    (":explain CODE", "Show the optimized plan, without running"),
    (":time CODE", "Run, and show how long that took"),
    (":load FILE [NAME=VALUE ...]", "Run a script, and keep what it defines"),
    (":vars", "List what has been defined"),
    (":quit", "Leave, as Ctrl-D does"),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    LIST.iter().filter_map(|entry| entry.0.split(' ').next())
}

fn refusal(fault: Fault) -> Error {
    Error::plain(ErrorKind::Script, fault)
}

/// `name` is what diagnostics call the input.
pub fn carry_out(session: &mut Session, name: &str, input: &str) -> Result<ControlFlow<()>, Error> {
    let typed = |text| Entry { name, text, is_typed: true, ..Entry::default() };
    if !input.trim_start().starts_with(':') {
        return match input.trim() {
            word @ ("exit" | "quit" | "exit()" | "quit()" | "help")
                if session.names().iter().all(|named| *named.name != *word.trim_end_matches("()")) =>
            {
                Err(refusal(fault!("commands start with a colon: `:help` lists them, and `:quit` leaves")))
            }
            _ => run(session, typed(input)).map(ControlFlow::Continue),
        };
    }
    let (command, rest) = input
        .trim()
        .split_once(char::is_whitespace)
        .map_or((input.trim(), ""), |(command, rest)| (command, rest.trim()));
    let answer = match (command, rest) {
        (":quit" | ":q", _) => return Ok(ControlFlow::Break(())),
        (":help", "") => {
            LIST.iter().map(|(usage, effect)| format!("{usage:30}{effect}\n")).collect::<String>()
                + &format!("\n{KEYS}")
        }
        (":help", topic) => help(session, topic)?,
        (":vars", _) => {
            session.names().iter().filter_map(|named| session.summary(named)).map(|line| line + "\n").collect()
        }
        (_, "") if let Some((_, (usage, _))) = names().zip(LIST).find(|entry| entry.0 == command) => {
            return Err(refusal(fault!("`{command}` needs more: write `{usage}`")));
        }
        (":type", code) => session.describe(typed(code))? + "\n",
        (":explain", code) => session.explain(typed(code))?,
        (":time", code) => {
            let started = Instant::now();
            run(session, typed(code))?;
            format!("{:.4} s\n", started.elapsed().as_secs_f64())
        }
        (":load", rest) => load(session, rest).map(|()| String::new())?,
        _ => {
            let guess = closest(command, names());
            let help = guess.map_or("`:help` lists the commands".into(), |guess| format!("did you mean `{guess}`?"));
            return Err(refusal(fault!("there is no command `{command}`").help(help)));
        }
    };
    show(io::stdout(), &answer);
    Ok(ControlFlow::Continue(()))
}

const KEYS: &str =
    "Tab completes a name, Alt-Enter starts a new line, Ctrl-R searches the history, and Ctrl-C stops an input.\n";

fn run(session: &mut Session, entry: Entry) -> Result<(), Error> {
    let finished = session.run(entry, progress::showing)?;
    show(io::stderr(), finished.stats.as_deref().unwrap_or_default());
    session.accept(finished);
    Ok(())
}

fn load(session: &mut Session, arguments: &str) -> Result<(), Error> {
    let words = shlex::split(arguments).ok_or_else(|| refusal(fault!("a quotation mark is not closed")))?;
    let script = Script::from_file(words.first().map_or("", String::as_str))?;
    let param = |word: &String| {
        let (name, text) = word.split_once('=').ok_or_else(|| {
            refusal(fault!("`{word}` is not of the form NAME=VALUE").help("put a name with spaces in quotes"))
        })?;
        Ok((name.into(), ParamValue::Text(text.into())))
    };
    let params = words.iter().skip(1).map(param).collect::<Result<_, Error>>()?;
    run(session, Entry { name: &script.name, text: &script.source, params, ..Entry::default() })
}

fn help(session: &Session, topic: &str) -> Result<String, Error> {
    let (names, entries) = (session.names(), reference::entries());
    let own = names.iter().find(|named| *named.name == *topic);
    let own = own.and_then(|named| session.definition(named).map(String::from).or_else(|| session.summary(named)));
    let mut text = own.map_or(String::new(), |own| own + "\n");
    for entry in &entries {
        if entry.name == topic {
            let import = entry.module.map_or(String::new(), |module| format!("    after `import {module}`"));
            text += &format!("{}{import}\n  {}\n", entry.signature, entry.description);
            text.extend(entry.examples.iter().map(|(code, printed)| format!("  {code}  // {printed}\n")));
        }
    }
    text.extend(
        entries.iter().filter(|entry| entry.module == Some(topic)).map(|entry| format!("{}\n", entry.signature)),
    );
    if text.is_empty() {
        let guess =
            closest(topic, entries.iter().map(|entry| &*entry.name).chain(names.iter().map(|named| &*named.name)));
        return Err(refusal(
            fault!("there is no function or module `{topic}`")
                .help_if(guess.is_some(), &format!("did you mean `{}`?", guess.unwrap_or(""))),
        ));
    }
    Ok(text)
}
