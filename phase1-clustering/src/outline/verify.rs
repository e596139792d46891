//! What must hold once clustering is done.

use tf_dialect::prelude::*;

pub const PASS: Pass = Pass::per_function(
    "verify-clustering-pass",
    "Checks that only functional ops are left, with no marks for the host",
    run,
);

pub const NO_HOST_MARKS: Pass = Pass::per_function(
    "verify-no-outside-compilation-markers",
    "Checks that no op is still marked for outside compilation",
    |func| func.try_walk(check_unmarked),
);

fn run(func: Func) -> Result<()> {
    func.try_walk(|op| {
        if !(op.is_tf() || op.is_of(Dialect::Func) || op.is_of(Dialect::Device) || op.is_of(Dialect::Builtin)) {
            let dialect = op.name().as_str().split('.').next().unwrap_or_default();
            bail!(op, "is of the dialect '{dialect}', which cannot be left after clustering";
                "give a TensorFlow graph, not a program that is already lowered");
        }
        check_unmarked(op)
    })
}

fn check_unmarked(op: Op) -> Result<()> {
    ensure!(!op.has_attr(names::OUTSIDE_COMPILATION), op,
        "is marked for outside compilation, but was not moved to the host";
        "use outside compilation only inside a TPU computation");
    Ok(())
}
