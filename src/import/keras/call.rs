//! What a layer's function is given: its call, and what all the calls of the model share.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use serde_json::Value as Json;

use super::config::{self, Config, is_among, is_off};
use super::dialect::{Dialect, Version};
use super::literals;
use super::objects::CustomObjects;
use super::saved::Saved;
use super::spec::{Class, Spec};
use super::tree::{Arguments, Tree};
use super::weights::{Location, Slot, Slots, locate};
use crate::error::{Result, bail, ensure, err};
use crate::graph::Origin;
use crate::import::builder::{Builder, Dim, LateConstant, ShapeText, Symbol, agree};
use crate::ops::grid::Snap;
use crate::tensor::DType;

/// What a layer returns.
pub(crate) type Outputs = Tree<Symbol>;

/// The type and shape of each output of one call.
pub(crate) type Trace = Vec<(DType, Vec<Dim>)>;

/// The position of an argument that can only be passed by name.
pub(crate) const BY_NAME: usize = usize::MAX;

/// What needs to know every class. A layer that holds other layers comes back to it through these.
pub(crate) struct Dispatch {
    /// Computes a call, whatever its class.
    pub outputs: fn(&Call<'_>) -> Result<Outputs>,
    /// Parses a layer that stands in another's options, and that may not be custom.
    pub parse: fn(Json, Version) -> Result<Spec>,
}

/// The one tensor that a layer has returned.
pub(crate) fn single(outputs: &Outputs) -> Result<Symbol> {
    match outputs.leaves()[..] {
        [output] => Ok(output.clone()),
        ref outputs => Err(err!(InvalidModel, "wants a layer with one output, got {}", outputs.len())),
    }
}

/// Rounds to the levels that quantisation-aware training has learnt.
pub(crate) struct FakeQuantizer {
    pub op: Snap,
    pub range: [Symbol; 2],
}

impl FakeQuantizer {
    // What it may round in a layer, besides the weights.
    pub const BEFORE_ACTIVATION: &str = "pre_activation";
    pub const AFTER_ACTIVATION: &str = "post_activation";

    pub fn apply(&self, input: &Symbol) -> Result<Symbol> {
        let channels = if self.op.axis.is_some() { input.depth()? } else { None };
        let [min, max] =
            self.range.each_ref().map(|end| if end.rank() == 1 { end.narrowed(0, channels) } else { end.clone() });
        input.cast(DType::F32)?.apply(self.op.clone(), &[&min, &max])
    }
}

/// What all the calls of one model share.
pub(crate) struct Lowering<'a> {
    pub saved: &'a Saved,
    pub custom: &'a dyn CustomObjects,
    pub dispatch: Dispatch,
    pub builder: Rc<Builder>,
    /// The weights that the layers have asked for.
    pub slots: RefCell<Slots>,
    pub locations: HashMap<usize, Location<'a>>,
    /// The outputs of each layer's first call, by its identity.
    pub traces: RefCell<HashMap<usize, Trace>>,
    /// What the model does that the other generation of Keras would do differently.
    pub peculiarities: RefCell<BTreeSet<&'static str>>,
    /// What a wrapper has a layer round, by the layer's identity and then by name.
    pub fake_quantizers: RefCell<HashMap<usize, Vec<(String, FakeQuantizer)>>>,
    /// The mask of the last layer whose inputs had any. TF.js hands it to every later layer that has none.
    last_mask: RefCell<Option<Symbol>>,
}

impl<'a> Lowering<'a> {
    pub fn new(saved: &'a Saved, custom: &'a dyn CustomObjects, dispatch: Dispatch) -> Self {
        let locations =
            locate(&saved.spec, saved.dialect.version).into_iter().map(|at| (at.spec.identity, at)).collect();
        Self {
            saved,
            custom,
            dispatch,
            builder: Builder::new(),
            slots: RefCell::default(),
            locations,
            traces: RefCell::default(),
            peculiarities: RefCell::default(),
            fake_quantizers: RefCell::default(),
            last_mask: RefCell::default(),
        }
    }

    /// Whether the layer takes the masks off its inputs, so that later layers find none there.
    pub fn removes_masks(&self, spec: &Spec) -> bool {
        spec.is("MultiHeadAttention") && self.saved.dialect.is_since_keras3(8)
    }

