//! The functions that the `transformers` package gives to templates.

use std::time::SystemTime;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};

use super::cost::Reading;

fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

pub(super) fn raise_exception(state: &State<'_, '_>, message: Value) -> Result<Value, Error> {
    Reading::Whole.pay(state, std::slice::from_ref(&message))?;
    Err(failure(message.to_string()))
}

/// Python's `json.dumps`. Jinja's own filter would escape the characters that HTML minds.
pub(super) fn to_json(state: &State<'_, '_>, value: &Value, options: Kwargs) -> Result<String, Error> {
    const WIDEST_INDENT: usize = 64;
    let indent = options.get::<Option<usize>>("indent")?.map(|indent| indent.min(WIDEST_INDENT));
    let usual_comma = if indent.is_some() { "," } else { ", " };
    let separators = options.get::<Option<Vec<String>>>("separators")?;
    let [comma, colon] = match separators.as_deref() {
        None => [usual_comma, ": "],
        Some([comma, colon]) => [&**comma, &**colon],
        Some(_) => return Err(failure("tojson takes two separators")),
    };
    let ascii_only = options.get::<Option<bool>>("ensure_ascii")?.unwrap_or(false);
    let sorts_keys = options.get::<Option<bool>>("sort_keys")?.unwrap_or(false);
    options.assert_all_used()?;
    let mut writer = JsonWriter { state, text: String::new(), indent, comma, colon, ascii_only, sorts_keys };
    writer.value(value, 0)?;
    Ok(writer.text)
}

struct JsonWriter<'a, 'template, 'env> {
    state: &'a State<'template, 'env>,
    text: String,
    indent: Option<usize>,
    comma: &'a str,
    colon: &'a str,
    ascii_only: bool,
    sorts_keys: bool,
}

impl JsonWriter<'_, '_, '_> {
    /// A small value can hold another many times over, so text is paid for as it is written.
    fn write(&mut self, text: &str) -> Result<(), Error> {
        const BYTES_PER_FUEL: u64 = 64;
        self.state.consume_fuel(1 + text.len() as u64 / BYTES_PER_FUEL)?;
        self.text.push_str(text);
        Ok(())
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        const DEEPEST_VALUE: usize = 64;
        match value.kind() {
            _ if depth > DEEPEST_VALUE => Err(failure("tojson's value is nested too deeply")),
            ValueKind::None => self.write("null"),
            ValueKind::Bool => self.write(if value.is_true() { "true" } else { "false" }),
            ValueKind::Number => self.write(&value.to_string()),
            ValueKind::String => self.string(&value.to_string()),
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => self.container(value, depth),
            kind => Err(failure(format!("tojson cannot write a value that is {kind}"))),
        }
    }

    fn string(&mut self, text: &str) -> Result<(), Error> {
        let mut escaped = String::new();
        for character in serde_json::Value::from(text).to_string().chars() {
            if self.ascii_only && character > '~' {
                escaped.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                escaped.push(character);
            }
        }
        self.write(&escaped)
    }

    fn container(&mut self, container: &Value, depth: usize) -> Result<(), Error> {
        let is_map = container.kind() == ValueKind::Map;
        let mut items = container.try_iter()?;
        if is_map && self.sorts_keys {
            let mut keys: Vec<Value> = items.collect();
            keys.sort_unstable();
            items = Value::from(keys).try_iter()?;
        }
        self.write(if is_map { "{" } else { "[" })?;
        let mut is_empty = true;
        for item in items {
            if !std::mem::take(&mut is_empty) {
                self.write(self.comma)?;
            }
            self.new_line(depth + 1)?;
            if is_map {
                self.string(&item.to_string())?;
                self.write(self.colon)?;
                self.value(&container.get_item(&item)?, depth + 1)?;
            } else {
                self.value(&item, depth + 1)?;
            }
        }
        if !is_empty {
            self.new_line(depth)?;
        }
        self.write(if is_map { "}" } else { "]" })
    }

    fn new_line(&mut self, depth: usize) -> Result<(), Error> {
        self.indent.map_or(Ok(()), |indent| self.write(&format!("\n{}", " ".repeat(indent * depth))))
    }
}

/// Today's date in UTC. Templates put it in the system prompt.
pub(super) fn strftime_now(format: &str) -> Result<String, Error> {
    const SECONDS_PER_DAY: u64 = 24 * 60 * 60;
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    format_date(seconds / SECONDS_PER_DAY, format)
}

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
];

/// From the weekday of 1 January 1970.
const WEEKDAYS: [&str; 7] = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"];

fn days_in_month(year: u64, month: usize) -> u64 {
    let is_leap_year = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    [31, 28 + u64::from(is_leap_year), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1]
}

fn format_date(days_since_1970: u64, format: &str) -> Result<String, Error> {
    let mut year = 1970;
    let mut month = 1;
    let mut day = days_since_1970 + 1;
    while day > days_in_month(year, month) {
        day -= days_in_month(year, month);
        year += u64::from(month == MONTHS.len());
        month = month % MONTHS.len() + 1;
    }
    let weekday = WEEKDAYS[days_since_1970 as usize % WEEKDAYS.len()];
    let mut text = String::new();
    let mut characters = format.chars();
    while let Some(character) = characters.next() {
        if character != '%' {
            text.push(character);
            continue;
        }
        text += &match characters.next().unwrap_or('%') {
            'Y' => year.to_string(),
            'y' => format!("{:02}", year % 100),
            'm' => format!("{month:02}"),
            'd' => format!("{day:02}"),
            'B' => MONTHS[month - 1].into(),
            'b' => MONTHS[month - 1][..3].into(),
            'A' => weekday.into(),
            'a' => weekday[..3].into(),
            '%' => "%".into(),
            other => return Err(failure(format!("Serin's strftime_now lacks %{other}"))),
        };
    }
    Ok(text)
}

#[cfg(test)]
#[test]
fn dates_follow_the_calendar() {
    let date = |days| format_date(days, "%a %d %b %Y, %y-%m").unwrap();
    assert_eq!(date(0), "Thu 01 Jan 1970, 70-01");
    assert_eq!(date(19_782), "Thu 29 Feb 2024, 24-02");
    assert_eq!(date(20_088), "Tue 31 Dec 2024, 24-12");
}
