//! Finds the layer that a node belongs to, from the scopes in its name.

use itertools::Itertools;
use tf_dialect::prelude::Set;

use super::labels::{is_control_flow, without_number};

/// The scopes of a step's forward pass, where the empty one stands for nodes with none.
pub struct Scopes(Set<String>);

impl Scopes {
    pub fn of<'a>(nodes: impl Iterator<Item = &'a str>) -> Scopes {
        Scopes(nodes.filter(|node| !node.split('/').any(opens_gradients)).map(of_node).collect())
    }

    /// A gradient's scope is that of its forward node or, for some ops, the whole name of that node.
    pub fn layer_of(&self, node: &str) -> Option<String> {
        let own = of_node(node);
        let outer = if self.0.contains(&own) { None } else { self.0.get(&of_node(&own)) };
        Some(outer.cloned().unwrap_or(own)).filter(|scope| !scope.is_empty())
    }
}

fn opens_gradients(part: &str) -> bool {
    matches!(without_number(part), "gradient_tape" | "gradients")
}

/// `model/dense` for `while/gradient_tape/model/dense/Tensordot/MatMul`; empty if no scope is left.
pub fn of_node(node: &str) -> String {
    // Python functions that make several ops open a scope of their own.
    const FUNCTIONS: [&str; 10] =
        ["Tensordot", "einsum", "matmul", "Conv1D", "Conv2D", "Conv3D", "convolution", "batchnorm", "moments", "Gelu"];
    let is_function = |part: &mut &str| FUNCTIONS.contains(&without_number(part));
    let parts = node.split('/').dropping_back(1);
    let forward = parts.map(|part| without_number(part).strip_suffix("_grad").unwrap_or(part));
    let mut parts: Vec<&str> = forward.filter(|part| !opens_gradients(part) && !is_control_flow(part)).collect();
    while parts.pop_if(is_function).is_some() {}
    parts.join("/")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_gradient_belongs_to_the_layer_of_its_op() {
        let scopes = super::Scopes::of(["mul", "model/add", "model/dense_1/BiasAdd"].into_iter());
        for node in [
            "model/dense_1/Tensordot/MatMul",
            "while/model/dense_1/einsum/Einsum",
            "gradient_tape/model/dense_1/ReluGrad",
            "gradient_tape/model/dense_1/Tensordot/MatMul/MatMul_1",
            "gradients_1/model/dense_1/MatMul_2_grad/MatMul",
        ] {
            assert_eq!(scopes.layer_of(node).as_deref(), Some("model/dense_1"), "{node}");
        }
        for node in ["mul", "gradient_tape/mul/Mul", "gradients/while_grad/gradients/while/MatMul_grad/MatMul"] {
            assert_eq!(scopes.layer_of(node), None, "{node}");
        }
    }
}
