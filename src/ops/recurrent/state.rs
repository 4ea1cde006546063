//! Tensors that keep their values from one invoke to the next.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared, State};
use crate::tensor::{DType, Shape, try_filled};

/// Empty until it is first stored, and after a reset.
#[derive(Default)]
struct KeptBytes(Vec<u8>);

/// Gives what was last stored under `id`, or else real zeros.
pub(crate) struct LoadState {
    pub id: i64,
    pub shape: Shape,
}

impl LoadState {
    /// Has every such node give zeros again.
    pub fn reset_all(state: &mut State) {
        state.reset_only::<KeptBytes>();
    }
}

impl Operator for LoadState {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(0..=0, 1)?;
        Ok(Inferred::one(&self.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let id = self.id;
        let output = cx.output(0)?;
        let zero_point = output.quantization.as_ref().filter(|_| output.dtype == DType::I8);
        let zero = zero_point.map_or(0, |quantization| quantization.zero_points[0] as u8);
        Ok(Prepared::new(move |io| {
            let output = io.output::<u8>(0);
            let mut host = io.host();
            match &host.state().entry::<KeptBytes>(id).0[..] {
                [] => output.fill(zero),
                stored => {
                    let now = stored.len();
                    let wanted = output.len();
                    ensure!(now == wanted, SizeMismatch, "the state has {now} bytes, and its tensor takes {wanted}");
                    output.copy_from_slice(stored);
                }
            }
            Ok(())
        }))
    }

    fn has_effects(&self) -> bool {
        true
    }
}

/// Keeps its input under `id`.
pub(crate) struct StoreState {
    pub id: i64,
}

impl Operator for StoreState {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 0)?;
        Ok(Inferred::each(&[]))
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        let id = self.id;
        Ok(Prepared::new(move |io| {
            let input = io.input::<u8>(0);
            let mut host = io.host();
            let KeptBytes(stored) = host.state().entry(id);
            if stored.len() != input.len() {
                *stored = try_filled(input.len(), 0)?;
            }
            stored.copy_from_slice(input);
            Ok(())
        }))
    }

    fn has_effects(&self) -> bool {
        true
    }
}
