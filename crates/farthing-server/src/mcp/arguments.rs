//! A tool's arguments: declared once, for both its schema and its checks.
//!
//! Hosts send numbers, booleans and objects as strings, and `null` or `""` for what is absent, so all of that is accepted.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use farthing_core::outcome::Rejection;
use farthing_core::text::to_single_line;
use serde_json::{Map, Value, json};

type Result<T> = std::result::Result<T, Rejection>;

#[derive(Clone, Copy)]
pub(super) struct Argument {
    name: &'static str,
    /// Its JSON Schema type.
    kind: &'static str,
    /// Empty where the name is enough, since every byte of a schema is in the model's context.
    help: &'static str,
    is_required: bool,
}

impl Argument {
    pub const fn text(name: &'static str, help: &'static str) -> Self {
        Self { name, kind: "string", help, is_required: false }
    }

    pub const fn integer(name: &'static str, help: &'static str) -> Self {
        Self { kind: "integer", ..Self::text(name, help) }
    }

    pub const fn flag(name: &'static str, help: &'static str) -> Self {
        Self { kind: "boolean", ..Self::text(name, help) }
    }

    pub const fn object(name: &'static str, help: &'static str) -> Self {
        Self { kind: "object", ..Self::text(name, help) }
    }

    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }
}

/// A flat schema: some hosts reject references, unions and lists of types.
pub(super) fn build_schema(arguments: &[Argument]) -> Map<String, Value> {
    let property = |argument: &Argument| {
        let mut property = json!({ "type": argument.kind });
        if !argument.help.is_empty() {
            property["description"] = argument.help.into();
        }
        (argument.name.to_owned(), property)
    };
    let required: Vec<&str> =
        arguments.iter().filter(|argument| argument.is_required).map(|argument| argument.name).collect();
    let mut schema = Map::from_iter([
        ("type".into(), "object".into()),
        ("properties".into(), arguments.iter().map(property).collect()),
    ]);
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema
}

/// The arguments of one call.
pub(super) struct Arguments(Map<String, Value>);

impl Arguments {
    pub fn new(mut arguments: Map<String, Value>) -> Self {
        arguments.retain(|_, value| !value.is_null() && value != "");
        Self(arguments)
    }

    /// An unknown argument is rejected, since a misspelt `max_usd` must not go unnoticed.
    pub fn check(&self, declared: &[Argument]) -> Result<()> {
        let arguments = &self.0;
        if let Some(unknown) = arguments.keys().find(|name| declared.iter().all(|argument| argument.name != *name)) {
            let names: Vec<&str> = declared.iter().map(|argument| argument.name).collect();
            let cause = match unknown.as_str() {
                "max_payment_eth" => "farthing pays in USDC; give the limit in dollars, as max_usd".into(),
                _ if names.is_empty() => "this tool takes no arguments".into(),
                _ => format!("no such argument. This tool takes {}", names.join(", ")),
            };
            return Err(Rejection::invalid(&to_single_line(unknown, 40), cause));
        }
        match declared.iter().find(|argument| argument.is_required && !arguments.contains_key(argument.name)) {
            Some(missing) => Err(Rejection::invalid(missing.name, "it is required")),
            None => Ok(()),
        }
    }

    pub fn get_text(&self, name: &str) -> Result<Option<String>> {
        match self.0.get(name).cloned() {
            None => Ok(None),
            Some(value) => {
                scalar_to_string(value).map(Some).ok_or_else(|| Rejection::invalid(name, "expected a single value"))
            }
        }
    }

    /// An argument that was declared as required.
    pub fn parse_required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.parse_optional(name)?.ok_or_else(|| Rejection::invalid(name, "it is required"))
    }

    pub fn parse_optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.get_text(name)?.map(|text| text.parse().map_err(|cause| Rejection::invalid(name, cause))).transpose()
    }

    pub fn get_integer<T: FromStr + PartialOrd + Display>(
        &self,
        name: &str,
        bounds: RangeInclusive<T>,
    ) -> Result<Option<T>> {
        let invalid =
            || Rejection::invalid(name, format!("expected a whole number from {} to {}", bounds.start(), bounds.end()));
        self.get_text(name)?
            .map(|text| text.trim().parse().ok().filter(|number| bounds.contains(number)).ok_or_else(invalid))
            .transpose()
    }

    pub fn get_flag(&self, name: &str) -> Result<bool> {
        let read = |text: String| {
            text.trim().to_ascii_lowercase().parse().map_err(|_| Rejection::invalid(name, "expected true or false"))
        };
        self.get_text(name)?.map_or(Ok(false), read)
    }

    /// Text as it is, and anything else as JSON.
    pub fn get_body(&self, name: &str) -> Option<Vec<u8>> {
        self.0
            .get(name)
            .map(|value| if let Value::String(text) = value { text.clone() } else { value.to_string() }.into_bytes())
    }

    pub fn get_pairs(&self, name: &str) -> Result<Vec<(String, String)>> {
        let fields = match self.0.get(name).cloned() {
            None => Some(Map::new()),
            Some(Value::Object(fields)) => Some(fields),
            Some(Value::String(json)) => serde_json::from_str(&json).ok(),
            Some(_) => None,
        };
        let pair = |(name, value)| Some((name, scalar_to_string(value)?));
        let pairs =
            fields.and_then(|fields| fields.into_iter().filter(|(_, value)| !value.is_null()).map(pair).collect());
        pairs.ok_or_else(|| {
            Rejection::invalid(name, r#"expected an object of names and values, such as {"Accept": "text/csv"}"#)
        })
    }
}

/// A float's own `Display` has no exponent, so `1e-6` reads as the amount that it is.
fn scalar_to_string(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(number) if number.is_f64() => number.as_f64().map(|float| float.to_string()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use farthing_core::Usdc;

    use super::*;

    fn build_arguments(value: Value) -> Arguments {
        Arguments::new(Map::from_iter([("x".into(), value)]))
    }

    #[test]
    fn an_amount_that_came_as_a_number_is_exact_or_refused() {
        for (number, atomic) in [(json!(0.000001), 1), (json!(0.07), 70_000), (json!(3), 3_000_000)] {
            assert_eq!(build_arguments(number).parse_required::<Usdc>("x").unwrap().atomic(), atomic);
        }
        assert!(build_arguments(json!(0.30000000000000004)).parse_required::<Usdc>("x").is_err());
    }

    #[test]
    fn values_may_come_as_strings_and_null_or_empty_is_absent() {
        assert_eq!(build_arguments(json!(" 7")).get_integer("x", 1..=9), Ok(Some(7)));
        assert_eq!(build_arguments(json!(7.0)).get_integer("x", 1..=9), Ok(Some(7)));
        assert_eq!(build_arguments(json!("True")).get_flag("x"), Ok(true));
        assert_eq!(build_arguments(json!(r#"{"A": 1}"#)).get_pairs("x"), Ok(vec![("A".into(), "1".into())]));
        assert_eq!(build_arguments(Value::Null).get_text("x"), Ok(None));
        assert_eq!(build_arguments(json!("")).get_integer("x", 1..=9), Ok(None));
        assert_eq!(build_arguments(json!("")).get_body("x"), None);
    }
}
