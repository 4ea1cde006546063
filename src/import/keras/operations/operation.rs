//! What the function of an operation layer is given.

use std::cell::{Cell, RefCell};

use serde_json::Value as Json;

use crate::error::{Error, Result, bail, ensure, err};
use crate::import::builder::Symbol;
use crate::import::keras::call::{BY_NAME, Call, Outputs};
use crate::import::keras::config::{self, is_among, is_off};
use crate::import::keras::dialect::Version;
use crate::import::keras::literals::{promote, tensor};
use crate::import::keras::tree::{Arguments, Tree};
use crate::tensor::{DType, MAX_ELEMENTS};

pub(super) type Function = fn(&Operation<'_>) -> Result<Outputs>;

/// Arguments and attributes that do not change a result.
const INERT: &str = "name T Tidx Tperm Tshape Tpaddings Tmultiples Tparams Tindices Taxis Tdim Index SrcT N grad_a \
    grad_b grad_x grad_y validate_indices incompatible_shape_error trainable _cloned";

/// One call of one function. An argument is found by its position, or by any of its space-separated names.
pub(super) struct Operation<'a> {
    pub call: &'a Call<'a>,
    /// The plain name.
    pub name: String,
    arguments: Arguments<Symbol>,
    read: RefCell<Vec<&'static str>>,
    positions_read: Cell<usize>,
}

impl<'a> Operation<'a> {
    pub fn new(call: &'a Call<'a>, name: String, arguments: Arguments<Symbol>) -> Self {
        Self { call, name, arguments, read: RefCell::default(), positions_read: Cell::new(0) }
    }

    /// Fails if an argument that is turned on was never read. The message calls the function `full_name`.
    pub fn expect_all_read(&self, full_name: &str) -> Result<()> {
        let is_on = |tree: &Tree<Symbol>| !matches!(tree, Tree::Plain(value) if is_off(value));
        let read = self.read.borrow();
        let is_read = |key: &str| is_among(key, INERT) || read.iter().any(|names| is_among(key, names));
        if let Some((key, _)) = self.arguments.named.iter().find(|(key, tree)| is_on(tree) && !is_read(key)) {
            bail!(Unsupported, "the argument {key:?} of {full_name:?} is not supported");
        }
        let has_more = self.arguments.positional.iter().skip(self.positions_read.get()).any(is_on);
        ensure!(!has_more, Unsupported, "{full_name:?} has too many arguments");
        Ok(())
    }

    pub fn is(&self, names: &str) -> bool {
        is_among(&self.name, names)
    }

    pub fn is_keras3(&self) -> bool {
        self.call.version() == Version::Keras3
    }

    pub fn get(&self, position: usize, names: &'static str) -> Option<&Tree<Symbol>> {
        self.read.borrow_mut().push(names);
        if position != BY_NAME {
            self.positions_read.set(self.positions_read.get().max(position + 1));
        }
        let named = self.arguments.named.iter().filter(|(key, _)| is_among(key, names)).map(|(_, tree)| tree);
        self.arguments
            .positional
            .get(position)
            .into_iter()
            .chain(named)
            .find(|tree| !matches!(tree, Tree::Plain(Json::Null)))
    }

    pub fn required(&self, position: usize, names: &'static str) -> Result<&Tree<Symbol>> {
        self.get(position, names).ok_or_else(|| self.invalid(names, "a value"))
    }

    pub fn invalid(&self, names: &str, wanted: &str) -> Error {
        err!(
            Unsupported,
            "the argument '{}' of '{}' wants {wanted}",
            names.split(' ').next().unwrap_or_default(),
            self.name.escape_debug()
        )
    }

    pub fn tensor(&self, position: usize, names: &'static str) -> Result<Symbol> {
        tensor(self.call.builder, self.required(position, names)?, None)
    }

    pub fn input(&self) -> Result<Symbol> {
        self.tensor(0, "x input inputs tensor features logits a")
    }

    /// Arguments as tensors of one type, which plain numbers take from the others.
    pub fn alike(&self, trees: &[&Tree<Symbol>]) -> Result<Vec<Symbol>> {
        let dtype = trees.iter().find_map(|tree| Some(tree.leaves().first()?.dtype));
        let mut tensors =
            trees.iter().map(|tree| tensor(self.call.builder, tree, dtype)).collect::<Result<Vec<_>>>()?;
        promote(&mut tensors)?;
        Ok(tensors)
    }

    pub fn pair(&self) -> Result<[Symbol; 2]> {
        let pair = self.alike(&[self.required(0, "x1 x a")?, self.required(1, "x2 y b bias")?])?;
        Ok([pair[0].clone(), pair[1].clone()])
    }

    pub fn list(&self, position: usize, names: &'static str) -> Result<Vec<Symbol>> {
        match self.required(position, names)? {
            Tree::List(items) => self.alike(&items.iter().collect::<Vec<_>>()),
            one => self.alike(&[one]),
        }
    }

    pub fn plain(&self, position: usize, names: &'static str) -> Result<Option<&Json>> {
        match self.get(position, names) {
            None => Ok(None),
            Some(Tree::Plain(value)) => Ok(Some(config::untagged(value))),
            Some(_) => Err(self.invalid(names, "a constant")),
        }
    }

    pub fn ints(&self, position: usize, names: &'static str) -> Result<Option<Vec<i64>>> {
        let ints = |value| {
            let (_, elements) = config::array(value)?;
            elements.into_iter().map(config::integer).collect::<Option<_>>()
        };
        self.plain(position, names)?.map(|value| ints(value).ok_or_else(|| self.invalid(names, "integers"))).transpose()
    }

    pub fn int(&self, position: usize, names: &'static str, default: i64) -> Result<i64> {
        match self.ints(position, names)?.as_deref() {
            None => Ok(default),
            Some(&[value]) => Ok(value),
            Some(_) => Err(self.invalid(names, "one integer")),
        }
    }

    pub fn size(&self, position: usize, names: &'static str) -> Result<usize> {
        let size = usize::try_from(self.int(position, names, 0)?).ok().filter(|size| (1..=MAX_ELEMENTS).contains(size));
        size.ok_or_else(|| self.invalid(names, "a positive size"))
    }

    pub fn float(&self, position: usize, names: &'static str, default: f32) -> Result<f32> {
        let float =
            |value| config::number(value).map(|number| number as f32).ok_or_else(|| self.invalid(names, "a number"));
        self.plain(position, names)?.map_or(Ok(default), float)
    }

    pub fn flag(&self, position: usize, names: &'static str, default: bool) -> Result<bool> {
        Ok(self.float(position, names, u8::from(default).into())? != 0.0)
    }

    pub fn text(&self, position: usize, names: &'static str, default: &str) -> Result<String> {
        let text = self.plain(position, names)?.map_or(Some(default), Json::as_str);
        Ok(text.ok_or_else(|| self.invalid(names, "a string"))?.to_ascii_lowercase())
    }

    pub fn dtype(&self, position: usize, names: &'static str, default: DType) -> Result<DType> {
        self.plain(position, names)?.map_or(Ok(default), config::dtype)
    }

    /// The axes that an argument names, or all of them.
    pub fn axes(&self, position: usize, of: &Symbol) -> Result<Vec<usize>> {
        self.ints(position, "axis axes reduction_indices")?.map_or(Ok((0..of.rank()).collect()), |axes| of.axes(&axes))
    }

    /// A shape, whose sizes may be tensors.
    pub fn shape(&self, position: usize, names: &'static str) -> Result<Symbol> {
        tensor(self.call.builder, self.required(position, names)?, Some(DType::I32))?.cast(DType::I32)?.padded_to(1)
    }
}
