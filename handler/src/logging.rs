//! Logs. Only Tidemark's own are let through: a driver's or SDK's may quote a token or a SAS.

use std::io::Write;

use serde_json::{Map, Value};
use tracing::Level;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

fn is_own(about: &tracing::Metadata<'_>) -> bool {
    about.target().starts_with("tidemark")
}

/// Failures are in the command's own output, so without `verbose` only warnings are logged.
pub fn for_terminal(verbose: bool) {
    let wanted = filter_fn(move |about| is_own(about) && (verbose || *about.level() == Level::WARN));
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry().with(layer.with_filter(wanted)).init();
}

/// One flat JSON object to a line, sent where Application Insights will grade it rightly.
pub fn for_server() {
    let layer = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_current_span(false)
        .with_target(false);
    tracing_subscriber::registry().with(layer.with_writer(|| Graded).with_filter(filter_fn(is_own))).init();
}

struct Graded;

impl Write for Graded {
    /// The formatter writes each event whole, in one call.
    fn write(&mut self, event: &[u8]) -> std::io::Result<usize> {
        match graded(serde_json::from_slice(event)?) {
            (line, true) => writeln!(std::io::stderr(), "{line}"),
            (line, false) => writeln!(std::io::stdout(), "{line}"),
        }
        .map(|()| event.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The line, and whether it goes to stderr. The host takes all of stdout for information, and
/// grades a line on stderr by whether it contains "warn", or else "error".
fn graded(mut event: Map<String, Value>) -> (String, bool) {
    if let Some(Value::Array(spans)) = event.remove("spans") {
        let fields = spans.iter().filter_map(Value::as_object).flatten().filter(|(name, _)| *name != "name");
        event.extend(fields.map(|(name, value)| (name.clone(), value.clone())));
    }
    let level = event.get("level").and_then(Value::as_str).unwrap_or_default().to_owned();
    let mut line = Value::Object(event).to_string();
    if level == "ERROR" {
        // An error about a table called Warnings is still an error. JSON reads the escape back.
        for (at, _) in line.to_ascii_lowercase().rmatch_indices("warn") {
            line.replace_range(at..=at, &format!("\\u{:04x}", line.as_bytes()[at]));
        }
    }
    (line, level == "ERROR" || level == "WARN")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_never_graded_as_a_warning() {
        let event = r#"{"level":"ERROR","spans":[{"name":"message","table":"ODS.Warnings"}]}"#;
        let (line, to_stderr) = graded(serde_json::from_str(event).unwrap());
        assert!(to_stderr && !line.to_lowercase().contains("warn"));
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["table"], "ODS.Warnings");
        assert!(!graded(serde_json::from_str(r#"{"level":"INFO","message":"0 failed"}"#).unwrap()).1);
    }
}
