//! Real processes that are killed, or cannot write. Each reports what it does on its output.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use amphi_core::journal::Stage;
use amphi_core::prelude::*;
use amphi_core::serde_json::json;
use amphi_core::{
    Deltas, ErrorKind, Need, Provider, Request, Resolution, Response, Result, RunId, ToolCall, Unit,
};
use amphi_sqlite::{Status, Store};
use tempfile::TempDir;

/// Recovers the one step that fails.
struct Rescuer;

impl Provider for Rescuer {
    fn name(&self) -> &str {
        "rescuer"
    }

    async fn respond(&self, _: &Request, _: &mut Deltas<'_>) -> Result<Response> {
        Ok(Response::new([ToolCall::new("resolve_step", json!({"value": "rescued"})).into()]))
    }
}

/// Its side effects are lines in a file: the call's key and a label.
struct Shop(PathBuf);

const EFFECTS_PER_RUN: usize = 6;

#[agent]
impl Shop {
    /// Ship a parcel.
    #[tool]
    async fn ship(&self, parcel: u64, cx: &ToolContext) -> Result<String> {
        // So that parallel calls end in another order than they began.
        tokio::time::sleep(Duration::from_millis(3 - parcel % 4)).await;
        let mut file = OpenOptions::new().append(true).create(true).open(&self.0)?;
        file.write_all(format!("{}\n", cx.idempotency_key()).as_bytes())?;
        println!("> effect");
        tokio::task::yield_now().await;
        Ok("ok".into())
    }

    /// Charge the card.
    #[tool(approval)]
    async fn charge(&self, cx: &ToolContext) -> Result<String> {
        self.ship(3, cx).await
    }

    /// Look up the price, in vain.
    #[tool(read_only)]
    async fn price(&self) -> Result<String, String> {
        Err("the price list is gone".into())
    }

    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.think(Unit::new("")).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        flow.act_all((0..4).map(|parcel| ShopShip { parcel }).collect::<Vec<_>>()).await?;
        let price = flow.act(ShopPrice {}).await?;
        let (charged, shipped) = flow.act_all((ShopCharge {}, ShopShip { parcel: 4 })).await?;
        Ok(format!("{price} {charged} {shipped}"))
    }
}

fn id_of(number: usize) -> RunId {
    format!("{number:032x}").parse().unwrap()
}

fn effects(folder: &Path) -> Vec<String> {
    fs::read_to_string(folder.join("effects")).unwrap_or_default().lines().map(Into::into).collect()
}

fn tell(event: &Event) {
    let what = match event {
        _ if event.meta().replayed => return,
        Event::ToolStarted { .. } | Event::ModelStarted { .. } => "started",
        Event::ToolCompleted { .. } | Event::ModelCompleted { .. } => "finished",
        Event::ToolFailed { error, .. } if error.kind() == ErrorKind::Tool => "finished",
        _ => "event",
    };
    println!("> {what} {}:{}", event.meta().run_id, event.meta().step);
}

/// Takes the runs from `AMPHI_TEST_FROM` to `AMPHI_TEST_TO` to their ends, as an application would.
#[tokio::test]
#[ignore = "the other tests of this module run it as their child process"]
async fn worker() -> Result<()> {
    let Some(folder) = std::env::var_os("AMPHI_TEST_FOLDER").map(PathBuf::from) else {
        return Ok(());
    };
    let number = |name| std::env::var(name).unwrap().parse::<usize>().unwrap();
    println!("\n> opening");
    let store = Store::open(folder.join("runs.db"))?;
    let shop = Shop(folder.join("effects")).into_agent(Model::new(Rescuer));
    let agent = shop.journal(store.clone()).sessions(store.clone());
    agent.subscribe(tell);
    for run in number("AMPHI_TEST_FROM")..number("AMPHI_TEST_TO") {
        while let Err(error) = agent.run("go").session("shop").with_id(id_of(run)).await {
            if error.waits().is_empty() {
                println!("> stopped {:?}", error.kind());
                return Err(error);
            }
            for wait in error.waits() {
                let resolution = match &wait.need {
                    Need::Outcome { idempotency_key, .. } => {
                        println!("> unknown");
                        match effects(&folder).contains(idempotency_key) {
                            true => Resolution::Succeeded("ok".into()),
                            false => Resolution::Retry,
                        }
                    }
                    _ => Resolution::Approve(None),
                };
                store.resolve(&wait.id, resolution).await?;
            }
        }
        println!("> done");
    }
    Ok(())
}

/// What the workers have said.
#[derive(Default)]
struct Watch {
    finished: HashSet<String>,
    done: usize,
    unknown: usize,
    stopped: Vec<String>,
}

