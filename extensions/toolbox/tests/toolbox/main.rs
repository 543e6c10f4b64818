//! The tools, called through an agent, on scratch folders.
#![cfg(unix)]

mod confinement;
mod files;
#[cfg(target_os = "linux")]
mod sandbox;
mod search;
mod secrets;
mod shell;

use std::fs;
use std::path::PathBuf;

use amphi_core::testing::ScriptedModel;
use amphi_core::{Agent, Result, ToolCall};
use amphi_toolbox::{FilesRead, Toolbox};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A `project` folder in a scratch folder, and an agent with every tool for it.
struct Project {
    scratch: TempDir,
    agent: Agent,
    read: FilesRead,
}

impl Project {
    fn new() -> Self {
        Self::with(|toolbox| toolbox)
    }

    fn with(set_up: impl FnOnce(Toolbox) -> Toolbox) -> Self {
        let scratch = TempDir::new().unwrap();
        fs::create_dir(scratch.path().join("project")).unwrap();
        let toolbox = set_up(Toolbox::new(scratch.path().join("project")).unwrap());
        let tools = toolbox.files().with(toolbox.bash().approval(false));
        let agent = Agent::new(ScriptedModel::default()).tools(tools);
        Self { scratch, agent, read: FilesRead::default() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().canonicalize().unwrap().join("project").join(name)
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn get(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    async fn call(&self, tool: &str, arguments: Value) -> Result<String> {
        let run = self.agent.call(ToolCall::new(tool, arguments)).data(self.read.clone());
        Ok(run.await?.output.to_string())
    }

    async fn read(&self, path: &str) -> Result<String> {
        self.call("read_file", json!({"file_path": path})).await
    }

    async fn write(&self, path: &str, content: &str) -> Result<String> {
        self.call("write_file", json!({"file_path": path, "content": content})).await
    }

    async fn edit(&self, path: &str, old: &str, new: &str) -> Result<String> {
        let arguments = json!({"file_path": path, "old_string": old, "new_string": new});
        self.call("edit_file", arguments).await
    }
}

#[cfg(target_os = "linux")]
async fn until(mut holds: impl FnMut() -> bool) {
    use std::time::Duration;
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait).await.expect("it never happened");
}

#[track_caller]
fn fails_with(result: Result<String>, words: &str) {
    let error = result.unwrap_err();
    assert!(error.message().contains(words), "{error:?} does not say {words:?}");
}

#[test]
fn tools_come_only_on_request_and_are_marked_built_in() {
    let toolbox = Toolbox::new(".").unwrap();
    assert_eq!(toolbox.read_only().names(), ["read_file", "glob", "grep"]);
    let each =
        [Toolbox::read_file, Toolbox::write_file, Toolbox::edit_file, Toolbox::glob, Toolbox::grep];
    let each = each.map(|make| make(&toolbox));
    assert_eq!(toolbox.files().names(), each.each_ref().map(|tool| tool.name()));
    assert!(each.iter().chain([&toolbox.bash()]).all(|tool| tool.policy().built_in));
    assert!(Toolbox::new("no/such/folder").unwrap_err().message().contains("no/such/folder"));
}