    pub fn call(&self, spec: &Spec, arguments: Arguments<Symbol>) -> Result<Outputs> {
        self.builder.count_node()?;
        let inputs = arguments.leaves();
        if inputs.iter().any(|input| input.mask.is_some()) {
            self.last_mask.replace(inputs[0].mask.clone());
        }
        let call = Call::new(self, spec, arguments);
        let family = if matches!(spec.class, Class::Operation) { "ops." } else { "" };
        let outer = self.builder.origin.replace(Origin::new(format!("{family}{}", spec.python_class()), &spec.name));
        let outputs = (self.dispatch.outputs)(&call).and_then(|outputs| self.record(spec, &outputs).map(|()| outputs));
        self.builder.origin.replace(outer);
        let is_whole_model = std::ptr::eq(spec, &self.saved.spec) && spec.is_container();
        outputs.map_err(|error| if is_whole_model { error } else { error.within(spec) })
    }

    /// Notes the outputs of a layer's first call, and names them so that an app can fetch them.
    fn record(&self, spec: &Spec, outputs: &Outputs) -> Result<()> {
        let leaves = outputs.leaves();
        if self.traces.borrow().contains_key(&spec.identity) {
            return Ok(());
        }
        self.traces
            .borrow_mut()
            .insert(spec.identity, leaves.iter().map(|leaf| (leaf.dtype, leaf.shape.clone())).collect());
        for (index, leaf) in leaves.into_iter().enumerate().filter(|(_, leaf)| leaf.row_lengths.is_none()) {
            let name = if index == 0 { spec.name.clone() } else { format!("{}:{index}", spec.name) };
            if !self.builder.name(leaf, &name) {
                self.builder.name(&leaf.alias()?, &name);
            }
        }
        Ok(())
    }
}

/// One call of one layer: what a built-in layer's function is given.
pub(crate) struct Call<'a> {
    pub model: &'a Lowering<'a>,
    pub builder: &'a Rc<Builder>,
    pub spec: &'a Spec,
    pub config: Config<'a>,
    pub arguments: Arguments<Symbol>,
    /// The named arguments that were read.
    read: RefCell<Vec<String>>,
}

impl<'a> Call<'a> {
    pub fn new(model: &'a Lowering<'a>, spec: &'a Spec, arguments: Arguments<Symbol>) -> Self {
        let read = RefCell::new(["name", "mask", "training"].map(str::to_owned).to_vec());
        Self { model, builder: &model.builder, spec, config: Config::new(&spec.options), arguments, read }
    }

    /// Fails if an option or a named argument that is turned on was never read.
    pub fn expect_all_read(&self) -> Result<()> {
        self.config.expect_all_read()?;
        let is_on =
            |tree: &Tree<Symbol>| !matches!(tree, Tree::Plain(value) if config::items(value).iter().all(is_off));
        let read = self.read.borrow();
        match self.arguments.named.iter().find(|(name, tree)| is_on(tree) && !read.contains(name)) {
            Some((name, _)) => bail!(Unsupported, "the call argument {name:?} is not supported"),
            None => Ok(()),
        }
    }

    /// Layers compute in float32, which does for the half-precision policies too.
    pub fn check_policy(&self) -> Result<()> {
        let policy = self.spec.options.get("dtype").unwrap_or(&Json::Null);
        let takes_int8 = is_among(self.class(), "Dense EinsumDense Embedding ReversibleEmbedding");
        let is_quantized = config::quantization_mode(policy).is_some_and(|mode| !(mode == "int8" && takes_int8));
        let is_wide = config::dtype_name(policy) == Some("float64") && !self.spec.is("InputLayer");
        if is_quantized || is_wide { Err(self.config.unsupported("dtype")) } else { Ok(()) }
    }

    /// Fails if the model forces this layer to act as in training, as Monte Carlo dropout does.
    pub fn expect_inference(&self) -> Result<()> {
        ensure!(
            !self.flag(BY_NAME, "training")?,
            Unsupported,
            "it is called with training=True, and Serin only infers"
        );
        Ok(())
    }

