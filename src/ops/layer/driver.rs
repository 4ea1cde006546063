//! The kernel that drives a layer, or the layers of a block, over an image.

use super::scheme::{Arithmetic, Scheme};
use crate::error::Result;
use crate::graph::Prepare;
use crate::kernels::conv::{Buffers, Compact, Dense, Depthwise, FusedBlock, Geometry, Parameters, Trio, Winograd};
use crate::kernels::dot::Family;
use crate::kernels::gemm::Packer;
use crate::threads::Pool;
use crate::trim::{FLOAT_LAYERS, INTEGER_LAYERS};

pub(super) enum Driver {
    Dense(Box<Dense>),
    Winograd(Box<Winograd>),
    /// Also for a depthwise layer on its own.
    Block(Box<FusedBlock>),
    Compact(Compact),
}

fn dense(scheme: &Scheme, pool: &Pool) -> Result<Dense> {
    Dense::new(scheme.family, scheme.kernel_geometry(), scheme.byte_input, scheme.weight_zero_point(), pool)
}

fn depthwise(scheme: &Scheme) -> Depthwise {
    Depthwise::new(scheme.family, scheme.kernel_geometry(), scheme.byte_input, scheme.weight_zero_point() != 0)
}

impl Driver {
    pub fn single(cx: &Prepare<'_>, scheme: &mut Scheme) -> Result<Self> {
        let geometry = scheme.spec.geometry;
        let can_transform_ahead = scheme.arithmetic == Arithmetic::Float && cx.constant(scheme.spec.weights).is_some();
        if FLOAT_LAYERS.is_kept()
            && can_transform_ahead
            // The transforms would take longer than the unit takes for the products that they save.
            && !scheme.family.has_matrix_unit()
            && let Some(winograd) = Winograd::new(cx.isa(), geometry, cx.pool())?
        {
            scheme.family = Family::float(cx.isa());
            return Ok(Self::Winograd(winograd.into()));
        }
        if let Arithmetic::Compact { block_len } = scheme.arithmetic {
            INTEGER_LAYERS.require()?;
            let Geometry { rows, in_channels, out_channels, .. } = geometry;
            let sizes = [rows.input, in_channels, out_channels];
            return Ok(Self::Compact(Compact::new(
                Family::integer(cx.isa()),
                sizes,
                scheme.weights.dtype.bits(),
                block_len,
            )));
        }
        if scheme.spec.order.is_depthwise() {
            return Self::block(cx, Trio::alone(scheme));
        }
        Ok(Self::Dense(dense(scheme, cx.pool())?.into()))
    }

    pub fn block(cx: &Prepare<'_>, schemes: Trio<&Scheme>) -> Result<Self> {
        let expand = schemes.expand.map(|scheme| dense(scheme, cx.pool())).transpose()?;
        let project = schemes.project.map(|scheme| dense(scheme, cx.pool())).transpose()?;
        Ok(Self::Block(FusedBlock::new(expand, depthwise(schemes.main), project, cx.pool())?.into()))
    }

    /// How each layer wants its weights.
    pub fn packers(&self) -> Trio<&dyn Packer> {
        match self {
            Self::Dense(dense) => Trio::alone(dense.packer()),
            Self::Winograd(_) | Self::Compact(_) if !FLOAT_LAYERS.is_kept() => {
                unreachable!("`Scheme::new` refuses these")
            }
            Self::Winograd(winograd) => Trio::alone(&**winograd),
            Self::Compact(compact) => Trio::alone(compact),
            Self::Block(block) => block.packers(),
        }
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        match self {
            Self::Dense(dense) => dense.scratch_bytes(pool),
            Self::Winograd(winograd) => winograd.scratch_bytes(pool),
            Self::Compact(compact) => compact.scratch_bytes(),
            Self::Block(block) => block.scratch_bytes(pool),
        }
    }

    pub fn run(&self, parameters: Trio<Parameters<'_>>, buffers: Buffers<'_>, pool: &Pool) {
        match self {
            Self::Dense(dense) => dense.run(parameters.main, buffers, pool),
            Self::Winograd(_) | Self::Compact(_) if !FLOAT_LAYERS.is_kept() => {
                unreachable!("`Scheme::new` refuses these")
            }
            Self::Winograd(winograd) => winograd.run(parameters.main, buffers, pool),
            Self::Compact(compact) => compact.run(parameters.main, buffers, pool),
            Self::Block(block) => block.run(parameters, buffers, pool),
        }
    }
}
