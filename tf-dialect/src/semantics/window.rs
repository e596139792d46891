//! Data formats and padding of convolutions and pools.

use super::Result;
use ir::DYNAMIC;

/// Where the features of an activation are. The batch is always axis 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataFormat {
    /// `NHWC` and its like.
    ChannelsLast,
    /// `NCHW` and its like.
    ChannelsFirst,
}

impl DataFormat {
    /// Reads a `data_format` attribute of any rank. Vectorized formats are refused.
    pub fn parse(name: &str) -> Result<Self> {
        match name {
            "NHWC" | "NDHWC" | "NWC" | "CHANNELS_LAST" => Ok(Self::ChannelsLast),
            "NCHW" | "NCDHW" | "NCW" | "CHANNELS_FIRST" => Ok(Self::ChannelsFirst),
            _ => Err(format!("has the data format '{name}', which is not supported")),
        }
    }

    /// The axis of the channels, in a tensor of `rank` axes.
    pub fn feature_axis(self, rank: usize) -> usize {
        if self == Self::ChannelsFirst { 1 } else { rank.saturating_sub(1) }
    }

    /// All axes but those of the batch and of the channels.
    pub fn spatial_axes(self, rank: usize) -> std::ops::Range<usize> {
        if self == Self::ChannelsFirst { 2..rank } else { 1..rank.saturating_sub(1) }
    }
}

/// What is added around the input of a window.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Padding {
    /// Nothing: the window stays inside the input.
    Valid,
    /// Enough for `ceil(size / stride)` places, with an odd element at the end.
    Same,
    /// Before and after, for every axis of the input.
    Explicit(Vec<i64>),
}

impl Padding {
    /// From the attributes `padding` and `explicit_paddings`, for an input of the given rank.
    pub fn parse(name: &str, explicit: Vec<i64>, rank: usize) -> Result<Self> {
        match name {
            "VALID" => Ok(Self::Valid),
            "SAME" => Ok(Self::Same),
            "EXPLICIT" if explicit.len() == 2 * rank && explicit.iter().all(|&size| size >= 0) => {
                Ok(Self::Explicit(explicit))
            }
            "EXPLICIT" => {
                Err(format!("needs {} explicit paddings that are not negative, but has {explicit:?}", 2 * rank))
            }
            _ => Err(format!("has the padding '{name}', which is none of SAME, VALID and EXPLICIT")),
        }
    }

    /// How a window of `size` slides along `axis` of the input, whose size is `dim`.
    pub fn slide(&self, axis: usize, dim: i64, size: i64, stride: i64, dilation: i64) -> Result<Slide> {
        const LARGEST: i64 = i32::MAX as i64;
        if ![stride, dilation].iter().all(|step| (1..=LARGEST).contains(step)) || size > LARGEST {
            return Err(format!("has stride {stride} and dilation {dilation}, which must be positive 32-bit numbers"));
        }
        let span = (size - 1) * dilation + 1;
        let (low, high) = match self {
            Self::Explicit(sizes) => (sizes[2 * axis], sizes[2 * axis + 1]),
            Self::Same if dim != DYNAMIC => {
                let count = (dim + stride - 1) / stride;
                let total = ((count - 1) * stride + span - dim).max(0);
                return Ok(Slide { count, low: total / 2, high: total - total / 2 });
            }
            _ => (0, 0),
        };
        if dim == DYNAMIC || size == DYNAMIC {
            return Ok(Slide { count: DYNAMIC, low, high });
        }
        match [low, high, stride, -span].into_iter().fold(dim, i64::saturating_add) / stride {
            count if count >= 0 => Ok(Slide { count, low, high }),
            _ => Err(format!("has a window of size {span}, which does not fit a dimension of size {dim}")),
        }
    }
}

/// The places a window takes along one axis, and the padding around them. The padding of `SAME` is meaningful only
/// if both sizes are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slide {
    /// How many places the window takes, which is the size of the result.
    pub count: i64,
    /// The padding before the input.
    pub low: i64,
    /// The padding after it.
    pub high: i64,
}
