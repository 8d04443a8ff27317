//! Shows a small model the files that a prompt names and those that they import, which it would
//! otherwise guess at.

use std::collections::VecDeque;
use std::path::Path;

use super::Agent;
use crate::config::HookEvent;
use crate::host::{self, file};
use crate::protocol::{Attachment, FileVersion};
use crate::text::encoding;
use crate::tool::Seen;
use crate::{guidance, hook};

const MAX_FILES: usize = 4;
const MAX_FILE_BYTES: u64 = 4000;
/// An imported file is less likely to matter, so it must cost less to read.
const MAX_IMPORT_BYTES: u64 = 1500;

/// A file as the model is shown it.
pub struct NamedFile {
    pub attachment: Attachment,
    pub version: FileVersion,
}

/// Reads the small text files that `prompt` names, where `read` could do so without a question.
pub async fn load(agent: &Agent, prompt: &str) -> Vec<NamedFile> {
    let config = agent.config();
    // A hook that guards `read` expects to see every read.
    if !hook::matching(&config.settings.hooks, HookEvent::BeforeTool, Some("read")).is_empty() {
        return Vec::new();
    }
    let gate = agent.gate.clone();
    let prompt = prompt.to_owned();
    // Together the files take no more than an eighth of the window.
    let limit = MAX_FILE_BYTES.min(agent.budget().window / 2 / MAX_FILES as u64);
    let mut files: Vec<_> = host::blocking(move || {
        let load = |path: &Path, limit| {
            let name = config.folders.show(path);
            let bytes = gate.may_read_unasked(path).then(|| file::read(path, limit).ok())??;
            let text = (!encoding::is_binary(&bytes)).then(|| encoding::decode(&bytes))?;
            let mut text = text.trim_end().to_owned();
            text.extend(encoding::notice(&bytes).map(|notice| format!("\n{notice}")));
            let attachment = Attachment { name, text };
            Some(NamedFile { attachment, version: Seen::version(path, &bytes) })
        };
        let folders = &config.folders;
        let named = guidance::named_files(folders, &prompt);
        let mut waiting: VecDeque<_> = named.into_iter().map(|path| (path, limit)).collect();
        let mut files: Vec<NamedFile> = Vec::new();
        while let Some((path, limit)) = waiting.pop_front().filter(|_| files.len() < MAX_FILES) {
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
        files
    })
    .await;
    for NamedFile { attachment, .. } in &mut files {
        attachment.text = agent.mask_keys(std::mem::take(&mut attachment.text));
    }
    agent.instructions.note_touched(files.iter().map(|file| file.version.path.clone()));
    files
}
