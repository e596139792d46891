//! The namespace that opens the name of every op, be the op in the table or not.

/// A dialect of MLIR that inputs are known to hold.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Dialect {
    /// The ops of TensorFlow's graphs.
    Tf,
    /// Clusters, launches and replication.
    Device,
    /// Graphs, islands and V1 control flow.
    Executor,
    /// Functions, calls and returns.
    Func,
    /// Modules and unrealized casts.
    Builtin,
    /// MLIR's own arithmetic.
    Arith,
    /// What phase 2 writes.
    StableHlo,
    /// XLA's internal twin of StableHLO.
    Mhlo,
}

impl Dialect {
    #[inline]
    const fn prefix(self) -> &'static str {
        match self {
            Dialect::Tf => "tf.",
            Dialect::Device => "tf_device.",
            Dialect::Executor => "tf_executor.",
            Dialect::Func => "func.",
            Dialect::Builtin => "builtin.",
            Dialect::Arith => "arith.",
            Dialect::StableHlo => "stablehlo.",
            Dialect::Mhlo => "mhlo.",
        }
    }

    /// Whether a full name, such as `tf.MatMul`, is in this dialect.
    #[inline]
    pub fn owns(self, name: &str) -> bool {
        self.local_name(name).is_some()
    }

    /// `MatMul` for `tf.MatMul`; `None` for a name of another dialect.
    #[inline]
    pub fn local_name(self, name: &str) -> Option<&str> {
        name.strip_prefix(self.prefix())
    }
}
