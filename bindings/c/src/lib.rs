//! The C API of Serin.
