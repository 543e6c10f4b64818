//! Hosted embedding models.

use std::path::Path;
use std::time::Duration;

use amphi_core::embedding::TextKind::{Document, Query};
use amphi_core::{ErrorKind, Price, Result};
use amphi_providers::{EmbedderBuilder, Limiter, embedder};
use serde_json::{Value, json};

use crate::find;
use crate::recordings::{Case, read};
use crate::server::{Answer, End, JSON, KEY, Server};

const OPENAI: &str = "openai:text-embedding-3-small";
const TITAN: &str = "bedrock:amazon.titan-embed-text-v2:0";

fn at(server: &Server, spec: &str) -> EmbedderBuilder {
    embedder(spec).base_url(&server.url).api_key(KEY).max_retry_delay(Duration::from_millis(1))
}

fn ok(body: Value) -> Answer {
    Answer::new(200, JSON, body.to_string())
}

/// OpenAI's reply with a vector of one number for each.
fn listing(numbers: impl IntoIterator<Item = usize>) -> Answer {
    let item = |(index, number)| json!({"index": index, "embedding": [number]});
    let data: Vec<_> = numbers.into_iter().enumerate().map(item).collect();
    ok(json!({"usage": {"prompt_tokens": data.len()}, "data": data}))
}

fn refusal(status: u16, message: &str) -> Answer {
    Answer::new(status, JSON, json!({"error": {"message": message}}).to_string())
}

async fn vectors(model: EmbedderBuilder, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
    Ok(model.build()?.embed(texts, Document).await?.vectors)
}

fn texts_in(body: &Value) -> Vec<&str> {
    let found = ["input", "texts", "text", "inputText"].into_iter().flat_map(|key| find(body, key));
    let found = found.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), |all| all));
    found.filter_map(Value::as_str).collect()
}

fn path(server: &Server) -> String {
    server.received()[0].head.split(' ').nth(1).unwrap().to_owned()
}

#[tokio::test]
#[ignore = "needs the recordings in ../shared"]
async fn recordings_of_embeddings_decode_and_are_asked_for_alike() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/feature-recordings");
    let mut count = 0;
    for folder in std::fs::read_dir(root.join("embeddings")).unwrap().map(|it| it.unwrap().path()) {
        let meta = read(&folder.join("meta.json"));
        let vendor = meta["vendor"].as_str().unwrap().replace("google", "gemini");
        let spec = format!("{vendor}:{}", meta["model"].as_str().unwrap());
        let case = Case { folder, spec, exchanges: meta["exchanges"].as_array().unwrap().clone() };
        for exchange in &case.exchanges {
            let (spec, expected) = (&case.spec, &exchange["expected"]);
            let headers = exchange["response_headers"].as_object().into_iter().flatten();
            let answer = headers
                .fold(case.answer(exchange).split(1, 300), |answer, (name, value)| {
                    answer.header(name, value.as_str().unwrap())
                });
            let server = Server::new([answer]).await;
            let mut request = read(&case.folder.join(exchange["request"].as_str().unwrap()));
            // Titan does this unless it is told not to.
            request.as_object_mut().unwrap().remove("normalize");
            let texts = texts_in(&request);
            let version = if matches!(&*vendor, "openai" | "llamacpp") { "/v1" } else { "" };
            let mut model = at(&server, spec).base_url(format!("{}{version}", server.url));
            if let Some(dimensions) = request["dimensions"].as_u64() {
                model = model.dimensions(dimensions as usize);
            }
            let outcome = model.build().unwrap().embed(&texts, Document).await;
            assert_eq!(exchange["url_path"], path(&server), "{spec}");
            count += 1;
            if let Some(message) = expected["error"]["message"].as_str() {
                assert!(outcome.expect_err(spec).message().contains(message), "{spec}");
                continue;
            }
            assert_eq!(server.bodies(), [request.clone()], "{spec}");
            let made = outcome.expect(spec);
            let first: Vec<Vec<f32>> = serde_json::from_value(expected["first"].clone()).unwrap();
            assert_eq!(Vec::from_iter(made.vectors.iter().map(|it| &it[..3])), first, "{spec}");
            assert_eq!(expected["dimensions"], made.vectors[0].len(), "{spec}");
            assert_eq!(
                expected["usage"]["input"].as_u64().unwrap_or(0),
                made.usage.input,
                "{spec}"
            );
        }
    }
    assert!(count >= 7, "{count}");
}

