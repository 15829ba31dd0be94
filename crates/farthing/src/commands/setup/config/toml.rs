//! Edits TOML.

use std::ops::Range;

use anyhow::{Context, Result, anyhow};
use farthing_wallet::settings::syntax::explain;
use serde_json::Value as Json;
use toml_edit::{Document, Item, Table, TableLike, Value};

use super::field::{Field, Keys};

/// Converts only tables, lists and strings, since an entry has no other relevant types.
pub fn read(text: &str) -> Result<Json> {
    fn convert(item: &Item) -> Json {
        match (item.as_table_like(), item.as_array()) {
            (Some(table), _) => table.iter().map(|(key, item)| (key, convert(item))).collect(),
            (_, Some(list)) => list.iter().map(Value::as_str).collect(),
            _ => item.as_str().into(),
        }
    }
    Ok(convert(parse(text)?.as_item()))
}

/// `toml_edit` regroups dotted keys, so only the entry's lines are edited if the parsed result is equal.
pub fn set(text: &str, fields: &[(Keys, Field)]) -> Result<String> {
    let whole = edit(text, fields)?;
    let document = parse(text)?;
    let entry = fields.first().and_then(|(keys, _)| document.get(keys.first()?)?.get(keys.get(1)?));
    let spans = entry.map(get_spans).unwrap_or_default();
    let end_of_line = |span: &Range<usize>| span.end + text[span.end..].lines().next().map_or(0, str::len);
    let part = match spans.iter().map(|span| span.start).min().zip(spans.iter().map(end_of_line).max()) {
        Some((start, end)) => edit(&text[start..end], fields)
            .map(|entry| [&text[..start], entry.trim_end_matches('\n'), &text[end..]].concat()),
        None => {
            edit("", fields).map(|entry| text.lines().chain([""]).chain(entry.lines()).collect::<Vec<_>>().join("\n"))
        }
    };
    let expected = read(&whole)?;
    Ok(part.ok().filter(|part| !text.is_empty() && read(part).is_ok_and(|parsed| parsed == expected)).unwrap_or(whole))
}

fn edit(text: &str, fields: &[(Keys, Field)]) -> Result<String> {
    let mut document = parse(text)?.into_mut();
    for (keys, field) in fields {
        let Some((name, parents)) = keys.split_last() else { continue };
        let parent = parents.iter().try_fold(document.as_item_mut(), |item, key| get_or_insert_table(item, key))?;
        let mut value = match field {
            Field::Text(text) => Value::from(text.as_str()),
            Field::List(items) => items.iter().collect(),
        };
        if let Some(old) = parent.get(name).and_then(Item::as_value) {
            value.decor_mut().clone_from(old.decor());
        }
        parent[name] = value.into();
    }
    Ok(document.to_string())
}

/// Drops the entry's own lines. The library would take the comments above them too.
pub fn remove(text: &str, servers: &str, name: &str) -> Result<String> {
    let document = parse(text)?;
    let Some(servers_table) = document.get(servers).and_then(Item::as_table) else {
        let mut document = document.into_mut();
        let removed = document.get_mut(servers).and_then(Item::as_inline_table_mut).and_then(|all| all.remove(name));
        return Ok(removed.map_or(text.into(), |_| document.to_string()));
    };
    let spans = servers_table.get(name).map(get_spans).unwrap_or_default();
    let mut kept: Vec<&str> = Vec::new();
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        let start = end;
        end += line.len();
        if !spans.iter().any(|span| span.start < end && start < span.end) {
            kept.push(line);
        } else if line.starts_with('[') {
            kept.pop_if(|above| above.trim().is_empty());
        }
    }
    Ok(kept.concat())
}

/// Where an item's headers and values are.
fn get_spans(item: &Item) -> Vec<Range<usize>> {
    let Some(table) = item.as_table() else { return Vec::from_iter(item.span()) };
    let header = table.span().filter(|_| !table.is_implicit() && !table.is_dotted());
    header.into_iter().chain(table.iter().flat_map(|(_, item)| get_spans(item))).collect()
}

fn parse(text: &str) -> Result<Document<&str>> {
    Document::parse(text).map_err(|error| {
        let cause = explain(text, error.span().unwrap_or_default().start, error.message());
        anyhow!("it is not TOML ({cause}); correct it and try again")
    })
}

fn get_or_insert_table<'a>(parent: &'a mut Item, name: &str) -> Result<&'a mut Item> {
    let not_a_table = || format!("its `{name}` is not a table; correct it and try again");
    let empty = if parent.is_inline_table() {
        Value::InlineTable(Default::default()).into()
    } else {
        let mut table = Table::new();
        table.set_implicit(true);
        Item::Table(table)
    };
    let table: &mut dyn TableLike = parent.as_table_like_mut().with_context(not_a_table)?;
    Some(table.entry(name).or_insert(empty)).filter(|found| found.is_table_like()).with_context(not_a_table)
}
