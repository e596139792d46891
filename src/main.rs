//! The `bridge` command.

mod commands;

// It takes the place of `malloc`, and so serves MLIR too, whose ops are many small allocations.
use mimalloc as _;

fn main() {
    // All output is flushed by now, and the destructors of MLIR and the allocator would only delay the exit.
    signal_hook::low_level::exit(commands::run())
}
