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
    check_unmarked,
);

fn run(func: Func) -> Result<()> {
    let may_be_left = [Dialect::Tf, Dialect::Func, Dialect::Device, Dialect::Builtin];
    if let Some(op) = func.find_by_name(|name| !may_be_left.iter().any(|dialect| dialect.owns(name.as_str()))).first() {
        let dialect = op.name().as_str().split('.').next().unwrap_or_default();
        bail!(op, "is of the dialect '{dialect}', which cannot be left after clustering";
            "give a TensorFlow graph, not a program that is already lowered");
    }
    check_unmarked(func)
}

fn check_unmarked(func: Func) -> Result<()> {
    if let Some(op) = func.find_with_attr(names::OUTSIDE_COMPILATION).first() {
        bail!(op, "is marked for outside compilation, but was not moved to the host";
            "use outside compilation only inside a TPU computation");
    }
    Ok(())
}
