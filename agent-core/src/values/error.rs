//! The one error type.

use std::any::Any;
use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// `Result` with [`Error`] as its default error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;

/// What went wrong, for code to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The agent, a tool or the model is set up wrongly.
    Config,
    /// The provider did not accept the key.
    Auth,
    /// The provider asks for fewer requests.
    RateLimit,
    /// The account has no credit or quota left.
    Quota,
    /// The conversation does not fit the model's window.
    ContextOverflow,
    /// The provider rejected the request.
    BadRequest,
    /// The provider failed.
    Server,
    /// The connection failed, stalled or ended early.
    Transport,
    /// The provider's reply could not be read.
    InvalidReply,
    /// The model declined to answer.
    Refusal,
    /// The reply was cut off by the output token limit.
    Truncated,
    /// The model's answer kept failing to match the requested type.
    InvalidOutput,
    /// The model wrote a call that its provider could not read. A run tells the model so, and fails
    /// only if that keeps happening.
    MalformedCall,
    /// The model kept making the same failing call, even when it was told so.
    RepeatedCall,
    /// A call named a tool that was not offered.
    UnknownTool,
    /// A call's arguments do not match the tool's schema.
    InvalidArguments,
    /// A tool failed.
    Tool,
    /// A guard refused a call.
    Refused,
    /// A guardrail blocked the input or a reply. The message is its reason.
    Blocked,
    /// An approval was denied, or there was nobody to ask.
    Denied,
    /// A step began, and whether it took effect is not known.
    OutcomeUnknown,
    /// A person could not be asked, or gave no answer.
    Human,
    /// The turns or attempts ran out before an answer.
    TurnLimit,
    /// The run used up its tokens.
    TokenLimit,
    /// The run, or a budget that it shares, used up its money.
    CostLimit,
    /// The run used up its time.
    TimeLimit,
    /// The run was cancelled.
    Cancelled,
    /// A journaled run was dropped. It has not ended, and can be resumed.
    Interrupted,
    /// The run waits for a person, a signal or a time, and can be resumed. See [`Error::waits`].
    Suspended,
    /// A hook or guard failed.
    Hook,
    /// The journal failed, or holds other steps than the code asks for.
    Journal,
    /// Another run changed the session first, or another worker has the run.
    Conflict,
    /// An agent's own code panicked.
    Panic,
    /// The application's own error.
    #[serde(other)]
    Other,
}

impl ErrorKind {
    /// Whether another attempt may follow. Decisions, budgets and unknown outcomes are final.
    pub(crate) fn is_recoverable(self) -> bool {
        use ErrorKind::*;
        let model = matches!(self, RateLimit | Server | Transport | BadRequest | ContextOverflow);
        let reply = matches!(self, InvalidReply | Truncated | InvalidOutput);
        model || reply || matches!(self, MalformedCall | InvalidArguments | Tool)
    }

    /// Whether a request's content may be the cause, so that it would fail again.
    pub(crate) fn is_rejection(self) -> bool {
        matches!(self, Self::ContextOverflow | Self::BadRequest | Self::Refusal | Self::Config)
    }
}

/// An error, with its causes in its message. One that ended a run also has the run's
/// [`messages`](Self::messages) and [`usage`](Self::usage), so that the caller can continue.
///
/// ```
/// # use amphi_core::{Error, ErrorKind};
/// let error = Error::other("no such order").with_context("refunding A-42");
/// assert_eq!((error.kind(), error.message()), (ErrorKind::Other, "refunding A-42: no such order"));
/// ```
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Error(Box<Details>);

#[derive(Clone, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    status: Option<u16>,
    #[serde(skip)]
    retry_after: Option<Duration>,
    #[serde(skip)]
    original: Option<Arc<dyn StdError + Send + Sync>>,
    /// How far the run got. The type is erased because it holds messages, which depend on errors.
    #[serde(skip)]
    progress: Option<Arc<dyn Any + Send + Sync>>,
    /// Whether a hook raised it while it looked at content that no provider has seen yet.
    #[serde(skip)]
    is_veto: bool,
    /// Whether a hook or a guard raised it, whatever its kind.
    #[serde(skip)]
    is_from_hook: bool,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        let (status, retry_after, original, progress, is_veto, is_from_hook) = Default::default();
        Self(Box::new(Details {
            kind,
            message,
            status,
            retry_after,
            original,
            progress,
            is_veto,
            is_from_hook,
        }))
    }

    /// Wraps an application's error or message. An Amphi error among its causes keeps its kind.
    pub fn other(error: impl Into<BoxError>) -> Self {
        match error.into().downcast::<Self>() {
            Ok(error) => *error,
            Err(error) => Self::describing(&*error).keeping(error),
        }
    }

    pub(crate) fn describing(error: &(dyn StdError + 'static)) -> Self {
        let mut message = String::new();
        for cause in causes(error).map(ToString::to_string) {
            if message.is_empty() {
                message = cause;
            } else if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        let ours = causes(error).find_map(|cause| cause.downcast_ref::<Self>());
        let mut described = ours.cloned().unwrap_or_else(|| Self::new(ErrorKind::Other, ""));
        described.0.message = message;
        described
    }

    pub(crate) fn keeping(mut self, original: BoxError) -> Self {
        self.0.original = Some(original.into());
        self
    }

    /// Without what a journal leaves out, so that a body sees the same error in every attempt.
    pub(crate) fn into_journaled(mut self) -> Self {
        (self.0.retry_after, self.0.original, self.0.progress) = (None, None, None);
        self
    }

    pub(super) fn attach(mut self, progress: impl Any + Send + Sync) -> Self {
        self.0.progress = Some(Arc::new(progress));
        self
    }

    pub(super) fn attached<T: Any>(&self) -> Option<&T> {
        self.0.progress.as_ref()?.downcast_ref()
    }

    pub(crate) fn into_veto(mut self) -> Self {
        self.0.is_veto = true;
        self
    }

    pub(crate) fn is_veto(&self) -> bool {
        self.0.is_veto
    }

    /// As a hook's or guard's error. Kinds that say how a run stands are the runtime's to give.
    pub(crate) fn into_hook_error(mut self) -> Self {
        use ErrorKind::*;
        self.0.is_from_hook = true;
        match self.kind() {
            Cancelled | Interrupted | Suspended | OutcomeUnknown | Journal | Conflict | Other => {
                self.with_kind(Hook)
            }
            _ => self,
        }
    }

    pub(crate) fn is_from_hook(&self) -> bool {
        self.0.is_from_hook
    }

    /// Changes the kind.
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Puts `context` in front of the message.
    pub fn with_context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Notes the provider's HTTP status.
    pub fn with_status(mut self, status: u16) -> Self {
        self.0.status = Some(status);
        self
    }

    /// Notes how long the provider asks to wait.
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        self.0.retry_after = Some(delay);
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The same text that `Display` gives.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The provider's HTTP status, if it sent one.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// How long the provider asked to wait, if it did.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// The application's error that this one wraps, or one of its causes.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        causes(self.0.original.as_deref()?).find_map(|cause| cause.downcast_ref())
    }
}

fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

// `main` prints its error with `Debug`, so this reads as a message and leaves the history out.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind(), self.message())
    }
}

impl StdError for Error {}
