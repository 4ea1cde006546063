//! Lets the module link on macOS, whose linker otherwise refuses to leave Python's symbols undefined.

fn main() {
    pyo3_build_config::add_extension_module_link_args();
}
