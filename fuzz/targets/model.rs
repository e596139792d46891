//! A GraphDef or a SavedModel, binary or text, that is imported gives a valid module, which is then compiled.
#![no_main]

use std::path::Path;

use bridge::input::{Form, load_bytes};
use bridge::{Driver, ModelOptions};
use bytes::Bytes;

/// The example's checkpoint is found beside this.
const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/classifier/saved_model.pb");

libfuzzer_sys::fuzz_target!(|contents: &[u8]| {
    let mut options = ModelOptions::default();
    options.import.form = [Form::Device, Form::Host, Form::Session][contents.len() % 3];
    let Ok(mut input) = load_bytes(Path::new(PATH), Bytes::copy_from_slice(contents), &options) else { return };
    input.program.enter(|program| tf_dialect::verify_after_passes(program.module)).unwrap();
    match options.import.form {
        Form::Device => _ = bridge::lower(&Driver::default(), input, None),
        _ => _ = bridge::compile(&Driver::default(), input, None),
    }
});
