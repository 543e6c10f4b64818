//! Texts from many domains, with the values that each does and does not support.
//!
//! The cases in `fixtures/evidence.jsonl` are model-labelled. Each line is a step, its error, a
//! page, the values that must pass and those that must not. A true value that is worded too freely
//! to be accepted is in neither list.

use amphi::Unit;

use crate::common::*;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Open,
    Pending,
    Closed,
    Shipped,
    Delivered,
    Cancelled,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Progress {
    Queued,
    Running,
    Passed,
    Failed,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Bill {
    vendor: String,
    total_cents: u32,
    paid: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Flight {
    airline: String,
    delay_minutes: u32,
}

/// Declares `Reader`, whose workflow takes one of these steps, and fails in it.
macro_rules! steps {
    ($($doc:literal $name:ident($subject:ident) -> $output:ty;)*) => {
        $(
            #[doc = $doc]
            #[tool(read_only)]
            fn $name($subject: &str, cx: &ToolContext) -> Result<$output> {
                let _ = $subject;
                Err(Error::other(cx.context::<(String, String)>()?.0))
            }
        )*

        struct Reader(String);

        #[agent(tools(page, $($name),*))]
        impl Reader {
            async fn on_agent(&self, cx: &mut Think<Self>) -> Result<()> {
                if cx.is_recovering() { cx.think(Unit::new("")).await } else { Ok(()) }
            }

            async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<()> {
                $(if self.0 == stringify!($name) {
                    flow.act($name { $subject: "A-42".into() }).await?;
                })*
                Ok(())
            }
        }
    };
}

steps! {
    "Look up an order's total, in cents." total(order) -> u32;
    "Read an item's price from the supplier's feed, in cents." price(sku) -> u32;
    "Count the units of a product in stock." stock(sku) -> u32;
    "Say how many days late an order is." days_late(order) -> u32;
    "Find out how many days late an order is." track(order) -> u32;
    "Look up an account's balance, in dollars." balance(account) -> f64;
    "Give the name of the ticket's assignee." assignee(ticket) -> String;
    "Give an order's status." status(order) -> Stage;
    "Say whether the order is paid." is_paid(order) -> bool;
    "List a ticket's labels." labels(ticket) -> Vec<String>;
    "List the seats of a booking." seats(booking) -> Vec<u32>;
    "Read an invoice." bill(invoice) -> Bill;
    "Read a station's temperature, in degrees Celsius." temperature(station) -> f64;
    "Count the pages of a book." pages(book) -> u32;
    "Look up an employee's yearly salary, in dollars." salary(employee) -> u32;
    "Give the author of a book." author(book) -> String;
    "Give the state of a commit's build." build(commit) -> Progress;
    "Say whether a pet is vaccinated." is_vaccinated(pet) -> bool;
    "List the allergens in a dish." allergens(dish) -> Vec<String>;
    "Describe a flight." flight(code) -> Flight;
}

/// Fetch a page.
#[tool(read_only)]
fn page(key: &str, cx: &ToolContext) -> Result<String> {
    let _ = key;
    Ok(cx.context::<(String, String)>()?.1)
}

/// Whether the workflow goes on with `value`, if the model reads the page and insists on it.
async fn is_accepted(step: &str, error: &str, text: &str, value: &Value) -> bool {
    let offer = || Reply::call("resolve_step", json!({ "value": value }));
    let read = Reply::call("page", json!({"key": "A-42"}));
    let agent =
        Reader(step.into()).into_agent(ScriptedModel::new([read, offer(), offer(), "no".into()]));
    let error = if error.is_empty() { "see the page" } else { error };
    let run = agent.run("What about A-42?").context((error.to_owned(), text.to_owned()));
    !run.await.unwrap().recovered.is_empty()
}

#[tokio::test]
async fn a_value_counts_only_where_the_words_around_it_are_explained() {
    let mut misjudged = Vec::new();
    for line in include_str!("../fixtures/evidence.jsonl").lines() {
        let (step, error, text, right, wrong): (String, String, String, Vec<Value>, Vec<Value>) =
            serde_json::from_str(line).unwrap();
        for value in right.iter().chain(&wrong) {
            if is_accepted(&step, &error, &text, value).await != right.contains(value) {
                misjudged.push(format!("{value} in {line}"));
            }
        }
    }
    assert!(misjudged.is_empty(), "{misjudged:#?}");
}

#[test]
fn no_layout_makes_the_search_panic() {
    let pieces = "(A-42|total|paid|labels|assignee|from|to|changed|says|number|of|bug|7|<b>|</td>|[|{}()\\[\\]:,.'’\"$<\n -]|İ){0,24}";
    let offers = [
        ("total", json!(7)),
        ("assignee", json!("bug")),
        ("labels", json!(["bug", ""])),
        ("seats", json!([7, 7])),
        ("is_paid", json!(false)),
    ];
    proptest::proptest!(seeded(100), |(text in pieces)| {
        for (step, value) in &offers {
            block_on(is_accepted(step, &text, &text, value));
        }
    });
}
