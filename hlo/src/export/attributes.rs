//! Each primitive's name and attributes in StableHLO, which its text and its two kinds of bytecode all follow.

use std::borrow::Cow;
use std::collections::BTreeMap;

use self::Attribute::{Flag, I32, I64, List};
use crate::program::{Body, MAIN};
use crate::vhlo::code;
use crate::{
    Channel, Convolution, CustomCall, Dynamic, Element, Extents, Groups, Id, Indexing, Op, Order, Port, Precision,
    Program, Window,
};

impl Op {
    pub(super) fn stablehlo_name(&self, operands: usize) -> &'static str {
        match self {
            Self::Parameter | Self::ExtraResult => unreachable!("these are values, and no region lists them"),
            Self::Constant(_) => "constant",
            Self::Iota(_) => "iota",
            Self::Unary(op) => op.stablehlo(),
            Self::Binary(op) => op.stablehlo(),
            Self::Compare(..) => "compare",
            Self::Select => "select",
            Self::Convert => "convert",
            Self::Bitcast => "bitcast_convert",
            Self::ReducePrecision { .. } => "reduce_precision",
            Self::Broadcast(_) => "broadcast_in_dim",
            Self::Reshape => "reshape",
            Self::Transpose(_) => "transpose",
            Self::Reverse(_) => "reverse",
            Self::Slice(_) => "slice",
            Self::Pad(_) => "pad",
            Self::Concatenate(_) => "concatenate",
            Self::DynamicSlice => "dynamic_slice",
            Self::DynamicUpdateSlice => "dynamic_update_slice",
            Self::Gather(_) => "gather",
            Self::Scatter(..) => "scatter",
            Self::Dot(_) => "dot_general",
            Self::Convolution(_) => "convolution",
            Self::Cholesky => "cholesky",
            Self::TriangularSolve(_) => "triangular_solve",
            Self::Fft(..) => "fft",
            Self::Reduce(..) => "reduce",
            Self::ReduceWindow(..) => "reduce_window",
            Self::SelectAndScatter(..) => "select_and_scatter",
            Self::Sort(..) => "sort",
            Self::While(_) => "while",
            Self::Case(_) => "case",
            Self::OptimizationBarrier => "optimization_barrier",
            Self::Rng(_) => "rng",
            Self::RngBitGenerator(_) => "rng_bit_generator",
            Self::ReplicaId => "replica_id",
            Self::PartitionId => "partition_id",
            Self::AllReduce(..) => "all_reduce",
            Self::ReduceScatter(..) => "reduce_scatter",
            Self::AllGather(..) => "all_gather",
            Self::AllToAll(..) => "all_to_all",
            Self::CollectivePermute(_) => "collective_permute",
            Self::AfterAll if operands == 0 => "create_token",
            Self::AfterAll => "after_all",
            Self::Send(_) => "send",
            Self::Recv(_) => "recv",
            Self::Infeed => "infeed",
            Self::Outfeed => "outfeed",
            Self::CustomCall(_) => "custom_call",
            Self::Dynamic(op) => match **op {
                Dynamic::SizeOf(_) => "get_dimension_size",
                Dynamic::Iota(_) => "dynamic_iota",
                Dynamic::Broadcast(_) => "dynamic_broadcast_in_dim",
                Dynamic::Reshape => "dynamic_reshape",
                Dynamic::Slice => "real_dynamic_slice",
                Dynamic::Pad => "dynamic_pad",
                Dynamic::Gather(_) => "dynamic_gather",
                Dynamic::Assertion(_) => "custom_call",
            },
        }
    }
}

