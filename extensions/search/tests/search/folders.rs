//! Keeping an index up to date with a folder.

use std::fs;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use amphi_search::{Folder, SkipReason};
use tempfile::{TempDir, tempdir};

use crate::common::*;

fn write(folder: &TempDir, path: &str, content: impl AsRef<[u8]>) {
    let path = folder.path().join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

async fn titles(index: &Index) -> Vec<String> {
    index.documents().await.unwrap().into_iter().map(|it| it.title.unwrap()).collect()
}

#[tokio::test]
async fn adding_again_embeds_what_changed_and_removes_what_is_gone() {
    let (folder, (index, embedder)) = (tempdir().unwrap(), Watched::index());
    write(&folder, "a.md", "# Pets\nA cat.\n# Food\nSoup.");
    write(&folder, "in/b.txt", "A bus.");
    write(&folder, "c.txt", "A car.");
    let (sender, heard) = std::sync::mpsc::channel();
    index.add_folder(&folder).on_progress(move |now| sender.send(now).unwrap()).await.unwrap();
    let heard: Vec<_> = heard.iter().map(|now| (now.done, now.total, now.embedded)).collect();
    assert_eq!((heard, embedder.texts().len()), (vec![(0, 3, 0), (0, 3, 4), (3, 3, 4)], 4));

    assert_eq!(index.add_folder(folder.path().join("in/../.")).await.unwrap().unchanged, 3);
    write(&folder, "a.md", "# Pets\nA dog.\n\n\n# Food\nSoup.");
    fs::rename(folder.path().join("in"), folder.path().join("out")).unwrap();
    fs::remove_file(folder.path().join("c.txt")).unwrap();
    let added = index.add_folder(&folder).await.unwrap();
    assert_eq!((added.new, added.changed, added.unchanged, added.removed), (1, 1, 0, 2));
    assert_eq!(embedder.texts(), ["Pets\nA dog."]);
    assert_eq!(titles(&index).await, ["a.md", "out/b.txt"]);
}

#[tokio::test]
async fn folders_of_one_last_name_are_two_and_a_named_one_can_move() {
    let (top, index) = (tempdir().unwrap(), Index::in_memory());
    for place in ["one", "two"] {
        write(&top, &format!("{place}/docs/{place} #1.md"), place);
        index.add_folder(top.path().join(place).join("docs")).await.unwrap();
        let named = Folder::new(top.path().join(place).join("docs"))
            .named("docs")
            .url("https://example.com/");
        index.tenant("t").add_folder(named.with("kind", "manual")).await.unwrap();
    }
    assert_eq!(titles(&index).await, ["one #1.md", "two #1.md"]);
    let [only] = &index.tenant("t").documents().await.unwrap()[..] else { panic!() };
    assert_eq!(
        (&*only.id, only.url.as_deref()),
        ("docs/two #1.md", Some("https://example.com/two%20%231.md"))
    );
    assert_eq!(json!(only.fields), json!({"kind": "manual", "path": "two #1.md"}));
}

#[tokio::test]
async fn files_as_people_save_them_are_the_same_files() {
    let (folder, index) = (tempdir().unwrap(), Index::in_memory());
    write(&folder, "A.MD", "# Café\nOpen.\n");
    index.add_folder(&folder).await.unwrap();
    assert_eq!(index.search("open").await.unwrap()[0].heading, "Café");
    let saved = "\u{feff}# Café\r\nOpen.\r\n";
    let wide = |bytes: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(bytes).collect();
    for bytes in [Vec::from(saved), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
        write(&folder, "A.MD", bytes);
        assert_eq!(index.add_folder(&folder).await.unwrap().unchanged, 1);
    }
}

#[tokio::test]
async fn hidden_ignored_and_secret_files_stay_out() {
    let (top, index) = (tempdir().unwrap(), Index::in_memory());
    let key = |body: &str| format!("Use this:\n-----BEGIN RSA PRIVATE KEY-----\n{body}\n");
    // Outside a repository, this is another's.
    write(&top, ".gitignore", "*");
    write(&top, "docs/.gitignore", "\u{feff}build/\r\n");
    for path in [
        ".draft.md",
        "build/out.md",
        "Passwords.txt",
        "id_rsa.txt",
        "prod.env",
        "secrets.md",
        "photo.png",
    ] {
        write(&top, &format!("docs/{path}"), "Words.");
    }
    write(&top, "docs/notes.md", key(&"A".repeat(64)));
    write(&top, "docs/how.md", key("..."));
    let folder = || Folder::new(top.path().join("docs"));
    let added = index.add_folder(folder()).await.unwrap();
    assert_eq!(titles(&index).await, ["how.md", "secrets.md"]);
    assert!(
        added.skipped.len() == 3 && added.skipped.iter().all(|it| it.reason == SkipReason::Secret)
    );

    index.add_folder(folder().hidden().ignored().extensions([".MD", "env"])).await.unwrap();
    assert_eq!(titles(&index).await, [".draft.md", "build/out.md", "how.md", "secrets.md"]);
    write(&top, "docs/how.md", key(&"A".repeat(64)));
    index.add_folder(folder()).await.unwrap();
    assert_eq!(titles(&index).await, ["secrets.md"]);

    write(&top, ".git/HEAD", "");
    write(&top, ".gitignore", "secrets.md");
    assert_eq!(index.add_folder(folder()).await.unwrap().removed, 1);
}

#[cfg(unix)]
#[tokio::test]
async fn links_are_not_followed() {
    let (top, index) = (tempdir().unwrap(), Index::in_memory());
    write(&top, "private/plan.md", "Words.");
    write(&top, "docs/a.md", "Words.");
    for (target, link) in
        [("../private", "docs/more"), ("../private/plan.md", "docs/plan.md"), ("docs", "current")]
    {
        std::os::unix::fs::symlink(target, top.path().join(link)).unwrap();
    }
    let added = index.add_folder(top.path().join("current")).await.unwrap();
    assert_eq!((titles(&index).await, added.skipped.len()), (vec!["a.md".into()], 2));
}

#[tokio::test]
async fn what_cannot_be_read_removes_nothing() {
    let (top, index) = (tempdir().unwrap(), Index::in_memory());
    let (docs, away) = (top.path().join("docs"), top.path().join("away"));
    write(&top, "docs/a.md", "Words.");
    write(&top, "docs/in/b.md", "Words.");
    let add = || index.add_folder(Folder::new(&docs).named("docs"));
    add().await.unwrap();

    write(&top, "docs/a.md", b"Caf\xe9");
    let skipped = add().await.unwrap().skipped;
    assert!(
        skipped[0].path == Path::new("a.md")
            && matches!(skipped[0].reason, SkipReason::Unreadable(_))
    );
    #[cfg(unix)]
    for closed in [docs.join("in"), docs.clone()] {
        let allow =
            |mode| fs::set_permissions(&closed, std::os::unix::fs::PermissionsExt::from_mode(mode));
        allow(0).unwrap();
        let added = add().await;
        allow(0o700).unwrap();
        assert_eq!(added.map_or(0, |added| added.removed), 0);
    }

    // It vanishes once it has been listed, and is then missing, and then a file.
    let (from, to) = (docs.clone(), away.clone());
    assert_eq!(
        add().on_progress(move |_| drop(fs::rename(&from, &to))).await.unwrap().skipped.len(),
        2
    );
    assert!(add().await.unwrap_err().message().contains("reading the folder"));
    write(&top, "docs", "Words.");
    add().await.unwrap_err();
    assert_eq!(index.search("words").await.unwrap().len(), 2);
}

#[tokio::test]
async fn an_add_that_fails_or_is_dropped_loses_nothing_and_keeps_its_work() {
    let (folder, (index, embedder)) = (tempdir().unwrap(), Watched::index());
    let fill =
        |word| (0..600).for_each(|n| write(&folder, &format!("{n}.txt"), format!("{word} {n}")));
    let count = async |word| index.search(word).limit(1000).await.unwrap().len();
    fill("old");
    write(&folder, "gone.txt", "old");
    index.add_folder(&folder).await.unwrap();
    fill("new");
    fs::remove_file(folder.path().join("gone.txt")).unwrap();

    embedder.fails_at.store(3, SeqCst);
    assert_eq!(index.add_folder(&folder).await.unwrap_err().kind(), ErrorKind::RateLimit);
    assert_eq!((count("old").await, count("new").await), (601, 0));
    embedder.hangs_at.store(6, SeqCst);
    tokio::select! {
        _ = index.add_folder(&folder).into_future() => panic!("it should hang"),
        () = embedder.is_hanging.notified() => {}
    }
    assert_eq!((count("old").await, count("new").await), (101, 500));
    let added = index.add_folder(&folder).await.unwrap();
    assert_eq!((added.embedded, added.removed, count("new").await), (100, 1, 600));
}
