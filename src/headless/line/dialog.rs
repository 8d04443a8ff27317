//! Approvals and questions, put and answered a line at a time.

use crate::host::terminal::Hidden;
use crate::protocol::{Answer, Approval, Op, Question, QuestionKind};
use crate::text::sanitise;

pub struct Dialog {
    id: u64,
    topic: Topic,
    hidden: Option<Hidden>,
}

enum Topic {
    Approval(Box<Approval>),
    Questions { questions: Vec<Question>, answers: Vec<Vec<String>> },
}

impl Dialog {
    pub fn approval(id: u64, approval: Approval) -> Self {
        Self { id, topic: Topic::Approval(Box::new(approval)), hidden: None }
    }

    pub fn questions(id: u64, questions: Vec<Question>) -> Self {
        Self { id, topic: Topic::Questions { questions, answers: Vec::new() }, hidden: None }
    }

    /// The words that ask for the next line.
    pub fn pose(&mut self) -> String {
        self.hidden = None;
        match &self.topic {
            Topic::Approval(approval) => pose_approval(approval),
            Topic::Questions { questions, answers } => {
                let Some(question) = questions.get(answers.len()) else { return String::new() };
                self.hidden = if question.kind == QuestionKind::Secret {
                    Some(Hidden::begin())
                } else {
                    None
                };
                pose_question(question)
            }
        }
    }

    /// The answer, once it is whole. Until then the dialog must be posed again.
    pub fn take(&mut self, line: &str) -> Option<Op> {
        let answer = match &mut self.topic {
            Topic::Approval(approval) => match line.to_lowercase().as_str() {
                "" => return None,
                "y" | "yes" => Answer::Yes,
                "n" | "no" => Answer::No,
                "a" | "always" | "s" | "save" if approval.rule.is_none() => return None,
                "a" | "always" => Answer::Always,
                "s" | "save" => Answer::Save,
                "b" | "auto" if approval.offers_auto => Answer::Auto,
                "p" if approval.offers_auto => Answer::SaveAuto,
                _ => Answer::Respond(line.into()),
            },
            Topic::Questions { .. } if line == "/cancel" => Answer::No,
            Topic::Questions { questions, answers } => {
                answers.push(choose(questions.get(answers.len())?, line)?);
                if answers.len() < questions.len() {
                    return None;
                }
                Answer::Choices(std::mem::take(answers))
            }
        };
        Some(Op::Answer { id: self.id, answer })
    }

    pub fn decline(self) -> Op {
        Op::Answer { id: self.id, answer: Answer::No }
    }
}

fn pose_approval(approval: &Approval) -> String {
    let Approval { intent, reason, .. } = approval;
    let subject = intent.command.as_ref().map_or(&intent.subject, |command| &command.script);
    let diff =
        crate::text::diff::unified(&intent.diffs()).unwrap_or_default().replace("\r\n", "\n");
    let always = approval.offer().map_or(String::new(), |rule| {
        format!("a: allow {rule} for this session, s: save that for this project, ")
    });
    let mut auto = "";
    if approval.offers_auto {
        auto = "b: go on in auto, in the sandbox, p: save that for this project, ";
    }
    let text = format!(
        "[{}] {subject}\n{diff}This needs approval: {reason}.\n\
         y: yes, {always}{auto}n: no, Ctrl+C: stop the run, or type a response: ",
        intent.tool
    );
    sanitise::reveal(&text).into()
}

fn pose_question(question: &Question) -> String {
    let options = question.options.iter().zip(1..).map(|(text, n)| format!("  {n}. {text}\n"));
    let how = match question.kind {
        QuestionKind::Secret => "Your answer is not shown",
        QuestionKind::Open if question.options.is_empty() => "Your answer",
        QuestionKind::Open => "A number, or your own words",
        QuestionKind::One => "A number, or Enter for the first",
        QuestionKind::Many => "Numbers, or Enter for none",
        QuestionKind::Checklist => "Numbers, or Enter for all",
    };
    format!("{}\n{}{how} (/cancel declines): ", question.text, options.collect::<String>())
}

/// Returns `None` if `line` is no answer to `question`.
fn choose(question: &Question, line: &str) -> Option<Vec<String>> {
    let Question { options, kind, .. } = question;
    let option = |word: &str| match word.parse::<usize>() {
        Ok(number) => options.get(number.checked_sub(1)?).cloned(),
        Err(_) => options.iter().find(|option| option.eq_ignore_ascii_case(word)).cloned(),
    };
    match kind {
        QuestionKind::Secret => Some(vec![line.into()]),
        QuestionKind::Open if line.is_empty() => None,
        QuestionKind::Open => Some(vec![option(line).unwrap_or(line.into())]),
        QuestionKind::One if line.is_empty() => Some(vec![options.first()?.clone()]),
        QuestionKind::One => Some(vec![option(line)?]),
        QuestionKind::Checklist if line.is_empty() => Some(options.clone()),
        QuestionKind::Many | QuestionKind::Checklist => {
            line.split([',', ' ']).filter(|word| !word.is_empty()).map(option).collect()
        }
    }
}
