//! Keeps `_class = ["loc:@node"]` valid where nodes have been renamed or removed.

use ir::Map;
use proto::tensorflow::attr_value::Value as Proto;
use tf_dialect::names::COLOCATION;

use super::serialize::Node;

/// TensorFlow places the nodes that name one group together, and refuses a group that is not the name of a node.
/// So a group whose node is gone takes the name of its first member.
pub fn rename_groups(nodes: &mut [Node]) {
    if !nodes.iter().any(|node| node.attrs.get(COLOCATION).is_some()) {
        return;
    }
    let group_of = |node: &Node| format!("loc:@{}", node.name).into_bytes();
    let mut groups: Map<Vec<u8>, Vec<u8>> = nodes.iter().map(|node| (group_of(node), group_of(node))).collect();
    for node in nodes {
        let Some(Proto::List(mut list)) = node.attrs.get(COLOCATION).cloned() else { continue };
        for group in &mut list.s {
            *group = groups.entry(group.clone()).or_insert_with(|| group_of(node)).clone();
        }
        node.set(COLOCATION, Proto::List(list));
    }
}
