//! Cuts piped text into inputs.

use std::io;

use marlin_grammar::is_incomplete;

use super::Reader;
use crate::session::Session;

#[derive(Default)]
pub struct Piped {
    /// A line that turned out to start the next input.
    ahead: Option<String>,
}

impl Piped {
    fn line(&mut self) -> io::Result<Option<String>> {
        let line = self.ahead.take().map(Ok).or_else(|| io::stdin().lines().next()).transpose()?;
        Ok(line.map(|line| line.trim_start_matches('\u{feff}').into()))
    }
}

impl Reader for Piped {
    fn next(&mut self, _: &Session) -> io::Result<Option<String>> {
        let Some(mut input) = self.line()? else { return Ok(None) };
        loop {
            let must_go_on = is_incomplete(&input);
            // Only an `if` waits for the next line, so that a program at the other end gets other answers at once.
            let may_go_on = input.trim_end().ends_with('}') && words(&input).any(|word| word == "if");
            if !must_go_on && !may_go_on {
                return Ok(Some(input));
            }
            match self.line()? {
                Some(line) if must_go_on || words(&line).next() == Some("else") => input = format!("{input}\n{line}"),
                line => {
                    self.ahead = line;
                    return Ok(Some(input));
                }
            }
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !super::highlight::is_in_name(c)).filter(|word| !word.is_empty())
}