#[tokio::test]
async fn each_vendor_is_asked_in_its_own_form() {
    let (pair, content) = (json!([0.5, -1]), json!({"parts": [{"text": "hi"}]}));
    let listed = json!({"data": [{"embedding": pair}], "usage": {"total_tokens": 3}});
    let google = "/v1beta1/projects/p/locations/l/publishers/google/models";
    let statistics = json!({"token_count": 3.0, "truncated": false});
    for (spec, base, route, body, reply) in [
        (
            "azure:text-embedding-3-large",
            "",
            "/openai/v1/embeddings".into(),
            json!({"model": "text-embedding-3-large", "input": ["hi"], "dimensions": 2, "encoding_format": "base64"}),
            json!({"data": [{"index": 0, "embedding": "AAAAPwAAgL8="}], "usage": {"prompt_tokens": 3}}),
        ),
        (
            "azure:mine",
            "/openai/deployments/mine?api-version=1",
            "/openai/deployments/mine/embeddings?api-version=1".into(),
            json!({"model": "mine", "input": ["hi"], "dimensions": 2}),
            listed.clone(),
        ),
        (
            "mistral:codestral-embed",
            "",
            "/v1/embeddings".into(),
            json!({"model": "codestral-embed", "input": ["hi"], "output_dimension": 2}),
            listed,
        ),
        (
            "ollama:nomic-embed-text:v1.5",
            "",
            "/api/embed".into(),
            json!({"model": "nomic-embed-text:v1.5", "input": ["hi"], "dimensions": 2, "truncate": false}),
            json!({"embeddings": [pair], "prompt_eval_count": 3}),
        ),
        (
            "gemini:models/gemini-embedding-2",
            "",
            "/v1beta/models/gemini-embedding-2:batchEmbedContents".into(),
            json!({"requests": [{
                "model": "models/gemini-embedding-2",
                "content": {"parts": [{"text": "task: search result | query: hi"}]},
                "outputDimensionality": 2,
            }]}),
            json!({"embeddings": [{"values": pair}], "usageMetadata": {"promptTokenCount": 3}}),
        ),
        (
            "vertex:gemini-embedding-2-preview",
            "/v1beta1/projects/p/locations/l",
            format!("{google}/gemini-embedding-2-preview:embedContent"),
            json!({"content": content, "embedContentConfig": {"taskType": "RETRIEVAL_QUERY", "outputDimensionality": 2, "autoTruncate": false}}),
            json!({"embedding": {"values": pair}, "usageMetadata": {"promptTokenCount": 3}}),
        ),
        (
            "vertex:text-embedding-005",
            "/v1beta1/projects/p/locations/l",
            format!("{google}/text-embedding-005:predict"),
            json!({
                "instances": [{"content": "hi", "task_type": "RETRIEVAL_QUERY"}],
                "parameters": {"outputDimensionality": 2, "autoTruncate": false},
            }),
            json!({"predictions": [{"embeddings": {"statistics": statistics, "values": pair}}]}),
        ),
        (
            TITAN,
            "",
            "/model/amazon.titan-embed-text-v2%3A0/invoke".into(),
            json!({"inputText": "hi", "dimensions": 2}),
            json!({"embedding": pair, "embeddingsByType": {"float": pair}, "inputTextTokenCount": 3}),
        ),
        (
            "bedrock:eu.cohere.embed-v4:0",
            "",
            "/model/eu.cohere.embed-v4%3A0/invoke".into(),
            json!({"texts": ["hi"], "input_type": "search_query", "output_dimension": 2, "truncate": "NONE"}),
            json!({"embeddings": [pair], "texts": ["hi"]}),
        ),
        (
            "bedrock:amazon.nova-2-multimodal-embeddings-v1:0",
            "",
            "/model/amazon.nova-2-multimodal-embeddings-v1%3A0/invoke".into(),
            json!({"taskType": "SINGLE_EMBEDDING", "singleEmbeddingParams": {
                "embeddingPurpose": "GENERIC_RETRIEVAL",
                "embeddingDimension": 2,
                "text": {"value": "hi", "truncationMode": "NONE"},
            }}),
            json!({"embeddings": [{"embeddingType": "TEXT", "embedding": pair}]}),
        ),
    ] {
        let is_counted_apart = spec.starts_with("bedrock") && spec != TITAN;
        let counted = if is_counted_apart { "3" } else { "" };
        let server =
            Server::new([ok(reply).header("x-amzn-bedrock-input-token-count", counted)]).await;
        let model = at(&server, spec).base_url(format!("{}{base}", server.url)).dimensions(2);
        let model = model.build().unwrap();
        let made = model.embed(&["hi"], Query).await.expect(spec);
        assert_eq!((made.vectors, made.usage.input), (vec![vec![0.5, -1.0]], 3), "{spec}");
        assert_eq!((path(&server), server.bodies()), (route, vec![body]));
        assert!(server.received()[0].head.contains(KEY), "{spec}");
        assert_eq!(model.name(), format!("{spec} dimensions=2"));
    }
}

