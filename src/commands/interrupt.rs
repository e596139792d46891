//! Holds back Ctrl-C while output is being written, so that temporary files are removed and none is half replaced.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

struct Flags {
    /// While this is set, a signal ends the process at once.
    idle: Arc<AtomicBool>,
    received: Arc<AtomicBool>,
}

static FLAGS: LazyLock<Flags> = LazyLock::new(|| {
    let flags = Flags { idle: Arc::default(), received: Arc::default() };
    for signal in [SIGINT, SIGTERM] {
        // Without a handler the signal just ends the process, which costs only a stray temporary file.
        _ = flag::register_conditional_default(signal, Arc::clone(&flags.idle));
        _ = flag::register(signal, Arc::clone(&flags.received));
    }
    flags
});

/// While this lives, a signal only makes watched writes fail. Dropping it then ends the process, so it must be made
/// before the temporary files that are to be removed.
pub struct Deferred(());

impl Deferred {
    pub fn begin() -> Deferred {
        FLAGS.idle.store(false, Ordering::SeqCst);
        Deferred(())
    }

    pub fn watch(&self, out: impl Write) -> impl Write {
        Watched(out)
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        FLAGS.idle.store(true, Ordering::SeqCst);
        if FLAGS.received.load(Ordering::SeqCst) {
            _ = signal_hook::low_level::emulate_default_handler(SIGINT);
        }
    }
}

struct Watched<W>(W);

impl<W: Write> Write for Watched<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if FLAGS.received.load(Ordering::Relaxed) { Err(io::Error::other("interrupted")) } else { self.0.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
