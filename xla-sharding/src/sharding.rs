//! The sharding type, and what it means for an array of a given shape.

use std::fmt;

use crate::{DeviceOrder, Subgroup, Tiling};

/// How a value is spread over the cores of a program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Sharding {
    /// Every core holds all of it.
    #[default]
    Replicated,
    /// Only this core holds it.
    Maximal(i64),
    /// It is cut into tiles.
    Tiled(Tiling),
    /// Each core holds its own value, and the program is written per core.
    Manual,
    /// Each core holds one term of a sum.
    Unreduced,
    /// The partitioner chooses.
    Unknown,
    /// One sharding for each leaf of a tuple.
    Tuple(Vec<Sharding>),
}

/// A box within an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tile {
    /// The index of its first element, along each axis.
    pub offset: Vec<i64>,
    /// How far it reaches along each axis.
    pub size: Vec<i64>,
}

/// Why something is not a sharding, or does not fit where it is used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub(crate) String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl Sharding {
    /// Lays `devices` out on `grid`: one count of tiles for each axis of the array, then one size for each subgroup.
    ///
    /// As in XLA, a grid that does not cut anything becomes the simpler sharding that it equals.
    pub fn tiled(grid: Vec<i64>, devices: DeviceOrder, subgroups: Vec<Subgroup>) -> Result<Self, Error> {
        let tiling = Tiling::new(grid, devices, subgroups)?;
        Ok(match (tiling.num_tiles(), tiling.subgroups()) {
            (1, []) => Self::Maximal(tiling.devices()[0]),
            (1, [Subgroup::Replicated]) => Self::Replicated,
            (1, [Subgroup::Manual]) => Self::Manual,
            _ => Self::Tiled(tiling),
        })
    }

    /// `None` unless the value is cut into tiles.
    pub fn as_tiling(&self) -> Option<&Tiling> {
        match self {
            Self::Tiled(tiling) => Some(tiling),
            _ => None,
        }
    }

    /// Whether both give each core the same part, however they write their device orders.
    pub fn is_equivalent(&self, other: &Sharding) -> bool {
        match (self, other) {
            (Self::Tiled(a), Self::Tiled(b)) => {
                (a.grid(), a.subgroups(), a.devices()) == (b.grid(), b.subgroups(), b.devices())
            }
            (Self::Tuple(a), Self::Tuple(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_equivalent(b)),
            _ => self == other,
        }
    }

    /// Checks that this can shard an array of `rank`, if that is known, in a program of `num_cores`.
    pub fn check(&self, rank: Option<usize>, num_cores: usize) -> Result<(), Error> {
        let check_core = |core: i64| match usize::try_from(core) {
            Ok(core) if core < num_cores => Ok(()),
            _ => Err(Error(format!("sharding {self} uses core {core}, but the program has {num_cores} core(s)"))),
        };
        match self {
            Self::Maximal(core) => check_core(*core),
            Self::Tuple(leaves) => leaves.iter().try_for_each(|leaf| leaf.check(None, num_cores)),
            Self::Tiled(tiling) => {
                let axes = tiling.splits().len();
                if let Some(rank) = rank.filter(|&rank| rank != axes) {
                    return Err(Error(format!("sharding {self} is for rank {axes}, but the value has rank {rank}")));
                }
                let devices = tiling.devices();
                if devices.len() != num_cores {
                    let used = devices.len();
                    return Err(Error(format!("sharding {self} uses {used} cores, but the program has {num_cores}")));
                }
                devices.iter().copied().try_for_each(check_core)
            }
            Self::Replicated | Self::Manual | Self::Unreduced | Self::Unknown => Ok(()),
        }
    }

    /// The shape of the buffer on each core that holds part of an array of `shape`. Uneven tiles are padded to it.
    pub fn tile_shape(&self, shape: &[i64]) -> Vec<i64> {
        self.as_tiling().map_or_else(|| shape.to_vec(), |tiling| tiling.tile_shape(shape))
    }

    /// The part of an array of `shape` that `core` holds, without padding. A tuple has none.
    pub fn tile(&self, shape: &[i64], core: i64) -> Option<Tile> {
        match self {
            Self::Tuple(_) => None,
            Self::Maximal(owner) if *owner != core => None,
            Self::Tiled(tiling) => tiling.tile(shape, core),
            _ => Some(Tile { offset: vec![0; shape.len()], size: shape.to_vec() }),
        }
    }
}
