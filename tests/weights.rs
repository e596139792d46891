//! Weights are held once, however they come and whatever they become.

mod compile_op;
#[allow(dead_code, reason = "other tests use the rest")]
mod desk;

use desk::Desk;
use proto::Message;
use proto::tensorflow::attr_value::Value;
use proto::tensorflow::{AttrValue, GraphDef, NodeDef};

const MEGABYTES: usize = 32;

/// `x + w`, where the constant is of `count` floats.
fn frozen_graph(count: usize) -> GraphDef {
    let float = "value { type: DT_FLOAT }";
    let shape = format!("{{ dim {{ size: {count} }} }}");
    let mut graph: GraphDef = proto::from_text(&format!(
        "node {{ name: 'w' op: 'Const' attr {{ key: 'dtype' {float} }}
                 attr {{ key: 'value' value {{ tensor {{ dtype: DT_FLOAT tensor_shape {shape} }} }} }} }}
         node {{ name: 'x' op: 'Placeholder' attr {{ key: 'dtype' {float} }} attr {{ key: 'shape' value {{ shape {shape} }} }} }}
         node {{ name: 'y' op: 'AddV2' input: ['x', 'w'] attr {{ key: 'T' {float} }} }}
         versions {{ producer: 1500 }}"
    ))
    .unwrap();
    let Some(AttrValue { value: Some(Value::Tensor(tensor)) }) = graph.node[0].attr.get_mut("value") else { panic!() };
    tensor.tensor_content = Vec::from_iter(0..=250).repeat(count / 60)[..4 * count].to_vec().into();
    graph
}

fn on_tpu(mut graph: GraphDef) -> GraphDef {
    let mut metadata: NodeDef =
        proto::from_text("name: 'metadata' op: 'TPUReplicateMetadata' attr { key: 'num_replicas' value { i: 1 } }")
            .unwrap();
    for node in [&mut graph.node[2], &mut metadata] {
        node.attr.insert("_tpu_replicate".into(), AttrValue { value: Some(Value::S("cluster".into())) });
    }
    graph.node[2].input.push("^metadata".into());
    graph.node.push(metadata);
    graph
}

fn peak_megabytes(desk: &Desk, command: &str) -> usize {
    let said = desk.succeed(&format!("rm -rf out; /usr/bin/time -f %M bridge {command} -o out 2>&1 | tail -1"));
    String::from_utf8(said).unwrap().trim().parse::<usize>().unwrap() >> 10
}

#[test]
fn no_command_holds_a_second_copy() {
    let desk = Desk::with("");
    for (name, count) in [("small", 4096), ("large", MEGABYTES << 18)] {
        desk.write(&format!("{name}.pb"), frozen_graph(count).encode_to_vec());
        desk.write(&format!("{name}.tpu.pb"), on_tpu(frozen_graph(count)).encode_to_vec());
        desk.succeed(&format!("bridge import {name}.pb -o {name}.mlir"));
    }
    for command in [
        "opt SIZE.mlir",
        "lower --emit hlo SIZE.mlir",
        "lower --emit portable SIZE.pb",
        "cluster --emit graphdef SIZE.pb",
        "compile SIZE.pb",
        "compile --output y SIZE.tpu.pb",
        "explain SIZE.pb",
    ] {
        let [small, large] = ["small", "large"].map(|size| peak_megabytes(&desk, &command.replace("SIZE", size)));
        assert!(large < small + MEGABYTES * 3 / 2, "{command}: {small} MB, and with the weights {large} MB");
    }

    // They come through text unchanged, and only once.
    let host =
        GraphDef::decode(&desk.succeed("bridge compile --emit hlo large.mlir -o all; cat all/host.pb")[..]).unwrap();
    let in_functions = host.library.iter().flat_map(|library| &library.function).flat_map(|def| &def.node_def);
    let value = |node: &NodeDef| node.attr.get("value").cloned();
    let values: Vec<AttrValue> = host.node.iter().chain(in_functions).filter_map(value).collect();
    assert!(values == [value(&frozen_graph(MEGABYTES << 18).node[0]).unwrap()]);
}

#[test]
fn a_compile_op_holds_the_weights_of_its_cluster_as_text() {
    let (desk, graph) = (Desk::with(""), on_tpu(frozen_graph(1 << 18)));
    desk.write("in.pb", graph.encode_to_vec());
    desk.succeed("bridge compile in.pb --output y -o out --dump-dir dumps");
    let module = compile_op::device_module(&desk, "out");

    let Some(Value::Tensor(weights)) = &graph.node[0].attr["value"].value else { panic!() };
    let digits: String = weights.tensor_content.iter().map(|byte| format!("{byte:02X}")).collect();
    assert!(String::from_utf8_lossy(&module).contains(&format!("dense<\"0x{digits}\">")));
}
