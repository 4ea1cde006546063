//! What a template pays for reading its operands. Costs are in bytes, of which a unit of fuel buys 64.

use minijinja::value::{Object, Rest, Tuple, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters, functions};

/// What the [meter](super::meter)'s instructions call.
pub(super) const PAY_TEST: &str = "serin_pay";
pub(super) const LAZY_TEST: &str = "serin_lazy";
pub(super) const COPY_FILTER: &str = "serin_copy";

const BYTES_PER_FUEL: usize = 64;

/// The cost of visiting one item of a list or a map.
const ITEM: usize = BYTES_PER_FUEL;

const DEEPEST_VALUE: usize = 32;

/// minijinja lists a namespace's keys just to see whether it is empty, and a map's keys may all have one hash.
const MOST_KEYS: usize = 256;

pub(super) fn install(environment: &mut Environment<'_>) {
    environment.add_test(PAY_TEST, |state: &State<'_, '_>, operands: &Value, reading: &Reading| {
        reading.pay(state, operands.downcast_object_ref::<Vec<Value>>().map_or(&[], Vec::as_slice)).map(|()| true)
    });
    environment.add_test(LAZY_TEST, is_lazy);
    environment.add_filter(COPY_FILTER, |state: &State<'_, '_>, value: &Value| copy(state, value, 0));
    environment.add_filter("map", map);
    // These two build containers, so they pay as a literal does.
    let dict = Value::from_function(functions::dict);
    let namespace = Value::from_function(functions::namespace);
    for (name, build) in [("dict", dict), ("namespace", namespace)] {
        environment.add_function(name, move |state: &mut State<'_, '_>, arguments: Rest<ValueOrKwargs>| {
            let arguments = arguments.into_values();
            Reading::Whole.pay(state, &arguments)?;
            let built = build.call(state, &arguments)?;
            check_keys(&built).map(|()| built)
        });
    }
    // Python's Jinja has none of these. The first two hide work in lazy values, and the last prints every variable.
    environment.remove_filter("chain");
    environment.remove_filter("zip");
    environment.remove_global("debug");
}

/// How much of its operands an operation reads. The first operand is its *subject*, and the others are its *arguments*.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reading {
    /// The operands that are texts, and nothing of the others.
    Texts,
    /// The subject if it is a text, and all of the arguments.
    LookUp,
    /// The subject's own items but not theirs, and all of the arguments.
    Top,
    /// All of every operand.
    Whole,
    /// The arguments once more for each item of the subject.
    ForEachItem,
    /// Everything once more for each item of the subject.
    ForEachPair,
    /// It makes as many lists or items as its first argument says.
    Batching,
    /// It makes an item of each part of a text.
    Splitting,
    /// It writes any argument for each field of a text, as wide as that says.
    Formatting,
    /// A loop keeps the arguments, so one that held the loop would never be freed.
    Keeping,
}

impl Object for Reading {}

impl Reading {
    pub fn of_filter(name: &str) -> Self {
        match name {
            "count" | "d" | "default" | "first" | "last" | "length" => Self::LookUp,
            "list" | "reverse" => Self::Top,
            "join" | "map" | "reject" | "rejectattr" | "select" | "selectattr" | "trim" | "unique" => Self::ForEachItem,
            "dictsort" | "groupby" | "max" | "min" | "sort" | "sum" => Self::ForEachPair,
            "batch" | "slice" => Self::Batching,
            "lines" | "split" => Self::Splitting,
            "format" => Self::Formatting,
            _ => Self::Whole,
        }
    }

    pub fn of_test(name: &str) -> Self {
        match name {
            "defined" | "iterable" | "mapping" | "none" | "sequence" | "string" | "undefined" => Self::LookUp,
            _ => Self::Whole,
        }
    }

    pub fn of_method(name: &str) -> Self {
        match name {
            "get" => Self::LookUp,
            "lstrip" | "rstrip" | "strip" => Self::ForEachItem,
            "split" | "splitlines" => Self::Splitting,
            "format" => Self::Formatting,
            "changed" => Self::Keeping,
            _ => Self::Whole,
        }
    }

    pub fn pay(self, state: &State<'_, '_>, operands: &[Value]) -> Result<(), Error> {
        let Some((subject, arguments)) = operands.split_first() else { return Ok(()) };
        let own_items = subject.as_str().map(str::len).or_else(|| subject.len()).unwrap_or(0);
        let subject_cost = match self {
            Self::Texts => {
                check_keys(subject)?;
                return operands.iter().try_for_each(|operand| spend(state, text_len(operand)));
            }
            Self::LookUp => spend(state, text_len(subject)).map(|()| 0)?,
            Self::Top if subject.as_str().is_none() => spend(state, own_items.saturating_mul(ITEM)).map(|()| 0)?,
            _ => pay_for_whole(state, subject, 0)?,
        };
        let arguments_cost = pay_for_all(state, arguments)?;
        let further_cost = match self {
            Self::Texts | Self::LookUp | Self::Top | Self::Whole => 0,
            Self::ForEachItem => own_items.saturating_mul(arguments_cost),
            Self::ForEachPair => own_items.saturating_mul(subject_cost + arguments_cost),
            Self::Batching => {
                let count = arguments.first().and_then(Value::as_usize).unwrap_or(0);
                own_items.saturating_add(count).saturating_mul(ITEM)
            }
            Self::Splitting => part_count(subject, arguments).saturating_mul(ITEM),
            Self::Formatting => formatting_cost(subject.as_str().unwrap_or_default(), arguments_cost),
            Self::Keeping if arguments.iter().all(|argument| argument.as_object().is_none()) => 0,
            Self::Keeping => return Err(Error::new(ErrorKind::InvalidOperation, "loop.changed takes no list or map")),
        };
        spend(state, further_cost)
    }
}

