//! What a load handler is, and what it is given.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::error::{Result, ensure, err};
use crate::limits::{Limit, Limits};
use crate::threads::CancelToken;

/// Fetches the files of models from one kind of place. Serin calls it on threads of its own, for several files at once.
pub trait LoadHandler: Send + Sync + 'static {
    /// Whether this is the handler for `url`.
    fn matches(&self, url: &str) -> bool;

    /// Writes the whole of one file to `request`, or redirects it.
    ///
    /// If the load is cancelled or times out, it returns without waiting for this, and the next write fails.
    fn fetch(&self, request: &mut Request<'_>) -> Result<()>;
}

/// How far a load has come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// From 0 to 1. It never falls, and a load that succeeds ends with 1.
    pub fraction: f64,
    /// The bytes that handlers have fetched so far.
    pub bytes: u64,
}

/// How much of one file has come, for the thread that waits for it.
#[derive(Default)]
pub(super) struct Tally {
    pub received: AtomicUsize,
    /// Zero if unknown.
    pub expected: AtomicUsize,
}

/// One file that Serin wants, and the place for its bytes.
pub struct Request<'a> {
    pub(super) url: &'a str,
    pub(super) headers: &'a [(String, String)],
    pub(super) timeout: Duration,
    pub(super) abandoned: &'a CancelToken,
    pub(super) tally: &'a Tally,
    pub(super) limits: &'a Limits,
    pub(super) body: Vec<u8>,
    pub(super) expected: Option<u64>,
    pub(super) location: Option<String>,
}

impl<'a> Request<'a> {
    /// Where the file is.
    pub fn url(&self) -> &'a str {
        self.url
    }

    /// The names and values of the headers to send.
    pub fn headers(&self) -> &'a [(String, String)] {
        self.headers
    }

    /// How long to wait for a connection or for the next bytes.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Whether the load has ended, and the file is no longer wanted.
    pub fn is_cancelled(&self) -> bool {
        self.abandoned.is_cancelled()
    }

    /// Tells the file's size, which gives the progress its scale and lets Serin notice a file that is cut short.
    pub fn set_size(&mut self, size: u64) {
        self.expected = Some(size);
        self.tally.expected.store(usize::try_from(size).unwrap_or(usize::MAX), Ordering::Relaxed);
    }

    /// Appends the next bytes of the file.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        super::download::check_cancelled(self.abandoned)?;
        let len = self.body.len().saturating_add(bytes.len());
        self.limits.check(Limit::FileBytes, len as u64)?;
        ensure!(len <= MAX_FILE_SIZE, LimitExceeded, "the file is past the limit of {MAX_FILE_SIZE} bytes");
        self.body.try_reserve(bytes.len()).map_err(|_| err!(OutOfMemory, "cannot allocate {len} bytes"))?;
        self.body.extend_from_slice(bytes);
        self.tally.received.store(len, Ordering::Relaxed);
        Ok(())
    }

    /// Says that the file is at `location`, which may be relative. Serin then asks for that, without the headers if
    /// it has another origin. An HTTP client must report redirects this way, and not follow them.
    pub fn redirect(&mut self, location: &str) {
        self.location = Some(location.to_owned());
    }
}

/// The largest file to hold in memory. A larger one can be mapped from disk.
pub(super) const MAX_FILE_SIZE: usize = i32::MAX as usize;
