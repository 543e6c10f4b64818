//! A tool: a spec for the model, a policy for the pipeline, and code to run.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::Value;

use super::tool_context::ToolContext;
use crate::values::platform::unless_bare;
use crate::values::text::is_tool_name;
use crate::values::{
    BoxFuture, Error, ErrorKind, MaybeSend, MaybeSync, Parameters, Policy, Result, ToolOutput,
    ToolSpec, Validator, maybe_sync,
};

/// A call whose arguments were accepted. Nothing happens until `work` is polled.
#[doc(hidden)]
pub struct Prepared {
    pub needs_approval: bool,
    pub work: BoxFuture<'static, Result<ToolOutput>>,
}

type Prepare = maybe_sync!(Fn(&mut Value, ToolContext) -> Result<Prepared, String>);
/// What the tools of a deferred set share. Only the search knows its type.
pub(crate) type AnyDeferral = maybe_sync!(Any);
type Describe = maybe_sync!(Fn() -> ToolSpec);

/// One tool. [`#[tool]`](macro@crate::tool) makes them from functions, and [`Tool::new`] from a
/// schema and a closure. Clones are cheap.
///
/// ```
/// # use amphi_core::{Tool, serde_json::json};
/// let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
/// let echo = Tool::new("echo", "Repeat a text.", schema, async |input, _| Ok(input["text"].clone()))?;
/// assert!(echo.read_only().policy().read_only);
/// # amphi_core::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Tool(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    name: Cow<'static, str>,
    policy: Policy,
    describe: Arc<Describe>,
    /// The Rust types behind the schema, if there are any.
    parameters: Option<Arc<Parameters>>,
    prepare: Arc<Prepare>,
    deferral: Option<Arc<AnyDeferral>>,
    spec: OnceLock<Arc<ToolSpec>>,
    validator: OnceLock<Result<Arc<Validator>>>,
}

impl Tool {
    /// Makes a tool at run time. `handler` sees only arguments that match `input_schema`.
    ///
    /// # Errors
    /// If providers would reject the name, or the schema is not a usable object schema.
    pub fn new<F, O>(
        name: impl Into<String>,
        description: impl Into<String>,
        mut input_schema: Value,
        handler: impl Fn(Value, ToolContext) -> F + MaybeSend + MaybeSync + 'static,
    ) -> Result<Self>
    where
        F: Future<Output = Result<O>> + MaybeSend + 'static,
        O: Into<ToolOutput>,
    {
        if let Some(root) = input_schema.as_object_mut() {
            // Some clients insist on it, even for a tool without arguments.
            root.entry("properties").or_insert_with(|| Value::Object(Default::default()));
        }
        let spec = ToolSpec::new(name.into(), description.into(), input_schema);
        let handler = Arc::new(handler);
        let prepare = move |arguments: &mut Value, cx| {
            let (handler, arguments) = (handler.clone(), arguments.clone());
            let work = Box::pin(async move { handler(arguments, cx).await.map(Into::into) });
            Ok(Prepared { needs_approval: false, work })
        };
        let tool = Self::assemble(spec.name.clone().into(), None, move || spec.clone(), prepare);
        tool.verify().map(|()| tool)
    }

    pub(crate) fn assemble(
        name: Cow<'static, str>,
        parameters: Option<Arc<Parameters>>,
        describe: impl Fn() -> ToolSpec + MaybeSend + MaybeSync + 'static,
        prepare: impl Fn(&mut Value, ToolContext) -> Result<Prepared, String>
        + MaybeSend
        + MaybeSync
        + 'static,
    ) -> Self {
        let (policy, deferral, spec, validator) = Default::default();
        let (describe, prepare) = (Arc::new(describe), Arc::new(prepare));
        Self(Arc::new(Parts {
            name,
            policy,
            describe,
            parameters,
            prepare,
            deferral,
            spec,
            validator,
        }))
    }

    /// One of the runtime's own tools, which steer or read the run and change nothing outside it.
    pub(crate) fn internal(
        name: Cow<'static, str>,
        describe: impl Fn() -> ToolSpec + MaybeSend + MaybeSync + 'static,
        work: impl Fn(Value, ToolContext) -> BoxFuture<'static, Result<ToolOutput>>
        + MaybeSend
        + MaybeSync
        + 'static,
    ) -> Self {
        let prepare = move |arguments: &mut Value, cx| {
            Ok(Prepared { needs_approval: false, work: work(arguments.clone(), cx) })
        };
        Self::assemble(name, None, describe, prepare)
            .read_only()
            .with_policy(|policy| policy.internal = true)
    }

    /// The name that calls use.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What a model is told. The schemas are built on first use.
    pub fn spec(&self) -> &ToolSpec {
        self.shared_spec()
    }

    pub(crate) fn shared_spec(&self) -> &Arc<ToolSpec> {
        self.0.spec.get_or_init(|| Arc::new((self.0.describe)()))
    }

    /// How the pipeline treats its calls.
    pub fn policy(&self) -> Policy {
        self.0.policy
    }

