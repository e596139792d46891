//! MLIR's bytecode, through MLIR's own writer.

use melior::ir::operation::OperationLike;

use crate::{Error, Result};

/// The bytecode of a module that this program printed in MLIR's generic form.
pub fn bytecode_of_generic_text(text: &str) -> Result<Vec<u8>> {
    let context = melior::Context::new_with_threading(false);
    context.set_allow_unregistered_dialects(true);
    let Some(module) = melior::ir::Module::parse(&context, text) else {
        return Err(
            Error::new("MLIR cannot read the generated program").help("this is a fault of the bridge; report it")
        );
    };
    Ok(module.as_operation().write_bytecode())
}
