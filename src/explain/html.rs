//! A report as one page, with no script and nothing to fetch. `maud` escapes all text from the graph.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use tf_dialect::prelude::IndexMap;

use super::{ClusterReport, Finding, Report, ValueReport, counted, pictures, size};

/// More kinds of values than this are left to the full table.
const MOST_GROUPS: usize = 24;

impl Report {
    /// The report as one page that needs no other file.
    pub fn to_html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (self.input) " · bridge explain" }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    h1 { (self.input) }
                    p.verdict.blocked[!self.blockers.is_empty()] { (self.verdict()) }
                    (findings("Blockers", "blocker", &self.blockers))
                    (findings("Warnings", "warning", &self.warnings))
                    @if !self.clusters.is_empty() { (pictures::host_and_clusters(&self.clusters)) }
                    @if !self.host_ops.is_empty() {
                        h2 { "Ops that stay on the host" }
                        (table(&["Op", "Signatures", "Why"], self.host_ops.iter().map(|left| html! {
                            td { code { (left.op) } } td { (left.signatures.join(", ")) } td { (left.reason) }
                        })))
                    }
                    @for (index, each) in self.clusters.iter().enumerate() { (cluster(index, each)) }
                }
            }
        };
        page.into_string()
    }
}

fn findings(title: &str, class: &str, findings: &[Finding]) -> Markup {
    html! {
        @if !findings.is_empty() { h2 { (title) } }
        @for finding in findings {
            div class=(class) {
                @if let Some(place) = finding.place.shown() { code { (place) } " " }
                (finding.message)
                @if let Some(help) = &finding.help { div.help { (help) } }
            }
        }
    }
}

fn cluster(index: usize, cluster: &ClusterReport) -> Markup {
    html! {
        section id={ "cluster-" (index) } {
            h2 { (cluster.name) " " small { (cluster.summary()) } }
            @if !cluster.devices.is_empty() {
                details {
                    summary { "Devices" }
                    (table(&["Replica", "Logical cores"], cluster.devices.iter().enumerate().map(|(replica, cores)| html! {
                        td.whole { (replica) } td { code { (cores.join(", ")) } }
                    })))
                }
            }
            (values("Arguments", &cluster.arguments))
            (values("Results", &cluster.results))
            @if !cluster.host_ops.is_empty() {
                h3 { "Ops on the host" }
                (table(&["Op", "Runs", "Why"], cluster.host_ops.iter().map(|host| html! {
                    td { code { (host.op) } } td { (host.runs.word()) " the cluster" } td { (host.reason) }
                })))
            }
            @if !cluster.transfers.is_empty() {
                h3 { "Transfers" }
                (table(&["Key", "Direction", "Values", "Size"], cluster.transfers.iter().map(|transfer| html! {
                    td { code { (transfer.key) } }
                    td { (transfer.direction()) @if transfer.in_loop { ", in a loop" } }
                    td { code { (transfer.types.join(", ")) } }
                    td.whole { (size(transfer.bytes)) }
                })))
            }
            h3 { "Ops on the device " small { (cluster.op_count()) } }
            p.counts { @for (name, count) in cluster.ops_by_count() { span { (name) " " b { (count) } } " " } }
        }
    }
}

/// Values that look alike share a row, the heaviest first; all of them are in a table that starts closed.
fn values(title: &str, values: &[ValueReport]) -> Markup {
    let mut groups = IndexMap::<_, Vec<&ValueReport>>::default();
    for value in values {
        groups.entry((&value.ty, &value.sharding, value.is_variable)).or_default().push(value);
    }
    let total = |values: &mut dyn Iterator<Item = &ValueReport>| {
        values.map(|value| value.bytes_per_core).try_fold(0u64, |sum, bytes| sum.checked_add(bytes?))
    };
    let mut groups: Vec<_> = groups.into_values().map(|group| (total(&mut group.iter().copied()), group)).collect();
    groups.sort_by_key(|&(total, _)| std::cmp::Reverse(total));
    let name = |value: &ValueReport| {
        html! {
            (value.name.as_deref().unwrap_or("–"))
            @if value.is_variable { " " span.tag { "variable" } }
        }
    };
    let sharding = |value: &ValueReport| {
        html! {
            code { (value.sharding.as_deref().unwrap_or("–")) }
            div.help { (value.source()) }
        }
    };
    html! {
        @if !values.is_empty() {
            h3 { (title) " " small { (values.len()) ", " (size(total(&mut values.iter()))) " per core" } }
            (table(&["Name", "Type", "Per core", "Sharding", "Tiles"], groups.iter().take(MOST_GROUPS).map(|(bytes, group)| html! {
                td { (name(group[0])) @if group.len() > 1 { div.help { "and " (group.len() - 1) " alike" } } }
                td.whole { code { (group[0].ty) } }
                td.whole { (size(*bytes)) }
                td { (sharding(group[0])) }
                td { (pictures::tiling(group[0])) }
            })))
            details {
                summary { "All " (counted(values.len(), "value")) ", in order" }
                (table(&["#", "Name", "Type", "Per core", "Sharding"], values.iter().enumerate().map(|(index, value)| html! {
                    td.whole { (index) } td { (name(value)) } td.whole { code { (value.ty) } }
                    td.whole { (size(value.bytes_per_core)) } td { (sharding(value)) }
                })))
                @if groups.len() > MOST_GROUPS {
                    (table(&["Type", "Sharding", "Tiles"], groups[MOST_GROUPS..].iter().map(|(_, group)| html! {
                        td.whole { code { (group[0].ty) } } td { (sharding(group[0])) } td { (pictures::tiling(group[0])) }
                    })))
                }
            }
        }
    }
}

fn table(columns: &[&str], rows: impl Iterator<Item = Markup>) -> Markup {
    html! { table { thead { tr { @for column in columns { th { (column) } } } } tbody { @for row in rows { tr { (row) } } } } }
}
