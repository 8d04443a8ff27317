//! Holds the answer to the caller's JSON Schema.

use serde_json::Value;

use super::Decision;
use crate::agent::limits::Halt;
use crate::protocol::Note;
use crate::provider::text_protocol::json;
use crate::text::json_schema::Schema;

const MAX_RETRIES: u32 = 3;

/// The answer as a value, and how often it has been asked for again.
#[derive(Default)]
pub struct SchemaReview {
    pub value: Option<Value>,
    retries: u32,
}

impl SchemaReview {
    /// An answer that fits loses any code fence around it.
    pub fn review(&mut self, schema: &Schema, answer: &mut String) -> Result<Decision, Halt> {
        let text = json::unfence(answer);
        let parsed =
            serde_json::from_str(text).map_err(|error| format!("it is not JSON ({error})"));
        match parsed.and_then(|value| schema.validate(&value).map(|()| value)) {
            Ok(value) => {
                *answer = text.into();
                self.value = Some(value);
                Ok(Decision::Accept)
            }
            Err(problem) if self.retries == MAX_RETRIES => {
                Err(Halt::error(format!("The answer does not fit the output schema: {problem}.")))
            }
            Err(problem) => {
                self.retries += 1;
                Ok(Decision::SendBack(vec![Note::SchemaMismatch { problem }]))
            }
        }
    }
}
