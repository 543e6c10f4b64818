//! An alias is read as serde reads it, or else goes back to the model.

use std::collections::BTreeMap;

use crate::arguments::seen;
use crate::common::*;

#[derive(Debug, Deserialize, JsonSchema)]
#[expect(dead_code, reason = "only `Debug` reads them")]
enum Op {
    Delete(String),
    #[serde(alias = "get")]
    Read(String),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
#[expect(dead_code, reason = "only `Debug` reads them")]
enum Job {
    File {
        op: Op,
    },
    Sort {
        #[serde(alias = "desc")]
        descending: bool,
        by: Option<String>,
    },
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[expect(dead_code, reason = "only `Debug` reads them")]
enum Who {
    User {
        #[serde(alias = "user")]
        user_id: u32,
    },
    Group {
        group_id: u32,
    },
}

/// Work.
#[tool]
fn work(jobs: Option<Vec<Job>>, who: Option<Who>) -> String {
    format!("{:?} {who:?}", jobs.unwrap_or_default().last())
}

#[tokio::test]
async fn an_alias_is_never_taken_for_a_name_that_it_merely_excludes() {
    for arguments in
        [json!({"jobs": [{"kind": "File", "op": {"get": "a"}}]}), json!({"who": {"user": 7}})]
    {
        assert_has(call(tools![work], arguments).await.unwrap_err(), "invalid arguments");
    }
}

#[tokio::test]
async fn every_item_of_a_long_list_is_respelt() {
    let jobs = vec![json!({"kind": "Sort", "desc": true}); 3000];
    assert_eq!(
        call(tools![work], json!({ "jobs": jobs })).await.unwrap(),
        "Some(Sort { descending: true, by: None }) None"
    );
}

#[tokio::test]
async fn an_open_object_lets_no_alias_or_hidden_field_through() {
    #[derive(Debug, Deserialize, JsonSchema)]
    struct Payment {
        #[serde(alias = "amount")]
        #[schemars(range(max = 100))]
        cents: Option<u32>,
        #[serde(default)]
        #[schemars(skip)]
        is_admin: bool,
    }
    /// Pay.
    #[tool]
    fn pay(
        #[arg(flatten)] payment: Payment,
        #[arg(flatten)] rest: BTreeMap<String, Value>,
    ) -> String {
        format!("{:?} {} {:?}", payment.cents, payment.is_admin, rest.keys())
    }
    assert_has(
        call(tools![pay], json!({"amount": 5000})).await.unwrap_err(),
        "`cents`: must be at most 100",
    );
    assert_eq!(seen(tools![pay], r#"{"amount": 5}"#).await.unwrap(), json!({"cents": 5}));
    assert_eq!(
        call(tools![pay], json!({"cents": 5, "is_admin": true})).await.unwrap(),
        r#"Some(5) false ["is_admin"]"#
    );
}
