//! The settings of a model.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use amphi_core::platform::{MaybeSend, MaybeSync};
use amphi_core::{Part, Result};
use serde_json::{Value, json};

use crate::encode::{Options, StructuredOutput, WireFormat};
use crate::error::misconfigured;
use crate::transport::{Assets, Auth, DynAuth, Limiter, Retries};

/// Begins to set up the model that `spec` names, such as `anthropic:claude-sonnet-5-5`.
///
/// The prefixes are `openai` (Responses), `openai-chat`, `anthropic`, `gemini`, `deepseek`,
/// `ollama`, `azure`, `bedrock`, `vertex`, and compatible hosts such as `openrouter`, `groq`,
/// `mistral`, `xai` and `lmstudio`.
pub fn model(spec: impl Into<String>) -> ModelBuilder {
    ModelBuilder {
        spec: spec.into(),
        base_url: None,
        api_key: None,
        headers: Vec::new(),
        behaves_as: None,
        rules: String::new(),
        options: Options { stream: true, cache: true, extra_body: json!({}), ..Options::default() },
        retries: Retries { most: 3, longest_delay: Duration::from_secs(60) },
        connect_timeout: Duration::from_secs(5),
        idle_timeout: None,
        proxy: None,
        #[cfg(not(target_family = "wasm"))]
        client: None,
        auth: None,
        limiter: None,
        assets: None,
        traffic: Traffic::Live,
    }
}

/// The settings of a model. [`model`] makes one.
#[must_use = "call `build` to get the model"]
#[derive(Clone)]
pub struct ModelBuilder {
    pub(super) spec: String,
    pub(super) base_url: Option<String>,
    pub(super) api_key: Option<String>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) behaves_as: Option<String>,
    pub(super) rules: String,
    pub(super) options: Options,
    pub(super) retries: Retries,
    pub(super) connect_timeout: Duration,
    pub(super) idle_timeout: Option<Duration>,
    pub(super) proxy: Option<String>,
    #[cfg(not(target_family = "wasm"))]
    pub(super) client: Option<reqwest::Client>,
    pub(super) auth: Option<Arc<dyn DynAuth>>,
    pub(super) limiter: Option<Limiter>,
    pub(super) assets: Option<Assets>,
    pub(super) traffic: Traffic,
}

#[derive(Clone)]
pub(super) enum Traffic {
    Live,
    Record(PathBuf),
    ReplayFile(PathBuf),
    ReplayText(String),
}

impl ModelBuilder {
    /// The settings that [`model_from_env`](crate::model_from_env) uses, to add more to.
    pub fn from_env() -> Result<Self> {
        let unset =
            || misconfigured("set AMPHI_MODEL, for example to `anthropic:claude-sonnet-5-5`");
        Ok(Self {
            base_url: variable("AMPHI_BASE_URL"),
            behaves_as: variable("AMPHI_BEHAVES_AS"),
            rules: variable("AMPHI_PROFILE").unwrap_or_default(),
            ..model(variable("AMPHI_MODEL").ok_or_else(unset)?)
        })
    }

