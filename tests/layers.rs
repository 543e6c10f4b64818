//! Imports run one way: never to a higher layer, and never in a circle of files.
//!
//! An import is a `use` item or an inline path, and counts against the file that defines the name,
//! however it was re-exported. Test modules and doc links do not count.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Item, ItemMod, ItemUse, UseTree};

const ROOT: &str = "lib.rs";

struct Order {
    /// The top-level modules, lowest first. Those in one string may not import each other.
    layers: &'static [&'static str],
    /// A module, and a lower one that it may not import all the same.
    barred: &'static [(&'static str, &'static str)],
}

const CORE: Order = Order {
    layers: &[
        "ranking values",
        "engine",
        "replay",
        "steps",
        "conversation",
        "agent",
        "glue",
        "testing",
    ],
    barred: &[("steps", "replay"), ("conversation", "replay")],
};

const PROVIDERS: Order = Order {
    layers: &[
        "error sync",
        "json",
        "prices profile property_names",
        "decode",
        "encode",
        "anthropic chat converse gemini ollama responses transport",
        "cloud embed",
        "local",
        "setup",
    ],
    barred: &[],
};

const MACROS: Order = Order {
    layers: &["report spans", "docs list options types", "tool", "methods", "agent function"],
    barred: &[],
};

#[test]
fn core_is_in_layers() {
    assert_in_layers("agent-core", &CORE);
}

#[test]
fn providers_are_in_layers() {
    assert_in_layers("providers", &PROVIDERS);
}

#[test]
fn macros_are_in_layers() {
    assert_in_layers("agent-macros", &MACROS);
}

fn assert_in_layers(folder: &str, order: &Order) {
    let source = format!("{}/{folder}/src", env!("CARGO_MANIFEST_DIR"));
    let faults = faults(&|file| std::fs::read_to_string(format!("{source}/{file}")).ok(), order);
    assert!(faults.is_empty(), "in {folder}/src:\n{}", faults.join("\n"));
}

type Path = Vec<String>;
/// Gives the text of a file, by its path under `src`.
type Read<'a> = &'a dyn Fn(&str) -> Option<String>;
/// The files that each file imports.
type Graph<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

fn faults(read: Read, order: &Order) -> Vec<String> {
    let mut modules = Modules::default();
    modules.load(Path::new(), read);
    let (mut faults, mut graph) = (BTreeSet::new(), Graph::new());
    for (at, module) in modules.0.iter().filter(|(_, module)| module.file != ROOT) {
        let file = &*module.file;
        if order.rank(&at[0]).is_none() {
            faults.insert(format!("`{}` has no place in the order of layers", at[0]));
        }
        for path in &module.imports {
            for target in modules.resolve(at, path, &[]) {
                let (other, name) = (&*modules.0[&target.module].file, path.join("::"));
                if other == ROOT {
                    faults.insert(format!("{file} imports `{name}` through the crate's root"));
                } else if other != file {
                    graph.entry(file).or_default().insert(other);
                    if !order.allows(&at[0], &target.module[0]) {
                        faults.insert(format!("{file} may not import `{name}` from {other}"));
                    }
                }
            }
        }
    }
    let mut visited = BTreeSet::new();
    for file in graph.keys() {
        find_circles(&graph, &[file], &mut visited, &mut faults);
    }
    faults.into_iter().collect()
}

impl Order {
    fn rank(&self, module: &str) -> Option<usize> {
        self.layers.iter().position(|layer| layer.split(' ').any(|name| name == module))
    }

    fn allows(&self, from: &str, to: &str) -> bool {
        from == to || (self.rank(to) < self.rank(from) && !self.barred.contains(&(from, to)))
    }
}

/// Follows every import of the last file in `trail`.
fn find_circles<'a>(
    graph: &Graph<'a>,
    trail: &[&'a str],
    visited: &mut BTreeSet<&'a str>,
    faults: &mut BTreeSet<String>,
) {
    let (file, before) = trail.split_last().unwrap();
    if let Some(start) = before.iter().position(|earlier| earlier == file) {
        faults.insert(format!("a circle: {}", trail[start..].join(" -> ")));
    } else if visited.insert(file) {
        for next in graph.get(file).into_iter().flatten() {
            find_circles(graph, &[trail, &[next]].concat(), visited, faults);
        }
    }
}

/// A crate's modules, by their paths.
#[derive(Default)]
struct Modules(BTreeMap<Path, Module>);

