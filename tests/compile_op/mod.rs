//! The compile op of a host program that `bridge compile` wrote.

use proto::Message;
use proto::tensorflow::GraphDef;
use proto::tensorflow::attr_value::Value;

use crate::desk::Desk;

/// The text of its device module, which must be the same in both forms of the host program.
pub fn device_module(desk: &Desk, folder: &str) -> Vec<u8> {
    let host = GraphDef::decode(&desk.succeed(&format!("cat {folder}/host.pb"))[..]).unwrap();
    let module = host.node.iter().find_map(|node| node.attr.get("mlir_module")?.value.clone());
    let Some(Value::S(module)) = module else { panic!("there is no module") };
    let mut quoted = Vec::from("mlir_module = ");
    ir::write_quoted(&mut quoted, &module);
    assert!(memchr::memmem::find(&desk.succeed(&format!("cat {folder}/host.mlir")), &quoted).is_some());
    module.to_vec()
}
