//! Any text must be analysed for an editor, and all that is found must lie in it.

#![no_main]

use libfuzzer_sys::fuzz_target;
use marlin_compiler::analysis::Analysis;
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::{Loader, fault};
use marlin_grammar::typing;

struct NoFiles;

impl Loader for NoFiles {
    fn load(&self, _: &str, _: &str) -> Result<(String, String), Fault> {
        Err(fault!("there are no files"))
    }
}

fn examine(text: &str) {
    assert!(marlin_grammar::parse(&marlin_grammar::mend(text).text, 0).is_ok());
    let analysis = Analysis::of("script", text, &NoFiles, marlin_runtime::primitives::named, &|_, _| None);
    for (name, definition) in analysis.mentions.iter().filter(|mention| mention.0.span.file == 0) {
        assert_eq!(analysis.sources.text(name.span), &*name.text);
        analysis.entry(&name.text, *definition);
    }
    let before = &text[..text.floor_char_boundary(text.len() / 2)];
    analysis.expression_at(before.len());
    if typing::ends_in_code(before) {
        typing::open_call(before).and_then(|call| analysis.callee_at(&before[call.name], before.len()));
    }
}

fuzz_target!(|text: &str| {
    let thread = std::thread::Builder::new().stack_size(256 << 20);
    std::thread::scope(|scope| drop(thread.spawn_scoped(scope, || examine(text))));
});
