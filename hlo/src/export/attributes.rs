//! Each primitive's name and attributes in StableHLO.

use super::stablehlo::Printer;
use crate::{Channel, ConvAxes, Dynamic, Element, Groups, Id, Indexing, Op, Order, Precision, Window};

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

/// StableHLO's numbers for the kinds of channel.
const DEVICE_TO_DEVICE: i64 = 1;
const DEVICE_TO_HOST: i64 = 2;
const HOST_TO_DEVICE: i64 = 3;

impl Printer<'_> {
    pub(super) fn attributes(&mut self, id: Id) {
        self.inherent_attributes(id);
        let Some(annotation) = self.program.graph.annotations.get(&id) else { return };
        if !annotation.frontend_attributes.is_empty() {
            self.key("mhlo.frontend_attributes").put("{");
            self.list(&annotation.frontend_attributes, |p, (name, value)| {
                p.attribute_name(name).put(" = ").string(value.as_bytes())
            })
            .put("}");
        }
        let Some(sharding) = &annotation.sharding else { return };
        let instruction = &self.program.graph[id];
        // XLA reads one sharding for each result, except on a transfer.
        let is_per_result = instruction.results > 1 && !matches!(instruction.op, Op::Recv(_));
        if is_per_result && sharding.proto.tuple_shardings.is_empty() {
            let each = vec![sharding.text.as_str(); instruction.results as usize];
            self.key("mhlo.sharding").string(format!("{{{}}}", each.join(", ")).as_bytes());
        } else {
            self.key("mhlo.sharding").string(sharding.text.as_bytes());
        }
    }

    fn inherent_attributes(&mut self, id: Id) -> &mut Self {
        let program = self.program;
        match &program.graph[id].op {
            Op::Iota(axis) => self.number_attribute("iota_dimension", *axis),
            Op::Compare(direction, order) => {
                if *order == Order::Total {
                    self.choice("compare_type", "comparison_type", "TOTALORDER");
                }
                self.choice("comparison_direction", "comparison_direction", direction.stablehlo())
            }
            Op::ReducePrecision { exponent_bits, mantissa_bits } => self
                .key("exponent_bits")
                .int(*exponent_bits)
                .put(" : i32")
                .key("mantissa_bits")
                .int(*mantissa_bits)
                .put(" : i32"),
            Op::Broadcast(axes) => self.array("broadcast_dimensions", axes, |axis| *axis),
            Op::Transpose(order) => self.array("permutation", order, |axis| *axis),
            Op::Reverse(axes) | Op::Reduce(axes, _) => self.array("dimensions", axes, |axis| *axis),
            Op::Slice(spans) => self
                .array("limit_indices", spans, |span| span.limit)
                .array("start_indices", spans, |span| span.start)
                .array("strides", spans, |span| span.stride),
            Op::Pad(paddings) => self
                .array("edge_padding_high", paddings, |padding| padding.high)
                .array("edge_padding_low", paddings, |padding| padding.low)
                .array("interior_padding", paddings, |padding| padding.interior),
            Op::Concatenate(axis) => self.number_attribute("dimension", *axis),
            Op::DynamicSlice => self.array("slice_sizes", &program.shape(id).dims, |size| *size),
            Op::Gather(gather) => {
                self.key("dimension_numbers")
                    .put("#stablehlo.gather<")
                    .indexing(&gather.indexing, Indexing::GATHER_NAMES);
                self.array("slice_sizes", &gather.sizes, |size| *size)
            }
            Op::Scatter(indexing, _) => self
                .key("scatter_dimension_numbers")
                .put("#stablehlo.scatter<")
                .indexing(indexing, Indexing::SCATTER_NAMES),
            Op::Dot(dot) => {
                let fields = [
                    ("lhs_batching_dimensions", &dot.batch[0]),
                    ("rhs_batching_dimensions", &dot.batch[1]),
                    ("lhs_contracting_dimensions", &dot.contracting[0]),
                    ("rhs_contracting_dimensions", &dot.contracting[1]),
                ];
                self.key("dot_dimension_numbers")
                    .put("#stablehlo.dot<")
                    .axis_fields(fields)
                    .put(">")
                    .precision(dot.precision)
            }
            Op::Convolution(conv) => {
                self.key("dimension_numbers").put("#stablehlo.conv<").roles(&conv.input, "b", "f").put("x");
                self.roles(&conv.kernel, "o", "i").put("->").roles(&conv.output, "b", "f").put(">");
                self.number_attribute("batch_group_count", conv.batch_groups);
                self.number_attribute("feature_group_count", conv.feature_groups);
                self.array("lhs_dilation", &conv.window, |axis| axis.base_dilation);
                self.array("rhs_dilation", &conv.window, |axis| axis.dilation)
                    .sliding(&conv.window)
                    .precision(conv.precision)
            }
            Op::Cholesky => self.flag("lower", true),
            Op::TriangularSolve(solve) => self
                .flag("left_side", true)
                .flag("lower", solve.lower)
                .flag("unit_diagonal", solve.unit_diagonal)
                .choice("transpose_a", "transpose", if solve.adjoint { "ADJOINT" } else { "NO_TRANSPOSE" }),
            Op::Fft(kind, lengths) => {
                self.array("fft_length", lengths, |n| *n).choice("fft_type", "fft_type", kind.stablehlo())
            }
            Op::ReduceWindow(window, _) => self
                .array("base_dilations", window, |axis| axis.base_dilation)
                .array("window_dilations", window, |axis| axis.dilation)
                .array("window_dimensions", window, |axis| axis.size)
                .sliding(window),
            Op::SelectAndScatter(window, _) => {
                self.array("window_dimensions", window, |axis| axis.size).sliding(window)
            }
            Op::Sort(axis, _) => self.number_attribute("dimension", *axis).flag("is_stable", true),
            Op::Rng(distribution) => self.choice("rng_distribution", "rng_distribution", distribution.stablehlo()),
            Op::RngBitGenerator(algorithm) => self.choice("rng_algorithm", "rng_algorithm", algorithm.stablehlo()),
            Op::AllReduce(groups, _) => self.groups(groups),
            Op::ReduceScatter(groups, axis, _) => self.groups(groups).number_attribute("scatter_dimension", *axis),
            Op::AllGather(groups, axis) => self.groups(groups).number_attribute("all_gather_dim", *axis),
            Op::AllToAll(groups, axis) => self
                .groups(groups)
                .number_attribute("concat_dimension", *axis)
                .number_attribute("split_count", groups.replicas[0].len())
                .number_attribute("split_dimension", *axis),
            Op::CollectivePermute(pairs) => self.table("source_target_pairs", pairs, 2),
            Op::Send(channel) => self.transfer(channel, DEVICE_TO_HOST),
            Op::Recv(channel) => self.transfer(channel, HOST_TO_DEVICE),
            Op::Infeed => {
                let shapes = program
                    .graph
                    .results(id)
                    .map(|id| program.shape(id))
                    .filter(|shape| shape.element != Element::Token);
                self.key("layout").put("[");
                self.list(shapes, |p, shape| p.put("[").list((0..shape.rank()).rev(), Self::int).put("]")).put("]")
            }
            Op::CustomCall(call) => {
                self.key("call_target_name").string(call.target.as_bytes());
                if !call.backend_config.is_empty() {
                    self.key("backend_config").string(&call.backend_config);
                }
                if call.returns_status {
                    self.key("api_version").put("3 : i32");
                }
                if call.is_row_major {
                    self.row_major_layouts("operand_layouts", program.graph[id].operands.iter().copied());
                    self.row_major_layouts("result_layouts", program.graph.results(id));
                }
                if call.has_side_effect { self.flag("has_side_effect", true) } else { self }
            }
            Op::Dynamic(op) => match &**op {
                Dynamic::SizeOf(axis) => self.number_attribute("dimension", *axis),
                Dynamic::Iota(axis) => self.number_attribute("iota_dimension", *axis),
                Dynamic::Broadcast(axes) => self.array("broadcast_dimensions", axes, |axis| *axis),
                Dynamic::Gather(indexing) => {
                    self.key("dimension_numbers").put("#stablehlo.gather<").indexing(indexing, Indexing::GATHER_NAMES)
                }
                Dynamic::Assertion(message) => {
                    self.key("call_target_name").string(b"shape_assertion");
                    self.key("error_message").string(message.as_bytes()).flag("has_side_effect", true)
                }
                Dynamic::Reshape | Dynamic::Slice | Dynamic::Pad => self,
            },
            _ => self,
        }
    }

    fn attribute_name(&mut self, name: &str) -> &mut Self {
        let is_identifier = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && name.chars().all(|each| each.is_ascii_alphanumeric() || each == '_');
        if is_identifier { self.put(name) } else { self.string(name.as_bytes()) }
    }

    fn row_major_layouts(&mut self, name: &str, values: impl Iterator<Item = Id>) -> &mut Self {
        self.key(name).put("[").list(values, |p, id| {
            let rank = p.program.shape(id).rank();
            p.put("dense<");
            if rank > 0 {
                p.put("[").list((0..rank).rev(), Self::int).put("]");
            }
            p.put("> : tensor<").int(rank).put("xindex>")
        });
        self.put("]")
    }

    fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        self.key(name).put(if value { "true" } else { "false" })
    }

    fn number_attribute(&mut self, name: &str, value: impl itoa::Integer) -> &mut Self {
        self.key(name).int(value).put(" : i64")
    }

    fn choice(&mut self, name: &str, kind: &str, value: &str) -> &mut Self {
        self.key(name).put("#stablehlo<").put(kind).put(" ").put(value).put(">")
    }

    fn array<T, N: itoa::Integer>(&mut self, name: &str, items: &[T], number: impl Fn(&T) -> N) -> &mut Self {
        self.key(name).put(if items.is_empty() { "array<i64" } else { "array<i64: " });
        self.list(items, |p, item| p.int(number(item))).put(">")
    }

    fn table(&mut self, name: &str, rows: &[impl AsRef<[i64]>], columns: usize) -> &mut Self {
        let (open, close) = if rows.is_empty() { ("dense<", ">") } else { ("dense<[", "]>") };
        self.key(name)
            .put(open)
            .list(rows, |p, row| p.put("[").list(row.as_ref(), |p, &n| p.int(n)).put("]"))
            .put(close);
        self.put(" : tensor<").int(rows.len()).put("x").int(columns).put("xi64>")
    }

    fn sliding(&mut self, window: &[Window<i64>]) -> &mut Self {
        let padding: Vec<_> = window.iter().map(|axis| [axis.low, axis.high]).collect();
        self.table("padding", &padding, 2).array("window_strides", window, |axis| axis.stride)
    }

    fn axis_fields<'a>(&mut self, fields: impl IntoIterator<Item = (&'a str, &'a Vec<usize>)>) -> &mut Self {
        let present = fields.into_iter().filter(|(_, axes)| !axes.is_empty());
        self.list(present, |p, (name, axes)| p.put(name).put(" = [").list(axes, |p, &axis| p.int(axis)).put("]"))
    }

    fn indexing(&mut self, indexing: &Indexing, names: [&str; 5]) -> &mut Self {
        let Indexing { window_axes, collapsed_axes, operand_batch_axes, indices_batch_axes, indexed_axes, .. } =
            indexing;
        let fields = [window_axes, collapsed_axes, operand_batch_axes, indices_batch_axes, indexed_axes];
        self.axis_fields(names.into_iter().zip(fields)).put(if fields.iter().all(|axes| axes.is_empty()) {
            ""
        } else {
            ", "
        });
        self.put("index_vector_dim = ").int(indexing.index_axis).put(">").flag("indices_are_sorted", indexing.sorted)
    }

    fn roles(&mut self, axes: &ConvAxes, batch: &str, feature: &str) -> &mut Self {
        self.put("[").list(0..axes.spatial.len() + 2, |p, axis| {
            match axes.spatial.iter().position(|&spatial| spatial == axis) {
                Some(position) => p.int(position),
                None => p.put(if axis == axes.batch { batch } else { feature }),
            }
        });
        self.put("]")
    }

    fn precision(&mut self, precision: [Precision; 2]) -> &mut Self {
        if precision == [Precision::Default; 2] {
            return self;
        }
        self.key("precision_config").put("[");
        self.list(precision, |p, each| p.put("#stablehlo<precision ").put(each.stablehlo()).put(">")).put("]")
    }

    fn channel(&mut self, handle: i64, kind: i64) -> &mut Self {
        self.key("channel_handle")
            .put("#stablehlo.channel_handle<handle = ")
            .int(handle)
            .put(", type = ")
            .int(kind)
            .put(">")
    }

    fn transfer(&mut self, channel: &Channel, host_kind: i64) -> &mut Self {
        self.channel(channel.handle, if channel.is_host_transfer { host_kind } else { DEVICE_TO_DEVICE });
        self.flag("is_host_transfer", channel.is_host_transfer)
    }

    fn groups(&mut self, groups: &Groups) -> &mut Self {
        if let Some(handle) = groups.channel {
            self.channel(handle, DEVICE_TO_DEVICE);
        }
        self.table("replica_groups", &groups.replicas, groups.replicas.first().map_or(0, Vec::len))
    }
}
