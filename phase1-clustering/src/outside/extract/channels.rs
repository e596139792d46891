//! The host's ends of the transfers between it and a cluster.

use ir::NewOp;
use tf_dialect::prelude::*;

use super::super::on_cores::returned_to_cores;

pub struct Channels<'a, 's> {
    pub cluster: Op<'s>,
    pub per_core: bool,
    /// Whether XLA must be able to infer the shapes of host results that are not static.
    infers_shapes: bool,
    /// What the cluster must return itself, even if the host makes it.
    pub for_cores: Set<Value<'s>>,
    next_key: &'a mut usize,
    /// Stands for the key of the compiled program, until there is one.
    program: Value<'s>,
    ordinal: Ordinal<'s>,
}

/// Which of its host's TPUs the cluster runs on.
enum Ordinal<'s> {
    Known(i64),
    /// It differs between replicas.
    Placeholder(Value<'s>),
}

impl<'a, 's> Channels<'a, 's> {
    /// `start` is at the start of the host's program.
    pub fn new(
        cluster: Op<'s>,
        start: Builder<'s>,
        per_core: bool,
        infers_shapes: bool,
        next_key: &'a mut usize,
    ) -> Result<Channels<'a, 's>> {
        let cx = cluster.cx();
        let program = start.simple(Kind::_XlaCompileMlirPlaceholderProgramKey, [], DType::String.tensor(cx, &[3]));
        let ordinal = match cluster.enclosing(Kind::Replicate) {
            Some(_) => Ordinal::Placeholder(
                start
                    .op(Kind::_TPUDeviceOrdinalPlaceholder)
                    .attr("logical_core", 0i64)
                    .result(DType::I64.scalar(cx))
                    .value(),
            ),
            None => Ordinal::Known(crate::hosts::device_ordinal(cluster, 0)?),
        };
        Ok(Channels {
            cluster,
            per_core,
            infers_shapes,
            for_cores: returned_to_cores(cluster),
            next_key,
            program,
            ordinal,
        })
    }

    pub fn is_dynamic(&self, value: Value) -> bool {
        self.infers_shapes && value.ty().is_tensor() && value.ty().static_shape().is_none()
    }

    pub fn has_dynamic_results(&self, op: Op) -> bool {
        op.results().any(|result| self.is_dynamic(result))
    }

    pub fn take_key(&mut self) -> usize {
        std::mem::replace(self.next_key, *self.next_key + 1)
    }

    pub fn receive(&self, b: Builder<'s>, key: &str, types: impl IntoIterator<Item = Type<'s>>) -> Op<'s> {
        self.transfer(b, [Kind::_XlaRecvAtHost, Kind::_XlaRecvAtHostV2], key, &[]).results(types).build()
    }

    pub fn send(&self, b: Builder, key: &str, values: &[Value]) {
        self.transfer(b, [Kind::_XlaSendFromHost, Kind::_XlaSendFromHostV2], key, values).build();
    }

    fn transfer(&self, b: Builder<'s>, [fixed, replicated]: [Kind; 2], key: &str, values: &[Value<'s>]) -> NewOp<'s> {
        let start = |kind: Kind| b.op(kind).operands(values.iter().copied()).operand(self.program);
        let new = match self.ordinal {
            Ordinal::Known(ordinal) => start(fixed).attr("device_ordinal", ordinal),
            Ordinal::Placeholder(ordinal) => start(replicated).operand(ordinal),
        };
        let device_type = self
            .cluster
            .attr(names::COMPILE_DEVICE_TYPE)
            .map(|device_type| (ir::Name::new(self.cluster.cx(), "device_type"), device_type));
        new.attr("key", key).attr(names::HAS_HOST_TRANSFER, true).attrs(device_type)
    }

    /// Drops what no transfer needed.
    pub fn finish(self) {
        let ordinal = if let Ordinal::Placeholder(ordinal) = self.ordinal { Some(ordinal) } else { None };
        ordinal
            .into_iter()
            .chain([self.program])
            .filter(|value| value.is_unused())
            .filter_map(Value::def)
            .for_each(Op::erase);
    }
}
