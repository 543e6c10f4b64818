//! Traces on disk.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::tempdir;

use crate::common::*;

pub const FIXTURE: &str = include_str!("../fixtures/trace-v1.json");

fn file_of(workdir: &Path, id: RunId) -> PathBuf {
    workdir.join(format!("runs/{id}/trace.json"))
}

pub fn read(content: impl AsRef<[u8]>) -> Result<Trace> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    Trace::read(&file)
}

#[tokio::test]
async fn the_file_is_whole_json_after_every_event_and_says_what_memory_says() {
    let (dir, agent) = (tempdir().unwrap(), shop());
    let (disk, memory) = (Recorder::in_dir(&dir).unwrap(), Recorder::in_memory());
    disk.watch(&agent);
    memory.watch(&agent);
    let mut events = agent.run("tea").stream();
    let id = events.id();
    while let Some(event) = events.next().await {
        let stored: Value =
            serde_json::from_slice(&fs::read(file_of(dir.path(), id)).unwrap()).unwrap();
        assert_eq!(stored["amphi_trace"], 1);
        let trace = disk.trace(id).unwrap();
        assert_eq!(json!(trace), json!(memory.trace(id).unwrap()));
        assert_eq!(trace.status() == Status::Done, event.is_terminal());
    }
    assert!(disk.take_error().is_none());
}

