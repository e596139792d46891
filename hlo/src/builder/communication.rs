//! Instructions whose results come from outside the program: other devices, the host, random sources, custom calls.

use super::{Builder, Value, check_axes, check_scalar_for};
use crate::error::ensure;
use crate::{Binary, Channel, CustomCall, Dim, Distribution, Element, Groups, Op, Result, RngAlgorithm, Shape};
use itertools::Itertools;

impl Groups {
    fn check(&self) -> Result<()> {
        let ids = self.replicas.iter().flatten().copied().sorted();
        let valid = self.replicas.iter().map(Vec::len).all_equal() && ids.zip(0..).all(|(id, expected)| id == expected);
        ensure!(valid, "the groups {:?} must be of one size and name each replica from 0 up once", self.replicas);
        Ok(())
    }

    fn size(&self) -> Result<i64> {
        self.check()?;
        let size = self.replicas.first().map_or(0, Vec::len);
        ensure!(size > 0, "this collective needs explicit groups");
        Ok(size as i64)
    }
}

impl Value<'_> {
    /// Combines the values of each group's members, and gives every member the result.
    pub fn all_reduce(self, op: Binary, groups: Groups) -> Self {
        self.b.checked(|| {
            groups.check()?;
            self.static_dims()?;
            let op = Op::AllReduce(Box::new(groups), self.b.combiner(op, self.element()).id);
            self.b.push_interned(op, &[self], self.shape_id())
        })
    }

    fn share(self, axis: usize, groups: &Groups) -> Result<Dim> {
        self.static_dims()?;
        check_axes(&[axis], self.rank())?;
        let parts = groups.size()?;
        ensure!(self.dim(axis) % parts == 0, "axis {axis} of {} does not divide into {parts} parts", self.shape());
        Ok(self.dim(axis) / parts)
    }

    /// Like [`Value::all_reduce`], but each member keeps only its share of `axis`.
    pub fn reduce_scatter(self, op: Binary, axis: usize, groups: Groups) -> Self {
        self.b.checked(|| {
            let dims = self.dims_with(axis, self.share(axis, &groups)?);
            let op = Op::ReduceScatter(Box::new(groups), axis, self.b.combiner(op, self.element()).id);
            self.b.push(op, &[self], self.element(), &dims)
        })
    }

    /// Joins the values of each group's members along `axis`, for every member.
    pub fn all_gather(self, axis: usize, groups: Groups) -> Self {
        self.b.checked(|| {
            self.static_dims()?;
            let dims = self.dims_with(axis, self.dim(axis) * groups.size()?);
            self.b.push(Op::AllGather(Box::new(groups), axis), &[self], self.element(), &dims)
        })
    }

    /// Sends each member one share of the axis `split`, and joins what arrives along `concat`.
    pub fn all_to_all(self, split: usize, concat: usize, groups: Groups) -> Self {
        self.b.checked(|| {
            check_axes(&[concat], self.rank())?;
            let mut dims = self.dims_with(split, self.share(split, &groups)?);
            let (parts, mut blocks) = (groups.size()?, dims.clone());
            blocks.insert(split, parts.into());
            dims[concat] *= parts;
            let exchanged = self.b.push_interned(Op::AllToAll(Box::new(groups), split), &[self], self.shape_id())?;
            Ok(if split == concat {
                exchanged
            } else {
                exchanged.reshape(&blocks).move_axis(split, concat).reshape(&dims)
            })
        })
    }

    /// Each pair is a source and a target replica. A replica that is no target gets zeros.
    pub fn collective_permute(self, pairs: &[[i64; 2]]) -> Self {
        self.b.checked(|| {
            self.static_dims()?;
            let distinct = |side: usize| {
                pairs.iter().all(|pair| pair[side] >= 0) && pairs.iter().map(|pair| pair[side]).all_unique()
            };
            ensure!(distinct(0) && distinct(1), "the pairs {pairs:?} must have distinct sources and distinct targets");
            self.b.push_interned(Op::CollectivePermute(pairs.to_vec()), &[self], self.shape_id())
        })
    }
}

/// What goes to another device, the host or a custom call has one shape.
fn check_static(values: &[Value]) -> Result<()> {
    values.iter().try_for_each(|value| value.static_dims().map(drop))
}

fn token() -> Shape {
    Shape::scalar(Element::Token)
}

