//! Recordings that the first version made, whose requests are now spelled otherwise.

use amphi_core::{Effort, ErrorKind, Message, Request};
use amphi_providers::model;

use crate::spread::{MODELS, requests, tools};

const RECORDING: &str = include_str!("released-v1.jsonl");

async fn replay(spec: &str, request: &Request) -> amphi_core::Result<String> {
    let model = model(spec).base_url("http://127.0.0.1:9/v1").replay_text(RECORDING).build()?;
    Ok(model.complete(request).await?.message.text().into_owned())
}

#[tokio::test]
async fn they_still_replay() {
    for (spec, _) in MODELS {
        for (number, request) in requests().iter().enumerate() {
            let text = replay(spec, request).await.unwrap_or_else(|why| panic!("{spec}: {why}"));
            assert_eq!(text, format!("Reply {number}."), "{spec}");
        }
    }
}

#[tokio::test]
async fn they_still_notice_a_change_of_the_program() {
    let changes: [fn(&mut Request); 8] = [
        |request| request.set_instructions("Be rude."),
        |request| request.messages[0] = "How cold?".into(),
        |request| request.messages[0] = Message::assistant("How warm?"),
        |request| request.set_tools(tools("Guess the weather.", "city")),
        |request| request.set_tools(tools("Tell the weather.", "town")),
        |request| request.output = None,
        |request| request.effort = Some(Effort::Off),
        |request| request.max_tokens = Some(5000),
    ];
    for (spec, _) in MODELS {
        for (number, change) in changes.iter().enumerate() {
            // The first version sent this model no effort.
            if (spec, number) == ("mistral:mistral-large-latest", 6) {
                continue;
            }
            let [.., mut request] = requests();
            change(&mut request);
            let kind = replay(spec, &request).await.map_err(|error| error.kind());
            assert_eq!(kind, Err(ErrorKind::Config), "{spec}, change {number}");
        }
    }
}
