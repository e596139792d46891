//! A lookup in plain TensorFlow ops.
//!
//! The keys are stored in the order of their buckets, of which there are at least as many as keys. A lookup hashes its
//! key, reads where that bucket starts, and compares the key with as many from there on as the fullest bucket holds. So
//! it has no loop, and touches three places in memory whatever the table's size is.

use itertools::Itertools;
use tf_dialect::prelude::*;

use super::contents::Contents;

/// Odd numbers whose bits have no pattern. The first is 2^64 over the golden ratio, which spreads a range of keys most evenly.
const MULTIPLIERS: [u64; 3] = [0x9E37_79B9_7F4A_7C15, 0xD6E8_FEB8_6659_FD93, 0xA076_1D64_78BD_642F];

/// A key's bucket is the leading bits of its product with the multiplier.
#[derive(Clone, Copy)]
struct Hash {
    multiplier: u64,
    bits: u32,
}

impl Hash {
    fn bucket(self, key: i64) -> usize {
        ((key as u64).wrapping_mul(self.multiplier) >> (u64::BITS - self.bits)) as usize
    }

    /// The number of keys in each bucket.
    fn loads(self, contents: &Contents) -> Vec<i64> {
        let mut loads = vec![0; 1 << self.bits];
        for &key in contents.rows.keys() {
            loads[self.bucket(key)] += 1;
        }
        loads
    }
}

pub struct HashedTable<'s> {
    hash: Hash,
    /// The number of keys in the fullest bucket.
    reach: i64,
    /// For each bucket, the position from which `reach` keys include all of its own.
    starts: Tensor<'s>,
    keys: Tensor<'s>,
    values: Tensor<'s>,
}

impl<'s> HashedTable<'s> {
    pub fn new(cx: Context<'s>, contents: &Contents) -> Self {
        let count = contents.rows.len() as i64;
        let bits = contents.rows.len().next_power_of_two().ilog2().max(1);
        let with_reach = |multiplier| {
            let hash = Hash { multiplier, bits };
            (hash, hash.loads(contents).into_iter().max().unwrap_or_default())
        };
        let (hash, reach) =
            MULTIPLIERS.map(with_reach).into_iter().min_by_key(|&(_, reach)| reach).expect("there are some");
        let (mut starts, mut total) = (Vec::new(), 0);
        for load in hash.loads(contents) {
            starts.push(total.min(count - reach));
            total += load;
        }
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        for (&key, row) in contents.rows.iter().sorted_by_cached_key(|&(&key, _)| hash.bucket(key)) {
            keys.push(key);
            values.extend_from_slice(row);
        }
        let shape = [&[count], contents.value_shape].concat();
        Self {
            hash,
            reach,
            starts: Tensor::from_ints(cx, DType::I32, &[starts.len() as i64], &starts),
            keys: Tensor::from_ints(cx, DType::I64, &[count], &keys),
            values: Tensor::new(cx, contents.value_type, &shape, values.into()).expect("each key has a whole row"),
        }
    }

    /// The value of each key, or else `default`, which is broadcast.
    pub fn find(&self, b: Builder<'s>, keys: Value<'s>, default: Value<'s>) -> Value<'s> {
        use DType::{Bool, I32, I64};
        let (cx, value_type) = (b.cx(), self.values.dtype());
        let apply =
            |kind, operands: &[Value<'s>], dtype: DType| b.simple(kind, operands.iter().copied(), dtype.unranked(cx));
        let last_axis = b.scalar(I32, -1);
        let take =
            |table: &Tensor<'s>, at| apply(Kind::GatherV2, &[b.constant(table), at, b.scalar(I32, 0)], table.dtype());
        let keys = b.cast(keys, I64.unranked(cx));
        if self.keys.is_empty() {
            let sizes = [apply(Kind::Shape, &[keys], I32), b.vector(I32, &self.values.shape()[1..]), b.scalar(I32, 0)];
            return apply(Kind::BroadcastTo, &[default, apply(Kind::ConcatV2, &sizes, I32)], value_type);
        }

        let Hash { multiplier, bits } = self.hash;
        let product = apply(Kind::Mul, &[keys, b.scalar(I64, multiplier as i64)], I64);
        let leading = apply(Kind::RightShift, &[product, b.scalar(I64, (u64::BITS - bits).into())], I64);
        let bucket = apply(Kind::BitwiseAnd, &[leading, b.scalar(I64, (1 << bits) - 1)], I64);

        let start = apply(Kind::ExpandDims, &[take(&self.starts, bucket), last_axis], I32);
        let candidates = apply(Kind::AddV2, &[start, b.vector(I32, &(0..self.reach).collect_vec())], I32);
        let wanted = apply(Kind::ExpandDims, &[keys, last_axis], I64);
        let matches = apply(Kind::Equal, &[take(&self.keys, candidates), wanted], Bool);
        let hits = apply(Kind::SelectV2, &[matches, candidates, b.scalar(I32, -1)], I32);
        let position = apply(Kind::Max, &[hits, last_axis], I32);

        let values = take(&self.values, apply(Kind::Maximum, &[position, b.scalar(I32, 0)], I32));
        let mut is_found = apply(Kind::GreaterEqual, &[position, b.scalar(I32, 0)], Bool);
        for _ in 1..self.values.shape().len() {
            is_found = apply(Kind::ExpandDims, &[is_found, last_axis], Bool);
        }
        apply(Kind::SelectV2, &[is_found, values, default], value_type)
    }
}
