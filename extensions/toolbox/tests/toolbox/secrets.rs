use std::os::unix::fs::symlink;

use amphi_core::ErrorKind;
use serde_json::json;

use crate::Project;

async fn is_closed(project: &Project, path: &str) {
    for result in [
        project.read(path).await,
        project.write(path, "new").await,
        project.edit(path, "hunter2", "new").await,
        project.edit(path, "a wrong guess", "new").await,
        project.call("grep", json!({"pattern": ".", "path": path})).await,
        project.call("glob", json!({"pattern": "*", "path": path})).await,
    ] {
        let error = result.expect_err(path);
        assert_eq!(error.kind(), ErrorKind::Refused, "{path}");
        assert!(error.message().contains("usually holds secrets"), "{error}");
    }
}

#[tokio::test]
async fn files_that_usually_hold_secrets_are_refused_in_any_letter_case() {
    let project = Project::new();
    let trace = format!("runs/{}/trace.2.json", amphi_core::RunId::from("ticket-7"));
    for path in [
        ".env",
        "app/.ENV",
        ".env.production",
        ".env.example.bak",
        ".env~",
        "prod.env",
        "keys/id_rsa",
        "ID_ED25519",
        "tls/Server.PEM",
        "a.key",
        "a.p12",
        ".netrc",
        ".npmrc",
        ".pypirc",
        ".git-credentials",
        "home/.aws/credentials",
        ".cargo/credentials.toml",
        ".SSH/deep/config",
        &trace,
    ] {
        project.put(path, "hunter2");
        is_closed(&project, path).await;
        assert_eq!(project.get(path), "hunter2");
    }
    for path in ["./app/../.env", ".env/", ".env/.", "new/.env"] {
        is_closed(&project, path).await;
    }
    assert!(!project.path("new").exists());
}

#[tokio::test]
async fn templates_and_names_that_only_look_alike_are_open() {
    let project = Project::new();
    for path in [
        ".env.example",
        ".env.Sample",
        ".env.local.template",
        ".env/lib/site.py",
        "id_rsa.pub",
        "venv/certifi/cacert.pem",
        "src/env.rs",
        "src/key.rs",
        ".cargo/config.toml",
        "runs/first/trace.json",
    ] {
        project.write(path, "open").await.unwrap();
        assert_eq!(project.read(path).await.unwrap(), "     1\topen");
    }
}

#[tokio::test]
async fn a_symbolic_link_to_or_from_a_secret_name_is_refused() {
    let project = Project::new();
    for path in [".env", "plain", "cloud/credentials"] {
        project.put(path, "hunter2");
    }
    for (link, target) in
        [("notes", ".env"), (".netrc", "plain"), ("chain", ".netrc"), (".aws", "cloud")]
    {
        symlink(target, project.path(link)).unwrap();
    }
    for path in ["notes", ".netrc", "chain", ".aws/credentials"] {
        is_closed(&project, path).await;
    }
    let found = project.call("grep", json!({"pattern": ".", "path": ".aws"})).await.unwrap();
    assert_eq!(found, "[nothing matches]\n[1 left out, as such files usually hold secrets]");
}

#[tokio::test]
async fn a_search_says_how_many_it_passed_over_whatever_they_hold() {
    let project = Project::new();
    for path in [".env", ".env.example", "server.pem"] {
        project.put(path, "hunter2");
    }
    let notice = "[2 left out, as such files usually hold secrets]";
    let grep = |pattern| project.call("grep", json!({"pattern": pattern, "glob": "{.*,*}"}));
    assert_eq!(grep("hunter2").await.unwrap(), format!(".env.example\n{notice}"));
    assert_eq!(grep("hunter3").await.unwrap(), format!("[nothing matches]\n{notice}"));
    let listed = project.call("glob", json!({"pattern": "{.*,*}"})).await;
    assert_eq!(listed.unwrap(), format!(".env.example\n{notice}"));
}

#[tokio::test]
async fn the_application_can_open_a_file_or_a_folder() {
    let project = Project::with(|toolbox| toolbox.allow_secrets(".env.test").allow_secrets("tls"));
    for path in [".env", ".env.test", "tls/test.pem"] {
        project.put(path, "hunter2");
    }
    symlink("../.env", project.path("tls/link")).unwrap();

    for path in [".env.test", "tls/test.pem"] {
        project.read(path).await.unwrap();
        project.edit(path, "hunter2", "new").await.unwrap();
    }
    assert_eq!(project.call("grep", json!({"pattern": "new"})).await.unwrap(), "tls/test.pem");
    is_closed(&project, ".env").await;
    is_closed(&project, "tls/link").await;
}
