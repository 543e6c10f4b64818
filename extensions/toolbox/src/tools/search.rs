//! Finding files and lines, with ripgrep's libraries.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::path::Path;

use amphi_core::{Result, ToolContext};
use globset::{GlobBuilder, GlobMatcher};
use grep_matcher::LineTerminator;
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkMatch};
use ignore::WalkBuilder;

use super::rows::Rows;
use super::{Toolbox, about, mistake};

const MOST_FILES: usize = 100;
const DEFAULT_ROWS: usize = 200;
const MOST_LINE_BYTES: usize = 64 << 20;
const MOST_PATTERN_BYTES: usize = 16 << 10;
/// The glob compiler recurses into each group.
const MOST_GLOB_GROUPS: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutputMode {
    #[default]
    FilesWithMatches,
    Count,
    Content,
}

pub struct Query<'a> {
    pub pattern: &'a str,
    pub path: Option<&'a str>,
    pub glob: Option<&'a str>,
    pub mode: OutputMode,
    pub case_insensitive: bool,
    pub limit: usize,
}

pub fn glob(
    toolbox: &Toolbox,
    cx: &ToolContext,
    pattern: &str,
    path: Option<&str>,
) -> Result<String> {
    let (mut newest, mut total) = (BinaryHeap::new(), 0);
    let missed = walk(toolbox, cx, path, Some(pattern), |file| {
        let modified = toolbox.root.dir().metadata(file)?.modified()?;
        newest.push((Reverse(modified), file.to_owned()));
        total += 1;
        if total > MOST_FILES {
            newest.pop();
        }
        Ok(true)
    })?;
    let mut rows = Rows::new(0, MOST_FILES);
    newest.into_sorted_vec().iter().for_each(|(_, file)| _ = rows.push(file.display(), ""));
    if total > rows.count() {
        let shown = rows.count();
        rows.notice(format_args!("the newest {shown} of {total} files; narrow the pattern"));
    }
    Ok(conclude(rows, missed))
}

pub fn grep(toolbox: &Toolbox, cx: &ToolContext, query: Query<'_>) -> Result<String> {
    check_length(query.pattern)?;
    let matcher = RegexMatcherBuilder::new()
        .case_insensitive(query.case_insensitive)
        .multi_line(true)
        .line_terminator(Some(b'\n'))
        .crlf(true)
        .build(query.pattern)
        .map_err(about(query.pattern))?;
    let mut searcher = SearcherBuilder::new()
        .line_terminator(LineTerminator::crlf())
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MOST_LINE_BYTES))
        .build();
    // As in ripgrep, a glob without a folder matches at any depth.
    let glob = query.glob.filter(|glob| !glob.is_empty());
    let glob = glob.map(|glob| if glob.contains('/') { glob.into() } else { format!("**/{glob}") });

    let root = &toolbox.root;
    let named = root.locate(query.path.unwrap_or("."))?.absolute;
    let mut rows = Rows::new(query.limit, DEFAULT_ROWS);
    let missed = walk(toolbox, cx, query.path, glob.as_deref(), |file| {
        let (name, mut count) = (file.display(), 0_u64);
        let on_match = |number: u64, line: &[u8]| {
            count += 1;
            match query.mode {
                OutputMode::FilesWithMatches => false,
                OutputMode::Count => !cx.is_cancelled(),
                OutputMode::Content => {
                    let line = String::from_utf8_lossy(line);
                    rows.push(format_args!("{name}:{number}:"), line.trim_end_matches(['\r', '\n']))
                }
            }
        };
        let mut sink = Matches { on_match, met_nul: false };
        searcher.search_reader(&matcher, root.dir().open(file)?, &mut sink)?;
        let met_nul = sink.met_nul;
        match query.mode {
            OutputMode::FilesWithMatches if count > 0 => _ = rows.push(name, ""),
            OutputMode::Count if count > 0 => _ = rows.push(format_args!("{name}:{count}"), ""),
            _ => {}
        }
        // Other binary files are simply left out.
        if met_nul && (count > 0 || root.path().join(file) == named) {
            return Err(io::Error::other("the search stopped at binary data"));
        }
        Ok(!rows.is_cut())
    })?;
    if rows.is_cut() {
        let shown = rows.count();
        rows.notice(format_args!("there is more than these {shown} rows; narrow the search"));
    }
    Ok(conclude(rows, missed))
}

/// Shows `on_match` each line and its number, until it returns false.
struct Matches<F> {
    on_match: F,
    met_nul: bool,
}

