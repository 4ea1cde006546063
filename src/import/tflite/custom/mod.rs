//! One row for each custom operator that is built in.

use super::node::Row;

pub(super) const TABLES: &[&[Row]] = &[];
