//! Moves the marked ops of one block to the host, with a round trip for each group that talks to the device.
//!
//! A group is usually one op. XLA needs the shapes of what it receives, though. If those are not static, the round
//! trip carries a copy of the group as a function for XLA to infer them from, and so the group must take all that it
//! uses as operands, and is extended until its results are static or the device needs them.

use tf_dialect::PrintOptions;
use tf_dialect::prelude::*;

use super::super::on_cores::comes_from_cores;
use super::super::{is_for_host, is_marked};
use super::channels::Channels;
use super::per_core;

/// Moves the ops to before `position`.
pub fn move_to_host(channels: &mut Channels, block: Block, position: Op) -> Result<()> {
    let mut group = Group::default();
    for op in block.ops() {
        let joins = is_marked(op);
        let ends_group = |group: &Group| {
            let has = |wanted: &dyn Fn(Value) -> bool| op.find(|inner| inner.operands().any(wanted)).is_some();
            if joins {
                !has(&|value| channels.is_dynamic(value))
            } else {
                op.next().is_none() || has(&|value| group.makes(value))
            }
        };
        if !group.ops.is_empty() && ends_group(&group) {
            std::mem::take(&mut group).move_to_host(channels, position)?;
        }
        if joins {
            group.ops.insert(op);
            if group.is_complete(channels) {
                std::mem::take(&mut group).move_to_host(channels, position)?;
            }
        }
    }
    Ok(())
}

fn can_be_sent(value: Value) -> bool {
    value.ty().is_tensor() && value.ty().element_bytes().is_some()
}

#[derive(Default)]
struct Group<'s> {
    ops: IndexSet<Op<'s>>,
}

impl<'s> Group<'s> {
    fn makes(&self, value: Value) -> bool {
        value.def().is_some_and(|def| self.ops.contains(&def))
    }

    fn is_dynamic(&self, channels: &Channels) -> bool {
        self.ops.iter().any(|&op| channels.has_dynamic_results(op))
    }

    fn is_complete(&self, channels: &Channels) -> bool {
        let mut dynamic = self.sent_back(channels).into_iter().filter(|&value| channels.is_dynamic(value)).peekable();
        dynamic.peek().is_none()
            || dynamic.flat_map(Value::users).any(|user| !is_for_host(user) && !user.is(Kind::DeviceReturn))
    }

