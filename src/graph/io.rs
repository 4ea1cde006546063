//! What a kernel sees while it runs.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell, RefMut};

use bytemuck::Pod;

use super::{Argument, Recycler, State};
use crate::error::{Result, ensure, err};
use crate::tensor::{self, Bytes, DType, Shape, Strings, Tensor, TensorType};
use crate::threads::{Pool, Stop};

/// What the interpreter does for kernels that have state or call subgraphs.
pub(crate) trait Host {
    fn state(&mut self) -> &mut State;

    fn stop(&self) -> &Stop<'_>;

    /// Fails if the app has cancelled the invoke. A kernel that may run for long asks now and then.
    fn check_cancelled(&self) -> Result<()> {
        ensure!(!self.stop().is_due(), Cancelled, "the invoke was cancelled");
        Ok(())
    }

    /// As [`Io::call`]. The subgraph takes its buffers from `recycler`, which is where its results will end up.
    fn call(
        &mut self,
        subgraph: usize,
        inputs: &[Tensor],
        outputs: &mut Vec<Tensor>,
        recycler: &mut Recycler,
    ) -> Result<()>;

    /// As [`Io::repeat`].
    fn repeat(
        &mut self,
        condition: usize,
        body: usize,
        values: &mut Vec<Tensor>,
        recycler: &mut Recycler,
    ) -> Result<()>;
}

/// Where a tensor's bytes are.
#[derive(Debug)]
pub(crate) struct Place {
    start: *mut u8,
    len: usize,
    /// Whether a kernel holds the bytes as mutable.
    lent: Cell<bool>,
    /// Whether this stands for an input that the output lies on.
    is_overwritten: bool,
}

// SAFETY: a place is only an address; `Io::new` states when it may be followed.
unsafe impl Send for Place {}

impl Place {
    pub fn new(start: *mut u8, len: usize) -> Self {
        Self { start, len, lent: Cell::new(false), is_overwritten: false }
    }

    /// A place that will only be read.
    pub fn of(bytes: &[u8]) -> Self {
        Self::new(bytes.as_ptr().cast_mut(), bytes.len())
    }

    pub fn empty() -> Self {
        Self::of(&[])
    }

    /// No bytes, for an input whose values the kernel finds in its output.
    pub fn overwritten() -> Self {
        Self { is_overwritten: true, ..Self::empty() }
    }

    /// # Safety
    /// The bytes must be alive, and not written, for `'a`.
    pub unsafe fn bytes<'a>(&self) -> &'a [u8] {
        // SAFETY: the caller has promised that the bytes are alive and unwritten, and `start` is never null.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

/// The buffers of one run of one node.
pub(crate) struct Io<'a> {
    inputs: &'a [Place],
    outputs: &'a [Place],
    scratch: &'a Place,
    /// The outputs of a dynamic kernel.
    results: RefCell<&'a mut [Option<Tensor>]>,
    /// The inputs of a dynamic kernel, which may keep a share of their buffers.
    arguments: &'a [Option<Argument<'a>>],
    pool: &'a Pool,
    host: RefCell<&'a mut dyn Host>,
    recycler: RefCell<&'a mut Recycler>,
}

impl<'a> Io<'a> {
    /// `places` holds `input_count` inputs, then the outputs of a static kernel, then the scratch.
    ///
    /// # Safety
    /// Every place must be alive for `'a`. The outputs and the scratch must be writable, and overlap neither each
    /// other, nor an input, nor anything that is used meanwhile.
    #[inline]
    pub unsafe fn new(
        places: &'a [Place],
        input_count: usize,
        results: &'a mut [Option<Tensor>],
        pool: &'a Pool,
        host: &'a mut dyn Host,
        recycler: &'a mut Recycler,
    ) -> Self {
        let (inputs, written) = places.split_at(input_count);
        written.iter().for_each(|place| place.lent.set(false));
        let (outputs, scratch) = written.split_at(written.len() - 1);
        Self {
            inputs,
            outputs,
            scratch: &scratch[0],
            results: results.into(),
            arguments: &[],
            pool,
            host: host.into(),
            recycler: recycler.into(),
        }
    }

