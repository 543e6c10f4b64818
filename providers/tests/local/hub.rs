//! Downloads, from a server on this machine and in a process whose variables are set here.

use std::fs;
use std::path::Path;
use std::process::Command;

use amphi_core::embedding::TextKind;
use tempfile::TempDir;

use crate::server::{Answer, End, KEY, Server};
use crate::{FILES, from, one, tiny};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// The answer to the `HEAD` that asks for a branch's commit.
fn head() -> Answer {
    Answer::new(307, "text/plain", "").header("location", "/cached").header("x-repo-commit", COMMIT)
}

/// The answers of a hub that has this model, in the order that they are asked for.
fn files(kind: &str) -> Vec<Answer> {
    let answer = |file| match fs::read(tiny(kind).join(file)) {
        Ok(bytes) => Answer::new(200, "application/octet-stream", bytes),
        Err(_) => Answer::new(404, "text/plain", "Entry not found"),
    };
    [head()].into_iter().chain(FILES.map(answer)).collect()
}

/// What `embeds_in_this_environment` prints.
async fn embed(home: &Path, hub: &Server, more: &[(&str, &str)]) -> String {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--ignored", "--exact", "--nocapture", "hub::embeds_in_this_environment"]);
    child.env_clear().env("HF_HOME", home).env("HF_ENDPOINT", &hub.url);
    child.env("AMPHI_EMBEDDER", "local:maker/tiny").envs(more.iter().copied());
    // Should HF_ENDPOINT be ignored, the request stops at this proxy.
    child.env("HTTPS_PROXY", &hub.url);
    let output = tokio::task::spawn_blocking(move || child.output()).await.unwrap().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "run by the other tests of this file, which set its environment"]
async fn embeds_in_this_environment() {
    let model = amphi_providers::embedder_from_env().unwrap();
    println!("{:?}", model.embed(&["cat"], TextKind::Document).await.map(|made| made.vectors));
}

async fn expected(kind: &str) -> String {
    format!("{:?}", one(&from(tiny(kind)).build().unwrap(), "cat").await)
}

#[tokio::test]
async fn a_model_is_fetched_once_and_only_the_hub_gets_the_token() {
    let mut script = files("mpnet");
    let storage = Server::new(script.pop()).await;
    script.push(Answer::new(302, "text/plain", "").header("location", &storage.url));
    let (hub, home) = (Server::new(script).await, TempDir::new().unwrap());
    for more in [&[("HF_TOKEN", KEY)][..], &[], &[("HF_HUB_OFFLINE", "1")]] {
        let said = embed(home.path(), &hub, more).await;
        assert!(said.contains(&expected("mpnet").await), "{said}");
    }
    let asked = hub.received();
    assert_eq!(asked.len(), 1 + FILES.len());
    assert!(asked[0].head.starts_with("HEAD /maker/tiny/resolve/main/config.json "));
    assert!(asked[8].head.starts_with(&format!("GET /maker/tiny/resolve/{COMMIT}/model.")));
    assert!(asked[8].head.contains(KEY) && !storage.received()[0].head.contains(KEY));
    let root = home.path().join("hub/models--maker--tiny");
    assert_eq!(fs::read_to_string(root.join("refs/main")).unwrap(), COMMIT);
    assert!(root.join("snapshots").join(COMMIT).join("model.safetensors").exists());
}

#[tokio::test]
async fn a_download_that_breaks_off_is_made_again() {
    let mut script = files("bert");
    script.insert(8, script[8].with_body("half").then(End::Reset));
    let (hub, home) = (Server::new(script).await, TempDir::new().unwrap());
    let said = embed(home.path(), &hub, &[]).await;
    assert!(said.contains(&expected("bert").await), "{said}");
    let snapshot = home.path().join("hub/models--maker--tiny/snapshots").join(COMMIT);
    assert_eq!(fs::read_dir(snapshot).unwrap().count(), FILES.len());
}

#[tokio::test]
async fn a_model_that_cannot_be_had_says_why() {
    let plain = |status, text: &str| Answer::new(status, "text/plain", text);
    for (script, more, requests, why) in [
        (vec![], &[][..], 1, "there is no such model"),
        (vec![head(), plain(401, KEY)], &[("HF_TOKEN", KEY)], 2, "or it needs HF_TOKEN"),
        (vec![plain(200, "")], &[], 1, "names no commit"),
        (vec![head(), plain(200, r#"{"model_type": "llama"}"#)], &[], 7, "it is a `llama`"),
        (vec![], &[("HF_HUB_OFFLINE", "true")], 0, "HF_HUB_OFFLINE is set"),
    ] {
        let hub = Server::new(script.into_iter().chain([plain(404, "")])).await;
        let home = TempDir::new().unwrap();
        let said = embed(home.path(), &hub, more).await;
        assert!(said.contains(why) && !said.contains(KEY), "{said}");
        assert_eq!(hub.received().len(), requests, "{why}");
    }
}
