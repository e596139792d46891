//! Rewrites the front end's two marks for compilation as the pair of attributes that later passes read.
//! ```text
//! {_tpu_replicate = "c"}                      =>  {_replication_info = "c", _xla_compile_device_type = "TPU"}
//! {_XlaMustCompile = true, device = "/CPU:0"} =>  {_xla_compile_device_type = "CPU", device = "/CPU:0"}
//! ```

use tf_dialect::prelude::*;
use tf_transforms::edit::edit_attrs;
use tpu_metadata::DeviceName;

pub const PASS: Pass = Pass::per_function(
    "tf-canonicalize-compile-and-replicate-attributes",
    "Rewrites _tpu_replicate and _XlaMustCompile as _replication_info and _xla_compile_device_type",
    run,
);

fn run(func: Func) -> Result<()> {
    edit_attrs(func.find_with_attr(names::TPU_REPLICATE), |attrs| {
        let cluster = attrs.get(names::TPU_REPLICATE).expect("it was found by that");
        attrs
            .without(names::TPU_REPLICATE)
            .with(names::REPLICATION_INFO, cluster)
            .with(names::COMPILE_DEVICE_TYPE, "TPU")
    });
    for op in func.find_with_attr(names::MUST_COMPILE) {
        if op.remove_attr(names::MUST_COMPILE).and_then(Attr::as_bool) == Some(true)
            && !op.has_attr(names::COMPILE_DEVICE_TYPE)
        {
            op.set_attr(names::COMPILE_DEVICE_TYPE, device_type(op)?);
        }
    }
    Ok(())
}

/// Empty if the op is not placed yet.
fn device_type(op: Op) -> Result<String> {
    let Some(device) = op.device() else { return Ok(String::new()) };
    let Some(name) = DeviceName::parse(device) else {
        bail!(op, "is placed on '{device}', which is not a device"; "write it like /device:CPU:0")
    };
    Ok(name.kind.unwrap_or_default().to_owned())
}
