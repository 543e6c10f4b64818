//! Putting streams together.

use amphi_core::{Agent, ErrorKind, Event};
use serde_json::{Value, json};

use crate::fixtures::{chat, framed, saying_events};
use crate::server::{Answer, End, JSON, Server};
use crate::{PROTOCOLS, question, streamed};

/// Events that repeat the last one's shape take a short cut. Spaces of changing number rule that
/// out without changing the meaning, so both paths must agree, on damaged events too.
#[tokio::test]
async fn the_short_cut_agrees_with_the_plain_path() {
    let pieces = ["a", " word", "", "\"", "\\", "\n", "é🌤", "\u{1}", r#"","x":""#, "\"}}]}"];
    let damage: [&[u8]; 12] = [
        b"\"", b"\\", b"\\ud800", b"\\u00e9", b"\t", b"\xff", b"0", b"1.5", b"null", b"\"\"", b",",
        b"e",
    ];
    let (mut passed, mut failed) = (0, 0);
    for seed in 0..600 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (spec, protocol) = PROTOCOLS[seed as usize % PROTOCOLS.len()];
        let text: Vec<_> = (0..8).map(|_| random.choice(pieces).unwrap()).collect();
        let mut events = saying_events(protocol, &text);
        for (event, text) in events.iter_mut().zip(&text).filter(|_| protocol == "chat") {
            let call = json!({"index": random.u8(..2), "function": {"arguments": text}});
            event["choices"][0]["delta"] = match random.u8(..12) {
                0 => json!({"reasoning_content": text, "content": "both"}),
                1 | 2 => json!({"reasoning": text}),
                3 => {
                    json!({"tool_calls": [{"index": 1, "function": {"name": "f", "arguments": text}}]})
                }
                4..8 => json!({"tool_calls": [call]}),
                _ => continue,
            };
        }
        let mut lines: Vec<_> = events.iter().map(|event| event.to_string().into_bytes()).collect();
        let is_damaged = random.bool();
        if is_damaged {
            let line = &mut lines[random.usize(2..8)];
            let at = random.usize(1..line.len() - 1);
            line.splice(at..at + random.usize(..2), random.choice(damage).unwrap().iter().copied());
        }
        let (start, end) = if protocol == "ollama" { ("{", "\n") } else { ("data: {", "\n\n") };
        let answer = |padding: usize| {
            let line = |(n, line): (usize, &Vec<u8>)| {
                [start.as_bytes(), &b" ".repeat(n * padding), &line[1..], end.as_bytes()].concat()
            };
            framed(protocol, &[])
                .with_body(lines.iter().enumerate().flat_map(line).collect::<Vec<_>>())
        };
        let server = Server::new([answer(0), answer(1)]).await;
        let model = server.model(spec).max_retries(0).build().unwrap();
        let (short, plain) =
            (streamed(&model, &question()).await, streamed(&model, &question()).await);
        assert_eq!(short.1, plain.1, "seed {seed}");
        assert_eq!(
            short.0.as_ref().map_err(|e| e.kind()),
            plain.0.as_ref().map_err(|e| e.kind()),
            "seed {seed}"
        );
        if !is_damaged && protocol != "chat" {
            assert_eq!(short.0.as_ref().unwrap().message.text(), text.concat());
        }
        *(if short.0.is_ok() { &mut passed } else { &mut failed }) += 1;
    }
    assert!(passed > 300 && failed > 50, "{passed} read, {failed} refused");
}

async fn calls(fragments: &[Value]) -> Vec<String> {
    let events = fragments.iter().map(|call| chat(json!({"tool_calls": [call]}), None));
    let server = Server::new([Answer::events(events.chain([chat(json!({}), Some("stop"))]))]).await;
    let response =
        server.model("openai-chat:m").build().unwrap().complete(&question()).await.unwrap();
    response.message.tool_calls().map(|c| format!("{} {} {}", c.id, c.name, c.arguments)).collect()
}

