//! What a program must state before it can be compiled, with errors that give the flags to add.

use std::cell::LazyCell;

use itertools::Itertools;
use tf_dialect::entry;
use tf_dialect::prelude::*;
use tf_graph::Feed;
use tf_transforms::captured_variables;

use crate::TfProgram;

/// Fails for a function that is valid MLIR, but that no graph could stand for.
pub(crate) fn require_plain_functions(module: Module) -> Result<()> {
    for func in module.funcs() {
        ensure!(func.blocks().count() == 1, func, "a function with several blocks cannot be compiled";
            "use tf.If and tf.While");
        if let Some(ty) = func.body().arg_types().find(|ty| !ty.is_tensor()) {
            bail!(func, "a function takes tensors, not a {ty}"; "write a scalar's type like tensor<f32>");
        }
        let last = func.terminator();
        ensure!(last.is(Kind::Return), last, "cannot end a region of func.func"; "end the region with func.return");
    }
    module.modules().into_iter().try_for_each(require_plain_functions)
}

impl TfProgram<'_> {
    /// Fails for a session's whole graph as MLIR, whose values only the V1 pipeline keeps.
    pub fn require_outputs(self) -> Result<()> {
        let Some(func) = self.entry.filter(|&func| entry::is_whole_graph(func)) else { return Ok(()) };
        let has_data = |op: Op| op.is_tf() && op.num_results() > 0 && op.is_unused();
        let only_has_effects = func.find(tf_transforms::effects::may_write).is_some()
            && func.find(|op| op.is(Kind::Placeholder) || (has_data(op) && op.is(Kind::Identity))).is_none();
        ensure!(only_has_effects, func.loc(), "this is a whole graph, and nothing says which of its tensors are the outputs";
            "give its GraphDef, or what tf.mlir.experimental.convert_function writes; for a TPU graph, leave out --pipeline");
        Ok(())
    }

    /// Fails, with the flags to add, if the file does not say what shape a variable has.
    pub fn require_variable_shapes(self) -> Result<()> {
        let Some(func) = self.entry else { return Ok(()) };
        let names = LazyCell::new(|| entry::input_names(func));
        let feed = |(handle, dtype): (Value, DType)| {
            let name = match handle.def() {
                Some(placeholder) => placeholder.loc().node_name().unwrap_or("Placeholder"),
                None => &names[handle.index()],
            };
            Feed {
                name: name.strip_suffix(":0").unwrap_or(name).to_owned(),
                dtype: Some(dtype),
                shape: None,
                size_names: Default::default(),
            }
        };
        let unknown: Vec<Feed> = captured_variables::without_shape(self.module, func).into_iter().map(feed).collect();
        let Some(first) = unknown.first() else { return Ok(()) };
        let those =
            if unknown.len() == 1 { "this variable".to_owned() } else { format!("these {} variables", unknown.len()) };
        bail!(func.loc(), "the file holds no shape for {those}: {}", unknown.iter().map(|feed| &feed.name).format(", ");
            "write the graph with as_graph_def(add_shapes=True), or give each its shape, as in --input '{first}[4,4]'")
    }

    /// Fails, with the flags to add, if an input is of strings or its rank is not known.
    pub fn require_ranks(self) -> Result<()> {
        let func = self.entry()?;
        if let Some(index) = func.input_types().iter().position(|ty| ty.dtype() == DType::String) {
            bail!(func.loc(), "the input '{}' is of strings, which XLA cannot take", entry::input_names(func)[index];
"feed the tensor that is decoded from it with --input NODE=TYPE; `bridge import` shows the nodes");
        }
        let open: Vec<Feed> = (entry::input_names(func).iter().zip(func.input_types()))
            .filter(|(_, ty)| !ty.is_resource() && !ty.is_variant() && ty.rank().is_none())
            .map(|(name, &ty)| Feed::of_type(name, ty))
            .collect();
        if open.is_empty() {
            return Ok(());
        }
        let flag = |feed: &Feed| format!("--input '{feed}[batch,8]'");
        let list =
            |text: &dyn Fn(&Feed) -> String, separator| open.iter().map(text).collect::<Vec<_>>().join(separator);
        bail!(func.loc(), "XLA needs the rank of each input, and these have none: {}", list(&Feed::to_string, ", ");
            "give each a shape, with a number or a name for each size, as in {}", list(&flag, " "))
    }
}