    /// What the device sends to the host.
    fn sent(&self, channels: &Channels<'_, 's>) -> IndexSet<Value<'s>> {
        let cluster = channels.cluster;
        let (mut found, all) = (IndexSet::default(), self.is_dynamic(channels));
        for &op in &self.ops {
            // The arguments of an outer loop are sent with the twin of the op between.
            let on_device = |value: Value| match value.def() {
                Some(def) => (cluster.contains(def) && !is_for_host(def)) || comes_from_cores(value),
                None => value.arg_of() == op.parent_block(),
            };
            let wanted = |&value: &Value| {
                can_be_sent(value)
                    && !value.is_defined_in(op)
                    && !self.makes(value)
                    && (on_device(value) || (all && !is_on_host(value, cluster)))
            };
            op.walk_post(|inner| found.extend(inner.operands().filter(wanted)));
        }
        found
    }

    /// What the host sends back: all that the device uses, and what a later group's function needs.
    fn sent_back(&self, channels: &Channels<'_, 's>) -> IndexSet<Value<'s>> {
        let (mut found, dynamic) = (IndexSet::default(), self.is_dynamic(channels));
        for &op in &self.ops {
            for user in op
                .users()
                .into_iter()
                .filter(|user| user.ancestor_in(op.block()).is_none_or(|outer| !self.ops.contains(&outer)))
            {
                let only_returned = user.is(Kind::DeviceReturn) && !channels.per_core;
                if !is_for_host(user) || dynamic || channels.has_dynamic_results(user) {
                    let needed = |value: &Value| !only_returned || channels.for_cores.contains(value);
                    found.extend(
                        user.operands().filter(|&value| value.def() == Some(op) && can_be_sent(value)).filter(needed),
                    );
                }
            }
        }
        found
    }

    fn move_to_host(self, channels: &mut Channels, position: Op) -> Result<()> {
        let last = self.ops[self.ops.len() - 1];
        let (sent, sent_back) = (Vec::from_iter(self.sent(channels)), Vec::from_iter(self.sent_back(channels)));
        let (host, device_block, dynamic) =
            (Builder::before(position).at(last.loc()), last.block(), self.is_dynamic(channels));
        if sent.is_empty() && sent_back.is_empty() {
            for &op in &self.ops {
                host.insert(op);
            }
            return Ok(());
        }
        let number = channels.take_key();
        let steers_twin = self.ops.len() == 1 && last.is(Kind::IfRegion) && sent.len() == 1;
        let send_key = if steers_twin {
            format!("if_predicate_channel_{number}")
        } else {
            format!("host_compute_channel_{number}_args")
        };
        let receive_key = format!("host_compute_channel_{number}_retvals");
        let shape_function = if sent_back.iter().any(|&value| channels.is_dynamic(value)) {
            self.as_module(&sent, &sent_back)
        } else {
            Vec::new()
        };

        let device = Builder::before(last);
        let trip = device
            .op(Kind::_XlaHostComputeMlir)
            .attr("send_key", &send_key)
            .attr("recv_key", &receive_key)
            .attr("host_mlir_module", Attr::string(position.cx(), shape_function));
        let received_on_device = match channels.per_core {
            true => per_core::round_trip(channels.cluster, last, trip, &sent, &sent_back)?,
            false => trip
                .operands(sent.iter().copied())
                .results(sent_back.iter().map(|value| value.ty()))
                .build()
                .results()
                .collect(),
        };
        let received = if sent.is_empty() {
            None
        } else {
            Some(channels.receive(host, &send_key, sent.iter().map(|value| value.ty())))
        };
        for &op in &self.ops {
            host.insert(op);
        }
        if !sent_back.is_empty() {
            channels.send(host, &receive_key, &sent_back);
        }

        let host_block = position.block();
        let has_moved = |user: Op| user.ancestor_in(host_block).is_some();
        for (&value, copy) in sent.iter().zip(received.into_iter().flat_map(Op::results)) {
            // Later host ops of this block can share the copy, unless they need the value for their function.
            let shares = |user: Op| {
                user.parent_block() == Some(device_block)
                    && is_marked(user)
                    && !channels.is_dynamic(value)
                    && !channels.has_dynamic_results(user)
            };
            let in_group = |user: Op| user.ancestor_in(host_block).is_some_and(|outer| self.ops.contains(&outer));
            value.replace_uses_if(copy, |each| in_group(each.op) || shares(each.op));
        }
        for (value, copy) in sent_back.into_iter().zip(received_on_device) {
            value.replace_uses_if(copy, |each| {
                !has_moved(each.op) && (dynamic || channels.has_dynamic_results(each.op) || !is_for_host(each.op))
            });
        }
        Ok(())
    }

    /// The text of a module whose `@host_func` computes `results` from `operands`.
    fn as_module(&self, operands: &[Value], results: &[Value]) -> Vec<u8> {
        let cx = self.ops[0].cx();
        let (body, loc) = (Block::new(cx, []), self.ops[0].loc());
        let mut mapping: Mapping = operands.iter().map(|&value| (value, body.add_arg(value.ty()))).collect();
        let b = Builder::at_end(body).at(loc);
        for &op in &self.ops {
            // What cannot be sent has only a type, which is all that inference needs.
            for value in op.captured_values().into_iter().chain(op.operands()) {
                mapping.entry(value).or_insert_with(|| b.simple(Kind::Placeholder, [], value.ty()));
            }
            b.copy_mapped(op, &mut mapping);
        }
        b.effect(Kind::Return, results.iter().map(|value| mapping[value]));
        let (module, func) = (Module::new(cx, Loc::unknown()), Func::new("host_func", body, loc));
        func.set_public(true);
        func.move_to_end(module.body());
        tf_dialect::print(
            module.op(),
            PrintOptions { locations: tf_dialect::Locations::Aliased, ..PrintOptions::default() },
        )
    }
}

/// Whether a value is made by the host's program or by an op that is bound for it, so that the device lacks it.
fn is_on_host(value: Value, cluster: Op) -> bool {
    let visible = |block: Block| {
        cluster.ancestor_in(block).is_some() || block.parent_op().is_some_and(|parent| cluster.contains(parent))
    };
    value.def().is_some_and(is_for_host) || !value.block().is_some_and(visible)
}
