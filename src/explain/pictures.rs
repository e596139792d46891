//! The page's pictures, as inline SVG.

use itertools::Itertools;
use maud::{Markup, html};
use xla_sharding::Sharding;

use super::{ClusterReport, HostTiming, Traffic, ValueReport, counted, size, sum};

/// The host on the left, and a row for each cluster, given with its index, with what crosses between them in a step.
pub fn host_and_clusters(clusters: &[(usize, &ClusterReport)]) -> Markup {
    const ROW: usize = 104;
    const MOST_CORES: usize = 64;
    let height = ROW * clusters.len();
    let row = |position: usize, index: usize, cluster: &ClusterReport| {
        let cost = cluster.cost.as_ref();
        let each = if cluster.replicas > 1 { " a replica" } else { "" };
        let crossing =
            |traffic: Option<&Traffic>| traffic.map(|traffic| format!("{}{each}", size(Some(traffic.total))));
        let resident = cluster.arguments.iter().filter(|value| value.is_variable && !value.crosses);
        let (variables, bytes) = (resident.clone().count(), sum(resident.filter_map(|value| value.bytes)));
        let on_host = |timing: HostTiming| cluster.host_ops.iter().filter(|op| op.runs == timing).count();
        let timings = [HostTiming::Before, HostTiming::During, HostTiming::After]
            .into_iter()
            .filter(|&timing| on_host(timing) > 0);
        let arrow = |y: usize, class: &str, path: &str, label: String| {
            html! {
                path class=(class) d=(path) transform={ "translate(0 " (y) ")" } {}
                text.label x="330" y=(y - 5) { (label) }
            }
        };
        let (right, left) = ("M204 0H456m-8 -4l8 4l-8 4", "M456 0H204m8 -4l-8 4l8 4");
        let cores = cluster.replicas * cluster.cores_per_replica;
        html! {
            g transform={ "translate(0 " (ROW * position) ")" } {
                @for (line, timing) in timings.enumerate() { text x="16" y=(48 + 17 * line) { (counted(on_host(timing), "op")) " " (timing.word()) } }
                (arrow(26, "arrow", right, crossing(cost.map(|cost| &cost.from_host)).unwrap_or_default()))
                @if !cluster.transfers.is_empty() { (arrow(56, "arrow transfer", &[right, left].concat(), counted(cluster.transfers.len(), "transfer"))) }
                (arrow(86, "arrow", left, crossing(cost.map(|cost| &cost.to_host)).unwrap_or_default()))
                a href={ "#cluster-" (index) } {
                    rect.box x="460" y="4" width="436" height=(ROW - 8) rx="6" {}
                    text.name x="474" y="26" { (cluster.name.chars().take(48).collect::<String>()) }
                    text x="474" y="45" { (cluster.summary()) ", " (counted(cluster.op_count(), "op")) }
                    @if variables > 0 { text x="474" y="62" { "keeps " (counted(variables, "variable")) " on the device, " (size(Some(bytes))) } }
                    @for core in 0..cores.min(MOST_CORES) {
                        rect x=(474 + 12 * (core % 32)) y=(70 + 12 * (core / 32)) width="10" height="10" fill=(color(core / cluster.cores_per_replica.max(1))) {}
                    }
                    @if cores > MOST_CORES { text x="862" y="91" { "…" } }
                }
            }
        }
    };
    html! {
        svg.overview viewBox={ "0 0 900 " (height) } role="img" aria-label="The host and its clusters" {
            rect.box x="4" y="4" width="196" height=(height - 8) rx="6" {}
            text.name x="16" y="26" { "Host" }
            @for (position, (index, cluster)) in clusters.iter().enumerate() { (row(position, *index, cluster)) }
        }
    }
}

/// A grid with each tile's cores: the last dimension that is cut runs across, and the others down.
pub fn tiling(value: &ValueReport) -> Markup {
    const CELL: (usize, usize) = (44, 20);
    const MOST_CELLS: usize = 16;
    let Some((shape, sharding)) = &value.layout else { return html! {} };
    let cells: Vec<(Vec<i64>, String)> = match (sharding, sharding.as_tiling()) {
        (_, Some(tiling)) => {
            let index = |mut at: i64| {
                let mut digits: Vec<i64> =
                    tiling.splits().iter().rev().map(|&count| (at % count, at /= count).0).collect();
                digits.reverse();
                digits
            };
            (0..)
                .zip(tiling.devices().chunks(tiling.devices_per_tile()))
                .map(|(at, cores)| (index(at), cores.iter().join(",")))
                .collect()
        }
        (Sharding::Maximal(core), _) => vec![(Vec::new(), core.to_string())],
        _ => vec![(Vec::new(), "all".to_owned())],
    };
    let columns =
        cells.last().and_then(|(index, _)| index.iter().rfind(|&&last| last > 0)).map_or(1, |&last| last as usize + 1);
    let cut_only_rows =
        cells.last().is_some_and(|(index, _)| shape.len() > 1 && index.iter().skip(1).all(|&last| last == 0));
    let columns = if cut_only_rows { 1 } else { columns };
    let (width, height) = (columns.min(MOST_CELLS) * CELL.0, cells.len().div_ceil(columns).min(MOST_CELLS) * CELL.1);
    let shown = cells.iter().enumerate().filter(|(at, _)| at % columns < MOST_CELLS && at / columns < MOST_CELLS);
    html! {
        svg.tiles width=(width) height=(height) role="img" aria-label="The cores that hold each tile" {
            @for (at, (_, cores)) in shown {
                svg x=(at % columns * CELL.0) y=(at / columns * CELL.1) width=(CELL.0) height=(CELL.1) {
                    title { "cores " (cores) }
                    rect width="100%" height="100%" fill=(color(at)) {}
                    text x="50%" y="14" { (cores) }
                }
            }
        }
        @if cells.len() > 1 { div.help { (counted(cells.len(), "tile")) " of [" (sharding.tile_shape(shape).iter().join(",")) "]" } }
        @if value.padding_bytes > 0 { div.help { (size(Some(value.padding_bytes))) " of padding" } }
    }
}

/// Neighbors get far-apart hues.
fn color(index: usize) -> String {
    format!("hsl({} 60% 76%)", (210 + index * 137) % 360)
}
