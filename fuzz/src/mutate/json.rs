//! Changes the values of a JSON document.

use fastrand::Rng;
use serde_json::{Value, json};

use super::Mutator;
use super::values::{self, change_list, pick};

/// Parts of configs that no importer reads.
const UNREAD: [&str; 6] =
    ["initializer", "regularizer", "constraint", "registered_name", "trainable", "compile_config"];

/// A value's key, or that of the list that it is in; and the positions that lead to it.
type Place<'a> = (&'a str, Vec<usize>, &'a Value);

fn places(root: &Value) -> Vec<Place<'_>> {
    let mut found = vec![("", Vec::new(), root)];
    let mut done = 0;
    while let Some((key, path, value)) = found.get(done).cloned() {
        let items = value.as_array().into_iter().flatten().map(|item| (key, item));
        let entries = value.as_object().into_iter().flatten().map(|(key, item)| (key.as_str(), item));
        for (position, (key, item)) in items.chain(entries).enumerate() {
            if !UNREAD.iter().any(|end| key.ends_with(end)) {
                found.push((key, [&path[..], &[position]].concat(), item));
            }
        }
        done += 1;
    }
    found
}

fn at<'a>(root: &'a mut Value, path: &[usize]) -> &'a mut Value {
    path.iter().fold(root, |value, &position| match value {
        Value::Array(items) => &mut items[position],
        other => other.as_object_mut().and_then(|entries| entries.values_mut().nth(position)).unwrap(),
    })
}

/// TensorFlow writes 64-bit integers as strings.
fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

fn stray(random: &mut Rng) -> Value {
    let int = values::int(random, 1);
    let strays = json!([
        null,
        true,
        false,
        int,
        int,
        u64::MAX,
        0.5,
        1e308,
        "",
        "\u{e9}:0",
        [],
        [int],
        [int, int],
        [[]],
        [null],
        {}
    ]);
    strays[random.usize(..16)].clone()
}

impl Mutator<'_> {
    /// Changes the part that a JSON pointer names, if the file has it, and otherwise any.
    pub fn json(&mut self, file: &[u8], part: &str) -> Option<Vec<u8>> {
        let mut whole: Value = serde_json::from_slice(file).ok()?;
        let donor: Value = serde_json::from_slice(self.donor).unwrap_or_default();
        let part = if whole.pointer(part).is_some() { part } else { "" };
        for _ in 0..self.count() {
            self.change_json(whole.pointer_mut(part)?, &donor);
        }
        Some(whole.to_string().into_bytes())
    }

    fn change_json(&mut self, root: &mut Value, donor: &Value) {
        let mut random = self.random.fork();
        let own = places(root);
        let other = places(donor);
        // Numbers and flags are where the arithmetic is.
        let numbers: Vec<_> = own
            .iter()
            .filter(|place| integer(place.2).is_some() || place.2.is_number() || place.2.is_boolean())
            .collect();
        let (key, path, old) = match random.bool() && !numbers.is_empty() {
            true => pick(&mut random, &numbers),
            false => &own[random.usize(..own.len())],
        };
        let is_alike = |place: &&Place<'_>| place.0 == *key && place.2.is_array() == old.is_array() && place.2 != *old;
        let alike: Vec<&Value> = own.iter().chain(&other).filter(is_alike).map(|place| place.2).collect();
        let borrowed = if alike.is_empty() { other[random.usize(..other.len())].2 } else { pick(&mut random, &alike) };
        let mut new = (*old).clone();
        let mut paths = vec![path.clone()];
        match (random.u8(..10), &mut new) {
            (0, _) => new = stray(&mut random),
            (1 | 2, _) => new = borrowed.clone(),
            (kind, _) if integer(old).is_some() => {
                let change = if kind < 6 { values::size } else { values::int };
                new = change(&mut random, integer(old).unwrap_or(0)).into();
                // Changing every like number keeps shapes consistent.
                paths.extend(own.iter().filter(|place| kind == 3 && place.2 == *old).map(|place| place.1.clone()));
            }
            (_, Value::Number(number)) => {
                let float = values::float(&mut random, number.as_f64().unwrap_or(1.0) as f32);
                new = if float.is_finite() { float.into() } else { 1e300f64.copysign(float.into()).into() };
            }
            (_, Value::Bool(flag)) => *flag = !*flag,
            (3, Value::String(text)) => *text = String::from_utf8_lossy(&self.bytes(text.as_bytes())).into(),
            (kind, Value::String(_)) => {
                new = borrowed.clone();
                paths.extend(own.iter().filter(|place| kind == 4 && place.2 == *old).map(|place| place.1.clone()));
            }
            (_, Value::Array(items)) => {
                let spare = borrowed.as_array().and_then(|items| random.choice(items)).cloned();
                let spare = spare.unwrap_or_else(|| stray(&mut random));
                change_list(&mut random, items, spare);
            }
            (3..7, Value::Object(entries)) => {
                let key = random.choice(entries.keys().collect::<Vec<_>>()).cloned();
                entries.remove(&key.unwrap_or_default());
            }
            (_, Value::Object(entries)) => {
                let spare = random.choice(borrowed.as_object().into_iter().flatten().collect::<Vec<_>>());
                entries.extend(spare.map(|(key, value)| (key.clone(), value.clone())));
            }
            _ => new = if random.bool() { stray(&mut random) } else { borrowed.clone() },
        }
        paths.iter().for_each(|path| *at(root, path) = new.clone());
    }
}