    /// Whether a model must [find it](crate::ToolSet::deferred) before it can call it.
    pub fn is_deferred(&self) -> bool {
        self.0.deferral.is_some()
    }

    pub(super) fn deferral<T: Any>(&self) -> Option<&T> {
        self.0.deferral.as_ref()?.downcast_ref()
    }

    pub(crate) fn with_deferral(mut self, deferral: Option<Arc<AnyDeferral>>) -> Self {
        Arc::make_mut(&mut self.0).deferral = deferral;
        self
    }

    /// Changes the name, description, output schema or guidance.
    pub fn with_spec(mut self, edit: impl FnOnce(&mut ToolSpec)) -> Self {
        let mut spec = self.spec().clone();
        edit(&mut spec);
        let parts = Arc::make_mut(&mut self.0);
        (parts.name, parts.validator) = (spec.name.clone().into(), OnceLock::new());
        parts.spec = Arc::new(spec).into();
        self
    }

    pub(crate) fn with_policy(mut self, edit: impl FnOnce(&mut Policy)) -> Self {
        edit(&mut Arc::make_mut(&mut self.0).policy);
        self
    }

    /// Declares that the tool changes nothing.
    pub fn read_only(self) -> Self {
        self.with_policy(|policy| policy.read_only = true)
    }

    /// Declares that running a call twice has the effect of running it once.
    pub fn idempotent(self) -> Self {
        self.with_policy(|policy| policy.idempotent = true)
    }

    /// Keeps other calls of the same turn from running beside it.
    pub fn alone(self) -> Self {
        self.with_policy(|policy| policy.alone = true)
    }

    /// Makes its result the answer when a model calls it, so that the model is not asked again.
    pub fn ends_run(self) -> Self {
        self.with_policy(|policy| policy.ends_run = true)
    }

    /// Keeps it from [`Delegate`](crate::Delegate)s that are not given it by name.
    pub fn built_in(self) -> Self {
        self.with_policy(|policy| policy.built_in = true)
    }

    /// Sets whether every call needs approval.
    pub fn approval(self, needed: bool) -> Self {
        self.with_policy(|policy| policy.approval = needed)
    }

    /// Asks for approval of the calls whose validated arguments `risky` picks.
    pub fn approval_if(
        mut self,
        risky: impl Fn(&Value) -> bool + MaybeSend + MaybeSync + 'static,
    ) -> Self {
        let inner = self.0.prepare.clone();
        Arc::make_mut(&mut self.0).prepare = Arc::new(move |arguments, cx| {
            let mut prepared = inner(arguments, cx)?;
            prepared.needs_approval |= risky(arguments);
            Ok(prepared)
        });
        self.with_approval_condition()
    }

    #[doc(hidden)]
    pub fn with_approval_condition(self) -> Self {
        self.with_policy(|policy| policy.conditional = true)
    }

    /// Limits how long one call may take.
    pub fn timeout(self, limit: Duration) -> Self {
        self.with_policy(|policy| policy.timeout = Some(limit))
    }

    /// Tries a failed call up to `times` more, after `backoff` and then twice as long each time. The
    /// tool must be read-only or idempotent.
    pub fn retry(self, times: u32, backoff: Duration) -> Self {
        self.with_policy(|policy| (policy.retries, policy.backoff) = (times, backoff))
    }

    fn validator(&self) -> Result<&Validator> {
        let build = || {
            let verified =
                unless_bare(self.0.parameters.as_deref()).map_or(Ok(()), Parameters::verify);
            verified.map_err(|why| Error::new(ErrorKind::Config, why))?;
            Validator::for_object(&self.spec().input_schema).map(Arc::new)
        };
        let built = self.0.validator.get_or_init(build).as_deref();
        built.map_err(|error| error.clone().with_context(format_args!("tool `{}`", self.name())))
    }

    /// Finds what the compiler could not: a bad name or schema that was made at run time.
    pub(super) fn verify(&self) -> Result<()> {
        let name = self.name();
        if !is_tool_name(name) {
            let rule =
                "use 1 to 64 ASCII letters, digits, `_` and `-`, starting with a letter or `_`";
            let why = format!("providers reject the tool name `{name}`: {rule}");
            return Err(Error::new(ErrorKind::Config, why));
        }
        if let Policy { retries: 1.., read_only: false, idempotent: false, .. } = self.policy() {
            let why = format!("`{name}` can be retried only if it is read-only or idempotent");
            return Err(Error::new(ErrorKind::Config, why));
        }
        self.validator().map(drop)
    }

    /// Checks `arguments`, and leaves them exactly as the tool will see them.
    pub(crate) fn prepare(&self, arguments: &mut Value, cx: ToolContext) -> Result<Prepared> {
        let respell = |value: &mut Value| {
            unless_bare(self.0.parameters.as_ref()).is_some_and(|it| it.respell(value))
        };
        let checked = self.validator()?.check_respelling(arguments, respell);
        checked.and_then(|()| (self.0.prepare)(arguments, cx)).map_err(invalid_arguments)
    }
}

pub(crate) fn invalid_arguments(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidArguments, format!("invalid arguments: {why}"))
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool").field(&self.name()).finish()
    }
}