impl<F: FnMut(u64, &[u8]) -> bool> Sink for Matches<F> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        Ok((self.on_match)(found.line_number().unwrap_or(0), found.bytes()))
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.met_nul = true;
        Ok(false)
    }
}

/// The files that a walk did not get through.
#[derive(Default)]
struct Missed {
    /// An error for each.
    unreadable: Vec<String>,
    secrets: usize,
}

fn conclude(mut rows: Rows, Missed { unreadable, secrets }: Missed) -> String {
    if rows.count() == 0 {
        rows.notice("nothing matches");
    }
    if let Some(first) = unreadable.first() {
        rows.notice(format_args!("{} could not be read, such as {first}", unreadable.len()));
    }
    if secrets > 0 {
        rows.notice(format_args!("{secrets} left out, as such files usually hold secrets"));
    }
    rows.into_text()
}

/// Shows `visit` each file's path from the root, in order, until it returns false.
fn walk(
    toolbox: &Toolbox,
    cx: &ToolContext,
    path: Option<&str>,
    pattern: Option<&str>,
    mut visit: impl FnMut(&Path) -> io::Result<bool>,
) -> Result<Missed> {
    let (root, given) = (&toolbox.root, path.unwrap_or("."));
    let start = root.locate(given)?;
    if !start.absolute.is_dir() {
        toolbox.refuse_secret(given, &start)?;
    }
    let is_file = root.dir().metadata(&start.relative).map_err(about(given))?.is_file();
    let base = start.absolute.parent().filter(|_| is_file).unwrap_or(&start.absolute);
    let filter = pattern.map(|pattern| Filter::new(pattern, base)).transpose()?;

    let walker = WalkBuilder::new(&start.absolute)
        .hidden(!filter.as_ref().is_some_and(|filter| filter.names_hidden))
        .max_depth(filter.as_ref().and_then(|filter| filter.depth))
        // Outside a repository `.gitignore` counts too; inside one, none above it does.
        .require_git(start.absolute.ancestors().any(|folder| folder.join(".git").exists()))
        .filter_entry(|entry| entry.file_name() != ".git")
        .sort_by_file_path(|left, right| left.as_os_str().cmp(right.as_os_str()))
        .build();
    let mut missed = Missed::default();
    for entry in walker {
        if cx.is_cancelled() {
            return Err(mistake("the search was cancelled"));
        }
        let entry = match entry {
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => entry,
            Ok(_) => continue,
            Err(error) => {
                missed.unreadable.push(error.to_string());
                continue;
            }
        };
        let under = |folder| entry.path().strip_prefix(folder).unwrap_or(entry.path());
        if filter.as_ref().is_some_and(|filter| !filter.matcher.is_match(under(base))) {
            continue;
        }
        if toolbox.is_secret(&start, under(&start.absolute)) {
            missed.secrets += 1;
            continue;
        }
        match visit(under(root.path())) {
            Ok(true) => {}
            Ok(false) => break,
            Err(error) => {
                missed.unreadable.push(format!("{}: {error}", under(root.path()).display()))
            }
        }
    }
    Ok(missed)
}

struct Filter {
    matcher: GlobMatcher,
    names_hidden: bool,
    /// How deep a match can lie.
    depth: Option<usize>,
}

impl Filter {
    fn new(given: &str, base: &Path) -> Result<Self> {
        check_length(given)?;
        if given.matches('{').count() > MOST_GLOB_GROUPS {
            return Err(mistake(format!("the pattern has more than {MOST_GLOB_GROUPS} groups")));
        }
        let relative = Path::new(given).strip_prefix(base).ok().and_then(Path::to_str);
        let pattern = relative.unwrap_or(given).trim_start_matches("./");
        if pattern.starts_with('/') || pattern.split('/').any(|part| part == "..") {
            return Err(about(given)("a pattern cannot leave the folder that is searched"));
        }
        if pattern.trim_start_matches("**/").starts_with('!') {
            return Err(about(given)("a pattern cannot be negated; name what to include"));
        }
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        let begins_hidden = |part: &str| part.trim_start_matches('{').starts_with('.');
        Ok(Self {
            matcher: glob.map_err(about(given))?.compile_matcher(),
            names_hidden: pattern.split(['/', ',']).any(begins_hidden),
            depth: (!pattern.contains("**")).then(|| pattern.split('/').count()),
        })
    }
}

fn check_length(pattern: &str) -> Result<()> {
    if pattern.len() > MOST_PATTERN_BYTES {
        return Err(mistake(format!("the pattern is longer than {MOST_PATTERN_BYTES} bytes")));
    }
    Ok(())
}
