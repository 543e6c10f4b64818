//! Who gets in: the page's origin, the caller, and the caller's quota.

use std::sync::Arc;

use amphi_core::{Error, ErrorKind};
use amphi_store::Store;
use axum::Router;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::post::check_id;
use super::quotas::Permit;
use super::refusal::Refusal;
use crate::caller::Caller;
use crate::record::ThreadKey;
use crate::shared::Shared;

/// A request that was let in.
pub struct Visit<S: Store> {
    pub shared: Arc<Shared<S>>,
    pub caller: Caller,
    _permit: Permit,
}

impl<S: Store> Visit<S> {
    pub async fn admit(shared: Arc<Shared<S>>, request: Parts) -> Result<Self, Refusal> {
        if shared.is_stopping() {
            return Err(Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the server is shutting down",
            ));
        }
        if is_cross_origin(&request.headers, &shared.settings.origins) {
            let why =
                "the request is from a page of another origin, which `allow_origin` does not name";
            return Err(Refusal::new(StatusCode::FORBIDDEN, why));
        }
        let caller = match (shared.settings.authenticate)(request).await {
            Ok(Some(caller)) if caller.id.is_empty() => {
                return Err(Error::new(ErrorKind::Config, "a caller's id is empty").into());
            }
            Ok(Some(caller)) => caller,
            Ok(None) => {
                return Err(Refusal::new(StatusCode::UNAUTHORIZED, "the caller is not signed in"));
            }
            Err(error) if error.kind() == ErrorKind::Denied => {
                return Err(Refusal::new(StatusCode::FORBIDDEN, error.message()));
            }
            Err(error) => return Err(error.with_context("authenticating").into()),
        };
        let _permit = shared.quotas.admit(&caller, &shared.settings.limits)?;
        Ok(Self { shared, caller, _permit })
    }

    /// The caller's own conversation of this id.
    pub fn key(&self, thread: &str) -> Result<ThreadKey, Refusal> {
        check_id("conversation", thread)?;
        Ok(ThreadKey::new(&self.shared.agent, &self.caller, thread))
    }
}

/// A browser sends its user's cookies with any page's request, and says whose page it was.
fn is_cross_origin(headers: &HeaderMap, allowed: &[String]) -> bool {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    match (text("origin"), text("sec-fetch-site")) {
        (Some(origin), _) if allowed.iter().any(|allowed| allowed == origin) => false,
        (_, Some(site)) => !matches!(site, "same-origin" | "none"),
        (Some(origin), None) => {
            let host = origin.split_once("://").map(|(_, host)| host);
            host.is_none() || host != text(header::HOST.as_str())
        }
        (None, None) => false,
    }
}

pub fn cors(router: Router, origins: &[String]) -> Router {
    if origins.is_empty() {
        return router;
    }
    let origins = origins.to_vec();
    router.layer(
        CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(move |from, _| {
                origins.iter().any(|it| from == it)
            }))
            .allow_methods([Method::GET, Method::POST, Method::DELETE])
            .allow_headers(AllowHeaders::mirror_request())
            .allow_credentials(true),
    )
}
