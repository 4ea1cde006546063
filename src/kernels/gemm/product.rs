//! Float products of two matrices that both change from run to run.

use super::{Input, Packing, Panels, Stored};
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::cache::CACHE_LINE;
use crate::kernels::dot::Family;
use crate::kernels::epilogue::{Activation, Epilogue, Finish, Residual, Target};
use crate::kernels::walk::Walk;

/// Multiplies rows of `depth` floats by a `depth` by `columns` matrix.
pub(super) struct Product {
    packing: Packing,
    epilogue: Epilogue,
    depth: usize,
}

impl Product {
    pub fn new(isa: Isa, depth: usize, columns: usize) -> Result<Self> {
        let packing = Packing::new(Family::float(isa), columns, 1, 1, depth)?;
        Ok(Self { packing, epilogue: Epilogue::new(Finish::Float(Activation::NONE), columns)?, depth })
    }

    /// The floats in a packed matrix: whole cache lines.
    pub fn packed_len(&self) -> usize {
        (self.packing.packed_bytes() / size_of::<f32>()).next_multiple_of(CACHE_LINE / size_of::<f32>())
    }

    /// Packs the right-hand matrix.
    pub fn pack(&self, matrix: Stored<'_>, packed: &mut [f32]) {
        self.packing.pack_floats(matrix, packed);
    }

    /// Writes `count` rows, `output_stride` apart, from as many `input_stride` apart.
    ///
    /// # Safety
    /// Those rows of `output` are writable by this thread alone.
    pub unsafe fn multiply(
        &self,
        input: &[f32],
        input_stride: usize,
        count: usize,
        packed: &[f32],
        output: *mut f32,
        output_stride: usize,
    ) {
        if count == 0 {
            return;
        }
        assert!(packed.len() >= self.packed_len());
        assert!(self.depth == 0 || input.len() >= (count - 1) * input_stride + self.depth);
        let input = Input::rows(input.as_ptr(), input_stride, count);
        for panel in &self.packing.panels {
            let target = Target {
                pixels: Walk::flat(output.wrapping_add(panel.first_channel).cast(), output_stride * size_of::<f32>()),
                first_channel: panel.first_channel,
                channels: panel.channels,
                residual: Residual::NONE,
            };
            // SAFETY: the assertions above cover the weights and the input's rows, and the caller guarantees the
            // output's.
            unsafe {
                self.packing.multiply(Panels::new(bytemuck::cast_slice(packed)), panel, input, &self.epilogue, target)
            };
        }
    }
}
