//! Tells a small model's answer from a reply that leaves the work undone. It reads English words,
//! and where it is unsure it lets the reply stand or asks mildly.

const CHANGE_VERBS: &str = "add append bump change copy correct delete edit extend fix implement \
    insert modify move refactor remove rename replace set update";
/// These may as well ask for words on the screen, so they count only beside a sign of code.
const MAKING_VERBS: &str = "convert create make rewrite write";
const CODE_NOUNS: &str = "class code directory file files folder function method module program \
    script test tests";
const SCREEN_NOUNS: &str = "description example explanation haiku me overview plan poem summary";
const REMOVAL_WORDS: &str = "clear delete drop empty move overwrite refactor remove replace reset \
    rewrite shorten simplify split";
const QUESTION_WORDS: &str = "what which why how where when who is are does did should explain \
    describe show tell list summarise summarize review compare suggest propose plan hi hello thanks";
/// Words that may come before the verb of a request.
const LEAD_INS: &str =
    "please now then and also so just first next ok okay can could would you i need want to";
const HANDS_OFF: [&str; 6] = [
    "change nothing",
    "not change anything",
    "n't change anything",
    "without changing anything",
    "not edit anything",
    "n't edit anything",
];
const PROMISES: [&str; 9] = [
    "i will ",
    "i'll ",
    "i am going to ",
    "i'm going to ",
    "i need to ",
    "let me ",
    "let's ",
    "we need to ",
    "we will ",
];
const ADVICE: [&str; 8] = [
    "```",
    "to fix ",
    "you should ",
    "you need to ",
    "you can change ",
    "should be changed",
    "i have updated",
    "has been updated",
];
const EXCUSES: [&str; 8] = [
    "sorry",
    "unable to",
    "i cannot",
    "i can't",
    "could not find",
    "couldn't find",
    "please provide",
    "please check",
];

/// What a prompt asks for, as far as its words tell.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wish {
    Change,
    /// A change that may well take much out of a file.
    Overhaul,
    Answer,
    Unclear,
}

impl Wish {
    pub fn of(prompt: &str) -> Self {
        let prompt = plain(prompt);
        if has_any(&prompt, &HANDS_OFF) {
            return Self::Answer;
        }
        let opens = |text: &str, list: &str| {
            words(text)
                .find(|word| !is_among(word, LEAD_INS))
                .is_some_and(|word| is_among(word, list))
        };
        let is_about_code = words(&prompt).any(|word| is_among(word, CODE_NOUNS))
            || prompt.split_whitespace().any(is_name_in_code);
        let makes_code = |clause: &str| {
            let is_for_the_screen = words(clause).take(5).any(|word| is_among(word, SCREEN_NOUNS));
            opens(clause, MAKING_VERBS) && is_about_code && !is_for_the_screen
        };
        let changes = |clause: &str| {
            let mut after_verb = words(clause).skip_while(|word| is_among(word, LEAD_INS)).skip(1);
            opens(clause, CHANGE_VERBS)
                && !after_verb.next().is_some_and(|word| is_among(word, "me us aside"))
        };
        let orders = |sentence: &str| {
            let mut clauses = sentence.split(", ").flat_map(|clause| clause.split(" and "));
            !opens(sentence, QUESTION_WORDS)
                && clauses.any(|clause| changes(clause) || makes_code(clause))
        };
        let asks = |sentence: &str| opens(sentence, QUESTION_WORDS) || sentence.ends_with('?');
        // An order that follows a question may well be what the question quotes.
        let is_quoted = prompt.split_once("\n\n").is_some_and(|(opening, _)| {
            opening.trim_end().ends_with(['?', ':'])
                && sentences(opening).any(asks)
                && !sentences(opening).any(orders)
        });
        if sentences(&prompt).any(orders) && is_quoted {
            Self::Unclear
        } else if sentences(&prompt).any(orders) {
            let removes = words(&prompt).any(|word| is_among(word, REMOVAL_WORDS));
            if removes { Self::Overhaul } else { Self::Change }
        } else if sentences(&prompt).any(asks) {
            Self::Answer
        } else {
            Self::Unclear
        }
    }

    pub fn is_for_a_change(self) -> bool {
        matches!(self, Self::Change | Self::Overhaul)
    }
}

/// What led up to a reply.
#[derive(Debug, Clone, Copy)]
pub struct Situation {
    pub wish: Wish,
    /// Whether a file has changed, or a command has succeeded and so may have done the work.
    pub has_acted: bool,
    pub last_call_failed: bool,
}

/// A way in which a reply without calls falls short.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lapse {
    Empty,
    BrokenCall,
    BrokenFile,
    /// It wrote only the new part of a file, and so lost the rest.
    Erased,
    GaveUp,
    Promised,
    Described,
}

