//! AGENTS.md files, their like from other agents, and the files that they import.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::places::{CLAUDE, Place};
use super::{Document, Reader, Scope, attach};
use crate::host::{Folders, file};

const MAX_IMPORT_DEPTH: usize = 5;
const MAX_IMPORTS: usize = 50;
const MAX_IMPORTED_BYTES: usize = 200_000;

/// The user's, then the project's from its root down to the working folder.
pub(super) fn find(reader: &mut Reader, places: &[Place]) -> Vec<Document> {
    let folders = &reader.config.folders;
    let mut collector = Collector::new(reader);
    for place in places.iter().filter(|place| place.is_foreign && place.scope == Scope::User) {
        collector.add(&place.folder.join("CLAUDE.md"), Scope::User);
    }
    collector.add_main(&folders.settings, Scope::User);
    let top = superproject(folders).unwrap_or(&folders.project);
    for folder in down_to(&folders.cwd, top).filter(|folder| *folder != folders.settings) {
        collector.add_project_folder(folder);
    }
    collector.found
}

/// Those that apply to `path`, and are not in the system prompt.
pub fn nested(reader: &mut Reader, path: &Path) -> Vec<Document> {
    let folders = &reader.config.folders;
    let mut collector = Collector::new(reader);
    let is_new = |folder: &&Path| {
        !folders.cwd.starts_with(folder) && !folder.ends_with(CLAUDE) && folder.is_dir()
    };
    let top = root_of(path, folders).unwrap_or(&folders.project);
    for folder in down_to(path, top).filter(is_new) {
        collector.add_project_folder(folder);
    }
    collector.found
}

/// The project, the added folder or the superproject that `path` is in. Its instructions can neither
/// link nor import out of it.
pub(super) fn root_of<'a>(path: &Path, folders: &'a Folders) -> Option<&'a Path> {
    let mut roots = std::iter::once(&folders.project).chain(&folders.roots).map(PathBuf::as_path);
    let own = roots.find(|root| path.starts_with(root));
    own.or_else(|| superproject(folders).filter(|root| path.starts_with(root)))
}

/// The outermost repository that has the project as a submodule.
fn superproject(folders: &Folders) -> Option<&Path> {
    let mut inner = folders.project.as_path();
    while let Some(outer) = inner.ancestors().skip(1).find(|up| up.join(".git").exists()) {
        let modules =
            file::read_text(&outer.join(".gitmodules")).ok().flatten().unwrap_or_default();
        let mut settings = modules.lines().filter_map(|line| line.split_once('='));
        if !settings.any(|(name, value)| name.trim() == "path" && outer.join(value.trim()) == inner)
        {
            break;
        }
        inner = outer;
    }
    if inner == folders.project { None } else { Some(inner) }
}

fn down_to<'a>(path: &'a Path, top: &Path) -> impl Iterator<Item = &'a Path> + use<'a> {
    let inside = path.ancestors().take_while(|folder| folder.starts_with(top));
    inside.collect::<Vec<_>>().into_iter().rev()
}

/// Gathers files, each once and followed by what it imports.
struct Collector<'r, 'a> {
    reader: &'r mut Reader<'a>,
    found: Vec<Document>,
    /// The files that were taken, free of symlinks.
    taken: HashSet<PathBuf>,
    imports: usize,
    imported_bytes: usize,
}

impl<'r, 'a> Collector<'r, 'a> {
    fn new(reader: &'r mut Reader<'a>) -> Self {
        Self { reader, found: Vec::new(), taken: HashSet::new(), imports: 0, imported_bytes: 0 }
    }

    /// What comes later counts for more with a model, so ours follows the other agent's.
    fn add_project_folder(&mut self, folder: &Path) {
        self.add(&folder.join(CLAUDE).join("CLAUDE.md"), Scope::Project);
        self.add_main(folder, Scope::Project);
        self.add(&folder.join("CLAUDE.local.md"), Scope::Project);
    }

    fn add_main(&mut self, folder: &Path, scope: Scope) {
        if !self.add(&folder.join("AGENTS.md"), scope) {
            self.add(&folder.join("CLAUDE.md"), scope);
        }
    }

    /// Returns whether there is such a file.
    fn add(&mut self, path: &Path, scope: Scope) -> bool {
        self.reader.read(path, scope).map(|document| self.take(document, 0)).is_some()
    }

    fn take(&mut self, document: Document, depth: usize) {
        if !self.taken.insert(file::real_path(&document.path)) {
            return;
        }
        let Document { path, scope, text } = &document;
        let folder = path.parent().unwrap_or(path);
        let (imports, missing) = attach::imports(text, folder, &self.reader.config.folders);
        let scope = *scope;
        let root = root_of(path, &self.reader.config.folders);
        for path in missing {
            self.reader.skip::<()>(&path, "it is imported, but does not exist");
        }
        self.found.push(document);
        for path in imports {
            if self.taken.contains(&file::real_path(&path)) {
                continue;
            }
            let is_full = self.imports == MAX_IMPORTS || self.imported_bytes >= MAX_IMPORTED_BYTES;
            if is_full || depth == MAX_IMPORT_DEPTH {
                let why = format!(
                    "imports stop at {MAX_IMPORT_DEPTH} levels, {MAX_IMPORTS} files or 200 KB"
                );
                self.reader.skip::<()>(&path, &why);
                return;
            }
            self.imports += 1;
            if let Some(imported) = self.reader.read_import(&path, scope, root) {
                self.imported_bytes += imported.text.len();
                self.take(imported, depth + 1);
            }
        }
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(40))]

    #[test]
    fn each_file_that_imports_lead_to_is_taken_once(
        imports in proptest::collection::vec(proptest::collection::vec(0..5_usize, 0..3), 5),
        (before, after) in (r"(See |- |\(|\*\*)?@(\./)?", r"(\.|\)|\*\*|#top)?\r?\n"),
    ) {
        let project = crate::testing::TestProject::new();
        let name = |n: usize| if n == 0 { "AGENTS.md".into() } else { format!("{n}.md") };
        for (file, imported) in imports.iter().enumerate() {
            let lines = imported.iter().map(|n| format!("{before}{}{after}", name(*n)));
            let text = format!("`@4.md`\n{}", lines.collect::<String>());
            std::fs::write(project.path(&name(file)), text).unwrap();
        }
        let mut reached = std::collections::BTreeSet::from([0]);
        for _ in 0..imports.len() {
            reached.extend(reached.clone().into_iter().flat_map(|file| &imports[file]));
        }
        let mut reader = Reader::new(&project.config, &|_| None);
        let found = find(&mut reader, &[]);
        assert_eq!(found.len(), reached.len());
        assert!(reached.iter().all(|n| found.iter().any(|file| file.path.ends_with(name(*n)))));
        assert_eq!(reader.warnings, [""; 0]);
    }
}
