use std::fs;
use std::process::Command;

use amphi_eval::{Case, Report};
use quick_xml::events::Event;
use serde_json::Value;

use crate::common::*;

const MARKUP: &str =
    "</script><!--<script><img src=x onerror=alert(1)>]]>&\"é\u{1b}[2J\u{0}\u{ffff}\u{202e}\nx";

/// One case passes, one fails and one is an error, with markup wherever there is text.
async fn hostile() -> Report {
    let cases = [
        Case::new("good", "é").expect("è"),
        Case::new(MARKUP, MARKUP).expect("x"),
        Case::new("bad", "ê"),
    ];
    let broken = amphi_core::testing::Reply::error(amphi_core::Error::other(MARKUP));
    eval(cases).name(MARKUP).run(&scripted(["è".into(), MARKUP.into(), broken])).await.unwrap()
}

fn written(write: impl FnOnce(&std::path::Path) -> amphi_core::Result<()>) -> String {
    let dir = tempfile::tempdir().unwrap();
    write(&dir.path().join("report")).unwrap();
    fs::read_to_string(dir.path().join("report")).unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_terminal_has_rates_failures_and_changes() {
    let (before, after) = (passing(&[2, 0, 2], 2).await, passing(&[2, 2, 1], 2).await);
    assert_eq!(
        format!("{after}\n{}", after.compare(&before).unwrap()),
        r#"test: 3 cases, 2 repeats
                     rate (95% interval)
  pass rate          83.3% (31.0% to 98.2%)    5 of 6 trials, 0 errors
  pass every repeat  66.7% (20.8% to 93.9%)    2 cases
    equals           83.3% (31.0% to 98.2%)    3 cases
  0 tokens in, 0 out; median run 0 ms, slowest 0 ms
failed:
  1/2  c2  equals: expected "2", got "no"
test against test, on 3 cases
  no difference beyond noise: +16.7 points (95% interval -48.1 to +68.1), p = 1.000
worse:
  2/2 -> 1/2  c2  equals: expected "2", got "no"
better:
  0/2 -> 2/2  c1"#
    );
    assert!(passing(&[0; 25], 1).await.to_string().ends_with("\n  and 5 more"));
}

#[tokio::test]
async fn text_cannot_steer_a_terminal() {
    let report = hostile().await;
    let text = format!("{report}{}", report.compare(&report).unwrap());
    assert_has(&text, r"\u{1b}[2J");
    assert!(!text.contains(['\u{1b}', '\0', '\u{202e}']) && !text.contains("\nx"), "{text}");
}

#[tokio::test]
async fn junit_has_a_test_for_each_case_and_text_stays_text() {
    let report = hostile().await;
    let xml = written(|path| report.write_junit(path));
    let (mut reader, mut elements) = (quick_xml::Reader::from_str(&xml), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) | Event::Empty(tag) => elements.push(tag.into_owned()),
            Event::Eof => break,
            _ => {}
        }
    }
    let names = ["testsuites", "testsuite", "testcase", "testcase", "failure", "testcase", "error"];
    assert_eq!(elements.len(), names.len());
    assert!(elements.iter().zip(names).all(|(tag, name)| tag.name().as_ref() == name));
    assert_has(&xml, r#"tests="3" failures="1" errors="1""#);
    assert!(!xml.contains(['\u{1b}', '\0', '\u{ffff}']));

    let capped = eval(cases(3)).token_limit(1).run(&Echo::default().agent()).await.unwrap();
    assert_has(&written(|path| capped.write_junit(path)), r#"tests="3" failures="0" errors="2""#);
}

#[tokio::test]
async fn the_page_holds_each_trace_whole_and_only_as_data() {
    for report in [hostile().await, passing(&[1], 1).await] {
        let page = written(|path| report.write_html(path));
        let data =
            page.split_once("type=\"application/json\">").unwrap().1.split('<').next().unwrap();
        assert_eq!(page.matches("onerror").count(), data.matches("onerror").count());
        let traces = data.parse::<Value>().unwrap()["traces"].take();
        for trace in report.trials().map(|trial| trial.trace.as_ref().unwrap()) {
            let parts =
                [&traces["head"], &traces["runs"][trace.run_id.to_string()], &traces["tail"]];
            assert_eq!(parts.map(|part| part.as_str().unwrap()).concat(), trace.to_html());
        }
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn chromium_shows_the_cases_as_text_and_opens_a_trace() {
    let (dir, report) = (tempfile::tempdir().unwrap(), hostile().await);
    let clicks = r#"<script type="module">
        const row = document.querySelector("details");
        row.open = true;
        row.dispatchEvent(new Event("toggle"));
        row.querySelector("button").click();
    </script>"#;
    let page = dir.path().join("page.html");
    fs::write(&page, written(|path| report.compare(&report)?.write_html(path)) + clicks).unwrap();

    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--dump-dom"]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    chromium.arg(format!("--user-data-dir={}", dir.path().join("profile").display()));
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&page.metadata().unwrap()) == 0 {
        chromium.arg("--no-sandbox");
    }
    let dom = String::from_utf8(chromium.arg(&page).output().unwrap().stdout).unwrap();
    let (shown, viewer) = dom.split_once("<dialog").unwrap();
    assert_eq!(shown.matches("<details").count(), 3, "{shown}");
    assert_has(shown, "33.3%");
    assert_has(shown, "<pre>&lt;/script&gt;&lt;!--&lt;script&gt;&lt;img src=x");
    let viewer = viewer.split_once("</dialog>").unwrap().0;
    assert_has(viewer, &report.cases[1].trials[0].run_id.unwrap().to_string());
}
