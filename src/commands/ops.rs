//! `bridge ops`: the ops that phase 2 lowers.

use std::io::{self, Write};

use ir::Error;
use itertools::Itertools;
use phase2_lowering::{REFUSALS, SupportedOp, supported_ops};

use super::{Failure, files};

#[derive(clap::Args)]
pub struct Args {
    /// List only the ops whose name or family contains this, in any case
    filter: Option<String>,
    /// Write the page docs/ops.md
    #[arg(long)]
    markdown: bool,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let filter = args.filter.unwrap_or_default().to_lowercase();
    let mut ops = supported_ops();
    ops.retain(|op| op.name.to_lowercase().contains(filter.trim_start_matches("tf.")) || op.family.contains(&filter));
    if ops.is_empty() {
        return Err(Error::new(format_args!("no supported op matches '{filter}'"))
            .help("`bridge ops` lists them all")
            .into());
    }
    Ok(files::write(None, |out| if args.markdown { page(out, ops) } else { table(out, &ops) })?)
}

fn table(out: &mut dyn Write, ops: &[SupportedOp]) -> io::Result<()> {
    let [names, families] = ops.iter().fold([0, 0], |[a, b], op| [a.max(op.name.len()), b.max(op.family.len())]);
    ops.iter().try_for_each(|op| writeln!(out, "{:names$}  {:families$}  {}", op.name, op.family, op.types_text()))
}

fn page(out: &mut dyn Write, mut ops: Vec<SupportedOp>) -> io::Result<()> {
    writeln!(out, "# Supported ops\n")?;
    writeln!(out, "Phase 2 lowers these {} ops. `bridge ops --markdown` writes this page from the rules.", ops.len())?;
    writeln!(out, "The types are those of an op's data; \"any\" is every numeric and boolean type.")?;
    writeln!(
        out,
        "The page ends with [what is refused](#what-is-refused), and [Lowering](lowering.md) lists the limits."
    )?;
    ops.sort_by_key(|op| op.family);
    for family in ops.chunk_by(|a, b| a.family == b.family) {
        let (initial, rest) = family[0].family.split_at(1);
        writeln!(out, "\n## {}{rest}\n\n| Op | Types |\n|---|---|", initial.to_uppercase())?;
        family.iter().try_for_each(|op| writeln!(out, "| `{}` | {} |", op.name, op.types_text()))?;
    }
    refusals(out)
}

fn refusals(out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n## What is refused\n")?;
    writeln!(
        out,
        "Every op that is not listed above. TensorFlow compiles none of them for XLA either, except these:\n"
    )?;
    writeln!(out, "| Ops | Why each is refused |\n|---|---|")?;
    for refusal in REFUSALS {
        let names =
            refusal.kinds.iter().filter_map(|kind| kind.graph_name()).map(|name| format!("`{name}`")).join(", ");
        writeln!(out, "| {names} | {} |", refusal.reason)?;
    }
    Ok(())
}
