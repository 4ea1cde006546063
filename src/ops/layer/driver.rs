//! The kernel that drives a layer, or the layers of a block, over an image.

use super::scheme::{Arithmetic, Scheme};
use crate::error::Result;
use crate::graph::Prepare;
use crate::kernels::conv::{
    Buffers, Compact, Dense, Depthwise, FusedBlock, Geometry, LineWinograd, Parameters, Trio, Winograd,
};
use crate::kernels::dot::Family;
use crate::kernels::gemm::Packer;
use crate::threads::Pool;
use crate::trim::{FLOAT_LAYERS, INTEGER_LAYERS};

pub(super) enum Driver {
    Dense(Box<Dense>),
    Winograd(Box<Winograd>),
    LineWinograd(Box<LineWinograd>),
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

/// A driver that saves multiplications, if one suits the layer, and the family that it runs on.
fn winograd(cx: &Prepare<'_>, scheme: &Scheme) -> Result<Option<(Driver, Family)>> {
    let can_transform_ahead = cx.constant(scheme.spec.weights).is_some();
    // The transforms would take longer than a matrix unit takes for the products that they save.
    if !FLOAT_LAYERS.is_kept()
        || !can_transform_ahead
        || scheme.family.has_matrix_unit()
        || scheme.spec.order.is_depthwise()
    {
        return Ok(None);
    }
    let geometry = scheme.spec.geometry;
    let isa = cx.isa();
    let square = match scheme.arithmetic {
        Arithmetic::Float => {
            if let Some(line) = LineWinograd::new(isa, geometry, cx.pool())? {
                return Ok(Some((Driver::LineWinograd(line.into()), Family::float(isa))));
            }
            Winograd::for_floats(isa, geometry, cx.pool())?
        }
        #[cfg(target_arch = "x86_64")]
        Arithmetic::Bytes(_) | Arithmetic::ByteSums { .. } => {
            Winograd::for_bytes(isa, geometry, scheme.byte_input, scheme.weight_zero_point() != 0, cx.pool())?
        }
        _ => None,
    };
    Ok(square.map(|square| {
        let family = square.family();
        (Driver::Winograd(square.into()), family)
    }))
}

impl Driver {
    pub fn single(cx: &Prepare<'_>, scheme: &mut Scheme) -> Result<Self> {
        let geometry = scheme.spec.geometry;
        if let Some((driver, family)) = winograd(cx, scheme)? {
            scheme.family = family;
            return Ok(driver);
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
            Self::Winograd(_) | Self::LineWinograd(_) | Self::Compact(_) if !FLOAT_LAYERS.is_kept() => {
                unreachable!("`Scheme::new` refuses these")
            }
            Self::Winograd(winograd) => Trio::alone(&**winograd),
            Self::LineWinograd(winograd) => Trio::alone(&**winograd),
            Self::Compact(compact) => Trio::alone(compact),
            Self::Block(block) => block.packers(),
        }
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        match self {
            Self::Dense(dense) => dense.scratch_bytes(pool),
            Self::Winograd(winograd) => winograd.scratch_bytes(pool),
            Self::LineWinograd(winograd) => winograd.scratch_bytes(pool),
            Self::Compact(compact) => compact.scratch_bytes(),
            Self::Block(block) => block.scratch_bytes(pool),
        }
    }

    pub fn run(&self, parameters: Trio<Parameters<'_>>, buffers: Buffers<'_>, pool: &Pool) {
        match self {
            Self::Dense(dense) => dense.run(parameters.main, buffers, pool),
            Self::Winograd(_) | Self::LineWinograd(_) | Self::Compact(_) if !FLOAT_LAYERS.is_kept() => {
                unreachable!("`Scheme::new` refuses these")
            }
            Self::Winograd(winograd) => winograd.run(parameters.main, buffers, pool),
            Self::LineWinograd(winograd) => winograd.run(parameters.main, buffers, pool),
            Self::Compact(compact) => compact.run(parameters.main, buffers, pool),
            Self::Block(block) => block.run(parameters, buffers, pool),
        }
    }
}
