//! What is learnt, and when it applies.

use crate::common::*;

#[tokio::test]
async fn three_independent_recoveries_make_a_recipe() {
    let book = Recipes::in_memory();
    for (order, cents) in ORDERS {
        assert_eq!(costing(80).answer(&book).await, Value::Null);
        costing(cents).teach(&book, order, cents).await;
        if order != "C-33" {
            costing(cents).teach(&book, order, cents).await;
        }
    }
    let outcome = costing(80).unaided(&book).run("Z-99").await.unwrap();
    assert_eq!((outcome.output, outcome.usage.model_calls), (json!(80), 0));
    let [info] = &book.list().await.unwrap()[..] else { panic!() };
    assert_eq!(outcome.recovered[0].recipe.as_ref(), Some(&info.id));
    assert_eq!(
        json!(info),
        json!({"id": info.id, "agent": "Shop", "tool": "total", "calls": ["page"], "trusted": true, "recoveries": 3, "uses": 1})
    );
}

#[tokio::test]
async fn one_recovery_is_never_enough() {
    let book = Recipes::in_memory().trust_after(0);
    costing(450).teach(&book, "A-11", 450).await;
    assert_eq!(costing(80).answer(&book).await, Value::Null);
    costing(725).teach(&book, "B-22", 725).await;
    assert_eq!(costing(80).answer(&book).await, 80);
}

#[tokio::test]
async fn another_failure_or_another_text_goes_to_the_agent() {
    let book = trained().await;
    let deleted = Shop { error: "order ORDER has been deleted".into(), ..costing(80) };
    assert_eq!(deleted.answer(&book).await, Value::Null);
    for page in [
        "Order ORDER\nOld total: 80 cents\nThank you",
        "Order ORDER\nTotal: 80 cents each\nThank you",
        "Order ORDER\nTotal: 80 cents\nThank you\nTotal: 90 cents",
        "Order ORDER\nTotal: -80 cents\nThank you",
        "Order ORDER\nTotal: 1,080 cents\nThank you",
    ] {
        assert_eq!(shop("total", page).answer(&book).await, Value::Null, "{page}");
    }
}

/// A page on which the total is far from both ends.
fn long_page(top: &str, product: &str, cents: u32, bottom: &str) -> Shop {
    let terms = "We ship on weekdays, and take returns for thirty days from the day of delivery.";
    shop("total", format!("{top}\n{product}\n{terms}\nTotal: {cents} cents\n{terms}\n{bottom}"))
}

#[tokio::test]
async fn a_change_of_meaning_far_from_the_value_goes_to_the_agent() {
    let (book, top, bottom) = (Recipes::in_memory(), "Order ORDER, in €", "Tax is included.");
    for ((order, cents), product) in ORDERS.into_iter().zip(["Lamp", "Oak desk", "Chair"]) {
        long_page(top, product, cents, bottom).teach(&book, order, cents).await;
    }
    assert_eq!(long_page(top, "Tall green vase", 80, bottom).answer(&book).await, 80);
    for (top, bottom) in [
        ("Order ORDER, in ¥", bottom),
        ("Sample order ORDER, in €", bottom),
        ("Cancelled\nOrder ORDER, in €", bottom),
        (top, "Tax is not included."),
        (top, "Tax is included. Per month."),
        (top, ""),
    ] {
        let answer = long_page(top, "Lamp", 80, bottom).answer(&book).await;
        assert_eq!(answer, Value::Null, "{top} {bottom}");
    }
}

#[tokio::test]
async fn a_misfit_starts_a_candidate_and_leaves_a_trusted_recipe_as_it_is() {
    let book = trained().await;
    let changed = |cents| shop("total", format!("Order ORDER\nTotal: {cents} cents\nGoodbye"));
    for (order, cents) in ORDERS {
        assert_eq!(changed(80).answer(&book).await, Value::Null);
        changed(cents).teach(&book, order, cents).await;
    }
    assert_eq!(
        (changed(80).answer(&book).await, costing(90).answer(&book).await),
        (json!(80), json!(90))
    );
    assert_eq!(book.list().await.unwrap().len(), 2);
}

#[tokio::test]
async fn recoveries_under_different_labels_do_not_agree() {
    let book = Recipes::in_memory();
    for ((order, cents), label) in ORDERS.into_iter().zip(["Total", "Sum", "Due"]) {
        let page = format!("{label}: EUR {}.{} today", cents / 100, cents % 100);
        shop("total", page).teach(&book, order, cents).await;
    }
    assert_eq!(book.list().await.unwrap().len(), 3);
    assert_eq!(shop("total", "Postage: EUR 4.00 today").answer(&book).await, Value::Null);
}

#[tokio::test]
async fn a_value_in_the_error_needs_no_call() {
    let book = Recipes::in_memory();
    let failing = |cents| Shop { error: format!("bad price: {cents} cents"), ..shop("price", "") };
    for (order, cents) in ORDERS {
        failing(cents).teach(&book, order, f64::from(cents) / 100.0).await;
    }
    assert_eq!(
        (failing(1999).answer(&book).await, failing(700).answer(&book).await),
        (json!(19.99), json!(7.0))
    );
    assert!(book.list().await.unwrap()[0].calls.is_empty());
}

