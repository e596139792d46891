//! What is read can be printed, and what is printed can be read.
#![no_main]

use tf_dialect::{Locations, PrintOptions, Source};

libfuzzer_sys::fuzz_target!(|text: &[u8]| tf_dialect::new_session().enter(|cx| round_trip(cx, text)));

fn round_trip(cx: ir::Context, text: &[u8]) {
    let source = Source::new(text, "fuzz");
    _ = tf_dialect::read_flattened(cx, source, |_| true);
    let Ok(module) = tf_dialect::read(cx, source) else { return };
    let options = PrintOptions { generic: text.len().is_multiple_of(4), locations: Locations::Aliased };
    let printed = tf_dialect::print(module.op(), options);
    if let Err(error) = tf_dialect::read(cx, Source::new(&printed, "printed")) {
        // The module that is put around the ops adds a level.
        assert!(error.to_string().contains("deep"), "{error}\n{}", printed.escape_ascii());
    }
}
