//! A server's form, put to the user as questions.

use serde_json::{Map, Value, json};

use crate::channel::Frontend;
use crate::protocol::{Answer, Question, QuestionKind};
use crate::text::json::as_text;
use crate::text::truncate;

const MAX_FIELDS: usize = 30;
const MAX_TRIES: usize = 3;
const MAX_TEXT_BYTES: usize = 2000;
const SKIP: &str = "(leave out)";

/// Returns the result for the request with these `params`.
pub async fn ask(frontend: &Frontend, server: &str, params: &Value) -> Value {
    let ending = |action: &str| json!({"action": action});
    let schema = &params["requestedSchema"];
    let required =
        |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
    let properties = schema["properties"].as_object().into_iter().flatten();
    let mut open: Vec<_> = properties
        .map(|(name, schema)| Field { name, schema, is_required: required(name) })
        .collect();
    if params["mode"] == "url" || open.len() > MAX_FIELDS {
        frontend
            .warn(format!("MCP server {server} asked for a link or a form that cannot be shown."));
        return ending("decline");
    }
    let message = truncate::head(params["message"].as_str().unwrap_or_default(), MAX_TEXT_BYTES);
    let heading = format!("MCP server {server} asks: {message}");
    let mut content = Map::new();
    for _ in 0..MAX_TRIES {
        let mut questions: Vec<_> = open.iter().map(|field| field.question(&heading)).collect();
        if open.is_empty() {
            let options = vec!["Yes".into(), "No".into()];
            questions.push(Question { text: heading.clone(), options, kind: QuestionKind::One });
        }
        let answers = match frontend.ask_questions(questions).await {
            Some(Answer::Choices(answers)) => answers,
            Some(_) => return ending("decline"),
            None => return ending("cancel"),
        };
        if open.is_empty() && answers.concat().first().is_none_or(|answer| answer != "Yes") {
            return ending("decline");
        }
        let mut answers = answers.into_iter();
        open.retain(|field| {
            let value = field.value(&answers.next().unwrap_or_default());
            match value {
                Ok(value) => content.extend(value.map(|value| (field.name.into(), value))),
                Err(wanted) => {
                    frontend.warn(format!("{} must be {wanted}.", field.name));
                    return true;
                }
            }
            false
        });
        if open.is_empty() {
            return json!({"action": "accept", "content": content});
        }
    }
    ending("cancel")
}

struct Field<'a> {
    name: &'a str,
    schema: &'a Value,
    is_required: bool,
}

impl Field<'_> {
    fn is_list(&self) -> bool {
        self.schema["type"] == "array"
    }

    /// The label and the value of each thing to choose from.
    fn choices(&self) -> Vec<(String, Value)> {
        let schema = if self.is_list() { &self.schema["items"] } else { self.schema };
        if schema["type"] == "boolean" {
            return vec![("Yes".into(), true.into()), ("No".into(), false.into())];
        }
        let list = |name: &str| schema[name].as_array().into_iter().flatten();
        let plain = list("enum").enumerate().map(|(n, value)| (&schema["enumNames"][n], value));
        let titled = list("oneOf").chain(list("anyOf")).map(|one| (&one["title"], &one["const"]));
        let choice = |(title, value): (&Value, &Value)| {
            (as_text(if title.is_string() { title } else { value }), value.clone())
        };
        plain.chain(titled).map(choice).collect()
    }

    /// The default comes first, so that Enter takes it.
    fn question(&self, heading: &str) -> Question {
        let default = &self.schema["default"];
        let mut choices = self.choices();
        choices.sort_by_key(|(_, value)| value != default);
        let mut options: Vec<_> = choices.into_iter().map(|(label, _)| label).collect();
        let kind = match options[..] {
            [] => QuestionKind::Open,
            _ if self.is_list() => QuestionKind::Many,
            _ => QuestionKind::One,
        };
        if options.is_empty() && !default.is_null() {
            options.push(as_text(default));
        }
        if !self.is_required && kind != QuestionKind::Many {
            options.push(SKIP.into());
        }
        let title = self.schema["title"].as_str().unwrap_or(self.name);
        let about = self.schema["description"].as_str().map(|about| format!(": {about}"));
        let detail = format!("{title}{}", about.unwrap_or_default());
        Question {
            text: format!("{heading}\n{}", truncate::head(&detail, MAX_TEXT_BYTES)),
            options,
            kind,
        }
    }

    /// Returns `None` if it is left out. The error says what the answer must be.
    fn value(&self, answers: &[String]) -> Result<Option<Value>, &'static str> {
        let Some(answer) = answers.first().filter(|answer| !["", SKIP].contains(&answer.as_str()))
        else {
            let default = if answers.iter().all(String::is_empty) {
                self.schema.get("default")
            } else {
                None
            };
            return if default.is_none() && self.is_required {
                Err("given")
            } else {
                Ok(default.cloned())
            };
        };
        let choices = self.choices();
        let chosen = |answer: &String| {
            let choice = choices.iter().find(|(label, value)| label == answer || value == answer);
            choice.map(|(_, value)| value.clone()).ok_or("one of the options")
        };
        let value: Value = match self.schema["type"].as_str() {
            Some("array") => answers.iter().map(chosen).collect::<Result<_, _>>()?,
            _ if !choices.is_empty() => chosen(answer)?,
            Some("integer") => answer.parse::<i64>().map_err(|_| "a whole number")?.into(),
            Some("number") => Value::Number(answer.parse().map_err(|_| "a number")?),
            _ => answer.as_str().into(),
        };
        let bound = |name: &str| value.as_f64().zip(self.schema[name].as_f64());
        let is_outside = bound("minimum").is_some_and(|(number, least)| number < least)
            || bound("maximum").is_some_and(|(number, most)| number > most);
        if is_outside { Err("within the server's range") } else { Ok(Some(value)) }
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn each_option_of_a_field_is_a_valid_answer(
        kind in "string|array|boolean|integer",
        keyword in "enum|oneOf|anyOf",
        choices in proptest::collection::vec(crate::testing::json_of("title const a b"), 1..4),
        default in crate::testing::json_of("a b"),
    ) {
        let items = json!({&keyword: choices});
        let schema = json!({"type": kind, keyword: choices, "items": items, "default": default});
        let field = Field { name: "f", schema: &schema, is_required: true };
        for option in field.question("Which?").options {
            assert!(matches!(field.value(&[option]), Ok(Some(_))));
        }
    }
}
