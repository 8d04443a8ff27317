//! Preparing a call opens its file, and an error may quote it. So the path is judged first.

use anyhow::{Result, bail};
use serde_json::Value;

use super::target::Target;

use crate::protocol::{Intent, Refusal, Tier};
use crate::text::encoding;
use crate::tool::Context;

/// Runs `prepare` for a call of `tool` on `path`, unless the policy refuses that path outright.
pub fn prepare<T>(
    (tool, tier): (&str, Tier),
    path: &str,
    context: &Context,
    prepare: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let target = Target::new(path, &context.config.folders)?;
    let gate = &context.gate;
    gate.refuse_if_denied(&Intent { tool: tool.into(), tier, ..target.intent() })?;
    if tier == Tier::Write
        && !context.config.folders.is_in_roots(&target.real)
        && gate.policy().private_home().is_some_and(|home| home.owns(&target.real))
    {
        bail!("{} is in the sandbox's private home. Change it with bash.", target.shown);
    }
    let has_content = tier == Tier::Write && target.real.is_file();
    // A change would tell what is in the file, by its result or by failing.
    if has_content {
        gate.refuse_if_denied(&Intent::to_read(&target.shown, &target.given))?;
    }
    let is_private =
        has_content && !context.seen.has(&target.real) && !gate.may_read_unasked(&target.given);
    match prepare() {
        Err(error) if is_private && !error.is::<Refusal>() => {
            bail!("this change does not fit {}. Read that file first.", target.shown)
        }
        prepared => prepared,
    }
}

/// Gives each mask among the arguments of a call that may write its value back, from the file at
/// `path`. A call with any other mask fails, since it would store the mask in place of a secret.
pub fn unmask<'a>(
    values: impl Iterator<Item = &'a mut Value>,
    path: Option<&str>,
    context: &Context,
) -> Result<()> {
    let old = || {
        let target = Target::new(path?, &context.config.folders).ok()?;
        Some(encoding::decode(&target.read_if_present().ok()??).into_owned())
    };
    let mut waiting: Vec<_> = values.collect();
    while let Some(value) = waiting.pop() {
        match value {
            Value::String(text) => {
                *text = context.secrets.unmask(text, || old().unwrap_or_default())?
            }
            Value::Array(items) => waiting.extend(items),
            Value::Object(fields) => waiting.extend(fields.values_mut()),
            _ => {}
        }
    }
    Ok(())
}
