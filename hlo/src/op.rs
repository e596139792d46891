//! The primitives, and the attributes that parameterise them. Their meaning is StableHLO's.

use crate::program::RegionId;
use crate::{Dim, Size};
use bytes::Bytes;

#[derive(Clone, Debug)]
pub(crate) enum Op {
    Parameter,
    /// A result, past the first, of the instruction that is its operand.
    ExtraResult,
    Constant(Bytes),
    Iota(usize),
    Unary(Unary),
    Binary(Binary),
    Compare(Direction, Order),
    Select,
    Convert,
    Bitcast,
    ReducePrecision {
        exponent_bits: i32,
        mantissa_bits: i32,
    },
    Broadcast(Vec<usize>),
    Reshape,
    Transpose(Vec<usize>),
    Reverse(Vec<usize>),
    Slice(Vec<Span<i64>>),
    Pad(Vec<Padding<i64>>),
    Concatenate(usize),
    DynamicSlice,
    DynamicUpdateSlice,
    Gather(Box<Gather>),
    Scatter(Box<Scatter>, RegionId),
    Dot(Box<Dot>),
    Convolution(Box<Convolution<i64>>),
    Cholesky,
    TriangularSolve(TriangularSolve),
    Fft(Fft, Vec<i64>),
    Reduce(Vec<usize>, RegionId),
    ReduceWindow(Vec<Window<i64>>, RegionId),
    SelectAndScatter(Vec<Window<i64>>, [RegionId; 2]),
    /// Always stable.
    Sort(usize, RegionId),
    While([RegionId; 2]),
    Case(Vec<RegionId>),
    OptimizationBarrier,
    Rng(Distribution),
    RngBitGenerator(RngAlgorithm),
    ReplicaId,
    PartitionId,
    AllReduce(Box<Groups>, RegionId),
    ReduceScatter(Box<Groups>, usize, RegionId),
    AllGather(Box<Groups>, usize),
    /// Splits and concatenates along one axis, which is all that HLO can do.
    AllToAll(Box<Groups>, usize),
    CollectivePermute(Vec<[i64; 2]>),
    /// With no operands, a fresh token.
    AfterAll,
    Send(Channel),
    Recv(Channel),
    Infeed,
    Outfeed,
    CustomCall(Box<CustomCall>),
    Dynamic(Box<Dynamic>),
}

/// What only a program with symbols has. Sizes are operands, in the order that StableHLO has them.
#[derive(Clone, Debug)]
pub(crate) enum Dynamic {
    SizeOf(usize),
    Iota(usize),
    Broadcast(Vec<usize>),
    Reshape,
    Slice,
    Pad,
    Gather(Indexing),
    /// Takes a condition, and the sizes that the message shows.
    Assertion(String),
}

impl Op {
    pub fn regions(&self) -> &[RegionId] {
        match self {
            Self::Scatter(_, region)
            | Self::Reduce(_, region)
            | Self::ReduceWindow(_, region)
            | Self::Sort(_, region)
            | Self::AllReduce(_, region)
            | Self::ReduceScatter(_, _, region) => std::slice::from_ref(region),
            Self::SelectAndScatter(_, regions) | Self::While(regions) => regions,
            Self::Case(regions) => regions,
            _ => &[],
        }
    }

    /// Whether the instruction must stay even if nothing reads its results.
    pub fn has_effect(&self) -> bool {
        match self {
            Self::Send(_) | Self::Recv(_) | Self::Infeed | Self::Outfeed => true,
            Self::CustomCall(call) => call.has_side_effect,
            Self::Dynamic(op) => matches!(**op, Dynamic::Assertion(_)),
            _ => false,
        }
    }
}

