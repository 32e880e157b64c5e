//! Any text must be checked and explained, or give a diagnostic that can be shown.

#![no_main]

use libfuzzer_sys::fuzz_target;
use marlin::{ErrorKind, ExplainFormat, Script};

fuzz_target!(|bytes: &[u8]| {
    // `explain` would open whatever files the text happens to name.
    let may_read = ["read", "levels", "names"].iter().any(|word| String::from_utf8_lossy(bytes).contains(word));
    let examine =
        |script: Script| if may_read { script.check() } else { script.explain(ExplainFormat::Text).map(drop) };
    if let Err(error) = Script::from_reader(bytes).and_then(examine) {
        let report = error.to_string();
        assert_ne!(error.kind(), ErrorKind::Internal, "{report}");
    }
});
