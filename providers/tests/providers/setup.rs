//! URLs, keys, clients and redirects.

use amphi_core::ErrorKind;
use amphi_providers::reqwest::{Client, redirect::Policy};
use amphi_providers::{ModelBuilder, model};
use serde_json::json;

use crate::server::{Answer, JSON, KEY, Server};
use crate::{PROTOCOLS, question};

async fn head(server: &Server, model: ModelBuilder) -> String {
    model.build().unwrap().complete(&question()).await.unwrap_err();
    server.received().pop().unwrap().head
}

#[tokio::test]
async fn a_base_url_means_what_it_does_in_the_vendors_sdk() {
    let server = Server::rejecting().await;
    for (spec, base, target, header) in [
        ("openai:m", "/v1/", "/v1/responses", "authorization: Bearer"),
        (
            "OpenAI-Chat: m ",
            "/a?api-version=1",
            "/a/chat/completions?api-version=1",
            "authorization: Bearer",
        ),
        ("anthropic:m", "", "/v1/messages", "x-api-key:"),
        ("anthropic:m", "/v1", "/v1/messages", "x-api-key:"),
        (
            "gemini:models/m",
            "",
            "/v1beta/models/m:streamGenerateContent?alt=sse",
            "x-goog-api-key:",
        ),
        ("groq:m", "", "/openai/v1/chat/completions", "authorization: Bearer"),
        ("groq:m", "/openai/v1", "/openai/v1/chat/completions", "authorization: Bearer"),
        ("mistral:m", "", "/v1/chat/completions", "authorization: Bearer"),
        ("mistral:m", "/v1", "/v1/chat/completions", "authorization: Bearer"),
        ("ollama:m:7b", "/", "/api/chat", "authorization: Bearer"),
    ] {
        let model =
            server.model(spec).base_url(format!("{}{base}", server.url)).header("X-Team", "blue");
        let head = head(&server, model).await;
        assert!(head.starts_with(&format!("POST {target} ")), "{head}");
        assert!(
            head.contains(&format!("{header} {KEY}\r\n")) && head.contains("x-team: blue"),
            "{head}"
        );
    }
    let bare = server.model("ollama:m").base_url(server.url.replace("http://", "")).api_key("");
    assert!(!head(&server, bare).await.contains("authorization"));
}

#[test]
fn bad_settings_are_named_and_secrets_are_not() {
    let local = |spec| model(spec).base_url("http://127.0.0.1:9").api_key(KEY);
    for (builder, why) in [
        (local("gpt-4o"), "PROVIDER:MODEL"),
        (local("antropic:m"), "anthropic"),
        (local("openai:"), "PROVIDER:MODEL"),
        (local("openai:m").base_url("localhost:9/v1"), "base URL"),
        (local("openai:m").base_url(format!("http://me:{KEY}@127.0.0.1:9")), "credentials"),
        (local("openai:m").api_key(format!("{KEY}\nx")), "authorization"),
        (local("openai:m").temperature(f64::NAN), "temperature"),
        (local("openai:m").extra_body(json!([])), "object"),
        (local("openai:m").profile("window=big"), "a number of tokens"),
        (local("openai:m").profile("colour=red"), "forced_calls"),
        (local("openai:m").profile("efforts=low,huge"), "xhigh"),
        (local("openai:m").extra_body(json!({"input": []})), "`input`"),
    ] {
        let shown = format!("{builder:?}");
        let error = builder.build().unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.message().contains(why), "{error}");
        assert!(!format!("{shown}{error:?}").contains(KEY));
    }
}

/// Runs `keys_in_this_environment` in a process whose variables it controls.
#[test]
fn keys_come_from_each_vendors_own_variable() {
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.args(["--ignored", "--exact", "setup::keys_in_this_environment"]);
    let output = child.env_clear().env("OPENAI_API_KEY", format!(" {KEY}\n")).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
}

#[tokio::test]
#[ignore = "run by `keys_come_from_each_vendors_own_variable`, which sets its environment"]
async fn keys_in_this_environment() {
    // These are only built: nothing is sent.
    for (builder, variable) in [
        (model("anthropic:m"), "ANTHROPIC_API_KEY"),
        (model("gemini:m"), "GEMINI_API_KEY"),
        (model("deepseek:m"), "DEEPSEEK_API_KEY"),
        (model("openrouter:m"), "OPENROUTER_API_KEY"),
        (model("mistral:m"), "MISTRAL_API_KEY"),
        (model("openai-chat:m").base_url("https://api.groq.com/openai/v1"), "GROQ_API_KEY"),
    ] {
        assert!(builder.build().unwrap_err().message().contains(variable));
    }
    let unencrypted = || model("openai-chat:m").base_url("http://gateway.invalid/v1");
    let refusal = unencrypted().build().unwrap_err();
    assert!(refusal.message().starts_with("OPENAI_API_KEY would go to http://gateway.invalid"));
    unencrypted().api_key("").build().unwrap();

    let server = Server::rejecting().await;
    for prefix in ["openai", "openai-chat", "anthropic", "gemini", "deepseek", "groq", "ollama"] {
        let head = head(&server, model(format!("{prefix}:m")).base_url(&server.url)).await;
        assert_eq!(head.contains(KEY), prefix.starts_with("openai"), "{head}");
    }
}