/// Declares an enum whose variants have a name in StableHLO, a name in HLO and, if it is an attribute, a number in VHLO.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $stablehlo:literal $hlo:literal $vhlo:literal,)* }) => {
        named!($(#[$doc])* $name { $($variant $stablehlo $hlo,)* });

        impl $name {
            pub(crate) fn vhlo(self) -> usize {
                match self { $(Self::$variant => $vhlo,)* }
            }

            /// The variant that a serialized attribute holds.
            pub fn from_vhlo(attribute: crate::vhlo::Attribute) -> Option<Self> {
                match attribute.variant()? { $($vhlo => Some(Self::$variant),)* _ => None }
            }
        }
    };
    ($(#[$doc:meta])* $name:ident { $($variant:ident $stablehlo:literal $hlo:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $(#[doc = concat!("StableHLO's `", $stablehlo, "`.")] $variant,)* }

        impl $name {
            pub(crate) fn stablehlo(self) -> &'static str {
                match self { $(Self::$variant => $stablehlo,)* }
            }

            /// The variant that StableHLO's text calls so.
            pub fn from_stablehlo(name: &str) -> Option<Self> {
                match name { $($stablehlo => Some(Self::$variant),)* _ => None }
            }

            pub(crate) fn hlo(self) -> &'static str {
                match self { $(Self::$variant => $hlo,)* }
            }
        }
    };
}

named!(
    /// An elementwise instruction of one operand.
    Unary {
        Abs "abs" "abs",
        Ceil "ceil" "ceil",
        Cos "cosine" "cosine",
        CountLeadingZeros "count_leading_zeros" "count-leading-zeros",
        Exp "exponential" "exponential",
        Expm1 "exponential_minus_one" "exponential-minus-one",
        Floor "floor" "floor",
        Imag "imag" "imag",
        IsFinite "is_finite" "is-finite",
        Log "log" "log",
        Log1p "log_plus_one" "log-plus-one",
        Logistic "logistic" "logistic",
        Neg "negate" "negate",
        Not "not" "not",
        PopulationCount "popcnt" "popcnt",
        Real "real" "real",
        RoundAway "round_nearest_afz" "round-nearest-afz",
        RoundEven "round_nearest_even" "round-nearest-even",
        Rsqrt "rsqrt" "rsqrt",
        Sign "sign" "sign",
        Sin "sine" "sine",
        Sqrt "sqrt" "sqrt",
        Tan "tan" "tan",
        Tanh "tanh" "tanh",
    }
);

named!(
    /// An elementwise instruction of two operands.
    Binary {
        Add "add" "add",
        And "and" "and",
        Atan2 "atan2" "atan2",
        Complex "complex" "complex",
        Div "divide" "divide",
        Max "maximum" "maximum",
        Min "minimum" "minimum",
        Mul "multiply" "multiply",
        Or "or" "or",
        Pow "power" "power",
        Rem "remainder" "remainder",
        ShiftLeft "shift_left" "shift-left",
        ShiftRightArithmetic "shift_right_arithmetic" "shift-right-arithmetic",
        ShiftRightLogical "shift_right_logical" "shift-right-logical",
        Sub "subtract" "subtract",
        Xor "xor" "xor",
    }
);

named!(
    /// What a comparison asks of its left operand.
    Direction { Eq "EQ" "EQ" 0, Ne "NE" "NE" 1, Lt "LT" "LT" 5, Le "LE" "LE" 4, Gt "GT" "GT" 3, Ge "GE" "GE" 2, }
);

named!(
    /// Which way a Fourier transform goes, and whether its signal is real.
    Fft { Forward "FFT" "FFT" 0, Inverse "IFFT" "IFFT" 1, Real "RFFT" "RFFT" 2, InverseReal "IRFFT" "IRFFT" 3, }
);

named!(
    /// What XLA's own stateful generator draws from.
    Distribution { Uniform "UNIFORM" "RNG_UNIFORM" 1, Normal "NORMAL" "RNG_NORMAL" 2, }
);

named!(
    /// How random bits follow from a state. The default is the backend's choice.
    RngAlgorithm {
        Default "DEFAULT" "RNG_DEFAULT" 0,
        ThreeFry "THREE_FRY" "RNG_THREE_FRY" 1,
        Philox "PHILOX" "RNG_PHILOX" 2,
    }
);

