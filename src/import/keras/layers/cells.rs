//! One time step of each kind of recurrent cell.

use super::convolution::{kernel_shape, kernel_window};
use crate::error::{Result, bail, ensure};
use crate::import::builder::{Symbol, Window};
use crate::import::keras::call::Call;
use crate::import::keras::dialect::Version;
use crate::import::keras::spec::{Class, Spec};
use crate::import::keras::tree::Arguments;
use crate::ops::window::{Padding, Stepping};

/// A cell, or a tree of them.
pub(super) struct Cell<'a> {
    call: Call<'a>,
    /// Where the weights are: a layer such as `LSTM` has them in a cell that its config does not list.
    part: &'static str,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Simple,
    Gru,
    Lstm,
    /// Each cell feeds the next. A residual one adds its input to its output.
    Chain {
        cells: Vec<Cell<'a>>,
        is_residual: bool,
    },
}

struct Weights {
    kernel: Symbol,
    recurrent_kernel: Symbol,
    bias: Option<Symbol>,
    recurrent_bias: Option<Symbol>,
}

impl<'a> Cell<'a> {
    pub fn new(parent: &Call<'a>, spec: &'a Spec) -> Result<Self> {
        ensure!(
            matches!(spec.class, Class::Builtin(_)),
            Unsupported,
            "{spec}: a recurrent cell cannot be a custom object"
        );
        let call = Call::new(parent.model, spec, Arguments { positional: Vec::new(), named: Vec::new() });
        let class = spec.python_class();
        let kind = match class {
            "SimpleRNN" | "SimpleRNNCell" => Kind::Simple,
            "GRU" | "GRUCell" | "CuDNNGRU" => Kind::Gru,
            _ if class.contains("LSTM") => Kind::Lstm,
            "RNN" | "StackedRNNCells" | "ResidualWrapper" | "DropoutWrapper" | "DeviceWrapper" => {
                let cells = spec.children.iter().map(|child| Self::new(parent, child)).collect::<Result<Vec<_>>>()?;
                ensure!(!cells.is_empty(), InvalidModel, "{spec} has no cell");
                Kind::Chain { cells, is_residual: class == "ResidualWrapper" }
            }
            _ => bail!(InvalidModel, "{spec} is not a recurrent cell"),
        };
        Ok(Self { call, part: if class.ends_with("Cell") || class.starts_with("CuDNN") { "" } else { "/cell" }, kind })
    }

    /// Fails if a cell has an option that nothing read, other than those that `layer` read from the same config.
    pub fn expect_all_read(&self, layer: &Call<'_>) -> Result<()> {
        let config = &self.call.config;
        if let Kind::Chain { cells, .. } = &self.kind {
            // Keras 2 drops at random here even outside training.
            for key in ["input_keep_prob", "output_keep_prob", "state_keep_prob"] {
                if config.float(key, 1.0)? != 1.0 {
                    return Err(config.unsupported(key));
                }
            }
            config.ignore("device variational_recurrent input_size");
            cells.iter().try_for_each(|cell| cell.expect_all_read(layer))?;
        }
        if std::ptr::eq(layer.spec, self.call.spec) {
            layer.config.also_read(config);
            return Ok(());
        }
        config.expect_all_read().map_err(|error| error.within(self.call.spec))
    }

    fn is_convolutional(&self) -> bool {
        self.call.class().starts_with("Conv")
    }

    fn units(&self) -> Result<usize> {
        self.call.config.size(if self.is_convolutional() { "filters" } else { "units" })
    }

    /// The last dimension of each state.
    pub fn state_sizes(&self) -> Result<Vec<usize>> {
        Ok(match &self.kind {
            Kind::Simple | Kind::Gru => vec![self.units()?],
            Kind::Lstm => vec![self.units()?; 2],
            Kind::Chain { cells, .. } => cells.iter().map(Self::state_sizes).collect::<Result<Vec<_>>>()?.concat(),
        })
    }

    /// For each state that a model gives or takes, its position among those of [`Self::state_sizes`].
    pub fn state_order(&self) -> Result<Vec<usize>> {
        let Kind::Chain { cells, .. } = &self.kind else { return Ok((0..self.state_sizes()?.len()).collect()) };
        let mut orders: Vec<Vec<usize>> = Vec::new();
        let mut first = 0;
        for cell in cells {
            let order = cell.state_order()?;
            orders.push(order.iter().map(|position| first + position).collect());
            first += order.len();
        }
        // TF.js lists the last cell's states first.
        if cells.len() > 1 && self.call.follows_tfjs("the order of the states of stacked cells") {
            orders.reverse();
        }
        Ok(orders.concat())
    }

    pub fn output_size(&self) -> Result<usize> {
        match &self.kind {
            Kind::Chain { cells, .. } => cells[cells.len() - 1].output_size(),
            _ => self.units(),
        }
    }

    /// Whether a step reads its input itself, and not only what [`Self::project`] made of it.
    pub fn reads_input(&self) -> bool {
        matches!(&self.kind, Kind::Chain { cells, is_residual } if *is_residual || cells[0].reads_input())
    }

    fn resets_after(&self) -> Result<bool> {
        // Configs from before the option existed mean false; one written by hand for Keras 3 means its default.
        let default = self.call.class() == "CuDNNGRU" || self.call.version() == Version::Keras3;
        Ok(matches!(self.kind, Kind::Gru) && self.call.config.flag("reset_after", default)?)
    }