#[tokio::test]
async fn batches_keep_to_the_limits_and_lose_no_text() {
    let mut random = fastrand::Rng::with_seed(3);
    for (spec, most_texts, most_bytes) in [
        (OPENAI, 2048, 300_000),
        ("llamacpp:m", 32, usize::MAX),
        ("mistral:mistral-embed", 128, 16_384),
        ("gemini:gemini-embedding-001", 100, usize::MAX),
        ("bedrock:cohere.embed-english-v3", 96, 128_000),
        (TITAN, 1, usize::MAX),
    ] {
        for longest in [1, 1000] {
            let text = |_| "x".repeat(random.usize(1..=longest));
            let texts: Vec<_> = (0..=2 * most_texts).map(text).collect();
            let texts: Vec<_> = texts.iter().map(String::as_str).collect();
            // Each run gets one batch further, until the script has an answer for all.
            let mut script = Vec::new();
            let mut sent = Vec::<String>::new();
            while sent.len() < texts.len() {
                let server = Server::new(script.iter().cloned().chain([refusal(400, "no")])).await;
                let model = at(&server, spec).limiter(&Limiter::new().concurrent(1));
                vectors(model, &texts).await.unwrap_err();
                let batch = Vec::from_iter(
                    texts_in(&server.bodies()[script.len()]).into_iter().map(String::from),
                );
                assert!(batch.len() <= most_texts && batch.concat().len() <= most_bytes, "{spec}");
                script.push(listing(0..batch.len()));
                sent.extend(batch);
            }
            assert!(sent == texts && (longest > 1 || script.len() == 3), "{spec}");
        }
    }
}

#[tokio::test]
async fn vectors_keep_their_order_whichever_comes_first() {
    let reversed =
        json!({"data": [{"index": 1, "embedding": [2]}, {"index": 0, "embedding": [1]}]});
    let bare = json!([{"index": 1, "embedding": [[2]]}, {"index": 0, "embedding": [[1]]}]);
    for reply in [reversed, bare] {
        let server = Server::new([ok(reply)]).await;
        assert_eq!(vectors(at(&server, OPENAI), &["a", "b"]).await.unwrap(), [[1.0], [2.0]]);
    }

    // The first batch is answered last, since it has to be sent again.
    let server =
        Server::new([refusal(503, "busy"), listing([2]), listing([3]), listing([1])]).await;
    let model = at(&server, OPENAI).batch_size(1).limiter(&Limiter::new().concurrent(1));
    let model = model.build().unwrap().priced(Price::per_million(1000.0, 0.0));
    let made = model.embed(&["a", "b", "c"], Document).await.unwrap();
    assert_eq!(made.vectors, [[1.0], [2.0], [3.0]]);
    assert_eq!((made.usage.model_calls, made.usage.cost()), (3, Some(0.003)));
}

#[cfg(feature = "prices")]
#[tokio::test]
async fn a_hosted_model_has_its_list_price() {
    let reply = json!({"data": [{"embedding": [1]}], "usage": {"prompt_tokens": 1_000_000}});
    let server = Server::new([ok(reply)]).await;
    for (spec, cost) in [(OPENAI, Some(0.02)), ("vllm:text-embedding-3-small", None)] {
        let made = at(&server, spec).build().unwrap().embed(&["a"], Query).await.unwrap();
        assert_eq!(made.usage.cost(), cost, "{spec}");
    }
}

#[tokio::test]
async fn a_batch_that_is_too_large_is_halved_and_a_long_text_is_named() {
    for (status, said) in [
        (413, "batch size 4 > maximum allowed batch size 2"),
        (400, "Requested 320000 tokens, max 300000 tokens per request"),
        (400, "Too many tokens overall, split into more batches."),
        (400, "Invalid 'input[2]': maximum input length is 8192 tokens."),
        (400, "the input length exceeds the context length"),
        (500, "input (900 tokens) is too large to process. increase the physical batch size"),
    ] {
        let (texts, no) = (["a", "b", "c", "d"], refusal(status, said));
        let server = Server::new([no.clone(), listing([1, 2]), listing([3, 4])]).await;
        let made = vectors(at(&server, OPENAI), &texts).await.expect(said);
        assert_eq!(made.concat(), [1.0, 2.0, 3.0, 4.0]);

        let server = Server::new([no.clone(), listing([1, 2]), no]).await;
        let error = vectors(at(&server, OPENAI), &texts).await.unwrap_err();
        assert_eq!((error.kind(), server.received().len()), (ErrorKind::ContextOverflow, 4));
        assert_eq!(error.message(), format!("text 3 of 4 is too long: HTTP {status}: {said}"));
    }
    let server = Server::new([ok(json!({"embedding": {"values": [1]}, "truncated": true}))]).await;
    let model = at(&server, "vertex:gemini-embedding-2");
    assert_eq!(
        vectors(model.clone(), &["a"]).await.unwrap_err().kind(),
        ErrorKind::ContextOverflow
    );
    assert_eq!(vectors(model.truncate(true), &["a"]).await.unwrap(), [[1.0]]);
}

