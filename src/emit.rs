//! The forms that a device program is written in. All are derived from the one [`Program`].

use std::io::{self, Write};

use hlo::Program;
use proto::Message;

/// Protocol buffers cannot be read back past this size.
const MAX_PROTO_BYTES: usize = i32::MAX as usize;

/// The format in which a device program is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Emit {
    /// StableHLO as text
    #[default]
    Stablehlo,
    /// StableHLO as MLIR bytecode
    Bytecode,
    /// A StableHLO portable artifact, for --target-version
    Portable,
    /// A serialized HloModuleProto
    Hlo,
}

impl Emit {
    /// Fails if a program cannot be written in this form.
    pub fn check(self, program: &Program) -> ir::Result<()> {
        if self != Emit::Hlo {
            return Ok(());
        }
        let help = "give each size a number with --input, or emit StableHLO";
        program.check_fits_hlo().map_err(|error| ir::Error::new(error).help(help))
    }

    /// How the name of a file in this form ends.
    pub fn extension(self) -> &'static str {
        match self {
            Emit::Stablehlo => "stablehlo.mlir",
            Emit::Bytecode => "stablehlo.mlirbc",
            Emit::Portable => "vhlo.mlirbc",
            Emit::Hlo => "hlo.pb",
        }
    }
}

/// Writes a device program in a format. It also fails if that format cannot hold the program.
pub fn write_program(out: &mut dyn Write, program: &Program, emit: Emit) -> io::Result<()> {
    emit.check(program).map_err(io::Error::other)?;
    match emit {
        Emit::Stablehlo => program.write_stablehlo(out),
        Emit::Bytecode => program.write_bytecode(out),
        Emit::Portable => program.write_portable(out),
        Emit::Hlo => {
            let module = program.to_hlo().map_err(io::Error::other)?;
            out.write_all(&encode(&module).map_err(io::Error::other)?)
        }
    }
}

/// Serializes a program, unless it is too large to be read back.
pub fn encode(message: &impl Message) -> ir::Result<Vec<u8>> {
    let size = message.encoded_len();
    require_readable(size, "keep the weights out of it, with --variables-as-parameters")?;
    // Unlike `encode_to_vec`, this does not measure the message again.
    let mut bytes = Vec::with_capacity(size);
    message.encode_raw(&mut bytes);
    Ok(bytes)
}

/// Fails for a protocol buffer of a size that cannot be read back.
pub(crate) fn require_readable(size: usize, help: &str) -> ir::Result<()> {
    if size > MAX_PROTO_BYTES {
        return Err(ir::Error::new("the program is larger than the 2 GiB that a protocol buffer can hold").help(help));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proto::tensorflow::{AttrValue, GraphDef, NodeDef, TensorProto, attr_value::Value};

    #[test]
    fn a_graph_past_2_gib_is_refused() {
        let tensor = TensorProto { tensor_content: vec![0; 1 << 20].into(), ..Default::default() };
        let attr = [("value".into(), AttrValue { value: Some(Value::Tensor(tensor.into())) })];
        let node = NodeDef { attr: attr.into_iter().collect(), ..Default::default() };
        let error = super::encode(&GraphDef { node: vec![node; 2048], ..Default::default() }).unwrap_err();
        assert!(error.to_string().contains("2 GiB"));
    }
}