/// The instructions that lead here have paid for any remainder.
fn spend(state: &State<'_, '_>, cost: usize) -> Result<(), Error> {
    state.consume_fuel((cost / BYTES_PER_FUEL) as u64)
}

fn text_len(value: &Value) -> usize {
    value.as_str().map_or(0, str::len)
}

fn is_lazy(value: &Value) -> bool {
    value.kind() == ValueKind::Iterable
}

fn check_keys(value: &Value) -> Result<(), Error> {
    let has_too_many = value.kind() == ValueKind::Map && value.len().is_some_and(|keys| keys > MOST_KEYS);
    if has_too_many { Err(ErrorKind::OutOfFuel.into()) } else { Ok(()) }
}

/// Gives what it cost. Each counts as a byte at least, so that many empty ones are not free.
fn pay_for_all(state: &State<'_, '_>, values: &[Value]) -> Result<usize, Error> {
    values.iter().map(|value| Ok(pay_for_whole(state, value, 0)?.max(1))).sum()
}

/// Pays as it goes, so a vast value is not walked to its end. Gives what it cost.
fn pay_for_whole(state: &State<'_, '_>, value: &Value, depth: usize) -> Result<usize, Error> {
    if depth > DEEPEST_VALUE {
        return Err(ErrorKind::OutOfFuel.into());
    }
    let pay_for_item = |item: Value| {
        spend(state, ITEM)?;
        Ok(ITEM + pay_for_whole(state, &item, depth + 1)?)
    };
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => value.try_iter()?.map(pay_for_item).sum(),
        ValueKind::Map => {
            check_keys(value)?;
            let pairs = value.as_object().and_then(|map| map.try_iter_pairs()).into_iter().flatten();
            pairs.flat_map(|(key, item)| [key, item]).map(pay_for_item).sum()
        }
        _ => spend(state, text_len(value)).map(|()| text_len(value)),
    }
}

fn part_count(text: &Value, arguments: &[Value]) -> usize {
    let text = text.as_str().unwrap_or_default();
    match arguments.first().and_then(Value::as_str) {
        Some(separator) => text.matches(separator).count(),
        None => text.matches(char::is_whitespace).count(),
    }
}

/// minijinja itself bounds the widths in the fields that start with `%`.
fn formatting_cost(format: &str, arguments_cost: usize) -> usize {
    let braced_fields = format.split('{').skip(1).map(|rest| rest.split('}').next().unwrap_or(rest));
    let numbers = braced_fields.flat_map(|field| field.split(|character: char| !character.is_ascii_digit()));
    let widths = numbers.filter(|digits| !digits.is_empty()).map(|digits| digits.parse().unwrap_or(usize::MAX));
    let field_count = format.matches(['{', '%']).count();
    widths.fold(field_count.saturating_mul(ITEM + arguments_cost), usize::saturating_add)
}

/// The filter `map`. minijinja's would call another filter with no instruction, and so past the meter.
fn map(state: &mut State<'_, '_>, items: Value, arguments: Rest<ValueOrKwargs>) -> Result<Vec<Value>, Error> {
    /// Each may name `map` again, and so recurse.
    const MOST_ARGUMENTS: usize = 16;
    if arguments.len() > MOST_ARGUMENTS {
        return Err(ErrorKind::TooManyArguments.into());
    }
    let Some(filter) = arguments.first().and_then(|name| name.as_str()) else {
        return filters::map(state, items, arguments);
    };
    let apply = |item: Value| {
        let operands: Vec<Value> = [item].into_iter().chain(arguments[1..].iter().map(|it| (**it).clone())).collect();
        spend(state, ITEM)?;
        Reading::of_filter(filter).pay(state, &operands)?;
        let result = state.apply_filter(filter, &operands)?;
        let result = if is_lazy(&result) { filters::list(state, result)? } else { result };
        Reading::Top.pay(state, std::slice::from_ref(&result))?;
        Ok(result)
    };
    items.try_iter()?.map(apply).collect()
}

/// Copies a value into plain lists and maps. Its texts are shared, so they cost nothing.
fn copy(state: &State<'_, '_>, value: &Value, depth: usize) -> Result<Value, Error> {
    if depth > DEEPEST_VALUE {
        return Err(ErrorKind::OutOfFuel.into());
    }
    let copy_item = |item: &Value| {
        spend(state, ITEM)?;
        copy(state, item, depth + 1)
    };
    let items = || value.try_iter()?.map(|item| copy_item(&item)).collect::<Result<Vec<_>, _>>();
    match value.kind() {
        ValueKind::Seq if value.is_tuple() => Ok(Tuple::from(items()?).into()),
        ValueKind::Seq | ValueKind::Iterable => Ok(items()?.into()),
        ValueKind::Map => {
            let copy_pair = |key: Value| {
                // It is hashed.
                pay_for_whole(state, &key, depth + 1)?;
                Ok((copy_item(&key)?, copy_item(&value.get_item(&key)?)?))
            };
            Ok(Value::from_pairs(value.try_iter()?.map(copy_pair).collect::<Result<Vec<_>, Error>>()?))
        }
        _ => Ok(value.clone()),
    }
}
