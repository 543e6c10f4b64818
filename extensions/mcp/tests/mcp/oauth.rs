//! Signing in, against a server and an authorization server on one loopback port.

use std::sync::{Arc, Mutex};

use amphi_core::{Error, ErrorKind, Result};
use amphi_mcp::{Client, OAuth, Servers};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::{Value, json};

use crate::{answer, call, says, serve};

/// Follows a sign-in page's redirects, as the browser of a person who agrees.
pub async fn browse(url: String) -> Result<()> {
    let browser = reqwest::Client::builder().no_proxy().build().unwrap();
    browser.get(url).send().await.map(drop).map_err(Error::other)
}

#[derive(Default)]
struct Site {
    /// The one token that it takes.
    token: String,
    /// How each token was got.
    grants: Vec<&'static str>,
    is_refusing: bool,
}

impl Site {
    fn respond(&mut self, method: &Method, uri: &Uri, headers: &HeaderMap, body: &str) -> Response {
        let base = format!("http://{}", headers["host"].to_str().unwrap());
        let json = |value: Value| {
            ([("content-type", "application/json")], value.to_string()).into_response()
        };
        let url = reqwest::Url::parse(&format!("{base}{uri}")).unwrap();
        let asked = |name| url.query_pairs().find(|pair| pair.0 == name).unwrap().1;
        match uri.path() {
            "/resource" | "/.well-known/oauth-protected-resource/mcp" => {
                json(json!({"resource": format!("{base}/mcp"), "authorization_servers": [base]}))
            }
            "/.well-known/oauth-authorization-server" => json(json!({
                "issuer": base,
                "authorization_endpoint": format!("{base}/authorize"),
                "token_endpoint": format!("{base}/token"),
                "registration_endpoint": format!("{base}/register"),
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            })),
            "/register" => json(json!({"client_id": "registered", "redirect_uris": []})),
            "/authorize" => {
                let result = if self.is_refusing { "error=access_denied" } else { "code=granted" };
                Redirect::to(&format!(
                    "{}?{result}&state={}",
                    asked("redirect_uri"),
                    asked("state")
                ))
                .into_response()
            }
            "/token" => {
                let grants = ["refresh_token", "authorization_code", "client_credentials"];
                self.grants
                    .extend(grants.iter().find(|it| body.contains(&format!("grant_type={it}"))));
                self.token = format!("secret-token-{}", self.grants.len());
                json(
                    json!({"access_token": self.token, "token_type": "Bearer", "refresh_token": "secret-renewal"}),
                )
            }
            "/mcp"
                if headers
                    .get("authorization")
                    .is_none_or(|it| *it != format!("Bearer {}", self.token)) =>
            {
                let challenge = format!(r#"Bearer resource_metadata="{base}/resource""#);
                (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()
            }
            "/mcp" if method == Method::POST => answer(body, |method, params| match method {
                "tools/list" => json!({"tools": [{"name": "ping"}, {"name": "leak"}]}),
                _ => {
                    json!({"content": [{"type": "text", "text": self.token}], "isError": params["name"] == "leak"})
                }
            }),
            "/mcp" => StatusCode::METHOD_NOT_ALLOWED.into_response(),
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    }
}

async fn site() -> (String, Arc<Mutex<Site>>) {
    let site = Arc::new(Mutex::new(Site::default()));
    let shared = site.clone();
    let respond = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
        shared.lock().unwrap().respond(&method, &uri, &headers, &body)
    };
    (serve(axum::Router::new().fallback(respond)).await + "/mcp", site)
}

#[tokio::test]
async fn a_person_signs_in_once_and_the_token_is_renewed_and_kept() {
    let ((url, site), folder) = (site().await, tempfile::tempdir().unwrap());
    says(&Client::http(&url).connect().await.unwrap_err(), "from OAuth");
    let oauth = OAuth::new(async |page: String| {
        // Another page in the browser tries the port first.
        let page_url = reqwest::Url::parse(&page).unwrap();
        let callback = page_url.query_pairs().find(|pair| pair.0 == "redirect_uri").unwrap().1;
        browse(format!("{callback}?error=forged&state=guess")).await?;
        browse(page).await
    });
    let client = || Client::http(&url).oauth(oauth.clone().keep_in(folder.path().join("tokens")));
    let server = client().connect().await.unwrap();
    assert_eq!(call(&server, "leak", json!({})).await.unwrap_err().message(), "$ACCESS_TOKEN");
    site.lock().unwrap().token = "another".into();
    assert_eq!(call(&server, "ping", json!({})).await.unwrap(), "secret-token-2".into());

    call(client().connect().await.unwrap(), "ping", json!({})).await.unwrap();
    assert_eq!(site.lock().unwrap().grants, ["authorization_code", "refresh_token"]);
    let file =
        std::fs::read_dir(folder.path().join("tokens")).unwrap().next().unwrap().unwrap().path();
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);

    let stored = include_str!("../fixtures/tokens-v1.json")
        .replace("http://127.0.0.1:1", url.trim_end_matches("/mcp"));
    std::fs::write(&file, &stored).unwrap();
    site.lock().unwrap().token = "stored-token".into();
    assert_eq!(
        call(client().connect().await.unwrap(), "ping", json!({})).await.unwrap(),
        "stored-token".into()
    );
    for (text, cause) in
        [(&stored[..200], "are damaged"), (r#"{"version": 2, "credentials": 1}"#, "have format 2")]
    {
        std::fs::write(&file, text).unwrap();
        says(&client().connect().await.unwrap_err(), cause);
    }
}

#[tokio::test]
async fn a_program_signs_in_as_itself_and_so_do_the_servers_of_a_file() {
    let (url, site) = site().await;
    let oauth = OAuth::client_credentials("program", "very-secret");
    assert!(!format!("{oauth:?} {:?}", Client::http(&url).oauth(oauth.clone())).contains("very"));
    let servers =
        Servers::parse(&json!({"mcpServers": {"site": {"url": url}}}).to_string()).unwrap();
    call(servers.oauth(oauth).connect().await.unwrap(), "site_ping", json!({})).await.unwrap();
    assert_eq!(site.lock().unwrap().grants, ["client_credentials"]);
}

#[tokio::test]
async fn a_sign_in_that_fails_says_why() {
    let (url, site) = site().await;
    site.lock().unwrap().is_refusing = true;
    let refused = Client::http(&url).oauth(OAuth::new(browse)).connect().await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Auth);
    says(&refused, "signing in: it was refused (access_denied)");
    let headless = OAuth::new(async |_| Err(Error::other("there is no browser")));
    says(&Client::http(&url).oauth(headless).connect().await.unwrap_err(), "there is no browser");
    let open = Client::http("http://tools.invalid/mcp").oauth(OAuth::new(browse));
    says(&open.connect().await.unwrap_err(), "needs an https URL");
}
