//! What recurrent cells do between their matrix products.

pub(crate) mod float;
pub(crate) mod integer;
mod tables;

/// The positions of an LSTM's gates. A cell whose input gate is one minus its forget gate has only the first three.
pub(crate) mod gate {
    pub const CANDIDATE: usize = 0;
    pub const FORGET: usize = 1;
    pub const OUTPUT: usize = 2;
    pub const INPUT: usize = 3;
}

/// One slice for each gate; empty for a gate that the cell lacks.
pub(crate) type Gates<T> = [T; 4];
