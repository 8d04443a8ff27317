//! Finds the rules that can match nothing.

use anyhow::{Result, bail, ensure};

use super::rule::{NET, Rule};
use crate::config::{Config, ForeignRule};
use crate::text::did_you_mean;

/// Why a rule has no effect.
struct Flaw {
    reason: String,
    /// A tool that we lack may just be a script of another project's, so a bare name proves nothing.
    is_certain: bool,
}

/// Fails on a deny rule of the user's that would not hold, and returns a warning for each other rule
/// that matches nothing. `tools` is `None` while their names are not all known.
pub fn check_rules(config: &Config, tools: Option<&[&str]>) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    let rules = &config.settings.tools;
    for (list, texts) in [("allow", &rules.allow), ("deny", &rules.deny)] {
        for text in texts {
            let rule = if list == "deny" { parse_denial(text) } else { Rule::parse(text) };
            let Some(Flaw { reason, is_certain }) = flaw(rule, tools) else { continue };
            if list == "deny" && is_certain && config.is_users_deny_rule(text) {
                let source = config.source_of_rule(list, text);
                bail!(
                    "the deny rule `{text}` in {source} cannot be used: {reason} Correct it there, or remove it."
                );
            }
            warnings.push(format!("The rule `{text}` is ignored: {reason}"));
        }
    }
    // These may well name tools that only the other agent has.
    for ForeignRule { rule, file, is_users } in &config.foreign_deny {
        let Err(error) = parse_denial(rule) else { continue };
        let file = config.folders.show(file);
        ensure!(
            !is_users,
            "the deny rule `{rule}` in {file} cannot be used: {error}. Correct it there, or remove it."
        );
        warnings.push(format!("The rule `{rule}` in {file} is ignored: {error}."));
    }
    Ok(warnings)
}

/// Also fails on the slips that make a valid rule which no call would ever match.
fn parse_denial(text: &str) -> Result<Rule> {
    let rule = Rule::parse(text)?.forbidding();
    let inside = text.trim().strip_suffix(')').and_then(|text| text.split_once('('));
    let argument = inside.map_or("", |(_, argument)| argument);
    let is_quoted = |quote| argument.starts_with(quote) && argument.ends_with(quote);
    ensure!(!is_quoted('"') && !is_quoted('\''), "what is in its brackets must not be in quotes");
    let closes_early = argument.split_once(')').is_some_and(|(before, after)| {
        !before.contains('(') && after.starts_with([',', ' ']) && after.contains('(')
    });
    ensure!(!closes_early, "it is several rules, and each must stand on its own");
    ensure!(
        !["$PWD", "${PWD", "$HOME", "${HOME"].iter().any(|start| argument.starts_with(start)),
        "variables are not expanded, so start a path at the project's root, at `~` or at `/`"
    );
    Ok(rule)
}

fn flaw(rule: Result<Rule>, tools: Option<&[&str]>) -> Option<Flaw> {
    let rule = match rule {
        Ok(rule) => rule,
        Err(error) => return Some(Flaw { reason: format!("{error}."), is_certain: true }),
    };
    let tools = tools?;
    // Servers connect later, so their tools are not known yet.
    let is_servers = rule.text.trim().to_lowercase().starts_with("mcp_");
    if is_servers || rule.names(NET) || tools.iter().any(|tool| rule.names(tool)) {
        return None;
    }
    let name = rule.text.split('(').next().unwrap_or_default();
    let hint = did_you_mean(name, tools.iter().copied());
    let is_slip =
        tools.iter().any(|tool| strsim::damerau_levenshtein(&name.to_lowercase(), tool) <= 1);
    let is_certain = rule.has_argument() || is_slip || name.contains(['/', ':', '.']);
    Some(Flaw { reason: format!("it names no tool.{hint}"), is_certain })
}