#[test]
fn a_process_that_dies_leaves_the_step_that_it_died_in() {
    /// End the process, with no unwinding.
    #[tool]
    async fn die(why: String) {
        std::process::exit(why.len() as i32)
    }
    if let Some(workdir) = std::env::var_os("DIE_IN") {
        let model = ScriptedModel::new([Reply::call("die", json!({"why": "fuse"}))]);
        let agent = Agent::new(model).name("a").tools(tools![die]);
        Recorder::in_dir(workdir).unwrap().watch(&agent);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(agent.run("go").into_future()).unwrap();
    }
    let dir = tempdir().unwrap();
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let ended = child.arg("a_process_that_dies").env("DIE_IN", dir.path()).output().unwrap();
    assert_eq!(ended.status.code(), Some(4));
    let trace = Trace::read(&dir).unwrap();
    assert_eq!(
        outline(&trace),
        ["Agent a: Unfinished", "  Model scripted: Done", "  Tool die: Unfinished"]
    );
    assert_has(&trace, r#"{"why":"fuse"}"#);
    assert_has(&trace, "its process died");
}

#[tokio::test]
async fn version_1_reads_as_a_new_trace_of_the_same_run_does() {
    assert_eq!(outline(&read(FIXTURE).unwrap()), outline(&traced(shop().run("thé")).await));
}

#[test]
fn a_file_cut_at_any_byte_gives_the_steps_before_the_cut() {
    let records = FIXTURE.find("\"records\"").unwrap();
    for length in records..=FIXTURE.len() {
        let kept = &FIXTURE.as_bytes()[..length];
        let text = String::from_utf8_lossy(kept);
        let is_whole = |line: &&str| serde_json::from_str::<Value>(&line[1..]).is_ok();
        let begun = text.lines().filter(|line| line.contains(r#""type":"begin""#)).filter(is_whole);
        let trace = read(kept).unwrap_or_else(|error| panic!("at {length}: {error}"));
        assert_eq!(trace.steps().count(), begun.count(), "at {length}");
        assert_has(&trace, "run ");
    }
    assert_has(read("").unwrap_err(), "ends before its first record");
}

#[test]
fn a_file_that_an_editor_saved_reads_the_same() {
    let sorted = serde_json::to_string_pretty(&FIXTURE.parse::<Value>().unwrap()).unwrap();
    let saved = format!("\u{feff}{}\r\n\r\n", sorted.replace('\n', "\r\n"));
    assert_eq!(json!(read(saved).unwrap()), json!(read(FIXTURE).unwrap()));
}

#[test]
fn records_that_are_missing_or_out_of_order_never_panic() {
    let mut file: Value = FIXTURE.parse().unwrap();
    let records = file["records"].as_array().unwrap().clone();
    let mut seed = 7_u64;
    let mut pick = || {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
        let mut record = records[(seed >> 33) as usize % records.len()].clone();
        record["time_ms"] = json!([0, 5, u64::MAX][(seed >> 20) as usize % 3]);
        record
    };
    for _ in 0..200 {
        let picked: Vec<_> = (0..30).map(|_| pick()).collect();
        let begun = picked.iter().filter(|record| record["type"] == "begin").count();
        file["records"] = picked.into();
        let trace = read(file.to_string()).unwrap();
        assert_eq!(trace.steps().count(), begun);
        assert_has(trace, "tool call");
    }
}

#[test]
fn other_files_are_refused_with_the_reason() {
    let deep = format!("\"step\":{:?}", [0; 201]);
    for (content, why) in [
        (FIXTURE.replace("\"amphi_trace\":1", "\"amphi_trace\":2"), "format version 2"),
        (FIXTURE.replacen("\"begin\"", "begin", 1), "damaged: expected value at line 2"),
        (FIXTURE.replacen("\"step\":[]", &deep, 1), "over 200 levels deep"),
        ("{\"name\": \"x\"}".into(), "not an Amphi trace"),
        ("<html>".into(), "not an Amphi trace"),
    ] {
        assert_has(read(content).unwrap_err(), why);
    }
    assert_has(Trace::read(tempdir().unwrap()).unwrap_err(), "there is no trace.json here");
    assert_has(Trace::read("no/such.json").unwrap_err(), "no/such.json: ");
}

#[tokio::test]
async fn a_second_attempt_leaves_the_first_as_it_is() {
    let (dir, id) = (tempdir().unwrap(), RunId::random());
    let run = |text| {
        echoing(text).run("go").with_id(id).on_event(Recorder::in_dir(&dir).unwrap().listener())
    };
    run("one").await.unwrap();
    let first = file_of(dir.path(), id);
    let before = fs::read(&first).unwrap();
    run("two").await.unwrap();
    assert_eq!(fs::read(&first).unwrap(), before);
    for path in first.ancestors().take(4) {
        let trace = Trace::read(path).unwrap();
        let said: Vec<_> = trace.attempts.iter().map(|attempt| &attempt.steps[2].output).collect();
        assert_eq!(said, ["one", "two"]);
    }
}

#[tokio::test]
async fn a_work_directory_stands_for_its_latest_run() {
    let dir = tempdir().unwrap();
    let recorder = Recorder::in_dir(&dir).unwrap();
    let mut ids = Vec::new();
    for _ in 0..2 {
        ids.push(echoing("x").run("go").on_event(recorder.listener()).await.unwrap().run_id);
    }
    for (seconds, id) in [(1, ids[0]), (2, ids[1]), (3, ids[0])] {
        let file = fs::File::options().write(true).open(file_of(dir.path(), id)).unwrap();
        file.set_modified(
            std::time::SystemTime::now() + std::time::Duration::from_secs(seconds * 60),
        )
        .unwrap();
        assert_eq!(Trace::read(&dir).unwrap().run_id, id);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_traces_and_pages() {
    use std::os::unix::fs::PermissionsExt;
    let dir = tempdir().unwrap();
    let recorder = Recorder::in_dir(&dir).unwrap();
    let id = echoing("x").run("go").on_event(recorder.listener()).await.unwrap().run_id;
    let (file, page) = (file_of(dir.path(), id), dir.path().join("page.html"));
    recorder.trace(id).unwrap().write_html(&page).unwrap();
    for path in [&*file, file.parent().unwrap(), &page] {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[tokio::test]
async fn a_failure_to_write_is_reported_and_spares_the_run() {
    let dir = tempdir().unwrap();
    let recorder = Recorder::in_dir(&dir).unwrap();
    let mut run = echoing("x").run("go").on_event(recorder.listener()).stream();
    run.next().await;
    fs::remove_dir_all(dir.path().join("runs")).unwrap();
    assert_eq!(run.await.unwrap().output, "It is said.");
    assert_has(recorder.take_error().unwrap(), "trace.json: ");

    fs::write(dir.path().join("runs"), "").unwrap();
    assert_has(Recorder::in_dir(&dir).unwrap_err(), "runs: ");
}

#[tokio::test]
async fn the_file_grows_in_step_with_the_run() {
    let mut sizes = Vec::new();
    for turns in [20, 200] {
        let dir = tempdir().unwrap();
        let replies = (0..turns).map(|_| say(&"word ".repeat(50))).chain(["ok".into()]);
        let agent = Agent::new(ScriptedModel::new(replies)).tools(tools![echo]).max_turns(300);
        Recorder::in_dir(&dir).unwrap().watch(&agent);
        let id = agent.run("go").await.unwrap().run_id;
        sizes.push(fs::metadata(file_of(dir.path(), id)).unwrap().len());
    }
    assert!(sizes[1] < sizes[0] * 11, "{sizes:?}");
}

#[test]
fn the_folder_is_protected_for_as_long_as_anything_records_to_it() {
    let dir = tempdir().unwrap();
    let is_protected = || amphi_core::hook::Protected::paths().contains(&dir.path().join("runs"));
    let listener = Recorder::in_dir(&dir).unwrap().listener();
    assert!(is_protected());
    drop(listener);
    assert!(!is_protected());
}
