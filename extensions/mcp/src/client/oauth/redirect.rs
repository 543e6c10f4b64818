//! The port on loopback to which the browser brings the code.

use std::net::Ipv4Addr;

use amphi_core::{Error, ErrorKind, Result};
use axum::http::{StatusCode, Uri};
use reqwest::Url;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::misconfigured;

pub struct Redirect {
    listener: TcpListener,
    url: Url,
}

impl Redirect {
    pub async fn bind(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener =
            listener.map_err(|why| misconfigured(format!("port {port} cannot be used: {why}")))?;
        let url = Url::parse(&format!("http://{}/callback", listener.local_addr()?))
            .map_err(Error::other)?;
        Ok(Self { listener, url })
    }

    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Gives the address that the browser returns to from `page`, while `showing` shows that.
    pub async fn wait(
        self,
        page: &str,
        showing: impl Future<Output = Result<()>>,
    ) -> Result<String> {
        let Self { listener, url } = self;
        let state = parameter(&Url::parse(page).map_err(Error::other)?, "state");
        let (arrive, mut arrived) = mpsc::channel(1);
        let answer = async move |uri: Uri| {
            let mut returned = url.clone();
            returned.set_query(uri.query());
            // Any page in the browser can reach this port, and must not end the sign-in.
            if parameter(&returned, "state") != state {
                return (StatusCode::BAD_REQUEST, "This is not the sign-in that is under way.");
            }
            _ = arrive.try_send(returned);
            (StatusCode::OK, "You can close this page.")
        };
        let stop = CancellationToken::new();
        let _stop = stop.clone().drop_guard();
        let routes = axum::Router::new().route("/callback", axum::routing::get(answer));
        tokio::spawn(
            axum::serve(listener, routes)
                .with_graceful_shutdown(stop.cancelled_owned())
                .into_future(),
        );

        let returned = tokio::select! {
            Err(error) = showing => return Err(error),
            returned = arrived.recv() => returned.ok_or_else(|| Error::other("the port was closed"))?,
        };
        match parameter(&returned, "error") {
            Some(error) => {
                let more = parameter(&returned, "error_description").map(|it| format!(": {it}"));
                Err(Error::new(
                    ErrorKind::Auth,
                    format!("it was refused ({error}){}", more.unwrap_or_default()),
                ))
            }
            None => Ok(returned.into()),
        }
    }
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
