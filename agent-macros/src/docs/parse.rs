//! The sections of a tool's doc comment.

use proc_macro2::Span;

use super::line::{Line, PLACEHOLDER, dedent};

/// Headings that end a description or a list of arguments even without a blank line before them.
const USUAL_HEADINGS: [&str; 12] = [
    "example", "examples", "usage", "return", "returns", "errors", "raises", "panics", "safety",
    "note", "notes", "seealso",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// What stands before the first heading.
    Intro,
    Snippet,
    Guidelines,
    Args,
    /// For rustdoc alone.
    Other,
    /// Paragraphs that follow a section, with no heading of their own. For rustdoc alone.
    Later,
}

#[derive(Debug)]
pub struct Section {
    pub kind: Kind,
    pub title: String,
    /// The heading's line, if it was written in Markdown.
    pub markdown: Option<Line>,
    pub body: Vec<Line>,
}

/// An argument's entry, or a guideline.
#[derive(Debug)]
pub struct Item {
    pub name: String,
    pub text: String,
    pub span: Span,
}

#[derive(Debug, Default)]
pub struct Docs {
    pub description: String,
    pub snippet: String,
    pub guidelines: Vec<Item>,
    pub args: Vec<Item>,
    /// Text under `Args:` that comes before any argument's name.
    pub stray: Option<Span>,
    pub(super) sections: Vec<Section>,
}

impl Docs {
    /// `params` tells an argument that is called `note` from a heading.
    pub fn parse(lines: Vec<Line>, params: &[String]) -> Self {
        let mut docs = Self::default();
        let sections = sections(lines, params);
        for Section { kind, body, .. } in &sections {
            let (prose, code) = prose_and_code(body);
            match kind {
                Kind::Intro => {
                    let paragraph = body.iter().skip_while(|line| line.is_blank());
                    docs.description = join(
                        paragraph.take_while(|line| !line.is_blank() && fence(line).is_none()),
                    );
                    // A file that is included before any heading is meant for the model.
                    let included = prose.iter().filter(|line| line.text.contains(PLACEHOLDER));
                    for Line { text, .. } in included {
                        if !docs.description.contains(text.trim()) {
                            docs.description += &format!("\n\n{}", text.trim());
                        }
                    }
                }
                Kind::Snippet if prose.iter().all(Line::is_blank) => {
                    append(
                        &mut docs.snippet,
                        &join(code.iter().filter(|line| fence(line).is_none())),
                    );
                }
                Kind::Snippet => append(&mut docs.snippet, &join(&prose)),
                Kind::Guidelines => docs.guidelines.extend(guidelines(&prose)),
                Kind::Args => docs.read_args(&prose, params),
                Kind::Other | Kind::Later => {}
            }
        }
        Self { sections, ..docs }
    }

    fn read_args(&mut self, lines: &[Line], params: &[String]) {
        let mut entry_indent = None;
        for line in lines.iter().filter(|line| !line.is_blank()) {
            let is_deeper = entry_indent.is_some_and(|indent| line.indent() > indent);
            let is_new = |name: &str| {
                params.iter().any(|param| param == name)
                    && self.args.iter().all(|arg| arg.name != name)
            };
            // A deeper line goes on with its entry, unless that is plainly a slip of the space bar.
            let is_slip = |name: &str| {
                entry_indent.is_some_and(|indent| line.indent() == indent + 1) && is_new(name)
            };
            match (
                argument(&line.text).filter(|(name, _)| !is_deeper || is_slip(name)),
                self.args.last_mut(),
            ) {
                (Some((name, text)), _) => {
                    entry_indent = Some(line.indent());
                    self.args.push(Item {
                        name: name.to_owned(),
                        text: text.to_owned(),
                        span: line.span,
                    });
                }
                (None, Some(last)) if entry_indent.is_some() => append(&mut last.text, &line.text),
                (None, _) => self.stray = self.stray.or(Some(line.span)),
            }
        }
    }
}