impl Watch {
    /// Runs a worker after the shell's `setup`, and kills it a moment after that many lines.
    fn work(&mut self, folder: &Path, setup: &str, to: usize, kill: Option<(usize, Duration)>) {
        let mut child = Command::new("sh")
            .args([
                "-c",
                &format!("{setup} exec \"$0\" --ignored --exact --nocapture crashes::worker"),
            ])
            .arg(std::env::current_exe().unwrap())
            .env("AMPHI_TEST_FOLDER", folder)
            .env("AMPHI_TEST_FROM", self.done.to_string())
            .env("AMPHI_TEST_TO", to.to_string())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let said = lines.filter_map(|line| Some(line.strip_prefix("> ")?.to_owned()));
        for (count, line) in said.enumerate() {
            match line.split_once(' ').unwrap_or((&line, "")) {
                ("started", step) => assert!(!self.finished.contains(step), "{step} ran again"),
                ("finished", step) => drop(self.finished.insert(step.into())),
                ("stopped", kind) => self.stopped.push(kind.into()),
                ("done", _) => self.done += 1,
                ("unknown", _) => self.unknown += 1,
                _ => {}
            }
            if let Some((_, delay)) = kill.filter(|(after, _)| *after == count) {
                std::thread::sleep(delay);
                child.kill().unwrap();
            }
        }
        let ended = child.wait_with_output().unwrap();
        let errors = String::from_utf8_lossy(&ended.stderr);
        match kill {
            Some(_) => assert_eq!(ended.status.code(), None, "it was not killed: {errors}"),
            None => assert_eq!(ended.status.success(), setup.is_empty(), "{errors}"),
        }
        let db = rusqlite::Connection::open(folder.join("runs.db")).unwrap();
        let check: String = db.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
        assert_eq!(check, "ok");
    }

    /// Lets a healthy worker finish, and checks that all happened exactly once.
    async fn finish(mut self, folder: &Path) {
        let runs = self.done + 2;
        self.work(folder, "", runs, None);
        let effects = effects(folder);
        assert_eq!(effects.iter().collect::<HashSet<_>>().len(), effects.len(), "a repeat");
        assert_eq!(effects.len(), runs * EFFECTS_PER_RUN);
        let store = Store::open(folder.join("runs.db")).unwrap();
        let all = store.runs().await.unwrap();
        let is_right = |run: &&amphi_sqlite::RunInfo| {
            (run.status, run.detail.as_deref()) == (Status::Done, Some("rescued ok ok"))
        };
        assert_eq!((all.len(), all.iter().filter(is_right).count()), (runs, runs));
        let session = amphi_core::SessionStore::load(&store, "shop").await.unwrap();
        assert_eq!(session.messages.len(), 2 * runs);
        println!("{runs} runs, {} effects, {} unknown outcomes", effects.len(), self.unknown);
    }
}

#[tokio::test]
async fn two_hundred_kills_repeat_nothing_and_lose_nothing() {
    let (folder, mut watch, mut seed) = (TempDir::new().unwrap(), Watch::default(), 7_u64);
    let mut random = |below: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) % below
    };
    for _ in 0..200 {
        let kill = (random(30) as usize, Duration::from_micros(random(2000)));
        watch.work(folder.path(), "", usize::MAX, Some(kill));
    }
    assert!(watch.stopped.is_empty() && watch.unknown > 0 && watch.done > 0);
    watch.finish(folder.path()).await;
}

#[tokio::test]
async fn a_write_that_fails_stops_the_run_before_its_next_effect() {
    // The limit is on the size of each file that the worker writes, in blocks of 512 bytes.
    for blocks in (200..1000).step_by(40) {
        let (folder, mut watch) = (TempDir::new().unwrap(), Watch::default());
        watch.work(folder.path(), &format!("trap '' XFSZ; ulimit -f {blocks};"), usize::MAX, None);
        assert!(watch.stopped.iter().all(|kind| kind == "Journal"), "{:?}", watch.stopped);
        let store = Store::open(folder.path().join("runs.db")).unwrap();
        for key in effects(folder.path()) {
            let (run, step) = key.split_once(':').unwrap();
            let steps = store.steps(run.parse().unwrap()).await.unwrap();
            let entry = steps.iter().find(|(path, _)| path.to_string() == step);
            let stage = entry.map(|(_, entry)| &entry.stage);
            assert!(matches!(stage, Some(Stage::Begun | Stage::Finished(_))), "{key}: {stage:?}");
        }
        watch.finish(folder.path()).await;
    }
}
