//! Compiles `src/shim.cc` against the MLIR that `mlir-sys` links.

fn main() {
    println!("cargo::rerun-if-changed=src/shim.cc");
    println!("cargo::rerun-if-env-changed=MLIR_SYS_220_PREFIX");
    let prefix = std::env::var("MLIR_SYS_220_PREFIX").unwrap_or_else(|_| "/usr/lib/llvm-22".to_owned());
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .opt_level(2)
        .define("NDEBUG", None)
        .flag("-fno-exceptions")
        .flag("-fno-rtti")
        .flag(format!("-isystem{prefix}/include"))
        // `lib.rs` chooses how the C++ library is linked.
        .cpp_link_stdlib(None)
        .file("src/shim.cc")
        .compile("shim");
}
