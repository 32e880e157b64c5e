//! What NetworkX writes: edges that end in a Python dict, and adjacency lists.

use std::path::Path;

/// Splits a line before the dict that ends it.
pub fn split_dict(line: &str) -> Option<(&str, &str)> {
    let start = line.find("{'").or_else(|| line.rfind("{}"))?;
    Some((&line[..start], line[start + 1..].strip_suffix('}')?))
}

/// The value of a key in the inside of a dict.
pub fn attribute<'t>(dict: &'t str, key: &str) -> Option<&'t str> {
    let (mut depth, mut quote, mut is_escaped) = (0, None, false);
    let ends_item = |c: char| {
        match (quote, c) {
            _ if std::mem::take(&mut is_escaped) => {}
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) => quote = quote.filter(|_| c != open),
            (None, '\'' | '"') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            (None, _) => return c == ',' && depth == 0,
        }
        false
    };
    let value_of = |item: &'t str| item.trim().strip_prefix('\'')?.strip_prefix(key)?.strip_prefix("':");
    let value = dict.split(ends_item).find_map(value_of)?.trim();
    // NumPy's numbers are written as in `np.float64(2.5)`, and those that were never converted as texts.
    let unwrapped = value.strip_prefix("np.").and_then(|call| call.split_once('(')?.1.strip_suffix(')'));
    Some(unwrapped.unwrap_or(value).trim_matches('\''))
}

/// `write_adjlist` opens its files with three comments, of which the second gives the time.
pub fn is_adjacency_list(path: &Path, text: &str) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    let has_ending =
        name.trim_end_matches(".gz").rsplit_once('.').is_some_and(|(_, ending)| ending.ends_with("adjlist"));
    has_ending || text.starts_with('#') && text.lines().nth(1).is_some_and(|line| line.starts_with("# GMT "))
}
