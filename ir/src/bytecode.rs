//! MLIR's bytecode, through MLIR's own writer.

use mlir_sys::*;

use crate::context::melior_context;
use crate::handle::{collect, string_ref};
use crate::{Error, Result};

/// The bytecode of a module that this program printed in MLIR's generic form.
pub fn bytecode_of_generic_text(text: impl Into<Vec<u8>>) -> Result<Vec<u8>> {
    let mut text = text.into();
    let length = text.len();
    // MLIR's lexer reads up to a terminating zero.
    text.push(0);
    // SAFETY: the text outlives the parse, and no handle to the module escapes before it is destroyed.
    unsafe {
        let module = mlirModuleCreateParse(melior_context().to_raw(), string_ref(&text[..length]));
        if module.ptr.is_null() {
            return Err(
                Error::new("MLIR cannot read the generated program").help("this is a fault of the bridge; report it")
            );
        }
        drop(text);
        let bytecode =
            collect(|callback, out| mlirOperationWriteBytecode(mlirModuleGetOperation(module), callback, out));
        mlirModuleDestroy(module);
        Ok(bytecode)
    }
}