    fn weights(&self, input: &Symbol) -> Result<Weights> {
        let call = &self.call;
        let units = self.units()?;
        let gates = match self.kind {
            Kind::Gru => 3,
            Kind::Lstm => 4,
            _ => 1,
        };
        let depth = input.depth()?;
        let width = units.checked_mul(gates);
        let window = self.is_convolutional().then(|| kernel_window(call)).transpose()?;
        let shape = |depth| window.as_ref().map_or(vec![depth, width], |window| kernel_shape(window, [depth, width]));
        let mut kernel = call.weight_of(self.part, "kernel", &shape(depth))?;
        let mut recurrent_kernel = call.weight_of(self.part, "recurrent_kernel", &shape(Some(units)))?;
        let is_cudnn = call.class().starts_with("CuDNN");
        if is_cudnn {
            // The bytes of each gate's block of columns are those of its transpose.
            let [gates, units] = [gates, units].map(|size| size as i64);
            let convert = |matrix: &Symbol| {
                let blocks =
                    matrix.reshape(&[-1, gates, units])?.transpose(&[1, 0, 2])?.reshape(&[gates, units, -1])?;
                blocks.transpose(&[2, 0, 1])?.reshape(&[-1, gates * units])
            };
            kernel = convert(&kernel)?;
            recurrent_kernel = convert(&recurrent_kernel)?;
        }
        let mut bias = None;
        let mut recurrent_bias = None;
        if call.config.flag("use_bias", true)? {
            if is_cudnn || self.resets_after()? {
                let shape =
                    if is_cudnn { vec![width.and_then(|width| width.checked_mul(2))] } else { vec![Some(2), width] };
                let [first, second] = call.weight_of(self.part, "bias", &shape)?.reshape(&[-1])?.split()?;
                bias = Some(first);
                recurrent_bias = Some(second);
            } else {
                bias = Some(call.weight_of(self.part, "bias", &[width])?);
            }
        }
        Ok(Weights { kernel, recurrent_kernel, bias, recurrent_bias })
    }

    /// What the input adds to the gates. It needs no state, so it is computed for all time steps in one product.
    pub fn project(&self, input: &Symbol) -> Result<Symbol> {
        if let Kind::Chain { cells, .. } = &self.kind {
            return cells[0].project(input);
        }
        let Weights { kernel, bias, .. } = self.weights(input)?;
        let product = if self.is_convolutional() {
            input.conv(&kernel, &kernel_window(&self.call)?)?
        } else {
            input.dense(&kernel)?
        };
        plus(&product, bias)
    }

    /// The output and the next states. `input` gives only its shape, unless [`Self::reads_input`].
    pub fn step(&self, input: &Symbol, projected: &Symbol, states: &[Symbol]) -> Result<(Symbol, Vec<Symbol>)> {
        if let Kind::Chain { cells, is_residual } = &self.kind {
            let mut output = input.clone();
            let mut next = Vec::new();
            for (index, cell) in cells.iter().enumerate() {
                let projected = if index == 0 { projected.clone() } else { cell.project(&output)? };
                let (result, own) =
                    cell.step(&output, &projected, &states[next.len()..][..cell.state_sizes()?.len()])?;
                output = result;
                next.extend(own);
            }
            return Ok((if *is_residual { output.add(input)? } else { output }, next));
        }
        let call = &self.call;
        let hidden = &states[0];
        let Weights { recurrent_kernel, recurrent_bias, .. } = self.weights(input)?;
        let recur = || {
            if !self.is_convolutional() {
                return plus(&hidden.dense(&recurrent_kernel)?, recurrent_bias.clone());
            }
            let sizes = kernel_window(call)?.sizes;
            let stepping = vec![Stepping { padding: Padding::Same, ..Stepping::UNIT }; sizes.len()];
            hidden.conv(&recurrent_kernel, &Window { sizes, stepping })
        };
        let activate = |x: &Symbol| call.activate("activation", "tanh", x);
        let gate = |x: &Symbol| call.activate("recurrent_activation", "sigmoid", x);
        let output = match self.kind {
            Kind::Lstm => {
                let [admit, forget, candidate, emit] = projected.add(&recur()?)?.split()?;
                let memory = gate(&forget)?.mul(&states[1])?.add(&gate(&admit)?.mul(&activate(&candidate)?)?)?;
                let output = gate(&emit)?.mul(&activate(&memory)?)?;
                return Ok((output.clone(), vec![output, memory]));
            }
            Kind::Gru => {
                let [update, reset, candidate] = projected.split()?;
                let (update, candidate) = if self.resets_after()? {
                    let [from_update, from_reset, from_candidate] = recur()?.split()?;
                    (update.add(&from_update)?, candidate.add(&gate(&reset.add(&from_reset)?)?.mul(&from_candidate)?)?)
                } else {
                    let [for_update, for_reset, for_candidate] = recurrent_kernel.split()?;
                    let kept = gate(&reset.add(&hidden.dense(&for_reset)?)?)?.mul(hidden)?;
                    (update.add(&hidden.dense(&for_update)?)?, candidate.add(&kept.dense(&for_candidate)?)?)
                };
                let candidate = activate(&candidate)?;
                hidden.sub(&candidate)?.mul(&gate(&update)?)?.add(&candidate)?
            }
            _ => activate(&projected.add(&recur()?)?)?,
        };
        Ok((output.clone(), vec![output]))
    }
}

fn plus(x: &Symbol, bias: Option<Symbol>) -> Result<Symbol> {
    bias.map_or(Ok(x.clone()), |bias| x.add(&bias))
}
