//! Renewing a cloud's tokens, with made-up credentials and a token service on this machine.

use std::time::Duration;

use amphi_core::{ErrorKind, Model};
use amphi_providers::ModelBuilder;
use amphi_providers::cloud::{Entra, Google};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::fixtures::{TEXT, saying};
use crate::question;
use crate::server::{Answer, End, JSON, Server};

const SECRET: &str = "made-up-secret-0123456789";
const CLOUDS: [(&str, &str); 2] =
    [("azure:gpt-5", "responses"), ("vertex:gemini-3-flash", "gemini")];
const HOUR: u64 = 3600;
/// No token is used in its last 20 s, so one of this life is renewed after [`A_WHILE`].
const NEARLY_OVER: u64 = 22;
/// It is real time, which is what `reqsign` reads.
const A_WHILE: Duration = Duration::from_millis(2100);

fn token(name: &str, seconds: u64) -> Answer {
    let body = json!({"access_token": format!("token-{name}-0123456789"), "expires_in": seconds});
    Answer::new(200, JSON, body.to_string())
}

fn service_account(token_uri: &str) -> String {
    let (_, key) = include_str!("made-up-key.txt").split_once('\n').unwrap();
    json!({"type": "service_account", "client_email": "a@b.example", "private_key": key, "token_uri": token_uri})
        .to_string()
}

fn builder(spec: &str, api: &Server, service: &Server) -> ModelBuilder {
    let model = amphi_providers::model(spec).base_url(&api.url).max_retry_delay(Duration::ZERO);
    match spec.starts_with("azure") {
        true => model.auth(Entra::client_secret("t", "c", SECRET, Some(&service.url)).unwrap()),
        false => model.auth(Google::from_json(&service_account(&service.url)).unwrap()),
    }
}

/// The name of each request's token.
fn tokens(api: &Server) -> Vec<String> {
    let name = |head: &str| {
        let (_, token) = head.split_once("authorization: Bearer token-").unwrap();
        token.split('-').next().unwrap().to_owned()
    };
    api.received().iter().map(|request| name(&request.head)).collect()
}

async fn at_once(model: &Model, count: usize) {
    let ask = |model: Model| async move { model.complete(&question()).await.unwrap() };
    let replies = (0..count).map(|_| ask(model.clone())).collect::<JoinSet<_>>().join_all().await;
    assert!(replies.iter().all(|reply| reply.message.text() == TEXT));
}

#[tokio::test]
async fn a_token_is_kept_until_it_nears_its_end_and_is_renewed_once_for_all() {
    for (spec, protocol) in CLOUDS {
        let service =
            Server::new([token("a", NEARLY_OVER), token("b", HOUR), token("c", HOUR)]).await;
        let api = Server::new([saying(protocol, TEXT)]).await;
        let model = builder(spec, &api, &service).build().unwrap();
        at_once(&model, 1).await;
        tokio::time::sleep(A_WHILE).await;
        at_once(&model, 50).await;
        at_once(&model, 1).await;
        assert_eq!(tokens(&api), [vec!["a"], vec!["b"; 51]].concat(), "{spec}");
        let [asked, _] = service.received().try_into().ok().unwrap();
        let form = url::form_urlencoded::parse(asked.body.as_bytes());
        let form: Value = form.map(|(name, value)| (name, Value::from(value))).collect();
        if let Some(assertion) = form["assertion"].as_str() {
            let claims = BASE64_URL_SAFE_NO_PAD.decode(assertion.split('.').nth(1).unwrap());
            let claims: Value = serde_json::from_slice(&claims.unwrap()).unwrap();
            assert_eq!(claims["scope"], "https://www.googleapis.com/auth/cloud-platform");
        } else {
            assert!(asked.head.starts_with("POST /t/oauth2/v2.0/token "));
            assert_eq!(form["scope"], "https://cognitiveservices.azure.com/.default");
            assert_eq!(form["client_secret"], SECRET);
        }
    }
}

#[tokio::test]
async fn a_token_service_that_is_down_is_asked_again() {
    for (spec, protocol) in CLOUDS {
        let [down, limited] = [503, 429].map(|status| Answer::new(status, JSON, "{}"));
        let script =
            [token("a", NEARLY_OVER), down, limited, Answer::nothing(End::Reset), token("b", HOUR)];
        let (service, api) =
            (Server::new(script).await, Server::new([saying(protocol, TEXT)]).await);
        let model = builder(spec, &api, &service).build().unwrap();
        at_once(&model, 1).await;
        tokio::time::sleep(A_WHILE).await;
        at_once(&model, 1).await;
        assert_eq!(tokens(&api), ["a", "b"], "{spec}");
    }
}

#[tokio::test]
async fn a_refusal_is_an_error_without_the_secret_and_is_not_remembered() {
    for (spec, protocol) in CLOUDS {
        let elsewhere = Server::new([token("x", HOUR)]).await;
        let refusal = json!({"error": "invalid_client", "error_description": SECRET}).to_string();
        let failures = [
            Answer::new(401, JSON, refusal),
            Answer::new(200, JSON, SECRET),
            Answer::new(307, JSON, "{}").header("location", &elsewhere.url),
        ];
        let service = Server::new(failures.iter().cloned().chain([token("a", HOUR)])).await;
        let api = Server::new([saying(protocol, TEXT)]).await;
        let model = builder(spec, &api, &service).build().unwrap();
        for _ in failures {
            let error = model.complete(&question()).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Auth, "{error}");
            assert!(!format!("{error:?}").contains(SECRET));
        }
        at_once(&model, 1).await;
        assert_eq!((tokens(&api), elsewhere.received().len()), (vec!["a".into()], 0), "{spec}");
    }
}

#[tokio::test]
async fn each_attempt_gets_its_token_and_no_error_shows_one() {
    for (spec, _) in CLOUDS {
        let service = Server::new([token("a", NEARLY_OVER), token("b", HOUR)]).await;
        let quoting = Answer::new(401, JSON, r#"{"error":"bad token-b-0123456789"}"#);
        let delay = A_WHILE.as_millis().to_string();
        let down = Answer::new(503, JSON, "{}").header("retry-after-ms", &delay);
        let api = Server::new([down, quoting]).await;
        let model = builder(spec, &api, &service).max_retry_delay(A_WHILE).build().unwrap();
        let error = model.complete(&question()).await.unwrap_err();
        assert!(error.message().ends_with("bad [redacted]"), "{error}");
        assert_eq!(tokens(&api), ["a", "b"], "{spec}");
    }
}

#[test]
fn credentials_that_cannot_be_used_safely_fail_at_once() {
    let plain = "http://login.example";
    for error in [
        Entra::client_secret("t", "c", SECRET, Some(plain)).unwrap_err(),
        Google::from_json(&service_account(plain)).unwrap_err(),
        Google::from_json("a/path/to/key.json").unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Config, "{error}");
    }
}
