//! Gives each cluster its own copy of the constants that it reads, which outlining would make run-time arguments.
//! ```text
//! %axis = tf.Const 0                 tf_device.cluster {
//! tf_device.cluster {          =>      %axis = tf.Const 0
//!   %sum = tf.Sum(%x, %axis)           %sum = tf.Sum(%x, %axis)
//! }                                  }
//! ```

use tf_dialect::prelude::*;

pub const PASS: Pass =
    Pass::per_function("tf-device-constant-sinking", "Copies the constants that a cluster reads into it", run);

fn run(func: Func) -> Result<()> {
    for cluster in func.ops_of(Kind::Cluster) {
        let mut copies = Mapping::default();
        for constant in cluster.captured_values().into_iter().filter_map(|value| value.def_of(Kind::Const)) {
            Builder::at_start(cluster.body()).copy_mapped(constant, &mut copies);
        }
        cluster.remap_operands(&copies);
        copies.keys().filter(|outer| outer.is_unused()).filter_map(|outer| outer.def()).for_each(Op::erase);
    }
    Ok(())
}
