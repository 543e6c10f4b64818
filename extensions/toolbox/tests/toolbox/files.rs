use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{Agent, Decision, RunId, ToolCall};
use amphi_store::MemoryJournal;
use amphi_toolbox::{FilesRead, Toolbox};
use serde_json::json;

use crate::{Project, fails_with};

#[tokio::test]
async fn reading_numbers_lines_and_announces_every_cut() {
    let project = Project::new();
    project.put("three", "\u{feff}a\r\nb\r\nc");
    project.put("empty", "");
    project.put("wide", "é".repeat(2010));
    project.put("long", "x\n".repeat(2500));
    project.put("heavy", format!("{}\n", "x".repeat(1500)).repeat(1000));
    let page = |offset: u64, limit: u64| {
        project.call("read_file", json!({"file_path": "three", "offset": offset, "limit": limit}))
    };

    assert_eq!(page(0, 0).await.unwrap(), "     1\ta\n     2\tb\n     3\tc");
    assert_eq!(page(2, 1).await.unwrap(), "     2\tb\n[lines 2 to 2 of 3; go on with offset 3]");
    assert_eq!(page(u64::MAX, u64::MAX).await.unwrap(), "[the file ends at line 3]");
    assert_eq!(project.read("empty").await.unwrap(), "[the file is empty]");
    assert!(project.read("wide").await.unwrap().ends_with("é [20 more bytes in this line]"));
    assert!(project.read("long").await.unwrap().ends_with("of 2500; go on with offset 2001]"));
    assert!(project.read("heavy").await.unwrap().ends_with("of 1000; go on with offset 134]"));
}

#[tokio::test]
async fn what_is_not_text_is_named_and_left_alone() {
    let project = Project::new();
    project.put("binary", b"a\0b");
    project.put("latin", b"caf\xe9");
    project.put("huge", vec![b'x'; (5 << 20) + 1]);
    project.call("bash", json!({"command": "mkfifo pipe"})).await.unwrap();

    let causes = [("binary", "binary"), ("huge", "5 MiB"), ("pipe", "pipe or"), (".", "a folder")];
    for (path, cause) in causes {
        fails_with(project.read(path).await, cause);
        fails_with(project.write(path, "new").await, cause);
    }
    fails_with(project.read("missing").await, "No such file");
    fails_with(project.edit("missing", "a", "b").await, "no such file");
    fails_with(project.write("folder/", "new").await, "names a folder");
    assert!(project.read("latin").await.unwrap().contains("not UTF-8"));
    fails_with(project.edit("latin", "caf", "th").await, "not UTF-8");
    assert_eq!(fs::read(project.path("latin")).unwrap(), b"caf\xe9");
}

#[tokio::test]
async fn an_edit_keeps_line_endings_the_bom_and_permissions() {
    let project = Project::new();
    project.put("run.sh", "\u{feff}one\r\ntwo\r\nthree\nfour");
    fs::set_permissions(project.path("run.sh"), Permissions::from_mode(0o750)).unwrap();
    let before = fs::File::open(project.path("run.sh")).unwrap();

    project.read("run.sh").await.unwrap();
    project.edit("run.sh", "one\ntwo", "1\n1.5\n2").await.unwrap();
    project.edit("run.sh", "four", "4\n5").await.unwrap();
    assert_eq!(project.get("run.sh"), "\u{feff}1\r\n1.5\r\n2\r\nthree\n4\n5");
    assert_eq!(fs::metadata(project.path("run.sh")).unwrap().permissions().mode() & 0o777, 0o750);
    // A reader that had it open still sees the whole old file, and nothing is left beside it.
    assert_eq!(std::io::read_to_string(before).unwrap(), "\u{feff}one\r\ntwo\r\nthree\nfour");
    assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 1);

    fs::set_permissions(project.path("run.sh"), Permissions::from_mode(0o444)).unwrap();
    fails_with(project.edit("run.sh", "three", "3").await, "read-only");
}

