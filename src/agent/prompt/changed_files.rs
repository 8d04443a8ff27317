//! Tells the model of files that someone else has changed since it looked at them.

use crate::agent::step::StepContext;
use crate::host;
use crate::protocol::Note;
use crate::text::human;

const MAX_NAMED: usize = 20;

/// Each change is told once.
pub async fn tell(work: &mut StepContext<'_>) {
    let seen = work.conversation.seen().clone();
    if seen.is_empty() {
        return;
    }
    let config = work.step.config.clone();
    // Outside the project, the model may have seen the sandbox's private copy of a file.
    let versions = host::blocking(move || seen.unexpected(|path| config.folders.is_in_roots(path)));
    let versions = versions.await;
    if versions.is_empty() {
        return;
    }
    let names = versions.iter().map(|version| work.step.config.folders.show(&version.path));
    let names = human::some_of(names, MAX_NAMED);
    work.conversation.tell_model(vec![Note::FilesChanged { names, versions }]);
}