#[tokio::test]
async fn calls_are_told_apart_whatever_their_indices_and_ids() {
    let piece = |index: Option<u8>, id: &str, name: &str, arguments: &str| json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
    let (zero, one) = (Some(0), Some(1));
    let reused_index =
        [piece(zero, "a", "f", "{}"), piece(zero, "b", "g", "{"), piece(one, "", "", "}")];
    assert_eq!(calls(&reused_index).await, ["a f {}", "b g {}"]);
    let interleaved = [
        piece(zero, "a", "f", "["),
        piece(one, "b", "g", "{"),
        piece(zero, "", "", "]"),
        piece(one, "", "", "}"),
    ];
    assert_eq!(calls(&interleaved).await, ["a f []", "b g {}"]);
    let same_id =
        [piece(zero, "a", "f", "{"), piece(zero, "a", "f", "}"), piece(one, "a", "f", "{}")];
    assert_eq!(calls(&same_id).await, ["a f {}", "a f {}"]);
    assert_eq!(
        calls(&[piece(None, "", "f", "{}"), piece(None, "", "f", "{}")]).await,
        [" f {}", " f {}"]
    );
    assert_eq!(calls(&[piece(zero, "a", "", ""), piece(zero, "", "f", "{}")]).await, ["a f {}"]);
    let new_ids = [piece(zero, "a", "f", ""), piece(zero, "b", "", "{"), piece(zero, "c", "", "}")];
    assert_eq!(calls(&new_ids).await, ["a f {}"]);
    let as_object = json!({"id": "a", "function": {"name": "f", "arguments": {"x": 1}}});
    assert_eq!(calls(&[as_object]).await, [r#"a f {"x":1}"#]);
}

#[tokio::test]
async fn a_reply_cut_anywhere_before_its_finish_is_an_error() {
    for (spec, protocol) in PROTOCOLS {
        let whole = framed(protocol, &saying_events(protocol, &["é", "b"]));
        let body = whole.body();
        let cuts = 0..body.trim_end().len();
        let server =
            Server::new(cuts.clone().map(|cut| whole.with_body(&body.as_bytes()[..cut]))).await;
        let model = server.model(spec).max_retries(0).build().unwrap();
        for cut in cuts {
            let error = model.complete(&question()).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Transport, "{spec}, cut at {cut}: {error}");
        }
    }
}

#[tokio::test]
async fn a_choice_with_both_a_message_and_a_delta_is_read_once() {
    let both = |so_far: &str, more: &str, finish| {
        let mut event = chat(json!({"content": more}), finish);
        event["choices"][0]["message"] = json!({"content": so_far});
        event
    };
    for answer in [
        Answer::new(200, JSON, both("ab", "", Some("stop")).to_string()),
        Answer::events([both("a", "a", None), both("ab", "b", Some("stop"))]),
    ] {
        let server = Server::new([answer]).await;
        let model = server.model("openai-chat:m").build().unwrap();
        assert_eq!(model.complete(&question()).await.unwrap().message.text(), "ab");
    }
}

#[tokio::test]
async fn slow_consumers_and_silent_servers_hold_up_no_other_reply() {
    let words: Vec<_> = (0..200).map(|number| format!("{number} ")).collect();
    let events = saying_events("chat", &words.iter().map(String::as_str).collect::<Vec<_>>());
    let whole = framed("chat", &events).split(1, 60);
    let silent = framed("chat", &events[..3]).split(1, 60).then(End::Stall);
    let (fast, stuck) = (Server::new([whole]).await, Server::new([silent]).await);
    let start =
        |server: &Server| Agent::new(server.model("openai-chat:m").build().unwrap()).run("Hi");

    let mut paused = Vec::new();
    for _ in 0..40 {
        tokio::spawn(start(&stuck).into_future());
        let mut run = start(&fast).stream();
        while !matches!(run.next().await.unwrap(), Event::TextDelta { .. }) {}
        paused.push(run);
    }
    assert_eq!(start(&fast).await.unwrap().output, words.concat());
    for mut run in paused {
        let mut shown = words[0].clone();
        while let Some(event) = run.next().await {
            if let Event::TextDelta { text, .. } = event {
                shown += &text;
            }
        }
        assert_eq!(shown, words.concat());
    }
}

#[tokio::test]
async fn a_call_that_repeats_the_last_fragments_shape_is_still_a_new_call() {
    let fragment = |arguments| {
        let call = json!({"index": 0, "function": {"name": "f", "arguments": arguments}});
        chat(json!({"tool_calls": [call]}), None)
    };
    let events =
        ["{", " ", "}", "{}"].map(fragment).into_iter().chain([chat(json!({}), Some("stop"))]);
    let model = Server::new([Answer::events(events)]).await.model("openai-chat:m").build().unwrap();
    let reply = model.complete(&question()).await.unwrap().message;
    assert_eq!(reply.tool_calls().map(|call| &*call.arguments).collect::<Vec<_>>(), ["{ }", "{}"]);
}
