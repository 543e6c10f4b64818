//! Resources and prompts, from our server to our client.

use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{Agent, Error, Image, Message, Result, ToolSet};
use amphi_mcp::{Contents, Http, Prompt, Resource, Server};
use serde_json::json;

use crate::{both_generations, says};

fn notes() -> Server {
    let note = Resource::new("notes://{id}", "note", async |given| match &given["id"] {
        "lost" => Err(Error::other("it was mislaid")),
        "bug" => panic!("a bug"),
        id => Ok(format!("note {id}")),
    });
    Server::new(ToolSet::new())
        .resource(note.description("One note."))
        .resource(
            Resource::fixed("notes://logo", "logo", b"\x89PNG".to_vec()).media_type("image/png"),
        )
        .resource(Resource::new("file:///{+path}", "file", async |given| {
            Ok(given["path"].to_owned())
        }))
}

#[tokio::test]
async fn resources_are_listed_and_read_and_no_value_climbs_out() {
    let listening = notes().http(Http::default()).await.unwrap();
    for server in both_generations(&listening).await {
        let listed = server.resources().await.unwrap();
        let listed: Vec<_> = listed.iter().map(|it| (&*it.uri, it.is_template)).collect();
        assert_eq!(
            listed,
            [("notes://logo", false), ("notes://{id}", true), ("file:///{+path}", true)]
        );
        let read = async |uri| Result::<_>::Ok(server.read_resource(uri).await?.remove(0).contents);
        assert_eq!(read("notes://a%20%C3%A9").await.unwrap(), "note a é".into());
        assert_eq!(read("notes://logo").await.unwrap(), Contents::Bytes(b"\x89PNG".into()));
        assert_eq!(read("file:///a/b..c").await.unwrap(), "a/b..c".into());
        for uri in [
            "other://a",
            "notes://..",
            "notes://a%2Fb",
            "file:///a/%2e%2e/b",
            "file:////a",
            "file:///..%5Ca",
        ] {
            says(&read(uri).await.unwrap_err(), "there is no resource");
        }
        says(&read("notes://lost").await.unwrap_err(), "it was mislaid");
        says(&read("notes://bug").await.unwrap_err(), "panicked");

        let (list, read) =
            (Reply::call("list_resources", json!({})), json!({"uri": "notes://logo"}));
        let model =
            ScriptedModel::new([list, Reply::call("read_resource", read), Reply::text("Seen.")]);
        let outcome = Agent::new(model).tools(server.resource_tools()).run("Look.").await.unwrap();
        let results: Vec<_> = outcome.messages.iter().flat_map(Message::tool_results).collect();
        assert!(results[0].text().contains("notes://{id} (note) One note."));
        assert_eq!(results[1].content, [Image::bytes("image/png", b"\x89PNG".to_vec()).into()]);
    }
}

#[tokio::test]
async fn a_subscriber_hears_of_its_resource_until_the_server_ends() {
    for generation in 0..2 {
        let server = notes();
        let (changes, listening) = (server.changes(), server.http(Http::default()).await.unwrap());
        let server = both_generations(&listening).await[generation].clone();
        let (mut one, mut two) = (
            server.subscribe("notes://1").await.unwrap(),
            server.subscribe("notes://12").await.unwrap(),
        );
        drop(server.subscribe("notes://12").await.unwrap());
        // A session's stream of news opens a moment after it does.
        let keep_changing = async {
            loop {
                changes.notify("notes://12");
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            has_changed = two.changed() => assert!(has_changed),
            () = keep_changing => {}
        }
        server.close().await;
        assert!(!one.changed().await);
    }
}

#[tokio::test]
async fn a_prompt_becomes_a_runs_messages() {
    let logo = || Image::bytes("image/png", b"\x89PNG".to_vec());
    let review = Prompt::new("review", "Review a file.", move |given| async move {
        let ask = format!("Review {} {}", &given["file"], given.get("tone").unwrap_or("kindly"));
        Ok(vec![
            Message::user("Ready?"),
            Message::assistant("Yes."),
            Message::user(ask).with(logo()),
        ])
    });
    let review = review.argument("file", "Which.").optional("tone", "How.");
    let listening = notes().prompt(review.clone()).http(Http::default()).await.unwrap();
    for server in both_generations(&listening).await {
        let listed = server.prompts().await.unwrap().remove(0);
        assert_eq!(Vec::from_iter(listed.arguments.iter().map(|it| it.required)), [true, false]);
        let messages = server.prompt(&listed.name, &[("file", "a.rs")]).await.unwrap();
        assert_eq!(
            messages[1..],
            [Message::assistant("Yes."), Message::user("Review a.rs kindly").with(logo())]
        );
        says(&server.prompt("review", &[]).await.unwrap_err(), "needs `file`");
        says(
            &server.prompt("review", &[("file", ""), ("toen", "")]).await.unwrap_err(),
            "no argument `toen`",
        );
        says(&server.prompt("other", &[]).await.unwrap_err(), "no prompt `other`");
    }
    let twice = notes().prompt(review.clone()).prompt(review);
    says(&twice.http(Http::default()).await.unwrap_err(), "two prompts are named `review`");
    let query = notes().resource(Resource::fixed("a://b{?c}", "b", ""));
    says(&query.http(Http::default()).await.unwrap_err(), "may have only `{name}`");
}
