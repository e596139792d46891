//! The page's pictures, as inline SVG.

use itertools::Itertools;
use maud::{Markup, html};
use xla_sharding::Sharding;

use super::{ClusterReport, HostTiming, ValueReport, counted, size};

/// The host on the left, and a row for each cluster with what passes between them.
pub fn host_and_clusters(clusters: &[ClusterReport]) -> Markup {
    const ROW: usize = 104;
    const MOST_CORES: usize = 64;
    let height = ROW * clusters.len();
    let row = |index: usize, cluster: &ClusterReport| {
        let bytes =
            |values: &[ValueReport]| size(values.iter().try_fold(0u64, |sum, value| sum.checked_add(value.bytes?)));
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
            g transform={ "translate(0 " (ROW * index) ")" } {
                @for (line, timing) in timings.enumerate() { text x="16" y=(48 + 17 * line) { (counted(on_host(timing), "op")) " " (timing.word()) } }
                (arrow(26, "arrow", right, format!("{}, {}", counted(cluster.arguments.len(), "argument"), bytes(&cluster.arguments))))
                @if !cluster.transfers.is_empty() { (arrow(56, "arrow transfer", &[right, left].concat(), counted(cluster.transfers.len(), "transfer"))) }
                (arrow(86, "arrow", left, format!("{}, {}", counted(cluster.results.len(), "result"), bytes(&cluster.results))))
                a href={ "#cluster-" (index) } {
                    rect.box x="460" y="4" width="436" height=(ROW - 8) rx="6" {}
                    text.name x="474" y="26" { (cluster.name.chars().take(48).collect::<String>()) }
                    text x="474" y="45" { (cluster.summary()) ", " (counted(cluster.op_count(), "op")) }
                    @for core in 0..cores.min(MOST_CORES) {
                        rect x=(474 + 12 * (core % 32)) y=(58 + 12 * (core / 32)) width="10" height="10" fill=(color(core / cluster.cores_per_replica.max(1))) {}
                    }
                    @if cores > MOST_CORES { text x="474" y="95" { "and " (cores - MOST_CORES) " more" } }
                }
            }
        }
    };
    html! {
        svg.overview viewBox={ "0 0 900 " (height) } role="img" aria-label="The host and its clusters" {
            rect.box x="4" y="4" width="196" height=(height - 8) rx="6" {}
            text.name x="16" y="26" { "Host" }
            @for (index, cluster) in clusters.iter().enumerate() { (row(index, cluster)) }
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
