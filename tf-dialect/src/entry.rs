//! The names of the parameters and results of a function that stands for a whole graph.

use ir::{Attr, Func, Set};
use itertools::Itertools;

use crate::names::{self, ENTRY_FUNCTION};
use crate::views::Graph;

/// One name for each parameter, `argN` where the function states none.
pub fn input_names(func: Func) -> Vec<String> {
    listed(func, names::ENTRY_INPUTS, "arg", func.input_types().len())
}

/// One name for each result, `resultN` where the function states none.
pub fn output_names(func: Func) -> Vec<String> {
    listed(func, names::ENTRY_OUTPUTS, "result", func.output_types().len())
}

/// The name of a parameter or a result with these attributes, which take precedence over its listed name.
pub fn port_name(attrs: Attr, listed: String) -> String {
    let path = || attrs.get(names::INDEX_PATH)?.as_array()?.last()?.as_str();
    path().or_else(|| attrs.get(names::USER_NAME)?.as_str()).map_or(listed, str::to_owned)
}

/// What callers pass each parameter by: its [`port_name`], or its listed name where several have the same.
pub fn parameter_names(func: Func) -> Vec<String> {
    distinct_names(func.arg_attrs(), input_names(func))
}

/// The same for the results.
pub fn result_names(func: Func) -> Vec<String> {
    distinct_names(func.result_attrs(), output_names(func))
}

fn distinct_names(attrs: Vec<Attr>, listed: Vec<String>) -> Vec<String> {
    let mut names =
        attrs.into_iter().zip(&listed).map(|(attrs, listed)| port_name(attrs, listed.clone())).collect_vec();
    if names != listed {
        let shared: Set<String> = names.iter().duplicates().cloned().collect();
        for (name, listed) in names.iter_mut().zip(listed).filter(|(name, _)| shared.contains(*name)) {
            *name = listed;
        }
    }
    names
}

/// States the names. A comma, which separates them, becomes an underscore.
pub fn set_names(func: Func, inputs: &[String], outputs: &[String]) {
    let joined = |names: &[String]| names.iter().map(|name| name.replace(',', "_")).join(",");
    let entry = func.attr(ENTRY_FUNCTION).unwrap_or_else(|| Attr::empty_dict(func.cx()));
    func.set_attr(
        ENTRY_FUNCTION,
        entry.with(names::ENTRY_INPUTS, joined(inputs)).with(names::ENTRY_OUTPUTS, joined(outputs)),
    );
}

fn listed(func: Func, list: &'static str, stem: &str, count: usize) -> Vec<String> {
    let stated = func.attr(ENTRY_FUNCTION).and_then(|entry| entry.get(list)?.as_str());
    let stated = stated.unwrap_or_default();
    let mut start = 0;
    let mut ends = memchr::memchr_iter(b',', stated.as_bytes()).chain([stated.len()]);
    let name = |index: usize| match ends.next().map(|end| &stated[std::mem::replace(&mut start, end + 1)..end]) {
        None | Some("") => [stem, itoa::Buffer::new().format(index)].concat(),
        Some(name) => name.to_owned(),
    };
    (0..count).map(name).collect()
}

/// Whether the nodes of a function that lead to none of its results may be dropped. A whole V1 graph that was imported
/// without feeds and fetches may be asked for any of them later.
pub fn may_prune(function: &str, states_its_fetches: bool) -> bool {
    function != "main" || states_its_fetches
}

/// Whether a function is a session's graph with no feeds and no fetches, as TensorFlow's V1 bridge is given it.
pub fn is_whole_graph(func: Func) -> bool {
    let has_interface = func.has_attr(ENTRY_FUNCTION) || !func.input_types().is_empty();
    if func.symbol() != "main" || has_interface || func.is_declaration() {
        return false;
    }
    Graph::of_body(func.body()).is_some_and(|graph| graph.fetch().num_operands() == 0)
}
