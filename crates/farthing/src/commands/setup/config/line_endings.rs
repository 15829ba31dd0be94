//! Line endings and the byte-order mark, which the editing libraries do not always keep.

pub const BYTE_ORDER_MARK: char = '\u{feff}';

/// Gives each line of `edited` the ending that it has in `original`, and a new line that of the first.
pub fn restore(edited: &str, original: &str) -> String {
    let body = original.trim_start_matches(BYTE_ORDER_MARK);
    let old: Vec<(&str, &str)> =
        body.lines().zip(body.split_inclusive('\n')).map(|(line, whole)| whole.split_at(line.len())).collect();
    let new: Vec<&str> = edited.trim_start_matches(BYTE_ORDER_MARK).lines().collect();
    let default_ending = if old.first().is_some_and(|(_, end)| *end == "\r\n") { "\r\n" } else { "\n" };

    let is_same = |((old, _), new): &(&(&str, &str), &&str)| old == *new;
    let tail = old.iter().rev().zip(new.iter().rev()).take_while(is_same).count();
    let (old_rest, new_rest) = (&old[..old.len() - tail], &new[..new.len() - tail]);
    let head = old_rest.iter().zip(new_rest).take_while(is_same).count();
    let counterpart = |index: usize| match index.checked_sub(new_rest.len()) {
        Some(in_tail) => old.get(old_rest.len() + in_tail),
        None if index < head => old.get(index),
        None => old_rest[head..].iter().find(|(line, _)| *line == new[index]),
    };

    let lacks_last_ending = old.last().is_some_and(|(_, end)| end.is_empty());
    let mut restored = original[..original.len() - body.len()].to_owned();
    for (index, line) in new.iter().enumerate() {
        restored += line;
        if index + 1 < new.len() || !lacks_last_ending {
            restored += counterpart(index).map(|(_, end)| *end).filter(|end| !end.is_empty()).unwrap_or(default_ending);
        }
    }
    restored
}
