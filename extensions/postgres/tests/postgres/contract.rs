//! What every store must do, and what Postgres makes hard.

use amphi_core::Session;
use amphi_core::testing::{Reply, ScriptedModel};
use amphi_recipes::Recipes;
use amphi_store::conformance;
use futures_util::future::join_all;

use crate::common::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn it_conforms() {
    let server = Server::start();
    conformance::check(async || {
        let builder = Store::builder().schema(RunId::random().to_string());
        tokio::try_join!(builder.clone().connect(server.url()), builder.connect(server.url()))
            .unwrap()
    })
    .await;
}

struct Shop(u32);

#[agent]
impl Shop {
    /// Look up an order's total, in cents.
    #[tool(read_only)]
    fn total(&self, order: &str) -> Result<u32, String> {
        Err(format!("order {order} has moved to its page"))
    }

    /// Fetch an order's page.
    #[tool(read_only)]
    fn page(&self, order: &str) -> String {
        format!("Order {order}\nTotal: {} cents\nThank you", self.0)
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<u32> {
        flow.act(ShopTotal { order: flow.input().clone() }).await
    }

    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<u32> {
        cx.think(amphi_core::Unit::new("")).await
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn replicas_learn_a_recipe_together() {
    let server = Server::start();
    for (order, cents) in [("A-11", 450), ("B-22", 725), ("C-33", 1299)] {
        let script = [
            Reply::call("page", json!({ "order": order })),
            Reply::call("resolve_step", json!({ "value": cents })),
        ];
        let agent = Shop(cents).into_agent(ScriptedModel::new(script));
        agent.recipes(Recipes::new(server.store().await)).run(order).await.unwrap();
    }
    let agent = Shop(815).into_agent(ScriptedModel::new([Reply::text("unused")]));
    let outcome = agent.recipes(Recipes::new(server.store().await)).run("Z-99").await.unwrap();
    assert_eq!((outcome.output, outcome.recovered[0].recipe.is_some()), (815, true));
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn any_text_is_kept_as_it_is() {
    let server = Server::start();
    let store = server.store().await;
    // Too long for an index, even when compressed.
    let long: String = (0..500).map(|_| RunId::random().to_string()).collect();
    for end in ["\0", r"\0", "'; -- é\\"] {
        let text = format!("\0{long}{end}");
        let agent = asker(&store).name(&text).sessions(store.clone());
        let id = agent.run(&*text).session(&text).tenant(&text).queue().await.unwrap();
        let due = store.claim_due(std::slice::from_ref(&text), &[], 9).await.unwrap().runs;
        assert_eq!(due.iter().map(|run| (run.id, &run.agent)).collect::<Vec<_>>(), [(id, &text)]);
        due[0].claim.release(Ending::Interrupted).await.unwrap();

        let wait = agent.resume(id).await.unwrap_err().waits()[0].clone();
        store.resolve(&wait.id, Resolution::Answer(text.clone())).await.unwrap();
        agent.resume(id).await.unwrap();
        let filter = RunFilter::default().of_agent(&text).on_session(&text).of_tenant(&text);
        let [run] = &store.list(filter).await.unwrap()[..] else {
            panic!("one run has these names")
        };
        assert_eq!(run.detail.as_ref(), Some(&text));
        assert_eq!(store.load(&text).await.unwrap().version, 1);

        assert!(store.swap_document(&text, None, Some(json!(text))).await.unwrap());
        let [document] = &store.documents(&text).await.unwrap()[..] else { panic!("one document") };
        assert_eq!((&document.key, &document.body), (&text, &json!(text)));
        assert_eq!(store.resolve(&text, yes()).await.unwrap_err().kind(), ErrorKind::Conflict);
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_save_writes_only_the_new_messages() {
    let server = Server::start();
    let (store, mut session) = (server.store().await, Session::default());
    for (messages, unchanged) in
        [(&["a", "b"][..], 0), (&["a", "b", "c", "d"], 2), (&["a", "b", "e"], 2)]
    {
        session.messages = messages.iter().map(|text| (*text).into()).collect();
        assert!(store.save("s", session.clone(), unchanged).await.unwrap());
        session.version += 1;
        assert_eq!(store.load("s").await.unwrap(), session);
    }
    let last_written = "SELECT FROM amphi.messages WHERE xmin = (SELECT xmin FROM amphi.sessions)";
    assert_eq!(server.count(last_written).await, 1);

    assert!(store.remove_session("s").await.unwrap() && !store.remove_session("s").await.unwrap());
    assert!(!store.save("s", session, 3).await.unwrap());
    assert_eq!(server.count("SELECT FROM amphi.messages").await, 0);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn writes_that_come_together_keep_their_order() {
    let server = Server::start();
    let store = server.store().await;
    let wait = ask(&store).await;
    let (claim, entries) = store.claim(wait.run).await.unwrap();
    let (waiting, mut finished) = (entries[&wait.step].clone(), entries[&wait.step].clone());
    finished.resolve(&wait.id, yes()).unwrap();
    let writes = [
        (&[1][..], &waiting),
        (&[1], &finished),
        (&[2, 0], &waiting),
        (&[21, 0], &waiting),
        (&[2], &finished),
        (&[3], &finished),
        (&[3, 0], &waiting),
    ];
    writes.into_iter().for_each(|(at, entry)| drop(claim.record(path(at), entry.clone())));
    claim.release(Ending::Suspended { due_ms: None }).await.unwrap();

    let open = "SELECT path FROM amphi.steps WHERE wait IS NOT NULL ORDER BY path";
    let open: Vec<String> = server.client().await.query_scalar(open, &[]).await.unwrap();
    assert_eq!(open, ["[0]", "[21,0]", "[3,0]"]);
    let stored = "SELECT entry FROM amphi.steps WHERE path = '[1]'";
    let stored: String = server.client().await.query_one_scalar(stored, &[]).await.unwrap();
    assert_eq!(stored, serde_json::to_string(&finished).unwrap());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn changes_that_race_are_all_made() {
    let server = Server::start();
    let store = server.store().await;
    let id = ask(&store).await.run;
    let count = || store.update_run(id, Box::new(|state, _| state.failures += 1));
    let changed =
        join_all((0..20).map(async |n| tokio::try_join!(count(), store.signal(id, "n", n))));
    assert!(changed.await.into_iter().all(|changed| changed.unwrap().0));
    assert_eq!(server.count("SELECT FROM amphi.runs WHERE failures = 20").await, 1);
    assert_eq!(store.steps(id).await.unwrap().values().filter_map(Entry::signal).count(), 20);
}
