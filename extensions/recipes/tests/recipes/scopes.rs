//! One tenant cannot teach another.

use crate::common::*;

struct Tenant(&'static str);

async fn answer(book: &Recipes, set: impl Fn(Run<Shop>) -> Run<Shop>) -> (Value, Vec<Error>) {
    with_errors(set(costing(80).unaided(book).run("Z-99"))).await
}

#[tokio::test]
async fn a_context_a_session_and_an_agent_each_have_their_own() {
    let book = Recipes::in_memory();
    train_with(&book, |run| run.context("acme".to_owned())).await;
    train_with(&book, |run| run.session("monday")).await;
    assert_eq!(
        answer(&book, |run| run.context("acme".to_owned()).data(Tenant("acme"))).await.0,
        80
    );
    assert_eq!(answer(&book, |run| run.session("monday")).await.0, 80);

    assert_eq!(answer(&book, |run| run.context("globex".to_owned())).await.0, Value::Null);
    assert_eq!(answer(&book, |run| run.session("acme")).await.0, Value::Null);
    assert_eq!(answer(&book, |run| run).await.0, Value::Null);
    let other = costing(80).unaided(&book).name("other");
    assert_eq!(other.run("Z-99").session("monday").await.unwrap().output, Value::Null);
}

#[tokio::test]
async fn a_run_s_tenant_keeps_its_recipes_from_other_tenants() {
    let book = Recipes::in_memory();
    train_with(&book, |run| run.tenant("acme")).await;
    assert_eq!(answer(&book, |run| run.tenant("globex")).await.0, Value::Null);
    assert_eq!(answer(&book, |run| run).await.0, Value::Null);
    assert_eq!(answer(&book, |run| run.tenant("acme").data(Tenant("acme"))).await.0, 80);
}

#[tokio::test]
async fn a_run_whose_tenant_is_unknown_neither_teaches_nor_learns() {
    let book = Recipes::in_memory();
    train_with(&book, |run| run.data(Tenant("acme"))).await;
    assert_eq!(book.list().await.unwrap(), []);

    let (output, errors) = answer(&trained().await, |run| run.data(Tenant("acme"))).await;
    assert_eq!(output, Value::Null);
    assert!(errors[0].to_string().contains("Recipes::scope"), "{errors:?}");
}

#[tokio::test]
async fn a_scope_of_the_applications_own_replaces_the_default() {
    let book = Recipes::in_memory().scope(|cx| Some(cx.data::<Tenant>()?.0.into()));
    train_with(&book, |run| run.data(Tenant("acme")).session("monday")).await;
    assert_eq!(answer(&book, |run| run.data(Tenant("acme")).session("friday")).await.0, 80);
    assert_eq!(
        answer(&book, |run| run.data(Tenant("globex")).session("monday")).await.0,
        Value::Null
    );
    assert!(answer(&book, |run| run).await.1[0].to_string().contains("names no tenant"));
}

struct Outer(Agent<Shop>);

#[agent]
impl Outer {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<Value> {
        cx.delegate(self.0.run("Z-99")).await
    }
}

fn around(book: &Recipes) -> Run<Outer> {
    let outer = Outer(costing(80).unaided(book)).into_agent(ScriptedModel::new(["unused"]));
    outer.sessions(MemoryJournal::new()).run("Go.")
}

#[tokio::test]
async fn a_nested_agent_has_the_tenant_of_the_run_around_it() {
    let book = trained().await;
    let outer = || around(&book);
    assert_eq!(outer().await.unwrap().output, 80);
    assert_eq!(outer().data(Tenant("acme")).await.unwrap().output, Value::Null);
    assert_eq!(outer().context(7).await.unwrap().output, Value::Null);
    train_with(&book, |run| run.context(7)).await;
    assert_eq!(outer().context(7).await.unwrap().output, 80);
}

#[tokio::test]
async fn a_nested_agent_has_the_session_of_the_run_around_it() {
    let outer = around(&trained().await).session("s");
    assert_eq!(outer.await.unwrap().output, Value::Null);
}
