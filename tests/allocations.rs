//! A warm invoke with static shapes allocates nothing, on any thread. This is alone in its program, to count them all.
#![allow(unsafe_code)]

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serin::{InterpreterOptions, TensorView};
use support::{DIGITS, SEVEN, load, models};

struct Counting(AtomicUsize);

// SAFETY: every call goes on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(1, SeqCst);
        ON_THIS_THREAD.set(ON_THIS_THREAD.get() + 1);
        // SAFETY: the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATIONS: Counting = Counting(AtomicUsize::new(0));

thread_local!(static ON_THIS_THREAD: Cell<usize> = const { Cell::new(0) });

/// The allocations during `work`: on this thread, and on all.
fn allocations(work: impl FnOnce()) -> (usize, usize) {
    let before = (ON_THIS_THREAD.get(), ALLOCATIONS.0.load(SeqCst));
    work();
    (ON_THIS_THREAD.get() - before.0, ALLOCATIONS.0.load(SeqCst) - before.1)
}

#[test]
fn a_warm_invoke_allocates_nothing() {
    let batch = SEVEN.repeat(64);
    let cases = [
        (DIGITS.to_vec(), TensorView::new(&[1, 8, 8, 1], &SEVEN)),
        (DIGITS.to_vec(), TensorView::new(&[64, 8, 8, 1], &batch)),
        (models::arithmetic(), TensorView::new(&[2048, 2], &batch)),
        (models::counter(), TensorView::new(&[1], &[1f32])),
        (models::leaky_sum(), TensorView::new(&[1, 1], &[1f32])),
        (models::quantized(), TensorView::new(&[4], &[1i8; 4])),
    ];
    for (index, (file, input)) in cases.into_iter().enumerate() {
        let model = load(file);
        for threads in [1, 2] {
            let mut interpreter = InterpreterOptions::new().threads(threads).create(&model).unwrap();
            let mut round = || {
                interpreter.set_input(0, input).unwrap();
                interpreter.invoke().unwrap();
                assert!(!interpreter.output(0).unwrap().bytes().is_empty());
            };
            assert!(allocations(&mut round).0 > 0, "planning allocates, so the counter must see it");
            let rounds = [(); 20].map(|()| allocations(&mut round));
            // Other threads allocate as they start, whenever the system gets to them, which may spoil a few rounds.
            let is_clean = rounds.iter().all(|round| round.0 == 0) && rounds.iter().filter(|r| r.1 > 0).count() < 10;
            assert!(is_clean, "case {index} on {threads} threads allocates: {rounds:?}");
        }
    }
    #[cfg(feature = "pipeline")]
    a_stream_of_frames_allocates_nothing();
    #[cfg(feature = "pipeline")]
    a_chain_allocates_nothing_once_warm();
}

#[cfg(feature = "pipeline")]
fn a_chain_allocates_nothing_once_warm() {
    use serin::pipeline::{Answer, Frame, PipelineOptions, PixelFormat};

    let model = load(include_bytes!("pipeline/samples/chain-1.tflite").to_vec());
    let pixels = vec![99; 64 * 48 * 3 / 2];
    let frame = Frame::new(PixelFormat::Nv21, 64, 48, &pixels).rotation(90);
    // Following the object, searching in each frame, and the detector alone.
    for (file, findings) in
        [("{}", 2), (r#"{"chain": {"track": null, "smoothing": null}}"#, 2), (r#"{"chain": null}"#, 1)]
    {
        let mut pipeline = PipelineOptions::new().json(file).create(&model).unwrap();
        let mut answer = Answer::new();
        let mut round = || pipeline.run_into(&[("", (&frame).into())], &mut answer).unwrap();
        assert!([(); 3].map(|()| allocations(&mut round).0)[0] > 0);
        assert_eq!([(); 5].map(|()| allocations(&mut round).0), [0; 5], "{file}");
        assert_eq!(answer.findings().len(), findings);
    }
}

/// Not a test of its own, which would run beside the other and spoil its count.
#[cfg(feature = "pipeline")]
fn a_stream_of_frames_allocates_nothing() {
    use serin::pipeline::{Answer, Frame, PipelineOptions, PixelFormat};

    let file = r#"{
        "inputs": {"type": "image", "mean": 127.5, "std": 127.5, "resize": "letterbox"},
        "outputs": [
            {"type": "classes", "labels": ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"]},
            {"type": "detections", "tensor": 0, "threshold": 0},
            {"type": "mask", "tensor": 0, "confidence": true},
            {"type": "embedding", "tensor": 0},
            {"type": "tensor", "tensor": 0}
        ]
    }"#;
    let mut pipeline = PipelineOptions::new().json(file).create(&load(DIGITS.to_vec())).unwrap();
    let pixels = vec![99; 64 * 48 * 3 / 2];
    let mut answer = Answer::new();
    let frame = Frame::new(PixelFormat::Nv21, 64, 48, &pixels).rotation(90);
    let mut round = || pipeline.run_into(&[("", (&frame).into())], &mut answer).unwrap();
    assert!(allocations(&mut round).0 > 0);
    assert_eq!([(); 5].map(|()| allocations(&mut round).0), [0; 5]);
    assert_eq!((answer.findings()[0].output(), answer.tensors().len()), ("classes", 5));
}