    pub fn class(&self) -> &'a str {
        self.spec.python_class()
    }

    /// The digit in a class name such as `Conv2DTranspose`.
    pub fn spatial_rank(&self) -> usize {
        self.class().chars().find_map(|letter| letter.to_digit(10)).unwrap_or(2) as usize
    }

    pub fn dialect(&self) -> &'a Dialect {
        &self.model.saved.dialect
    }

    pub fn version(&self) -> Version {
        self.dialect().version
    }

    /// Whether to follow TF.js, in a `matter` that gives other results in Keras.
    pub fn follows_tfjs(&self, matter: &'static str) -> bool {
        let is_tfjs = self.dialect().is_tfjs();
        if is_tfjs {
            self.model.peculiarities.borrow_mut().insert(matter);
        }
        is_tfjs
    }

    /// Whether to follow Keras 3, in a `matter` that gives other results in Keras 2.
    pub fn follows_keras3(&self, matter: &'static str) -> bool {
        self.model.peculiarities.borrow_mut().insert(matter);
        self.version() == Version::Keras3
    }

    /// Whether the output of a recurrent layer or `TimeDistributed` has a mask, which since Keras 3.16 it has not.
    pub fn passes_masks_through_time(&self) -> bool {
        !(self.follows_keras3("the mask after a recurrent layer") && self.dialect().is_since_keras3(16))
    }

    /// An argument that is not `None`, by its position or its name.
    pub fn argument(&self, position: usize, name: &'static str) -> Option<&Tree<Symbol>> {
        self.read.borrow_mut().push(name.to_owned());
        let named = || self.arguments.named.iter().find(|(key, _)| key == name).map(|(_, tree)| tree);
        self.arguments.positional.get(position).or_else(named).filter(|tree| !matches!(tree, Tree::Plain(Json::Null)))
    }

    /// Takes on the reading of every named argument.
    pub fn take_arguments(&self) -> Arguments<Symbol> {
        self.read.borrow_mut().extend(self.arguments.named.iter().map(|(name, _)| name.clone()));
        self.arguments.clone()
    }

    pub fn flag(&self, position: usize, name: &'static str) -> Result<bool> {
        match self.argument(position, name) {
            None => Ok(false),
            Some(Tree::Plain(value)) => Ok(config::number(value).is_some_and(|number| number != 0.0)),
            Some(_) => bail!(Unsupported, "the call argument '{name}' must be a constant"),
        }
    }

    pub fn optional_tensor(&self, position: usize, name: &'static str) -> Result<Option<Symbol>> {
        self.argument(position, name).map(|tree| literals::tensor(self.builder, tree, None)).transpose()
    }

    /// The first argument, which Keras 3 may pass by name.
    pub fn first_argument(&self) -> Result<&Tree<Symbol>> {
        let found = ["inputs", "x", "sequences", "data"].into_iter().find_map(|name| self.argument(0, name));
        found.ok_or_else(|| err!(InvalidModel, "it is called with no input"))
    }

    /// The tensors of the first argument.
    pub fn inputs(&self) -> Result<Vec<Symbol>> {
        match self.first_argument()? {
            Tree::List(items) if items.iter().any(|item| matches!(item, Tree::Plain(_))) => {
                items.iter().map(|item| literals::tensor(self.builder, item, Some(DType::F32))).collect()
            }
            tree => Ok(tree.leaves().into_iter().cloned().collect()),
        }
    }

    pub fn input(&self) -> Result<Symbol> {
        let mut inputs = self.inputs()?;
        ensure!(inputs.len() == 1, InvalidModel, "wants one input, got {}", inputs.len());
        Ok(inputs.remove(0))
    }

    pub fn floats(&self) -> Result<Symbol> {
        self.input()?.cast(DType::F32)
    }

    /// The mask that the config passes, or else the one that came with the first input.
    pub fn mask(&self) -> Option<Symbol> {
        match self.argument(BY_NAME, "mask") {
            Some(Tree::Leaf(mask)) => Some(mask.clone()),
            Some(Tree::List(masks)) => masks.first()?.leaves().first().map(|&mask| mask.clone()),
            _ => self.first_argument().ok()?.leaves().first()?.mask.clone(),
        }
    }

    /// The mask that the layer computes with, which in TF.js may be left over from an earlier layer.
    pub fn mask_in_force(&self) -> Option<Symbol> {
        let left_over = || {
            let mask = self.model.last_mask.borrow().clone()?;
            self.follows_tfjs("a mask that outlives its tensor").then_some(mask)
        };
        self.mask().or_else(left_over)
    }

    /// The inputs, each with the mask that the config passes for it, if it does.
    pub fn masked_inputs(&self) -> Result<Vec<Symbol>> {
        let mut inputs = self.inputs()?;
        if let Some(Tree::List(masks)) = self.argument(BY_NAME, "mask") {
            for (input, mask) in inputs.iter_mut().zip(masks) {
                *input = input.with_mask(mask.leaves().first().map(|&mask| mask.clone()));
            }
        }
        Ok(inputs)
    }

    /// Runs `work` on a tensor with its channels last, whatever the layer's data format.
    pub fn spatially(&self, input: &Symbol, work: &dyn Fn(&Symbol) -> Result<Symbol>) -> Result<Symbol> {
        input.expect_rank(self.spatial_rank() + 2)?;
        if self.config.channels_first()? { work(&input.channels_last()?)?.channels_first() } else { work(input) }
    }

    pub fn weight(&self, name: &str, shape: &[Dim]) -> Result<Symbol> {
        self.weight_of("", name, shape)
    }

    /// A weight of an inner object that the config does not list, such as `/cell`.
    pub fn weight_of(&self, part: &str, name: &str, shape: &[Dim]) -> Result<Symbol> {
        self.fake_quantized(name, &self.declare(part, name, shape, DType::F32, true)?)
    }

    /// A weight that training does not change by gradients.
    pub fn statistic(&self, name: &str, shape: &[Dim]) -> Result<Symbol> {
        self.frozen_weight("", name, shape, DType::F32)
    }

    /// [`Self::statistic`], of any type and of an inner object too.
    pub fn frozen_weight(&self, part: &str, name: &str, shape: &[Dim], dtype: DType) -> Result<Symbol> {
        self.declare(part, name, shape, dtype, false)
    }

    /// Whether the layer, or an inner object, has int8 weights. For an inner object, only the weights file says so.
    pub fn is_int8(&self, part: &str) -> bool {
        let is_stated = self.spec.options.get("dtype").and_then(config::quantization_mode) == Some("int8");
        let stored_type = |at: &Location<'_>| self.model.saved.store.first_type(&format!("{}{part}", at.path));
        let is_stored = self.model.locations.get(&self.spec.identity).and_then(stored_type) == Some(DType::I8);
        (is_stated || is_stored) && self.follows_keras3("int8 weights")
    }

    /// The value, rounded if a wrapper around this layer has a range of this name.
    pub fn fake_quantized(&self, name: &str, value: &Symbol) -> Result<Symbol> {
        let all = self.model.fake_quantizers.borrow();
        let found = all.get(&self.spec.identity).into_iter().flatten().find(|(of, _)| of == name);
        found.map_or(Ok(value.clone()), |(_, quantizer)| quantizer.apply(value))
    }

    fn declare(&self, part: &str, name: &str, shape: &[Dim], dtype: DType, trainable: bool) -> Result<Symbol> {
        let mut slots = self.model.slots.borrow_mut();
        let slots = slots.entry(self.spec.identity).or_default();
        // A layer that is called again gets the same weight.
        let declared = slots.iter().position(|slot| slot.name == name && slot.part == part);
        let position = declared.unwrap_or_else(|| {
            slots.push(Slot {
                part: part.to_owned(),
                name: name.to_owned(),
                shape: shape.to_vec(),
                dtype,
                trainable,
                constant: LateConstant::default(),
                value: None,
            });
            slots.len() - 1
        });
        let slot = &slots[position];
        let [first, later] = [&slot.shape[..], shape].map(ShapeText);
        ensure!(agree(&slot.shape, shape), ShapeMismatch, "one call wants '{name}' to be {first}, and another {later}");
        Ok(self.builder.late_constant(&slot.constant, dtype, shape.to_vec()))
    }

    /// Adds the layer's bias, if it has one.
    pub fn biased(&self, part: &str, output: &Symbol) -> Result<Symbol> {
        if self.config.flag("use_bias", true)? {
            output.add(&self.weight_of(part, "bias", &[output.depth()?])?)
        } else {
            Ok(output.clone())
        }
    }
}
