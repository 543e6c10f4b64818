//! The model handle, and the trait behind it.

use std::fmt;
use std::sync::Arc;

use super::deltas::{Delta, Deltas};
use super::error::Result;
use super::platform::{BoxFuture, MaybeSend, MaybeSync};
use super::price::{Prices, SharedPrices, cost, priced};
use super::request::Request;
use super::response::{Response, Usage};
use super::sync::object_safe;

/// Something that answers requests. Implement it to bring a model of your own.
///
/// ```
/// # use amphi_core::{Agent, Deltas, Provider, Request, Response, Result};
/// struct Echo;
///
/// impl Provider for Echo {
///     fn name(&self) -> &str { "echo" }
///
///     async fn respond(&self, request: &Request, _: &mut Deltas<'_>) -> Result<Response> {
///         Ok(Response::text(request.messages.last().map(|last| last.text()).unwrap_or_default()))
///     }
/// }
/// let agent = Agent::new(Echo);
/// ```
pub trait Provider: MaybeSend + MaybeSync + 'static {
    /// A name for events and errors, such as `openai:gpt-6.1-sol`. It must hold no secret.
    fn name(&self) -> &str;

    /// How many tokens a request may hold, if that is known. Compaction goes by it.
    fn context_window(&self) -> Option<u64> {
        None
    }

    /// Answers one request.
    ///
    /// Send what arrives early to `deltas`; the returned response is what counts. A reply that
    /// breaks off is an error, not a short response. The future may be dropped at any point.
    fn respond(
        &self,
        request: &Request,
        deltas: &mut Deltas<'_>,
    ) -> impl Future<Output = Result<Response>> + MaybeSend;
}

object_safe!(DynProvider for Provider with name {
    fn respond(request: &'a Request, deltas: &'a mut Deltas<'_>) -> Result<Response>;
});

/// A model of any provider. Clones are cheap and share their connections.
///
/// ```
/// # use amphi_core::{Model, Request, Result};
/// # async fn example(model: Model) -> Result<()> {
/// let response = model.complete(&Request::new(["Hello.".into()])).await?;
/// println!("{} says {}", response.model, response.message.text());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Model {
    provider: Arc<dyn DynProvider>,
    context_window: Option<u64>,
    prices: SharedPrices,
}

impl Model {
    /// Wraps a provider.
    pub fn new(provider: impl Provider) -> Self {
        Self {
            context_window: provider.context_window(),
            provider: Arc::new(provider),
            prices: None,
        }
    }

    /// The provider's name for the model.
    pub fn name(&self) -> &str {
        self.provider.name()
    }

    /// How many tokens a request may hold, if the provider knows.
    pub fn context_window(&self) -> Option<u64> {
        self.context_window
    }

    /// The same model at these prices, so that each reply's [`Usage::cost`] is known.
    pub fn priced(self, prices: impl Prices) -> Self {
        Self { prices: Some(Arc::new(prices)), ..self }
    }

    /// What one reply of this usage costs in US dollars, if that is known.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        cost(&self.prices, usage)
    }

    /// Makes one call, outside any run.
    pub async fn complete(&self, request: &Request) -> Result<Response> {
        self.respond(request, &mut Deltas::new(&mut |_: Delta<'_>| (), false)).await
    }

    /// Makes one call, outside any run, and shows `on_delta` the reply as it arrives.
    pub async fn stream(
        &self,
        request: &Request,
        mut on_delta: impl FnMut(Delta<'_>) + MaybeSend,
    ) -> Result<Response> {
        self.respond(request, &mut Deltas::new(&mut on_delta, true)).await
    }

    /// Passes a request on, for a [`Provider`] that wraps another model.
    pub async fn respond(&self, request: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        deltas.receiver.price_with(&self.prices);
        let mut response = self.provider.respond(request, deltas).await?;
        // A server that counted nothing did not work for nothing.
        if response.usage.total() > 0 {
            response.usage = priced(&self.prices, response.usage);
        }
        if response.model.is_empty() {
            response.model = self.name().to_owned();
        }
        Ok(response)
    }
}

impl<P: Provider> From<P> for Model {
    fn from(provider: P) -> Self {
        Self::new(provider)
    }
}

impl From<&Model> for Model {
    fn from(model: &Model) -> Self {
        model.clone()
    }
}

/// A [`Model`], a reference to one, or a [`Provider`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a model",
    label = "call `.build()?` on a model's builder, and `?` on a `Result`",
    note = "a name becomes a model with `amphi::model(\"provider:name\").build()?`"
)]
pub trait IntoModel {
    /// The model.
    fn into_model(self) -> Model;
}

#[diagnostic::do_not_recommend]
impl<T: Into<Model>> IntoModel for T {
    fn into_model(self) -> Model {
        self.into()
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.name()).finish()
    }
}
