//! Answering one client's requests.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use amphi_core::{ErrorKind, Result, ToolCall, ToolOutput};
use amphi_toolbox::FilesRead;
use futures_util::FutureExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ContentBlock, ElicitRequest, GetPromptRequestParams,
    GetPromptResponse, InputRequest, InputRequiredResult, ListPromptsResult,
    ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult,
    ResourceUpdatedNotificationParam, ServerConfig, SubscribeRequestParams, SubscriptionFilter,
    Tool as Listed, UnsubscribeRequestParams,
};
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::mpsc;
use tokio_util::sync::DropGuard;
use tokio_util::task::AbortOnDropHandle;

use super::caller::{Caller, User};
use super::catalogue::{Catalogue, FILES_HANDLE};
use super::resource::{Resource, next_changes};
use super::running::{Pause, Running};
use crate::{content, lock};

/// How long a call waits for a client without a session to come back with an answer.
const TIME_TO_ANSWER: Duration = Duration::from_secs(30 * 60);
const MOST_SUBSCRIPTIONS: usize = 1000;
const ANSWER: &str = "question";

type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;

pub struct Handler {
    catalogue: Arc<Catalogue>,
    /// Whether every request comes from one client, with a session or without.
    has_one_client: bool,
    files_read: FilesRead,
    followed: Arc<Mutex<BTreeSet<String>>>,
    notifier: OnceLock<AbortOnDropHandle<()>>,
}

impl Handler {
    pub fn new(catalogue: Arc<Catalogue>, has_one_client: bool) -> Self {
        let (files_read, followed, notifier) = Default::default();
        Self { catalogue, has_one_client, files_read, followed, notifier }
    }

    /// Cancels the calls under way when it is dropped.
    pub fn stop_on_drop(&self) -> DropGuard {
        self.catalogue.stop.clone().drop_guard()
    }

    fn needs_handles(&self, context: &Context) -> bool {
        !self.has_one_client && !has_session(context)
    }

    fn begin(&self, request: CallToolRequestParams, context: &Context) -> Running {
        let (catalogue, name) = (&self.catalogue, request.name.into_owned());
        let mut arguments = request.arguments.unwrap_or_default();
        let (mut files_read, mut files_handle) = (self.files_read.clone(), None);
        if self.needs_handles(context) {
            files_read = FilesRead::default();
            if catalogue.is_file_tool(&name) {
                let given = arguments.remove(FILES_HANDLE);
                match given.and_then(|handle| catalogue.records.get(handle.as_str()?)) {
                    Some(known) => files_read = known,
                    None => files_handle = Some(catalogue.records.put(files_read.clone())),
                }
            }
        }
        let can_ask = context.client_capabilities().and_then(|can| can.elicitation);
        let can_ask = catalogue.offer.may_ask && can_ask.is_some_and(|can| can.supports_form());
        let ((say, said), wants_progress) =
            (mpsc::channel(1), context.meta.get_progress_token().is_some());
        let caller =
            Caller { files_read, wants_progress, user: can_ask.then(|| User(say.clone())), say };
        let work = (catalogue.offer.dispatch)(ToolCall::new(&name, arguments.into()), caller);
        let mut running = Running::start(name, work, said);
        running.files_handle = files_handle;
        running
    }

    /// Goes on with the call that asked, so that nothing before its question runs twice.
    fn resume(&self, request: &CallToolRequestParams, handle: &str) -> Answer<Running> {
        let gone = || ErrorData::invalid_params("the call that asked this no longer waits", None);
        let (running, reply) = self.catalogue.waiting.take(handle).ok_or_else(gone)?;
        let answer = request.input_responses.as_ref().and_then(|answers| answers.get(ANSWER));
        if running.tool != request.name {
            return Err(gone());
        }
        _ = answer.and_then(|it| serde_json::from_value(it.clone()).ok()).map(|it| reply.send(it));
        Ok(running)
    }

    fn conclude(&self, running: &Running, result: Result<ToolOutput>) -> Answer<CallToolResponse> {
        let listed = self.catalogue.tool(&running.tool);
        match result {
            Err(error) if listed.is_none() && error.kind() == ErrorKind::UnknownTool => {
                Err(ErrorData::invalid_params(error.to_string(), None))
            }
            result => {
                let is_typed = listed.is_some_and(|tool| tool.output_schema.is_some());
                let mut result = content::encode(result, is_typed);
                result.content.extend(running.files_handle.iter().map(|handle| {
                    ContentBlock::text(format!(
                        "[in later calls of the file tools, set {FILES_HANDLE} to {handle}]"
                    ))
                }));
                Ok(result.into())
            }
        }
    }

    /// Does the application's `work`, until the client or the server gives up.
    async fn unless_stopped<T>(
        &self,
        context: &Context,
        work: impl Future<Output = T>,
    ) -> Answer<T> {
        let result = tokio::select! {
            biased;
            () = context.ct.cancelled() => Err("the call was cancelled"),
            () = self.catalogue.stop.cancelled() => Err("the server is stopping"),
            result = AssertUnwindSafe(work).catch_unwind() => result.map_err(|_| "the server's code panicked"),
        };
        result.map_err(|why| ErrorData::internal_error(why, None))
    }
}

