//! A line on the terminal that shows the current step, once a command has run for a second.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

const QUIET_FOR: Duration = Duration::from_secs(1);
const REDRAW_AFTER: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

struct Line {
    step: &'static str,
    drawn: bool,
    stopped: bool,
}

fn line() -> MutexGuard<'static, Line> {
    static LINE: Mutex<Line> = Mutex::new(Line { step: "read", drawn: false, stopped: false });
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns whether there is a terminal to draw on.
pub fn start() -> bool {
    let start = Instant::now();
    let draw = move || {
        thread::sleep(QUIET_FOR);
        loop {
            let mut line = line();
            if line.stopped {
                return;
            }
            line.drawn = true;
            _ = write!(io::stderr(), "{CLEAR_LINE}{:5.1} s  {}", start.elapsed().as_secs_f32(), line.step);
            drop(line);
            thread::sleep(REDRAW_AFTER);
        }
    };
    io::stderr().is_terminal() && thread::Builder::new().spawn(draw).is_ok()
}

pub fn set_step(step: &'static str) {
    line().step = step;
}

/// Clears the line for good, before anything else goes to the terminal.
pub fn stop() {
    let mut line = line();
    line.stopped = true;
    if std::mem::take(&mut line.drawn) {
        _ = write!(io::stderr(), "{CLEAR_LINE}");
    }
}
