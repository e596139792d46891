//! The thread pool. Starting a thread takes longer than compiling a small graph, so its size follows the input's.

use std::sync::Once;
use std::thread::available_parallelism;

/// The input that is worth a thread to `compile`, which lowers the clusters while it exports the host program.
pub const BYTES_PER_COMPILING_THREAD: usize = 512 << 10;
/// The same for other commands, which have less to share.
pub const BYTES_PER_THREAD: usize = 1 << 20;

const STACK_BYTES: usize = 64 << 20;
/// Each stack counts against a limit on address space, which the weights need.
const MOST_THREADS: usize = 16;

/// Only the first call has an effect.
pub fn start(input_bytes: usize, bytes_per_thread: usize) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| build_pool(input_bytes / bytes_per_thread));
}

fn build_pool(useful: usize) {
    let count = match useful {
        // Zero leaves the choice to rayon.
        _ if std::env::var_os("RAYON_NUM_THREADS").is_some() => 0,
        0 | 1 => 1,
        _ => available_parallelism().map_or(1, |cores| useful.min(cores.get()).min(MOST_THREADS)),
    };
    // With this thread in the pool, parallel work starts at once and finds this thread's caches warm. If no thread
    // can be started, rayon's default pool reports that.
    _ = rayon::ThreadPoolBuilder::new().num_threads(count).stack_size(STACK_BYTES).use_current_thread().build_global();
}
