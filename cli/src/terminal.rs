//! Writing text that a model or a server wrote.

use std::io::{self, Write};
use std::process::ExitCode;

use amphi::platform::unix_millis;
use amphi::text::printable;
use serde_json::json;

/// Writes to standard output, at once.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(printable(text).as_bytes())?;
    out.flush()
}

/// Writes a line of JSON to standard output. JSON itself escapes only the first 32 controls.
pub fn print_json(json: &str) -> io::Result<()> {
    let mut line = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if c.is_control() { line += &format!("\\u{:04x}", u32::from(c)) } else { line.push(c) }
    }
    print(&(line + "\n"))
}

/// Ends a command that was asked for JSON with its error in that form.
pub fn print_json_error(error: &amphi::Error) -> amphi::Result<ExitCode> {
    let error = json!({"error": {"kind": error.kind(), "message": error.message()}});
    print_json(&error.to_string())?;
    Ok(ExitCode::FAILURE)
}

/// Writes to standard error. If that fails, there is nowhere left to say so.
pub fn note(text: &str) {
    let _ = io::stderr().write_all(printable(text).as_bytes());
}

/// Whether the reader of our output has had enough, as `head` does.
pub fn is_closed_pipe(error: &amphi::Error) -> bool {
    let cause =
        error.downcast_ref::<io::Error>().filter(|_| error.kind() == amphi::ErrorKind::Other);
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

/// One line of at most that many characters. What could hide or reorder text is shown escaped.
pub fn line(text: &str, most: usize) -> String {
    let mut chars = text.chars();
    amphi::text::escaped(chars.by_ref().take(most))
        + if chars.next().is_some() { "..." } else { "" }
}

/// Such as `3m ago` or `in 2d`.
pub fn when(then_ms: u64) -> String {
    let now_ms = unix_millis();
    let span = match now_ms.abs_diff(then_ms) / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    };
    if then_ms > now_ms { format!("in {span}") } else { format!("{span} ago") }
}
