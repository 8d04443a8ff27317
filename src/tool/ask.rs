//! `ask`: questions for the user.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::{Arguments, Context, Output, Prepared, Tool, arguments};
use crate::protocol::{Answer, Event, Intent, Question, QuestionKind, Tier, ToolKind, ToolSpec};
use crate::text::truncate;

const MAX_QUESTIONS: usize = 5;
const MAX_OPTIONS: usize = 20;
const GO_ON: &str = "Take the most cautious option, say which you took, and go on.";

pub struct Ask;

#[derive(Deserialize)]
struct Call {
    questions: Vec<Asked>,
}

#[derive(Deserialize)]
struct Asked {
    #[serde(alias = "text")]
    question: String,
    #[serde(default)]
    options: Vec<Choice>,
    #[serde(default, alias = "multiSelect")]
    multiple: bool,
}

/// Models that learned elsewhere give each option a label.
#[derive(Deserialize)]
#[serde(untagged, expecting = "each option must be a string")]
enum Choice {
    Text(String),
    Labelled { label: String },
}

impl Tool for Ask {
    fn spec(&self) -> ToolSpec {
        let question = json!({
            "type": "object",
            "properties": {
                "question": {"type": "string"},
                "options": {"type": "array", "items": {"type": "string"}},
                "multiple": {"type": "boolean"},
            },
            "required": ["question"],
        });
        let parameters = json!({
            "type": "object",
            "properties": {"questions": {"type": "array", "items": question}},
            "required": ["questions"],
        });
        let description = "Ask the user 1 to 5 questions, when you cannot go on without an answer.";
        ToolSpec::new("ask", description, parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Ask
    }

    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn prepare(&self, mut arguments: Arguments, _: &Context) -> Result<Prepared> {
        if arguments.contains_key("question") {
            arguments = Arguments::from_iter([("questions".into(), json!([arguments]))]);
        }
        let Call { questions } = arguments::parse(arguments)?;
        let count = questions.len();
        ensure!((1..=MAX_QUESTIONS).contains(&count), "give 1 to {MAX_QUESTIONS} questions.");
        let questions = questions.into_iter().map(question).collect::<Result<Vec<_>>>()?;
        let subject = questions.first().map(|first| truncate::one_line(&first.text, 200));
        Ok(Prepared::new(Intent::about(subject.unwrap_or_default()), async move |context| {
            let event = |id| Event::Questions { id, questions: questions.clone() };
            let asking = context.cancel.run_until_cancelled(context.frontend.ask(event));
            Ok(asking.await.map_or_else(Output::cancelled, |answer| report(&questions, answer)))
        }))
    }
}

fn question(Asked { question, options, multiple }: Asked) -> Result<Question> {
    ensure!(!question.trim().is_empty(), "a `question` is empty. Word it, or leave it out.");
    ensure!(options.len() <= MAX_OPTIONS, "give at most {MAX_OPTIONS} options to a question.");
    let many = multiple && !options.is_empty();
    let text = |(Choice::Text(text) | Choice::Labelled { label: text })| text;
    Ok(Question {
        text: question,
        options: options.into_iter().map(text).collect(),
        kind: if many { QuestionKind::Many } else { QuestionKind::Open },
    })
}

fn report(questions: &[Question], answer: Option<Answer>) -> Output {
    let line = |(question, chosen): (&Question, Vec<String>)| match chosen.as_slice() {
        [] => format!("{}\n> (none)", question.text),
        _ => format!("{}\n> {}", question.text, chosen.join("; ")),
    };
    Output::text(match answer {
        None => format!("Nobody is here to answer. {GO_ON}"),
        Some(Answer::Choices(answers)) => {
            questions.iter().zip(answers).map(line).collect::<Vec<_>>().join("\n")
        }
        Some(Answer::Respond(text)) => format!("The user says: {text}"),
        Some(_) => format!("The user chose not to answer. {GO_ON}"),
    })
}
