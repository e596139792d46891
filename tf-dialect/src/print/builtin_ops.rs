//! The custom forms of MLIR's own ops that appear in TensorFlow programs.

use ir::{Attr, Func, Op, TypeView};

use super::{Printer, attrs_except};
use crate::{Kind, TfOp, names};

impl<'s> Printer<'_, 's> {
    /// Returns `false`, having printed nothing, for any other op.
    pub fn builtin_op(&mut self, op: Op<'s>, kind: Kind) -> bool {
        match kind {
            Kind::Module => self.module(op),
            Kind::Func => {
                let Some(func) = Func::cast(op) else { return false };
                self.func_as(func, func.symbol(), op.str_attr("sym_visibility"));
            }
            Kind::Return | Kind::DeviceReturn => {
                self.op_name(op);
                self.other_attrs(op, &[]);
                self.operands_with_types(op);
            }
            Kind::Call | Kind::CallIndirect => {
                let skipped = usize::from(kind == Kind::CallIndirect);
                self.op_name(op);
                self.text(" ");
                self.values(op.operands().take(skipped));
                if let Some(callee) = op.attr("callee") {
                    callee.write(&mut self.out);
                }
                self.text("(");
                self.values(op.operands().skip(skipped));
                self.text(")");
                self.other_attrs(op, &["callee"]);
                self.text(" : ");
                self.function_type(op.operand_types().skip(skipped), op.result_types());
            }
            Kind::ArithConstant | Kind::FuncConstant => {
                self.op_name(op);
                self.other_attrs(op, &["value"]);
                self.text(" ");
                if let Some(value) = op.attr("value") {
                    self.pieces.attr(value, &mut self.out);
                }
                if kind == Kind::FuncConstant {
                    self.text(" : ");
                    self.types(op.result_types());
                }
            }
            Kind::UnrealizedCast | Kind::TensorCast => {
                self.op_name(op);
                self.operands_with_types(op);
                self.text(" to ");
                self.types(op.result_types());
                self.other_attrs(op, &[]);
            }
            Kind::Branch | Kind::CondBranch => self.branch(op),
            Kind::Unknown
                if crate::read::is_arithmetic(op.name().as_str())
                    && op.num_results() == 1
                    && op.operand_types().eq([op.result(0).ty(); 2]) =>
            {
                self.op_name(op);
                self.text(" ");
                self.values(op.operands());
                self.other_attrs(op, &[]);
                self.text(" : ");
                self.types(op.result_types());
            }
            _ => return false,
        }
        true
    }

    /// Directly inside a function, `func.` is implied.
    pub fn op_name(&mut self, op: Op<'s>) {
        let name = op.name().as_str();
        match crate::Dialect::Func.local_name(name) {
            Some(short) if op.parent().is_some_and(|parent| parent.is(Kind::Func)) => self.text(short),
            _ => self.text(name),
        }
    }

    fn module(&mut self, op: Op<'s>) {
        self.text("module");
        if let Some(name) = op.str_attr("sym_name") {
            self.text(" @");
            ir::write_identifier(&mut self.out, name);
        }
        self.keyword_attrs(attrs_except(op, &["sym_name"]));
        self.text(" ");
        self.region(op.region(0), false);
    }

    pub fn func_as(&mut self, func: Func<'s>, name: &str, visibility: Option<&str>) {
        self.text("func.func ");
        if let Some(visibility) = visibility {
            self.text(visibility);
            self.text(" ");
        }
        self.text("@");
        ir::write_identifier(&mut self.out, name);
        if func.is_declaration() {
            return self.func_signature(func);
        }
        self.named_region(func.region(0), false, |printer| {
            printer.func_signature(func);
            printer.text(" ");
        });
    }

    fn func_signature(&mut self, func: Func<'s>) {
        let body = func.region(0).first();
        self.text("(");
        self.list(func.arg_attrs().into_iter().enumerate(), |printer, (index, attrs)| {
            printer.keep_piece_small();
            match body {
                Some(body) => printer.parameter(body.arg(index)),
                None => printer.ty(func.input_types()[index]),
            }
            printer.port_attrs(attrs);
        });
        self.text(")");
        let (results, attrs) = (func.output_types(), func.result_attrs());
        if !results.is_empty() {
            let bare = results.len() == 1
                && attrs[0].entries().is_empty()
                && !matches!(results[0].view(), TypeView::Function { .. });
            self.text(if bare { " -> " } else { " -> (" });
            self.list(results.iter().zip(attrs), |printer, (&ty, attrs)| {
                printer.ty(ty);
                printer.port_attrs(attrs);
            });
            self.text(if bare { "" } else { ")" });
        }
        self.keyword_attrs(attrs_except(
            func.op(),
            &["sym_name", "sym_visibility", "function_type", "arg_attrs", "res_attrs"],
        ));
    }

    /// The attributes of an argument or a result, which are often those of the one before.
    fn port_attrs(&mut self, attrs: Attr<'s>) {
        if self.last_port.0 == Some(attrs) {
            return self.out.extend_from_slice(&self.last_port.1);
        }
        let (start, num_pieces) = (self.out.len(), self.pieces.pieces().len());
        self.attrs(attrs.entries().iter().copied());
        if self.pieces.pieces().len() == num_pieces {
            self.last_port.0 = Some(attrs);
            self.out[start..].clone_into(&mut self.last_port.1);
        }
    }

    fn branch(&mut self, op: Op<'s>) {
        let mut operands = op.operands();
        self.op_name(op);
        self.text(" ");
        if op.is(Kind::CondBranch) {
            self.values(operands.next());
            self.text(", ");
        }
        self.list(op.successors(), |printer, block| {
            printer.block_name(block);
            if block.num_args() > 0 {
                let passed: Vec<_> = operands.by_ref().take(block.num_args()).collect();
                printer.text("(");
                printer.values(passed.iter().copied());
                printer.text(" : ");
                printer.types(passed.iter().map(|value| value.ty()));
                printer.text(")");
            }
        });
        self.other_attrs(op, &[names::OPERAND_SEGMENT_SIZES]);
    }
}
