//! The forms that a device program is written in. All are derived from the one [`Program`].

use std::io::{self, Write};

use hlo::Program;
use proto::Message;

/// Protocol buffers cannot be read back past this size.
const MAX_PROTO_BYTES: usize = i32::MAX as usize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Emit {
    /// StableHLO as text
    #[default]
    Stablehlo,
    /// StableHLO as MLIR bytecode
    Bytecode,
    /// A serialized HloModuleProto
    Hlo,
}

impl Emit {
    /// How the name of a file in this form ends.
    pub fn extension(self) -> &'static str {
        match self {
            Emit::Stablehlo => "stablehlo.mlir",
            Emit::Bytecode => "stablehlo.mlirbc",
            Emit::Hlo => "hlo.pb",
        }
    }
}

pub fn write_program(out: &mut dyn Write, program: &Program, emit: Emit) -> io::Result<()> {
    match emit {
        Emit::Stablehlo => program.write_stablehlo(out),
        Emit::Bytecode => {
            out.write_all(&ir::bytecode_of_generic_text(program.to_generic_stablehlo()).map_err(io::Error::other)?)
        }
        Emit::Hlo => {
            let bytes = program.to_hlo().encode_to_vec();
            if bytes.len() > MAX_PROTO_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            out.write_all(&bytes)
        }
    }
}
