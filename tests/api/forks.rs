//! A child of `fork` has an interpreter's memory, and none of its workers.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use serin::{Interpreter, InterpreterOptions};

use crate::support::{load, models, run};

/// Enough that the work is shared.
const ROWS: usize = 100_000;
const HUNG_AFTER_SECONDS: u32 = 120;

fn assert_computes(interpreter: &mut Interpreter) {
    assert_eq!(run(interpreter, &vec![1.; 2 * ROWS]), [20., 30.].repeat(ROWS));
}

#[test]
fn a_child_can_use_and_free_an_interpreter_that_it_inherits() {
    for is_used_first in [false, true] {
        let mut interpreter = InterpreterOptions::new().threads(3).create(&load(models::arithmetic())).unwrap();
        interpreter.resize_input(0, &[ROWS, 2]).unwrap();
        assert_computes(&mut interpreter);

        // SAFETY: the child uses only the allocator, which the C library makes safe across a fork, and its own objects.
        let child = unsafe { libc::fork() };
        if child == 0 {
            // SAFETY: `alarm` touches no memory.
            unsafe { libc::alarm(HUNG_AFTER_SECONDS) };
            let outcome = catch_unwind(AssertUnwindSafe(move || {
                if is_used_first {
                    assert_computes(&mut interpreter);
                }
                drop(interpreter);
            }));
            // SAFETY: `_exit` ends the child without running what belongs to the parent's test harness.
            unsafe { libc::_exit(i32::from(outcome.is_err())) };
        }
        let mut status = -1;
        // SAFETY: `status` is a live integer.
        assert_eq!(unsafe { libc::waitpid(child, &raw mut status, 0) }, child);
        assert_eq!(status, 0);
        assert_computes(&mut interpreter);
    }
}
