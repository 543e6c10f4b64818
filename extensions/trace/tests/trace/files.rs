//! Traces on disk.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::tempdir;

use crate::common::*;

pub const V1: &str = include_str!("../fixtures/trace-v1.json");
pub const V2: &str = include_str!("../fixtures/trace-v2.json");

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
        assert_eq!(stored["amphi_trace"], 2);
        let trace = disk.trace(id).unwrap();
        // Only a file has the heartbeat, which may lengthen a step that has not ended.
        let kept = memory.trace(id).unwrap();
        assert_eq!(outline(&trace), outline(&kept));
        assert!(!event.is_terminal() || json!(trace) == json!(kept));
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
async fn each_version_reads_as_a_new_trace_of_the_same_run_does() {
    let new = traced(shop().run("thé")).await;
    for stored in [V1, V2].map(|file| read(file).unwrap()) {
        assert_eq!((outline(&stored), stored.usage()), (outline(&new), new.usage()));
    }
}

#[test]
fn in_version_1_a_call_that_still_waits_for_approval_has_not_run() {
    let asked = V1.find(r#""kind":"approval""#).unwrap();
    let trace = read(&V1[..asked + V1[asked..].find('\n').unwrap()]).unwrap();
    assert_eq!(outline(&trace)[6], "  Tool charge: Unfinished, not run");
}

#[test]
fn requests_that_refer_to_nothing_or_keep_doubling_are_harmless() {
    let mut file: Value = V2.parse().unwrap();
    let request = |base: usize| {
        let pieces =
            json!([0, 999, [9, 2], [0, 1_usize << base.min(17)], [0, 1_usize << base.min(17)]]);
        json!({"time_ms": 1, "step": [1, 0], "type": "request", "base": base, "pieces": pieces, "tools": 0, "messages": 0})
    };
    file["records"].as_array_mut().unwrap().extend([999].into_iter().chain(1..60).map(request));
    let trace = read(file.to_string()).unwrap();
    let sent = trace.attempts[0].request(&trace.attempts[0].steps[3]).unwrap();
    assert!((1..300_000).contains(&sent.len()), "{}", sent.len());
}

#[test]
fn a_file_cut_at_any_byte_gives_the_steps_before_the_cut() {
    let cuts = |file: &'static str| {
        (file.find("\"records\"").unwrap()..=file.len()).map(|length| &file.as_bytes()[..length])
    };
    for kept in cuts(V1).chain(cuts(V2)) {
        let length = kept.len();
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
    let sorted = serde_json::to_string_pretty(&V2.parse::<Value>().unwrap()).unwrap();
    let saved = format!("\u{feff}{}\r\n\r\n", sorted.replace('\n', "\r\n"));
    assert_eq!(json!(read(saved).unwrap()), json!(read(V2).unwrap()));
}

#[test]
fn records_that_are_missing_or_out_of_order_never_panic() {
    let mut file: Value = V2.parse().unwrap();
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
        assert_has(trace.tree().full(true), "tool call");
    }
}

#[test]
fn other_files_are_refused_with_the_reason() {
    let deep = format!("\"step\":{:?}", [0; 201]);
    for (content, why) in [
        (V2.replace("\"amphi_trace\":2", "\"amphi_trace\":3"), "format version 3"),
        (V2.replacen("\"begin\"", "begin", 1), "damaged: expected value at line 2"),
        (V2.replacen("\"step\":[]", &deep, 1), "over 200 levels deep"),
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

#[test]
fn the_folder_is_protected_for_as_long_as_anything_records_to_it() {
    let dir = tempdir().unwrap();
    let is_protected = || amphi_core::hook::Protected::paths().contains(&dir.path().join("runs"));
    let listener = Recorder::in_dir(&dir).unwrap().listener();
    assert!(is_protected());
    drop(listener);
    assert!(!is_protected());
}
