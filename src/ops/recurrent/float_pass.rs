//! A pass over float sequences, with float or 8-bit weights.

use super::layer::{GateInputs, Pass, PassKernel, PassSizes, Recurrent};
use super::products::{ProductSizes, Products, float_numbers};
use super::{buffer, floats};
use crate::error::Result;
use crate::graph::Prepare;
use crate::kernels::Clamp;
use crate::kernels::recurrent::float::{Cell, Gate};
use crate::tensor::{Shape, cast_mut};

/// The kernel, and the bytes of scratch that it wants.
pub(super) fn prepare(
    cx: &Prepare<'_>,
    layer: &Recurrent,
    pass: &Pass,
    sizes: PassSizes,
) -> Result<(PassKernel, usize)> {
    let PassSizes { batch, units, width, state_output, .. } = sizes;
    let numbers = float_numbers(layer.asymmetric);
    let rows = sizes.rows();
    let of_gates = |weights: fn(&GateInputs) -> usize, rows, depth| {
        let weights: Vec<usize> = pass.gates.iter().map(weights).collect();
        Products::new(cx, &weights, numbers, ProductSizes { rows, depth, units })
    };
    let features = |index| Ok(cx.input(index)?.shape.last().copied().unwrap_or(0));
    let mut of_input = of_gates(|gate| gate.weights, rows, features(pass.input)?)?;
    let of_extra = |index| Ok((index, of_gates(|gate| gate.extra_weights, rows, features(index)?)?));
    let mut of_extra = pass.extra_input.map(of_extra).transpose()?;
    let mut of_state = of_gates(|gate| gate.recurrent_weights, batch, width)?;
    let projected = ProductSizes { rows: batch, depth: units, units: width };
    let mut projection = pass.projection.map(|index| Products::new(cx, &[index], numbers, projected)).transpose()?;
    let projection_bias = floats(cx, pass.projection_bias, width)?;

    let gate = |gate: &GateInputs| {
        Ok(Gate {
            bias: floats(cx, Some(gate.bias), units)?,
            peephole: floats(cx, gate.peephole, units)?,
            norm: floats(cx, gate.norm, units)?,
        })
    };
    let gates = pass.gates.iter().map(gate).collect::<Result<Vec<_>>>()?;
    let clamp = |clip: f32| if clip > 0.0 { Clamp { min: -clip, max: clip } } else { Clamp::NONE };
    let mut recurrent = buffer::<f32>(&[gates.len(), batch, units])?;
    let mut hidden = buffer::<f32>(&[batch, units])?;
    let planes = Shape::from([gates.len(), rows, units]).checked_elements()?;
    let cell = Cell { isa: cx.isa(), gates, activation: layer.activation, cell_clamp: clamp(layer.cell_clip) };
    let projection_clamp = clamp(layer.projection_clip);
    let Pass { input, output_state, cell_state, .. } = *pass;

    let sequences = if of_extra.is_some() { 2 } else { 1 };
    let scratch_bytes = planes.saturating_mul(sequences * size_of::<f32>());
    let kernel: PassKernel = Box::new(move |io, output, scratch| {
        // The inputs of all the steps are multiplied at once.
        let (from_input, from_extra) = cast_mut::<f32>(&mut scratch[..scratch_bytes]).split_at_mut(planes);
        of_input.refresh(io).run(io.pool(), io.input::<f32>(input), from_input);
        if let Some((index, products)) = &mut of_extra {
            products.refresh(io).run(io.pool(), io.input::<f32>(*index), from_extra);
            from_input.iter_mut().zip(from_extra).for_each(|(sum, extra)| *sum += *extra);
        }
        let state = io.output::<f32>(state_output);
        state.copy_from_slice(io.input(output_state));
        let cells = if cell_state.is_some() { io.output::<f32>(state_output + 1) } else { &mut [] };
        cells.copy_from_slice(cell_state.map_or(&[], |index| io.input(index)));

        of_state.refresh(io);
        if let Some(projection) = &mut projection {
            projection.refresh(io);
        }
        for time in sizes.times() {
            io.host().check_cancelled()?;
            of_state.run(io.pool(), state, &mut recurrent);
            let unprojected = if projection.is_some() { &mut hidden[..] } else { &mut *state };
            for (sequence, hidden) in unprojected.chunks_exact_mut(units).enumerate() {
                let own = sequence * units..(sequence + 1) * units;
                let mut planes = recurrent.chunks_exact_mut(batch * units);
                let gates =
                    std::array::from_fn(|_| planes.next().map(|plane| &mut plane[own.clone()]).unwrap_or_default());
                let from_input = sizes.gates(from_input, rows, sizes.row(time, sequence));
                cell.step(from_input, gates, cells.get_mut(own).unwrap_or_default(), hidden);
            }
            if let Some(projection) = &mut projection {
                projection.run(io.pool(), &hidden, state);
                for row in state.chunks_exact_mut(width) {
                    row.iter_mut().zip(&projection_bias).for_each(|(value, bias)| *value += bias);
                    row.iter_mut().for_each(|value| *value = projection_clamp.apply(*value));
                }
            }
            sizes.emit(time, state, cast_mut(output));
        }
        Ok(())
    });
    Ok((kernel, scratch_bytes))
}