/// An attribute's value, whatever form it is written in.
pub(super) enum Attribute<'p> {
    Flag(bool),
    I32(i32),
    I64(i64),
    Text(Cow<'p, [u8]>),
    Array(Extents),
    /// A matrix of integers, by rows.
    Table {
        rows: usize,
        columns: usize,
        cells: Vec<i64>,
    },
    /// The layout of a tensor of this rank.
    RowMajor(usize),
    Choice(Choice),
    /// How a custom call's target is called.
    ApiVersion(i32),
    List(Vec<Attribute<'p>>),
    Dictionary(Attributes<'p>),
    /// A dictionary whose names are the user's.
    Strings(&'p BTreeMap<String, String>),
    /// `#stablehlo.NAME<FIELDS>`.
    Structure(&'static str, Attributes<'p>),
    ConvolutionAxes(&'p Convolution<i64>),
    Channel {
        handle: i64,
        kind: i64,
    },
    /// The type of the function with this body.
    Signature(&'p Body),
}

pub(super) type Attributes<'p> = Vec<(&'static str, Attribute<'p>)>;

/// A variant of an enum, as its name in the text and as its number in VHLO.
pub(super) struct Choice {
    pub kind: Enum,
    pub variant: &'static str,
    pub number: usize,
}

/// An enum's name in the text, and its code in VHLO.
pub(super) struct Enum {
    pub name: &'static str,
    pub code: usize,
}

const COMPARISON_DIRECTION: Enum = Enum { name: "comparison_direction", code: code::COMPARISON_DIRECTION };
const COMPARISON_TYPE: Enum = Enum { name: "comparison_type", code: code::COMPARISON_TYPE };
const FFT_TYPE: Enum = Enum { name: "fft_type", code: code::FFT_TYPE };
const PRECISION: Enum = Enum { name: "precision", code: code::PRECISION };
const RNG_ALGORITHM: Enum = Enum { name: "rng_algorithm", code: code::RNG_ALGORITHM };
const RNG_DISTRIBUTION: Enum = Enum { name: "rng_distribution", code: code::RNG_DISTRIBUTION };
const TRANSPOSE: Enum = Enum { name: "transpose", code: code::TRANSPOSE };

impl Enum {
    fn choice(self, variant: &'static str, number: usize) -> Attribute<'static> {
        Attribute::Choice(Choice { kind: self, variant, number })
    }
}

impl<'p> Attribute<'p> {
    pub fn text(text: &'p str) -> Self {
        Self::Text(text.as_bytes().into())
    }
}

/// StableHLO's numbers for the kinds of channel.
const DEVICE_TO_DEVICE: i64 = 1;
const DEVICE_TO_HOST: i64 = 2;
const HOST_TO_DEVICE: i64 = 3;

impl Port {
    pub(super) fn attributes(&self) -> Attributes<'_> {
        let mut all = vec![];
        if let Some(name) = &self.name {
            all.push(("bridge.name", Attribute::text(name)));
        }
        if let Some(result) = self.shape_of {
            all.push(("bridge.shape_of", I32(result as i32)));
        }
        if self.same_across_replicas {
            all.push(("mhlo.is_same_data_across_replicas", Flag(true)));
        }
        if let Some(sharding) = &self.sharding {
            all.push(("mhlo.sharding", Attribute::text(&sharding.text)));
        }
        if let Some(result) = self.aliased_result {
            all.push(("tf.aliasing_output", I32(result as i32)));
        }
        all
    }
}

impl Program {
    /// All but the module's name.
    pub(super) fn module_attributes(&self) -> Attributes<'_> {
        let counts =
            [("mhlo.num_partitions", self.interface.partitions), ("mhlo.num_replicas", self.interface.replicas)];
        let counts = counts.into_iter().filter_map(|(name, count)| Some((name, I32(count? as i32))));
        // Without this mark, TensorFlow's XlaCallModule does not make the sizes static.
        let mark = self.has_symbols().then_some(("jax.uses_shape_polymorphism", Attribute::Flag(true)));
        mark.into_iter().chain(counts).collect()
    }

    pub(super) fn main_attributes(&self) -> Attributes<'_> {
        let main = &self.graph.regions[MAIN];
        vec![
            ("arg_attrs", port_dictionaries(&self.interface.parameters, main.parameters.len())),
            ("function_type", Attribute::Signature(main)),
            ("res_attrs", port_dictionaries(&self.interface.results, main.results.len())),
            ("sym_name", Attribute::text("main")),
        ]
    }

    /// Of an instruction other than a constant.
    pub(super) fn attributes(&self, id: Id) -> Attributes<'_> {
        let mut all = self.inherent_attributes(id);
        let Some(annotation) = self.graph.annotations.get(&id) else { return all };
        if !annotation.frontend_attributes.is_empty() {
            all.push(("mhlo.frontend_attributes", Attribute::Strings(&annotation.frontend_attributes)));
        }
        let Some(sharding) = &annotation.sharding else { return all };
        let instruction = &self.graph[id];
        // XLA reads one sharding for each result, except on a transfer.
        let is_per_result = instruction.results > 1 && !matches!(instruction.op, Op::Recv(_));
        if is_per_result && sharding.proto.tuple_shardings.is_empty() {
            let each = vec![sharding.text.as_str(); instruction.results as usize];
            all.push(("mhlo.sharding", Attribute::Text(format!("{{{}}}", each.join(", ")).into_bytes().into())));
        } else {
            all.push(("mhlo.sharding", Attribute::text(&sharding.text)));
        }
        all
    }

    fn inherent_attributes(&self, id: Id) -> Attributes<'_> {
        match &self.graph[id].op {
            Op::Iota(axis) => vec![("iota_dimension", number(*axis))],
            Op::Compare(direction, order) => {
                let mut all = vec![];
                if *order == Order::Total {
                    all.push(("compare_type", COMPARISON_TYPE.choice("TOTALORDER", 2)));
                }
                all.push((
                    "comparison_direction",
                    COMPARISON_DIRECTION.choice(direction.stablehlo(), direction.vhlo()),
                ));
                all
            }
            Op::ReducePrecision { exponent_bits, mantissa_bits } => {
                vec![("exponent_bits", I32(*exponent_bits)), ("mantissa_bits", I32(*mantissa_bits))]
            }
            Op::Broadcast(kept) => vec![("broadcast_dimensions", axes(kept))],
            Op::Transpose(order) => vec![("permutation", axes(order))],
            Op::Reverse(along) | Op::Reduce(along, _) => vec![("dimensions", axes(along))],
            Op::Slice(spans) => vec![
                ("limit_indices", array(spans, |span| span.limit)),
                ("start_indices", array(spans, |span| span.start)),
                ("strides", array(spans, |span| span.stride)),
            ],
            Op::Pad(paddings) => vec![
                ("edge_padding_high", array(paddings, |padding| padding.high)),
                ("edge_padding_low", array(paddings, |padding| padding.low)),
                ("interior_padding", array(paddings, |padding| padding.interior)),
            ],
            Op::Concatenate(axis) => vec![("dimension", number(*axis))],
            Op::DynamicSlice => vec![("slice_sizes", Attribute::Array(self.shape(id).dims.clone()))],
            Op::Gather(gather) => {
                let mut all = gather_attributes(&gather.indexing);
                all.push(("slice_sizes", array(&gather.sizes, |size| *size)));
                all
            }
            Op::Scatter(indexing, _) => vec![
                ("scatter_dimension_numbers", indexing_structure("scatter", indexing, Indexing::SCATTER_NAMES)),
                ("indices_are_sorted", Flag(indexing.sorted)),
            ],
            Op::Dot(dot) => {
                let fields = vec![
                    ("lhs_batching_dimensions", axes(&dot.batch[0])),
                    ("rhs_batching_dimensions", axes(&dot.batch[1])),
                    ("lhs_contracting_dimensions", axes(&dot.contracting[0])),
                    ("rhs_contracting_dimensions", axes(&dot.contracting[1])),
                ];
                with_precision(vec![("dot_dimension_numbers", Attribute::Structure("dot", fields))], dot.precision)
            }
            Op::Convolution(conv) => {
                let all = vec![
                    ("dimension_numbers", Attribute::ConvolutionAxes(conv)),
                    ("batch_group_count", I64(conv.batch_groups)),
                    ("feature_group_count", I64(conv.feature_groups)),
                    ("lhs_dilation", array(&conv.window, |axis| axis.base_dilation)),
                    ("rhs_dilation", array(&conv.window, |axis| axis.dilation)),
                ];
                with_precision(with_sliding(all, &conv.window), conv.precision)
            }
            Op::Cholesky => vec![("lower", Flag(true))],
            Op::TriangularSolve(solve) => {
                let (variant, number) = if solve.adjoint { ("ADJOINT", 3) } else { ("NO_TRANSPOSE", 1) };
                vec![
                    ("left_side", Flag(true)),
                    ("lower", Flag(solve.lower)),
                    ("unit_diagonal", Flag(solve.unit_diagonal)),
                    ("transpose_a", TRANSPOSE.choice(variant, number)),
                ]
            }
            Op::Fft(kind, lengths) => vec![
                ("fft_length", array(lengths, |length| *length)),
                ("fft_type", FFT_TYPE.choice(kind.stablehlo(), kind.vhlo())),
            ],
            Op::ReduceWindow(window, _) => {
                let all = vec![
                    ("base_dilations", array(window, |axis| axis.base_dilation)),
                    ("window_dilations", array(window, |axis| axis.dilation)),
                    ("window_dimensions", array(window, |axis| axis.size)),
                ];
                with_sliding(all, window)
            }
            Op::SelectAndScatter(window, _) => {
                with_sliding(vec![("window_dimensions", array(window, |axis| axis.size))], window)
            }
            Op::Sort(axis, _) => vec![("dimension", number(*axis)), ("is_stable", Flag(true))],
            Op::Rng(kind) => vec![("rng_distribution", RNG_DISTRIBUTION.choice(kind.stablehlo(), kind.vhlo()))],
            Op::RngBitGenerator(kind) => vec![("rng_algorithm", RNG_ALGORITHM.choice(kind.stablehlo(), kind.vhlo()))],
            Op::AllReduce(groups, _) => collective(groups, []),
            Op::ReduceScatter(groups, axis, _) => collective(groups, [("scatter_dimension", *axis)]),
            Op::AllGather(groups, axis) => collective(groups, [("all_gather_dim", *axis)]),
            Op::AllToAll(groups, axis) => {
                let count = groups.replicas[0].len();
                collective(groups, [("concat_dimension", *axis), ("split_count", count), ("split_dimension", *axis)])
            }
            Op::CollectivePermute(pairs) => vec![("source_target_pairs", table(pairs, 2))],
            Op::Send(channel) => transfer(channel, DEVICE_TO_HOST),
            Op::Recv(channel) => transfer(channel, HOST_TO_DEVICE),
            Op::Infeed => {
                let shapes = self.graph.results(id).map(|result| self.shape(result));
                let tensors = shapes.filter(|shape| shape.element != Element::Token);
                let layouts = tensors.map(|shape| List((0..shape.rank()).rev().map(number).collect()));
                vec![("layout", List(layouts.collect()))]
            }
            Op::CustomCall(call) => self.custom_call_attributes(id, call),
            Op::Dynamic(op) => match &**op {
                Dynamic::SizeOf(axis) => vec![("dimension", number(*axis))],
                Dynamic::Iota(axis) => vec![("iota_dimension", number(*axis))],
                Dynamic::Broadcast(kept) => vec![("broadcast_dimensions", axes(kept))],
                Dynamic::Gather(indexing) => gather_attributes(indexing),
                Dynamic::Assertion(message) => vec![
                    ("call_target_name", Attribute::text("shape_assertion")),
                    ("error_message", Attribute::text(message)),
                    ("has_side_effect", Flag(true)),
                ],
                Dynamic::Reshape | Dynamic::Slice | Dynamic::Pad => vec![],
            },
            _ => vec![],
        }
    }

    fn custom_call_attributes<'p>(&'p self, id: Id, call: &'p CustomCall) -> Attributes<'p> {
        let mut all = vec![("call_target_name", Attribute::text(&call.target))];
        if !call.backend_config.is_empty() {
            all.push(("backend_config", Attribute::Text(Cow::Borrowed(&call.backend_config))));
        }
        if call.returns_status {
            all.push(("api_version", Attribute::ApiVersion(3)));
        }
        if call.is_row_major {
            let layout = |value: Id| Attribute::RowMajor(self.shape(value).rank());
            all.push(("operand_layouts", List(self.graph[id].operands.iter().copied().map(layout).collect())));
            all.push(("result_layouts", List(self.graph.results(id).map(layout).collect())));
        }
        if call.has_side_effect {
            all.push(("has_side_effect", Flag(true)));
        }
        all
    }
}

fn port_dictionaries(ports: &[Port], count: usize) -> Attribute<'_> {
    let dictionary = |index: usize| Attribute::Dictionary(ports.get(index).map(Port::attributes).unwrap_or_default());
    List((0..count).map(dictionary).collect())
}

