//! Fetches files in parallel through their handlers, while the loading thread watches for progress and for a cancel.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::request::{Progress, Request, Tally};
use super::{Settings, url};
use crate::error::{Result, bail, ensure, err};
use crate::tensor::{Bytes, Source};
use crate::threads::{CancelToken, at_callers_priority};

const MOST_AT_ONCE: usize = 6;
const MOST_REDIRECTS: usize = 10;

/// How soon a cancel is noticed, and how often progress is reported.
const TICK: Duration = Duration::from_millis(20);

/// The progress of a whole load.
#[derive(Default)]
pub(super) struct Meter(Progress);

impl Meter {
    pub fn report(&mut self, settings: &Settings, fraction: f64, bytes: u64) {
        let now = Progress { fraction: fraction.max(self.0.fraction), bytes: bytes.max(self.0.bytes) };
        if std::mem::replace(&mut self.0, now) != now {
            settings.progress.iter().for_each(|callback| callback(now));
        }
    }
}

pub(super) fn check_cancelled(token: &CancelToken) -> Result<()> {
    ensure!(!token.is_cancelled(), Cancelled, "the load was cancelled");
    Ok(())
}

struct File {
    url: String,
    tally: Tally,
    result: Mutex<Option<Result<Bytes>>>,
}

/// What the workers share with the loading thread. They may outlive the load, if a handler is blocked.
struct Batch {
    settings: Settings,
    files: Vec<File>,
    next: AtomicUsize,
    abandoned: CancelToken,
    waiter: Thread,
}

impl Source for Vec<u8> {
    fn bytes(&self) -> &[u8] {
        self
    }
}

/// The files at `urls`, which take `share` of the progress that is left.
pub(super) fn all(
    settings: &Settings,
    urls: Vec<String>,
    token: &CancelToken,
    meter: &mut Meter,
    share: f64,
) -> Result<Vec<Bytes>> {
    for (name, value) in &settings.headers {
        let is_token = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':');
        let is_line = !value.contains(|c: char| c.is_control() && c != '\t');
        ensure!(is_token && is_line, InvalidArgument, "the header {name:?} has a character that HTTP forbids");
    }
    let batch = Arc::new(Batch {
        settings: Settings { progress: None, ..settings.clone() },
        files: urls.into_iter().map(|url| File { url, tally: Tally::default(), result: Mutex::new(None) }).collect(),
        next: AtomicUsize::new(0),
        abandoned: CancelToken::new(),
        waiter: thread::current(),
    });
    let mut spawn = |_| {
        let batch = batch.clone();
        let work = at_callers_priority(move || batch.work());
        let worker = thread::Builder::new().name("serin-load".to_owned()).spawn(work);
        worker.map(drop).map_err(|error| err!(OutOfMemory, "cannot start a thread: {error}"))
    };
    let started = (0..batch.files.len().min(MOST_AT_ONCE)).try_for_each(&mut spawn);
    let result = started.and_then(|()| batch.watch(settings, token, meter, share));
    batch.abandoned.cancel();
    result
}

impl Batch {
    fn watch(&self, settings: &Settings, token: &CancelToken, meter: &mut Meter, share: f64) -> Result<Vec<Bytes>> {
        let start = meter.0;
        let mut done = vec![None; self.files.len()];
        let mut last_change = (Instant::now(), (0, 0));
        loop {
            check_cancelled(token)?;
            let mut parts = 0.0;
            let mut bytes = 0;
            for (file, done) in self.files.iter().zip(&mut done) {
                if let Some(result) = file.result.lock().unwrap_or_else(PoisonError::into_inner).take() {
                    *done = Some(result.map_err(|error| error.within(&url::printable(&file.url)))?);
                }
                let [received, expected] =
                    [&file.tally.received, &file.tally.expected].map(|n| n.load(Ordering::Relaxed));
                let part = if received <= expected { received as f64 / expected.max(1) as f64 } else { 0.0 };
                parts += if done.is_some() { 1.0 } else { part };
                bytes += received as u64;
            }
            let fraction = start.fraction + (1.0 - start.fraction) * share * parts / done.len() as f64;
            meter.report(settings, fraction.min(1.0), start.bytes + bytes);
            let Some(late) = done.iter().position(Option::is_none) else {
                return Ok(done.into_iter().flatten().collect());
            };
            let state = (bytes, done.iter().flatten().count());
            if state != last_change.1 {
                last_change = (Instant::now(), state);
            } else if last_change.0.elapsed() > settings.timeout {
                let url = url::printable(&self.files[late].url);
                let seconds = settings.timeout.as_secs_f32();
                bail!(Io, "{url}: timed out, with nothing received for {seconds} s");
            }
            thread::park_timeout(TICK);
        }
    }

    fn work(&self) {
        while let Some(file) = self.files.get(self.next.fetch_add(1, Ordering::Relaxed))
            && !self.abandoned.is_cancelled()
        {
            let result = catch_unwind(AssertUnwindSafe(|| self.fetch(file)));
            let result = result.unwrap_or_else(|_| Err(err!(Callback, "the load handler panicked")));
            *file.result.lock().unwrap_or_else(PoisonError::into_inner) = Some(result);
            self.waiter.unpark();
        }
    }

    fn fetch(&self, file: &File) -> Result<Bytes> {
        let mut url = file.url.clone();
        let mut headers = &self.settings.headers[..];
        for _ in 0..=MOST_REDIRECTS {
            let handler = self.settings.handler(&url)?.ok_or_else(|| err!(Io, "no load handler takes this file"))?;
            let timeout = self.settings.timeout;
            let abandoned = &self.abandoned;
            let tally = &file.tally;
            let mut request = Request {
                url: &url,
                headers,
                timeout,
                abandoned,
                tally,
                limits: &self.settings.limits,
                body: Vec::new(),
                expected: None,
                location: None,
            };
            handler.fetch(&mut request)?;
            let Request { mut body, expected, location, .. } = request;
            let Some(location) = location else {
                let len = body.len() as u64;
                let size = expected.unwrap_or(body.len() as u64);
                ensure!(len == size, Io, "the transfer ended after {len} of {size} bytes");
                body.shrink_to_fit();
                return Ok(Bytes::new(body));
            };
            let target = url::resolve(&url, &location);
            // Neither to the device's own files, nor from an encrypted connection to an open one.
            let is_allowed = match (url::scheme(&url).as_deref(), url::scheme(&target).as_deref()) {
                (from, to) if from == to => true,
                (Some("https"), _) => false,
                (_, to) => matches!(to, Some("http" | "https")),
            };
            ensure!(is_allowed, Io, "refused a redirect to {}", url::printable(&target));
            if !url::same_origin(&url, &target) {
                headers = &[];
            }
            url = target;
        }
        Err(err!(Io, "redirected more than {MOST_REDIRECTS} times"))
    }
}
