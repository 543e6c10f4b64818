//! `amphi new`. That the project builds, runs and tests is checked by `.ci/steps/90-package.sh`.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{amphi, assert_has, exits};

/// The package, as Cargo reads it.
fn package(project: impl AsRef<Path>) -> Value {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(project);
    exits(0, &mut cargo).parse::<Value>().unwrap()["packages"][0].take()
}

#[test]
fn any_folder_name_gives_a_package_that_cargo_takes() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("Cargo.toml"), "[workspace]").unwrap();
    for (folder, name) in [
        ("deep/My Agent (v2)", "my-agent-v2"),
        ("2fa", "my-2fa"),
        ("amphi", "my-amphi"),
        ("build", "my-build"),
        ("助手", "my-agent"),
    ] {
        exits(0, &mut amphi(&dir, &["new", folder]));
        assert_eq!(package(dir.path().join(folder))["name"], name);
    }
}

#[test]
fn a_task_stays_inside_its_literal() {
    let dir = tempdir().unwrap();
    exits(0, &mut amphi(&dir, &["new", ".", "--task", "- \"a\";\r\n\\ */ {task} \u{202e}é"]));
    let main = fs::read_to_string(dir.path().join("src/main.rs")).unwrap();
    assert_has(main, r#"const TASK: &str = "- \"a\";\r\n\\ */ {task} \u{202e}é";"#);
    assert_has(exits(2, &mut amphi(&dir, &["new", "b", "--task", " "])), "the task is blank");
}

#[test]
fn no_file_is_overwritten() {
    for taken in ["Cargo.toml", "src/main.rs", ".gitignore"] {
        let dir = tempdir().unwrap();
        fs::create_dir(dir.path().join("src")).unwrap();
        fs::write(dir.path().join(taken), "mine").unwrap();
        let goes_on = taken == ".gitignore";
        exits(if goes_on { 0 } else { 1 }, &mut amphi(&dir, &["new", "."]));
        assert_eq!(fs::read_to_string(dir.path().join(taken)).unwrap(), "mine");
        for file in ["Cargo.toml", "src/main.rs", ".gitignore"] {
            assert_eq!(dir.path().join(file).exists(), goes_on || file == taken, "{file}");
        }
    }
}

#[test]
fn each_template_has_its_features_and_the_files_that_it_names() {
    let dir = tempdir().unwrap();
    for (template, features, files) in [
        ("agent", json!(["trace"]), &[][..]),
        ("workflow", json!(["trace"]), &[]),
        ("chat", json!(["serve", "sqlite", "trace"]), &["index.html", "model.rs", "stop.rs"]),
        ("worker", json!(["sqlite", "trace"]), &["model.rs", "stop.rs"]),
    ] {
        exits(0, &mut amphi(&dir, &["new", template, "--template", template]));
        let project = dir.path().join(template);
        assert_eq!(package(&project)["dependencies"][0]["features"], features);
        assert_eq!(fs::read_dir(project.join("src")).unwrap().count(), files.len() + 1);
        assert!(files.iter().all(|file| project.join("src").join(file).exists()), "{template}");
    }

    fs::create_dir_all(dir.path().join("a/src")).unwrap();
    fs::write(dir.path().join("a/src/model.rs"), "mine").unwrap();
    assert_has(exits(1, &mut amphi(&dir, &["new", "a", "-t", "chat"])), "model.rs already exists");
    assert_eq!(fs::read_dir(dir.path().join("a/src")).unwrap().count(), 1);

    assert_has(exits(2, &mut amphi(&dir, &["new", "b", "-t", "bot"])), "workflow, chat, worker");
    let with_task = ["new", "b", "-t", "chat", "--task", "Hi"];
    assert_has(exits(2, &mut amphi(&dir, &with_task)), "only with --template agent");
    assert!(!dir.path().join("b").exists());
}

#[test]
fn amphi_comes_from_this_checkout_or_from_where_the_options_say() {
    let dir = tempdir().unwrap();
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().canonicalize().unwrap();
    let dependency = |name: &str, options: &[&str]| {
        exits(0, amphi(&dir, &["new", name]).args(options));
        package(dir.path().join(name))["dependencies"][0].take()
    };
    assert_eq!(dependency("a", &[])["path"], json!(checkout));
    assert_eq!(dependency("b", &["--path", checkout.to_str().unwrap()])["path"], json!(checkout));
    let git = dependency("c", &["--git", "file:///srv/amphi", "--rev", "v1"]);
    assert_eq!(git["source"], "git+file:///srv/amphi?rev=v1");
    let private = dependency("e", &["--git", "https://me:token@example.com/amphi"]);
    assert_eq!(private["source"], "git+https://example.com/amphi");

    assert_has(exits(1, &mut amphi(&dir, &["new", "d", "--path", "a"])), "no Cargo.toml of the");
    assert_has(exits(2, &mut amphi(&dir, &["new", "d", "--git", "git@host:a"])), "a whole URL");
    assert!(!dir.path().join("d").exists());
}

#[test]
fn an_installed_program_names_its_own_source_without_credentials() {
    // A link, because a file that was just written cannot always be run at once.
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = root.path().join(format!("bin/amphi{}", std::env::consts::EXE_SUFFIX));
    fs::create_dir(root.path().join("bin")).unwrap();
    fs::hard_link(env!("CARGO_BIN_EXE_amphi"), &program).unwrap();
    let version = env!("CARGO_PKG_VERSION");
    for (source, keys) in [
        (
            "git+https://me:token@example.com/amphi?branch=next#0a1b",
            r#"git = "https://example.com/amphi", rev = "0a1b""#.to_owned(),
        ),
        ("git+ssh://git@example.com/a#0a1b", r#"git = "ssh://git@example.com/a", rev"#.to_owned()),
        ("registry+https://example.com/index", format!("amphi = {{ version = \"{version}\"")),
    ] {
        let notes = json!({"installs": {format!("amphi-cli {version} ({source})"): {}}});
        fs::write(root.path().join(".crates2.json"), notes.to_string()).unwrap();
        let dir = tempdir().unwrap();
        exits(0, Command::new(&program).arg("new").arg(dir.path()));
        assert_has(fs::read_to_string(dir.path().join("Cargo.toml")).unwrap(), &keys);
    }
}
