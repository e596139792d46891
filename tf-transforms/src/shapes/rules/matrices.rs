//! Shape rules of linear algebra and of Fourier transforms, which work on the last axes of a batch.

use tf_dialect::prelude::*;

use super::{Shapes, Site, all, one};
use crate::shapes::dims::{Dims, broadcast_dims};

pub(super) fn rule(site: &Site) -> Shapes {
    use Kind::*;
    let op = site.op;
    let matrix = || {
        let (batch, &[rows, columns]) = site.dims(0)?.split_last_chunk::<2>()?;
        Some((batch, rows, columns, if rows.min(columns) < 0 { DYNAMIC } else { rows.min(columns) }))
    };
    let batched = |batch: &[i64], own: &[i64]| Some(Dims::from_vec([batch, own].concat()));
    match op.kind() {
        MatrixDeterminant | LogMatrixDeterminant => {
            let (batch, ..) = matrix()?;
            site.each(batched(batch, &[]))
        }
        MatrixDiagPart => matrix().and_then(|(batch, _, _, least)| all([batched(batch, &[least])])),
        MatrixSolve | MatrixTriangularSolve => {
            let ((batch, rows, columns, _), (other_batch, sizes)) = (matrix()?, site.dims(1)?.split_last_chunk::<2>()?);
            all([batched(&broadcast_dims(batch, other_batch)?, &[rows.max(columns).max(sizes[0]), sizes[1]])])
        }
        Qr => {
            let (batch, rows, columns, least) = matrix()?;
            let inner = if op.flag("full_matrices") { rows } else { least };
            all([batched(batch, &[rows, inner]), batched(batch, &[inner, columns])])
        }
        SelfAdjointEigV2 => {
            let (batch, rows, columns, _) = matrix()?;
            let size = rows.max(columns);
            let computed = op.attr_or_default("compute_v")?.as_bool()?;
            let vectors = if computed { batched(batch, &[size, size]) } else { None };
            all([batched(batch, &[size]), vectors])
        }
        Svd => {
            let (batch, rows, columns, least) = matrix()?;
            let computed = op.attr_or_default("compute_uv")?.as_bool()?;
            let vectors = |size: i64| {
                let count = if op.flag("full_matrices") { size } else { least };
                if computed { batched(batch, &[size, count]) } else { None }
            };
            all([batched(batch, &[least]), vectors(rows), vectors(columns)])
        }
        RFFT | RFFT2D | RFFT3D | IRFFT | IRFFT2D | IRFFT3D => {
            let (dims, mut lengths) = (site.dims(0)?, site.as_shape(1)?);
            let last = lengths.last_mut()?;
            // A real signal's spectrum is symmetric, so half of it is left out.
            if matches!(op.kind(), RFFT | RFFT2D | RFFT3D) && *last > 0 {
                *last = *last / 2 + 1;
            }
            one(dims[..dims.len().checked_sub(lengths.len())?].iter().copied().chain(lengths))
        }
        _ => None,
    }
}
