//! The browser's `fetch`. reqwest's back end for it always follows redirects, and a browser passes
//! every key but `Authorization` on to where they lead.

use std::time::Duration;

use amphi_core::{Error, ErrorKind, Result};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use js_sys::{Array, Uint8Array};
use url::Url;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    AbortController, Headers, ReadableStreamDefaultReader, ReadableStreamReadResult, RequestInit,
    RequestRedirect, ResponseType,
};

use crate::encode::Body;
use crate::error::misconfigured;

#[wasm_bindgen]
extern "C" {
    /// The global one, which workers have too.
    #[wasm_bindgen(catch)]
    async fn fetch(url: &str, init: &RequestInit) -> Result<JsValue, JsValue>;
}

/// Anthropic's API refuses a page that does not send this.
pub(crate) fn own_header(vendor: &str) -> Option<(&'static str, &'static str)> {
    (vendor == "anthropic").then_some(("anthropic-dangerous-direct-browser-access", "true"))
}

pub(crate) struct Client(String);

pub(crate) fn client(
    url: &Url,
    _connect_timeout: Duration,
    proxy: Option<String>,
) -> Result<Client> {
    match proxy {
        Some(_) => Err(misconfigured("a page cannot choose its proxy: set a base URL instead")),
        None => Ok(Client(url.to_string())),
    }
}

fn failed(thrown: JsValue) -> Error {
    let message = thrown.dyn_ref::<js_sys::Error>().map(|error| String::from(error.message()));
    Error::new(ErrorKind::Transport, message.unwrap_or_else(|| "the request failed".into()))
}

/// Ends the request, and its connection, when nobody reads it any more.
struct AbortOnDrop(AbortController);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Client {
    pub async fn post(&self, headers: &HeaderMap, body: Body) -> Result<Response<Chunks>> {
        let (init, abort) = prepare(headers, &body.to_vec()).map_err(failed)?;
        // A browser does not tell a page which of the two it was.
        let unreached =
            |why| failed(why).with_context("unreachable, or closed to this page by CORS");
        let response: web_sys::Response = fetch(&self.0, &init).await.map_err(unreached)?.into();
        if response.type_() == ResponseType::Opaqueredirect {
            return Err(misconfigured(
                "the server redirects, which is not followed: change the base URL",
            ));
        }
        let status = StatusCode::from_u16(response.status()).unwrap_or(StatusCode::BAD_GATEWAY);
        let headers =
            response.headers().entries().into_iter().flatten().filter_map(header).collect();
        let reader = response.body().map(|body| body.get_reader().unchecked_into());
        let mut response = Response::new(Chunks { reader, _abort: abort });
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

fn prepare(headers: &HeaderMap, body: &[u8]) -> Result<(RequestInit, AbortOnDrop), JsValue> {
    let (init, list, abort) = (RequestInit::new(), Headers::new()?, AbortController::new()?);
    for (name, value) in headers {
        // JavaScript holds a header's bytes one to a character.
        let bytes: String = value.as_bytes().iter().copied().map(char::from).collect();
        list.append(name.as_str(), &bytes)?;
    }
    init.set_method("POST");
    init.set_headers(&list);
    init.set_body(&Uint8Array::from(body));
    init.set_redirect(RequestRedirect::Manual);
    init.set_signal(Some(&abort.signal()));
    Ok((init, AbortOnDrop(abort)))
}

fn header(entry: JsValue) -> Option<(HeaderName, HeaderValue)> {
    let pair: Array = entry.unchecked_into();
    Some((pair.get(0).as_string()?.parse().ok()?, pair.get(1).as_string()?.parse().ok()?))
}

pub(crate) struct Chunks {
    reader: Option<ReadableStreamDefaultReader>,
    _abort: AbortOnDrop,
}

impl Chunks {
    /// A page has no chunk without waiting for it.
    pub fn arrived(&mut self) -> Option<Result<Option<Bytes>>> {
        None
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let Some(reader) = &self.reader else { return Ok(None) };
        let read = JsFuture::from(reader.read()).await.map_err(failed)?;
        let chunk = read.unchecked_into::<ReadableStreamReadResult>().get_value();
        Ok(chunk.dyn_ref::<Uint8Array>().map(|bytes| bytes.to_vec().into()))
    }
}
