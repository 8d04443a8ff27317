//! Shows a small model the files that a prompt names, those that have its identifiers, and those
//! that they import. It would otherwise guess at them.

use std::collections::VecDeque;
use std::path::Path;

use crate::agent::step::StepContext;
use crate::config::HookEvent;
use crate::host::{self, file};
use crate::protocol::{Attachment, FileVersion, Note};
use crate::text::encoding;
use crate::tool::Seen;
use crate::{guidance, hook};

const MAX_FILES: usize = 4;
const MAX_FILE_BYTES: u64 = 4000;
/// A file that is not named is less likely to matter, so it must cost less to read.
const MAX_IMPORT_BYTES: u64 = 1500;

/// A file as the model is shown it.
pub struct NamedFile {
    pub attachment: Attachment,
    pub version: FileVersion,
}

/// Reads the small text files that `prompt` is about, where `read` could do so without a question.
/// The note says where else its identifiers are.
pub async fn load(work: &StepContext<'_>, prompt: &str) -> (Vec<NamedFile>, Option<Note>) {
    let config = work.step.config.clone();
    // A hook that guards `read` expects to see every read.
    if !hook::matching(&config.settings.hooks, HookEvent::BeforeTool, Some("read")).is_empty() {
        return (Vec::new(), None);
    }
    let gate = work.services.gate.clone();
    let prompt = prompt.to_owned();
    // Together the files take no more than an eighth of the window.
    let limit = MAX_FILE_BYTES.min(work.budget().window / 2 / MAX_FILES as u64);
    host::blocking(move || {
        let load = |path: &Path, limit| {
            let name = config.folders.show(path);
            if !gate.may_read_unasked(path) {
                return None;
            }
            let bytes = file::read(path, limit).ok().filter(|bytes| !encoding::is_binary(bytes))?;
            let mut text = encoding::decode(&bytes).trim_end().to_owned();
            text.extend(encoding::notice(&bytes).map(|notice| format!("\n{notice}")));
            let attachment = Attachment { name, text };
            Some(NamedFile { attachment, version: Seen::version(path, &bytes) })
        };
        let folders = &config.folders;
        let named = guidance::named_files(folders, &prompt);
        let identifiers = guidance::identifiers(&prompt);
        let found = guidance::search(folders, &identifiers, |path| gate.may_read_unasked(path));
        let mut waiting: VecDeque<_> = named.into_iter().map(|path| (path, limit)).collect();
        waiting.extend(found.files.iter().map(|path| (path.clone(), limit.min(MAX_IMPORT_BYTES))));
        let mut files: Vec<NamedFile> = Vec::new();
        while files.len() < MAX_FILES
            && let Some((path, limit)) = waiting.pop_front()
        {
            let is_new = files.iter().all(|file| file.version.path != path);
            if is_new
                && path.starts_with(&folders.project)
                && let Some(file) = load(&path, limit)
            {
                let imports = guidance::imported_files(&path, &file.attachment.text, &folders.cwd);
                waiting.extend(imports.into_iter().map(|path| (path, limit.min(MAX_IMPORT_BYTES))));
                files.push(file);
            }
        }
        let note = found.note_without(|path| files.iter().any(|file| file.version.path == path));
        (files, note)
    })
    .await
}
