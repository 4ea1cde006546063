//! The HTTP client of desktop builds.

use std::fmt::Display;
use std::io::Read;

use super::{LoadHandler, Request};
use crate::error::{Error, Result, ensure, err};

pub(super) struct Client;

impl LoadHandler for Client {
    fn matches(&self, _: &str) -> bool {
        true
    }

    fn fetch(&self, request: &mut Request<'_>) -> Result<()> {
        let is_encrypted = super::url::scheme(request.url()).as_deref() == Some("https");
        ensure!(
            cfg!(feature = "https") || !is_encrypted,
            Unsupported,
            "this build has no TLS: build with `--features https`"
        );
        let timeout = Some(request.timeout());
        let config = ureq::Agent::config_builder().max_redirects(0).http_status_as_error(false);
        let config = config.timeout_connect(timeout).timeout_per_read(timeout).timeout_per_write(timeout);
        let agent = config.user_agent(concat!("serin/", env!("CARGO_PKG_VERSION"))).build().new_agent();
        let call =
            request.headers().iter().fold(agent.get(request.url()), |call, (name, value)| call.header(name, value));
        let response = call.call().map_err(failure)?;
        let status = response.status();
        let location = response.headers().get("location");
        if let Some(location) = location.filter(|_| status.is_redirection()) {
            request.redirect(location.to_str().map_err(failure)?);
            return Ok(());
        }
        ensure!(status.is_success(), Io, "HTTP {status}");
        if let Some(size) = response.body().content_length() {
            request.set_size(size);
        }
        let mut body = response.into_body().into_reader();
        let mut buffer = vec![0; 1 << 16];
        loop {
            match body.read(&mut buffer).map_err(failure)? {
                0 => return Ok(()),
                len => request.write(&buffer[..len])?,
            }
        }
    }
}

fn failure(error: impl Display) -> Error {
    err!(Io, "the transfer failed: {error}")
}
