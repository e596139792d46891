//! The flags that turn on optional rewrites of the host program.

use bridge::Optimizations;

#[derive(clap::Args)]
pub struct OptimizationFlags {
    /// Fold blocks of pixels into channels on the host, for a TPU cluster's first strided convolution
    #[arg(long, help_heading = "Optimizations")]
    space_to_depth: bool,
    /// Copy the values of host iterators to the TPU in the layout that its compiler chooses
    #[arg(long, help_heading = "Optimizations")]
    dynamic_layout: bool,
    /// Let the iterations of a host loop overlap where they use different resources
    #[arg(long, help_heading = "Optimizations")]
    loop_chains: bool,
}

impl OptimizationFlags {
    /// The rewrites that the flags ask for.
    pub fn chosen(&self) -> Optimizations {
        let &OptimizationFlags { space_to_depth, dynamic_layout, loop_chains } = self;
        Optimizations { space_to_depth, dynamic_layout, loop_chains }
    }
}
