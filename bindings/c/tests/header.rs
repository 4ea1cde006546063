//! `include/serin.h` is what cbindgen makes of the source.

use std::fs;
use std::path::Path;

#[test]
fn the_header_is_current() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(package.join("cbindgen.toml")).unwrap();
    let bindings = cbindgen::Builder::new().with_config(config).with_src(package.join("src/lib.rs")).generate();
    let mut header = Vec::new();
    bindings.unwrap().write(&mut header);
    let path = package.join("../../include/serin.h");
    if std::env::var_os("SERIN_GENERATE").is_some() {
        fs::write(&path, &header).unwrap();
    }
    assert!(fs::read(path).unwrap() == header, "include/serin.h is out of date: run scripts/generate.sh");
}
