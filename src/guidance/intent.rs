//! What the user meant cannot be read from the words of a request, in any language. Where it
//! matters, the model is asked. It picks one of two readings, since some say yes to any question.

/// A question to the model about the user's request.
#[derive(Debug, Clone, PartialEq)]
pub enum IntentQuestion {
    /// Whether it asks for a change to files.
    Change,
    /// Whether it asks for content to be taken out of a file.
    Removal,
    /// Whether it asks for no more than a change of spacing.
    Spacing,
    /// Whether it is met although this command fails.
    Failure(String),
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
            Self::Spacing => {
                ("Only a change of blank lines or spaces.", "A change of the text or the code.")
            }
            Self::Failure(command) => (
                &*format!("Something that is done although `{command}` fails."),
                &*format!("Code with which `{command}` succeeds."),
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

    /// Whether the first letter that stands alone in `answer` is the one that means yes.
    pub fn is_affirmed_by(&self, answer: &str) -> bool {
        let mut words = answer.split(|c: char| !c.is_alphanumeric());
        let letter = words.find(|word| ["A", "B"].contains(word));
        letter == Some(if self.yes_leaves_work() { "B" } else { "A" })
    }

    /// Whether a yes means that the work is not done. For the other questions, a no does.
    pub fn yes_leaves_work(&self) -> bool {
        matches!(self, Self::Change | Self::ChangeTo(_))
    }
}
