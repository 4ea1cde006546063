//! The time that each node takes.

use std::ffi::{CString, c_char};

use engine::NodeProfile;

use crate::arguments::{at, c_string, create, give, required};
use crate::interpreter::{SerinInterpreter, writing};
use crate::status::*;

/// The cost of each node of an optimised graph.
pub struct SerinProfile(Vec<Measured>);

struct Measured {
    texts: [CString; 4],
    not_fused: Option<CString>,
    macs: u64,
    nanoseconds: Vec<u64>,
}

/// The cost of one node. What it points to is valid until the profile is freed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinNodeProfile {
    /// The name or number of the model's node that this one came from.
    pub node: *const c_char,
    /// That node's operator, as the model's format names it.
    pub operator_name: *const c_char,
    /// What runs it, which may stand for several of the model's nodes.
    pub kernel: *const c_char,
    /// The types and shapes that go in and come out.
    pub tensors: *const c_char,
    /// The multiply-accumulates in one run, or zero where they are not counted.
    pub macs: u64,
    /// The time of each run.
    pub nanoseconds: *const u64,
    pub runs: usize,
}

/// Invokes `runs` times, and times each node in each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_profile(
    interpreter: *mut SerinInterpreter,
    runs: usize,
    out: Option<&mut *mut SerinProfile>,
) -> SerinStatus {
    let measured = |node: &NodeProfile| Measured {
        texts: [&node.node, &node.operator, node.kernel, &node.tensors].map(c_string),
        not_fused: node.not_fused.map(c_string),
        macs: node.macs,
        nanoseconds: node.times.iter().map(|time| time.as_nanos() as u64).collect(),
    };
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe {
        writing(interpreter, |session| {
            create(out, || Ok(SerinProfile(session.interpreter.profile(runs)?.iter().map(measured).collect())))
        })
    }
}

/// The number of nodes.
#[unsafe(no_mangle)]
pub extern "C" fn serin_profile_node_count(profile: Option<&SerinProfile>) -> usize {
    profile.map_or(0, |profile| profile.0.len())
}

/// A node, in the order in which they ran.
#[unsafe(no_mangle)]
pub extern "C" fn serin_profile_node(
    profile: Option<&SerinProfile>,
    index: usize,
    out: Option<&mut SerinNodeProfile>,
) -> SerinStatus {
    guard(|| {
        let Measured { texts, macs, nanoseconds, .. } = at(&required(profile, "profile")?.0, index, "node")?;
        let [node, operator_name, kernel, tensors] = texts.each_ref().map(|text| text.as_ptr());
        let macs = *macs;
        let runs = nanoseconds.len();
        let nanoseconds = nanoseconds.as_ptr();
        give(out, || Ok(SerinNodeProfile { node, operator_name, kernel, tensors, macs, nanoseconds, runs }))
    })
}

/// Why a node was not fused with its neighbours, or NULL unless it came close. Valid until the profile is freed.
#[unsafe(no_mangle)]
pub extern "C" fn serin_profile_not_fused(profile: Option<&SerinProfile>, index: usize) -> *const c_char {
    let reason = profile.and_then(|profile| profile.0.get(index)?.not_fused.as_ref());
    reason.map_or(std::ptr::null(), |reason| reason.as_ptr())
}

/// Frees the profile.
#[unsafe(no_mangle)]
pub extern "C" fn serin_profile_free(profile: Option<Box<SerinProfile>>) {
    free(profile);
}
