//! Putting a forced takeover's answer to a person.

use amphi::Unit;

use crate::common::*;

struct Desk(&'static str);

#[agent(tools(add), max_consecutive_fallbacks = 0)]
impl Desk {
    #[human_channel]
    async fn supervisor(&self, prompt: &str) -> Result<String> {
        assert_has(prompt, "Have a refund.");
        Ok(self.0.into())
    }

    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.think(Unit::new("")).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let reply: String = flow.llm("Write a reply.").await?;
        flow.human(reply).await
    }
}

#[tokio::test]
async fn a_takeovers_answer_is_put_to_a_person() {
    let run = |said| {
        let model = ScriptedModel::new([Reply::error(outage()), "Have a refund.".into()]);
        Desk(said).into_agent(model).run("Go.")
    };
    assert_eq!(run(" Yes.\n").await.unwrap().output, "Have a refund.");
    for said in ["no", "", "yes, but cut the refund"] {
        let refused = run(said).await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::Denied);
        assert_has(texts(refused.messages()).pop().unwrap(), "did not accept");
    }
}
