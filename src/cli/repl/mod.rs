//! The REPL: reads inputs from a terminal or a pipe, and carries each out.

mod commands;
mod editor;
mod highlight;
mod piped;

use std::io::{self, IsTerminal};

use marlin_compiler::{Trees, fault};

use super::{interrupt, report, show};
use crate::session::Session;
use crate::threads::{on_large_stack, without_panics};
use crate::{Error, ErrorKind, Script};

/// Where the inputs come from.
trait Reader {
    /// `None` at the end.
    fn next(&mut self, session: &Session) -> io::Result<Option<String>>;
}

/// Gives the status, which for piped input says whether every input went well.
pub fn run(template: Script) -> Result<u8, Error> {
    on_large_stack(|| {
        let (trees, is_interactive) = (Trees::default(), io::stdin().is_terminal() && io::stderr().is_terminal());
        let mut reader: Box<dyn Reader> =
            if is_interactive { Box::new(editor::Editor::new()) } else { Box::new(piped::Piped::default()) };
        let (mut session, mut status) = (Session::new(&template, &trees), 0);
        for number in 1.. {
            let unreadable = |error| Error::plain(ErrorKind::Script, fault!("cannot read the input: {error}"));
            let Some(input) = reader.next(&session).map_err(unreadable)? else { break };
            let carry_out = || commands::carry_out(&mut session, &format!("<input {number}>"), &input);
            match interrupt::held_during(|| without_panics(carry_out)) {
                Ok(flow) if flow.is_break() => break,
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::OutputClosed => break,
                Err(error) => {
                    if error.kind() == ErrorKind::Cancelled {
                        show(io::stderr(), "\nInterrupted. Every value is as it was before this input.\n");
                    }
                    report(&error);
                    status = u8::from(!is_interactive);
                }
            }
        }
        Ok(status)
    })
}
