//! Routes diagnostics to the app.

use std::ffi::{c_char, c_void};
use std::sync::{PoisonError, RwLock};

use log::{LevelFilter, Log, Metadata, Record};

use crate::arguments::{UserData, c_string};
use crate::status::*;

/// How much a message matters. A greater number is more detail.
pub type SerinLogLevel = i32;

/// A failure.
pub const SERIN_LOG_ERROR: SerinLogLevel = 1;
/// Something that works, but probably not as the app wants.
pub const SERIN_LOG_WARNING: SerinLogLevel = 2;
/// A notable event.
pub const SERIN_LOG_INFO: SerinLogLevel = 3;
/// A choice that Serin made, such as the instruction set.
pub const SERIN_LOG_DEBUG: SerinLogLevel = 4;
/// Everything.
pub const SERIN_LOG_TRACE: SerinLogLevel = 5;

/// Receives a message in UTF-8, on any thread. It must not call Serin.
pub type SerinLogCallback =
    Option<unsafe extern "C" fn(user_data: *mut c_void, level: SerinLogLevel, message: *const c_char)>;

struct Logger(RwLock<(SerinLogCallback, UserData)>);

static LOGGER: Logger = Logger(RwLock::new((None, UserData(std::ptr::null_mut(), None))));

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        if let (Some(callback), user_data) = &*self.0.read().unwrap_or_else(PoisonError::into_inner) {
            let message = c_string(&record.args().to_string());
            // SAFETY: the app gave this function for this pointer, and the lock keeps it from taking them back.
            unsafe { callback(user_data.0, record.level() as SerinLogLevel, message.as_ptr()) }
        }
    }

    fn flush(&self) {}
}

/// Sends the process's messages up to `level` to `callback`, or with NULL to nowhere, as at the start.
/// Once this returns, the previous callback is not running and will not be called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_set_log_callback(
    callback: SerinLogCallback,
    user_data: *mut c_void,
    level: SerinLogLevel,
) -> SerinStatus {
    guard(|| {
        let filter = LevelFilter::iter().find(|&filter| filter as SerinLogLevel == level);
        let filter = filter.ok_or_else(|| Failure(SERIN_INVALID_ARGUMENT, format!("{level} is not a log level")))?;
        if log::set_logger(&LOGGER).is_err() && !std::ptr::addr_eq(log::logger(), &LOGGER) {
            return Err(Failure(SERIN_UNSUPPORTED, "the process already has another logger".to_owned()));
        }
        *LOGGER.0.write().unwrap_or_else(PoisonError::into_inner) = (callback, UserData(user_data, None));
        log::set_max_level(if callback.is_some() { filter } else { LevelFilter::Off });
        Ok(())
    })
}
