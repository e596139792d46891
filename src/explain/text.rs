//! A report for the terminal.

use std::io::{self, Write};

use itertools::Itertools;
use tabwriter::TabWriter;

use super::{ClusterReport, Finding, Report, ValueReport, counted, size};

impl Report {
    /// Writes the report for a terminal, with its tables aligned.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let out = &mut TabWriter::new(out);
        writeln!(out, "{}: {}", self.input, self.verdict())?;
        findings(out, "Blockers", &self.blockers)?;
        findings(out, "Warnings", &self.warnings)?;
        heading(out, "Ops that stay on the host", self.host_ops.len())?;
        for left in &self.host_ops {
            let signatures: String = left.signatures.iter().map(|key| plain(key) + " ").collect();
            writeln!(out, "    {signatures}{}\t{}", plain(&left.op.to_string()), plain(&left.reason))?;
        }
        self.clusters.iter().try_for_each(|each| cluster(out, each))?;
        out.flush()
    }

    /// `compiles to 2 clusters`
    pub(super) fn verdict(&self) -> String {
        match self.blockers.len() {
            0 => format!("compiles to {}", counted(self.clusters.len(), "cluster")),
            blockers => format!("does not compile: {}", counted(blockers, "blocker")),
        }
    }
}

/// Keeps a name from the graph on its line and in its column, and from steering the terminal.
fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

fn heading(out: &mut impl Write, title: &str, count: usize) -> io::Result<()> {
    if count > 0 { writeln!(out, "\n  {title} ({count})") } else { Ok(()) }
}

fn findings(out: &mut impl Write, title: &str, findings: &[Finding]) -> io::Result<()> {
    heading(out, title, findings.len())?;
    for Finding { message, place, help } in findings {
        writeln!(out, "    {}", plain(&place.shown().into_iter().chain([message.as_str()]).join(": ")))?;
        help.iter().try_for_each(|help| writeln!(out, "      help: {}", plain(help)))?;
    }
    Ok(())
}

fn cluster(out: &mut impl Write, cluster: &ClusterReport) -> io::Result<()> {
    writeln!(out, "\nCluster {}: {}", plain(&cluster.name), cluster.summary())?;
    for (replica, devices) in cluster.devices.iter().enumerate() {
        writeln!(out, "  replica {replica}: {}", plain(&devices.join(", ")))?;
    }
    values(out, "Arguments", &cluster.arguments)?;
    values(out, "Results", &cluster.results)?;
    heading(out, "Ops on the host", cluster.host_ops.len())?;
    for host in &cluster.host_ops {
        writeln!(out, "    {}\t{} the cluster\t{}", plain(&host.op.to_string()), host.runs.word(), host.reason)?;
    }
    heading(out, "Transfers", cluster.transfers.len())?;
    for transfer in &cluster.transfers {
        let repeated = if transfer.in_loop { ", in a loop" } else { "" };
        writeln!(
            out,
            "    {}\t{}\t{}\t{}{repeated}",
            plain(&transfer.key),
            transfer.direction(),
            transfer.types.join(", "),
            size(transfer.bytes)
        )?;
    }
    heading(out, "Ops on the device", cluster.op_count())?;
    for row in cluster.ops_by_count().chunks(4) {
        writeln!(out, "    {}", row.iter().map(|(name, count)| format!("{count} {}", plain(name))).join("\t"))?;
    }
    Ok(())
}

fn values(out: &mut impl Write, title: &str, values: &[ValueReport]) -> io::Result<()> {
    heading(out, title, values.len())?;
    if !values.is_empty() {
        writeln!(out, "    #\tname\ttype\tper core\tsharding\tfrom")?;
    }
    for (index, value) in values.iter().enumerate() {
        let name = plain(value.name.as_deref().unwrap_or("-")) + if value.is_variable { " (variable)" } else { "" };
        let layout = value
            .sharding
            .as_ref()
            .map(|sharding| format!("\t{sharding}\t{}", plain(&value.source())))
            .unwrap_or_default();
        writeln!(out, "    {index}\t{name}\t{}\t{}{layout}", value.ty, size(value.bytes_per_core))?;
    }
    Ok(())
}