#[tokio::test]
async fn what_cannot_work_is_refused_before_anything_is_sent() {
    let (server, huge) = (Server::rejecting().await, "x".repeat((1 << 20) + 1));
    let wordy = "word ".repeat(2049);
    for (model, text, why) in [
        (at(&server, OPENAI), " \n", "text 2 of 2 is empty"),
        (at(&server, OPENAI), &*huge, "text 2 of 2 has 1048577 bytes"),
        (at(&server, "gemini:gemini-embedding-001"), &*wordy, "text 2 of 2 is too long"),
        (at(&server, OPENAI).dimensions(0), "b", "`dimensions` must be at least 1"),
        (at(&server, OPENAI).batch_size(0), "b", "`batch_size` must be at least 1"),
        (at(&server, OPENAI).extra_body(json!([])), "b", "takes a JSON object"),
        (at(&server, "anthropic:claude-sonnet-5-5"), "b", "`anthropic:` has no embeddings"),
        (at(&server, "bedrock:amazon.nova-pro-v1:0"), "b", "none of the embedding models"),
        (at(&server, "text-embedding-3-small"), "b", "write PROVIDER:MODEL"),
    ] {
        let error = vectors(model, &["a", text]).await.unwrap_err();
        assert!(error.message().contains(why), "{error}");
    }
    assert!(server.received().is_empty());
}

#[tokio::test]
async fn a_reply_that_is_wrong_is_an_error_of_its_kind() {
    use ErrorKind::*;
    let two = |first: Value, second: Value| ok(json!({"data": [first, second]}));
    let (one, numbered) = (json!({"embedding": [1]}), json!({"index": 1, "embedding": [1]}));
    for (answer, kind, why, requests) in [
        (listing([1]), InvalidReply, "1 vectors for 2 texts", 1),
        (two(numbered.clone(), numbered), InvalidReply, "its indexes", 1),
        (two(one.clone(), json!({"embedding": [1, 2]})), InvalidReply, "not of one length", 1),
        (two(one.clone(), json!({"embedding": [1e300]})), InvalidReply, "", 1),
        (two(one.clone(), json!({"embedding": [null]})), InvalidReply, "null", 1),
        (two(one, json!({"embedding": "AAAA"})), InvalidReply, "ends inside a number", 1),
        (Answer::new(200, "text/html", "<p>Sign in"), InvalidReply, "no vectors: <p>Sign in", 1),
        (ok(json!({"error": {"code": 429, "message": "slow"}})), RateLimit, "slow", 4),
        (refusal(401, &format!("bad key {KEY}")), Auth, "bad key [redacted]", 1),
        (listing([1, 2]).then(End::Reset), Transport, "", 4),
        (listing([1, 2]).then(End::Stall), Transport, "sent nothing", 4),
        (listing([1, 2]).then(End::Drip("\n".into())), Transport, "sent nothing", 4),
    ] {
        let server = crate::Server::new([answer]).await;
        let mut model = at(&server, OPENAI);
        if why == "sent nothing" {
            model = model.idle_timeout(Duration::from_millis(100));
        }
        let error = vectors(model, &["a", "b"]).await.unwrap_err();
        assert!(error.kind() == kind && error.message().contains(why), "{error:?}");
        assert!(why == "sent nothing" || server.received().len() == requests, "{error}");
    }
    let server = crate::Server::new([listing([1])]).await;
    let error = vectors(at(&server, "llamacpp:m").dimensions(64), &["a"]).await.unwrap_err();
    assert!(error.message().contains("does not take `dimensions`"), "{error}");
}

#[tokio::test]
async fn a_recording_replays_without_a_server_and_holds_no_key() {
    let reply = ok(json!({"embeddings": [[1], [2]], "id": KEY}));
    let server = Server::new([reply.header("x-amzn-bedrock-input-token-count", "7")]).await;
    let (spec, folder) = ("bedrock:cohere.embed-v4:0", tempfile::tempdir().unwrap());
    let file = folder.path().join("vectors.jsonl");
    let live = at(&server, spec).record(&file).build().unwrap();
    let made = live.embed(&["a\r\nb", "c"], Query).await.unwrap();
    assert!(!std::fs::read_to_string(&file).unwrap().contains(KEY));

    let stored = include_str!("recording-embeddings.jsonl");
    for model in [embedder(spec).replay(&file), embedder(spec).replay_text(stored)] {
        let model = model.build().unwrap();
        assert_eq!(model.embed(&["a\nb", "c"], Query).await.unwrap(), made);
        let error = model.embed(&["a\nb", "c"], Document).await.unwrap_err();
        assert!(error.message().contains("is_query"), "{error}");
    }
    assert_eq!((made.usage.input, server.received().len()), (7, 1));
}
