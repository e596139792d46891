//! The `bridge` command.

mod commands;

/// It also serves MLIR, whose ops are many small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    // All output is flushed by now, and the destructors of MLIR and the allocator would only delay the exit.
    signal_hook::low_level::exit(commands::run())
}
