//! Keeps `_class = ["loc:@node"]` valid where nodes have been renamed or removed.

use proto::tensorflow::NodeDef;
use proto::tensorflow::attr_value::Value as Proto;
use tf_dialect::prelude::*;

/// TensorFlow places the nodes that name one group together, and refuses a group that is not the name of a node.
/// So a group whose node is gone takes the name of its first member.
pub fn rename_groups(nodes: &mut [NodeDef]) {
    if !nodes.iter().any(|node| node.attr.contains_key(tf_dialect::names::COLOCATION)) {
        return;
    }
    let group_of = |node: &NodeDef| format!("loc:@{}", node.name).into_bytes();
    let mut groups: Map<Vec<u8>, Vec<u8>> = nodes.iter().map(|node| (group_of(node), group_of(node))).collect();
    for node in nodes {
        let own = group_of(node);
        if let Some(Proto::List(list)) =
            node.attr.get_mut(tf_dialect::names::COLOCATION).and_then(|attr| attr.value.as_mut())
        {
            for group in &mut list.s {
                *group = groups.entry(group.clone()).or_insert_with(|| own.clone()).clone();
            }
        }
    }
}