    pub fn with_arguments(self, arguments: &'a [Option<Argument<'a>>]) -> Self {
        Self { arguments, ..self }
    }

    /// An input's bytes, to keep or to pass on: shared where they can be, else copied. A variant must travel this
    /// way, because its contents are in its [`Source`](tensor::Source).
    pub fn shared(&self, index: usize) -> Result<Bytes> {
        let owner = self.arguments.get(index).and_then(|argument| argument.as_ref()?.owner);
        self.recycler().share_or_copy(owner, self.input(index))
    }

    /// As [`Self::shared`], with fewer copies, for a subgraph to read. Its results must go through [`Self::own`].
    pub fn borrowed(&self, index: usize) -> Result<Bytes> {
        let argument = self.arguments.get(index).copied().flatten();
        let owner = argument.and_then(|argument| argument.owner.or(argument.lender));
        self.recycler().share_or_copy(owner, self.input(index))
    }

    /// Replaces `bytes` with a copy, if they are part of an input that was only [borrowed](Self::borrowed).
    pub fn own(&self, bytes: &mut Bytes) -> Result<()> {
        let part: &[u8] = bytes;
        let mut lenders = self.arguments.iter().filter_map(|argument| argument.as_ref()?.lender);
        if lenders.any(|lender| lender.share(part).is_some()) {
            *bytes = self.recycler().copy_of(part)?;
        }
        Ok(())
    }

    /// An input's bytes seen as `T`; empty if the input is absent.
    #[inline]
    pub fn input<T: Pod>(&self, index: usize) -> &'a [T] {
        // SAFETY: `new` was promised that inputs are alive and not written.
        self.inputs.get(index).map_or(&[], |place| tensor::cast(unsafe { place.bytes() }))
    }

    /// Whether the output lies on this input, which the kernel [allowed](super::Prepared::overwriting). The input is
    /// then empty, and the output starts with its values.
    #[inline]
    pub fn is_overwritten(&self, index: usize) -> bool {
        self.inputs.get(index).is_some_and(|place| place.is_overwritten)
    }

    pub fn strings(&self, index: usize) -> Result<Strings<'a>> {
        Strings::parse(self.input(index))
    }

    /// An output's bytes seen as `T`. A run may take each output once.
    #[inline]
    pub fn output<T: Pod>(&self, index: usize) -> &'a mut [T] {
        Self::lend(&self.outputs[index])
    }

    /// The working memory that the operator asked for, with arbitrary contents. A run may take it once.
    #[inline]
    pub fn scratch<T: Pod>(&self) -> &'a mut [T] {
        Self::lend(self.scratch)
    }

    /// Sets an output of a dynamic kernel.
    pub fn set_output(&self, index: usize, tensor: Tensor) -> Result<()> {
        let mut results = self.results.borrow_mut();
        *results.get_mut(index).ok_or_else(|| err!(InvalidModel, "output {index} is missing"))? = Some(tensor);
        Ok(())
    }

    /// Sets an output of a dynamic kernel to strings, of which `string` gives each in turn.
    pub fn set_strings<'s>(&self, index: usize, shape: &Shape, string: &dyn Fn(usize) -> &'s [u8]) -> Result<()> {
        let bytes = Strings::encode_in(&|len| self.recycler().take(len), shape.elements(), string)?;
        self.set_output(index, Tensor { ty: TensorType::new(DType::String, shape), bytes })
    }

    /// Where a kernel gets the buffers that it hands on. New ones would cost a page fault for each page, in each run.
    pub fn recycler(&self) -> RefMut<'_, &'a mut Recycler> {
        self.recycler.borrow_mut()
    }

    /// Runs a subgraph and replaces the contents of `outputs` with its results, reusing their buffers.
    pub fn call(&self, subgraph: usize, inputs: &[Tensor], outputs: &mut Vec<Tensor>) -> Result<()> {
        self.host().call(subgraph, inputs, outputs, &mut self.recycler())
    }

    /// Replaces `values` with the results of the subgraph `body`, for as long as `condition` holds of them.
    pub fn repeat(&self, condition: usize, body: usize, values: &mut Vec<Tensor>) -> Result<()> {
        self.host().repeat(condition, body, values, &mut self.recycler())
    }

    pub fn pool(&self) -> &'a Pool {
        self.pool
    }

    pub fn host(&self) -> RefMut<'_, &'a mut dyn Host> {
        self.host.borrow_mut()
    }

    #[inline]
    fn lend<T: Pod>(place: &Place) -> &'a mut [T] {
        assert!(!place.lent.replace(true), "a kernel took one buffer twice");
        // SAFETY: `new` was promised that the place is writable and apart from all else, and it is lent once.
        tensor::cast_mut(unsafe { std::slice::from_raw_parts_mut(place.start, place.len) })
    }
}
