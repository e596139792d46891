//! Puts a new cluster in a `tf_device.replicate`, which takes over its replicated inputs and outputs.

use tf_dialect::limits;
use tf_dialect::prelude::*;
use tf_dialect::source::Source;
use tf_dialect::types::compatible_shapes;
use tf_dialect::views::Replicate;

use crate::prepare::{check_input_count, check_output_count, cores_per_replica};

/// Returns the op that now stands where the cluster stood.
pub fn replicate<'s>(cluster: Op<'s>, metadata: Op<'s>) -> Result<Op<'s>> {
    let cx = cluster.cx();
    let (replicas, cores) = (metadata.required("num_replicas", Attr::as_int)?, cores_per_replica(metadata));
    if !(1..=limits::REPLICAS as i64).contains(&replicas) {
        let at = if replicas < 1 {
            cluster.body().ops_without_terminator().next_back().unwrap_or(metadata)
        } else {
            metadata
        };
        bail!(at, "is in a cluster of {replicas} replicas";
            "set num_replicas to a number from 1 to {}", limits::REPLICAS);
    }
    let outputs: Vec<Outputs> = cluster.results().map(Outputs::of).collect();
    if replicas == 1 {
        return Ok(cluster);
    }
    let (b, body) = (Builder::before(cluster), Block::new(cx, []));
    let inside = Builder::at_end(body).at(cluster.loc());
    let inputs = Inputs::of(cluster, replicas, cores)?;
    let mut mapping: Mapping =
        inputs.in_order().map(|input| (input.result(0), body.add_arg(argument_type(input)))).collect();
    for &partitioned in &inputs.partitioned {
        inside.copy_mapped(partitioned, &mut mapping);
    }
    let place = b.op(Kind::NoOp).build();
    inside.insert(cluster).remap_operands(&mapping);
    for op in inputs.partitioned.iter().filter(|op| op.is_unused()) {
        op.erase();
    }

    let uses: Vec<Few<Use>> = cluster.results().map(Value::uses).collect();
    let mut returned = Vec::new();
    let first_returned: Vec<usize> = std::iter::zip(cluster.results(), &outputs)
        .map(|(result, outputs)| {
            outputs.returned(inside, result, replicas, cores).map(|values| (returned.len(), returned.extend(values)).0)
        })
        .collect::<Result<_>>()?;
    inside.effect(Kind::DeviceReturn, returned);

    let operands = |inputs: &[Op<'s>]| inputs.iter().flat_map(|input| input.operands()).collect::<Vec<_>>();
    let mut new = Builder::before(place).replicate(
        replicas as usize,
        &operands(&inputs.replicated),
        &operands(&inputs.packed),
        body,
    );
    let mirrored: Vec<i64> = (0..)
        .zip(inputs.in_order())
        .filter(|(_, input)| input.flag("is_mirrored_variable"))
        .map(|(index, _)| index)
        .collect();
    if !mirrored.is_empty() {
        new = new.attr(names::MIRRORED_VARIABLE_INDICES, Attr::array(cx, mirrored));
    }
    let replicate: Replicate = new.build().view().expect("just built");
    place.erase();
    for ((outputs, uses), first) in outputs.iter().zip(uses).zip(first_returned) {
        outputs.redirect(replicate, first, &uses)?;
    }
    Ok(replicate.op())
}

/// The replicas' operands may say less than the input's result, or more.
fn argument_type(input: Op) -> Type {
    if input.flag("is_packed") { input.operand(0).ty() } else { input.result(0).ty() }
}

/// All replicas run one program, which is compiled for one shape.
fn check_shapes_agree(input: Op) -> Result<()> {
    let whole = input.result(0).ty();
    let Some(odd) = input.operands().find(|part| !compatible_shapes(part.ty().shape(), whole.shape())) else {
        return Ok(());
    };
    bail!(input, "gives its replicas a {whole}, but {} is a {}", Source::of(odd), odd.ty();
        "pad the inputs of all replicas to one shape");
}

/// What a cluster captures that differs between replicas.
#[derive(Default)]
struct Inputs<'s> {
    replicated: Vec<Op<'s>>,
    packed: Vec<Op<'s>>,
    /// These move into the body, between its arguments and the cluster.
    partitioned: Vec<Op<'s>>,
}

