//! Sanitizes untrusted text.

/// One line of at most `max_chars`, with nothing that could steer a terminal or hide or reorder other text.
pub fn to_single_line(text: &str, max_chars: usize) -> String {
    let mut chars = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .flat_map(|word| " ".chars().chain(word.chars()))
        .filter(|c| !is_invisible(*c))
        .skip(1);
    let mut line: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// The same text and lines, with whatever could steer a terminal replaced.
pub fn to_printable(text: &str) -> String {
    let is_safe = |c: char| !c.is_control() || matches!(c, '\n' | '\t');
    text.replace("\r\n", "\n").chars().map(|c| if is_safe(c) { c } else { char::REPLACEMENT_CHARACTER }).collect()
}

/// Zero-width characters, direction overrides, and the tag characters that smuggle text past a reader.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_bounded_and_inert() {
        assert_eq!(to_single_line("  two\r\n\tlines \u{1b}[2J\u{202e}olá\u{e0041}", 80), "two lines [2Jolá");
        assert_eq!(to_single_line("abcdef", 4), "abc…");
        assert_eq!(to_single_line("abcd", 4), "abcd");
        assert_eq!(to_printable("a\r\nb\u{1b}[0m\r"), "a\nb\u{fffd}[0m\u{fffd}");
    }
}