#[derive(Default)]
struct Module {
    file: String,
    /// The names of its own items.
    items: BTreeSet<String>,
    /// Each name that a `use` brings in, and from where. A glob's name is `*`.
    uses: Vec<(String, Path)>,
    imports: Vec<Path>,
}

/// What a path leads to: a module, or an item in one.
struct Target {
    module: Path,
    is_item: bool,
}

fn child(module: &[String], name: &impl ToString) -> Path {
    [module, &[name.to_string()]].concat()
}

impl Modules {
    fn load(&mut self, at: Path, read: Read) {
        let stem = if at.is_empty() { "lib".into() } else { at.join("/") };
        let files = [format!("{stem}.rs"), format!("{stem}/mod.rs")];
        let found = files.into_iter().find_map(|file| Some((read(&file)?, file)));
        let (text, file) = found.unwrap_or_else(|| panic!("`{stem}` has no file of its name"));
        let parsed = syn::parse_file(&text).unwrap_or_else(|why| panic!("{file}: {why}"));
        self.add(at, &file, &parsed.items, read);
    }

    fn add(&mut self, at: Path, file: &str, items: &[Item], read: Read) {
        let mut module = Module { file: file.into(), ..Module::default() };
        for item in items {
            match item {
                Item::Mod(inner) if is_test(inner) => {}
                Item::Mod(inner) => match &inner.content {
                    Some((_, items)) => self.add(child(&at, &inner.ident), file, items, read),
                    None => self.load(child(&at, &inner.ident), read),
                },
                _ => {
                    module.items.extend(name_of(item));
                    module.visit_item(item);
                }
            }
        }
        self.0.insert(at, module);
    }

    /// Where `path` leads from the module `at`: nowhere if to another crate, and to several places
    /// if a `cfg` chooses. `following` holds the paths of the `use` items that led here.
    fn resolve(&self, at: &Path, path: &Path, following: &[&Path]) -> Vec<Target> {
        let mut targets = vec![Target { module: at.clone(), is_item: false }];
        for (position, name) in path.iter().enumerate() {
            let step = |Target { mut module, is_item }| {
                match name.as_str() {
                    _ if is_item => return vec![Target { module, is_item }],
                    "crate" => module.clear(),
                    "super" => drop(module.pop()),
                    "self" => {}
                    _ => {
                        let found = self.find(&module, name, following);
                        // A name that is not found was made by a macro, or is another crate's.
                        let is_own = found.is_empty() && position > 0;
                        return if is_own { vec![Target { module, is_item: true }] } else { found };
                    }
                }
                vec![Target { module, is_item: false }]
            };
            targets = targets.into_iter().flat_map(step).collect();
        }
        targets
    }

    /// What `name` means in the module `at`.
    fn find(&self, at: &Path, name: &str, following: &[&Path]) -> Vec<Target> {
        let module = &self.0[at];
        if self.0.contains_key(&child(at, &name)) {
            return vec![Target { module: child(at, &name), is_item: false }];
        }
        // The root's re-exports are not followed, so that any use of them shows.
        if module.items.contains(name) || module.file == ROOT {
            return vec![Target { module: at.clone(), is_item: true }];
        }
        let mut found = Vec::new();
        for (used, path) in module.uses.iter().filter(|(used, _)| used == name || used == "*") {
            if following.iter().any(|followed| std::ptr::eq(*followed, path)) {
                continue;
            }
            let following = [following, &[path]].concat();
            for target in self.resolve(at, path, &following) {
                if used == name {
                    found.push(target);
                } else if !target.is_item {
                    found.extend(self.find(&target.module, name, &following));
                }
            }
        }
        found
    }
}

