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
            let may_go_on = input.contains('}') && words(&input).any(|word| word == "if");
            if !must_go_on && !may_go_on {
                return Ok(Some(input));
            }
            match self.line()? {
                Some(line)
                    if must_go_on
                        || is_blank(&line)
                        || line.trim_start().starts_with("else") && words(&line).next() == Some("else") =>
                {
                    input = format!("{input}\n{line}")
                }
                line => {
                    self.ahead = line;
                    return Ok(Some(input));
                }
            }
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !marlin_grammar::typing::is_in_name(c)).filter(|word| !word.is_empty())
}

/// A doc comment is not: it belongs to what follows.
fn is_blank(line: &str) -> bool {
    line.trim().is_empty() || line.trim_start().strip_prefix("//").is_some_and(|comment| !comment.starts_with('/'))
}
