//! Holds the answer to the caller's JSON Schema.

use serde_json::Value;

use super::Agent;
use super::limits::Halt;
use crate::provider::text_protocol::json;

const MAX_RETRIES: u32 = 3;

/// The answer as a value, and how often it has been asked for again.
#[derive(Default)]
pub struct StructuredAnswer {
    value: Option<Value>,
    retries: u32,
}

impl StructuredAnswer {
    /// Returns whether `answer` will do. If not, the model has been told why.
    pub fn accept(&mut self, agent: &Agent, answer: &mut String) -> Result<bool, Halt> {
        let config = agent.config();
        let Some(schema) = config.output_schema.as_ref().filter(|_| agent.role.is_main()) else {
            return Ok(true);
        };
        let text = json::unfence(answer);
        let parsed =
            serde_json::from_str(text).map_err(|error| format!("it is not JSON ({error})"));
        match parsed.and_then(|value| schema.validate(&value).map(|()| value)) {
            Ok(value) => {
                *answer = text.into();
                self.value = Some(value);
                Ok(true)
            }
            Err(problem) if self.retries == MAX_RETRIES => {
                Err(Halt::error(format!("The answer does not fit the output schema: {problem}.")))
            }
            Err(problem) => {
                self.retries += 1;
                agent.conversation.tell_model(format!(
                    "That answer does not fit the schema: {problem}. Answer again, with nothing but \
                     the JSON."
                ));
                Ok(false)
            }
        }
    }

    pub fn into_value(self) -> Option<Value> {
        self.value
    }
}
