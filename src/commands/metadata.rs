//! `bridge metadata`: a `TPUCompileMetadataProto`, readably.

use std::io::{self, Write};
use std::path::PathBuf;

use ir::Error;
use itertools::Itertools;
use prost::Message;
use proto::tensorflow::tpu::TpuCompileMetadataProto;
use proto::xla::OpSharding;
use tabwriter::TabWriter;
use tf_dialect::DType;
use xla_sharding::Sharding;

use super::{Failure, files, inputs};

#[derive(clap::Args)]
pub struct Args {
    /// A NAME.metadata.pb from `bridge compile`; `-` is standard input
    file: PathBuf,
    /// Write to FILE instead of standard output
    #[arg(short, value_name = "FILE")]
    o: Option<PathBuf>,
    /// Print every field, as a text proto
    #[arg(long)]
    raw: bool,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let (name, contents) = inputs::read(&args.file)?;
    let Some(metadata) =
        TpuCompileMetadataProto::decode(contents.bytes).ok().filter(|metadata| metadata.num_replicas > 0)
    else {
        let error = Error::new(format_args!("{name} is not a TPUCompileMetadataProto"));
        return Err(error.help("give one of the .metadata.pb files that `bridge compile` writes").into());
    };
    Ok(files::write(args.o.as_deref(), |out| {
        if args.raw { out.write_all(proto::to_text(&metadata).as_bytes()) } else { write(out, metadata) }
    })?)
}

fn write(out: &mut dyn Write, mut metadata: TpuCompileMetadataProto) -> io::Result<()> {
    let out = &mut TabWriter::new(out);
    let (arguments, results) = (std::mem::take(&mut metadata.args), std::mem::take(&mut metadata.retvals));
    let assignment = metadata.device_assignment.take();
    writeln!(out, "{}", proto::to_text(&metadata).trim_end())?;
    for (core, devices) in assignment.iter().flat_map(|assignment| &assignment.computation_devices).enumerate() {
        writeln!(out, "core {core} of each replica is on device: {}", devices.replica_device_ids.iter().join(", "))?;
    }
    writeln!(out, "\nargument\ttype\tkind\tsharding\treplicas")?;
    for (index, argument) in arguments.iter().enumerate() {
        let dtype = DType::from_number(argument.dtype).unwrap_or(DType::Invalid).text();
        let sizes = |shape: &proto::tensorflow::TensorShapeProto| {
            shape.dim.iter().map(|dim| if dim.size < 0 { "?".to_owned() } else { dim.size.to_string() }).join(",")
        };
        let shape = argument.shape.as_ref().filter(|shape| !shape.unknown_rank).map_or_else(|| "*".to_owned(), sizes);
        let same = if argument.is_same_data_across_replicas { "same" } else { "differ" };
        writeln!(
            out,
            "{index}\t{dtype}[{shape}]\t{}\t{}\t{same}",
            argument.kind().as_str_name().to_lowercase(),
            sharding(argument.sharding.as_ref())
        )?;
    }
    writeln!(out, "\nresult\tsharding")?;
    results
        .iter()
        .enumerate()
        .try_for_each(|(index, result)| writeln!(out, "{index}\t{}", sharding(result.sharding.as_ref())))?;
    out.flush()
}

fn sharding(proto: Option<&OpSharding>) -> String {
    proto
        .map_or(Ok(Sharding::Replicated), Sharding::from_proto)
        .map_or_else(|error| format!("invalid: {error}"), |sharding| sharding.to_string())
}
