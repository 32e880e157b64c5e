//! The standard functions as their doc comments describe them, for the manual and for `:help`.

use marlin_grammar::ast::Statement;

/// What stands between an example and what it prints, in a line of a doc comment.
const ARROW: &str = " //> ";

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    /// `None` for a function that is always in scope.
    pub module: Option<&'static str>,
    /// The comment that heads its part of the prelude.
    pub group: &'static str,
    /// A `?` marks an argument that may be left out.
    pub signature: String,
    pub description: String,
    /// An expression and what it prints, with `;` between lines.
    pub examples: Vec<(String, String)>,
}

pub(super) fn entry(
    name: &str,
    module: Option<&'static str>,
    group: &'static str,
    signature: &str,
    doc: &str,
) -> Entry {
    let examples = doc
        .lines()
        .filter_map(|line| line.split_once(ARROW))
        .map(|(code, printed)| (code.into(), printed.into()))
        .collect();
    let description = doc.lines().filter(|line| !line.contains(ARROW)).collect::<Vec<_>>().join(" ");
    let signature = signature
        .trim_end()
        .trim_end_matches('=')
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .replace(" = _unset", "?");
    let signature = signature.replace("( ", "(").replace(" )", ")");
    Entry { name: name.into(), module, group, signature, description, examples }
}

pub fn entries() -> Vec<Entry> {
    let modules = marlin_stdlib::MODULES.iter().map(|module| (Some(module.name), module.source));
    let mut entries = vec![
        entry(
            "print",
            None,
            "Built in",
            "print(a, b, ...)",
            "Writes a line, with spaces between the values. A matrix larger than 20×10 shows its shape and corners.",
        ),
        entry(
            "grad",
            None,
            "Built in",
            "grad(f, a, b, ...)",
            "`(f(a, b, ...), df/da, df/db, ...)` for a function that gives a Float.\ngrad(x => x^3, 2) //> (8.0, 12.0)",
        ),
        entry("List", None, "Built in", "List(a, b, ...)", "A List of these items.\nList(1, 2.5) //> [1.0, 2.5]"),
        entry(
            "each",
            None,
            "Built in",
            "each(f, a, b, ...)",
            "For records, Lists and tuples of one form, nested to any depth: that form, with `f` of the matching leaves.\n\
             each(x => 2 * x, (a = 1, b = List(2, 3))) //> (a = 2, b = [4, 6])",
        ),
    ];
    for (module, source) in [(None, marlin_stdlib::PRELUDE)].into_iter().chain(modules) {
        for statement in marlin_grammar::parse(source, 0).unwrap_or_default() {
            let Statement::Def { name, function, doc } = statement else { continue };
            let headings = source[..name.span.start].split("\n\n").filter(|part| !part.contains('\n'));
            let group = headings.filter_map(|part| part.strip_prefix("// ")).last().unwrap_or("");
            let signature = &source[name.span.start..function.body.span.start];
            entries.extend((!name.text.starts_with('_')).then(|| entry(&name.text, module, group, signature, &doc)));
        }
    }
    entries
}
