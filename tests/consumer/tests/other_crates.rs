//! Types of other crates as arguments, with the features that the manual names.

use renamed::prelude::*;
use renamed::serde_json::{Value, json};
use renamed::testing::ScriptedModel;

/// Book a room.
#[tool]
fn book(
    id: uuid::Uuid,
    page: &url::Url,
    price: rust_decimal::Decimal,
    tax: Option<bigdecimal::BigDecimal>,
) -> String {
    format!("{id} {page} {price} {}", tax.unwrap_or_default())
}

/// Plan a visit.
#[tool]
fn plan(
    day: chrono::NaiveDate,
    at: chrono::DateTime<chrono::Utc>,
    local: chrono::NaiveDateTime,
    time: chrono::NaiveTime,
    stamp: jiff::Timestamp,
    civil: jiff::civil::DateTime,
) -> String {
    format!("{day}, {at}, {local}, {time}, {stamp}, {civil}")
}

async fn call(name: &str, arguments: Value) -> String {
    let agent = Agent::new(ScriptedModel::default()).tools(tools![book, plan]);
    let ended = agent.call(renamed::ToolCall::new(name, arguments)).await;
    ended.map_or_else(|error| error.to_string(), |outcome| outcome.to_string())
}

#[tokio::test]
async fn ids_urls_and_decimals_are_read_and_checked() {
    let id = "67e55044-10b1-426f-9247-bb680e5fe0c8";
    let mut arguments =
        json!({"id": id, "page": "https://example.com/a", "price": 19.99, "tax": "0.10"});
    assert_eq!(
        call("book", arguments.clone()).await,
        format!("{id} https://example.com/a 19.99 0.10")
    );
    arguments["id"] = "42".into();
    assert!(call("book", arguments).await.contains("`id`: UUID parsing failed"));
}

#[tokio::test]
async fn dates_are_read_and_the_schema_shows_how_to_write_each() {
    let properties = &tools![plan].specs()[0].input_schema["properties"];
    assert_eq!([&properties["day"]["format"], &properties["at"]["format"]], ["date", "date-time"]);
    let example = |name: &str| properties[name]["examples"][0].clone();
    let arguments = json!({
        "day": "2030-01-31", "at": "2030-01-31T10:00:00+01:00", "stamp": "2030-01-31T10:00:00Z",
        "local": example("local"), "time": example("time"), "civil": example("civil"),
    });
    assert_eq!(
        call("plan", arguments).await,
        "2030-01-31, 2030-01-31 09:00:00 UTC, 2030-01-31 14:30:00, 14:30:00, 2030-01-31T10:00:00Z, 2030-01-31T14:30:00"
    );
}