fn has_session(context: &Context) -> bool {
    context.protocol_version().is_none_or(|version| version.has_initialize())
}

fn no_such_resource(uri: &str) -> ErrorData {
    ErrorData::resource_not_found(format!("there is no resource `{uri}`"), None)
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        self.catalogue.info.clone()
    }

    fn get_tool(&self, name: &str) -> Option<Listed> {
        self.catalogue.tool(name).cloned()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListToolsResult> {
        Ok(ListToolsResult::with_all_items(self.catalogue.tools(self.needs_handles(&context))))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Answer<CallToolResponse> {
        let mut running = match &request.request_state {
            Some(handle) => self.resume(&request, handle)?,
            None => self.begin(request, &context),
        };
        match self.unless_stopped(&context, running.attend(&context, has_session(&context))).await?
        {
            Pause::Done(result) => self.conclude(&running, result),
            Pause::Question(question, reply) => {
                let handle = self.catalogue.waiting.put((running, reply));
                let (catalogue, expiring) = (self.catalogue.clone(), handle.clone());
                tokio::spawn(async move {
                    _ = tokio::time::timeout(TIME_TO_ANSWER, catalogue.stop.cancelled()).await;
                    catalogue.waiting.take(&expiring);
                });
                let asked =
                    [(ANSWER.into(), InputRequest::Elicitation(ElicitRequest::new(*question)))];
                Ok(InputRequiredResult::new(Some(asked.into()), Some(handle)).into())
            }
        }
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListPromptsResult> {
        let prompts = self.catalogue.offer.prompts.iter().map(|prompt| prompt.listed.clone());
        Ok(ListPromptsResult::with_all_items(prompts.collect()))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Answer<GetPromptResponse> {
        let prompt = self.catalogue.offer.prompts.iter().find(|it| it.listed.name == request.name);
        let unknown =
            || ErrorData::invalid_params(format!("there is no prompt `{}`", request.name), None);
        let written = prompt.ok_or_else(unknown)?.get(request.arguments.unwrap_or_default());
        Ok(self.unless_stopped(&context, written).await??.into())
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListResourcesResult> {
        Ok(ListResourcesResult::with_all_items(
            self.catalogue.resources(true).map(Resource::listed).collect(),
        ))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListResourceTemplatesResult> {
        let templates = self.catalogue.resources(false).map(Resource::listed_as_template);
        Ok(ListResourceTemplatesResult::with_all_items(templates.collect()))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Answer<ReadResourceResponse> {
        let uri = &request.uri;
        let (resource, values) =
            self.catalogue.resource(uri).ok_or_else(|| no_such_resource(uri))?;
        let read = self.unless_stopped(&context, resource.read(uri, values)).await?;
        let contents = read.map_err(|why| ErrorData::internal_error(why.to_string(), None))?;
        Ok(ReadResourceResult::new(vec![contents]).into())
    }

    async fn subscribe(&self, request: SubscribeRequestParams, context: Context) -> Answer<()> {
        self.catalogue.resource(&request.uri).ok_or_else(|| no_such_resource(&request.uri))?;
        if lock(&self.followed).len() >= MOST_SUBSCRIPTIONS {
            return Err(ErrorData::invalid_params("there are too many subscriptions", None));
        }
        lock(&self.followed).insert(request.uri);
        self.notifier.get_or_init(|| {
            let (mut changes, followed) =
                (self.catalogue.offer.changes.0.subscribe(), self.followed.clone());
            AbortOnDropHandle::new(tokio::spawn(async move {
                let followed = || lock(&followed).iter().cloned().collect();
                while let Some(uris) = next_changes(&mut changes, followed).await {
                    for uri in uris {
                        _ = context
                            .peer
                            .notify_resource_updated(ResourceUpdatedNotificationParam::new(uri))
                            .await;
                    }
                }
            }))
        });
        Ok(())
    }

    async fn unsubscribe(&self, request: UnsubscribeRequestParams, _: Context) -> Answer<()> {
        lock(&self.followed).remove(&request.uri);
        Ok(())
    }

    fn accepted_subscription_filter(
        &self,
        asked: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        let known = asked
            .resource_subscriptions
            .iter()
            .flatten()
            .filter(|it| self.catalogue.resource(it).is_some());
        let mut accepted = SubscriptionFilter::default();
        accepted.resource_subscriptions = Some(known.take(MOST_SUBSCRIPTIONS).cloned().collect());
        Some(accepted)
    }

    async fn listen(&self, context: SubscriptionContext) -> Answer<()> {
        let mut changes = self.catalogue.offer.changes.0.subscribe();
        let followed = || context.accepted().resource_subscriptions.clone().unwrap_or_default();
        let notify = async {
            while let Some(uris) = next_changes(&mut changes, followed).await {
                for uri in uris {
                    _ = context.sink().notify_resource_updated(uri).await;
                }
            }
        };
        _ = self.unless_stopped(context.request_context(), notify).await;
        Ok(())
    }
}
