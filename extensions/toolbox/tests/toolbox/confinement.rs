use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use amphi_core::{ErrorKind, Result};
use serde_json::json;

use crate::{Project, fails_with};

#[track_caller]
fn is_refused(result: Result<String>, path: &str) {
    assert_eq!(result.map_err(|error| error.kind()), Err(ErrorKind::Refused), "{path}");
}

#[tokio::test]
async fn no_path_leads_outside() {
    let project = Project::new();
    // Its name begins with the root's.
    project.put("../project-decoy/secret.txt", "decoy");
    project.put("sub/inside.txt", "inside");
    let outside = project.path("../project-decoy").canonicalize().unwrap();
    symlink(&outside, project.path("absolute")).unwrap();
    symlink("../../project-decoy", project.path("sub/relative")).unwrap();
    symlink(outside.join("secret.txt"), project.path("file")).unwrap();
    symlink(outside.join("new.txt"), project.path("dangling")).unwrap();
    symlink("dangling", project.path("chain")).unwrap();

    let absolute = outside.join("secret.txt");
    for path in [
        "../project-decoy/secret.txt",
        "../project-decoy/new/new.txt",
        "sub/../../project-decoy/secret.txt",
        "missing/../../project-decoy/secret.txt",
        "missing/../absolute/secret.txt",
        absolute.to_str().unwrap(),
        "absolute",
        "absolute/new.txt",
        "absolute/../escaped.txt",
        "sub/relative/secret.txt",
        "file",
        "dangling",
        "chain",
    ] {
        is_refused(project.read(path).await, path);
        is_refused(project.write(path, "changed").await, path);
        is_refused(project.edit(path, "decoy", "changed").await, path);
        is_refused(project.call("grep", json!({"pattern": ".", "path": path})).await, path);
        is_refused(project.call("glob", json!({"pattern": "*", "path": path})).await, path);
        is_refused(project.call("bash", json!({"command": "true", "cwd": path})).await, path);
    }
    fails_with(project.call("glob", json!({"pattern": "../*/*"})).await, "cannot leave");
    assert_eq!(project.call("glob", json!({"pattern": "**"})).await.unwrap(), "sub/inside.txt");
    assert_eq!(project.call("grep", json!({"pattern": "."})).await.unwrap(), "sub/inside.txt");
    assert_eq!(fs::read_to_string(absolute).unwrap(), "decoy");
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
    assert_eq!(fs::read_dir(project.scratch.path()).unwrap().count(), 2);
}

#[tokio::test]
async fn a_link_that_stays_inside_is_followed_and_kept() {
    let project = Project::new();
    project.put("real.txt", "one");
    symlink(project.path("real.txt"), project.path("link")).unwrap();
    symlink("loop", project.path("loop")).unwrap();

    project.read(project.path("real.txt").to_str().unwrap()).await.unwrap();
    project.edit("link", "one", "two").await.unwrap();
    assert_eq!(project.get("real.txt"), "two");
    assert!(project.path("link").is_symlink());
    fails_with(project.read("loop").await, "symbolic links");
    fails_with(project.read(&"a/".repeat(5000)).await, "longer than");
}

#[tokio::test]
async fn git_and_the_agents_own_files_cannot_be_written() {
    let project = Project::with(|toolbox| toolbox.protect("Cargo.lock"));
    project.put(".git/config", "kept");
    project.put("contracts/refund.yaml", "kept");
    symlink(".git", project.path("alias")).unwrap();
    // One is relative to the working folder, and does not exist yet.
    let up: PathBuf = std::env::current_dir().unwrap().iter().skip(1).map(|_| "..").collect();
    let switch = up.join(project.path("state/STOP").strip_prefix("/").unwrap());
    let _own = amphi_core::hook::Protected::new([project.path("contracts"), switch]);

    for path in [".git/config", "alias/config", "contracts/refund.yaml"] {
        project.read(path).await.unwrap();
        is_refused(project.edit(path, "kept", "changed").await, path);
        assert_eq!(project.get(path), "kept");
    }
    let new = [
        ".GIT/hooks/x",
        "vendor/lib/.git",
        "Contracts/new.yaml",
        "state/STOP",
        "state",
        "Cargo.lock",
    ];
    for path in new {
        is_refused(project.write(path, "new").await, path);
    }
    assert!(!project.path("state").exists());
    for path in [".gitignore", ".github/ci.yml", "contracts.md", "state/notes"] {
        project.write(path, "new").await.unwrap();
    }
}

#[tokio::test]
async fn one_protected_path_can_be_opened() {
    let project = Project::with(|toolbox| toolbox.allow_writes(".git/info").allow_writes("."));
    project.write(".git/info/exclude", "target").await.unwrap();
    is_refused(project.write(".git/config", "new").await, ".git/config");
}