/// The heads of the requests that `spec` makes in a process with only these variables, where `URL`
/// stands for a server's; or else what it says.
pub async fn in_environment(spec: &str, variables: &[(&str, &str)]) -> Result<String, String> {
    let server = Server::rejecting().await;
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.args(["--ignored", "--exact", "--nocapture", "setup::one_request_in_this_environment"]);
    let variables = variables.iter().map(|(name, value)| (name, value.replace("URL", &server.url)));
    // Should a variable be ignored, the request for the vendor's host stops at this proxy.
    let trap = Server::rejecting().await;
    child.env_clear().envs(variables).env("AMPHI_MODEL", spec).env("HTTPS_PROXY", &trap.url);
    let output = tokio::task::spawn_blocking(move || child.output()).await.unwrap().unwrap();
    assert!(trap.received().is_empty(), "{spec} went to its vendor");
    let head = server.received().pop().map(|request| request.head);
    head.ok_or_else(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

#[tokio::test]
#[ignore = "run by `a_gateways_variables_are_obeyed`, which sets its environment"]
async fn one_request_in_this_environment() {
    let asked = async { amphi_providers::model_from_env()?.complete(&question()).await };
    println!("{}", asked.await.unwrap_err());
}

#[tokio::test]
async fn a_gateways_variables_are_obeyed() {
    type Variables<'a> = &'a [(&'a str, &'a str)];
    let openai: Variables = &[
        ("OPENAI_BASE_URL", "URL/gw/v1"),
        ("OPENAI_API_KEY", "k"),
        ("OPENAI_ORG_ID", "o"),
        ("OPENAI_PROJECT_ID", "p"),
    ];
    let anthropic: Variables = &[
        ("ANTHROPIC_BASE_URL", "URL/gw"),
        ("ANTHROPIC_AUTH_TOKEN", "t"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: blue\nX-Cost: a:b"),
    ];
    let gemini: Variables =
        &[("GOOGLE_GEMINI_BASE_URL", "URL"), ("GEMINI_API_KEY", "g"), ("GOOGLE_API_KEY", "k")];
    let cases: [(&str, Variables, &[&str]); 6] = [
        ("openai:m", openai, &["/gw/v1/responses", "Bearer k", "organization: o", "project: p"]),
        ("openai-chat:m", openai, &["/gw/v1/chat/completions"]),
        ("anthropic:m", anthropic, &["/gw/v1/messages", "Bearer t", "x-team: blue", "x-cost: a:b"]),
        ("gemini:m", gemini, &["/v1beta/models/m:", "x-goog-api-key: k"]),
        ("groq:m", &[("GROQ_BASE_URL", "URL")], &["POST /openai/v1/chat/completions"]),
        (
            "openai:m",
            &[("OPENAI_BASE_URL", "URL/no"), ("AMPHI_BASE_URL", "URL")],
            &["POST /responses"],
        ),
    ];
    for (spec, variables, parts) in cases {
        let head = in_environment(spec, variables).await.unwrap();
        assert!(parts.iter().all(|part| head.contains(part)), "{head}");
    }
    let said = in_environment("openai:m", &[("OPENAI_BASE_URL", "gateway/v1")]).await.unwrap_err();
    assert!(said.contains("OPENAI_BASE_URL is not valid"), "{said}");
}

#[tokio::test]
async fn a_key_never_follows_a_redirect() {
    let elsewhere = Server::rejecting().await;
    for ((spec, protocol), status) in PROTOCOLS.into_iter().flat_map(|p| [(p, 302), (p, 307)]) {
        let server =
            Server::new([Answer::new(status, JSON, "").header("location", &elsewhere.url)]).await;
        let staying = Client::builder().no_proxy().redirect(Policy::none()).build().unwrap();
        for model in [server.model(spec), server.model(spec).client(staying)] {
            let error = model.build().unwrap().complete(&question()).await.unwrap_err();
            assert!(
                error.message().contains(&format!("redirects to {}", elsewhere.url)),
                "{error}"
            );
        }
        match server.model(spec).client(Client::builder().no_proxy().build().unwrap()).build() {
            Ok(model) => drop(model.complete(&question()).await.unwrap_err()),
            Err(_) => assert!(matches!(protocol, "anthropic" | "gemini")),
        }
    }
    let followed = elsewhere.received();
    assert!(!followed.is_empty() && followed.iter().all(|request| !request.head.contains(KEY)));
}

#[tokio::test]
async fn the_systems_proxy_is_used_except_for_this_machine() {
    let variables = [("OLLAMA_HOST", "http://models.invalid:1"), ("HTTP_PROXY", "URL")];
    let head = in_environment("ollama:m", &variables).await.unwrap();
    assert!(head.starts_with("POST http://models.invalid:1/api/chat "), "{head}");
    let variables = [("OLLAMA_HOST", "URL"), ("HTTP_PROXY", "URL")];
    let head = in_environment("ollama:m", &variables).await.unwrap();
    assert!(head.starts_with("POST /api/chat "), "{head}");
}

#[tokio::test]
async fn a_proxy_is_used() {
    let (proxy, origin) = (Server::rejecting().await, Server::rejecting().await);
    let head = head(&proxy, origin.model("openai:m").proxy(&proxy.url)).await;
    assert!(head.starts_with(&format!("POST {}/responses ", origin.url)), "{head}");
    assert!(origin.received().is_empty());
}
