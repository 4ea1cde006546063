//! The calling convention. The layers' tests hold the unit's results against plain loops.

use std::arch::asm;

use super::*;

/// What `TPIDR2_EL0` points at while a caller's data lies in ZA.
#[repr(C, align(16))]
struct Note {
    buffer: *mut u8,
    rows: u64,
}

#[test]
fn a_callers_data_in_za_is_saved_and_streaming_mode_is_left() {
    let Some(unit) = MatrixUnit::for_layer(Isa::best(), Word::Float, 64, 64, 64) else { return };
    let row_bytes = unit.pixels_at_once();
    let row: Vec<u8> = (0..row_bytes).map(|byte| byte as u8 ^ 0x5a).collect();
    let mut saved = vec![0u8; 3 * row_bytes];
    let note = Note { buffer: saved.as_mut_ptr(), rows: 2 };
    let pixel = [1.5f32];
    let mut turned = vec![0f32; unit.pixels_at_once()];
    let (modes, pending): (u64, u64);
    // SAFETY: the unit proves the instructions. The row is a vector long, the note's buffer has room for its rows, and
    // `turned` for one word of a group.
    unsafe {
        asm!(
            ".arch_extension sme",
            "smstart za",
            "mov w12, #1",
            "ldr za[w12, 0], [{row}]",
            "msr tpidr2_el0, {note}",
            row = in(reg) row.as_ptr(),
            note = in(reg) &raw const note,
            out("x12") _,
        );
        unit.turn(Walk::flat(pixel.as_ptr().cast(), 0), 1, &[0], size_of::<f32>(), turned.as_mut_ptr().cast());
        asm!(".arch_extension sme", "mrs {}, svcr", "mrs {}, tpidr2_el0", out(reg) modes, out(reg) pending);
    }
    assert_eq!((modes, pending), (0, 0));
    assert_eq!(saved, [vec![0; row_bytes], row, vec![0; row_bytes]].concat());
    assert_eq!(turned[0], pixel[0]);
}
