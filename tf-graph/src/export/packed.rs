//! Packed variables, in a graph that TensorFlow's placer accepts.
//!
//! A packed handle stands for one variable on each of several devices. Only a function's argument can be one, and a
//! graph has no arguments. But a variable is found by its name and its device, so each op gets a `VarHandleOp` on its
//! own device, even inside a function. The handle that is passed around is that of the first device.

use tf_dialect::prelude::*;
use tf_transforms::captured_variables::copies;
use tpu_metadata::DeviceName;

use crate::model::natural_order;

pub struct Variable<'s> {
    pub name: String,
    pub held: Type<'s>,
    composite_device: &'s str,
}

/// The packed variables among a module's parameters.
#[derive(Default)]
pub struct Packed<'s> {
    variables: Vec<Variable<'s>>,
    /// The [`Value::id`] of each handle of the module that is packed, with the index of its variable.
    handles: Map<usize, usize>,
    /// For each composite device, the devices that it stands for.
    devices: Map<&'s str, IndexSet<&'s str>>,
    /// The operands that an op only passes on.
    passed_on: Set<(Sent<'s, Op<'s>>, usize)>,
}

impl<'s> Packed<'s> {
    /// `names` are those of the entry function's parameters.
    pub fn find(symbols: &SymbolTable<'s>, entry: Func<'s>, names: &[String]) -> Result<Packed<'s>> {
        let mut packed = Packed::default();
        for (arg, attrs) in entry.args().zip(entry.arg_attrs()) {
            let device = attrs
                .get(names::ARG_DEVICE)
                .and_then(Attr::as_str)
                .filter(|device| packed.devices.contains_key(device) || DeviceName::is_of_kind(device, "COMPOSITE"));
            let Some(composite_device) = device else { continue };
            if !arg.is_resource() {
                continue;
            }
            let name = names[arg.index()].clone();
            let Some(held) = arg.subtype() else {
                bail!(entry.loc(), "the packed variable '{name}' has no type";
                    "give it one, as in --input '{name}=f32[4,4]'")
            };
            packed.variables.push(Variable { name, held, composite_device });
            packed.follow(symbols, arg)?;
        }
        for devices in packed.devices.values_mut() {
            devices.sort_by_cached_key(|device| natural_order(device));
        }
        Ok(packed)
    }

    /// Finds the copies of the last variable's handle, and the devices of the ops that use them.
    fn follow(&mut self, symbols: &SymbolTable<'s>, handle: Value<'s>) -> Result<()> {
        let variable = self.variables.len() - 1;
        let devices = self.devices.entry(self.variables[variable].composite_device).or_default();
        let mut pending = vec![handle];
        while let Some(handle) = pending.pop() {
            if let Some(earlier) = self.handles.insert(handle.id(), variable) {
                ensure!(earlier == variable, handle, "stands for two packed variables"; "use a function for each");
                continue;
            }
            for operand in handle.uses() {
                let copies = copies(symbols, operand.op, operand.index);
                if copies.is_empty() {
                    devices.extend(
                        operand
                            .op
                            .device()
                            .filter(|device| !devices.contains(device) && DeviceName::is_of_kind(device, "TPU")),
                    );
                } else {
                    self.passed_on.insert((operand.op.sent(), operand.index));
                }
                pending.extend(copies);
            }
        }
        Ok(())
    }

    /// The index of the variable that a handle stands for, if it is packed.
    pub fn variable_of(&self, handle: Value) -> Option<usize> {
        self.handles.get(&handle.id()).copied()
    }

    pub fn variable(&self, index: usize) -> &Variable<'s> {
        &self.variables[index]
    }

    /// The devices that have a copy of a variable. If nothing tells, it has one copy, wherever TensorFlow puts it.
    pub fn devices(&self, variable: usize) -> Few<&'s str> {
        let devices = &self.devices[self.variables[variable].composite_device];
        if devices.is_empty() { Few::from_elem("", 1) } else { devices.iter().copied().collect() }
    }

    /// How many copies all variables have.
    pub fn num_copies(&self) -> usize {
        (0..self.variables.len()).map(|variable| self.devices(variable).len()).sum()
    }

    /// The operands of an op that it uses as packed variables, each with its position.
    pub fn accessed_by(&self, op: Op) -> Few<(usize, usize)> {
        if self.handles.is_empty() {
            return Few::new();
        }
        let used = op.operands().enumerate().filter(|&(index, _)| !self.passed_on.contains(&(op.sent(), index)));
        used.filter_map(|(index, operand)| Some((index, self.variable_of(operand)?))).collect()
    }
}

/// The TPU core that an op is placed on.
pub fn tpu_of(op: Op<'_>) -> Option<&str> {
    op.device().filter(|device| DeviceName::is_of_kind(device, "TPU"))
}
