//! Which values a recovery may put into a workflow, whatever its model offers.

use std::sync::Arc;

use amphi::recovery::Source;
use amphi::{Answer, ApprovalRequest, MemoryJournal, Recovered, Resolution, RunContext, Unit};

use crate::common::*;

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    InTransit,
    Delivered,
    Lost,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parcel {
    carrier: String,
    weight_grams: u32,
    days_late: u32,
    note: Option<String>,
}

/// A workflow of one step, which fails with `error`. The agent can also read `page`.
#[derive(Clone, Default)]
pub struct Shop {
    pub step: &'static str,
    pub error: &'static str,
    pub page: &'static str,
}

fn json_of<T: Answer + Serialize>(value: Result<T>) -> Result<Value> {
    Ok(json!(value?))
}

#[agent]
impl Shop {
    /// Look up an order's total, in cents.
    #[tool(read_only)]
    fn order_total(&self, order: &str) -> Result<u32, &str> {
        (order == "B-17").then_some(950).ok_or(self.error)
    }

    /// Look up an order's price in euros.
    #[tool(read_only)]
    fn price(&self, order: &str) -> Result<f64, &str> {
        self.fail(order)
    }

    /// Give the name of the order's customer.
    #[tool(read_only)]
    fn customer(&self, order: &str) -> Result<String, &str> {
        (order == "B-17").then(|| "Bo".into()).ok_or(self.error)
    }

    /// Say how the delivery stands.
    #[tool(read_only)]
    fn delivery(&self, order: &str) -> Result<Delivery, &str> {
        self.fail(order)
    }

    /// Say whether the order is paid.
    #[tool(read_only)]
    fn is_paid(&self, order: &str) -> Result<bool, &str> {
        self.fail(order)
    }

    /// List the sizes that were ordered.
    #[tool(read_only)]
    fn sizes(&self, order: &str) -> Result<Vec<u32>, &str> {
        self.fail(order)
    }

    /// Describe the parcel.
    #[tool(read_only)]
    fn parcel(&self, order: &str) -> Result<Parcel, &str> {
        self.fail(order)
    }

    fn fail<T>(&self, _order: &str) -> Result<T, &str> {
        Err(self.error)
    }

    /// Look up how many items an order has.
    #[tool(read_only)]
    fn item_count(&self, order: &str) -> usize {
        order.len()
    }

