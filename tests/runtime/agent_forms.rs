//! Tool sets in fields, workflows without a model, knowledge, and what other macros write.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use amphi::{MemoryJournal, Record, RunContext, Unit};

use crate::common::*;

#[derive(Default)]
struct Stock(AtomicU32);

#[toolset]
impl Stock {
    /// Add to the stock.
    #[tool(approval = amount > self.0.load(Relaxed) + 100)]
    async fn restock(&self, amount: u32) -> u32 {
        self.0.fetch_add(amount, Relaxed) + amount
    }

    /// Count the stock.
    #[tool(read_only)]
    fn count(&self) -> u32 {
        self.0.load(Relaxed)
    }
}

struct Labels<T>(T);

#[toolset]
impl<T: ToString + Send + Sync + 'static> Labels<T> {
    /// Give the label.
    #[tool]
    fn label(&self) -> String {
        self.0.to_string()
    }
}

struct Shop<T> {
    stock: Arc<Stock>,
    labels: Labels<T>,
}

#[agent(tools(add), toolsets(stock: Arc<Stock>, labels: Labels<T>), free_in_fallback(LabelsLabel))]
impl<T: ToString + Send + Sync + 'static> Shop<T> {
    /// Say how the stock stands.
    #[think(tools(StockCount, add))]
    async fn report(&self, cx: &mut Think<Self>) -> Result<String>;

    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        self.report(cx).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let (count, label) = flow.act_all((StockRestock { amount: 3 }, LabelsLabel {})).await?;
        Ok(format!("{count} {label}, {}", flow.enter_agent("Report.").await?))
    }
}

#[tokio::test]
async fn the_tools_of_a_field_are_the_agent_s_own() {
    let (stock, model) = (
        Arc::<Stock>::default(),
        ScriptedModel::new([Reply::call("count", json!({})), "fine".into()]),
    );
    let agent = Shop { stock: stock.clone(), labels: Labels("teas") }.into_agent(&model);
    assert_eq!(agent.tool_set().names(), ["add", "restock", "count", "label"]);
    assert_eq!(agent.run("go").await.unwrap().output, "3 teas, fine");
    let asked = &model.requests()[1];
    assert_eq!(
        (asked.tools().names(), results(&asked.messages)),
        (vec!["add", "count"], vec!["3".into()])
    );
    assert_eq!(stock.count(), 3);
    assert_eq!(<Shop<u8> as amphi::Definition>::outline().free_in_fallback, ["label"]);
}

async fn summarise<A: amphi::Definition>(flow: &mut Flow<A>) -> Result<String> {
    flow.llm("Summarise.").await
}

struct Counter(Arc<Stock>);

#[agent(toolsets(0: Stock), input = u32)]
impl Counter {
    fn llm(&self) -> u32 {
        1
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        match *flow.input() {
            0 => summarise(flow).await,
            amount => Ok(flow.act(StockRestock { amount: amount * self.llm() }).await?.to_string()),
        }
    }
}

#[tokio::test]
async fn a_workflow_needs_no_model_and_says_so_if_it_asks_one() {
    let workflow = Counter(Arc::default()).into_workflow().journal(MemoryJournal::default());
    assert_eq!(workflow.run(2_u32).await.unwrap().output, "2");
    assert_eq!(workflow.run(500_u32).await.unwrap_err().kind(), ErrorKind::Suspended);
    let error = workflow.run(0_u32).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert_has(error, "use `into_agent(model)`");
}

struct User(&'static str);

#[tokio::test]
async fn knowledge_sees_the_run_and_is_recorded() {
    struct Greeter;
    /// Greet.
    #[agent(tools(mark))]
    impl Greeter {
        #[knowledge]
        async fn about(&self, cx: &RunContext) -> Result<String> {
            tokio::task::yield_now().await;
            Ok(format!("The user is {}.", cx.data::<User>().ok_or("nobody is signed in")?.0))
        }

        async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
            cx.think(Unit::new("")).await
        }
    }
    let model = ScriptedModel::new([marking("x"), "hi".into(), "hi".into()]);
    let (agent, id) = (Greeter.into_agent(&model).journal(MemoryJournal::default()), "r".into());
    drop_at(agent.run("go").with_id(id).data(Arc::new(User("first"))), "tool_completed").await;
    agent.resume(id).data(User("changed")).await.unwrap();
    agent.run("go").data(User("second")).await.unwrap();
    let prompts: Vec<_> =
        model.requests().iter().map(|it| it.instructions().replace("Greet.\n\n", "")).collect();
    assert_eq!(prompts, ["The user is first.", "The user is first.", "The user is second."]);
    assert_has(agent.run("go").await.unwrap_err(), "nobody is signed in");

    struct Echo;
    #[agent]
    impl Echo {
        #[knowledge]
        fn about(&self, record: &Record<Self>) -> String {
            record.input().to_uppercase()
        }

        async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
            cx.think(Unit::new("")).await
        }
    }
    let model = ScriptedModel::new(["hi"]);
    Echo.into_agent(&model).run("go").await.unwrap();
    assert_eq!(model.requests()[0].instructions(), "GO");
}

#[test]
fn an_included_file_is_a_description_however_it_was_saved() {
    #[doc = include_str!("described.md")]
    #[tool]
    fn define() {}

    /// A dictionary.
    ///
    #[doc = include_str!("described.md")]
    ///
    /// Guidelines:
    ///     - Use it
    #[doc = concat!("at most ", 3, " times.")]
    ///
    /// # Examples
    #[doc = include_str!("described.md")]
    #[tool]
    fn spell(#[doc = concat!("A ", "word.")] word: &str) -> &str {
        word
    }
    let specs = tools![define, spell].specs();
    assert_eq!(specs[0].description, "Look a word up.\n\nIt knows English.");
    assert_eq!(specs[1].description, "A dictionary.\n\nLook a word up.\n\nIt knows English.");
    assert_eq!(specs[1].guidelines, ["Use it at most 3 times."]);
    assert_eq!(specs[1].input_schema["properties"]["word"]["description"], "A word.");
}

#[tokio::test]
async fn a_macro_can_write_a_whole_tool_set() {
    macro_rules! readers {
        ($owner:ident: $($(#[$meta:meta])* $name:ident($arg:ident: $type:ty) -> $output:ty $body:block)* ; $($method:item)*) => {
            #[toolset]
            impl $owner {
                $(
                    #[doc = concat!("Read ", stringify!($name), ".")]
                    $(#[$meta])*
                    async fn $name(&self, $arg: $type) -> $output $body
                )*
                $($method)*
            }
        };
    }
    struct Meter(u8);
    readers! {
        Meter: #[tool(approval = room.is_empty())] heat(room: &str) -> Result<usize> { Ok(room.len()) };
        /// Read the level.
        #[tool]
        fn level(&self) -> u8 { self.0 }
    }
    let tools = ToolSet::new().with(Meter(2));
    assert_eq!(
        (tools.names(), &*tools.specs()[0].description),
        (vec!["heat", "level"], "Read heat.")
    );
    assert_eq!(call(tools, json!({"room": "hall"})).await.unwrap(), "4");
}
