//! Definitions of subagents: `agents/NAME.md`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::places::{self, Place};
use super::{MAX_CLASHES_NAMED, Part, Reader, Scope, command_name, description_room};
use crate::text::{human, truncate};

const HEADING: &str =
    "# Subagents\nWhen work fits one of these, give its name to `task` as `agent`.";
/// Fields of other agents' definitions that have no effect here.
const UNUSED_FIELDS: [&str; 6] =
    ["permissionMode", "permission", "hooks", "skills", "mcpServers", "maxTurns"];

/// A subagent with a prompt, and perhaps tools and a model, of its own.
#[derive(Debug, Clone, PartialEq)]
pub struct Definition {
    pub name: String,
    pub description: String,
    pub path: PathBuf,
    pub scope: Scope,
    /// The names as they are written. Without any, it gets the tools that read.
    pub tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    pub model: Option<String>,
    pub prompt: String,
    pub(super) unused_fields: Vec<&'static str>,
}

impl Definition {
    /// The family, if `model` names one as Claude Code does instead of giving an id.
    pub fn model_family(&self) -> Option<&'static str> {
        let model = self.model.as_ref()?;
        ["haiku", "sonnet", "opus"].into_iter().find(|family| model.eq_ignore_ascii_case(family))
    }
}

/// Finds the definitions, sorted by name.
pub(super) fn find(reader: &mut Reader, places: &[Place]) -> Vec<Definition> {
    let mut found = BTreeMap::new();
    let mut clashes = Vec::new();
    for place in places {
        let root = place.folder.join("agents");
        for path in places::files_under(reader, &root, places::is_prompt_file) {
            let Some(mut definition) = load(reader, &path, place.scope) else { continue };
            // To Claude Code, a definition that lists no tools has them all.
            if place.is_foreign && definition.tools.is_empty() {
                definition.tools.push("*".into());
            }
            let kept = found.entry(definition.name.clone()).or_insert(definition);
            if kept.path != path && kept.path.starts_with(&root) {
                clashes.push((path, kept.name.clone()));
            }
        }
    }
    if let Some(((path, name), others)) = clashes.split_first() {
        let mut why = format!("another subagent is called {name}");
        if !others.is_empty() {
            let names = others.iter().map(|(_, name)| name.clone());
            why += &format!(". The same goes for {}", human::some_of(names, MAX_CLASHES_NAMED));
        }
        reader.skip::<()>(path, &why);
    }
    found.into_values().collect()
}

fn load(reader: &mut Reader, path: &Path, scope: Scope) -> Option<Definition> {
    let own_name = path.file_stem()?.to_string_lossy();
    reader.read_parsed(path, scope, |parsed| {
        let list = |key| names(&parsed.setting(key).unwrap_or_default());
        let (tools, switched_off) = switches(list("tools"));
        Definition {
            name: command_name(&parsed.setting("name").unwrap_or(own_name.into())),
            description: parsed.description(),
            path: path.into(),
            scope,
            tools,
            disallowed_tools: [switched_off, list("disallowedTools")].concat(),
            model: parsed.setting("model").filter(|model| !model.eq_ignore_ascii_case("inherit")),
            prompt: parsed.body.into(),
            unused_fields: UNUSED_FIELDS
                .into_iter()
                .filter(|name| parsed.get(name).is_some())
                .collect(),
        }
    })
}

/// Returns the tools that are on and those that are off, since opencode writes `write: false`.
fn switches(words: Vec<String>) -> (Vec<String>, Vec<String>) {
    let (mut on, mut off) = (Vec::new(), Vec::new());
    for word in words {
        match word.as_str() {
            "true" | ":" => {}
            "false" => off.extend(on.pop()),
            name => on.push(name.trim_end_matches(':').to_owned()),
        }
    }
    (on, off)
}

/// Splits a list in any of YAML's styles. `Bash(git log:*)` stays in one piece.
fn names(list: &str) -> Vec<String> {
    let mut depth = 0_usize;
    let words = list.split(|c: char| {
        depth = depth.saturating_add_signed(isize::from(c == '(') - isize::from(c == ')'));
        depth == 0 && (c.is_whitespace() || ",[]{}\"'".contains(c))
    });
    words.filter(|word| !["", "-"].contains(word)).map(String::from).collect()
}

/// Tells the main model of them, in about a twentieth of its window.
pub fn part(definitions: &[Definition], window: u64) -> Option<Part> {
    let room = description_room(window / 20, definitions.len());
    let line = |Definition { name, description, .. }: &Definition| {
        format!("\n{name}: {}", truncate::one_line(description, room))
    };
    let text = HEADING.to_owned() + &definitions.iter().map(line).collect::<String>();
    Some(Part { name: "subagents".into(), scope: definitions.first()?.scope, text })
}

#[test]
fn tools_are_listed_in_any_style() {
    for list in
        ["Read, Bash(git log:*)", "[\"Read\", 'Bash(git log:*)']", "- Read - Bash(git log:*)"]
    {
        assert_eq!(names(list), ["Read", "Bash(git log:*)"]);
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn any_tools_come_back_from_a_list(
        tools in proptest::collection::vec(r"[A-Z][a-z_*]{0,4}(\([a ,:*\[]{0,5}\))?", 0..5),
        (start, gap, end) in (r"[\[ ]?['\x22]?", r", ?| - |['\x22], ['\x22]", r"['\x22]?\]?"),
    ) {
        let list = format!("{start}{}{end}", tools.join(&gap));
        assert_eq!(switches(names(&list)), (tools, Vec::new()));
    }
}
