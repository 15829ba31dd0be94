//! Edits JSON, with the comments and trailing commas that editors allow in it.

use anyhow::{Context, Result, anyhow};
use farthing_wallet::settings::syntax::explain;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use jsonc_parser::{ParseOptions, Scanner};
use serde_json::Value;

use super::field::{Field, Keys};
use super::line_endings::BYTE_ORDER_MARK;

/// The parser's defaults accept syntax errors that hosts reject.
const PARSE_OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub fn read(text: &str) -> Result<Value> {
    Ok(parse(text)?.to_serde_value().unwrap_or_default())
}

pub fn set(text: &str, fields: &[(Keys, Field)]) -> Result<String> {
    let root = parse(text)?;
    let root_object = root.object_value_or_create().context("it is not a JSON object; correct it and try again")?;
    for (keys, field) in fields {
        let Some((name, parents)) = keys.split_last() else { continue };
        let parent = parents.iter().try_fold(root_object.clone(), |object, key| get_or_insert_object(&object, key))?;
        let value = match field {
            Field::Text(text) => CstInputValue::from(text),
            Field::List(items) => items.clone().into(),
        };
        match find_property(&parent, name) {
            Some(old) => old.set_value(value),
            None => _ = parent.append(name, value),
        }
    }
    Ok(root.to_string())
}

pub fn remove(text: &str, servers: &str, name: &str) -> Result<String> {
    let root = parse(text)?;
    let find = || find_property(&find_property(&root.object_value()?, servers)?.object_value()?, name);
    while let Some(entry) = find() {
        entry.remove();
    }
    Ok(root.to_string())
}

fn parse(text: &str) -> Result<CstRootNode> {
    let not_json =
        |offset, cause: &str| anyhow!("it is not JSON ({}); correct it and try again", explain(text, offset, cause));
    let root = CstRootNode::parse(text, &PARSE_OPTIONS)
        .map_err(|cause| not_json(cause.range().start, &cause.kind().to_string()))?;
    find_non_ascii_space(text).map_or(Ok(root), |offset| Err(not_json(offset, "Unexpected space")))
}

/// The offset of whitespace that JSON forbids, such as U+00A0. No parser option rejects it.
fn find_non_ascii_space(text: &str) -> Option<usize> {
    let mut scanner = Scanner::new(text, &Default::default());
    let mut gap_start = text.len() - text.trim_start_matches(BYTE_ORDER_MARK).len();
    loop {
        let has_token = matches!(scanner.scan(), Ok(Some(_)));
        let gap = &text[gap_start..if has_token { scanner.token_start() } else { text.len() }];
        let found = gap.find(|space: char| !space.is_ascii());
        if found.is_some() || !has_token {
            return found.map(|index| gap_start + index);
        }
        gap_start = scanner.token_end();
    }
}

/// Hosts use the last of duplicate keys.
fn find_property(object: &CstObject, name: &str) -> Option<CstObjectProp> {
    object.properties().into_iter().rfind(|property| property.decoded_name().as_deref() == Some(name))
}

fn get_or_insert_object(object: &CstObject, name: &str) -> Result<CstObject> {
    let found = find_property(object, name).unwrap_or_else(|| object.append(name, CstInputValue::Object(Vec::new())));
    if found.value().is_some_and(|value| value.as_null_keyword().is_some()) {
        return Ok(found.object_value_or_set());
    }
    found.object_value().with_context(|| format!("its `{name}` is not an object; correct it and try again"))
}
