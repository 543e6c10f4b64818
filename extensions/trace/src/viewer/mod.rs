//! A trace as one page that needs no server and loads nothing.

use std::io::Write;
use std::path::Path;

use amphi_core::Result;

use crate::{Trace, file};

impl Trace {
    /// The trace as a self-contained page. Nothing in the run's content is read as markup.
    pub fn to_html(&self) -> String {
        let data = serde_json::to_string(self).expect("a trace's keys are all text");
        // Only `<` can end a script element or begin a comment in it.
        let data = data.replace('<', "\\u003c");
        let script = concat!(
            include_str!("format.js"),
            include_str!("trace.js"),
            include_str!("search.js"),
            include_str!("charts.js"),
            include_str!("details.js"),
            include_str!("steps.js"),
            include_str!("page.js")
        );
        format!(
            include_str!("page.html"),
            style = include_str!("page.css"),
            data = data,
            script = script
        )
    }

    /// Writes the page, in place of any file at `path`. On Unix only the owner can read a new file.
    pub fn write_html(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let opened = file::private().create(true).truncate(true).open(path);
        opened
            .and_then(|mut file| file.write_all(self.to_html().as_bytes()))
            .map_err(file::at(path))
    }
}
