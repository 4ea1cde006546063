//! Files that are cut short, damaged, or built to seem far larger than they are.

use serin::{ErrorKind, InterpreterOptions, Limit, Model, ModelOptions};

use crate::support::builder::Field::*;
use crate::support::builder::{Table, serialize};
use crate::support::{DIGITS, fails, models};

/// Loads and plans, and says whether the load succeeded. Any refusal will do, but for a fault in Serin.
fn survives(file: &[u8]) -> bool {
    let model = ModelOptions::new().limit(Limit::MemoryBytes, 16 << 20).load_bytes(file);
    let planned = model.clone().and_then(|model| InterpreterOptions::new().create(&model)?.prepare());
    assert!(planned.as_ref().err().is_none_or(|error| error.kind() != ErrorKind::Internal), "{planned:?}");
    model.is_ok()
}

#[test]
fn a_file_cut_at_any_length_loads_or_is_refused() {
    for (name, file) in models::all().into_iter().chain([("digits", DIGITS.to_vec())]) {
        let loaded = (0..=file.len()).filter(|&len| survives(&file[..len])).count();
        // Only padding, and fields that Serin has no use for, can be spared.
        assert!((1..200).contains(&loaded), "{name} loads at {loaded} lengths");
    }
}

#[test]
fn a_file_with_any_byte_changed_loads_or_is_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    for (name, file) in models::all() {
        let mut damage = |at: usize| [&file[..at], &[file[at] ^ (1 << random.u8(..8))], &file[at + 1..]].concat();
        let loaded = (0..file.len()).filter(|&at| survives(&damage(at))).count();
        assert!(loaded > 0 && loaded < file.len(), "{name} loads with {loaded} changes");
    }
}

#[test]
fn many_references_to_one_long_thing_are_refused() {
    const MANY: usize = 20_000;
    let long = || Bytes(vec![b'a'; MANY]);
    let in_graph = |field, table: Table| vec![(2, Tables(vec![vec![(field, Repeated(table, MANY))]]))];
    let with_code = |name, operator: Table| {
        [vec![(1, Tables(vec![vec![(1, name), (3, I32(32))]]))], in_graph(3, operator)].concat()
    };
    let strings = [&[1, 12, 12 + MANY as i32].map(i32::to_le_bytes).concat()[..], &[b'a'; MANY]].concat();
    let buffers = vec![(4, Tables(vec![vec![], vec![(0, Bytes(strings))]]))];
    let files: [Table; 8] = [
        in_graph(0, vec![(3, long())]),
        in_graph(0, vec![(0, I32s(vec![MANY as i32])), (4, Table(vec![(2, F32s(vec![1.; MANY]))]))]),
        [buffers, in_graph(0, vec![(1, I8(5)), (2, I32(1))])].concat(),
        with_code(long(), vec![]),
        with_code(Bytes(vec![]), vec![(5, long())]),
        with_code(Bytes(vec![]), vec![(1, I32s(vec![-1; MANY]))]),
        vec![(2, Repeated(vec![(0, Repeated(vec![], MANY))], MANY))],
        vec![(7, Repeated(vec![(0, Repeated(vec![], MANY))], MANY))],
    ];
    for root in files {
        let file = serialize(&[vec![(0, I32(3))], root].concat());
        fails(Model::from_buffer(file), ErrorKind::InvalidModel, &["many more times"]);
    }
}

#[test]
fn tensors_that_share_weights_share_one_aligned_copy() {
    struct Odd(Vec<u8>);

    impl AsRef<[u8]> for Odd {
        fn as_ref(&self) -> &[u8] {
            &self.0[1..]
        }
    }

    let tensors = Repeated(vec![(0, I32s(vec![1 << 16])), (2, I32(1))], 1000);
    let buffers = Tables(vec![vec![], vec![(0, Bytes(vec![0; 4 << 16]))]]);
    let file = serialize(&vec![(0, I32(3)), (2, Tables(vec![vec![(0, tensors)]])), (4, buffers)]);
    let odd = || Odd([&[0], &file[..]].concat());
    ModelOptions::new().limit(Limit::MemoryBytes, 4 << 16).load_buffer(odd()).unwrap();
    fails(ModelOptions::new().limit(Limit::MemoryBytes, 1000).load_buffer(odd()), ErrorKind::LimitExceeded, &[]);
}
