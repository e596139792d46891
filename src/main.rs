//! The `bridge` command.

mod commands;

use std::process::ExitCode;

/// It also serves MLIR, whose ops are many small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    const STACK_BYTES: usize = 64 << 20;
    // With this thread in the pool, parallel work starts at once and finds this thread's caches warm. If no thread
    // can be started, rayon's default pool reports that.
    _ = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).use_current_thread().build_global();
    commands::run()
}
