//! Recipes beside journals, checks, cancelling and other runs.

use amphi_core::{Resolution, RunId};

use crate::common::*;

#[tokio::test]
async fn a_resume_keeps_a_recipes_value_even_if_the_recipe_is_forgotten() {
    for forgets in [false, true] {
        let (book, journal) = (trained().await, MemoryJournal::new());
        let agent = |cents| {
            Shop { step: "shipped", ..costing(cents) }.unaided(&book).journal(journal.clone())
        };
        let wait = agent(80).run("Z-99").await.unwrap_err().waits()[0].clone();
        let id = book.list().await.unwrap().remove(0).id;
        assert!(!forgets || book.forget(&id).await.unwrap());
        journal.resolve(&wait, Resolution::Approve(None)).unwrap();

        let outcome = agent(90).resume(wait.run).await.unwrap();
        assert_eq!((outcome.output, &outcome.recovered[0].recipe), (json!(80), &Some(id)));
        let uses: Vec<_> = book.list().await.unwrap().iter().map(|info| info.uses).collect();
        assert_eq!(uses, if forgets { vec![] } else { vec![1] });
    }
}

#[tokio::test]
async fn a_resume_does_not_count_a_recovery_again() {
    let (book, journal) = (Recipes::in_memory(), MemoryJournal::new());
    let agent =
        Shop { step: "shipped", ..costing(80) }.finding(&book, "Z-99", 80).journal(journal.clone());
    let wait = agent.run("Z-99").await.unwrap_err().waits()[0].clone();
    assert_eq!(book.forget_all().await.unwrap(), 1);
    journal.resolve(&wait, Resolution::Approve(None)).unwrap();
    assert_eq!(agent.resume(wait.run).await.unwrap().output, 80);
    assert_eq!(book.list().await.unwrap(), []);
}

/// Starts a run whose page never comes, and gives it once a recipe has asked for that page.
async fn stalled(
    agent: Agent<Shop>,
) -> (RunId, amphi_core::RunHandle, tokio::task::JoinHandle<Result<Outcome<Value>>>) {
    let (sender, mut asked) = tokio::sync::mpsc::unbounded_channel();
    let run = agent.run("Z-99").on_event(move |event| {
        if matches!(event, Event::ToolStarted { call, .. } if call.name == "page") {
            sender.send(()).unwrap();
        }
    });
    let started = (run.id(), run.handle(), tokio::spawn(run.into_future()));
    asked.recv().await.unwrap();
    started
}

#[tokio::test]
async fn a_cancel_ends_a_recipes_call_and_counts_no_use() {
    let book = trained().await;
    let (_, handle, run) = stalled(shop("total", "stalls").unaided(&book)).await;
    handle.cancel("enough");
    assert_eq!(run.await.unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(book.list().await.unwrap()[0].uses, 0);
    assert_eq!(costing(80).answer(&book).await, 80);
}

#[tokio::test]
async fn a_run_that_dies_inside_a_recipe_goes_on_with_that_recipe() {
    let (book, journal) = (trained().await, MemoryJournal::new());
    let (id, _, run) =
        stalled(shop("total", "stalls").unaided(&book).journal(journal.clone())).await;
    run.abort();
    run.await.unwrap_err();
    book.forget_all().await.unwrap();
    let agent = costing(80).unaided(&book).journal(journal);
    let resumed = loop {
        match agent.resume(id).await {
            // The dropped attempt is still closing.
            Err(error) if error.kind() == ErrorKind::Conflict => tokio::task::yield_now().await,
            resumed => break resumed,
        }
    };
    assert_eq!(resumed.unwrap().output, 80);
    assert_eq!(book.list().await.unwrap(), []);
}

#[tokio::test]
async fn a_steps_own_check_can_refuse_a_recipes_value() {
    let book = trained().await;
    let checked = |cents| Shop { step: "checked", ..costing(cents) };
    assert_eq!(checked(9000).answer(&book).await, Value::Null);
    assert_eq!(checked(80).answer(&book).await, 80);
    assert_eq!(book.list().await.unwrap()[0].uses, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn concurrent_runs_make_one_recipe_and_lose_no_count() {
    let store = MemoryJournal::new();
    let books = [Recipes::new(store.clone()), Recipes::new(store)];
    let runs = (1..=200_u32).map(|cents| {
        let order = format!("A-{}", 1000 + cents);
        let run = costing(cents).finding(&books[cents as usize % 2], &order, cents).run(order);
        tokio::spawn(run.into_future())
    });
    let mut uses = 0;
    for (cents, outcome) in (1..).zip(futures_util::future::join_all(runs).await) {
        let outcome = outcome.unwrap().unwrap();
        assert_eq!(outcome.output, cents);
        uses += u64::from(outcome.recovered[0].recipe.is_some());
    }
    let [info] = &books[0].list().await.unwrap()[..] else { panic!() };
    assert!(uses > 0);
    assert_eq!((info.trusted, info.uses), (true, uses));
}
