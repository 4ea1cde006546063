//! The arguments for a model that comes from a URL, and the bar that shows it coming.

use std::time::Duration;

use clap::Args;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use serin::ModelOptions;

const HEADING: &str = "Loading from a URL";
/// How finely the bar shows the fraction that has come.
const STEPS: u64 = 1000;

#[derive(Args)]
pub struct RemoteArgs {
    /// Send this header. Repeat it for several.
    #[arg(help_heading = HEADING, long, value_name = "NAME: VALUE", value_parser = pair)]
    header: Vec<(String, String)>,
    /// Use HTTP's basic authentication.
    #[arg(help_heading = HEADING, long, value_name = "USER:PASSWORD", value_parser = pair)]
    user: Option<(String, String)>,
    /// Give up when nothing arrives for this long.
    #[arg(help_heading = HEADING, long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    timeout: Duration,
    /// The URL is that of a TensorFlow Hub module.
    #[arg(help_heading = HEADING, long)]
    tf_hub: bool,
}

/// Leaves the terminal clean when the load ends, however it does.
pub struct Bar(ProgressBar);

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

impl RemoteArgs {
    /// The bar appears once something is fetched, and only if stderr is a terminal.
    pub fn apply(&self, options: &mut ModelOptions) -> Bar {
        for (name, value) in &self.header {
            options.header(name, value.trim());
        }
        if let Some((user, password)) = &self.user {
            options.credentials(user, password);
        }
        let style = ProgressStyle::with_template("Loading {wide_bar} {percent:>3}% {msg:>11}");
        let bar = ProgressBar::new(STEPS).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        let shown = bar.clone();
        options.timeout(self.timeout).tf_hub(self.tf_hub).progress(move |progress| {
            if progress.bytes > 0 {
                shown.set_position((progress.fraction * STEPS as f64) as u64);
                shown.set_message(HumanBytes(progress.bytes).to_string());
            }
        });
        Bar(bar)
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once(':').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("it has no colon")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0);
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("it is not a positive number")
}
