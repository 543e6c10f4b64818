//! A listing of bounded size.

use std::fmt::{Display, Write};

/// Under an agent's default limit for a result, so that the closing notice reaches the model.
const MOST_BYTES: usize = 200_000;
const MOST_LINE_CHARS: usize = 2000;

#[derive(Default)]
pub struct Rows {
    text: String,
    count: usize,
    most: usize,
    is_cut: bool,
    /// How many rows came before the first whose line was cut, and how many characters that shows.
    first_long: Option<(usize, usize)>,
    /// Whether a line is cut only where the listing is full.
    keeps_long_lines: bool,
}

impl Rows {
    /// Takes up to `asked` rows, or `default` if that is 0.
    pub fn new(asked: usize, default: usize) -> Self {
        let most = if asked == 0 { default } else { asked };
        Self { most, ..Self::default() }
    }

    /// Cuts a line only where the listing is full.
    pub fn keep_long_lines(&mut self) {
        self.keeps_long_lines = true;
    }

    /// Adds a row of a label and a line, which is cut if it is long. False if there is no room.
    pub fn push(&mut self, label: impl Display, line: &str) -> bool {
        self.is_cut = self.count == self.most || self.text.len() >= MOST_BYTES;
        if self.is_cut {
            return false;
        }
        self.count += 1;
        let end = if self.keeps_long_lines {
            line.ceil_char_boundary(MOST_BYTES - self.text.len())
        } else if line.len() > MOST_LINE_CHARS {
            line.char_indices().nth(MOST_LINE_CHARS).map_or(line.len(), |(end, _)| end)
        } else {
            line.len()
        };
        _ = match line.split_at(end) {
            (_, "") => writeln!(self.text, "{label}{line}"),
            (shown, more) => {
                self.first_long.get_or_insert_with(|| (self.count - 1, shown.chars().count()));
                writeln!(self.text, "{label}{shown} [{} more bytes in this line]", more.len())
            }
        };
        true
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// How many rows from the first show their whole line, and how many characters the next shows.
    pub fn unbroken(&self) -> (usize, usize) {
        self.first_long.unwrap_or((self.count, 0))
    }

    /// Whether a row was turned away.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// Adds a line that is about the listing.
    pub fn notice(&mut self, notice: impl Display) {
        _ = writeln!(self.text, "[{notice}]");
    }

    pub fn into_text(mut self) -> String {
        self.text.pop();
        self.text
    }
}