#[tokio::test]
async fn an_edit_must_say_exactly_what_it_replaces() {
    let project = Project::new();
    assert_eq!(project.write("a/b/new", "aaa b b").await.unwrap(), "Wrote 7 bytes to a/b/new.");
    for (old, new, cause) in [
        ("", "x", "empty"),
        ("b", "b", "the same"),
        ("c", "x", "not in the file"),
        ("b", "x", "2 times"),
        ("aa", "x", "2 times"),
        ("aaa", "\0", "NUL"),
    ] {
        fails_with(project.edit("a/b/new", old, new).await, cause);
    }
    let all = |new: String| {
        let arguments = json!({"file_path": "a/b/new", "old_string": "b", "new_string": new, "replace_all": true});
        project.call("edit_file", arguments)
    };
    fails_with(all("x".repeat(3 << 20)).await, "5 MiB");
    assert_eq!(all("c".into()).await.unwrap(), "Replaced 2 occurrences in a/b/new.");
    assert_eq!(project.get("a/b/new"), "aaa c c");
}

#[tokio::test]
async fn only_a_file_as_it_was_read_can_be_changed() {
    let project = Project::new();
    project.put("file", "one");
    fails_with(project.edit("file", "one", "two").await, "not been read");
    fails_with(project.write("file", "two").await, "not been read");

    project.read("file").await.unwrap();
    // The same size and time, as after a quick change.
    let modified = fs::metadata(project.path("file")).unwrap().modified().unwrap();
    project.put("file", "uno");
    fs::File::open(project.path("file")).unwrap().set_modified(modified).unwrap();
    fails_with(project.write("file", "two").await, "has changed");
    assert_eq!(project.get("file"), "uno");
}

#[tokio::test]
async fn a_file_is_replaced_only_once_all_of_it_was_read() {
    let project = Project::new();
    project.put("file", "a\nb\nc\n");
    let line = |offset: u64| {
        project.call("read_file", json!({"file_path": "file", "offset": offset, "limit": 1}))
    };
    line(1).await.unwrap();
    line(3).await.unwrap();
    fails_with(project.write("file", "a\n").await, "from line 2 on");
    // An edit keeps what was not seen, and does not count as seeing it.
    project.edit("file", "c", "C").await.unwrap();
    fails_with(project.write("file", "a\n").await, "in full");
    assert_eq!(project.get("file"), "a\nb\nC\n");

    for offset in 1..=3 {
        line(offset).await.unwrap();
    }
    project.edit("file", "a", "A\nA").await.unwrap();
    project.write("file", "new").await.unwrap();

    project.put("wide", format!("short\n{}", "x".repeat(3000)));
    project.read("wide").await.unwrap();
    fails_with(project.write("wide", "short").await, "from line 2 on");
}

#[tokio::test]
async fn a_read_counts_for_its_own_run_alone() {
    let project = Project::new();
    project.put("file", "1");
    let edit = |old, new| json!({"file_path": "file", "old_string": old, "new_string": new});
    let model = ScriptedModel::new([
        Reply::call("read_file", json!({"file_path": "file"}))
            .and_call("edit_file", edit("1", "2"))
            .and_call("edit_file", edit("2", "3")),
        Reply::text("Done."),
        Reply::call("edit_file", edit("3", "4")),
        Reply::text("Refused."),
    ]);
    let agent = Agent::new(model).tools(project.agent.tool_set().clone());
    agent.run("First.").await.unwrap();
    agent.run("Second.").await.unwrap();
    assert_eq!(project.get("file"), "3");
}

#[tokio::test(flavor = "multi_thread")]
async fn of_concurrent_runs_that_read_the_same_text_one_wins() {
    let project = Project::new();
    project.put("file", "start");
    let mut writes = Vec::new();
    for number in 0..8 {
        let read = FilesRead::default();
        let call =
            |tool, arguments| project.agent.call(ToolCall::new(tool, arguments)).data(read.clone());
        call("read_file", json!({"file_path": "file"})).await.unwrap();
        writes.push(call(
            "write_file",
            json!({"file_path": "file", "content": format!("run {number}")}),
        ));
    }
    let writes: tokio::task::JoinSet<_> = writes.into_iter().map(IntoFuture::into_future).collect();
    assert_eq!(writes.join_all().await.iter().filter(|write| write.is_ok()).count(), 1);
}

