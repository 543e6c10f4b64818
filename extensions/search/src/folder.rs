//! Finding and reading the files of a folder.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use amphi_core::{Error, Result};
use amphi_toolbox::has_secret_name;
use ignore::WalkBuilder;
use serde_json::Value;

use crate::document::{Document, Fields, Format, MOST_BYTES, MOST_NAME_BYTES};
use crate::rules::check_name;

const MARKDOWN: [&str; 3] = ["md", "markdown", "mdx"];
const PLAIN: [&str; 4] = ["txt", "text", "rst", "adoc"];

/// Beside the toolbox's list. In Markdown these are pages about secrets.
const SECRET_STEMS: [&str; 6] =
    ["secret", "secrets", "credentials", "password", "passwords", "token"];

/// The text and Markdown files of a folder, at any depth. It leaves out links, hidden files, those
/// that a `.gitignore` or `.ignore` names, and those that usually hold secrets.
///
/// Each file has its path in the folder as its title, and as the field `path`.
///
/// ```
/// # use amphi_search::Folder;
/// let manual = Folder::new("docs").named("manual").url("https://example.com/docs").with("language", "en");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Folder {
    path: PathBuf,
    name: Option<String>,
    url: Option<String>,
    fields: Fields,
    extensions: Vec<String>,
    takes_hidden: bool,
    takes_ignored: bool,
}

/// A file or a folder that was not read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// Its path in the folder.
    pub path: PathBuf,
    /// Why not.
    pub reason: SkipReason,
}

/// Why something was [`Skipped`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SkipReason {
    /// Its name or a private key in it says that it holds secrets.
    Secret,
    /// It is a link, which could lead out of the folder, or a pipe or the like.
    NotAFile,
    /// It could not be read as text, for this cause. What the index had of it stays.
    Unreadable(String),
}

impl<P: AsRef<Path>> From<P> for Folder {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}

impl Folder {
    /// The folder at `path`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().into(),
            name: None,
            url: None,
            fields: Fields::new(),
            extensions: MARKDOWN.into_iter().chain(PLAIN).map(Into::into).collect(),
            takes_hidden: false,
            takes_ignored: false,
        }
    }

    /// What the index knows it by, in place of its full path. Name a folder that moves, as with each deploy.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Where it is published. A file's URL is this, and its path.
    pub fn url(self, base: impl Into<String>) -> Self {
        Self { url: Some(base.into()), ..self }
    }

    /// Sets a field of all its files.
    pub fn with(mut self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.fields.insert(field.into(), value.into());
        self
    }

    /// The kinds of file to read, in place of `md`, `markdown`, `mdx`, `txt`, `text`, `rst` and `adoc`.
    pub fn extensions(self, extensions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let plain = |it: &str| it.trim_start_matches(['*', '.']).to_lowercase();
        Self { extensions: extensions.into_iter().map(|it| plain(it.as_ref())).collect(), ..self }
    }

    /// Reads hidden files too.
    pub fn hidden(self) -> Self {
        Self { takes_hidden: true, ..self }
    }

    /// Reads ignored files too.
    pub fn ignored(self) -> Self {
        Self { takes_ignored: true, ..self }
    }

    /// Fails unless it is a folder that can be listed.
    pub(crate) fn open(self) -> Result<OpenFolder> {
        let root = fs::canonicalize(&self.path).and_then(|root| fs::read_dir(&root).map(|_| root));
        let root = root.map_err(|why| {
            Error::other(why)
                .with_context(format_args!("reading the folder {}", self.path.display()))
        })?;
        let name = self.name.clone().unwrap_or_else(|| root.to_string_lossy().into());
        check_name("a folder's name", &name, MOST_NAME_BYTES)?;
        Ok(OpenFolder { settings: self, root, name })
    }
}

pub(crate) struct OpenFolder {
    settings: Folder,
    root: PathBuf,
    pub name: String,
}

