//! XLA shardings: how a value is spread over the cores of a program.
//!
//! A [`Sharding`] converts to and from XLA's text form ([`FromStr`](std::str::FromStr), [`Display`](std::fmt::Display))
//! and its `OpSharding` proto, and says which [`Tile`] of an array each core holds. Every value is valid by
//! construction. The default feature `inference` adds the pass that finds the shardings of a TensorFlow cluster.
//!
//! ```
//! use xla_sharding::Sharding;
//!
//! let sharding: Sharding = "{devices=[2,1,2]<=[4] last_tile_dim_replicate}".parse()?;
//! let tile = sharding.tile(&[5, 8], 2).expect("core 2 holds a tile");
//! assert_eq!((tile.offset, tile.size), (vec![3, 0], vec![2, 8]));
//! assert_eq!(Sharding::from_proto(&sharding.to_proto())?, sharding);
//! # Ok::<(), xla_sharding::Error>(())
//! ```

#[cfg(feature = "inference")]
pub mod inference;
mod op_sharding;
mod sharding;
mod text;
mod tiling;

pub use op_sharding::decode_proto;
pub use sharding::{Error, Sharding, Tile};
pub use tiling::{DeviceOrder, MAX_DEVICES, Subgroup, Tiling};
