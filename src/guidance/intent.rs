//! What the user meant cannot be read from the words of a request, in any language. Where it
//! matters, the model is asked. It picks one of two readings, since some say yes to any question.

/// A question to the model about the user's request.
#[derive(Debug, Clone, PartialEq)]
pub enum IntentQuestion {
    /// Whether it asks for a change to files.
    Change,
    /// Whether it asks for content to be taken out of a file.
    Removal,
    /// Whether it asks for a change to the file of this name.
    ChangeTo(String),
}

impl IntentQuestion {
    /// A model in doubt picks the last reading, so that is the one under which work is left to do.
    pub fn about(&self, task: &str) -> String {
        let (first, last) = match self {
            Self::Change => (
                "Only a reply, such as an explanation or a result.",
                "A change to the project's files.",
            ),
            Self::Removal => (
                "To remove or replace what was in the file.",
                "To keep what was in the file, and add to it.",
            ),
            Self::ChangeTo(name) => {
                ("Only the changes that you have made.", &*format!("A change to {name} as well."))
            }
        };
        format!(
            "The request was:\n{task}\n\nWhat does it ask for?\nA. {first}\nB. {last}\n\
             Answer with one letter."
        )
    }

    /// Whether `answer` starts with the letter that means yes, however it is dressed up.
    pub fn is_affirmed_by(&self, answer: &str) -> bool {
        let letter = if *self == Self::Removal { "A" } else { "B" };
        answer.split(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty()) == Some(letter)
    }
}
