//! Scores a model on single-turn cases of the Berkeley Function Calling Leaderboard (BFCL).
//!
//!     AMPHI_MODEL=ollama:smol17 cargo run --example bfcl --features eval -- FILE [CASES] [FOLDER]
//!
//! Each line of FILE is a BFCL question with its `ground_truth`. Run it again to go on after an
//! interruption.

use std::collections::BTreeMap;
use std::path::PathBuf;

use amphi::eval::{Call, Case, Eval, Report, Score};
use amphi::prelude::*;
use amphi::{Error, Result, Run};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Entry {
    id: String,
    question: [[Turn; 1]; 1],
    function: Vec<Function>,
    ground_truth: Value,
}

#[derive(Deserialize)]
struct Turn {
    content: String,
}

#[derive(Serialize, Deserialize)]
struct Function {
    name: String,
    description: String,
    parameters: Value,
}

#[derive(Serialize)]
struct Task {
    question: String,
    functions: Vec<Function>,
}

/// The values that each argument may have. `""` means that it may be left out.
type Allowed = BTreeMap<String, Vec<Value>>;

/// `count` cases, spread evenly, since a file has its categories one after another.
fn cases(text: &str, count: usize) -> Result<Vec<Case<Task>>> {
    let entries = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    let entries = entries.into_iter().collect::<Result<Vec<Entry>, _>>()?;
    let (all, count) = (entries.len(), count.min(entries.len()));
    let chosen = entries.into_iter().enumerate().filter(|(index, _)| index * count % all < count);
    let case = |Entry { id, question: [[turn]], function, ground_truth }| {
        Case::new(id, Task { question: turn.content, functions: function }).metadata(ground_truth)
    };
    Ok(chosen.map(|(_, entry)| case(entry)).collect())
}

/// Providers take no dot in a tool's name.
fn tool_name(function: &str) -> String {
    function.replace('.', "_")
}

/// Replaces Python's names of types with JSON Schema's.
fn json_schema(mut schema: Value) -> Value {
    let Some(fields) = schema.as_object_mut() else { return schema };
    match fields.get("type").and_then(Value::as_str) {
        Some("dict") => fields.insert("type".into(), json!("object")),
        Some("float") => fields.insert("type".into(), json!("number")),
        Some("tuple") => fields.insert("type".into(), json!("array")),
        Some("any") => fields.remove("type"),
        _ => None,
    };
    fields.values_mut().for_each(|field| *field = json_schema(field.take()));
    schema
}

/// BFCL scores the first reply, so a call ends the run and an invalid one gets no second try.
fn start(model: &Model, task: &Task) -> Result<Run> {
    let mut agent = Agent::new(model).max_turns(1);
    for Function { name, description, parameters } in &task.functions {
        let schema = json_schema(parameters.clone());
        let tool = Tool::new(tool_name(name), description, schema, async |_, _| Ok("done"))?;
        agent = agent.tools(tool.ends_run());
    }
    Ok(agent.run(&task.question))
}

/// As in BFCL, text is compared without its case, spaces and punctuation.
fn is_same(actual: &Value, allowed: &Value) -> bool {
    let plain = |text: &str| {
        text.replace([' ', ',', '.', '/', '-', '_', '*', '^'], "")
            .replace('\'', "\"")
            .to_lowercase()
    };
    match (actual, allowed) {
        (Value::String(actual), Value::String(allowed)) => plain(actual) == plain(allowed),
        (Value::Number(actual), Value::Number(allowed)) => actual.as_f64() == allowed.as_f64(),
        (Value::Array(actual), Value::Array(allowed)) => {
            actual.len() == allowed.len() && actual.iter().zip(allowed).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(_), Value::Object(_)) => {
            Allowed::deserialize(allowed).is_ok_and(|allowed| fits(actual, &allowed))
        }
        _ => actual == allowed,
    }
}

fn fits(arguments: &Value, allowed: &Allowed) -> bool {
    let has = |(name, values): (&String, &Vec<Value>)| match arguments.get(name) {
        Some(actual) => values.iter().any(|value| is_same(actual, value)),
        None => values.contains(&json!("")),
    };
    arguments.as_object().is_some_and(|given| given.keys().all(|name| allowed.contains_key(name)))
        && allowed.iter().all(has)
}

/// The calls must be those of the ground truth, in any order.
fn score(calls: &[Call], truth: &Value) -> Result<Score> {
    let mut rest: Vec<_> = calls.iter().collect();
    for (name, allowed) in Vec::<BTreeMap<String, Allowed>>::deserialize(truth)?.iter().flatten() {
        let is_it = |call: &&Call| call.name == tool_name(name) && fits(&call.arguments, allowed);
        let Some(index) = rest.iter().position(is_it) else {
            let made: Vec<_> = calls.iter().map(Call::to_string).collect();
            let (made, allowed) = (made.join(", "), json!(allowed));
            return Ok(Score::fail(format!("it called [{made}], and not {name} {allowed}")));
        };
        rest.remove(index);
    }
    Ok(rest
        .first()
        .map_or_else(Score::pass, |extra| Score::fail(format!("it also called {extra}"))))
}

