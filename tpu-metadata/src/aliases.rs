//! Virtual devices: inside a `tf_device.replicate`, names that stand for another device in each replica.

/// The TPU of a logical core.
pub fn core(logical_core: usize) -> String {
    format!("TPU_REPLICATED_CORE_{logical_core}")
}

/// The CPU of the host of a logical core.
pub fn host(logical_core: usize) -> String {
    format!("TPU_REPLICATED_HOST_{logical_core}")
}