named!(
    /// How exactly floats are multiplied, from the fastest way to the most exact.
    Precision { Default "DEFAULT" "DEFAULT" 0, High "HIGH" "HIGH" 1, Highest "HIGHEST" "HIGHEST" 2, }
);

/// How floats compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// NaN is unordered and the zeros are equal.
    Partial,
    /// -NaN < -inf < -0 < +0 < +inf < +NaN.
    Total,
}

/// What a slice keeps of one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<D = Dim> {
    /// The first index taken.
    pub start: D,
    /// The index before which the slice ends.
    pub limit: D,
    /// The step between the indices taken; at least 1.
    pub stride: i64,
}

impl Span {
    /// Every index from `start` up to, but without, `limit`.
    pub fn new(start: impl Size, limit: impl Size) -> Self {
        Self { start: start.dim(), limit: limit.dim(), stride: 1 }
    }

    pub(crate) fn as_static(&self) -> Option<Span<i64>> {
        Some(Span { start: self.start.number()?, limit: self.limit.number()?, stride: self.stride })
    }
}

impl<S: Size> From<std::ops::Range<S>> for Span {
    fn from(range: std::ops::Range<S>) -> Self {
        Self::new(range.start, range.end)
    }
}

/// What a pad adds to one axis. Negative edges remove elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Padding<D = Dim> {
    /// How many elements go before the first.
    pub low: D,
    /// How many go after the last.
    pub high: D,
    /// How many go between each two.
    pub interior: i64,
}

impl Padding {
    /// Padding at the two ends only.
    pub fn edges(low: impl Size, high: impl Size) -> Self {
        Self { low: low.dim(), high: high.dim(), interior: 0 }
    }

    pub(crate) fn as_static(&self) -> Option<Padding<i64>> {
        Some(Padding { low: self.low.number()?, high: self.high.number()?, interior: self.interior })
    }
}

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window<D = Dim> {
    /// How many elements the window covers, before dilation.
    pub size: D,
    /// The step from one place of the window to the next.
    pub stride: i64,
    /// The padding before the input.
    pub low: D,
    /// The padding after it.
    pub high: D,
    /// Spreads the input out.
    pub base_dilation: i64,
    /// Spreads the window out.
    pub dilation: i64,
}

impl Window {
    /// Passes an axis through.
    pub const UNIT: Self =
        Self { size: Dim::ONE, stride: 1, low: Dim::ZERO, high: Dim::ZERO, base_dilation: 1, dilation: 1 };

    /// A window for each axis, from lists as StableHLO's attributes have them.
    pub fn from_lists(
        sizes: Vec<Dim>,
        [strides, base_dilations, dilations]: [Vec<i64>; 3],
        padding: impl IntoIterator<Item = (Dim, Dim)>,
    ) -> Vec<Self> {
        let mut axes = vec![];
        for (size, stride, base_dilation, dilation, (low, high)) in
            itertools::izip!(sizes, strides, base_dilations, dilations, padding)
        {
            axes.push(Self { size, stride, low, high, base_dilation, dilation });
        }
        axes
    }
}

/// Which axes of two operands a generalized matrix product pairs.
#[derive(Clone, Debug)]
pub struct Dot {
    /// For each operand.
    pub batch: [Vec<usize>; 2],
    /// For each operand, the axes that are summed over.
    pub contracting: [Vec<usize>; 2],
    /// For each operand, how exactly it is multiplied.
    pub precision: [Precision; 2],
}

/// The roles of a convolution operand's axes. For the kernel, `batch` is the output feature.
#[derive(Clone, Debug)]
pub struct ConvAxes {
    /// The axis of independent examples.
    pub batch: usize,
    /// The axis of the channels; for the kernel, of those that it takes.
    pub feature: usize,
    /// The axes that the window slides along, in the order of [`Convolution::window`].
    pub spatial: Vec<usize>,
}