impl Lapse {
    /// Judges the words of a reply.
    pub fn in_words(reply: &str, situation: Situation) -> Option<Self> {
        let Situation { wish, has_acted, last_call_failed } = situation;
        let reply = plain(reply);
        let promises = |sentence: &str| {
            has_any(sentence, &PROMISES)
                && !has_any(sentence, &["let me know", "if ", "happy to", "will leave"])
        };
        let is_undone = match wish {
            _ if has_acted => false,
            Wish::Change | Wish::Overhaul => {
                has_any(&reply, &ADVICE) || !has_any(&reply, &["already", "no change"])
            }
            Wish::Unclear => has_any(&reply, &ADVICE),
            Wish::Answer => false,
        };
        if last_call_failed && (wish.is_for_a_change() || has_any(&reply, &EXCUSES)) {
            Some(Self::GaveUp)
        } else if sentences(&reply).last().is_some_and(promises) {
            Some(Self::Promised)
        } else {
            is_undone.then_some(Self::Described)
        }
    }

    /// What the model is told.
    pub fn nudge(self) -> &'static str {
        match self {
            Self::Empty => "Your reply was empty. Call a tool, or give your answer.",
            Self::BrokenCall => {
                "You then wrote a tool call that was not valid, so it did not run. Make it again \
                 now, with its arguments as JSON."
            }
            Self::BrokenFile => {
                "The task is not done, because a file is broken. Call `write` with the whole \
                 corrected file."
            }
            Self::Erased => {
                "Your `write` erased what was in the file. Call `write` again with all of the old \
                 content and your change together."
            }
            Self::GaveUp => {
                "The last call failed, so the task is not done. Read its error, and call a tool to \
                 try another way."
            }
            Self::Promised => "Do that now, by calling a tool.",
            Self::Described => {
                "No file has changed. If the task needs a change, make it now: call `write` with \
                 the whole new file, or `edit`."
            }
        }
    }

    /// What the user is told if it is the model's last word.
    pub fn verdict(self) -> &'static str {
        match self {
            Self::Empty => "The model's replies are empty.",
            Self::BrokenCall => "The model keeps writing calls that cannot be read.",
            Self::BrokenFile => "The model left a file that does not parse.",
            Self::Erased => "The model erased most of a file.",
            Self::GaveUp => "The model gave up after a failed call.",
            Self::Promised | Self::Described => "The model was asked for a change and made none.",
        }
    }
}

fn plain(text: &str) -> String {
    text.to_lowercase().replace('’', "'")
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let pieces =
        text.lines().flat_map(|line| line.split_inclusive("? ")).flat_map(|text| text.split(". "));
    pieces.map(str::trim).filter(|sentence| !sentence.is_empty())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Whether `word` looks like `a.py`, `src/a`, `a_b` or `f(x)`.
fn is_name_in_code(word: &str) -> bool {
    word.trim_matches(|c: char| !c.is_alphanumeric()).contains(['.', '/', '_', '('])
}

fn has_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_told_from_questions() {
        for (prompt, wish) in [
            ("The test fails. Find the cause and fix it.", Wish::Change),
            ("In a.ini, change red to blue.", Wish::Change),
            ("Could you please add a title?", Wish::Change),
            ("How do I add and remove a user?", Wish::Answer),
            ("It crashes. Fix? No: change nothing.", Wish::Answer),
            ("Write hello to a.txt.", Wish::Change),
            ("I need you to fix a.py.", Wish::Change),
            ("Correct me if I am wrong, but it prints 1?", Wish::Answer),
            ("What is wrong with this message?\n\nFix the thing", Wish::Unclear),
            ("Remove the dead code.", Wish::Overhaul),
            ("Write a summary of README.md.", Wish::Unclear),
            ("Make up a name for a cat.", Wish::Unclear),
            ("The parser drops the last line.", Wish::Unclear),
        ] {
            assert_eq!(Wish::of(prompt), wish, "{prompt}");
        }
    }

    #[test]
    fn only_unfinished_work_is_a_lapse() {
        let idle = |wish| Situation { wish, has_acted: false, last_call_failed: false };
        let acted = Situation { has_acted: true, ..idle(Wish::Change) };
        let failed = |wish| Situation { last_call_failed: true, ..idle(wish) };
        for (reply, situation, lapse) in [
            ("I fixed it.", idle(Wish::Change), Some(Lapse::Described)),
            ("It is already blue.", idle(Wish::Change), None),
            ("Use:\n```\nx\n```", idle(Wish::Unclear), Some(Lapse::Described)),
            ("Use:\n```\nx\n```", idle(Wish::Answer), None),
            ("Let me read it.", idle(Wish::Answer), Some(Lapse::Promised)),
            ("It is now:\n```\nx\n```\nLet me know if that helps.", acted, None),
            ("One is done. Next I’ll edit b.py.", acted, Some(Lapse::Promised)),
            ("It crashes as the key is missing.", failed(Wish::Answer), None),
            ("Sorry, there is no such file.", failed(Wish::Answer), Some(Lapse::GaveUp)),
        ] {
            assert_eq!(Lapse::in_words(reply, situation), lapse, "{reply}");
        }
    }
}
