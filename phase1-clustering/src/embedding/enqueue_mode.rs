//! Tells each enqueue op of an embedding layer whether the step trains: it does if the layer's gradients are sent.
//! ```text
//! EnqueueTPUEmbeddingSparseTensorBatch(..., %mode)  =>  EnqueueTPUEmbeddingSparseTensorBatch(..., Const "train")
//! ```

use tf_dialect::prelude::*;
use tf_transforms::edit::attrs_named;

pub const PASS: Pass = Pass::per_function(
    "tf-tpu-update-embedding-enqueue-op-inputs",
    "Sets the mode of each embedding enqueue to training or inference",
    run,
);

fn run(func: Func) -> Result<()> {
    let cx = func.cx();
    let [mut enqueues, mut receives, mut sends]: [IndexMap<&str, Op>; 3] = Default::default();
    func.find_with_attr(names::EMBEDDING_LAYER).into_iter().try_for_each(|op| {
        let by_layer = match op.kind() {
            Kind::EnqueueTPUEmbeddingSparseTensorBatch
            | Kind::EnqueueTPUEmbeddingRaggedTensorBatch
            | Kind::EnqueueTPUEmbeddingArbitraryTensorBatch => &mut enqueues,
            Kind::RecvTPUEmbeddingActivations => &mut receives,
            Kind::SendTPUEmbeddingGradients => &mut sends,
            _ => return Ok(()),
        };
        let Some(layer) = op.str_attr(names::EMBEDDING_LAYER) else { return Ok(()) };
        ensure!(by_layer.insert(layer, op).is_none(), op, "is the second of its kind for the embedding layer '{layer}'";
            "use one TPUEmbedding layer, and call it once in a step");
        Ok::<(), Error>(())
    })?;
    ensure!(enqueues.len() == receives.len(), func.loc(), "a function enqueues ids for {} embedding layers, but receives activations for {}",
        enqueues.len(), receives.len(); "enqueue and dequeue each layer in the same function");
    for (layer, enqueue) in enqueues {
        ensure!(receives.contains_key(layer), enqueue, "is for the embedding layer '{layer}', whose activations nothing receives";
            "enqueue and dequeue each layer in the same function");
        let mode = if sends.contains_key(layer) { "train" } else { "inference" };
        let value = Attr::dense_strings(DType::String.scalar(cx), &[mode]).expect("one string is a scalar");
        let constant = Builder::before(enqueue).op(Kind::Const).attr("value", value).result(DType::String.scalar(cx));
        enqueue.set_operand(
            enqueue.num_operands() - 1,
            constant.attrs(attrs_named(enqueue, &[names::OUTSIDE_COMPILATION])).value(),
        );
    }
    Ok(())
}