pub fn parcel(customer: &str, delivery: &str, paid: &str, grams: u32, note: &str) -> Shop {
    let page = format!(
        "Customer: {customer}\nDelivery: {delivery}\nPaid: {paid}\nWeight: {grams} grams\nNote: {note}"
    );
    shop("parcel", page)
}

pub const PARCELS: [(&str, &str, u32); 3] = [
    ("KQX-7731905", "Ada Lovelace", 8_812_345),
    ("KQX-7731906", "Alan Turing", 8_823_456),
    ("KQX-7731907", "Grace Hopper", 8_834_567),
];

pub async fn teach_parcel(book: &Recipes, (order, customer, grams): (&str, &str, u32)) {
    let value = json!({"customer": customer, "delivery": "lost", "paid": true, "weight_grams": grams, "note": "fragile"});
    parcel(customer, "Lost", "yes", grams, "fragile").teach(book, order, value).await;
}

#[tokio::test]
async fn a_struct_of_text_a_variant_a_boolean_and_a_number_is_read() {
    let book = Recipes::in_memory();
    for taught in PARCELS {
        teach_parcel(&book, taught).await;
    }
    assert_eq!(
        parcel("José Núñez", "IN TRANSIT", "no", 5, "heavy").answer(&book).await,
        json!({"customer": "José Núñez", "delivery": "in_transit", "paid": false, "weight_grams": 5, "note": "heavy"})
    );
    for (customer, delivery, paid) in [
        ("Not Available", "Lost", "no"),
        ("Bo (deceased)", "Lost", "no"),
        ("see below", "Lost", "no"),
        ("Anonymous", "Lost", "no"),
        ("Bo Berg", "not lost", "no"),
        ("Bo Berg", "Lost", "partly"),
    ] {
        let answer = parcel(customer, delivery, paid, 5, "heavy").answer(&book).await;
        assert_eq!(answer, Value::Null, "{customer} {delivery} {paid}");
    }
}

#[tokio::test]
async fn a_value_whose_shape_varies_teaches_nothing() {
    let book = Recipes::in_memory();
    shop("sizes", "Sizes: 38, 40.").teach(&book, "A-11", [38, 40]).await;
    let value = json!({"customer": "Bo", "delivery": "lost", "paid": true, "weight_grams": 5, "note": null});
    parcel("Bo", "Lost", "yes", 5, "").teach(&book, "A-11", value).await;
    assert_eq!(book.list().await.unwrap(), []);
}

#[tokio::test]
async fn a_call_is_learnt_with_a_constant_of_its_schema_and_not_with_free_text() {
    for (name, argument, is_learnt) in [("section", "billing", true), ("search", "amount", false)] {
        let book = Recipes::in_memory();
        for (order, cents) in ORDERS {
            let script =
                [Reply::call("page", json!({ "order": order, name: argument })), offer(cents)];
            let agent = costing(cents).into_agent(ScriptedModel::new(script)).recipes(book.clone());
            assert_eq!(agent.run(order).await.unwrap().output, cents);
        }
        let (sender, calls) = std::sync::mpsc::channel();
        let run = costing(80).unaided(&book).run("Z-99").on_event(move |event| {
            if let Event::ToolCompleted { call, .. } = event
                && call.name == "page"
            {
                sender.send(call.parse_arguments().unwrap()).unwrap();
            }
        });
        assert_eq!(run.await.unwrap().output == 80, is_learnt);
        assert_eq!(
            calls.try_recv().ok(),
            is_learnt.then(|| json!({"order": "Z-99", "section": "billing"}))
        );
    }
}

#[tokio::test]
async fn recipes_that_disagree_decline_and_the_one_that_was_wrong_is_dropped() {
    let book = Recipes::in_memory();
    for label in ["Sum", "Due"] {
        for ((order, cents), word) in ORDERS.into_iter().zip(["red", "green", "blue"]) {
            let page = format!("{word}, {word}; {label}: {cents} cents; {word}, {word}");
            shop("total", page).teach(&book, order, cents).await;
        }
    }
    let both = || shop("total", "pink; Sum: 80 cents; Due: 70 cents; pink");
    assert_eq!(shop("total", "pink; Sum: 80 cents; pink").answer(&book).await, 80);
    assert_eq!(both().answer(&book).await, Value::Null);

    let trusted = async || book.list().await.unwrap().iter().filter(|it| it.trusted).count();
    assert_eq!(trusted().await, 2);
    both().teach(&book, "Z-99", 70).await;
    assert_eq!((trusted().await, both().answer(&book).await), (1, json!(70)));
}

#[tokio::test]
async fn candidates_are_bounded_and_drive_out_no_trusted_recipe() {
    let book = trained().await;
    for letter in 'b'..='z' {
        Shop { error: format!("fault{letter}"), ..costing(5) }.teach(&book, "A-11", 5).await;
    }
    assert_eq!(book.list().await.unwrap().len(), 9);
    assert_eq!(costing(80).answer(&book).await, 80);
}
