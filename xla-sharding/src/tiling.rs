//! A grid of devices, and the arithmetic of its tiles.

use std::borrow::Cow;

use itertools::Itertools;

use crate::{Error, Tile};

/// The most devices that a sharding may name.
pub const MAX_DEVICES: i64 = 1 << 20;

/// What the devices along a trailing axis of the grid, which cuts nothing, have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subgroup {
    /// Each holds a copy of the tile.
    Replicated,
    /// Each holds data of its own, which the program partitions by hand.
    Manual,
    /// Each holds a term of a sum that is yet to be taken.
    Unreduced,
}

/// The devices of a grid in row-major order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DeviceOrder {
    /// Every device, one by one.
    Explicit(Vec<i64>),
    /// `0, 1, 2…` reshaped to `dims`, transposed by `permutation` and flattened.
    Iota {
        /// The shape before the transposition.
        dims: Vec<i64>,
        /// For each axis of the result, the axis of `dims` that it is.
        permutation: Vec<usize>,
    },
}

/// An array cut into equal tiles, each held by one device or one group of devices.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    grid: Vec<i64>,
    order: DeviceOrder,
    subgroups: Vec<Subgroup>,
}

impl Tiling {
    pub(crate) fn new(mut grid: Vec<i64>, order: DeviceOrder, mut subgroups: Vec<Subgroup>) -> Result<Self, Error> {
        let places = count(&grid)?;
        if grid.is_empty() || subgroups.len() > grid.len() {
            return Err(Error(format!("the grid {grid:?} has too few axes")));
        }
        let (devices, order) = match order {
            DeviceOrder::Explicit(devices) => {
                if let Some(device) = devices.iter().find(|&&id| id < 0).or(devices.iter().duplicates().next()) {
                    return Err(Error(format!("device {device} is negative or listed twice")));
                }
                (devices.len() as i64, DeviceOrder::Explicit(devices))
            }
            DeviceOrder::Iota { dims, permutation } => {
                if !permutation.iter().copied().sorted().eq(0..dims.len()) {
                    return Err(Error(format!("{permutation:?} is not an order of the axes of {dims:?}")));
                }
                (count(&dims)?, shortest_iota(&dims, &permutation))
            }
        };
        if devices != places {
            return Err(Error(format!("the grid {grid:?} needs {places} devices, but {devices} are given")));
        }
        let rank = grid.len() - subgroups.len();
        for axis in (rank..grid.len()).rev() {
            if grid[axis] == 1 && grid.len() > 1 {
                grid.remove(axis);
                subgroups.remove(axis - rank);
            }
        }
        Ok(Self { grid, order, subgroups })
    }

    /// [`splits`](Self::splits), then the size of each subgroup.
    pub fn grid(&self) -> &[i64] {
        &self.grid
    }

    /// Into how many tiles each axis of the array is cut.
    pub fn splits(&self) -> &[i64] {
        &self.grid[..self.grid.len() - self.subgroups.len()]
    }

    /// What each axis of the grid beyond the value's own means.
    pub fn subgroups(&self) -> &[Subgroup] {
        &self.subgroups
    }

    /// Which device sits at each place of the grid.
    pub fn order(&self) -> &DeviceOrder {
        &self.order
    }

    /// How many different pieces the value is cut into; copies do not count.
    pub fn num_tiles(&self) -> usize {
        self.splits().iter().product::<i64>() as usize
    }

    /// How many devices hold each tile.
    pub fn devices_per_tile(&self) -> usize {
        self.grid[self.splits().len()..].iter().product::<i64>() as usize
    }

    /// The devices, tile by tile in row-major order: each run of [`devices_per_tile`](Self::devices_per_tile) shares one.
    pub fn devices(&self) -> Cow<'_, [i64]> {
        match &self.order {
            DeviceOrder::Explicit(devices) => devices.into(),
            DeviceOrder::Iota { dims, permutation } => {
                let expand = |starts: Vec<i64>, &axis: &usize| {
                    let stride: i64 = dims[axis + 1..].iter().product();
                    starts.into_iter().flat_map(|start| (0..dims[axis]).map(move |i| start + i * stride)).collect()
                };
                permutation.iter().fold(vec![0], expand).into()
            }
        }
    }

    /// The shape of a whole tile of an array of `shape`. A negative size, which is unknown, stays as it is.
    pub fn tile_shape(&self, shape: &[i64]) -> Vec<i64> {
        let splits = self.splits().iter().chain(std::iter::repeat(&1));
        let cut = |(&size, &parts): (&i64, &i64)| if size <= 0 { size } else { (size - 1) / parts + 1 };
        shape.iter().zip(splits).map(cut).collect()
    }

    /// The part of an array of `shape` on `device`; `None` if the device holds nothing or the rank is another.
    pub fn tile(&self, shape: &[i64], device: i64) -> Option<Tile> {
        if shape.len() != self.splits().len() {
            return None;
        }
        let mut index = (self.devices().iter().position(|&id| id == device)? / self.devices_per_tile()) as i64;
        let mut tile = Tile { offset: vec![0; shape.len()], size: self.tile_shape(shape) };
        for (axis, &parts) in self.splits().iter().enumerate().rev() {
            tile.offset[axis] = (index % parts * tile.size[axis]).min(shape[axis]);
            tile.size[axis] = tile.size[axis].min(shape[axis] - tile.offset[axis]);
            index /= parts;
        }
        Some(tile)
    }
}

fn count(dims: &[i64]) -> Result<i64, Error> {
    dims.iter()
        .try_fold(1_i64, |product, &size| product.checked_mul(size).filter(|n| (1..=MAX_DEVICES).contains(n)))
        .ok_or_else(|| Error(format!("the sizes {dims:?} must be positive and make at most {MAX_DEVICES} devices")))
}

/// The same order without axes of size one, and with neighbours that the transposition keeps together merged.
fn shortest_iota(dims: &[i64], permutation: &[usize]) -> DeviceOrder {
    /// Axes that are neighbours both before and after the transposition.
    struct Run {
        first: usize,
        last: usize,
        size: i64,
    }
    let adjacent = |a: usize, b: usize| a < b && dims[a + 1..b].iter().all(|&size| size == 1);
    let mut runs: Vec<Run> = Vec::new();
    for &axis in permutation.iter().filter(|&&axis| dims[axis] > 1) {
        match runs.last_mut() {
            Some(run) if adjacent(run.last, axis) => {
                run.last = axis;
                run.size *= dims[axis];
            }
            _ => runs.push(Run { first: axis, last: axis, size: dims[axis] }),
        }
    }
    if runs.is_empty() {
        runs.push(Run { first: 0, last: 0, size: 1 });
    }
    DeviceOrder::Iota {
        dims: runs.iter().sorted_by_key(|run| run.first).map(|run| run.size).collect(),
        permutation: runs.iter().map(|run| runs.iter().filter(|other| other.first < run.first).count()).collect(),
    }
}
