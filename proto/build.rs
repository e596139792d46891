//! Compiles `protos/` to Rust with protox, so that building needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

const FILES: [&str; 7] = ["tensor", "graph", "checkpoint", "saved_model", "xla_data", "hlo", "tpu"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=protos");
    let mut descriptors = protox::compile(FILES.map(|name| format!("{name}.proto")), ["protos"])?;
    for file in descriptors.file.iter_mut().filter(|file| file.package() == "google.protobuf") {
        file.source_code_info = None;
    }
    prost_build::Config::new()
        .btree_map(["."])
        // Weights are sliced out of the input and shared, never copied.
        .bytes([".tensorflow.TensorProto.tensor_content", ".xla.LiteralProto"])
        // A node's map of attributes has room for eleven values, so each must be small.
        .boxed(".tensorflow.AttrValue.value.tensor")
        .boxed(".tensorflow.AttrValue.value.list")
        .compile_well_known_types()
        .enable_type_names()
        .include_file("messages.rs")
        .compile_fds(descriptors.clone())?;

    for file in &mut descriptors.file {
        file.source_code_info = None;
    }
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.pb"), descriptors.encode_to_vec())?;
    Ok(())
}
