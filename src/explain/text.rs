//! A report for the terminal: a summary that fits one screen, or everything.

use std::hash::Hash;
use std::io::{self, Write};

use itertools::Itertools;
use tabwriter::TabWriter;
use tf_dialect::prelude::IndexMap;

use super::summary::{self, Answer, flops, share};
use super::{ClusterReport, Cost, Finding, HostOp, LeftOp, Report, ValueReport, layers, size};

/// How many rows a table of the summary has.
const FEW: usize = 3;
/// The same for the tables that are read first.
const SEVERAL: usize = 5;
/// In the summary, in characters.
const LONGEST_NAME: usize = 64;

impl Report {
    /// Writes the summary for a terminal: what the costliest cluster costs, and the first rows of each table.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        Writer { out: TabWriter::new(out), is_full: false }.report(self)
    }

    /// Writes the summary of every cluster, with all of its values and ops.
    pub fn write_full_text(&self, out: &mut dyn Write) -> io::Result<()> {
        Writer { out: TabWriter::new(out), is_full: true }.report(self)
    }
}

struct Writer<'a> {
    out: TabWriter<&'a mut dyn Write>,
    is_full: bool,
}

impl Writer<'_> {
    fn report(&mut self, report: &Report) -> io::Result<()> {
        writeln!(self.out, "{}: {}", plain(&report.input), report.verdict())?;
        self.findings("Blockers", &report.blockers, SEVERAL)?;
        self.findings("Warnings", &report.warnings, FEW)?;
        self.left_ops(&report.host_ops)?;
        let by_flops = report.clusters_by_flops();
        if by_flops.len() > 1 {
            self.clusters(&by_flops)?;
        }
        if self.is_full {
            report.clusters.iter().try_for_each(|cluster| self.cluster(cluster))?;
        } else if let Some((_, costliest)) = by_flops.first() {
            self.cluster(costliest)?;
            writeln!(self.out, "\n--all lists every cluster, layer, value and op")?;
        }
        self.out.flush()
    }

    fn row<const N: usize>(&mut self, cells: [&str; N]) -> io::Result<()> {
        writeln!(self.out, "    {}", cells.map(plain).join("\t").trim_end())
    }

    fn first<'r, T>(&self, rows: &'r [T], most: usize) -> &'r [T] {
        if self.is_full { rows } else { &rows[..most.min(rows.len())] }
    }

    /// The end of a long name tells most.
    fn shortened(&self, name: &str) -> String {
        match name.char_indices().nth_back(LONGEST_NAME) {
            Some((start, _)) if !self.is_full => format!("…{}", &name[start..]),
            _ => name.to_owned(),
        }
    }

    /// Writes the heading of a table that is not empty, and gives the rows to show.
    fn table<'r, T>(&mut self, title: &str, rows: &'r [T], most: usize) -> io::Result<&'r [T]> {
        let shown = self.first(rows, most);
        match (shown.len(), rows.len()) {
            (_, 0) => {}
            (shown, all) if shown < all => writeln!(self.out, "\n  {title} ({shown} of {all})")?,
            _ => writeln!(self.out, "\n  {title}")?,
        }
        Ok(shown)
    }

    /// In the summary, the first of the rows that are alike stands for all; the words say how many more there are.
    fn grouped<'r, T, K: Hash + Eq>(&self, rows: &'r [T], key: impl Fn(&'r T) -> K) -> Vec<(&'r T, String)> {
        if self.is_full {
            return rows.iter().map(|row| (row, String::new())).collect();
        }
        let mut groups = IndexMap::default();
        for row in rows {
            groups.entry(key(row)).or_insert((row, 0)).1 += 1;
        }
        groups.into_values().map(|(first, count)| (first, and_alike(count))).collect()
    }

    fn findings(&mut self, title: &str, findings: &[Finding], most: usize) -> io::Result<()> {
        let groups = self.grouped(findings, |finding| (&finding.message, &finding.help));
        for (finding, others) in self.table(title, &groups, most)? {
            let place = finding.place.shown().map(|place| format!("{place}{others}: ")).unwrap_or_default();
            self.row([&format!("{place}{}", finding.message)])?;
            for note in self.first(&finding.notes, FEW) {
                self.row([&format!("  note: {note}")])?;
            }
            finding.help.iter().try_for_each(|help| self.row([&format!("  help: {help}")]))?;
        }
        Ok(())
    }

    fn left_ops(&mut self, ops: &[LeftOp]) -> io::Result<()> {
        let groups = self.grouped(ops, |left| (&left.op.op, &left.reason));
        for (left, others) in self.table("Ops that stay on the host", &groups, SEVERAL)? {
            let signatures: String = left.signatures.iter().map(|key| format!("{key} ")).collect();
            self.row([&format!("{signatures}{}{others}", left.op), &left.reason])?;
        }
        Ok(())
    }

    fn clusters(&mut self, by_flops: &[(usize, &ClusterReport)]) -> io::Result<()> {
        for (_, cluster) in self.table("Clusters", by_flops, FEW)? {
            let figures = cluster.cost.as_ref().map(|cost| (flops(cost.flops), size(Some(cost.memory_per_core.total))));
            let (flops, memory) = figures.unwrap_or_default();
            self.row([&cluster.name, &cluster.summary(), &flops, &memory])?;
        }
        Ok(())
    }

    fn cluster(&mut self, cluster: &ClusterReport) -> io::Result<()> {
        writeln!(self.out, "\nCluster {}: {}", plain(&cluster.name), cluster.summary())?;
        writeln!(self.out, "\n  {}", cluster.basis())?;
        for Answer { question, figure, detail } in cluster.answers() {
            self.row([question, &figure, &detail])?;
        }
        cluster.cost.iter().try_for_each(|cost| self.layers(cost))?;
        let shardings = cluster.cost.as_ref().map_or(&[][..], |cost| &cost.shardings);
        if self.is_full {
            self.all_values("Arguments", &cluster.arguments)?;
            self.all_values("Results", &cluster.results)?;
            self.all_values("Shardings inside the step", shardings)?;
            self.host_ops(&cluster.host_ops)?;
            self.transfers_and_devices(cluster)
        } else {
            self.largest_values("Largest arguments", &cluster.arguments)?;
            self.largest_values("Shardings inside the step", shardings)?;
            self.host_ops(&cluster.host_ops)
        }
    }

    fn layers(&mut self, cost: &Cost) -> io::Result<()> {
        let groups = match self.is_full {
            true => cost.layers.iter().map(|layer| vec![layer]).collect(),
            false => layers::alike(&cost.layers),
        };
        for group in self.table(cost.layers_title(), &groups, SEVERAL)? {
            let (count, name) =
                (layers::flops_of(group), format!("{}{}", self.shortened(group[0].label()), and_alike(group.len())));
            self.row([&share(count, cost.flops), &flops(count), &name, &layers::ops_of(group)])?;
        }
        Ok(())
    }

    fn largest_values(&mut self, title: &str, values: &[ValueReport]) -> io::Result<()> {
        let groups = summary::alike(values);
        for group in self.table(title, &groups, FEW)? {
            let value = group.first;
            let bytes = match group.count {
                1 => format!("{} a core", size(value.bytes_per_core)),
                count => format!("{count} x {} a core", size(value.bytes_per_core)),
            };
            let name = format!("{}{}", self.shortened(&value.label_with_role()), and_alike(group.count));
            self.row([&bytes, &value.ty, value.sharding.as_deref().unwrap_or_default(), &name])?;
        }
        Ok(())
    }

    fn all_values(&mut self, title: &str, values: &[ValueReport]) -> io::Result<()> {
        if !self.table(title, values, FEW)?.is_empty() {
            self.row(["#", "name", "type", "per core", "sharding", "from"])?;
        }
        for (index, value) in values.iter().enumerate() {
            let (bytes, sharding) = (size(value.bytes_per_core), value.sharding.as_deref().unwrap_or_default());
            self.row([&index.to_string(), &value.label_with_role(), &value.ty, &bytes, sharding, &value.source()])?;
        }
        Ok(())
    }

    fn host_ops(&mut self, ops: &[HostOp]) -> io::Result<()> {
        let groups = self.grouped(ops, |host| (&host.op.op, host.runs.word(), &host.reason));
        for (host, others) in self.table("Ops on the host", &groups, FEW)? {
            let timing = format!("{} the cluster", host.runs.word());
            self.row([&format!("{}{others}", host.op.brief()), &timing, &host.reason])?;
        }
        Ok(())
    }

    fn transfers_and_devices(&mut self, cluster: &ClusterReport) -> io::Result<()> {
        for transfer in self.table("Transfers", &cluster.transfers, FEW)? {
            let bytes = format!("{}{}", size(transfer.bytes), if transfer.in_loop { ", in a loop" } else { "" });
            self.row([&transfer.key, transfer.direction(), &transfer.types.join(", "), &bytes])?;
        }
        for row in self.table("Ops on the device", &cluster.ops_by_count(), FEW)?.chunks(4) {
            let mut cells = row.iter().map(|(name, count)| format!("{count} {}", plain(name)));
            writeln!(self.out, "    {}", cells.join("\t"))?;
        }
        for (replica, devices) in self.table("Devices", &cluster.devices, FEW)?.iter().enumerate() {
            self.row([&format!("replica {replica}"), &devices.join(", ")])?;
        }
        Ok(())
    }
}

/// Keeps a name from the graph on its line and in its column, and from steering the terminal.
fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { plain.extend(c.escape_default()) } else { plain.push(c) }
    }
    plain
}

/// What follows the first of `count` things that share a row.
fn and_alike(count: usize) -> String {
    if count > 1 { format!(" and {} alike", count - 1) } else { String::new() }
}
