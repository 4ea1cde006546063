//! Passes the engine's messages to Python's logger `serin`.
//!
//! They wait in a queue until the call returns. The engine logs while it holds locks, and taking the GIL there could
//! deadlock.

use std::sync::{Mutex, MutexGuard, PoisonError};

use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::prelude::*;

use crate::python::{Callable, import};

struct Message {
    level: Level,
    text: String,
}

struct Queue(Mutex<Vec<Message>>);

static QUEUE: Queue = Queue(Mutex::new(Vec::new()));

impl Queue {
    fn lock(&self) -> MutexGuard<'_, Vec<Message>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Log for Queue {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        let message = Message { level: record.level(), text: record.args().to_string() };
        self.lock().push(message);
    }

    fn flush(&self) {}
}

pub fn start() {
    // This fails only if the module is imported anew, when the queue is in place already.
    let _ = log::set_logger(&QUEUE);
    log::set_max_level(LevelFilter::Debug);
}

pub fn flush(py: Python<'_>) -> PyResult<()> {
    let messages = std::mem::take(&mut *QUEUE.lock());
    for Message { level, text } in messages {
        let method = match level {
            Level::Error => "error",
            Level::Warn => "warning",
            Level::Info => "info",
            Level::Debug | Level::Trace => "debug",
        };
        import(py, "logging")?.apply_method("getLogger", ("serin",))?.apply_method(method, ("%s", text))?;
    }
    Ok(())
}
