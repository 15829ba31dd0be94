//! Why a configuration file does not parse, in words that never quote it, since it may hold a key.

/// Names the line that has the byte at `offset`, and what is wrong with it.
///
/// A parser's message about a confusable character is misleading, so the character is named first.
pub fn explain(text: &str, offset: usize, parser_message: &str) -> String {
    let before = text.get(..offset).unwrap_or(text);
    let line_start = before.rfind('\n').map_or(0, |index| index + 1);
    let (number, column) = (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    match find_confusable(line) {
        _ if line.trim_start().starts_with("```") => format!("line {number} is a Markdown code fence: remove it"),
        Some(found) => format!("line {number} has {found} [{parser_message}]"),
        None => format!("line {number}, column {column}: {parser_message}"),
    }
}

/// Describes the first confusable character in `text`, such as a curly quote, and its remediation.
pub(super) fn find_confusable(text: &str) -> Option<String> {
    text.trim_start_matches('\u{feff}').chars().find_map(|character| {
        let (name, remediation) = match character {
            '\u{2018}'..='\u{201f}' => ("a curly quote", "type a straight one"),
            '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}' | '\u{feff}' => {
                ("an invisible character", "type it again")
            }
            '\u{a0}' | '\u{2007}' | '\u{202f}' => ("a no-break space", "type a plain space"),
            _ if character.is_whitespace() && !character.is_ascii() => ("an unusual space", "type a plain one"),
            _ => return None,
        };
        Some(format!("{name} (U+{:04X}), as pasted text may: {remediation}", u32::from(character)))
    })
}