impl<'s> Inputs<'s> {
    fn of(cluster: Op, replicas: i64, cores: i64) -> Result<Inputs> {
        let (mut inputs, mut seen) = (Inputs::default(), Set::default());
        for def in cluster.captured_values().into_iter().filter_map(Value::def) {
            let mut sources = Few::from_slice(&[def]);
            if def.is(Kind::TPUPartitionedInputV2) {
                check_input_count(def, cores, "cores")?;
                inputs.partitioned.push(def);
                sources = def.operands().filter_map(Value::def).collect();
            }
            for input in sources.into_iter().filter(|&op| op.is(Kind::TPUReplicatedInput) && seen.insert(op)) {
                check_input_count(input, replicas, "replicas")?;
                check_shapes_agree(input)?;
                (if input.flag("is_packed") { &mut inputs.packed } else { &mut inputs.replicated }).push(input);
            }
        }
        Ok(inputs)
    }

    fn in_order(&self) -> impl Iterator<Item = Op<'s>> {
        self.replicated.iter().chain(&self.packed).copied()
    }
}

/// The `TPUPartitionedOutputV2`s that take one result of a cluster apart, each with its replica.
struct Outputs<'s>(Vec<(usize, Op<'s>)>);

impl<'s> Outputs<'s> {
    /// Also drops the Identity that the front end puts before each, which would need the whole value.
    fn of(result: Value) -> Outputs {
        let mut found = Vec::new();
        for replica in result.users().into_iter().filter(|op| op.is(Kind::TPUReplicatedOutput)).flat_map(Op::results) {
            for mut user in replica.users() {
                let mut identities = Vec::new();
                while user.is(Kind::Identity)
                    && let Some(only) = user.result(0).only_use()
                {
                    identities.push(user);
                    user = only.op;
                }
                if user.is(Kind::TPUPartitionedOutputV2) {
                    for identity in identities.into_iter().rev() {
                        identity.replace_with(identity.operands());
                    }
                    found.push((replica.index(), user));
                }
            }
        }
        Outputs(found)
    }

    /// What the body returns for this result: itself, or each core's part.
    fn returned(&self, inside: Builder<'s>, result: Value<'s>, replicas: i64, cores: i64) -> Result<Vec<Value<'s>>> {
        let Some(&(_, first)) = self.0.first() else { return Ok(vec![result]) };
        let count = self.0.iter().map(|&(replica, _)| replica).collect::<Set<_>>().len();
        ensure!(count as i64 == replicas, first, "partitions the result of {count} of {replicas} replicas";
            "partition it for all of them, or for none");
        self.0.iter().try_for_each(|&(_, output)| check_output_count(output, cores, "cores"))?;
        Ok(inside.op_like(first).operand(result).results(first.result_types()).build().results().collect())
    }

    /// Gives the replicate's results, from those of its `first` returned value on, to the former `uses`.
    fn redirect(&self, replicate: Replicate, first: usize, uses: &[Use]) -> Result<()> {
        for &(replica, output) in &self.0 {
            output.replace_with((first..).map(|part| replicate.replica_result(part, replica)));
        }
        for operand in uses {
            let (user, whole_is_gone) = (operand.op, !self.0.is_empty());
            if whole_is_gone && !(user.is(Kind::TPUReplicatedOutput) && user.is_unused()) {
                bail!(user, "is used both whole and partitioned"; "return the value twice from the computation");
            } else if user.is(Kind::TPUReplicatedOutput) {
                check_output_count(user, replicate.n() as i64, "replicas")?;
                user.replace_with((0..).map(|replica| replicate.replica_result(first, replica)));
            } else {
                // Session graphs use a cluster's value directly, and mean the first replica's.
                operand.set(replicate.replica_result(first, 0));
            }
        }
        Ok(())
    }
}