fn sections(lines: Vec<Line>, params: &[String]) -> Vec<Section> {
    let mut sections = Vec::new();
    let untitled = |kind| Section { kind, title: String::new(), markdown: None, body: Vec::new() };
    let mut open = untitled(Kind::Intro);
    let mut fences = Fences::default();
    for line in lines {
        match heading(&line, &open, params).filter(|_| !fences.is_open()) {
            Some(next) => sections.push(std::mem::replace(&mut open, next)),
            None => {
                if !fences.pass(&line) && is_later_paragraph(&line, &open) {
                    sections.push(std::mem::replace(&mut open, untitled(Kind::Later)));
                }
                open.body.push(line);
            }
        }
    }
    sections.push(open);
    sections
}

/// Whether `line` goes back to the margin after a blank line, and so leaves the open section.
fn is_later_paragraph(line: &Line, open: &Section) -> bool {
    let starts_paragraph = !line.is_blank()
        && line.indent() == 0
        && bullet(&line.text).is_none()
        && open.body.last().is_some_and(Line::is_blank);
    let mut filled = open.body.iter().filter(|line| !line.is_blank());
    match open.kind {
        _ if !starts_paragraph => false,
        Kind::Args => {
            argument(&line.text).is_none() && filled.any(|line| argument(&line.text).is_some())
        }
        Kind::Snippet => filled.next().is_some(),
        // At the margin, guidelines may be paragraphs themselves.
        Kind::Guidelines => filled.next().is_some_and(|first| first.indent() > 0),
        _ => false,
    }
}

/// The section that `line` begins, if it is a heading.
fn heading(line: &Line, open: &Section, params: &[String]) -> Option<Section> {
    let section = |title: &str, markdown, body| Section {
        kind: kind_of(title),
        title: title.to_owned(),
        markdown,
        body,
    };
    let text = line.text.trim();
    if let Some(title) =
        text.strip_prefix('#').and_then(|rest| rest.trim_start_matches('#').strip_prefix(' '))
        && line.indent() < 4
    {
        return Some(section(title.trim().trim_end_matches(':'), Some(line.clone()), Vec::new()));
    }

    let (title, rest) = text.split_once(':').filter(|(_, rest)| !rest.starts_with([':', '/']))?;
    let (title, rest) = match title.strip_prefix("**") {
        Some(bold) => (bold.trim_end_matches('*'), rest.trim_start_matches('*').trim()),
        None => (title, rest.trim()),
    };
    let is_name = title.starts_with(|c: char| c.is_ascii_alphabetic())
        && title.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, ' ' | '_' | '-'));
    let (key, kind) = (key_of(title), kind_of(title));
    let is_example = key.starts_with("example");
    let is_param = open.kind == Kind::Args && params.iter().any(|param| param == title);
    let filled = || open.body.iter().filter(|line| !line.is_blank());
    // In a list that is not indented, `name: text` is an entry, however much it looks like a heading.
    let is_flush = filled().next().is_none_or(|first| first.indent() == 0);
    let follows_blank = open.body.last().is_some_and(Line::is_blank);
    let is_heading = match open.kind {
        _ if !is_name || line.indent() > 0 || (is_param && is_flush) => false,
        _ if kind != Kind::Other || is_example => true,
        // A description may well begin "Note:" or "Search the web:".
        Kind::Intro => {
            filled().next().is_some()
                && (rest.is_empty() || key.starts_with("return"))
                && USUAL_HEADINGS.contains(&&*key)
        }
        _ if USUAL_HEADINGS.contains(&&*key) => {
            follows_blank || !is_flush || open.kind == Kind::Args
        }
        Kind::Other | Kind::Later => open.markdown.is_none() && rest.is_empty(),
        _ => !is_flush || (follows_blank && rest.is_empty() && filled().next().is_some()),
    };
    // Text after the colon is the first line, as if it stood indented below.
    let first = (!rest.is_empty()).then(|| Line { text: format!("    {rest}"), span: line.span });
    is_heading.then(|| section(title, None, first.into_iter().collect()))
}

fn key_of(title: &str) -> String {
    title.replace(' ', "").to_lowercase()
}

fn kind_of(title: &str) -> Kind {
    match &*key_of(title) {
        "snippet" | "snippets" => Kind::Snippet,
        "guideline" | "guidelines" => Kind::Guidelines,
        "args" | "arguments" | "params" | "parameters" => Kind::Args,
        _ => Kind::Other,
    }
}

