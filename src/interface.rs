//! What a caller needs to know of a lowered program, as JSON. `docs/lowering.md` describes the format.

use hlo::{Formula, Port, Program, Role, TensorType};
use serde::Serialize;
use serde_json::Value;

/// A program's parameters and results, in order.
#[derive(Serialize)]
pub struct Interface<'a> {
    version: u32,
    parameters: Vec<Entry<'a>>,
    results: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: Option<&'a str>,
    role: &'static str,
    element: &'static str,
    shape: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shape_of: Option<usize>,
}

impl<'a> Interface<'a> {
    /// Describes a program that phase 2 made.
    pub fn of(program: &'a Program) -> Self {
        let hlo::Interface { parameters, results, .. } = program.interface();
        Interface {
            version: 1,
            parameters: parameters.iter().zip(program.parameter_shapes()).map(entry).collect(),
            results: results.iter().zip(program.result_shapes()).map(entry).collect(),
        }
    }
}

fn entry<'a>((port, ty): (&'a Port, &TensorType)) -> Entry<'a> {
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
    Entry { name: port.name.as_deref(), role, element: ty.element.name(), shape, shape_of: port.shape_of }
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
