//! Prompts kept in files: `commands/NAME.md` becomes `/NAME`.

use std::collections::BTreeMap;
use std::path::Path;

use super::arguments::expand;
use super::places::{self, Place};
use super::{Reader, Scope, Skill, command_name};

/// Fields of other agents' templates that have no effect here.
const UNUSED_FIELDS: [&str; 2] = ["allowed-tools", "model"];

/// A prompt that `/NAME` expands to.
#[derive(Debug, Clone, PartialEq)]
pub struct Template {
    pub name: String,
    pub description: String,
    /// What may follow `/NAME`.
    pub hint: String,
    pub scope: Scope,
    /// Whether the run that it starts may change nothing.
    pub is_read_only: bool,
    /// Whether it relies on something that only another agent does.
    pub(super) has_unused_parts: bool,
    body: String,
}

impl Template {
    fn new(name: &str, scope: Scope, body: &str) -> Self {
        Self {
            name: name.into(),
            description: String::new(),
            hint: String::new(),
            scope,
            is_read_only: false,
            has_unused_parts: false,
            body: body.trim_end().into(),
        }
    }

    pub fn expand(&self, arguments: &str) -> String {
        expand(&self.body, arguments)
    }
}

pub fn built_in() -> [Template; 2] {
    let init = Template {
        description: "Write a short AGENTS.md: how to build, test and check".into(),
        ..Template::new("init", Scope::BuiltIn, include_str!("init.txt"))
    };
    let review = Template {
        description: "Review the uncommitted changes, or this branch against BASE, read-only"
            .into(),
        hint: "[BASE]".into(),
        is_read_only: true,
        ..Template::new("review", Scope::BuiltIn, include_str!("review.txt"))
    };
    [init, review]
}

/// Finds the templates, sorted by name. Built-in and foreign ones give way to the user's `skills`.
pub(super) fn find(reader: &mut Reader, places: &[Place], skills: &[Skill]) -> Vec<Template> {
    let mut templates = BTreeMap::new();
    for place in places {
        let root = place.folder.join("commands");
        for path in places::files_under(reader, &root, is_template) {
            let name = name_within(&root, &path);
            let is_ours = |skill: &Skill| skill.name == name && !skill.is_foreign;
            let gives_way = place.is_foreign && skills.iter().any(is_ours);
            if !gives_way && !templates.contains_key(&name) {
                templates.extend(load(reader, &path, &name, place.scope).map(|t| (name, t)));
            }
        }
    }
    for template in built_in() {
        if skills.iter().all(|skill| skill.name != template.name) {
            templates.entry(template.name.clone()).or_insert(template);
        }
    }
    templates.into_values().collect()
}

/// `/readme` is a likely command, unlike the `README.md` that describes a folder of them.
fn is_template(path: &Path) -> bool {
    places::is_prompt_file(path) || path.ends_with("readme.md")
}

/// `ops/deploy.md` is called `ops:deploy`.
fn name_within(root: &Path, path: &Path) -> String {
    let inside = path.strip_prefix(root).unwrap_or(path).with_extension("");
    let parts: Vec<_> = inside.iter().map(|part| command_name(&part.to_string_lossy())).collect();
    parts.join(":")
}

fn load(reader: &mut Reader, path: &Path, name: &str, scope: Scope) -> Option<Template> {
    reader.read_parsed(path, scope, |parsed| Template {
        description: parsed.description(),
        hint: parsed.get("argument-hint").unwrap_or_default(),
        has_unused_parts: parsed.body.contains("!`")
            || UNUSED_FIELDS.iter().any(|field| parsed.get(field).is_some()),
        ..Template::new(name, scope, parsed.body)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn numbered_arguments_are_filled_and_none_is_lost() {
        for (body, arguments, expected) in [
            ("$2 <- $1.", "'a b' #12", "#12 <- a b."),
            ("$1 [$2]", "it's", "it's []"),
            ("$1 $2", "$2 {{args}}", "$2 {{args}}"),
            ("$ARGUMENTS[1] < $ARGUMENTS[0]", "a b c", "b < a\n\nc"),
            ("$0 to $1", "a b", "a to b"),
            ("$2 for $0", "a b", "b for $0"),
            ("$ARGUMENTS\n```\nid = $1\n```", "a", "a\n```\nid = $1\n```"),
            ("```\ngit show $1\n```", "a", "```\ngit show a\n```"),
            ("Fix $1", "a b c", "Fix a\n\nb c"),
            ("$1 of $ARGUMENTS", "a b", "a of a b"),
            ("$10, $1.50 or $5", "a", "$10, $1.50 or $5\n\na"),
            ("awk '{print $1}'", "", "awk '{print $1}'"),
        ] {
            assert_eq!(Template::new("", Scope::User, body).expand(arguments), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn arguments_go_in_as_they_are(
            around in "[{}x: é]{0,8} ",
            arguments in "(\\{\\{args\\}\\}|\\$ARGUMENTS|[{}é]){1,4}",
        ) {
            let body = format!("{around}{{{{args:none}}}}|$ARGUMENTS {around}");
            let template = Template { body, ..Template::new("", Scope::User, "") };
            prop_assert_eq!(template.expand(&arguments), format!("{around}{arguments}|{arguments} {around}"));
            prop_assert_eq!(template.expand(""), format!("{around}none| {around}"));
        }
    }
}
