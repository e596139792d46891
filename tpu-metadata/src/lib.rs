//! Which devices a TPU cluster runs on, and what its compiler is told.
//!
//! [`Devices`] are the devices of a system. [`Placement`] puts each logical core of each replica on one of them,
//! through the system's topology. [`TpuCluster`] reads both from an outlined cluster, with its shardings, and gives
//! its `TPUCompileMetadataProto`.

pub mod aliases;
mod cluster;
mod compile_metadata;
mod device_name;
mod devices;
mod placement;
mod topology;

pub use cluster::{
    check_compile_attrs, has_model_parallelism, host_device, host_devices, num_cores, num_replicas, placement_of,
};
pub use compile_metadata::TpuCluster;
pub use device_name::DeviceName;
pub use devices::Devices;
pub use placement::{Core, Placement};
