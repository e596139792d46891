//! Replaces a cluster's call with an `XlaCallModule` of its program, which takes and gives only tensors of fixed shape.
//! ```text
//!                                         %old = tf.ReadVariableOp(%variable)
//!                                         %padded, %new, %shape = tf.XlaCallModule(%x, %old)
//! %y = call @cluster(%x, %variable)  =>   tf.AssignVariableOp(%variable, %new)
//!                                         %y = tf.Slice(%padded, 0, %shape)
//! ```

use phase1_clustering::split::Cluster;
use tf_dialect::prelude::*;
use tf_dialect::{attrs, entry};
use tf_transforms::edit;

/// Of the op's calling convention: the newest that every TensorFlow with StableHLO 1.0 has.
const VERSION: i64 = 9;

pub fn embed(Cluster { call, func, program }: &Cluster) -> Result<()> {
    let (cx, b) = (call.cx(), Builder::before(*call));
    let held = |value: Value<'_>| value.subtype().map_or(value.dtype(), TfType::dtype);
    let operands = call.operands().map(|operand| match operand.subtype() {
        Some(ty) => b.simple(Kind::ReadVariableOp, [operand], ty),
        None => operand,
    });
    let operands: Vec<Value> = operands.collect();

    // After the call's own results come the written variables, under their parameters' names, and then the shapes.
    let ports = &program.interface().results;
    let by_name: Map<String, Value> = entry::input_names(*func).into_iter().zip(call.operands()).collect();
    let extra = ports[call.num_results()..].iter().take_while(|port| port.shape_of.is_none());
    let written: Vec<Value> = extra.filter_map(|port| by_name.get(port.name.as_ref()?).copied()).collect();
    let dtypes = call.results().chain(written.iter().copied()).map(held).chain(std::iter::repeat(DType::I32));
    let types: Vec<Type> =
        program.result_shapes().zip(dtypes).map(|(shape, dtype)| dtype.tensor(cx, &sizes(shape))).collect();

    let mut module = Vec::new();
    program.write_portable(&mut module).map_err(|error| call.error(error))?;
    let op = (b.op(Kind::XlaCallModule).operands(operands).results(types.iter().copied()))
        .attr("module", Attr::string(cx, module))
        .attr("version", VERSION)
        .attr("Sout", Attr::array(cx, types.iter().map(|ty| attrs::shape(cx, ty.shape()))))
        // The program is the same for every platform. With several listed, it would have to take the index of one.
        .attr("platforms", Attr::array(cx, ["CPU"]))
        .attr("disabled_checks", Attr::array(cx, ["platform"]))
        .build();

    let mut results: Vec<Value> = op.results().collect();
    for (port, shape) in ports.iter().zip(op.results()) {
        if let Some(index) = port.shape_of {
            let padded = results[index];
            let rank = padded.ty().rank().unwrap_or_default();
            let start = b.vector(DType::I32, &vec![0; rank]);
            results[index] =
                b.simple(Kind::Slice, [padded, start, shape], padded.ty().with_shape(&vec![DYNAMIC; rank]));
        }
    }
    for (&variable, &value) in written.iter().zip(&results[call.num_results()..]) {
        edit::assign(b, variable, value).build();
    }
    call.replace_with(results.into_iter().take(call.num_results()));
    Ok(())
}

fn sizes(shape: &hlo::TensorType) -> Vec<i64> {
    shape.dims.iter().map(|&size| if size < 0 { DYNAMIC } else { size }).collect()
}