/// All that a convolution needs besides its two operands.
#[derive(Clone, Debug)]
pub struct Convolution<D = Dim> {
    /// The layout of the first operand.
    pub input: ConvAxes,
    /// The layout of the second.
    pub kernel: ConvAxes,
    /// The layout of the result.
    pub output: ConvAxes,
    /// One per spatial axis. The builder takes the sizes from the kernel.
    pub window: Vec<Window<D>>,
    /// Into how many independent groups the input's features are split.
    pub feature_groups: i64,
    /// The same for its batch, as the gradient of a grouped filter needs.
    pub batch_groups: i64,
    /// For each operand, how exactly it is multiplied.
    pub precision: [Precision; 2],
}

/// How a gather or a scatter relates its operand, its indices and its windows (the result or the updates).
#[derive(Clone, Debug, Default)]
pub struct Indexing {
    /// The axes of the windows tensor that run within a window.
    pub window_axes: Vec<usize>,
    /// The operand's axes along which a window has one element and no axis.
    pub collapsed_axes: Vec<usize>,
    /// The operand's axis for each component of an index.
    pub indexed_axes: Vec<usize>,
    /// Axes of the operand and of the indices that run together.
    pub operand_batch_axes: Vec<usize>,
    /// For each of `operand_batch_axes`, the axis of the indices that runs with it.
    pub indices_batch_axes: Vec<usize>,
    /// The axis of the indices that holds the components; their rank if there is one component and no such axis.
    pub index_axis: usize,
    /// A promise that the indices are in order.
    pub sorted: bool,
}

impl Indexing {
    /// StableHLO's names for a gather's window, collapsed, operand batch, indices batch and indexed axes.
    pub const GATHER_NAMES: [&str; 5] = [
        "offset_dims",
        "collapsed_slice_dims",
        "operand_batching_dims",
        "start_indices_batching_dims",
        "start_index_map",
    ];
    /// The same for a scatter.
    pub const SCATTER_NAMES: [&str; 5] = [
        "update_window_dims",
        "inserted_window_dims",
        "input_batching_dims",
        "scatter_indices_batching_dims",
        "scatter_dims_to_operand_dims",
    ];
}

#[derive(Clone, Debug)]
pub(crate) struct Gather {
    pub indexing: Indexing,
    pub sizes: Vec<i64>,
}

pub(crate) type Scatter = Indexing;

/// Solves `op(a) x = b`.
#[derive(Clone, Copy, Debug)]
pub struct TriangularSolve {
    /// Whether the lower triangle of `a` is read, or the upper.
    pub lower: bool,
    /// Whether the diagonal is taken to be ones, and not read.
    pub unit_diagonal: bool,
    /// Whether `op` is the conjugate transpose, or does nothing.
    pub adjoint: bool,
}

/// Who takes part in a collective.
#[derive(Clone, Debug, Default)]
pub struct Groups {
    /// Groups of equal size; none means one group of all replicas.
    pub replicas: Vec<Vec<i64>>,
    /// Present when the collective also spans partitions.
    pub channel: Option<i64>,
}

/// What pairs a send with its receive.
#[derive(Clone, Copy, Debug)]
pub struct Channel {
    /// The number that both ends state.
    pub handle: i64,
    /// Whether the other end is the host, or a device.
    pub is_host_transfer: bool,
}

/// A function of the backend, and how to call it.
#[derive(Clone, Debug, Default)]
pub struct CustomCall {
    /// The name under which the backend has registered it.
    pub target: String,
    /// Passed to the target as it is.
    pub backend_config: Vec<u8>,
    /// Whether the call must stay even if nothing reads its results.
    pub has_side_effect: bool,
    /// Whether the target takes XLA's status argument last.
    pub returns_status: bool,
    /// Whether the target needs its operands and results in row-major order. If not, XLA may choose any layout.
    pub is_row_major: bool,
}
