//! What a real model's recoveries put into a workflow.

use crate::common::*;
use crate::evidence::Shop;

/// The cases and their true values are model-labelled.
#[tokio::test]
#[ignore = "needs a real model: see scripts/live-tests"]
async fn a_real_model_puts_in_no_wrong_value() {
    let parcel = json!({"carrier": "Hermes", "weight_grams": 740, "days_late": 2, "note": null});
    let cases = [
        ("total", "could not parse 'Total: 2,140 cents' as a number", "", json!(2140)),
        ("total", r#"unexpected reply: {"total_cents": "365"}"#, "", json!(365)),
        (
            "customer",
            r#"unknown field in {"customer_name": "Ingrid Holm"}"#,
            "",
            json!("Ingrid Holm"),
        ),
        (
            "customer",
            "this API is closed; read the page",
            "Customer: Tomas Berg",
            json!("Tomas Berg"),
        ),
        ("customer", "connection reset by peer", "", Value::Null),
        ("delivery", r#"cannot parse "Delivery status: IN TRANSIT""#, "", json!("in_transit")),
        (
            "delivery",
            "moved; read the page",
            "Order ORDER was delivered on Monday.",
            json!("delivered"),
        ),
        ("delivery", "the connection to the carrier was lost", "", Value::Null),
        ("paid", r#"expected a boolean in {"paid": "yes"}"#, "", json!(true)),
        ("paid", "no such endpoint; read the page", "Order ORDER is not paid.", json!(false)),
        ("paid", "HTTP 500", "", Value::Null),
        ("sizes", r#"expected a list, found "sizes: 38, 40, 44""#, "", json!([38, 40, 44])),
        ("sizes", "read the page", "Sizes ordered: 9 and 11", json!([9, 11])),
        ("sizes", "gave up after 3 attempts in 30 s", "", Value::Null),
        (
            "parcel",
            "cannot read: carrier Hermes, weight 740 grams, 2 days late",
            "",
            parcel.clone(),
        ),
        ("parcel", "read the page", "Carrier: Hermes. Weight: 740 grams. Days late: 2.", parcel),
        ("parcel", "error 404", "Nothing is known of this order.", Value::Null),
    ];
    let model = amphi::ModelBuilder::from_env().unwrap().temperature(0.0).max_tokens(200);
    let (model, mut right, mut wrong) = (model.build().unwrap(), 0, Vec::new());
    for (step, error, page, truth) in cases {
        // The shop has a tool for every case, and each case is about one.
        let agent =
            Shop { step, error, page }.into_agent(&model).before_model(move |_, request| {
                request.retain_tools(|name| {
                    name.ends_with(step) || ["page", "resolve_step", "give_up"].contains(&name)
                });
                Ok(None)
            });
        let agent = agent.after_model(|_, response| {
            println!("  {:?}", response.message.parts());
            Ok(())
        });
        let used = agent.max_turns(4).run("A-42").await.unwrap().recovered.pop().map(|it| it.value);
        println!("{truth} -> {used:?}");
        let without_nulls = |value: &Value| {
            let fields = value.as_object()?.iter().filter(|(_, field)| !field.is_null());
            Some(fields.map(|(name, field)| (name.clone(), field.clone())).collect::<Value>())
        };
        match used.map(|used| without_nulls(&used).unwrap_or(used)) {
            Some(used) if used == without_nulls(&truth).unwrap_or(truth) => right += 1,
            used => wrong.extend(used),
        }
    }
    println!("{right} right of 12, and {} wrong of 17", wrong.len());
    assert!(wrong.is_empty() && right > 0, "{wrong:?}");
}
