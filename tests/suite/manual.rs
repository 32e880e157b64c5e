//! The reference is the standard library's own comments, and their examples hold.

use std::path::PathBuf;

use marlin::Script;
use marlin_compiler::reference::{self, Entry};

use crate::{printed, words};

#[test]
fn every_example_prints_what_it_says() {
    for Entry { module, examples, .. } in reference::entries() {
        for (code, wanted) in examples {
            let import = module.map_or(String::new(), |module| format!("import {module}\n"));
            let text = printed(&Script::new(format!("{import}print({code})"))).unwrap();
            assert_eq!(words(&text.trim_end().replace(",\n", ", ").replace('\n', "; ")), wanted, "{code}");
        }
    }
}

#[test]
fn the_list_of_functions_is_up_to_date() {
    let mut page = "# Functions\n\nGenerated from the comments in `stdlib/`. A `?` marks an argument that may be left out, and in a \
        result `;` stands for a\nnew line. In the REPL, `:help NAME` shows an entry.\n"
        .to_string();
    let mut last_heading = String::new();
    for Entry { module, group, signature, description, examples, .. } in reference::entries() {
        let heading = module.map_or(group.into(), |module| format!("After `import {module}`"));
        if heading != std::mem::replace(&mut last_heading, heading.clone()) {
            page += &format!("\n## {heading}\n\n| Function | Gives | Example |\n|---|---|---|\n");
        }
        let examples: Vec<_> = examples.iter().map(|(code, printed)| format!("`{code}` → `{printed}`")).collect();
        page += &format!("| `{signature}` | {description} | {} |\n", examples.join("<br>"));
    }
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("docs/functions.md");
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(&path, &page).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), page);
}
