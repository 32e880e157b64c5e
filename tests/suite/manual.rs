//! The manual's examples run, and its list of functions is the standard library's.

use std::path::PathBuf;

use crate::output;

fn path(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(name)
}

#[test]
fn the_examples_in_the_manual_learn() {
    for page in ["README.md", "docs/language.md"] {
        let text = std::fs::read_to_string(path(page)).unwrap();
        let example = text.split("```marlin").nth(1).unwrap().split("```").next().unwrap();
        assert!(output(example).strip_prefix("accuracy ").unwrap().parse::<f64>().unwrap() > 0.95, "{page}");
    }
}

/// A table row for each documented `def`, under the comment that heads its group.
fn tables(module: &str, first_heading: &str) -> String {
    let source = std::fs::read_to_string(path(module)).unwrap().replace(",\n  ", ", ");
    let (mut page, mut heading) = (String::new(), Some(first_heading));
    let lines: Vec<&str> = source.lines().collect();
    for around in lines.windows(3) {
        if let (["", _, ""], Some(title)) = (around, around[1].strip_prefix("// ")) {
            heading = Some(title);
        }
        if let (Some(doc), Some(def)) = (around[1].strip_prefix("/// "), around[2].strip_prefix("def ")) {
            page.extend(heading.take().map(|title| format!("\n## {title}\n\n| Function | Gives |\n|---|---|\n")));
            page += &format!("| `{})` | {doc} |\n", def.split(')').next().unwrap().replace(" = _unset", "?"));
        }
    }
    page
}

#[test]
fn the_list_of_functions_is_up_to_date() {
    let introduction = "# Functions\n\nGenerated from the comments in `stdlib/`. A `?` marks an argument that may be left out. \
        `print(a, b, ...)` writes its\narguments with spaces between them; a matrix larger than 20×10 shows its shape and corners.\n";
    let page = [
        introduction,
        &tables("stdlib/prelude.marlin", ""),
        &tables("stdlib/nn.marlin", "After `import nn`"),
        &tables("stdlib/graph.marlin", "After `import graph`"),
    ]
    .concat();
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(path("docs/functions.md"), &page).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path("docs/functions.md")).unwrap(), page);
}
