//! Prompts kept in files: `commands/NAME.md` becomes `/NAME`.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Reader, Scope, command_name, entries, fill, front_matter};

const MAX_PER_FOLDER: usize = 500;

/// A prompt that `/NAME` expands to.
#[derive(Debug, Clone, PartialEq)]
pub struct Template {
    pub name: String,
    pub description: String,
    pub scope: Scope,
    body: String,
}

impl Template {
    /// Arguments that have no place of their own go at the end.
    pub fn expand(&self, arguments: &str) -> String {
        let mut placed = false;
        let text = fill(&self.body.replace("$ARGUMENTS", "{{args}}"), |name| {
            let default = if name == "args" { "" } else { name.strip_prefix("args:")?.trim() };
            placed = true;
            Some(if arguments.is_empty() { default } else { arguments }.into())
        });
        if placed || arguments.is_empty() { text } else { format!("{text}\n\n{arguments}") }
    }
}

/// Finds the templates, sorted by name. The project's wins over the user's.
pub(super) fn find(reader: &mut Reader) -> Vec<Template> {
    let folders = &reader.config.folders;
    let places = [(Scope::User, &folders.settings), (Scope::Project, &folders.project_settings())];
    let mut templates = BTreeMap::new();
    for (scope, folder) in places {
        let paths = entries(&folder.join("commands"), |name| name.ends_with(".md"));
        if let Some(path) = paths.get(MAX_PER_FOLDER) {
            reader.skip::<()>(path, &format!("only {MAX_PER_FOLDER} in a folder are loaded"));
        }
        let loaded = paths.iter().take(MAX_PER_FOLDER).filter_map(|path| load(reader, path, scope));
        templates.extend(loaded.map(|template| (template.name.clone(), template)));
    }
    templates.into_values().collect()
}

fn load(reader: &mut Reader, path: &Path, scope: Scope) -> Option<Template> {
    let file = reader.read(path, scope)?;
    let Some(parsed) = front_matter::parse(&file.text) else {
        return reader.skip(path, "its front matter has no closing `---`");
    };
    let name = command_name(&path.file_stem()?.to_string_lossy());
    Some(Template { name, description: parsed.description(), scope, body: parsed.body.into() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn arguments_go_in_as_they_are(
            around in "[{}x: é]{0,8} ",
            arguments in "(\\{\\{args\\}\\}|\\$ARGUMENTS|[{}é]){1,4}",
        ) {
            let body = format!("{around}{{{{args:none}}}}|$ARGUMENTS {around}");
            let template = Template { name: String::new(), description: String::new(), scope: Scope::User, body };
            prop_assert_eq!(template.expand(&arguments), format!("{around}{arguments}|{arguments} {around}"));
            prop_assert_eq!(template.expand(""), format!("{around}none| {around}"));
        }
    }
}
