//! Finds a patch that a model has sent as the command `apply_patch`.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::Patch;
use super::parse::BEGIN;
use crate::host::file;
use crate::tool::{Arguments, Context};

const PROGRAMS: [&str; 2] = ["apply_patch", "applypatch"];
/// These only bring the patch to its folder and to the program.
const CARRIERS: [&str; 4] = ["cd", "cat", "bash", "sh"];

/// The patch in the `arguments` of a call of `bash`, if that is what it runs.
pub fn patch_in(arguments: &Arguments, context: &Context) -> Result<Option<Patch>> {
    let text = |name| arguments.get(name).and_then(Value::as_str).unwrap_or_default();
    if !text("command").contains(BEGIN) {
        return Ok(None);
    }
    let folders = &context.config.folders;
    let cwd = file::real_path(&folders.resolve(text("cwd")));
    let script = context.command(text("command"), &cwd).parsed;
    let (patching, others): (Vec<_>, Vec<_>) =
        script.parts.iter().partition(|part| PROGRAMS.contains(&part.program()));
    if patching.is_empty() {
        return Ok(None);
    }
    let mut texts = script.mentions.iter().filter(|it| it.text.trim_start().starts_with(BEGIN));
    let ([part], Some(patch), None) = (&patching[..], texts.next(), texts.next()) else {
        bail!("nothing was run. Give `apply_patch` one patch, in a here-document.");
    };
    ensure!(
        script.redirects.is_empty() && others.iter().all(|it| CARRIERS.contains(&it.program())),
        "nothing was run. Send `apply_patch` alone, and other commands in a call of their own."
    );
    let [folder] = &part.folders[..] else {
        bail!(
            "nothing was run, as the folder of the patch is unclear. Use `cwd` in place of `cd`."
        );
    };
    Ok(Some(Patch { text: patch.text.clone(), folder: folders.show(folder) }))
}
