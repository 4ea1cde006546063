use super::{Axis, StridedCopy, gather_runs};
use crate::kernels::Isa;
use crate::ops::testing::setups;
use crate::threads::Pool;

fn plain_copy(size: usize, axes: &[Axis], from: (&[u8], usize), to: (&mut [u8], usize)) {
    let Some((axis, inner)) = axes.split_first() else {
        return to.0[to.1 * size..][..size].copy_from_slice(&from.0[from.1 * size..][..size]);
    };
    for index in 0..axis.len {
        let start = from.1.checked_add_signed(axis.from * index as isize).unwrap();
        plain_copy(size, inner, (from.0, start), (to.0, to.1 + axis.to * index));
    }
}

/// Loops over `lens` that read a permuted, strided, reversed or repeated source and write a padded destination.
fn check(random: &mut fastrand::Rng, size: usize, lens: &[usize], odd_steps: bool) {
    let mut axes: Vec<Axis> = lens.iter().map(|&len| Axis::new(len, 0, 0)).collect();
    let mut order: Vec<usize> = (0..lens.len()).rev().collect();
    if random.bool() || !odd_steps {
        random.shuffle(&mut order);
    }
    let mut from_len = 1;
    let mut to_len = 1;
    let mut start = 0;
    for index in order {
        let axis = &mut axes[index];
        let step = if odd_steps { [1, 1, 1, 1, 0, -1, 2, -3][random.usize(..8)] } else { 1 };
        axis.from = step * from_len as isize;
        start += (-axis.from).max(0) as usize * axis.len.saturating_sub(1);
        from_len *= (step.unsigned_abs() * axis.len).max(1);
    }
    for axis in axes.iter_mut().rev() {
        axis.to = to_len;
        to_len *= axis.len.max(1) + usize::from(odd_steps && random.usize(..4) == 0);
    }
    let mut from = vec![0; from_len * size];
    random.fill(&mut from);
    let mut expected = vec![0xAA; (to_len + 1) * size];
    plain_copy(size, &axes, (&from, start), (&mut expected, 1));
    for setup in setups() {
        let mut to = vec![0xAA; expected.len()];
        StridedCopy::new(setup.isa, size, start, 1, &axes).run(&setup.pool, &from, &mut to);
        assert!(to == expected, "size {size}, {axes:?} on {:?}", setup.isa);
    }
    let copy = StridedCopy::new(Isa::best(), size, start, 1, &axes);
    let bands = random.usize(1..9);
    let mut to = vec![0xAA; expected.len()];
    (0..bands).for_each(|band| copy.run_band(band, bands, &from, &mut to));
    assert!(to == expected, "size {size}, {axes:?} in {bands} bands");
}

#[test]
fn strided_copies_match_plain_loops() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1500 {
        let rank = random.usize(..6);
        let lens: Vec<usize> = (0..rank).map(|_| random.usize(..[1, 300, 40, 10, 6, 4][rank])).collect();
        let size = 1 << random.usize(..5);
        check(&mut random, size, &lens, true);
    }
}

#[test]
fn transposes_match_plain_loops_around_every_tile_size() {
    let mut random = fastrand::Rng::with_seed(2);
    const SIDES: [usize; 12] = [2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 70];
    for size in [1, 2, 4, 8] {
        for (rows, columns) in SIDES.into_iter().flat_map(|rows| SIDES.map(|columns| (rows, columns))) {
            check(&mut random, size, &[rows, columns], false);
            check(&mut random, size, &[2, rows, columns], false);
        }
    }
}

#[test]
fn thin_transposes_match_plain_loops() {
    let mut random = fastrand::Rng::with_seed(5);
    for (size, thin) in [1, 2, 4].into_iter().flat_map(|size| (2..16).map(move |thin| (size, thin))) {
        for long in [128, 131, 300].repeat(2) {
            check(&mut random, size, &[thin, long], false);
            check(&mut random, size, &[long, 2, thin], false);
            check(&mut random, size, &[long, thin], false);
        }
    }
}

#[test]
fn reversed_rows_of_every_length_match_plain_loops() {
    let mut random = fastrand::Rng::with_seed(6);
    let pool = Pool::new(1);
    for (size, len) in [1, 2, 4, 8].into_iter().flat_map(|size| (1..140).map(move |len| (size, len))) {
        let axes = [Axis::new(3, len, len), Axis { len, from: -1, to: 1 }];
        let mut from = vec![0; 3 * len * size];
        random.fill(&mut from);
        let [mut expected, mut to] = [(); 2].map(|()| vec![0; from.len()]);
        plain_copy(size, &axes, (&from, len - 1), (&mut expected, 0));
        StridedCopy::new(Isa::best(), size, len - 1, 0, &axes).run(&pool, &from, &mut to);
        assert!(to == expected, "{len} elements of {size} bytes");
    }
}

#[test]
fn large_copies_split_between_threads() {
    let mut random = fastrand::Rng::with_seed(3);
    for lens in [&[100_003][..], &[2, 50_001], &[301, 299], &[3, 30_011], &[7, 11, 13, 77], &[2, 2, 2, 9001]] {
        for (size, odd_steps) in [(1, false), (4, false), (4, true), (8, true)] {
            check(&mut random, size, lens, odd_steps);
        }
    }
}

#[test]
fn gathers_match_plain_loops_for_every_run_length() {
    let mut random = fastrand::Rng::with_seed(4);
    for run in (1..70).chain([255, 256, 257, 9000]) {
        let tables = random.usize(1..5);
        let table_len = random.usize(1..9);
        let picks: Vec<u32> = (0..random.usize(1..40)).map(|_| random.u32(..table_len as u32)).collect();
        let mut from = vec![0; tables * table_len * run];
        random.fill(&mut from);
        let picked = |table: &[u8]| picks.iter().map(|&pick| table[pick as usize * run..][..run].to_vec()).collect();
        let expected = from.chunks(table_len * run).flat_map::<Vec<_>, _>(picked).collect::<Vec<_>>().concat();
        for setup in setups() {
            let mut to = vec![0; expected.len()];
            gather_runs(&setup.pool, &from, table_len, run, &picks, &mut to);
            assert!(to == expected, "runs of {run}");
        }
    }
}
