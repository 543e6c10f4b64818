//! Gates and the action set, without the other parts.

use amphi_bounds::{ActionSet, Book, Gate, Tier};
use amphi_core::prelude::*;
use amphi_core::{ErrorKind, ToolCall};
use serde_json::json;

use crate::world::*;

fn book() -> Book {
    let yaml = "contracts:
  - {name: worker, status: active, scope: shop, tier: act, allows: [bounce, ghost, Wipe]}
  - {name: cache, status: active, scope: shop, tier: propose, allows: [bounce, flush, probe]}
  - {name: database, status: draft, scope: shop, tier: act, allows: [bounce, restart, phantom]}
  - {name: watch, status: active, scope: shop, allows: [broken, tune]}
  - {name: mail, status: active, scope: office, tier: act, allows: [bounce]}";
    Book::parse("book.yaml", yaml).unwrap()
}

/// Restart a service.
#[tool]
fn bounce(service: Option<String>) -> Option<String> {
    service
}

fn tools() -> ToolSet {
    all_tools().with(tools![bounce])
}

fn ruling(set: &ActionSet, call: ToolCall) -> String {
    match set.permit(&tools(), &call) {
        Ok(permit) if permit.needs_approval => format!("proposed under {}", permit.contract),
        Ok(permit) => format!("allowed under {}", permit.contract),
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Refused);
            error.to_string()
        }
    }
}

#[test]
fn a_gate_picks_by_status_scope_and_tier() {
    let book = book();
    let names = |gate: Gate| gate.grants(&book).iter().map(|c| &*c.name).collect::<Vec<_>>();
    assert_eq!(names(Gate::scope("Shop")), ["worker", "cache", "watch"]);
    assert_eq!(names(Gate::scope("shop").at_least(Tier::Propose)), ["worker", "cache"]);
    assert_eq!(names(Gate::any_scope().at_least(Tier::Act)), ["worker", "mail"]);
    assert_eq!(names(Gate::any_scope().active_status("Draft")), ["database"]);
    assert!(names(Gate::scope("")).is_empty());
}

#[test]
fn a_call_needs_a_tool_and_a_contract_and_each_refusal_says_why() {
    let set = ActionSet::new(book(), Gate::scope("shop"));
    for (tool, expected) in [
        ("bounce", "allowed under worker"),
        ("flush", "proposed under cache"),
        ("probe", "allowed under cache"),
        ("broken", "allowed under watch"),
        ("ghost", "no tool is named \"ghost\""),
        ("tune", "its tier is observe, and the tool is not read-only"),
        ("restart", "`database` does not allow `restart`: its status is `draft`, not `active`"),
        ("wipe", "it spells the name in another letter case"),
    ] {
        let found = ruling(&set, call(tool));
        assert!(found.ends_with(expected), "{tool}: {found}");
    }
    let nothing = ActionSet::new(Book::parse("b", "contracts: []").unwrap(), Gate::any_scope());
    assert_eq!(ruling(&nothing, call("probe")), "no contract allows `probe`");
}

#[test]
fn leave_for_one_target_is_no_leave_for_another() {
    let set = ActionSet::new(book(), Gate::scope("shop")).target("bounce", "service");
    for (service, expected) in [
        (json!("worker"), "allowed under worker"),
        (json!("cache"), "proposed under cache"),
        (json!("database"), "its status is `draft`, not `active`"),
        (json!("mail"), "its scope is `office`, not `shop`"),
        (json!("Worker"), "no contract named \"Worker\" allows `bounce`"),
        (json!(null), "`bounce` must name its contract in `service`"),
    ] {
        let found = ruling(&set, ToolCall::new("bounce", json!({"service": service})));
        assert!(found.ends_with(expected), "{service}: {found}");
    }
}

#[test]
fn names_that_no_tool_implements_are_listed() {
    let missing: Vec<_> = book().unimplemented(&tools()).into_iter().map(|m| m.tool).collect();
    assert_eq!(missing, ["ghost", "Wipe", "phantom"]);

    let set = ActionSet::new(book(), Gate::scope("shop")).target("bounce", "servcie");
    assert_eq!(
        set.verify(&tools()).unwrap_err().message(),
        "book.yaml:2: `worker` allows `ghost`, but no tool has that name\n\
         book.yaml:2: `worker` allows `Wipe`, but no tool has that name\n\
         the target `servcie` is no argument of a tool `bounce`"
    );
    ActionSet::new(book(), Gate::scope("office"))
        .target("bounce", "service")
        .verify(&tools())
        .unwrap();
}

#[tokio::test]
async fn the_set_is_a_guard_on_its_own() {
    let world = World::new();
    let agent = Agent::new(asking(&["probe", "flush", "tune", "wipe"])).tools(tools());
    world.run(&agent.guard(ActionSet::new(book(), Gate::scope("shop")))).await.unwrap();
    assert_eq!(world.ran(), ["probe"]);
}

#[tokio::test]
async fn a_providers_own_tool_needs_a_contract() {
    use amphi_bounds::Bounds;
    use amphi_core::ProviderTool;
    use amphi_core::testing::ScriptedModel;

    let world = World::new();
    let set = |tier: &str, allows: &str| {
        let contract =
            format!("{{name: a, status: active, scope: shop, tier: {tier}, allows: [{allows}]}}");
        let book = Book::parse("book.yaml", &format!("contracts: [{contract}]")).unwrap();
        Bounds::new(ActionSet::new(book, Gate::scope("shop")), world.armed(), world.ledger.clone())
            .period(|| Ok(period()))
    };
    for (bounds, tool, is_admitted) in [
        (set("observe", "web_search"), ProviderTool::web_search(), true),
        (set("act", "code_execution"), ProviderTool::code_execution(), true),
        (set("act", "web_fetch"), ProviderTool::web_search(), false),
        (set("propose", "code_execution"), ProviderTool::code_execution(), false),
        (
            Bounds::without_contracts(world.armed(), world.ledger.clone()),
            ProviderTool::web_search(),
            false,
        ),
    ] {
        let model = ScriptedModel::new(["Found."]);
        let ended = Agent::new(&model).tools(tool).guard(bounds).run("Look.").await;
        let refusal = (!is_admitted).then_some(ErrorKind::Refused);
        assert_eq!(
            (ended.err().map(|it| it.kind()), model.requests().len()),
            (refusal, is_admitted.into())
        );
    }
}
