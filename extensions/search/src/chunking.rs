//! Cutting text and Markdown into passages.

use std::ops::Range;

use amphi_core::Result;
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use serde::Serialize;

use crate::rules::misuse;

/// A longer one is a paragraph that happens to stand above a rule.
const MOST_HEADING_BYTES: usize = 300;

/// How documents are cut into passages.
///
/// ```
/// # use amphi_search::Chunking;
/// let chunks = Chunking::new(500, 50)?.markdown("# Refunds\n## Abroad\nThey take 30 days.");
/// assert_eq!((&*chunks[0].heading, chunks[0].line), ("Refunds > Abroad", 3));
/// # amphi_core::Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Chunking {
    size: usize,
    overlap: usize,
}

/// A piece of a text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// The headings above it, as in `Refunds > Abroad`.
    pub heading: String,
    /// The line that it starts on, from 1.
    pub line: u32,
    /// Its words, as they stand in the text.
    pub text: String,
}

/// 1,000 bytes, which is about 250 tokens, and no overlap.
impl Default for Chunking {
    fn default() -> Self {
        Self { size: 1000, overlap: 0 }
    }
}

/// Places to cut, the worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    Letter,
    Word,
    Line,
    Sentence,
    /// A line that ends a sentence, or comes before an item or a table's row.
    Item,
    Paragraph,
}

impl Chunking {
    pub(crate) const WHOLE: Self = Self { size: usize::MAX, overlap: 0 };

    /// Passages of at most `size` bytes. Each repeats up to `overlap` bytes of the one before it
    /// in its section.
    ///
    /// # Errors
    /// If `size` is under 50, or `overlap` is more than a third of it.
    pub fn new(size: usize, overlap: usize) -> Result<Self> {
        if size < 50 || overlap > size / 3 {
            return Err(misuse(
                "a passage's size is from 50 bytes, and its overlap at most a third of that",
            ));
        }
        Ok(Self { size, overlap })
    }

    /// Cuts between paragraphs if it can, and else between sentences, lines or words.
    pub fn text(self, text: &str) -> Vec<Chunk> {
        let mut cutter = Cutter::new(self, text);
        cutter.section("", 0..text.len());
        cutter.chunks
    }

    /// Like [`text`](Self::text) within each section. It keeps a block of code together if it can.
    pub fn markdown(self, text: &str) -> Vec<Chunk> {
        self.markdown_until(text, usize::MAX)
    }

    /// Stops once it has more than `most`, since each chunk holds a copy of its headings.
    pub(crate) fn markdown_until(self, text: &str, most: usize) -> Vec<Chunk> {
        let mut cutter = Cutter::new(self, text);
        let headings;
        (headings, cutter.code) = outline(text);
        cutter.section("", 0..headings.first().map_or(text.len(), |first| first.place.start));
        let mut above: Vec<&Heading> = Vec::new();
        for (number, heading) in headings.iter().enumerate() {
            if cutter.chunks.len() > most {
                break;
            }
            above.retain(|outer| outer.level < heading.level);
            above.push(heading);
            let next = headings.get(number + 1);
            let mut body = heading.place.end..next.map_or(text.len(), |next| next.place.start);
            // Nothing else would carry this heading's words.
            if text[body.clone()].trim().is_empty()
                && next.is_none_or(|it| it.level <= heading.level)
            {
                body = heading.place.clone();
            }
            let names = above.iter().map(|it| it.name.trim()).filter(|name| !name.is_empty());
            cutter.section(&names.collect::<Vec<_>>().join(" > "), body);
        }
        cutter.chunks
    }
}

struct Heading {
    level: HeadingLevel,
    name: String,
    place: Range<usize>,
}

/// The headings, and where the blocks of code are.
fn outline(text: &str) -> (Vec<Heading>, Vec<Range<usize>>) {
    let options = Options::ENABLE_TABLES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let (mut headings, mut code, mut open) = (Vec::new(), Vec::new(), None);
    for (event, place) in Parser::new_ext(text, options).into_offset_iter() {
        match (event, &mut open) {
            (Event::Start(Tag::Heading { level, .. }), _) if place.len() <= MOST_HEADING_BYTES => {
                open = Some(Heading { level, name: String::new(), place });
            }
            (Event::Text(words) | Event::Code(words), Some(heading)) => heading.name += &words,
            (Event::SoftBreak | Event::HardBreak, Some(heading)) => heading.name.push(' '),
            (Event::End(TagEnd::Heading(_)), _) => headings.extend(open.take()),
            (Event::Start(Tag::CodeBlock(_)), _) => code.push(place),
            _ => {}
        }
    }
    (headings, code)
}

struct Cutter<'a> {
    chunking: Chunking,
    text: &'a str,
    code: Vec<Range<usize>>,
    chunks: Vec<Chunk>,
    /// Where the last chunk starts, and on which line.
    last: (usize, u32),
}

impl<'a> Cutter<'a> {
    fn new(chunking: Chunking, text: &'a str) -> Self {
        Self { chunking, text, code: Vec::new(), chunks: Vec::new(), last: (0, 1) }
    }

    fn section(&mut self, heading: &str, place: Range<usize>) {
        let (text, Chunking { size, overlap }) = (self.text, self.chunking);
        let (mut start, end) = (place.start, place.start + text[place].trim_end().len());
        while start < end {
            start = end - text[start..end].trim_start().len();
            let cut = if end - start <= size { end } else { self.cut(start) };
            let breaks = text[self.last.0..start].bytes().filter(|&byte| byte == b'\n').count();
            self.last = (start, self.last.1.saturating_add(breaks as u32));
            let words = text[start..cut].trim_end();
            self.chunks.push(Chunk {
                heading: heading.into(),
                line: self.last.1,
                text: words.into(),
            });
            if cut == end {
                break;
            }
            let back = text.ceil_char_boundary(cut - overlap);
            start = text[back..cut].find(char::is_whitespace).map_or(cut, |gap| back + gap);
        }
    }

    /// The last of the best gaps that leave a chunk neither tiny nor too long.
    fn cut(&self, start: usize) -> usize {
        let Chunking { size, overlap } = self.chunking;
        let places = start + (size / 4).max(2 * overlap)..=start + size;
        let gaps = places.filter(|&at| self.text.is_char_boundary(at)).map(|at| (self.gap(at), at));
        gaps.max().map_or(self.text.floor_char_boundary(start + size), |(_, at)| at)
    }

    fn gap(&self, at: usize) -> Gap {
        let (before, after) = self.text.split_at(at);
        if !after.starts_with(char::is_whitespace) {
            return if before.ends_with(['。', '！', '？']) {
                Gap::Sentence
            } else {
                Gap::Letter
            };
        }
        let block = self.code.get(self.code.partition_point(|block| block.end <= at + 1));
        let is_in_code = block.is_some_and(|block| block.start < at);
        let ends_sentence = !is_in_code && before.ends_with(['.', '!', '?', '。', '！', '？']);
        match after.strip_prefix('\n').map(|line| line.trim_start_matches([' ', '\t'])) {
            Some(line) if line.starts_with('\n') && is_in_code => Gap::Sentence,
            Some(line) if line.starts_with('\n') => Gap::Paragraph,
            Some(line) if ends_sentence || !is_in_code && line.starts_with(['-', '*', '|']) => {
                Gap::Item
            }
            Some(_) => Gap::Line,
            None if ends_sentence => Gap::Sentence,
            None => Gap::Word,
        }
    }
}
