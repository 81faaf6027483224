//! Tables for people, JSON for scripts, and the question before a change.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use comfy_table::{CellAlignment, ContentArrangement, Table, presets};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use serde::Serialize;
use tidemark_core::control::Context;
use tidemark_core::{Error, Result};

use crate::show;

/// What a command has to say, in both forms.
pub struct Report {
    json: serde_json::Value,
    pub text: String,
    has_failed: bool,
}

impl Report {
    pub fn new(json: &impl Serialize, text: impl ToString) -> Self {
        Self { json: serde_json::json!(json), text: text.to_string(), has_failed: false }
    }

    pub fn failed_if(self, has_failed: bool) -> Self {
        Self { has_failed, ..self }
    }

    pub fn print(self, as_json: bool) -> ExitCode {
        let text = if as_json { format!("{:#}", self.json) } else { printable(self.text.trim_end()) };
        match writeln!(std::io::stdout(), "{text}") {
            // A reader such as `head` may stop early, but a full disk must not pass for a saved file.
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                eprintln!("error: the output could not be written: {error}");
                ExitCode::FAILURE
            }
            _ => ExitCode::from(u8::from(self.has_failed)),
        }
    }
}

/// Users' text must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{FFFD}")
}

/// Columns of numbers stand to the right.
pub fn grid<Row: IntoIterator<Item = String>>(
    headings: &[&str],
    rows: impl IntoIterator<Item = Row>,
) -> String {
    let rows: Vec<Vec<String>> = rows.into_iter().map(|row| row.into_iter().collect()).collect();
    let is_number = |cell: &String| cell.chars().all(|c| c.is_ascii_digit() || ",.".contains(c));
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).add_rows(&rows);
    if !headings.is_empty() {
        table.set_header(headings);
    }
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if rows.iter().all(|row| row.get(at).is_none_or(is_number)) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

pub fn facts<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    grid(&[], pairs.into_iter().map(|(label, value)| [label.to_owned(), value]))
}

/// A JSON object's members as labelled facts: `rowsPutBack` becomes "rows put back".
pub fn members(object: &serde_json::Value) -> String {
    let label = |name: &str| {
        name.chars()
            .flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain(c.to_lowercase()))
            .collect()
    };
    let value = |value: &serde_json::Value| match (value.as_i64(), value.as_str(), value.as_array()) {
        (Some(number), ..) => show::count(number),
        (_, Some(text), _) => text.to_owned(),
        (.., Some(items)) => items
            .iter()
            .map(|item| item.as_str().map_or(item.to_string(), str::to_owned))
            .collect::<Vec<_>>()
            .join(", "),
        _ => value.to_string().replace("null", "NULL"),
    };
    grid(&[], object.as_object().into_iter().flatten().map(|(name, it)| [label(name), value(it)]))
}

/// Shows what is about to happen, and asks unless `yes`. With `json`, stdout is kept for the result.
pub fn confirm(json: bool, plan: &str, question: &str, yes: bool) -> Result<()> {
    match (json, yes) {
        (true, true) => {}
        (true, false) => eprintln!("{}", printable(plan)),
        (false, _) => writeln!(std::io::stdout(), "{}", printable(plan)).map_err(Error::failed)?,
    }
    if yes {
        return Ok(());
    }
    eprint!("{} [y/N] ", printable(question));
    let mut answer = String::new();
    match (std::io::stdin().read_line(&mut answer).unwrap_or(0), answer.trim().to_lowercase().as_str()) {
        (_, "y" | "yes") => Ok(()),
        (0, _) => Err(Error::invalid(
            "nobody answered, so nothing was changed; pass --yes to go ahead without asking",
        )),
        _ => Err(Error::failed("nothing was changed")),
    }
}

/// Shows rows and rows per second on a terminal while `work` goes on.
pub async fn with_progress<T>(context: &Context, work: impl Future<Output = T>) -> T {
    if !std::io::stderr().is_terminal() {
        return work.await;
    }
    let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        out.write_str(&show::count(state.per_sec() as i64)).unwrap_or_default()
    };
    let style =
        ProgressStyle::with_template("{spinner} {wide_bar} {human_pos}/{human_len} rows, {rate} rows/s");
    let bar = ProgressBar::new(0).with_style(style.expect("a valid template").with_key("rate", rate));
    let draw = async {
        loop {
            tokio::time::sleep(Duration::from_millis(150)).await;
            let (done, expected) = context.meter.read();
            bar.set_length(expected.max(done) as u64);
            bar.set_position(done as u64);
        }
    };
    let outcome = tokio::select! { outcome = work => outcome, never = draw => never };
    bar.finish_and_clear();
    outcome
}