/// The run of backticks or tildes that `line` begins with, if it is a fence.
fn fence(line: &Line) -> Option<&str> {
    let text = line.text.trim_start();
    let mark = text.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let (run, info) = text.split_at(text.len() - text.trim_start_matches(mark).len());
    (run.len() >= 3 && !info.contains('`')).then_some(run)
}

/// Follows the code blocks of a text, line by line.
#[derive(Default)]
pub(super) struct Fences(Option<String>);

impl Fences {
    fn is_open(&self) -> bool {
        self.0.is_some()
    }

    /// Whether `line` belongs to a code block, its fences included.
    pub fn pass(&mut self, line: &Line) -> bool {
        match (&self.0, fence(line)) {
            (None, None) => return false,
            (None, Some(run)) => self.0 = Some(run.to_owned()),
            (Some(open), Some(run)) if run.starts_with(open) && line.text.trim() == run => {
                self.0 = None
            }
            (Some(_), _) => {}
        }
        true
    }
}

pub(super) fn prose_and_code(body: &[Line]) -> (Vec<Line>, Vec<Line>) {
    let mut fences = Fences::default();
    let (code, prose) = body.iter().cloned().partition(|line| fences.pass(line));
    (prose, dedent(code))
}

fn bullet(text: &str) -> Option<&str> {
    let text = text.trim_start();
    let numbered = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = if numbered.len() < text.len() {
        numbered.strip_prefix(['.', ')'])
    } else {
        text.strip_prefix(['-', '*', '+'])
    };
    rest.filter(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace)).map(str::trim)
}

/// Each bullet is a guideline, and so is each paragraph that is no part of one.
fn guidelines(lines: &[Line]) -> Vec<Item> {
    let (mut items, mut in_list, mut in_paragraph) = (Vec::<Item>::new(), false, false);
    for line in lines {
        match (bullet(&line.text), items.last_mut()) {
            _ if line.is_blank() => {}
            (None, Some(last)) if in_paragraph || (in_list && line.indent() > 0) => {
                append(&mut last.text, &line.text)
            }
            (bullet, _) => {
                in_list |= bullet.is_some();
                let text = bullet.unwrap_or(line.text.trim()).to_owned();
                items.push(Item { name: String::new(), text, span: line.span });
            }
        }
        in_paragraph = !line.is_blank();
    }
    items
}

/// Reads `name: text`, `name (type): text` and ``* `name` - text``.
fn argument(line: &str) -> Option<(&str, &str)> {
    let text = bullet(line).unwrap_or(line.trim());
    let unquoted = text.trim_start_matches(['`', '*']);
    let is_quoted = unquoted.len() < text.len();
    let unquoted = unquoted.strip_prefix("r#").unwrap_or(unquoted);
    let (name, rest) = unquoted.split_at(
        unquoted.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(unquoted.len()),
    );
    let mut rest = rest.trim_start_matches(['`', '*']).trim_start();
    if rest.starts_with('(') {
        let mut depth = 0;
        let closes = |c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth == 0
        };
        rest = rest[rest.find(closes)? + 1..].trim_start();
    }
    let dashed = rest.strip_prefix(['-', '–', '—']).map(|rest| rest.trim_start_matches('-'));
    let text = match rest.strip_prefix(':').filter(|rest| !rest.starts_with([':', '/'])) {
        Some(text) => {
            text.strip_prefix("**").filter(|_| text.matches("**").count() % 2 == 1).unwrap_or(text)
        }
        None => dashed
            .filter(|text| text.is_empty() || text.starts_with(' '))
            .or((is_quoted && bullet(line).is_some()).then_some(rest))?,
    };
    name.starts_with(|c: char| !c.is_numeric()).then_some((name, text.trim()))
}

fn append(text: &mut String, more: &str) {
    if !text.is_empty() && !more.trim().is_empty() {
        text.push(' ');
    }
    text.push_str(more.trim());
}

pub(super) fn join<'a>(lines: impl IntoIterator<Item = &'a Line>) -> String {
    let mut text = String::new();
    lines.into_iter().for_each(|line| append(&mut text, &line.text));
    text
}
