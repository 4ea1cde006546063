//! The options of a load, and the app's handlers that fetch its files.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::ptr;
use std::time::Duration;

use engine::{ErrorKind, Limit, LoadHandler, ModelOptions, Progress};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;

use crate::callbacks::{Callbacks, call_back};
use crate::errors::{self, Failure, Result};
use crate::loan::Loan;
use crate::operators;
use crate::options::{Keywords, choose};
use crate::python::{Callable, import};

const LIMITS: [(&str, Limit); 8] = [
    ("file_bytes", Limit::FileBytes),
    ("nodes", Limit::Nodes),
    ("rank", Limit::Rank),
    ("elements", Limit::Elements),
    ("nesting", Limit::Nesting),
    ("memory_bytes", Limit::MemoryBytes),
    ("image_pixels", Limit::ImagePixels),
    ("archive_bytes", Limit::ArchiveBytes),
];

pub fn limit(name: &str) -> Result<Limit> {
    choose("limit", &LIMITS, name)
}

/// Reads the keys of `ModelOptions`.
pub fn model_options<'py>(py: Python<'py>, given: Option<&Bound<'py, PyDict>>) -> Result<ModelOptions> {
    let keywords = Keywords::new(py, given)?;
    let mut options = ModelOptions::new();
    if let Some(path) = keywords.take::<PathBuf>("weights")? {
        options.weights(path);
    }
    if let Some(folder) = keywords.take::<PathBuf>("weight_prefix")? {
        options.weight_prefix(&folder.to_string_lossy());
    }
    for (name, value) in keywords.take_entries("limits")? {
        options.limit(limit(&name)?, value.extract()?);
    }
    // Any number of interpreters share these with the model, so no one object could show them to the collector.
    options.custom_objects(&operators::resolver(keywords.take_entries("custom_objects")?, &Callbacks::default()));
    add_fetching(&keywords, &mut options)?;
    keywords.finish()?;
    Ok(options)
}

fn add_fetching(keywords: &Keywords<'_>, options: &mut ModelOptions) -> Result<()> {
    for (name, handler) in keywords.take_entries("handlers")? {
        options.handler(&name, Handler(handler.unbind()));
    }
    match keywords.take::<Bound<'_, PyAny>>("http_client")? {
        Some(client) => options.http_client(Handler(client.unbind())),
        None => options.http_client(Urllib),
    };
    for (name, value) in keywords.take_entries("headers")? {
        options.header(&name, value.extract()?);
    }
    if let Some((user, password)) = keywords.take::<(String, String)>("credentials")? {
        options.credentials(&user, &password);
    }
    if let Some(seconds) = keywords.take::<f64>("timeout")? {
        let invalid = |_| Failure::new(ErrorKind::InvalidArgument, format!("a timeout cannot be {seconds} seconds"));
        options.timeout(Duration::try_from_secs_f64(seconds).map_err(invalid)?);
    }
    if let Some(is_module) = keywords.take("tf_hub")? {
        options.tf_hub(is_module);
    }
    if let Some(callback) = keywords.take::<Bound<'_, PyAny>>("progress")?.map(Bound::unbind) {
        options.progress(move |Progress { fraction, bytes, .. }| {
            Python::attach(|py| {
                callback.bind(py).apply((fraction, bytes)).map_or_else(|it| errors::report(py, it), drop)
            });
        });
    }
    Ok(())
}

struct Handler(Py<PyAny>);

impl LoadHandler for Handler {
    fn matches(&self, url: &str) -> bool {
        let ask = |py: Python<'_>| {
            let answer = self.0.bind(py).apply_method("matches", (url,)).and_then(|answer| answer.is_truthy());
            answer.map_err(|exception| errors::report(py, exception)).unwrap_or(false)
        };
        Python::try_attach(ask).unwrap_or(false)
    }

    fn fetch(&self, request: &mut engine::Request<'_>) -> engine::Result<()> {
        fetch_with(request, |py| Ok(self.0.bind(py).clone()))
    }
}

/// The client in `serin/_http.py`. It is imported only to fetch, since that takes longer than most loads of a file.
struct Urllib;

impl LoadHandler for Urllib {
    fn matches(&self, _: &str) -> bool {
        true
    }

    fn fetch(&self, request: &mut engine::Request<'_>) -> engine::Result<()> {
        fetch_with(request, |py| import(py, "serin._http"))
    }
}

fn fetch_with(
    request: &mut engine::Request<'_>,
    handler: impl for<'py> FnOnce(Python<'py>) -> PyResult<Bound<'py, PyAny>>,
) -> engine::Result<()> {
    let fetch = |loan| call_back(|py| Ok(handler(py)?.apply_method("fetch", (Request(loan),)).map(drop)?));
    // SAFETY: this function has the request to itself, and does not use it again.
    unsafe { Loan::lend("request", ptr::from_mut(request).cast(), fetch) }
}

/// One file that a load handler is asked for, and the place for its bytes. It works until `fetch` returns.
#[pyclass(module = "serin", frozen)]
pub struct Request(Loan<engine::Request<'static>>);

#[pymethods]
impl Request {
    #[getter]
    fn url(&self) -> Result<String> {
        Ok(self.0.with(|request| request.url().to_owned())?)
    }

    /// The headers to send.
    #[getter]
    fn headers(&self) -> Result<BTreeMap<String, String>> {
        Ok(self.0.with(|request| request.headers().iter().cloned().collect())?)
    }

    /// How many seconds to wait for a connection or for the next bytes.
    #[getter]
    fn timeout(&self) -> Result<f64> {
        Ok(self.0.with(|request| request.timeout().as_secs_f64())?)
    }

    /// Whether the load has ended, and the file is no longer wanted.
    #[getter]
    fn is_cancelled(&self) -> Result<bool> {
        Ok(self.0.with(|request| request.is_cancelled())?)
    }

    /// Tells the file's size, which gives the progress its scale and lets Serin notice a file that is cut short.
    fn set_size(&self, size: u64) -> Result<()> {
        Ok(self.0.with(|request| request.set_size(size))?)
    }

    /// Appends the next bytes of the file.
    fn write(&self, data: PyBackedBytes) -> Result<()> {
        Ok(self.0.with(|request| request.write(&data))??)
    }

    /// Says that the file is at `location`. Serin then asks for that, without the headers if it has another origin.
    fn redirect(&self, location: &str) -> Result<()> {
        Ok(self.0.with(|request| request.redirect(location))?)
    }
}
