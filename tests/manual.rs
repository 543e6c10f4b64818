//! The manual's links lead somewhere, and its reference pages list all that the code has.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(path)).unwrap().replace('\r', "")
}

/// The first group of each match.
fn find<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

/// The file names of the pages in `docs`.
fn pages() -> Vec<String> {
    let names = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| name.into_string().unwrap()).filter(|name| name.ends_with(".md")).collect()
}

fn without_code_blocks(page: &str) -> String {
    Regex::new(r"(?ms)^ *```.*?^ *```$").unwrap().replace_all(page, "").into_owned()
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> BTreeSet<String> {
    let mut seen = BTreeMap::<String, usize>::new();
    let anchor = |heading: &str| {
        let kept = heading.trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        let slug = kept.collect::<String>().to_lowercase().replace(' ', "-");
        match seen.entry(slug.clone()).and_modify(|count| *count += 1).or_default() {
            0 => slug,
            count => format!("{slug}-{count}"),
        }
    };
    find(r"(?m)^#+ (.*)$", &without_code_blocks(page)).into_iter().map(anchor).collect()
}

fn broken_links(path: &Path, page: &str) -> Vec<String> {
    let prose = without_code_blocks(page);
    let prose = Regex::new(r"``.*?``|`[^`]*`").unwrap().replace_all(&prose, "");
    let is_broken = |link: &&str| {
        let (file, anchor) = link.split_once('#').unzip();
        let file = file.unwrap_or(link);
        let target = root().join(path).with_file_name(file);
        match anchor {
            _ if link.contains("://") => false,
            Some(anchor) if file.is_empty() => !anchors(page).contains(anchor),
            Some(anchor) if target.is_file() => !anchors(&read(target)).contains(anchor),
            _ => !target.exists(),
        }
    };
    find(r"\]\(([^)\s]*)\)", &prose).into_iter().filter(is_broken).map(String::from).collect()
}

#[test]
fn a_broken_link_is_found() {
    let page = "# A tenant's `key`\n# Twice\n# Twice\n```\n# Code\n[a](in-code.md)\n```\n\
        [`a`](#a-tenants-key) [a](#twice-1) [a](tools.md#types) [a](../src) `[a](in-code.md)`\n\
        [a](#code) [a](tools.md#gone) [a\nb](gone.md) ![a](gone.png) [a](gone.md#types)";
    let broken = broken_links(Path::new("docs/page.md"), page);
    assert_eq!(broken, ["#code", "tools.md#gone", "gone.md", "gone.png", "gone.md#types"]);
}

#[test]
fn every_link_and_anchor_leads_somewhere() {
    let paths = pages().into_iter().map(|name| Path::new("docs").join(name));
    let paths = paths.chain(["README.md", "CHANGELOG.md"].map(PathBuf::from));
    let links = paths.map(|path| (broken_links(&path, &read(&path)), path));
    let broken: Vec<_> = links.filter(|(broken, _)| !broken.is_empty()).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_is_in_the_readme_and_its_rust_is_compiled() {
    let (readme, compiled) = (read("README.md"), read("src/lib.rs"));
    for name in pages() {
        let path = format!("docs/{name}");
        assert!(readme.contains(&format!("]({path})")), "link {path} from README.md");
        let is_compiled = compiled.contains(&format!("\"../{path}\""));
        assert!(is_compiled || !read(&path).contains("```rust"), "list {path} in src/lib.rs");
    }
}

#[test]
fn every_feature_is_listed() {
    let (manifest, page) = (read("Cargo.toml"), read("docs/features.md"));
    let features = find(r"(?m)^([\w-]+) = \[", find(r"(?s)\n\[features]\n(.*?)\n\[", &manifest)[0]);
    let listed = find(r"(?m)^\| `([\w-]+)` \|", &page).into_iter().chain(["default"]);
    assert!(
        !page.contains(".md"),
        "docs/features.md is in the API reference too, so it cannot link to a page"
    );
    assert_eq!(listed.collect::<BTreeSet<_>>(), BTreeSet::from_iter(features), "docs/features.md");
}

#[test]
fn every_event_is_listed_with_its_fields() {
    let (source, page) = (read("agent-core/src/values/event.rs"), read("docs/events.md"));
    let declared = find(r"(?s)\nevents! \{(.*?)\n\}", &source)[0];
    let events = find(r"(?s)\n    (\w+ \{.*?)\n    \}", declared);
    let rows = find(r"(?m)^\| (`[A-Z]\w+` \| `.*?) \|", &page);
    let in_code: BTreeMap<_, _> =
        events.iter().map(|it| (find(r"^(\w+)", it), find(r"(?m)^ +(\w+):", it))).collect();
    let in_page: BTreeMap<_, _> =
        rows.iter().map(|it| (find(r"^`(\w+)", it), find(r"`(\w+):", it))).collect();
    assert!(in_code.len() > 30);
    assert_eq!(in_page, in_code, "docs/events.md");
}

#[test]
fn every_hook_is_shown() {
    let (source, page) = (read("agent-core/src/steps/extension.rs"), read("docs/hooks.md"));
    let hooks = find(r"(?m)^    fn (\w+)\(cx: &'a RunContext", &source);
    assert!(hooks.len() > 10);
    for hook in hooks {
        assert!(page.contains(&format!("async fn {hook}(")), "show `{hook}` in docs/hooks.md");
    }
}

#[test]
fn the_macros_document_every_option() {
    for (source, page) in [
        ("tool/settings.rs", "tool.md"),
        ("tool/param.rs", "tool.md"),
        ("agent/model.rs", "agent.md"),
        ("agent/unit.rs", "agent.md"),
    ] {
        let source = read(format!("agent-macros/src/{source}"));
        let keys = find(r"(?s)const KEYS: [^=]*= \[(.*?)]", &source)[0];
        let text = read(format!("agent-macros/doc/{page}"));
        let documented = find(r"(?m)^\| `(\w+)", &text);
        for key in find(r#""(\w+)""#, keys) {
            assert!(documented.contains(&key), "document `{key}` in agent-macros/doc/{page}");
        }
    }
}
