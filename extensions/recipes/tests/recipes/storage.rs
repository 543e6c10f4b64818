//! What is stored, and a store that misbehaves.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use amphi_store::Document;

use crate::common::*;
use crate::learning::{PARCELS, parcel, teach_parcel};

#[tokio::test]
async fn nothing_of_a_user_is_stored() {
    let store = MemoryJournal::new();
    let book = Recipes::new(store.clone()).scope(|_| Some("initech".into()));
    for (count, taught) in (1..).zip(PARCELS) {
        teach_parcel(&book, taught).await;
        assert_eq!(book.list().await.unwrap()[0].recoveries, count);
        let [Document { key, body, .. }] = &store.documents("").await.unwrap()[..] else {
            panic!()
        };
        let stored = format!("{key} {body}").to_lowercase();
        let own =
            PARCELS.map(|(order, customer, grams)| format!("{order} {} {grams}", &customer[3..]));
        let all = format!("{} initech fragile lost moved", own.join(" ")).to_lowercase();
        for secret in all.split([' ', '-']).filter(|word| word.len() > 2) {
            assert!(!stored.contains(secret), "{secret} is in {stored}");
        }
    }
}

const FORMATS: [&str; 2] =
    [include_str!("../fixtures/recipes-v1.json"), include_str!("../fixtures/recipes-v2.json")];

async fn holding(fixture: &str, change: impl Fn(&mut Value)) -> (MemoryJournal, Recipes) {
    let mut fixture: Value = serde_json::from_str(fixture).unwrap();
    change(&mut fixture["body"]);
    let (store, body) = (MemoryJournal::new(), fixture["body"].take());
    store.swap_document(fixture["key"].as_str().unwrap(), None, Some(body)).await.unwrap();
    (store.clone(), Recipes::new(store))
}

fn bos_parcel() -> Shop {
    parcel("Bo Berg", "Delivered", "no", 5, "heavy")
}

#[tokio::test]
async fn a_recipe_of_each_format_answers() {
    for fixture in FORMATS {
        assert_eq!(
            bos_parcel().answer(&holding(fixture, |_| ()).await.1).await,
            json!({"customer": "Bo Berg", "delivery": "delivered", "paid": false, "weight_grams": 5, "note": "heavy"})
        );
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_and_left_alone() {
    let (store, book) = holding(FORMATS[1], |body| body["format"] = 3.into()).await;
    let before = store.documents("").await.unwrap();
    let (output, errors) = with_errors(bos_parcel().unaided(&book).run("Z-99")).await;
    assert_eq!(output, Value::Null);
    assert!(errors[0].to_string().contains("format version 3"), "{errors:?}");
    teach_parcel(&book, PARCELS[0]).await;
    assert!(book.list().await.is_err());
    assert_eq!(book.forget_all().await.unwrap(), 0);
    assert_eq!(store.documents("").await.unwrap(), before);
}

#[tokio::test]
async fn a_damaged_document_can_be_forgotten() {
    let (_, book) = holding(FORMATS[1], |body| body["entries"][0]["recipe"] = 7.into()).await;
    assert_eq!(bos_parcel().answer(&book).await, Value::Null);
    assert!(book.list().await.is_err());
    book.forget_all().await.unwrap();
    assert_eq!(book.list().await.unwrap(), []);
}

/// Fails to read or to write, or loses this many swaps.
#[derive(Default)]
struct Faulty {
    store: MemoryJournal,
    fails: &'static str,
    losses: AtomicU32,
}

impl Faulty {
    fn check(&self, action: &str) -> Result<()> {
        if self.fails == action {
            Err(Error::new(ErrorKind::Journal, "the disk is gone"))
        } else {
            Ok(())
        }
    }
}

impl DocumentStore for Faulty {
    async fn document(&self, key: &str) -> Result<Option<Document>> {
        self.check("read")?;
        self.store.document(key).await
    }

    async fn documents(&self, prefix: &str) -> Result<Vec<Document>> {
        self.store.documents(prefix).await
    }

    async fn swap_document(
        &self,
        key: &str,
        version: Option<u64>,
        body: Option<Value>,
    ) -> Result<bool> {
        self.check("write")?;
        let is_lost = self.losses.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
        Ok(!is_lost && self.store.swap_document(key, version, body).await?)
    }
}

#[tokio::test]
async fn a_failing_store_is_an_event_and_the_run_goes_on() {
    for (fails, losses, errors_seen, uses) in
        [("read", 0, 2, 0), ("write", 0, 1, 0), ("", 3, 0, 1), ("", u32::MAX, 1, 0)]
    {
        let store = MemoryJournal::new();
        train_with(&Recipes::new(store.clone()), |run| run).await;
        let book = Recipes::new(Faulty { store, fails, losses: losses.into() });
        let agent = costing(80).finding(&book, "Z-99", 80).journal(MemoryJournal::new());
        let (output, errors) = with_errors(agent.run("Z-99")).await;
        assert_eq!((output, errors.len()), (json!(80), errors_seen), "{fails} {errors:?}");
        assert_eq!(book.list().await.unwrap()[0].uses, uses);
    }
}
