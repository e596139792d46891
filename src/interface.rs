//! What a caller needs to know of a program, as JSON. `docs/lowering.md` describes the format.

use hlo::{Formula, Port, Program, Role, TensorType};
use serde::Serialize;
use serde_json::Value;
use tf_dialect::entry;
use tf_dialect::prelude::{DYNAMIC, Func, TfType, Type};

const VERSION: u32 = 1;

/// A program's parameters and results, in order.
#[derive(Serialize)]
pub struct Interface {
    version: u32,
    parameters: Vec<Entry>,
    results: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    name: Option<String>,
    role: &'static str,
    element: &'static str,
    shape: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shape_of: Option<usize>,
}

impl Interface {
    /// Describes a program that phase 2 made.
    pub fn of_program(program: &Program) -> Self {
        let hlo::Interface { parameters, results, .. } = program.interface();
        Interface {
            version: VERSION,
            parameters: parameters.iter().zip(program.parameter_shapes()).map(lowered_entry).collect(),
            results: results.iter().zip(program.result_shapes()).map(lowered_entry).collect(),
        }
    }

    /// Describes a function of TensorFlow ops. Each open size of a parameter is a symbol of its own.
    pub fn of_function(func: Func) -> Self {
        let symbol = |name: &str, axis: usize| format!("{name}.shape[{axis}]").into();
        Interface {
            version: VERSION,
            parameters: declared_entries(entry::parameter_names(func), func.input_types(), symbol),
            results: declared_entries(entry::result_names(func), func.output_types(), |_, _| Value::Null),
        }
    }
}

fn lowered_entry((port, ty): (&Port, &TensorType)) -> Entry {
    let role = match port.role {
        Role::Value if port.shape_of.is_some() => "shape",
        Role::Value => "value",
        Role::Variable => "variable",
        Role::WithinBounds => "within_bounds",
    };
    let shape = if ty.is_valid() {
        ty.dims.iter().map(|&size| size.into()).collect()
    } else {
        port.symbolic_sizes.iter().map(|size| size.as_ref().map_or(Value::Null, as_json)).collect()
    };
    Entry { name: port.name.clone(), role, element: ty.element.name(), shape: Some(shape), shape_of: port.shape_of }
}

fn declared_entries(names: Vec<String>, types: &[Type], open_size: fn(&str, usize) -> Value) -> Vec<Entry> {
    let entry = |(name, &ty): (String, &Type)| {
        let (role, ty) = if ty.is_resource() { ("variable", ty.subtype().unwrap_or(ty)) } else { ("value", ty) };
        let size = |(axis, &size): (usize, &i64)| if size == DYNAMIC { open_size(&name, axis) } else { size.into() };
        let shape = ty.shape().map(|shape| shape.iter().enumerate().map(size).collect());
        Entry { name: Some(name), role, element: ty.dtype().text(), shape, shape_of: None }
    };
    names.into_iter().zip(types).map(entry).collect()
}

fn as_json(formula: &Formula) -> Value {
    match formula {
        Formula::Number(number) => (*number).into(),
        Formula::Symbol(name) => name.as_str().into(),
        Formula::Apply(operation, operands) => {
            [Value::from(*operation)].into_iter().chain(operands.iter().map(as_json)).collect()
        }
    }
}
