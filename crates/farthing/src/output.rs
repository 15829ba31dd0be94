//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use comfy_table::Table;
use comfy_table::presets::NOTHING;
use farthing_core::Outcome;
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` as JSON, or else as the text that `format_text` returns.
    pub fn write<T: Serialize>(self, value: &T, format_text: impl FnOnce(&T) -> String) -> io::Result<()> {
        if self.json { print_json(value) } else { print_line(format_text(value)) }
    }

    /// [`Self::write`], as the last step of a command that has succeeded.
    pub fn print<T: Serialize>(self, value: &T, format_text: impl FnOnce(&T) -> String) -> anyhow::Result<ExitCode> {
        self.write(value, format_text)?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    print_line(serde_json::to_string(value)?)
}

pub fn print_line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

/// Writes to standard error. A write error is ignored, since it cannot be reported anywhere.
pub fn print_diagnostic(text: impl Display) {
    writeln!(io::stderr(), "{text}").ok();
}

/// A reader that closes the pipe early, as `head` does, is not a failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

pub fn to_exit_code(outcome: Outcome) -> ExitCode {
    ExitCode::from(match outcome {
        Outcome::Ok | Outcome::Quote => 0,
        Outcome::Failed => 1,
        Outcome::Refused => 3,
        Outcome::NeedsApproval => 4,
        Outcome::Pending => 5,
        Outcome::Undelivered => 6,
    })
}

/// Aligned columns, with no borders.
pub fn format_table<const COLUMNS: usize>(
    header: Option<[&str; COLUMNS]>,
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(header.map(|header| header.map(String::from)).into_iter().chain(rows));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