fn evaluation(cases: Vec<Case<Task>>) -> Eval<Task> {
    Eval::new("BFCL", cases)
        .score_with("ground truth", async |sample| score(&sample.calls, &sample.case.metadata))
        .concurrency(1)
}

fn print_categories(report: &Report) {
    let mut categories = BTreeMap::<_, (usize, usize)>::new();
    for trial in report.trials() {
        let category = trial.case.rsplit_once('_').map_or("", |(category, _)| category);
        let (passed, all) = categories.entry(category).or_default();
        (*passed, *all) = (*passed + usize::from(trial.passed()), *all + 1);
    }
    for (category, (passed, all)) in categories {
        println!("{}: {passed} of {all}", category.escape_debug());
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let usage = || Error::other("usage: bfcl FILE [CASES] [FOLDER]");
    let mut arguments = std::env::args().skip(1);
    let file = arguments.next().ok_or_else(usage)?;
    let count = arguments.next().map_or(Ok(40), |count| count.parse()).map_err(|_| usage())?;
    let dir = PathBuf::from(arguments.next().unwrap_or("target/eval/bfcl".into()));

    let text = std::fs::read_to_string(&file).map_err(Error::from);
    let cases = text.and_then(|text| cases(&text, count)).map_err(|why| why.with_context(&file))?;
    let model = amphi::ModelBuilder::from_env()?.temperature(0.0).max_tokens(512).build()?;
    let eval = evaluation(cases).dir(&dir).version(model.name());
    let report = eval.run_with(|case| start(&model, &case.input)).await?;
    println!("{report}");
    print_categories(&report);
    report.write_html(dir.join("report.html"))?;
    println!("Wrote {}", dir.join("report.html").display());
    Ok(())
}

#[cfg(test)]
mod tests {
    use amphi::testing::{Reply, ScriptedModel};

    use super::*;

    async fn passes(text: &str, replies: Vec<Reply>) -> Vec<bool> {
        let script = ScriptedModel::new(replies);
        let (model, eval) = (Model::from(&script), evaluation(cases(text, usize::MAX).unwrap()));
        let report = eval.run_with(|case| start(&model, &case.input)).await.unwrap();
        assert_eq!(script.requests().len(), report.cases.len());
        assert!(
            script.requests().iter().all(|request| request.tool_choice == amphi::ToolChoice::Auto)
        );
        report.trials().map(|trial| trial.passed()).collect()
    }

    fn entry(id: usize) -> String {
        let properties = json!({"city": {"type": "string"}, "days": {"type": "float"}});
        let parameters = json!({"type": "dict", "properties": properties, "required": ["city"]});
        json!({
            "id": id.to_string(),
            "question": [[{"role": "user", "content": "Will it rain in New York?"}]],
            "function": [{"name": "sky.rain", "description": "Rain.", "parameters": parameters}],
            "ground_truth": [{"sky.rain": {"city": ["New York", "NYC"], "days": [1, ""]}}],
        })
        .to_string()
    }

    #[tokio::test]
    async fn only_the_allowed_calls_pass() {
        let rain = |arguments| Reply::call("sky_rain", arguments);
        let (replies, expected): (Vec<_>, Vec<_>) = [
            (rain(json!({"city": "new-york"})), true),
            (rain(json!({"city": "NYC", "days": 1.0})), true),
            (rain(json!({"city": "NYC", "days": 2})), false),
            (rain(json!({"city": "NYC", "days": "1"})), false),
            (rain(json!({"city": "NYC", "hours": 2})), false),
            (rain(json!({"days": 1})), false),
            (rain(json!({"city": "NYC"})).and_call("sky_rain", json!({"city": "NYC"})), false),
            (Reply::text("Yes."), false),
        ]
        .into_iter()
        .unzip();
        let text: String = (0..replies.len()).map(entry).collect();
        assert_eq!(passes(&text, replies).await, expected);
    }

    #[test]
    fn a_sample_is_spread_over_the_file() {
        let chosen = cases(&(0..10).map(entry).collect::<String>(), 4).unwrap();
        assert_eq!(chosen.iter().map(|case| &*case.id).collect::<Vec<_>>(), ["0", "3", "5", "8"]);
    }

    #[tokio::test]
    #[ignore = "needs BFCL's cases, in the file that AMPHI_BFCL names"]
    async fn the_ground_truth_passes_and_another_cases_fails() {
        let text = std::fs::read_to_string(std::env::var("AMPHI_BFCL").unwrap()).unwrap();
        let reply = |case: &Case<Task>| {
            let truth = Vec::<BTreeMap<String, Allowed>>::deserialize(&case.metadata).unwrap();
            truth.iter().flatten().fold(Reply::default(), |reply, (name, allowed)| {
                let first =
                    |values: &Vec<Value>| values.iter().find(|value| **value != "").cloned();
                let given =
                    allowed.iter().filter_map(|(name, values)| Some((name, first(values)?)));
                reply.and_call(tool_name(name), given.collect())
            })
        };
        let mut replies: Vec<_> = cases(&text, usize::MAX).unwrap().iter().map(reply).collect();
        assert_eq!(passes(&text, replies.clone()).await, vec![true; replies.len()]);
        replies.rotate_left(1);
        assert!(!passes(&text, replies).await.contains(&true));
    }
}