fn is_test(module: &ItemMod) -> bool {
    let mut lists = module.attrs.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

fn name_of(item: &Item) -> Option<String> {
    let ident = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        _ => return None,
    };
    Some(ident.to_string())
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_inline(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }

    // `pub(in crate::x)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree) {
        let (name, path) = match tree {
            UseTree::Path(path) => return self.add_use(&child(prefix, &path.ident), &path.tree),
            UseTree::Group(all) => return all.items.iter().for_each(|it| self.add_use(prefix, it)),
            UseTree::Name(it) if it.ident == "self" => {
                (prefix.last().unwrap().clone(), prefix.to_vec())
            }
            UseTree::Name(it) => (it.ident.to_string(), child(prefix, &it.ident)),
            UseTree::Rename(it) => (it.rename.to_string(), child(prefix, &it.ident)),
            UseTree::Glob(_) => ("*".into(), prefix.to_vec()),
        };
        self.imports.push(path.clone());
        self.uses.push((name, path));
    }

    /// A name that stands alone is local, or was counted at its `use`.
    fn add_inline(&mut self, path: Path) {
        if path.len() > 1 {
            self.imports.push(path);
        }
    }

    /// Finds the paths in a macro's tokens, which need not parse as Rust.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Path::new(), 0);
        for token in tokens {
            if let TokenTree::Punct(punct) = &token
                && punct.as_char() == ':'
                && (punct.spacing() == Spacing::Joint || colons == 1)
            {
                colons += 1;
                continue;
            }
            if std::mem::take(&mut colons) != 2 || !matches!(token, TokenTree::Ident(_)) {
                self.add_inline(std::mem::take(&mut path));
            }
            match token {
                TokenTree::Ident(ident) => path.push(ident.to_string()),
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                _ => {}
            }
        }
        self.add_inline(path);
    }
}

/// The faults of a small crate in core's order, with these texts added to its files.
fn faults_with(additions: &[(&str, &str)]) -> Vec<String> {
    let sound = [
        (ROOT, "mod values; mod replay; mod steps; pub use values::A;"),
        ("values/mod.rs", "mod a; mod b; pub use a::A; pub use b::*;"),
        ("values/a.rs", "pub struct A;"),
        ("values/b.rs", "use super::a::A; pub struct B(A);"),
        ("replay.rs", "pub struct Log;"),
        ("steps.rs", "use crate::values::{A, B}; pub fn step() {}"),
    ];
    let read = |file: &str| {
        let texts = sound.iter().chain(additions).filter(|(name, _)| *name == file);
        texts.map(|(_, text)| text.to_string()).reduce(|all, text| all + "\n" + &text)
    };
    faults(&read, &CORE)
}

#[test]
fn tests_and_doc_links_do_not_count() {
    let text = "/// [`crate::steps::step`]\nfn f() {} #[cfg(test)] mod tests { use crate::steps; }";
    assert_eq!(faults_with(&[("values/a.rs", text)]), [""; 0]);
}

#[test]
fn an_upward_import_is_caught_however_it_is_written() {
    for text in [
        "use crate::steps::step;",
        "pub use crate::{steps::{self as s}};",
        "use crate::steps::*;",
        "fn f() { use crate::steps::step; }",
        "fn f() { super::steps::step() }",
        "fn f() { assert!(g(x, crate::steps::step())) }",
        "macro_rules! m { () => { S { field: $crate::steps::step() } } }",
        "mod inner { type T = Vec<super::super::steps::Step>; }",
    ] {
        let faults = faults_with(&[("replay.rs", text)]);
        let is_it =
            |fault: &str| fault.starts_with("replay.rs may not") && fault.ends_with("steps.rs");
        assert!(matches!(&faults[..], [fault] if is_it(fault)), "{text}: {faults:?}");
    }
}

#[test]
fn a_barred_layer_is_caught() {
    let faults = faults_with(&[("steps.rs", "use crate::replay::Log;")]);
    assert_eq!(faults, ["steps.rs may not import `crate::replay::Log` from replay.rs"]);
}

#[test]
fn a_circle_is_caught_through_re_exports() {
    for text in ["use super::b::B;", "use super::B;", "fn f(_: crate::values::B) {}"] {
        let faults = faults_with(&[("values/a.rs", text)]);
        assert_eq!(faults, ["a circle: values/a.rs -> values/b.rs -> values/a.rs"], "{text}");
    }
    let faults = faults_with(&[("values/mod.rs", "fn f() {}"), ("values/b.rs", "use super::f;")]);
    assert_eq!(faults, ["a circle: values/b.rs -> values/mod.rs -> values/b.rs"]);
}

#[test]
fn an_import_through_the_root_is_caught() {
    let faults = faults_with(&[("replay.rs", "use crate::A;")]);
    assert_eq!(faults, ["replay.rs imports `crate::A` through the crate's root"]);
}

#[test]
fn a_new_module_needs_a_place() {
    let faults = faults_with(&[(ROOT, "mod extra;"), ("extra.rs", "")]);
    assert_eq!(faults, ["`extra` has no place in the order of layers"]);
}