impl Builder {
    /// A channel number that this program has not used.
    pub fn new_channel(&self) -> i64 {
        self.channels.set(self.channels.get() + 1);
        self.channels.get()
    }

    /// The number of the replica that runs this, as a `U32` scalar.
    pub fn replica_id(&self) -> Value<'_> {
        self.checked(|| self.push(Op::ReplicaId, &[], Element::U32, &[]))
    }

    /// The number of the logical core within its replica, as a `U32` scalar.
    pub fn partition_id(&self) -> Value<'_> {
        self.checked(|| self.push(Op::PartitionId, &[], Element::U32, &[]))
    }

    /// A token that follows all the given ones.
    pub fn after_all<'b>(&'b self, tokens: &[Value<'b>]) -> Value<'b> {
        match tokens {
            [only] => *only,
            _ => self.checked(|| self.push(Op::AfterAll, tokens, Element::Token, &[])),
        }
    }

    /// Sends a value once the token `after` is ready, and gives a token.
    pub fn send<'b>(&'b self, value: Value<'b>, after: Value<'b>, channel: Channel) -> Value<'b> {
        self.checked(|| {
            check_static(&[value])?;
            self.push(Op::Send(channel), &[value, after], Element::Token, &[])
        })
    }

    /// Gives the value and a token.
    pub fn recv<'b>(&'b self, shape: &Shape, after: Value<'b>, channel: Channel) -> [Value<'b>; 2] {
        let results = self.checked_many(2, || self.push_many(Op::Recv(channel), &[after], &[shape.clone(), token()]));
        [results[0], results[1]]
    }

    /// Gives the values, then a token.
    pub fn infeed<'b>(&'b self, shapes: &[Shape], after: Value<'b>) -> Vec<Value<'b>> {
        self.checked_many(shapes.len() + 1, || self.push_many(Op::Infeed, &[after], &[shapes, &[token()]].concat()))
    }

    /// Writes to the host's queue once the token `after` is ready, and gives a token.
    pub fn outfeed<'b>(&'b self, values: &[Value<'b>], after: Value<'b>) -> Value<'b> {
        self.checked(|| {
            check_static(values)?;
            self.push(Op::Outfeed, &[values, &[after]].concat(), Element::Token, &[])
        })
    }

    /// Calls a function of the backend. Nothing can be inferred of it, so the caller states the results.
    pub fn custom_call<'b>(&'b self, call: CustomCall, operands: &[Value<'b>], results: &[Shape]) -> Vec<Value<'b>> {
        self.checked_many(results.len(), || {
            check_static(operands)?;
            self.push_many(Op::CustomCall(Box::new(call)), operands, results)
        })
    }

    /// Fresh random numbers on every run: uniform in `[a, b)`, or normal with mean `a` and deviation `b`.
    pub fn rng<'b>(&'b self, distribution: Distribution, a: Value<'b>, b: Value<'b>, dims: &[Dim]) -> Value<'b> {
        self.checked(|| {
            check_scalar_for(a, b)?;
            check_scalar_for(b, a)?;
            let valid = a.element().is_float() || a.element().is_integer() && distribution == Distribution::Uniform;
            ensure!(valid, "cannot draw such random numbers in {}", a.element());
            let shape = self.intern(&Shape::new(a.element(), dims))?;
            let room = &self.shapes[self.shapes[shape as usize].storage as usize].shape.dims;
            self.push_interned(Op::Rng(distribution), &[a, b, self.sizes(Element::S64, room)], shape)
        })
    }

    /// Gives the next state and the bits.
    pub fn rng_bits<'b>(&'b self, algorithm: RngAlgorithm, state: Value<'b>, bits: &Shape) -> [Value<'b>; 2] {
        let results = self.checked_many(2, || {
            let words = if algorithm == RngAlgorithm::ThreeFry { 2..=2 } else { 2..=3 };
            let valid =
                state.element() == Element::U64 && state.rank() == 1 && words.contains(&state.size().as_static()?);
            ensure!(valid, "{} is not a state of this random generator", state.shape());
            ensure!(bits.element.is_unsigned(), "random bits must be unsigned, not {}", bits.element);
            self.push_many(Op::RngBitGenerator(algorithm), &[state], &[state.shape().clone(), bits.clone()])
        });
        [results[0], results[1]]
    }
}
