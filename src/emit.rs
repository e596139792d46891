//! The forms that a device program is written in. All are derived from the one [`Program`].

use std::io::{self, Write};

use hlo::Program;
use ir::{Func, Module};
use proto::Serialized;
use tf_graph::Exported;

const WITHOUT_WEIGHTS: &str = "keep the weights out of it, with --variables-as-parameters";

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

/// Writes a device program in a format. If that format cannot hold the program, it fails before it writes anything.
pub fn write_program(out: &mut dyn Write, program: &Program, emit: Emit) -> io::Result<()> {
    emit.check(program).map_err(io::Error::other)?;
    match emit {
        Emit::Stablehlo => program.write_stablehlo(out),
        Emit::Bytecode => program.write_bytecode(out),
        Emit::Portable => program.write_portable(out),
        Emit::Hlo => {
            let module = program.serialize_hlo().map_err(io::Error::other)?;
            require_readable(&module, WITHOUT_WEIGHTS).map_err(io::Error::other)?;
            module.write(out)
        }
    }
}

/// A host program as a GraphDef, unless that is too large to be read back.
pub fn export_graph(module: Module, entry: Func) -> ir::Result<Exported> {
    let exported = tf_graph::export(module, entry)?;
    require_readable(&exported.graph, WITHOUT_WEIGHTS)?;
    Ok(exported)
}

/// Fails for a protocol buffer of a size that cannot be read back.
pub(crate) fn require_readable(message: &Serialized, help: &str) -> ir::Result<()> {
    if message.len() > Serialized::MOST_READABLE_BYTES {
        return Err(ir::Error::new("the program is larger than the 2 GiB that a protocol buffer can hold").help(help));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use ir::Attr;
    use tf_dialect::prelude::*;

    use super::*;
    use crate::input::{self, Form, ModelOptions};

    /// A program of 2,048 constants that share one MiB.
    fn past_2_gib(form: Form) -> crate::Input {
        const T: &str = "tensor<262144xf32>";
        let step = |index: usize| {
            format!(
                "%c{index} = \"tf.Const\"() {{value = dense<0.0> : {T}}} : () -> {T}
                 %x{} = \"tf.Atan2\"(%x{index}, %c{index}) : ({T}, {T}) -> {T}\n",
                index + 1
            )
        };
        let body: String = (0..2048).map(step).collect();
        let text = format!("func.func @main(%x0: {T}) -> {T} {{\n{body}return %x2048 : {T}\n}}");
        let mut options = ModelOptions::default();
        options.import.form = form;
        let mut input = input::load_bytes("big.mlir".as_ref(), text.into(), &options).unwrap();
        let data = bytes::Bytes::from_iter((0..2 << 20).map(|index: usize| (index % 8191) as u8));
        input.program.enter(|program| {
            for (index, op) in program.module.ops_of(Kind::Const).into_iter().enumerate() {
                op.set_attr("value", Attr::dense(op.result(0).ty(), data.slice(index..index + (1 << 20))).unwrap());
            }
        });
        input
    }

    #[test]
    fn a_protocol_buffer_past_2_gib_is_refused_before_it_is_written() {
        let driver = &ir::Driver::default();
        let (program, mut written) =
            (crate::lower(driver, past_2_gib(Form::Device), None).unwrap().program, Vec::new());
        let error = write_program(&mut written, &program, Emit::Hlo).unwrap_err();
        assert!(error.to_string().contains("2 GiB") && written.is_empty());

        let mut host = crate::compile(driver, past_2_gib(Form::Host), None).unwrap().host;
        let error = host.enter(|host| export_graph(host.module, host.entry.unwrap()).err()).unwrap();
        assert!(error.to_string().contains("2 GiB"));
    }
}