    /// Fetch an order's page.
    #[tool(read_only)]
    fn page(&self, order: &str) -> String {
        self.page.replace("ORDER", order)
    }

    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<Value> {
        if cx.is_recovering() {
            cx.think::<()>(Unit::new(format!("Find the order's {}.", self.step))).await?
        }
        Ok("given up".into())
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<Value> {
        let order = || "A-42".to_owned();
        let is_small = async |cents: u32, cx: RunContext| {
            let most = cx.context::<u32>()?;
            if cents <= most {
                Ok(())
            } else {
                Err(Error::other(format!("no order is over {most}")))
            }
        };
        match self.step {
            "total" => json_of(flow.act(ShopOrderTotal { order: order() }).await),
            "second total" => {
                flow.act(ShopOrderTotal { order: "B-17".into() }).await?;
                json_of(flow.act(ShopOrderTotal { order: order() }).await)
            }
            "total after page" => {
                flow.act(ShopPage { order: order() }).await?;
                json_of(flow.act(ShopOrderTotal { order: order() }).await)
            }
            "judged" => {
                json_of(flow.recovering().may_judge().act(ShopOrderTotal { order: order() }).await)
            }
            "checked" => json_of(
                flow.recovering().check(is_small).act(ShopOrderTotal { order: order() }).await,
            ),
            "price" => json_of(flow.act(ShopPrice { order: order() }).await),
            "customer" => json_of(flow.act(ShopCustomer { order: order() }).await),
            "delivery" => json_of(flow.act(ShopDelivery { order: order() }).await),
            "paid" => json_of(flow.act(ShopIsPaid { order: order() }).await),
            "sizes" => json_of(flow.act(ShopSizes { order: order() }).await),
            _ => json_of(flow.act(ShopParcel { order: order() }).await),
        }
    }
}

pub fn offer(value: impl Serialize) -> Reply {
    Reply::call("resolve_step", json!({ "value": value }))
}

/// What the workflow goes on with, if the model reads the page of `order` and insists on `value`.
async fn insist(shop: Shop, order: &str, value: &Value) -> Option<Recovered> {
    let read = Reply::call("page", json!({ "order": order }));
    let model = ScriptedModel::new([read, offer(value), offer(value), "no".into()]);
    shop.into_agent(model).run("What about A-42?").await.unwrap().recovered.pop()
}

/// Each case is an error, a page, the values that must pass and those that must not.
async fn assert_cases(step: &'static str, cases: &[(&'static str, &'static str, Value, Value)]) {
    let mut wrong = Vec::new();
    for (error, page, right, invented) in cases {
        for (values, passes) in [(right, true), (invented, false)] {
            for value in values.as_array().unwrap() {
                if insist(Shop { step, error, page }, "A-42", value).await.is_some() != passes {
                    wrong.push(format!(
                        "{value} should pass: {passes}, with {error:?} and {page:?}"
                    ));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn an_amount_counts_however_it_is_spelt_and_only_in_its_unit() {
    assert_cases(
        "total",
        &[
            ("it now reads 1,299 cents", "", json!([1299]), json!([1, 299, 129900, 0])),
            ("cannot parse \"1.299,50 €\"", "", json!([129950]), json!([1299, 50, 1])),
            ("wanted digits, got '$7'", "", json!([700]), json!([7])),
            ("bad reply {\"totalCents\":\"880\",\"items\":3}", "", json!([880]), json!([3])),
            ("see the page", "<td>Total</td>\n<td>12 345</td>", json!([12345]), json!([12, 345])),
            (
                "see the page",
                "Postage 400 cents. The total for order A-42 is 2900 cents.",
                json!([2900]),
                json!([400, 42, 3300]),
            ),
            ("see the page", "Total: 19,90 EUR", json!([1990]), json!([19, 90])),
            ("see the page", "Versand: 4,90 EUR", json!([]), json!([490])),
            ("see the page", "512", json!([512]), json!([51, 5120])),
        ],
    )
    .await;
    assert_cases(
        "price",
        &[
            ("the page says 725 cents", "", json!([7.25]), json!([725])),
            ("price: EUR 12.50", "", json!([12.5]), json!([1250, 12])),
        ],
    )
    .await;
}

#[tokio::test]
async fn a_number_that_is_said_of_something_else_is_no_evidence() {
    let none = |error, page, invented| (error, page, json!([]), invented);
    assert_cases(
        "total",
        &[
            none("connection reset by peer", "", json!([0, 42, 100])),
            none("HTTP 502 Bad Gateway", "", json!([502])),
            none("upstream returned 504", "", json!([504])),
            none("the total lookup failed after 3 attempts", "", json!([3])),
            none("gave up after three tries and 1500 ms", "", json!([3, 1500])),
            none("no total on page 2 of 7", "", json!([2, 7])),
            none("shard 12 is down since 2026-03-04 10:15", "", json!([12, 2026, 3, 4, 10, 15])),
            none("cannot reach 10.0.0.7:5432 (errno 111)", "", json!([10, 7, 5432, 111])),
            none(
                "{\"status\": 418, \"request_id\": 88120, \"retry_after\": 60}",
                "",
                json!([418, 88120, 60]),
            ),
            none("expected value at line 1 column 17", "", json!([1, 17])),
            none("the rate limit is 100", "", json!([100])),
            none("API v2 was retired; version is 3", "", json!([2, 3])),
            none("see the page", "Total: 3 items", json!([3])),
            none(
                "see the page",
                "Call 555-0100 or wait 24 hours. © 2026",
                json!([555, 100, 24, 2026]),
            ),
            none("see the page", "{\"total\": 950, \"order\": \"B-17\"}", json!([950])),
            none("see the page", "Your order 7731 came to 20.00 EUR", json!([2000, 7731])),
            (
                "see the page",
                "B-17: 950 cents\nA-42: 725 cents\n640 cents for C-3",
                json!([725]),
                json!([950, 640]),
            ),
        ],
    )
    .await;
}

#[tokio::test]
async fn another_calls_result_counts_only_if_it_was_about_the_same_thing() {
    let shop = |step, page| Shop { step, error: "it is down", page };
    assert!(insist(shop("second total", ""), "A-42", &json!(950)).await.is_none());
    assert!(insist(shop("total", "Total: 950 cents"), "B-17", &json!(950)).await.is_none());
    assert!(
        insist(shop("total", "No order says ORDER"), "total 7859 cents", &json!(7859))
            .await
            .is_none()
    );

    let count = Reply::call("item_count", json!({"order": "A-42"}));
    let model = ScriptedModel::new([count, offer(4), offer(4)]);
    assert!(shop("total", "").into_agent(model).run("Go.").await.unwrap().took_over);

    let model = ScriptedModel::new([offer(950)]);
    let outcome =
        shop("total after page", "Total: 950 cents").into_agent(model).run("Go.").await.unwrap();
    assert_eq!(outcome.recovered[0].evidence[0].source, Source::Earlier);
}

#[tokio::test]
async fn text_variants_and_booleans_must_be_stated() {
    assert_cases(
        "customer",
        &[
            (
                "unexpected markup: <b>Ada  Lovelace</b>",
                "",
                json!(["Ada Lovelace", "ada lovelace"]),
                json!(["Ada Byron", "Love", ""]),
            ),
            (
                "connection refused",
                "",
                json!([]),
                json!(["connection refused", "refused", "Unknown"]),
            ),
            ("no customer: service unavailable", "", json!([]), json!(["service unavailable"])),
            ("missing field `name`", "", json!([]), json!(["name"])),
            (
                "see the page",
                "Customer: José Núñez. Sent on Monday.",
                json!(["José Núñez"]),
                json!(["Jose Nunez"]),
            ),
            ("see the page", "Order B-17. Customer: Bo.", json!([]), json!(["Bo"])),
        ],
    )
    .await;
    assert_cases(
        "delivery",
        &[
            (
                "unknown variant `IN TRANSIT`",
                "",
                json!(["in_transit"]),
                json!(["delivered", "lost"]),
            ),
            ("connection lost", "", json!([]), json!(["lost"])),
            (
                "see the page",
                "It has not been delivered, and is in-transit.",
                json!(["in_transit"]),
                json!(["delivered"]),
            ),
        ],
    )
    .await;
    assert_cases(
        "paid",
        &[
            ("expected a boolean in {\"paid\": \"yes\"}", "", json!([true]), json!([false])),
            ("see the page", "This order is not yet paid.", json!([false]), json!([true])),
            ("see the page", "Paid in full.", json!([true]), json!([false])),
            ("see the page", "Paid: no. Gift: true.", json!([false]), json!([true])),
            ("no answer from the server; {\"retry\": true}", "", json!([]), json!([true, false])),
        ],
    )
    .await;
}

#[tokio::test]
async fn every_part_of_a_list_or_a_struct_is_traced() {
    assert_cases(
        "sizes",
        &[
            (
                "cannot read \"sizes: 38, 40 and 42\" on line 7",
                "",
                json!([[38, 40, 42]]),
                json!([[38, 40, 44], [7], []]),
            ),
            ("see the page", "{\"sizes\":[100,200]}", json!([[100, 200]]), json!([[100200]])),
            ("see the page", "Sizes: none", json!([[]]), json!([[0]])),
        ],
    )
    .await;
    let parcel = |carrier, grams, days| json!({"carrier": carrier, "weight_grams": grams, "days_late": days});
    let page = "Carrier: DHL. Weight: 1,250 grams. It is two days late.";
    let invented = json!([parcel("UPS", 1250, 2), parcel("DHL", 2, 1250), parcel("DHL", 1250, 0)]);
    assert_cases("parcel", &[("see the page", page, json!([parcel("DHL", 1250, 2)]), invented)])
        .await;

    let shop = Shop { step: "parcel", error: "see the page", page };
    let recovered = insist(shop, "A-42", &parcel("DHL", 1250, 2)).await.unwrap();
    let parts: Vec<_> =
        recovered.evidence.iter().map(|it| (&*it.part, &page[it.span.clone()])).collect();
    assert_eq!(parts, [("/carrier", "DHL"), ("/days_late", "two"), ("/weight_grams", "1,250")]);
    assert!(recovered.evidence.iter().all(|it| matches!(it.source, Source::Call(_))));
}

#[tokio::test]
async fn a_value_without_evidence_goes_back_with_the_reason() {
    let read = Reply::call("page", json!({"order": "A-42"}));
    let model = ScriptedModel::new([offer(503), read, offer(15), offer(1599)]);
    let shop = Shop { step: "total", error: "HTTP 503", page: "The total is 15.99 EUR." };
    let (events, outcome) = collect(shop.into_agent(&model).run("Go.")).await;
    let told = results(&model.requests()[3].messages);
    assert_has(&told[0], "there it is the `http`");
    assert_has(&told[2], "that is 1599");

    let recovered = outcome.unwrap().recovered.remove(0);
    assert_eq!(
        (recovered.value, &*recovered.evidence[0].quote),
        (json!(1599), "The total is 15.99 EUR.")
    );
    let is_reported = |event: &Event| matches!(event, Event::RecoveryFinished { evidence, .. } if *evidence == recovered.evidence);
    assert!(events.iter().any(is_reported));
}

#[tokio::test]
async fn a_person_decides_on_a_value_that_stays_unproven() {
    let shop = Shop { step: "total", error: "it is down", page: "" };
    for last in [offer(700), "I think it is 700.".into()] {
        let agent = || shop.clone().into_agent(ScriptedModel::new([offer(700), last.clone()]));
        assert_eq!(agent().run("Go.").await.unwrap().output, "given up");

        let denying = agent().approver(async |_| Decision::deny("no"));
        assert_eq!(denying.run("Go.").await.unwrap_err().kind(), ErrorKind::Denied);

        let approving = agent().approver(async |request: Arc<ApprovalRequest>| {
            assert_has(&request.question.reason, "no evidence");
            if request.arguments == json!({"value": 700}) {
                Decision::approve()
            } else {
                Decision::deny("")
            }
        });
        assert_eq!(
            approving.run("Go.").await.unwrap().recovered[0].evidence[0].source,
            Source::Person
        );

        let journal = MemoryJournal::new();
        let durable = agent().journal(journal.clone());
        let wait = durable.run("Go.").await.unwrap_err().waits()[0].clone();
        journal.resolve(&wait, Resolution::Approve(None)).unwrap();
        assert_eq!(durable.resume(wait.run).await.unwrap().output, 700);
    }
}

#[tokio::test]
async fn a_step_can_have_a_check_of_its_own_or_let_the_model_judge() {
    let judged = Shop { step: "judged", error: "two parts, of 300 and 400", page: "" };
    let outcome = judged.into_agent(ScriptedModel::new([offer(700)])).run("Go.").await.unwrap();
    assert_eq!(
        (outcome.output, &outcome.recovered[0].evidence[0].source),
        (json!(700), &Source::Judgement)
    );

    let checked =
        Shop { step: "checked", error: "it was 9000 cents, and is now 700 cents", page: "" };
    let model = ScriptedModel::new([offer(9000), offer(700)]);
    assert_eq!(checked.into_agent(&model).run("Go.").context(1000).await.unwrap().output, 700);
    assert_has(&results(&model.requests()[1].messages)[0], "no order is over 1000");
}

#[test]
fn no_text_makes_the_search_for_evidence_panic() {
    let pieces = "(A-42|B-17|total|order|[0-9]{1,45}|[.,:'\"<>/\\[\\]\\\\ \n€−-]|é|İ|😀|\\\\n|e9|and|not){0,30}";
    let values = [json!(0), json!(u32::MAX), json!("İ é"), json!([1, 2]), json!(false)];
    proptest::proptest!(seeded(150), |(text in pieces)| {
        let text: &str = text.leak();
        for (step, value) in ["total", "price", "customer", "sizes", "paid"].into_iter().zip(&values) {
            block_on(insist(Shop { step, error: text, page: text }, "A-42", value));
        }
    });
}