impl OpenFolder {
    /// The paths of the files to read, in order, and what was passed over.
    pub fn list(&self) -> (Vec<PathBuf>, Vec<Skipped>) {
        let Folder { extensions, takes_hidden, takes_ignored, .. } = &self.settings;
        // The rules of the folders above count only within a repository.
        let is_in_repository = self.root.ancestors().any(|above| above.join(".git").exists());
        let walk = WalkBuilder::new(&self.root)
            .standard_filters(!takes_ignored)
            .hidden(!takes_hidden)
            .git_global(false)
            .require_git(is_in_repository)
            .parents(is_in_repository && !takes_ignored)
            .filter_entry(|entry| entry.file_name() != ".git")
            .sort_by_file_name(Ord::cmp)
            .build();
        let (mut files, mut skipped) = (Vec::new(), Vec::new());
        let inside =
            |path: &Path| path.strip_prefix(&self.root).unwrap_or(Path::new("")).to_owned();
        for entry in walk {
            let entry = match entry {
                Ok(entry) => entry,
                Err(why) => {
                    // A rule that cannot be parsed hides no file.
                    if let Some(cause) = why.io_error() {
                        let reason = SkipReason::Unreadable(cause.to_string());
                        skipped.push(Skipped {
                            path: inside(path_of(&why).unwrap_or(&self.root)),
                            reason,
                        });
                    }
                    continue;
                }
            };
            let (path, Some(kind)) = (inside(entry.path()), entry.file_type()) else { continue };
            let is_wanted = !kind.is_dir() && extensions.contains(&extension(&path));
            if is_wanted && !kind.is_file() || kind.is_symlink() && entry.path().is_dir() {
                skipped.push(Skipped { path, reason: SkipReason::NotAFile });
            } else if is_wanted && is_secret(&path) {
                skipped.push(Skipped { path, reason: SkipReason::Secret });
            } else if is_wanted {
                files.push(path);
            }
        }
        (files, skipped)
    }

    /// The id of the file at `path`, or the start of the ids in the folder there.
    pub fn id(&self, path: &Path) -> String {
        format!("{}/{}", self.name, with_slashes(path))
    }

    pub fn read(&self, path: &Path) -> Result<Document, SkipReason> {
        let read = path.to_str().ok_or_else(|| io::Error::other("its name is not UTF-8"));
        let text = read.and_then(|path| read_text(&self.root.join(path)));
        let text = text.map_err(|why| SkipReason::Unreadable(why.to_string()))?;
        if has_private_key(&text) {
            return Err(SkipReason::Secret);
        }
        let format = if is_markdown(path) { Format::Markdown } else { Format::Text };
        let (mut document, path) = (Document::new(self.id(path), text, format), with_slashes(path));
        document.info.folder = Some(self.name.clone());
        document.info.fields = self.settings.fields.clone();
        document.info.url = self.settings.url.as_ref().map(|base| url(base, &path));
        Ok(document.titled(&path).with("path", path))
    }
}

fn path_of(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithPath { path, .. } => Some(path),
        ignore::Error::WithDepth { err, .. } => path_of(err),
        _ => None,
    }
}

fn with_slashes(path: &Path) -> String {
    path.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_markdown(path: &Path) -> bool {
    MARKDOWN.contains(&&*extension(path))
}

fn is_secret(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    // A copy such as `id_rsa.txt` is as secret as the file.
    let is_plain_secret =
        SECRET_STEMS.contains(&&*stem) || has_secret_name(&path.with_extension(""));
    has_secret_name(path) || is_plain_secret && !is_markdown(path)
}

/// A page that only shows how a key begins has none.
fn has_private_key(text: &str) -> bool {
    let is_encoded = |run: &str| run.len() >= 60;
    text.match_indices("PRIVATE KEY").any(|(at, _)| {
        let after = &text[at..text.floor_char_boundary(at + 300)];
        let mut runs = after.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '+' | '/'));
        after.contains("-----") && runs.any(is_encoded)
    })
}

fn url(base: &str, path: &str) -> String {
    let escape = |byte: u8| match byte {
        b'/' | b'-' | b'.' | b'_' | b'~' => char::from(byte).into(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    };
    format!("{}/{}", base.trim_end_matches('/'), path.bytes().map(escape).collect::<String>())
}

/// UTF-8, or UTF-16 with its mark.
fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit)).map(Result::ok).collect()
    };
    let too_long = || io::Error::other("it is longer than 16 MiB");
    let text: Option<String> = match &bytes[..] {
        _ if bytes.len() > MOST_BYTES => return Err(too_long()),
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    match text.filter(|text| !text.contains('\0')) {
        Some(text) if text.len() > MOST_BYTES => Err(too_long()),
        text => text.ok_or_else(|| io::Error::other("it is not text in UTF-8 or UTF-16")),
    }
}
