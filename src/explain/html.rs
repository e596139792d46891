//! A report as one page, with no script and nothing to fetch. `maud` escapes all text from the graph.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::summary::{self, Alike, flops, percent, share};
use super::{ClusterReport, Cost, Finding, Report, ValueReport, counted, layers, pictures, size};

/// More rows than this are left to a table that starts closed.
const MOST_ROWS: usize = 6;
/// The picture shows the costliest clusters.
const MOST_PICTURED: usize = 4;

impl Report {
    /// The report as one page that needs no other file.
    pub fn to_html(&self) -> String {
        let by_flops = self.clusters_by_flops();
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
                    @if !by_flops.is_empty() { (pictures::host_and_clusters(&by_flops[..by_flops.len().min(MOST_PICTURED)])) }
                    (findings("Warnings", "warning", &self.warnings))
                    @if by_flops.len() > 1 {
                        h2 { "Clusters " small { (by_flops.len()) } }
                        (long_table(&["Name", "Devices", "Compute", "Memory a core"], &by_flops, |(index, cluster)| html! {
                            td { a href={ "#cluster-" (index) } { (cluster.name) } } td { (cluster.summary()) }
                            @if let Some(cost) = &cluster.cost {
                                td.whole { (flops(cost.flops)) } td.whole { (size(Some(cost.memory_per_core.total))) }
                            }
                        }))
                    }
                    @if !self.host_ops.is_empty() {
                        h2 { "Ops that stay on the host " small { (self.host_ops.len()) } }
                        (long_table(&["Op", "Signatures", "Why"], &self.host_ops, |left| html! {
                            td { code { (left.op) } } td { (left.signatures.join(", ")) } td { (left.reason) }
                        }))
                    }
                    @for (index, each) in by_flops { (cluster(index, each)) }
                }
            }
        };
        page.into_string()
    }
}

fn findings(title: &str, class: &str, findings: &[Finding]) -> Markup {
    let list = |findings: &[Finding]| {
        html! {
            @for finding in findings {
                div class=(class) {
                    @if let Some(place) = finding.place.shown() { code { (place) } " " }
                    (finding.message)
                    @for note in &finding.notes { div.help { "note: " (note) } }
                    @if let Some(help) = &finding.help { div.help { "help: " (help) } }
                }
            }
        }
    };
    html! { @if !findings.is_empty() { h2 { (title) } (with_rest_closed(findings, list)) } }
}

fn cluster(index: usize, cluster: &ClusterReport) -> Markup {
    html! {
        section id={ "cluster-" (index) } {
            h2 { (cluster.name) " " small { (cluster.summary()) } }
            h3 { (cluster.basis()) }
            table.answers { @for answer in cluster.answers() {
                tr { th { (answer.question) } td.whole { b { (answer.figure) } } td { (answer.detail) } }
            } }
            @if let Some(cost) = &cluster.cost {
                (layers(cost))
                (values("Shardings inside the step", &cost.shardings))
            }
            (values("Arguments", &cluster.arguments))
            (values("Results", &cluster.results))
            @if !cluster.host_ops.is_empty() {
                h3 { "Ops on the host " small { (cluster.host_ops.len()) } }
                (long_table(&["Op", "Runs", "Why"], &cluster.host_ops, |host| html! {
                    td { code { (host.op.brief()) } } td { (host.runs.word()) " the cluster" } td { (host.reason) }
                }))
            }
            @if !cluster.transfers.is_empty() {
                h3 { "Transfers " small { (cluster.transfers.len()) } }
                (long_table(&["Key", "Direction", "Values", "Size"], &cluster.transfers, |transfer| html! {
                    td { code { (transfer.key) } }
                    td { (transfer.direction()) @if transfer.in_loop { ", in a loop" } }
                    td { code { (transfer.types.join(", ")) } }
                    td.whole { (size(transfer.bytes)) }
                }))
            }
            h3 { "Ops on the device " small { (cluster.op_count()) } }
            p.counts { @for (name, count) in cluster.ops_by_count() { span { (name) " " b { (count) } } " " } }
            @if !cluster.devices.is_empty() {
                details {
                    summary { "Devices" }
                    (table(&["Replica", "Logical cores"], cluster.devices.iter().enumerate().map(|(replica, cores)| html! {
                        td.whole { (replica) } td { code { (cores.join(", ")) } }
                    })))
                }
            }
        }
    }
}

fn layers(cost: &Cost) -> Markup {
    html! {
        @if !cost.layers.is_empty() {
            h3 { (cost.layers_title()) }
            (long_table(&["Name", "Each", "Together", "Share"], &layers::alike(&cost.layers), |group| html! {
                @let together = layers::flops_of(group);
                td {
                    (group[0].label()) " " small { (layers::ops_of(group)) }
                    @if group.len() > 1 {
                        details { summary { "and " (group.len() - 1) " alike" } @for layer in &group[1..] { div { (layer.name) } } }
                    }
                }
                td.whole { (flops(group[0].flops)) }
                td.whole { (flops(together)) }
                td.whole { span.bar style={ "width: " (format!("{:.1}", percent(together, cost.flops))) "px" } {} (share(together, cost.flops)) }
            }))
        }
    }
}

/// Values that look alike share a row, the heaviest first; all of them are in a table that starts closed.
fn values(title: &str, values: &[ValueReport]) -> Markup {
    let name = |value: &ValueReport| {
        html! {
            span title=[&value.name] { (value.label) }
            @if value.is_variable { " " span.tag { "variable" @if value.crosses { ", on the host" } } }
        }
    };
    let sharding = |value: &ValueReport| {
        html! {
            code { (value.sharding.as_deref().unwrap_or("–")) }
            div.help { (value.source()) }
        }
    };
    let columns = ["Name", "Type", "Per core", "Count", "Together", "Sharding", "Tiles"];
    html! {
        @if !values.is_empty() {
            h3 { (title) " " small { (values.len()) } }
            (long_table(&columns, &summary::alike(values), |&Alike { first, count, bytes_per_core }| html! {
                td { (name(first)) @if count > 1 { div.help { "and " (count - 1) " alike" } } }
                td.whole { code { (first.ty) } }
                td.whole { (size(first.bytes_per_core)) }
                td.whole { (count) }
                td.whole { (size(bytes_per_core)) }
                td { (sharding(first)) }
                td { (pictures::tiling(first)) }
            }))
            details {
                summary { "All " (counted(values.len(), "value")) ", in order" }
                (table(&["#", "Name", "Type", "Per core", "Sharding"], values.iter().enumerate().map(|(index, value)| html! {
                    td.whole { (index) } td { (name(value)) } td.whole { code { (value.ty) } }
                    td.whole { (size(value.bytes_per_core)) } td { (sharding(value)) }
                })))
            }
        }
    }
}

fn with_rest_closed<T>(rows: &[T], show: impl Fn(&[T]) -> Markup) -> Markup {
    let (first, rest) = rows.split_at(rows.len().min(MOST_ROWS));
    html! { (show(first)) @if !rest.is_empty() { details { summary { (rest.len()) " more" } (show(rest)) } } }
}

fn long_table<T>(columns: &[&str], rows: &[T], cells: impl Fn(&T) -> Markup) -> Markup {
    with_rest_closed(rows, |rows| table(columns, rows.iter().map(&cells)))
}

fn table(columns: &[&str], rows: impl Iterator<Item = Markup>) -> Markup {
    html! { table { thead { tr { @for column in columns { th { (column) } } } } tbody { @for row in rows { tr { (row) } } } } }
}
