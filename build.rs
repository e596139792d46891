//! Links the `bridge` command at a fixed address, as distributions link their C compilers. Relocating it would take a
//! sixth of the time of a small run.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
