//! Writes the marks of TPU clusters as TensorFlow's older graph passes read them.
//! ```text
//! {_replication_info = "c", _xla_compile_device_type = "TPU"}   =>   {_tpu_replicate = "c"}
//! ```

use tf_dialect::prelude::*;

pub const PASS: Pass = Pass::per_function(
    "tf-convert-to-legacy-compile-and-replicate-attributes",
    "Replaces the compilation and replication marks with _tpu_replicate",
    run,
);

fn run(func: Func) -> Result<()> {
    func.try_walk(|op| {
        tpu_metadata::check_compile_attrs(op)?;
        if let Some(cluster) = op.remove_attr(names::REPLICATION_INFO) {
            op.set_attr(names::TPU_REPLICATE, cluster);
            op.remove_attr(names::COMPILE_DEVICE_TYPE);
        }
        Ok(())
    })
}
