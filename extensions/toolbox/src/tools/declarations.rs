//! The tools as a model sees them.

use std::sync::Arc;

use amphi_core::{Result, ToolContext, toolset};

use super::sandbox::Sandbox;
use super::search::{OutputMode, Query};
use super::{Toolbox, edit, files, search, shell};

pub struct Tools(pub Toolbox, pub Option<Arc<Sandbox>>);

#[toolset]
impl Tools {
    /// Run a bash command in the project and return its output. Each call is a new shell without
    /// input, and what it leaves running in the background is killed when it ends.
    ///
    /// Args:
    ///     command: The command line.
    ///     timeout: Milliseconds before it is killed, up to 600000.
    ///     cwd: The folder to start in. The default is the project's root.
    #[tool(approval, alone)]
    async fn bash(
        &self,
        cx: &ToolContext,
        command: &str,
        #[arg(default = 120_000)] timeout: u64,
        cwd: Option<&str>,
    ) -> Result<String> {
        shell::run(&self.0, self.1.as_ref(), cx, command, timeout, cwd).await
    }

    /// Read a text file. Each line comes after its number and a tab, which are not in the file.
    ///
    /// Args:
    ///     file_path: The file, relative to the project's root.
    ///     offset: The first line, counting from 1.
    ///     limit: The most lines. The default is 2000.
    ///     column: To see long lines whole: the character of the first line to start at, from 1.
    #[tool(read_only)]
    fn read_file(
        &self,
        cx: &ToolContext,
        file_path: &str,
        offset: Option<usize>,
        limit: Option<usize>,
        column: Option<usize>,
    ) -> Result<String> {
        files::read(&self.0, cx, file_path, offset.unwrap_or(0), limit.unwrap_or(0), column)
    }

    /// Create a text file and its folders, or replace a whole file that you have read.
    ///
    /// Args:
    ///     file_path: The file, relative to the project's root.
    ///     content: All of its new text.
    #[tool(alone)]
    fn write_file(&self, cx: &ToolContext, file_path: &str, content: String) -> Result<String> {
        let report = format!("Wrote {} bytes to {file_path}.", content.len());
        files::change(&self.0, cx, file_path, |old| match old.and_then(|old| old.unseen) {
            Some(place) => Err(super::mistake(format!(
                "`{file_path}` has not been read in full from line {} on, and that text would be \
                 lost: call read_file with {}, or use edit_file",
                place.0 + 1,
                files::reading_from(place),
            ))),
            None => Ok((content, report)),
        })
    }

    /// Replace exact text in a file that you have read.
    ///
    /// Args:
    ///     file_path: The file, relative to the project's root.
    ///     old_string: The text to replace, without line numbers. It must occur only once.
    ///     new_string: The text to put in its place.
    ///     replace_all: Replace every occurrence instead.
    #[tool(alone)]
    fn edit_file(
        &self,
        cx: &ToolContext,
        file_path: &str,
        old_string: &str,
        new_string: &str,
        #[arg(default = false)] replace_all: bool,
    ) -> Result<String> {
        files::change(&self.0, cx, file_path, |old| {
            let old = old.ok_or("there is no such file").map_err(super::about(file_path))?;
            let (edited, count) = edit::replace(old.text, old_string, new_string, replace_all)
                .map_err(super::about(file_path))?;
            let plural = if count == 1 { "" } else { "s" };
            Ok((edited, format!("Replaced {count} occurrence{plural} in {file_path}.")))
        })
    }

    /// List the files whose paths match a pattern, newest first. Ignored files are left out, and
    /// so are hidden ones unless the pattern names one.
    ///
    /// Args:
    ///     pattern: Such as `src/**/*.rs`. `*` stays in one folder and `**` crosses folders.
    ///     path: The folder to search. The default is the project's root.
    #[tool(read_only)]
    fn glob(&self, cx: &ToolContext, pattern: &str, path: Option<&str>) -> Result<String> {
        search::glob(&self.0, cx, pattern, path)
    }

    /// Search files for lines that match a regular expression. Ignored and binary files are left
    /// out, and so are hidden ones unless `path` or `glob` names one.
    ///
    /// Args:
    ///     pattern: The regular expression, in ripgrep's syntax.
    ///     path: The file or folder to search. The default is the project's root.
    ///     glob: Search only files that match this, such as `*.rs` or `src/**`.
    ///     output_mode: `files_with_matches` (the default), `count` or `content`.
    ///     case_insensitive: Ignore letter case.
    ///     head_limit: The most rows. The default is 200.
    #[tool(read_only)]
    #[expect(clippy::too_many_arguments, reason = "they are the tool's parameters")]
    fn grep(
        &self,
        cx: &ToolContext,
        pattern: &str,
        path: Option<&str>,
        glob: Option<&str>,
        output_mode: Option<OutputMode>,
        #[arg(default = false)] case_insensitive: bool,
        head_limit: Option<usize>,
    ) -> Result<String> {
        let (mode, limit) = (output_mode.unwrap_or_default(), head_limit.unwrap_or(0));
        search::grep(&self.0, cx, Query { pattern, path, glob, mode, case_insensitive, limit })
    }
}
