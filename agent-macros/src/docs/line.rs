//! The lines of a doc comment, and their indentation.

use proc_macro2::Span;

/// Stands on both sides of the number of a text that only the compiler knows.
pub const PLACEHOLDER: char = '\u{fdd0}';

/// One line of a doc comment, and where it stands.
#[derive(Clone, Debug)]
pub struct Line {
    pub text: String,
    pub span: Span,
}

impl Line {
    pub(super) fn indent(&self) -> usize {
        let width = |c| if c == '\t' { 4 } else { 1 };
        self.text.chars().take_while(|c| c.is_whitespace()).map(width).sum()
    }

    pub(super) fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

pub(super) fn dedent(mut lines: Vec<Line>) -> Vec<Line> {
    let common = lines.iter().filter(|line| !line.is_blank()).map(Line::indent).min().unwrap_or(0);
    for line in &mut lines {
        line.text = " ".repeat(line.indent().saturating_sub(common)) + line.text.trim_start();
    }
    lines
}
