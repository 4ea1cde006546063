use super::{Lane, MAX_LANES, Simd, dispatch};
use crate::kernels::Isa;

fn round_trips<S: Simd, T: Lane + TryFrom<i32>>(s: S) {
    let narrow = |value: i32| T::try_from(value).ok().unwrap();
    let values: Vec<T> =
        (0..S::LANES as i32).map(|i| narrow([T::RANGE.0 + i, T::RANGE.1 - i][i as usize % 2])).collect();
    for count in 0..=S::LANES {
        let mut wide = vec![7; S::LANES];
        let mut back = vec![narrow(7); S::LANES];
        // SAFETY: the loop keeps the count within both the slice and the vector.
        let vector = unsafe { T::read(s, values[..count].as_ptr(), count) };
        s.store_int::<i32>(&mut wide, vector);
        s.store_int(&mut back[..count], vector);
        for lane in 0..S::LANES {
            assert_eq!(wide[lane], if lane < count { values[lane].into() } else { 0 });
            assert_eq!(back[lane], if lane < count { values[lane] } else { narrow(7) });
        }
    }
}

#[test]
fn partial_loads_and_stores_touch_only_their_lanes() {
    fn check<S: Simd>(s: S) {
        round_trips::<S, i8>(s);
        round_trips::<S, u8>(s);
        round_trips::<S, i16>(s);
        round_trips::<S, i32>(s);
    }
    Isa::supported().iter().for_each(|isa| dispatch!(isa, |s| check(s)));
}

#[test]
fn transpose_swaps_rows_and_lanes() {
    fn check<S: Simd>(s: S) {
        let values: Vec<f32> = (0..MAX_LANES * S::LANES).map(|value| value as f32).collect();
        let mut rows = std::array::from_fn(|row| s.load(&values[row * S::LANES..]));
        s.transpose(&mut rows);
        for (index, &row) in rows[..S::LANES].iter().enumerate() {
            let mut lanes = vec![0.0; S::LANES];
            s.store(&mut lanes, row);
            assert_eq!(lanes, (0..S::LANES).map(|lane| values[lane * S::LANES + index]).collect::<Vec<_>>());
        }
    }
    Isa::supported().iter().for_each(|isa| dispatch!(isa, |s| check(s)));
}

#[test]
fn rounding_takes_ties_to_even() {
    fn check<S: Simd>(s: S) {
        let mut rounded = [0; 4];
        s.store_int(&mut rounded, s.to_int(s.load(&[0.5, 1.5, -2.5, -1000.51])));
        assert_eq!(rounded, [0, 2, -2, -1001]);
    }
    Isa::supported().iter().for_each(|isa| dispatch!(isa, |s| check(s)));
}

#[test]
fn packing_16_bit_numbers_keeps_their_order_and_saturates() {
    fn check<S: Simd>(s: S) {
        let numbers: [i16; 4 * MAX_LANES] = std::array::from_fn(|at| (at as i16 - 8) * 23);
        let words: [f32; 2 * MAX_LANES] = bytemuck::cast(numbers);
        let mut packed = vec![0i32; S::LANES];
        s.store_int(&mut packed, s.pack_i16([0, S::LANES].map(|at| s.to_bits(s.load(&words[at..])))));
        let expected = numbers.map(|number| number.clamp(-128, 127) as i8);
        assert_eq!(bytemuck::cast_slice::<_, i8>(&packed), &expected[..4 * S::LANES]);
    }
    Isa::supported().iter().for_each(|isa| dispatch!(isa, |s| check(s)));
}
