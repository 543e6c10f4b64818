//! Documents and sound, in messages and in results.

use amphi_core::{ErrorKind, File, Image, Message, Part, Request};
use serde_json::{Value, json};

use crate::history::exchange;
use crate::server::Server;
use crate::{PROTOCOLS, find, sent};

const PDF_URL: &str = "data:application/pdf;base64,JVBERg==";

fn pdf() -> File {
    File::bytes("application/octet-stream", "%PDF").named("a")
}

fn mp3() -> File {
    File::bytes("audio/mp3", &b"ID3\x03"[..])
}

fn link() -> File {
    File::url("application/pdf", "https://files.example/a")
}

/// The file in a user's message, and in a tool's result.
fn requests(file: File) -> [Request; 2] {
    let mut called = Request::new(["Hi".into()]);
    called.messages.extend(exchange(&[("a", "f", "{}")], &[file.clone().into()]));
    [Request::new([Message::user("See").with(file)]), called]
}

fn holds(value: &Value, block: &Value) -> bool {
    let mut inner = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|it| it.values()));
    value == block || inner.any(|value| holds(value, block))
}

#[tokio::test]
async fn each_protocol_gets_a_file_in_its_own_form() {
    let (claude, url) = ("anthropic:claude-opus-5", "https://files.example/a");
    let csv = || File::bytes("text/csv", "a,b");
    for (spec, file, block) in [
        (
            claude,
            pdf().cited(),
            json!({"type": "document", "title": "a", "citations": {"enabled": true}, "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}}),
        ),
        (
            claude,
            csv(),
            json!({"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "a,b"}}),
        ),
        (claude, link(), json!({"type": "document", "source": {"type": "url", "url": url}})),
        (
            "openai:gpt-5.5",
            pdf(),
            json!({"type": "input_file", "filename": "a.pdf", "file_data": PDF_URL}),
        ),
        (
            "openai:gpt-5.5",
            csv(),
            json!({"type": "input_file", "filename": "file.txt", "file_data": "data:text/plain;base64,YSxi"}),
        ),
        ("openai:gpt-5.5", link(), json!({"type": "input_file", "file_url": url})),
        (
            "openai:gpt-6.3-astra",
            mp3(),
            json!({"type": "input_audio", "audio_url": "data:audio/mpeg;base64,SUQzAw=="}),
        ),
        (
            "openai-chat:gpt-4o",
            pdf(),
            json!({"type": "file", "file": {"filename": "a.pdf", "file_data": PDF_URL}}),
        ),
        (
            "openai-chat:gpt-4o-audio-preview",
            mp3(),
            json!({"type": "input_audio", "input_audio": {"data": "SUQzAw==", "format": "mp3"}}),
        ),
        (
            "mistral:m",
            pdf(),
            json!({"type": "document_url", "document_url": PDF_URL, "document_name": "a.pdf"}),
        ),
        (
            "openrouter:x/y",
            link(),
            json!({"type": "file", "file": {"filename": "file.pdf", "file_data": url}}),
        ),
        (
            "gemini:gemini-3-flash",
            pdf(),
            json!({"inlineData": {"mimeType": "application/pdf", "data": "JVBERg=="}}),
        ),
        (
            "gemini:gemini-3-flash",
            mp3(),
            json!({"inlineData": {"mimeType": "audio/mpeg", "data": "SUQzAw=="}}),
        ),
        (
            "gemini:gemini-2.5-pro",
            link(),
            json!({"fileData": {"mimeType": "application/pdf", "fileUri": url}}),
        ),
    ] {
        for request in requests(file) {
            let body = sent(spec, &request).await;
            assert!(holds(&body, &block), "{spec}: {body}");
        }
    }
    let body = sent("gemini:gemini-3-flash", &requests(pdf())[1]).await;
    assert!(find(&body, "functionResponse")[0]["parts"][0]["inlineData"].is_object());
}

#[tokio::test]
async fn text_goes_as_text_where_a_protocol_has_no_files() {
    for spec in ["ollama:m", "deepseek:m", "openai-chat:gpt-4o", "openai:m", "anthropic:m"] {
        for request in requests(File::text("\u{feff}a,b").named("t.csv")) {
            let body = sent(spec, &request).await.to_string();
            assert!(body.contains(r#"<file name=\"t.csv\">\na,b\n</file>"#), "{body}");
        }
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_taken_is_an_error_before_anything_is_sent() {
    for (spec, file, why) in [
        ("ollama:m", pdf(), "takes no application/pdf"),
        ("deepseek:deepseek-flash", pdf(), "takes no application/pdf"),
        ("openai-chat:m", pdf(), "pdf=yes"),
        ("openai-chat:gpt-4o", link(), "does not fetch"),
        ("openai:gpt-5-mini", mp3(), "takes no audio/mpeg"),
        ("anthropic:claude-opus-5", mp3(), "takes no audio/mpeg"),
        ("anthropic:claude-opus-5", File::bytes("text/plain", &b"\xe9"[..]), "not UTF-8"),
        ("gemini:gemini-3-flash", File::bytes("application/zip", "PK"), "takes no application/zip"),
        ("gemini:gemini-3-flash", File::text(""), "empty"),
        ("gemini:gemini-3-flash", File::asset("application/pdf", "a1"), "a1"),
    ] {
        let server = Server::rejecting().await;
        for request in requests(file) {
            let error = server.model(spec).build().unwrap().complete(&request).await.unwrap_err();
            assert!(error.kind() == ErrorKind::Config && error.message().contains(why), "{error}");
        }
        assert!(server.received().is_empty());
    }
}

#[tokio::test]
async fn one_function_resolves_images_and_files() {
    let asking =
        Message::user("See").with(File::asset("application/pdf", "doc").named("terms.pdf"));
    let request = Request::new([asking.with(Image::asset("photo"))]);
    let server = Server::rejecting().await;
    let model = server.model(PROTOCOLS[2].0).assets(|id| async move {
        Ok(if id == "doc" {
            Part::from(pdf())
        } else {
            Image::url("https://files.example/p").into()
        })
    });
    model.build().unwrap().complete(&request).await.unwrap_err();
    let content = &server.bodies()[0]["messages"][0]["content"];
    assert_eq!(
        (&content[1]["title"], &content[1]["source"]["data"]),
        (&json!("terms.pdf"), &json!("JVBERg=="))
    );
    assert_eq!(content[2]["source"]["url"], "https://files.example/p");
}

#[tokio::test]
async fn claude_cites_all_documents_or_none_and_never_beside_its_own_format() {
    let schema = json!({"type": "object", "properties": {}, "additionalProperties": false});
    for (file, cited) in [(pdf(), 0), (pdf().cited(), 2)] {
        let [_, mut request] = requests(File::text("From a tool."));
        request.messages.push(Message::user("And this").with(file));
        request.output = amphi_core::OutputFormat::new("Answer", schema.clone()).ok();
        let body = sent("anthropic:claude-opus-5", &request).await;
        assert_eq!(find(&body, "citations"), vec![&json!({"enabled": true}); cited]);
        assert_eq!(body["output_config"]["format"].is_null(), cited > 0);
    }
}

#[tokio::test]
async fn a_pdf_that_is_given_as_an_image_goes_as_the_file_that_it_is() {
    let ask =
        async |spec, part: Part| sent(spec, &Request::new([Message::user("See").with(part)])).await;
    for spec in ["anthropic:claude-opus-5", "openai:gpt-5.5"] {
        let file = ask(spec, File::bytes("application/pdf", "%PDF").into()).await;
        for image in [
            Image::bytes("application/pdf", "%PDF"),
            Image::bytes("image/png", "%PDF"),
            Image::url(PDF_URL),
        ] {
            assert_eq!(ask(spec, image.into()).await, file);
        }
    }
}
