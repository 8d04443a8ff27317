//! Adds a tool, and tests it offline with a provider that plays the model.
//!
//!     cargo run --example own_tool
//!     cargo test --example own_tool

use agent::{
    Agent, Arguments, AssistantMessage, Context, Intent, Message, Model, Output, Prepared,
    Provider, ProviderError, Report, Request, Sink, Tier, Tool, ToolCall, ToolSpec,
};
use anyhow::{Context as _, Result};
use serde_json::json;

struct CountWords;

impl Tool for CountWords {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
        ToolSpec::new("count_words", "Count the words in a text.", parameters)
    }

    // It changes nothing, so it needs no approval.
    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn prepare(&self, arguments: Arguments, _: &Context) -> Result<Prepared> {
        let text = arguments.get("text").and_then(|text| text.as_str());
        let text = text.context("`text` is missing; call again with it")?.to_owned();
        Ok(Prepared::new(Intent::about(&text), async move |_| {
            Ok(Output::text(text.split_whitespace().count().to_string()))
        }))
    }
}

/// Has the prompt counted, and then repeats the result.
struct PretendModel;

#[agent::async_trait]
impl Provider for PretendModel {
    async fn reply(
        &self,
        request: &Request,
        _: &mut Sink<'_>,
    ) -> Result<AssistantMessage, ProviderError> {
        let mut reply = AssistantMessage::default();
        match request.messages.last().map(AsRef::as_ref) {
            Some(Message::User(prompt)) => {
                let arguments = Arguments::from_iter([("text".into(), json!(prompt.text))]);
                reply.calls.push(ToolCall::new("count_words", arguments));
            }
            Some(Message::Tool(result)) => reply.text = format!("{} words", result.text),
            _ => {}
        }
        Ok(reply)
    }
}

async fn count(text: &str) -> Result<Report> {
    let model = Model::custom("pretend", 8192, PretendModel);
    let agent = Agent::builder(model, "Count words.").tool(CountWords).build().await?;
    Ok(agent.prompt(text).await)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    println!("{}", count("the quick brown fox").await?.text);
    Ok(())
}

#[tokio::test]
async fn the_model_gets_the_count() -> Result<()> {
    let report = count("one two three").await?;
    assert_eq!((report.text.as_str(), report.turns), ("3 words", 2));
    Ok(())
}
