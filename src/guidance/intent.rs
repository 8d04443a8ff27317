//! What the user meant cannot be read from the words of a request, in any language. Where it
//! matters, the model is asked, and answers in one word.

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
    pub fn about(&self, task: &str) -> String {
        let question = match self {
            Self::Change => "Does this request ask for a file to be created, changed or deleted?",
            Self::Removal => {
                "Does this request ask for existing content to be removed or replaced?"
            }
            Self::ChangeTo(name) => {
                &format!("Does this request ask for the file {name} to be changed?")
            }
        };
        format!("The request was:\n{task}\n\n{question} Answer with one word: yes or no.")
    }
}

/// Whether `answer` starts with the word that was asked for, however it is dressed up.
pub fn is_yes(answer: &str) -> bool {
    let mut words = answer.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.next().is_some_and(|word| word.eq_ignore_ascii_case("yes"))
}
