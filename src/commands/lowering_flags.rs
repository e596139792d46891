//! The flags that say how to lower a program.

use bridge::{Input, LoweringOptions, StablehloVersion};

#[derive(clap::Args)]
pub struct LoweringFlags {
    /// The least precision of matrix products and convolutions
    #[arg(long, value_enum, default_value = "default", help_heading = "Lowering")]
    precision: Precision,
    /// The part of a JAX export to take [default: tpu in a TPU cluster, else the only one or cpu]
    #[arg(long, value_parser = ["cpu", "cuda", "rocm", "tpu"], ignore_case = true, help_heading = "Lowering")]
    platform: Option<String>,
    /// The bound for a size that depends on data, where no shape gives one; adds the result `within_bounds`
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1 << 24), help_heading = "Lowering")]
    max_size: Option<u32>,
    /// Keep a NaN in maxima and minima even where XLA's CPU backend runs with its default flags
    #[arg(long, help_heading = "Lowering")]
    keep_nan: bool,
    /// The oldest version of StableHLO that must be able to read the program, from 1.0.0 to 1.17.0
    #[arg(long, value_name = "X.Y.Z", default_value_t, help_heading = "Lowering")]
    target_version: StablehloVersion,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Precision {
    /// The fastest: f32 is multiplied as bf16 on a TPU, and as TF32 on a GPU
    Default,
    /// Three passes of bf16 on a TPU
    High,
    /// Full f32, as in TensorFlow with TF32 turned off
    Highest,
}

impl LoweringFlags {
    /// The input, to be lowered as the flags say.
    pub fn applied_to(&self, input: Input) -> Input {
        Input { lowering: self.applied(input.lowering), ..input }
    }

    /// The options, with what the flags say.
    pub fn applied(&self, options: LoweringOptions) -> LoweringOptions {
        let precision = match self.precision {
            Precision::Default => bridge::Precision::Default,
            Precision::High => bridge::Precision::High,
            Precision::Highest => bridge::Precision::Highest,
        };
        let (platform, max_size, target_version) = (self.platform.clone(), self.max_size, self.target_version);
        LoweringOptions { precision, platform, max_size, target_version, guards_nan: self.keep_nan, ..options }
    }
}
