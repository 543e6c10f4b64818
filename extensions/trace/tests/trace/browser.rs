//! The page in Chromium. This makes the runs and their pages, and `../browser` looks at them.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::*;
use crate::files::{V1, read};
use crate::runs::{self, Witnessed};
use crate::views::MARKUP;

#[tokio::test]
#[ignore = "needs Chromium, Node 22, and `npm ci` in tests/browser"]
async fn the_page_tells_the_truth_and_can_be_used() {
    let scratch = tempfile::tempdir().unwrap();
    // To look at the pages and their screenshots, name a folder for them.
    let pages = std::env::var_os("AMPHI_PAGES").map_or(scratch.path().to_owned(), PathBuf::from);
    std::fs::create_dir_all(&pages).unwrap();
    let write =
        |name: &str, trace: &Trace| trace.write_html(pages.join(format!("{name}.html"))).unwrap();

    let dir = || tempfile::tempdir().unwrap();
    for (name, Witnessed { trace, usage, status, requests }) in [
        ("plain", runs::plain(dir().path()).await),
        ("resumed", runs::resumed(dir().path()).await),
        ("raced", runs::raced(dir().path()).await),
        ("delegated", runs::delegated(dir().path()).await),
        ("cancelled", runs::cancelled(dir().path()).await),
        ("killed", runs::killed(dir().path()).await),
    ] {
        write(name, &trace);
        let facts =
            json!({"usage": usage, "cost": usage.cost(), "status": status, "requests": requests});
        std::fs::write(pages.join(format!("{name}.json")), facts.to_string()).unwrap();
    }
    write("released", &read(V1).unwrap());
    write("shop", &traced(shop().run("tea")).await);
    write("markup", &traced(echoing(MARKUP).name(MARKUP).system(MARKUP).run(MARKUP)).await);
    write("long", &traced(chatty(1000).run("go")).await);

    let mut node = Command::new("node");
    node.args(["--test", "page.test.ts"]).env("AMPHI_PAGES", std::path::absolute(pages).unwrap());
    node.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/browser"));
    assert!(node.status().unwrap().success());
}
