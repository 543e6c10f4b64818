use adk_rust::prelude::*;
use adk_rust::session::{CreateRequest, DeleteRequest};
use futures::StreamExt;

const APP: &str = "library";
const USER: &str = "reader";

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Query {
    /// What the books are about.
    subject: String,
    /// The most books to list.
    limit: u32,
    /// The branch to look in.
    branch: Option<String>,
}

fn tool(number: usize) -> Arc<dyn Tool> {
    let about = "Search one catalogue, and list the books that match.";
    let tool = FunctionTool::new(format!("search_{number}"), about, async |_, arguments| {
        let Query { subject, limit, branch } = serde_json::from_value(arguments).expect("a query");
        Ok(harness::search(&subject, limit, branch.as_deref()).into())
    });
    Arc::new(tool.with_parameters_schema::<Query>())
}

/// A run needs a session, which is deleted afterwards so that it does not count as memory.
async fn run(runner: Arc<Runner>) -> usize {
    let (sessions, app_name, user_id) = (runner.session_service(), APP.into(), USER.into());
    let new = CreateRequest { app_name, user_id, session_id: None, state: Default::default() };
    let session_id = sessions.create(new).await.expect("a session").id().to_owned();
    let question = Content::new("user").with_text(harness::QUESTION);
    let mut events = runner.run_str(USER, &session_id, question).await.expect("a run");
    let mut size = 0;
    while let Some(event) = events.next().await {
        let response = event.expect("a run").llm_response;
        for part in response.content.iter().filter(|_| response.partial).flat_map(|it| &it.parts) {
            size += part.text().map_or(0, str::len);
        }
    }
    let used = DeleteRequest { app_name: APP.into(), user_id: USER.into(), session_id };
    sessions.delete(used).await.expect("a session");
    size
}

fn main() {
    harness::runtime().block_on(async {
        let config = OpenAICompatibleConfig::new("key", "gpt-4o");
        let model = OpenAICompatible::new(config.with_base_url(&harness::WORKLOAD.base_url));
        let agent = LlmAgentBuilder::new("librarian").model(Arc::new(model.expect("a model")));
        let agent = agent.instruction(harness::SYSTEM).max_iterations(10_000);
        let agent = (0..10).map(tool).fold(agent, LlmAgentBuilder::tool).build().expect("an agent");
        let runner = Runner::builder().app_name(APP).agent(Arc::new(agent));
        let runner = runner.session_service(Arc::new(InMemorySessionService::new())).build();
        harness::measure(runner.expect("a runner"), run).await;
    });
}