#[tokio::test]
async fn a_write_does_not_reach_through_a_hard_link_and_says_so() {
    let project = Project::new();
    project.put("../outside", "old");
    fs::hard_link(project.path("../outside"), project.path("file")).unwrap();

    project.read("file").await.unwrap();
    let report = project.edit("file", "old", "new").await.unwrap();
    assert!(report.contains("other hard links"), "{report}");
    assert_eq!([project.get("file"), project.get("../outside")], ["new", "old"]);
    assert_eq!(project.write("file", "newer").await.unwrap(), "Wrote 5 bytes to file.");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_write_keeps_extended_attributes_and_gains_no_acl() {
    const ACL: &str = "system.posix_acl_access";
    // The kernel's form of `user::rw-,user:ID:rw-,group::---,mask::rw-,other::---`.
    let acl_for = |user: u32| {
        let entries = [(1, 6, !0), (2, 6, user), (4, 0, !0), (16, 6, !0), (32, 0, !0)];
        let words = entries.into_iter().flat_map(|(tag, rights, id)| [tag | rights << 16, id]);
        [2].into_iter().chain(words).flat_map(u32::to_le_bytes).collect::<Vec<_>>()
    };
    let project = Project::new();
    let (shared, plain) = (project.path("shared"), project.path("plain"));
    project.put("shared", "old");
    project.put("plain", "old");
    xattr::set(&shared, "user.origin", b"import").unwrap();
    xattr::set(&shared, ACL, &acl_for(1234)).unwrap();
    xattr::set(project.path(""), "system.posix_acl_default", &acl_for(5678)).unwrap();

    for name in ["shared", "plain"] {
        project.read(name).await.unwrap();
        project.edit(name, "old", "new").await.unwrap();
    }
    assert_eq!(xattr::get(&shared, "user.origin").unwrap().unwrap(), b"import");
    assert_eq!(xattr::get(&shared, ACL).unwrap(), Some(acl_for(1234)));
    assert_eq!(xattr::get(&plain, ACL).unwrap(), None);
}

#[tokio::test]
async fn an_approved_edit_applies_after_a_resume_unless_the_file_has_changed() {
    for (meanwhile, expected) in [("one", "two"), ("one more", "one more")] {
        let (project, journal, id) = (Project::new(), MemoryJournal::new(), RunId::random());
        project.put("file", "one");
        let attempt = async |model: ScriptedModel| {
            let toolbox = Toolbox::new(project.path("")).unwrap();
            let tools = toolbox.read_only().with(toolbox.edit_file().approval(true));
            Agent::new(model).tools(tools).journal(journal.clone()).run("Go.").with_id(id).await
        };
        let edit = json!({"file_path": "file", "old_string": "one", "new_string": "two"});
        let read = Reply::call("read_file", json!({"file_path": "file"}));
        let suspended = attempt(ScriptedModel::new([read, Reply::call("edit_file", edit)])).await;
        journal.resolve(&suspended.unwrap_err().waits()[0], Decision::approve()).unwrap();

        project.put("file", meanwhile);
        attempt(ScriptedModel::new(["Done."])).await.unwrap();
        assert_eq!(project.get("file"), expected);
    }
}

#[tokio::test]
async fn a_file_with_long_lines_is_replaced_once_they_are_read_as_the_errors_say() {
    let many = format!("{}\r\n", "y".repeat(3000)).repeat(100);
    for (text, reads) in [
        (format!("a\n{}\nb\n", "é".repeat(2001)), 1),
        (format!("\u{feff}{}", "é".repeat(250_000)), 3),
        (many, 2),
    ] {
        let project = Project::new();
        project.put("wide", &text);
        project.read("wide").await.unwrap();
        // What follows a gap does not count.
        let skipping = json!({"file_path": "wide", "column": u64::MAX, "limit": 1});
        project.call("read_file", skipping).await.unwrap();

        let mut shown = Vec::new();
        while let Err(error) = project.write("wide", "new").await {
            let advice = error.message().split_once("with offset ").unwrap().1;
            let mut numbers = advice.split([' ', ',']).filter_map(|word| word.parse::<u64>().ok());
            let next =
                json!({"file_path": "wide", "offset": numbers.next(), "column": numbers.next()});
            shown.push(project.call("read_file", next).await.unwrap());
            assert!(shown.len() <= reads, "{error}");
        }
        assert_eq!((shown.len(), &*project.get("wide")), (reads, "new"));
        let count = |text: &str| text.matches(['é', 'y']).count();
        let notices = shown.concat().matches("more bytes").count();
        assert_eq!(2000 + count(&shown.concat()) - notices, count(&text));
    }
}