fn number(number: usize) -> Attribute<'static> {
    I64(number as i64)
}

fn array<T>(items: &[T], number: impl Fn(&T) -> i64) -> Attribute<'static> {
    Attribute::Array(items.iter().map(number).collect())
}

pub(super) fn axes(axes: &[usize]) -> Attribute<'static> {
    array(axes, |&axis| axis as i64)
}

fn table(rows: &[impl AsRef<[i64]>], columns: usize) -> Attribute<'static> {
    Attribute::Table { rows: rows.len(), columns, cells: rows.iter().flat_map(AsRef::as_ref).copied().collect() }
}

fn with_sliding<'p>(mut all: Attributes<'p>, window: &[Window<i64>]) -> Attributes<'p> {
    let padding: Vec<_> = window.iter().map(|axis| [axis.low, axis.high]).collect();
    all.extend([("padding", table(&padding, 2)), ("window_strides", array(window, |axis| axis.stride))]);
    all
}

fn with_precision(mut all: Attributes, precision: [Precision; 2]) -> Attributes {
    if precision != [Precision::Default; 2] {
        all.push(("precision_config", precision_config(precision)));
    }
    all
}

pub(super) fn precision_config(precision: [Precision; 2]) -> Attribute<'static> {
    List(precision.map(|each| PRECISION.choice(each.stablehlo(), each.vhlo())).into())
}

