//! A tool's doc comment as Markdown, in which no indented line becomes a doctest by accident.

use proc_macro2::Span;

use super::line::{Line, dedent};
use super::parse::{Docs, Fences, Kind, Section, join, prose_and_code};

impl Docs {
    /// `args` holds each parameter's name and description, wherever it was written. Lines that
    /// need no change keep their spans, or clippy would not see the user's `# Errors`.
    pub fn render(&self, args: &[(String, String)]) -> Vec<Line> {
        let bullets = |items: Vec<String>| {
            items.iter().map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
        };
        let args = args.iter().filter(|(_, text)| !text.is_empty());
        let mut unwritten = vec![
            (
                Kind::Snippet,
                "Snippet",
                if self.snippet.is_empty() { String::new() } else { code_block(&self.snippet) },
            ),
            (
                Kind::Guidelines,
                "Guidelines",
                bullets(self.guidelines.iter().map(|item| item.text.clone()).collect()),
            ),
            (
                Kind::Args,
                "Arguments",
                bullets(args.map(|(name, text)| format!("`{name}`: {text}")).collect()),
            ),
        ];
        unwritten.retain(|(_, _, body)| !body.is_empty());

        let mut lines = Vec::new();
        let written = |title: &str, body: &str| {
            [Line { text: format!("\n# {title}\n\n{body}\n"), span: Span::call_site() }]
        };
        for Section { kind, title, markdown, body } in &self.sections {
            for (_, title, text) in unwritten.extract_if(.., |(own, ..)| own == kind) {
                lines.extend(written(title, &text));
            }
            let (prose, code) = prose_and_code(body);
            match (kind, markdown) {
                (Kind::Intro, _) | (Kind::Other, Some(_)) => {
                    lines.extend(markdown.iter().chain(body).cloned())
                }
                (Kind::Later, _) => {
                    lines.push(Line { text: String::new(), span: Span::call_site() });
                    lines.extend(body.iter().cloned());
                }
                (Kind::Other, None) => lines.extend(written(title, &plain_section(title, body))),
                (Kind::Snippet, _) if join(&prose).is_empty() => {}
                // A code block that follows a list is the user's doctest.
                _ => lines.extend(code),
            }
        }
        lines.extend(unwritten.into_iter().flat_map(|(_, title, text)| written(title, &text)));
        lines
    }
}

/// The body of a `Name:` section, whose indentation was not meant as Markdown.
fn plain_section(title: &str, body: &[Line]) -> String {
    let mut body = dedent(body.to_vec());
    let mut fences = Fences::default();
    let in_code: Vec<_> = body.iter().map(|line| fences.pass(line)).collect();
    if title.to_lowercase().starts_with("example") && !in_code.contains(&true) {
        return code_block(&text(&body));
    }
    for (line, _) in body.iter_mut().zip(in_code).filter(|(_, in_code)| !in_code) {
        line.text = line.text.trim_start().to_owned();
    }
    text(&body)
}

fn code_block(text: &str) -> String {
    format!("````text\n{text}\n````")
}

pub(super) fn text(lines: &[Line]) -> String {
    let lines: Vec<_> = lines.iter().map(|line| line.text.trim_end()).collect();
    lines.join("\n").trim_matches('\n').to_owned()
}
