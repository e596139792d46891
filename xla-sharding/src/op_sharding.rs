//! The `OpSharding` proto, and the attributes that hold either it or the text form.

use proto::Message;
use proto::xla::{OpSharding, op_sharding::Type};

use crate::{DeviceOrder, Error, Sharding, Subgroup};

/// Reads a sharding attribute (a serialized proto or XLA's text) as a proto, unchecked and with its metadata.
pub fn decode_proto(attribute: &[u8]) -> Result<OpSharding, Error> {
    // As a tag, `{` would open a group, which the proto does not have.
    if attribute.trim_ascii_start().starts_with(b"{") {
        return Ok(String::from_utf8_lossy(attribute).parse::<Sharding>()?.to_proto());
    }
    OpSharding::decode(attribute).map_err(|_| {
        let shown = attribute.escape_ascii();
        Error(format!("\"{shown}\" is neither a serialized OpSharding nor XLA's text form, such as {{replicated}}"))
    })
}

impl Sharding {
    /// Reads a sharding attribute: a serialized proto or XLA's text. The empty string means replicated.
    pub fn decode(attribute: &[u8]) -> Result<Self, Error> {
        Self::from_proto(&decode_proto(attribute)?)
    }

    /// The serialized proto.
    pub fn encode(&self) -> Vec<u8> {
        self.to_proto().encode_to_vec()
    }

    /// Drops the proto's source metadata, and refuses shard groups and named shardings.
    pub fn from_proto(proto: &OpSharding) -> Result<Self, Error> {
        if proto.is_shard_group || proto.named_sharding.is_some() {
            return Err(Error("shard groups and named shardings are not supported; give tiles and devices".into()));
        }
        let kind = |number| Type::try_from(number).map_err(|_| Error(format!("{number} is not a type of sharding")));
        Ok(match kind(proto.r#type)? {
            Type::Replicated => Self::Replicated,
            Type::Manual => Self::Manual,
            Type::Unreduced => Self::Unreduced,
            Type::Unknown => Self::Unknown,
            Type::Tuple => Self::Tuple(proto.tuple_shardings.iter().map(Self::from_proto).collect::<Result<_, _>>()?),
            Type::Maximal => match proto.tile_assignment_devices[..] {
                [core] => Self::Maximal(core),
                _ => return Err(Error("a maximal sharding must name exactly one device".into())),
            },
            Type::Other => {
                let subgroup = |&number: &i32| match kind(number)? {
                    Type::Replicated => Ok(Subgroup::Replicated),
                    Type::Manual => Ok(Subgroup::Manual),
                    Type::Unreduced => Ok(Subgroup::Unreduced),
                    other => Err(Error(format!("a subgroup of devices cannot be {}", other.as_str_name()))),
                };
                let mut subgroups = proto.last_tile_dims.iter().map(subgroup).collect::<Result<Vec<_>, _>>()?;
                if proto.replicate_on_last_tile_dim && subgroups.is_empty() {
                    subgroups.push(Subgroup::Replicated);
                }
                let order = if proto.iota_reshape_dims.is_empty() {
                    DeviceOrder::Explicit(proto.tile_assignment_devices.clone())
                } else {
                    let permutation = proto.iota_transpose_perm.iter().map(|&axis| axis as usize).collect();
                    DeviceOrder::Iota { dims: proto.iota_reshape_dims.clone(), permutation }
                };
                Self::tiled(proto.tile_assignment_dimensions.clone(), order, subgroups)?
            }
        })
    }

    /// The form that compile metadata and HLO hold.
    pub fn to_proto(&self) -> OpSharding {
        let of_type = |kind: Type| OpSharding { r#type: kind.into(), ..OpSharding::default() };
        match self {
            Self::Replicated => of_type(Type::Replicated),
            Self::Manual => of_type(Type::Manual),
            Self::Unreduced => of_type(Type::Unreduced),
            Self::Unknown => of_type(Type::Unknown),
            Self::Tuple(leaves) => {
                OpSharding { tuple_shardings: leaves.iter().map(Self::to_proto).collect(), ..of_type(Type::Tuple) }
            }
            Self::Maximal(core) => OpSharding {
                tile_assignment_dimensions: vec![1],
                tile_assignment_devices: vec![*core],
                ..of_type(Type::Maximal)
            },
            Self::Tiled(tiling) => {
                let mut proto = OpSharding { tile_assignment_dimensions: tiling.grid().into(), ..of_type(Type::Other) };
                match tiling.order() {
                    DeviceOrder::Explicit(devices) => proto.tile_assignment_devices = devices.clone(),
                    DeviceOrder::Iota { dims, permutation } => {
                        proto.iota_reshape_dims = dims.clone();
                        proto.iota_transpose_perm = permutation.iter().map(|&axis| axis as i32).collect();
                    }
                }
                let kind = |subgroup: &Subgroup| match subgroup {
                    Subgroup::Replicated => Type::Replicated as i32,
                    Subgroup::Manual => Type::Manual as i32,
                    Subgroup::Unreduced => Type::Unreduced as i32,
                };
                match tiling.subgroups() {
                    [Subgroup::Replicated] => proto.replicate_on_last_tile_dim = true,
                    subgroups => proto.last_tile_dims = subgroups.iter().map(kind).collect(),
                }
                proto
            }
        }
    }
}