fn gather_attributes(indexing: &Indexing) -> Attributes<'static> {
    vec![
        ("dimension_numbers", indexing_structure("gather", indexing, Indexing::GATHER_NAMES)),
        ("indices_are_sorted", Flag(indexing.sorted)),
    ]
}

fn indexing_structure(kind: &'static str, indexing: &Indexing, names: [&'static str; 5]) -> Attribute<'static> {
    let Indexing { window_axes, collapsed_axes, operand_batch_axes, indices_batch_axes, indexed_axes, .. } = indexing;
    let lists = [window_axes, collapsed_axes, operand_batch_axes, indices_batch_axes, indexed_axes];
    let mut fields: Attributes = names.into_iter().zip(lists).map(|(name, list)| (name, axes(list))).collect();
    fields.push(("index_vector_dim", number(indexing.index_axis)));
    Attribute::Structure(kind, fields)
}

fn transfer(channel: &Channel, host_kind: i64) -> Attributes<'static> {
    let kind = if channel.is_host_transfer { host_kind } else { DEVICE_TO_DEVICE };
    vec![
        ("channel_handle", Attribute::Channel { handle: channel.handle, kind }),
        ("is_host_transfer", Flag(channel.is_host_transfer)),
    ]
}

fn collective<const N: usize>(groups: &Groups, numbers: [(&'static str, usize); N]) -> Attributes<'static> {
    let mut all = vec![];
    if let Some(handle) = groups.channel {
        all.push(("channel_handle", Attribute::Channel { handle, kind: DEVICE_TO_DEVICE }));
    }
    all.push(("replica_groups", table(&groups.replicas, groups.replicas.first().map_or(0, Vec::len))));
    all.extend(numbers.map(|(name, value)| (name, number(value))));
    all
}
