//! The custom forms of `tf_executor` and `tf_device`.

use ir::{Op, Value};

use super::Printer;
use crate::views::{Island, Replicate, data_operands};
use crate::{DType, Kind, names};

impl<'s> Printer<'_, 's> {
    /// Returns `false`, having printed nothing, for any other op.
    pub fn executor_op(&mut self, op: Op<'s>, kind: Kind) -> bool {
        match kind {
            Kind::Island => self.island(Island(op)),
            Kind::Replicate if has_implied_types(Replicate(op)) => self.replicate(Replicate(op)),
            Kind::Graph => {
                self.text("tf_executor.graph ");
                self.region(op.region(0), true);
                self.other_attrs(op, &[]);
            }
            Kind::Fetch | Kind::IslandYield => {
                self.op_name(op);
                self.operands_with_types(op);
                self.other_attrs(op, &[]);
            }
            Kind::ExecSwitch | Kind::ExecMerge | Kind::ExecEnter | Kind::ExecExit | Kind::ExecLoopCond => {
                self.node(op, kind)
            }
            Kind::ExecControlTrigger => {
                self.text("tf_executor.ControlTrigger ");
                self.values(op.operands());
                self.other_attrs(op, &[]);
            }
            Kind::ExecSwitchN => {
                self.text("tf_executor._SwitchN ");
                self.values(op.operands().take(2));
                self.text(&format!(" of {}", op.num_results() - 1));
                if op.num_operands() > 2 {
                    self.text(" (");
                    self.values(op.operands().skip(2));
                    self.text(")");
                }
                self.text(" : ");
                self.ty(op.result(0).ty());
                self.other_attrs(op, &["num_outs"]);
            }
            Kind::NextIterationSource => {
                self.text("tf_executor.NextIteration.Source : ");
                self.ty(op.result(0).ty());
                self.other_attrs(op, &[]);
            }
            Kind::NextIterationSink => {
                self.text("tf_executor.NextIteration.Sink[");
                self.value(op.operand(0));
                self.text("] ");
                self.values(op.operands().skip(1));
                self.text(" : ");
                self.ty(op.operand(1).ty());
                self.other_attrs(op, &[]);
            }
            _ => return false,
        }
        true
    }

    fn island(&mut self, island: Island<'s>) {
        self.text("tf_executor.island");
        if island.num_operands() > 0 {
            self.text("(");
            self.values(island.operands());
            self.text(")");
        }
        // The short form has room for only one location.
        let same_place = |op: Op| op.loc() == island.loc() || op.loc().as_stated() == island.loc().as_stated();
        match island.wrapped() {
            Some(op) if same_place(op) && same_place(island.yielded()) && island.dictionary().entries().is_empty() => {
                self.text(" wraps ");
                let outer = (op.num_regions() > 0).then(|| self.names.enter(island.region(0)));
                self.generic_op(op);
                if let Some(outer) = outer {
                    self.names.leave(outer);
                }
            }
            _ => {
                self.text(" ");
                self.region(island.region(0), true);
                self.other_attrs(*island, &[]);
            }
        }
    }

    /// The short form has one type, from which the others follow.
    fn node(&mut self, op: Op<'s>, kind: Kind) {
        let cx = op.cx();
        self.op_name(op);
        self.text(" ");
        self.values(op.operands());
        if kind == Kind::ExecEnter {
            self.text(" frame ");
            if let Some(name) = op.attr("frame_name") {
                name.write(&mut self.out);
            }
            if let Some(iterations) = op.int_attr("parallel_iterations").filter(|&iterations| iterations != 10) {
                self.text(&format!(" parallel_iterations {iterations}"));
            }
            self.text(if op.flag("is_constant") { " constant " } else { "" });
        }
        self.text(" : ");
        let (ty, inputs) = (op.result(0).ty(), data_operands(op).map(|value| value.ty()));
        let short = match kind {
            Kind::ExecSwitch => inputs.eq([ty, DType::Bool.scalar(cx)]) && op.result(1).ty() == ty,
            Kind::ExecMerge => inputs.eq([ty, ty]) && op.result(1).ty() == DType::I32.scalar(cx),
            Kind::ExecExit => true,
            _ => inputs.eq([ty]),
        };
        if short {
            self.ty(ty)
        } else {
            self.signature(op)
        }
        self.other_attrs(op, &["frame_name", "parallel_iterations", "is_constant"]);
    }

    fn replicate(&mut self, replicate: Replicate<'s>) {
        self.text("tf_device.replicate");
        self.named_region(replicate.region(0), false, |printer| {
            if replicate.num_operands() > 0 {
                printer.text("(");
                printer.list(replicate.body().args(), |printer, arg| {
                    let packed = replicate.is_packed(arg.index());
                    printer.text(if packed { "" } else { "[" });
                    printer.values(replicate.operands_of(arg.index()));
                    printer.text(if packed { " as " } else { "] as " });
                    printer.parameter(arg);
                });
                printer.text(")");
            }
            printer.other_attrs(*replicate, &[names::OPERAND_SEGMENT_SIZES]);
            printer.text(" ");
        });
    }
}

/// The custom form shows only the types of the arguments and of what the body returns.
fn has_implied_types(replicate: Replicate) -> bool {
    let fits_operands = |arg: Value| replicate.operands_of(arg.index()).all(|operand| operand.ty() == arg.ty());
    let returned = replicate.body().terminator().operand_types();
    let implied_results = returned.flat_map(|ty| std::iter::repeat_n(ty, replicate.n()));
    replicate.body().args().all(fits_operands) && replicate.result_types().eq(implied_results)
}