    /// Where the API is, as in the vendor's own SDK, and in place of its variable such as
    /// `OPENAI_BASE_URL`. With one, a key is optional.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// The key, in place of the vendor's usual environment variable. An empty one sends none.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(key.into()), ..self }
    }

    /// Authorises each attempt, in place of a key from the environment.
    pub fn auth(self, auth: impl Auth) -> Self {
        Self { auth: Some(Arc::new(auth)), ..self }
    }

    /// Speaks a protocol of your own, at the base URL. The name's prefix may then be any word.
    pub fn format(mut self, format: impl WireFormat) -> Self {
        self.options.format = Some(Arc::new(format));
        self
    }

    /// Makes each attempt wait its turn among all who share this limiter.
    pub fn limiter(self, limiter: &Limiter) -> Self {
        Self { limiter: Some(limiter.clone()), ..self }
    }

    /// A header for every request, in place of Amphi's own of that name.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// More fields for every request. Objects merge with Amphi's, `null` removes a field, and
    /// `tools` are added to the agent's.
    pub fn extra_body(mut self, fields: Value) -> Self {
        self.options.extra_body = fields;
        self
    }

    /// Takes the [`Profile`](crate::Profile) of another of this provider's models, for a
    /// deployment or an alias whose own name says nothing. Requests keep the model's own name.
    pub fn behaves_as(self, model: impl Into<String>) -> Self {
        Self { behaves_as: Some(model.into()), ..self }
    }

    /// Overrides what Amphi knows of the model, with rules such as `window=32768 images=no`.
    pub fn profile(self, rules: impl AsRef<str>) -> Self {
        Self { rules: format!("{} {}", self.rules, rules.as_ref()), ..self }
    }

    /// The sampling temperature. It is sent only if set, because many models reject it. A
    /// request may override it.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.options.sampling.temperature = Some(temperature);
        self
    }

    /// The most tokens in one reply, reasoning included. A request may override it.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.options.sampling.max_tokens = Some(tokens);
        self
    }

    /// How many tokens a request may hold, for compaction. Ollama loads the model with this size.
    pub fn context_window(mut self, tokens: u32) -> Self {
        self.options.context_window = Some(tokens);
        self
    }

    /// Whether replies are asked for as a stream. They are by default.
    pub fn streaming(mut self, on: bool) -> Self {
        self.options.stream = on;
        self
    }

    /// Whether prompt caching is asked for where it is optional. It is by default.
    pub fn prompt_caching(mut self, on: bool) -> Self {
        self.options.cache = on;
        self
    }

    /// How typed answers are asked for, where you know the server better than its name tells.
    pub fn structured_output(mut self, way: StructuredOutput) -> Self {
        self.options.structured_output = Some(way);
        self
    }

    /// How often a request is sent again after a passing failure. The default is 3.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.retries.most = retries;
        self
    }

    /// The longest wait before a retry; 60 s by default. If the provider asks for more, the request
    /// fails at once.
    pub fn max_retry_delay(mut self, delay: Duration) -> Self {
        self.retries.longest_delay = delay;
        self
    }

    /// How long connecting may take. The default is 5 s.
    pub fn connect_timeout(self, limit: Duration) -> Self {
        Self { connect_timeout: limit, ..self }
    }

    /// How long a reply may get no further. By default a provider may be silent for 5 minutes (10
    /// without streaming), and send nothing but keep-alives for 10. With a
    /// [fallback](amphi_core::Model::or), a stream that should begin at once gets 20 s to do so.
    pub fn idle_timeout(self, limit: Duration) -> Self {
        Self { idle_timeout: Some(limit), ..self }
    }

    /// A proxy's URL, in place of the system's.
    pub fn proxy(self, url: impl Into<String>) -> Self {
        Self { proxy: Some(url.into()), ..self }
    }

    /// Your own client, whose proxy and connect timeout then apply.
    ///
    /// Build it with `redirect(Policy::none())`. One that follows redirects is refused if a key
    /// would be sent in a header other than `Authorization`, which reqwest would pass on.
    /// Build it with `http1_only()` too, or requests can queue behind the limit of one connection.
    #[cfg(not(target_family = "wasm"))]
    pub fn client(self, client: reqwest::Client) -> Self {
        Self { client: Some(client), ..self }
    }

    /// Turns the id of an [`Image::asset`](amphi_core::Image::asset) or a
    /// [`File::asset`](amphi_core::File::asset) into an image or file with a URL or bytes, each
    /// time that it is sent.
    pub fn assets<F, T>(
        self,
        resolve: impl Fn(String) -> F + MaybeSend + MaybeSync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T>> + MaybeSend + 'static,
        T: Into<Part>,
    {
        let resolve = move |id| {
            let resolving = resolve(id);
            async move { resolving.await.map(Into::into) }
        };
        Self { assets: Some(Arc::new(resolve)), ..self }
    }

    /// Saves every exchange to a file, without keys, for [`replay`](Self::replay). An earlier
    /// recording there is replaced when this process has its first reply.
    pub fn record(self, path: impl Into<PathBuf>) -> Self {
        Self { traffic: Traffic::Record(path.into()), ..self }
    }

    /// Answers from a recording, with no key and no network. A request that is not in it fails
    /// with a diff, so keep the other settings as they were.
    pub fn replay(self, path: impl Into<PathBuf>) -> Self {
        Self { traffic: Traffic::ReplayFile(path.into()), ..self }
    }

    /// Like [`replay`](Self::replay), from a recording's text, as `include_str!` gives it.
    pub fn replay_text(self, recording: impl Into<String>) -> Self {
        Self { traffic: Traffic::ReplayText(recording.into()), ..self }
    }
}

// The URL, the headers and the proxy may all hold secrets.
impl fmt::Debug for ModelBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelBuilder").field("spec", &self.spec).finish_non_exhaustive()
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
