//! A workflow of one step that fails, and ways to teach and to try its recipes.

pub use amphi_core::prelude::*;
pub use amphi_core::testing::{Reply, ScriptedModel};
pub use amphi_core::{Error, ErrorKind, Result, Run, Unit};
pub use amphi_recipes::Recipes;
pub use amphi_store::{DocumentStore, MemoryJournal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use serde_json::{Value, json};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// On its way.
    InTransit,
    Delivered,
    Lost,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Parcel {
    customer: String,
    delivery: Delivery,
    paid: bool,
    weight_grams: u32,
    note: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    Billing,
    Shipping,
}

/// In the texts, `ORDER` stands for the order that was asked about.
#[derive(Clone)]
pub struct Shop {
    pub step: &'static str,
    pub error: String,
    pub page: String,
}

pub fn shop(step: &'static str, page: impl Into<String>) -> Shop {
    Shop { step, error: "order ORDER has moved to its page".into(), page: page.into() }
}

/// An order whose page has this total.
pub fn costing(cents: u32) -> Shop {
    shop("total", format!("Order ORDER\nTotal: {cents} cents\nThank you"))
}

#[agent]
impl Shop {
    /// Look up an order's total, in cents.
    #[tool(read_only)]
    fn total(&self, order: &str) -> Result<i64, String> {
        self.fail(order)
    }

    /// Look up an order's price in euros.
    #[tool(read_only)]
    fn price(&self, order: &str) -> Result<f64, String> {
        self.fail(order)
    }

    /// Describe the parcel.
    #[tool(read_only)]
    fn parcel(&self, order: &str) -> Result<Parcel, String> {
        self.fail(order)
    }

    /// List the sizes that were ordered.
    #[tool(read_only)]
    fn sizes(&self, order: &str) -> Result<Vec<u32>, String> {
        self.fail(order)
    }

    fn fail<T>(&self, order: &str) -> Result<T, String> {
        Err(self.error.replace("ORDER", order))
    }

    /// Fetch an order's page.
    #[tool(read_only)]
    async fn page(&self, order: &str, section: Option<Section>, search: Option<String>) -> String {
        let _ = (section, search);
        if self.page == "stalls" {
            std::future::pending().await
        }
        self.page.replace("ORDER", order)
    }

    /// Send the order off.
    #[tool(approval)]
    fn ship(&self) {}

    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<Value> {
        if cx.is_recovering() {
            cx.think::<()>(Unit::new("")).await?
        }
        Ok(Value::Null)
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<Value> {
        let order = flow.input().clone();
        let is_small = async |cents: i64, _| if cents < 5000 { Ok(()) } else { Err("too much") };
        let value = match self.step {
            "price" => json!(flow.act(ShopPrice { order }).await?),
            "parcel" => json!(flow.act(ShopParcel { order }).await?),
            "sizes" => json!(flow.act(ShopSizes { order }).await?),
            "checked" => json!(flow.recovering().check(is_small).act(ShopTotal { order }).await?),
            _ => json!(flow.act(ShopTotal { order }).await?),
        };
        if self.step == "shipped" {
            flow.act(ShopShip {}).await?;
        }
        Ok(value)
    }
}

pub fn offer(value: impl Serialize) -> Reply {
    Reply::call("resolve_step", json!({ "value": value }))
}

impl Shop {
    /// An agent whose model reads the page of `order`, and offers `value`.
    pub fn finding(
        self,
        book: &Recipes<impl DocumentStore>,
        order: &str,
        value: impl Serialize,
    ) -> Agent<Self> {
        let script = [Reply::call("page", json!({ "order": order })), offer(value)];
        self.into_agent(ScriptedModel::new(script))
            .recipes(book.clone())
            .sessions(MemoryJournal::new())
    }

    /// An agent whose model gives up, so that its output is a recipe's value or null.
    pub fn unaided(self, book: &Recipes<impl DocumentStore>) -> Agent<Self> {
        let script = [Reply::call("give_up", json!({"reason": "no"}))];
        self.into_agent(ScriptedModel::new(script))
            .recipes(book.clone())
            .sessions(MemoryJournal::new())
    }

    /// Lets the agent recover `value`.
    pub async fn teach(
        self,
        book: &Recipes<impl DocumentStore>,
        order: &str,
        value: impl Serialize,
    ) {
        let outcome = self.finding(book, order, &value).run(order).await.unwrap();
        assert_eq!((outcome.output, &outcome.recovered[0].recipe), (json!(value), &None));
    }

    /// What the recipes make of it.
    pub async fn answer(self, book: &Recipes<impl DocumentStore>) -> Value {
        self.unaided(book).run("Z-99").await.unwrap().output
    }
}

pub const ORDERS: [(&str, u32); 3] = [("A-11", 450), ("B-22", 725), ("C-33", 1299)];

/// Teaches the page of [`costing`], in runs that `set` has prepared.
pub async fn train_with(book: &Recipes<impl DocumentStore>, set: impl Fn(Run<Shop>) -> Run<Shop>) {
    for (order, cents) in ORDERS {
        let outcome = set(costing(cents).finding(book, order, cents).run(order)).await.unwrap();
        assert_eq!(outcome.output, cents);
    }
}

pub async fn trained() -> Recipes {
    let book = Recipes::in_memory();
    train_with(&book, |run| run).await;
    book
}

/// The run's output, and the errors that its recipe book reported.
pub async fn with_errors(run: Run<Shop>) -> (Value, Vec<Error>) {
    let (sender, errors) = std::sync::mpsc::channel();
    let outcome = run.on_event(move |event| {
        if let Event::HookFailed { error, .. } = event {
            sender.send(error.clone()).unwrap();
        }
    });
    (outcome.await.unwrap().output, errors.try_iter().collect())
}
