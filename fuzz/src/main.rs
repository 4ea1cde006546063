//! Fuzzes Serin's parsers, operators and C API. `docs/testing.md` is the guide.
//!
//! Each of the `targets` has seeds, a way to `mutate` them and a way to `exercise` Serin with one, while `watch` turns
//! any fault into an abort. With the feature `libfuzzer` the program is `guided` by coverage. Without it, it makes one
//! short `seeded` run, which needs no special build of the engine.
#![cfg_attr(feature = "libfuzzer", no_main)]

mod exercise;
#[cfg(feature = "libfuzzer")]
mod guided;
mod mutate;
mod scarcity;
#[cfg(not(feature = "libfuzzer"))]
mod seeded;
#[path = "../../tests/support/mod.rs"]
mod support;
mod targets;
mod watch;

// The name that the tests' builders use.
extern crate engine as serin;

#[cfg(not(feature = "libfuzzer"))]
fn main() -> std::io::Result<()> {
    seeded::run()
}
