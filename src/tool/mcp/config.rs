//! `mcp.json`, in our form and in the one that other programs use.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::config::{Config, Seconds};
use crate::host::file;
use crate::text::json;

const MAX_PER_FILE: usize = 100;

/// An MCP server, and the way to reach it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Server {
    /// Its tools are called `mcp__NAME__TOOL`.
    pub name: String,
    /// How it is reached.
    pub transport: Transport,
    /// The longest that one call may take.
    pub timeout: Duration,
}

/// How a [`Server`] is reached.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Transport {
    /// Start `command`, a program and its arguments, in `cwd` or else the working folder.
    Stdio { command: Vec<String>, env: BTreeMap<String, String>, cwd: Option<PathBuf> },
    /// Streamable HTTP.
    Http { url: String, headers: BTreeMap<String, String> },
}

impl Server {
    /// A server whose calls may take two minutes.
    pub fn new(name: impl Into<String>, transport: Transport) -> Self {
        Self { name: name.into(), transport, timeout: Duration::from_secs(120) }
    }
}

#[derive(Deserialize)]
struct File {
    #[serde(alias = "mcpServers")]
    servers: Option<Map<String, Value>>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ServerConfig {
    command: Option<Words>,
    args: Vec<Value>,
    env: BTreeMap<String, Value>,
    cwd: Option<String>,
    url: Option<String>,
    headers: BTreeMap<String, Value>,
    timeout: Option<Seconds>,
    #[serde(rename = "type")]
    kind: String,
    enabled: Option<bool>,
    disabled: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`command` must be a string or a list of strings")]
enum Words {
    One(String),
    Many(Vec<String>),
}

/// Each server by name, or why its entry cannot be used. The project's wins over the user's.
pub type Entries = BTreeMap<String, Result<Server>>;

/// Returns the servers, and warnings about files that were skipped.
pub fn load(config: &Config) -> (Entries, Vec<String>) {
    let folders = &config.folders;
    let mut project =
        vec![folders.project.join(".mcp.json"), folders.project_settings().join("mcp.json")];
    project.retain(|path| path.exists() && config.is_trusted());
    let mut entries = Entries::new();
    let mut warnings = Vec::new();
    for path in [folders.settings.join("mcp.json")].into_iter().chain(project) {
        let shown = folders.show(&path);
        let listed = read(&path).unwrap_or_else(|error| {
            warnings.push(format!("Skipped {shown}: {error:#}. Correct it, then /reload."));
            Map::new()
        });
        for (name, entry) in listed {
            match server(&name, entry).with_context(|| shown.clone()).transpose() {
                Some(server) => entries.insert(name, server),
                None => entries.remove(&name),
            };
        }
    }
    (entries, warnings)
}

fn read(path: &Path) -> Result<Map<String, Value>> {
    let text = file::read_text(path)?.unwrap_or_default();
    if matches!(text.trim(), "" | "{}") {
        return Ok(Map::new());
    }
    let servers = json::parse::<File>(&text)?.servers.context("it has no `servers` object")?;
    ensure!(servers.len() <= MAX_PER_FILE, "it has over {MAX_PER_FILE} servers");
    Ok(servers)
}

/// Returns `None` if it is switched off.
fn server(name: &str, entry: Value) -> Result<Option<Server>> {
    let entry = ServerConfig::deserialize(entry)?;
    if entry.disabled || entry.enabled == Some(false) {
        return Ok(None);
    }
    ensure!(entry.kind != "sse", "the old SSE transport is not supported; use its HTTP address");
    let filled = |text: &str| expand(text, |name| std::env::var(name).ok());
    let word = |value: &Value| value.as_str().map_or(Ok(value.to_string()), filled);
    let table = |table: &BTreeMap<String, Value>| {
        table.iter().map(|(name, value)| Ok((name.clone(), word(value)?))).collect::<Result<_>>()
    };
    let transport = match (entry.command, entry.url) {
        (Some(command), None) => {
            let words = match command {
                Words::One(line) if entry.args.is_empty() && !Path::new(&line).exists() => {
                    shlex::split(&line).context("`command` has an unclosed quote")?
                }
                Words::One(program) => vec![program],
                Words::Many(words) => words,
            };
            let words = words.iter().map(|text| filled(text)).chain(entry.args.iter().map(word));
            let cwd = entry.cwd.map(|cwd| filled(&cwd)).transpose()?.map(PathBuf::from);
            Transport::Stdio {
                command: words.collect::<Result<_>>()?,
                env: table(&entry.env)?,
                cwd,
            }
        }
        (None, Some(url)) => {
            Transport::Http { url: filled(&url)?, headers: table(&entry.headers)? }
        }
        _ => bail!("give either `command` or `url`"),
    };
    let mut server = Server::new(name, transport);
    server.timeout = entry.timeout.map_or(server.timeout, |seconds| seconds.0);
    Ok(Some(server))
}

/// Fills in `${NAME}` and `${NAME:-default}`.
fn expand(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String> {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (inside, rest) = piece.split_once('}').context("a `${` is not closed")?;
        let inside = inside.trim_start_matches("env:");
        let value = match inside.split_once(":-") {
            Some((name, default)) => {
                variable(name).filter(|v| !v.is_empty()).unwrap_or(default.into())
            }
            None => {
                variable(inside).with_context(|| format!("the variable {inside} is not set"))?
            }
        };
        expanded.extend([&value, rest]);
    }
    Ok(expanded)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn values_go_in_as_they_are(around in "[$}é: ]{0,6}", value in "[${}A]{1,6}") {
            let variable = |name: &str| (name == "A").then(|| value.clone());
            let expanded = super::expand(&format!("{around}${{A}}${{B:-b}}{around}"), variable);
            prop_assert_eq!(expanded.unwrap(), format!("{around}{value}b{around}"));
            let unset = format!("{around}${{B}}");
            prop_assert!(super::expand(&unset, variable).is_err());
        }
    }
}
