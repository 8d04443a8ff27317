//! `mcp.json`, in our form and in the one that other programs use.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value, json};

use crate::config::{Config, Seconds};
use crate::context::Scope;
use crate::host::{Folders, file};
use crate::text::json;

const MAX_PER_FILE: usize = 100;
/// The names of the object that holds the servers, ours first.
const WRAPPERS: [&str; 3] = ["servers", "mcpServers", "mcp_servers"];

/// An MCP server, and the way to reach it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Server {
    /// Its tools are called `mcp__NAME__TOOL`.
    pub name: String,
    /// How it is reached.
    pub transport: Transport,
    /// The longest that one call may go without reporting progress.
    pub timeout: Duration,
    pub(crate) disabled_tools: Vec<String>,
    /// The only tools to offer, if the user has listed them.
    pub(crate) enabled_tools: Option<Vec<String>>,
    pub(crate) oauth: OAuthSettings,
}

/// What a sign-in needs that cannot be discovered.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct OAuthSettings {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub callback_port: Option<u16>,
    #[serde(alias = "scope", deserialize_with = "scopes")]
    pub scopes: Vec<String>,
}

/// Takes a list, or one string with spaces as OAuth itself writes them.
fn scopes<'de, D: Deserializer<'de>>(written: D) -> Result<Vec<String>, D::Error> {
    match Words::deserialize(written) {
        Ok(Words::One(line)) => Ok(line.split_whitespace().map(String::from).collect()),
        Ok(Words::Many(scopes)) => Ok(scopes),
        Err(_) => Err(de::Error::custom("`scopes` must be a string or a list of strings")),
    }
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
        Self {
            name: name.into(),
            transport,
            timeout: Duration::from_secs(120),
            disabled_tools: Vec::new(),
            enabled_tools: None,
            oauth: OAuthSettings::default(),
        }
    }

    pub(super) fn offers(&self, tool: &str) -> bool {
        let lists_it = |names: &Vec<String>| {
            names.iter().any(|name| name == tool || *name == format!("mcp__{}__{tool}", self.name))
        };
        !lists_it(&self.disabled_tools) && self.enabled_tools.as_ref().is_none_or(lists_it)
    }
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ServerConfig {
    command: Option<Words>,
    args: Vec<Value>,
    #[serde(alias = "environment")]
    env: BTreeMap<String, Value>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    #[serde(alias = "http_headers")]
    headers: BTreeMap<String, Value>,
    timeout: Option<Seconds>,
    #[serde(rename = "type")]
    kind: String,
    enabled: Option<bool>,
    disabled: bool,
    #[serde(alias = "disabledTools", alias = "excludeTools")]
    disabled_tools: Vec<String>,
    #[serde(alias = "enabledTools", alias = "includeTools")]
    enabled_tools: Option<Vec<String>>,
    oauth: OAuthSettings,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`command` must be a string or a list of strings")]
enum Words {
    One(String),
    Many(Vec<String>),
}

/// Fields of other programs that change what a server does there, and have no effect here.
const UNUSED_FIELDS: [(&str, &str); 6] = [
    ("autoApprove", "Allow its tools under [tools] in config.toml."),
    ("alwaysAllow", "Allow its tools under [tools] in config.toml."),
    ("trust", "Allow its tools under [tools] in config.toml."),
    ("envFile", "Put the variables under `env`."),
    ("bearer_token_env_var", "Give `headers` an Authorization of \"Bearer ${VARIABLE}\"."),
    ("headersHelper", "Give `headers`, or use `agent mcp login`."),
];

/// One server in a file.
pub struct Configured {
    /// The server, or why it cannot be used.
    pub server: Result<Server>,
    pub file: PathBuf,
    /// The entry with its variables not filled in, so that it can be shown.
    pub written: Value,
}

impl Configured {
    /// What is wrong with the entry, or has no effect in it.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let unused = UNUSED_FIELDS.iter().filter(|(field, _)| !self.written[field].is_null());
        let unused = unused.map(|(field, advice)| format!("`{field}` has no effect. {advice}"));
        self.server.as_ref().err().map(|error| format!("{error:#}.")).into_iter().chain(unused)
    }
}

/// The files that may list servers, from the one that loses a clash to the one that wins it.
pub fn files(folders: &Folders) -> [(PathBuf, Scope); 3] {
    [
        (folders.settings.join("mcp.json"), Scope::User),
        (folders.project.join(".mcp.json"), Scope::Project),
        (folders.project_settings().join("mcp.json"), Scope::Project),
    ]
}

/// Returns the servers by name, and warnings about files that were skipped.
pub fn load(config: &Config) -> (BTreeMap<String, Configured>, Vec<String>) {
    let folders = &config.folders;
    let mut entries = BTreeMap::new();
    let mut warnings = Vec::new();
    for (path, scope) in files(folders) {
        if scope == Scope::Project && !(path.exists() && config.is_trusted()) {
            continue;
        }
        let shown = folders.show(&path);
        let listed = read(&path).map(|(_, listed)| listed).unwrap_or_else(|error| {
            warnings.push(format!("Skipped {shown}: {error:#}. Correct it, then /reload."));
            Map::new()
        });
        for (name, written) in listed {
            match server(&name, &written, scope, folders).with_context(|| shown.clone()).transpose()
            {
                Some(server) => {
                    entries.insert(name, Configured { server, file: path.clone(), written })
                }
                None => entries.remove(&name),
            };
        }
    }
    (entries, warnings)
}

/// Returns the name of the object that holds the file's servers, unless they are at the top; and those.
pub(super) fn read(path: &Path) -> Result<(Option<&'static str>, Map<String, Value>)> {
    let text = file::read_text(path)?.filter(|text| !text.trim().is_empty());
    let mut top: Map<String, Value> = json::parse(text.as_deref().unwrap_or("{}"))?;
    top.retain(|name, _| !["$schema", "inputs"].contains(&name.as_str()));
    let wrapper = WRAPPERS.into_iter().find(|name| top.contains_key(*name) || top.is_empty());
    let servers = match wrapper.map(|name| top.remove(name).unwrap_or(json!({}))) {
        Some(Value::Object(servers)) => servers,
        None if top.values().any(Value::is_object) => {
            top.into_iter().filter(|(_, entry)| entry.is_object()).collect()
        }
        _ => bail!("it has no `servers` object"),
    };
    ensure!(servers.len() <= MAX_PER_FILE, "it has over {MAX_PER_FILE} servers");
    Ok((wrapper, servers))
}

/// The environment's variables, and those that other programs supply.
fn variable(name: &str, scope: Scope, folders: &Folders) -> Option<String> {
    let folder = match name {
        "CLAUDE_PROJECT_DIR" | "workspaceFolder" | "workspaceRoot" => &folders.project,
        "CLAUDE_PLUGIN_ROOT" if scope == Scope::Project => &folders.project,
        "userHome" => folders.home.as_ref()?,
        _ => return std::env::var(name).ok(),
    };
    Some(folder.display().to_string())
}

/// Returns `None` if it is switched off.
fn server(name: &str, entry: &Value, scope: Scope, folders: &Folders) -> Result<Option<Server>> {
    let mut fields = entry.as_object().context("its entry is not an object")?.clone();
    // Other programs write these for a field that is not set.
    fields.retain(|name, value| !(value.is_null() || (name == "oauth" && value.is_boolean())));
    let entry = ServerConfig::deserialize(Value::Object(fields))?;
    if entry.disabled || entry.enabled == Some(false) {
        return Ok(None);
    }
    ensure!(entry.kind != "sse", "the old SSE transport is not supported; use its HTTP address");
    let filled = |text: &str| expand(text, |name| variable(name, scope, folders));
    // A project's file is written with its root in mind, wherever in it the user starts.
    let base = if scope == Scope::Project { &folders.project } else { &folders.cwd };
    let word = |value: &Value| {
        ensure!(!value.is_null(), "`args` has a null; take it out");
        value.as_str().map_or(Ok(value.to_string()), filled)
    };
    let table = |table: &BTreeMap<String, Value>| {
        let set = table.iter().filter(|(_, value)| !value.is_null());
        set.map(|(name, value)| Ok((name.clone(), word(value)?))).collect::<Result<_>>()
    };
    let transport = match (entry.command, entry.url) {
        (Some(command), None) => {
            let words = match command {
                Words::One(line)
                    if entry.args.is_empty() && !base.join(filled(&line)?).exists() =>
                {
                    shlex::split(&line).context("`command` has an unclosed quote")?
                }
                Words::One(program) => vec![program],
                Words::Many(words) => words,
            };
            let words = words.iter().map(|text| filled(text)).chain(entry.args.iter().map(word));
            let cwd = PathBuf::from(filled(&entry.cwd.unwrap_or_default())?);
            let cwd = Some(if cwd.starts_with("~") { cwd } else { base.join(cwd) });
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
    server.disabled_tools = entry.disabled_tools;
    server.enabled_tools = entry.enabled_tools;
    server.oauth = OAuthSettings {
        client_id: entry.oauth.client_id.as_deref().map(filled).transpose()?,
        client_secret: entry.oauth.client_secret.as_deref().map(filled).transpose()?,
        ..entry.oauth
    };
    Ok(Some(server))
}

/// Fills in `${NAME}` and `${NAME:-default}`, and other programs' `${env:NAME}` and `{env:NAME}`.
fn expand(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String> {
    let text = text.replace("${env:", "${").replace("{env:", "${");
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (inside, rest) = piece.split_once('}').context("a `${` is not closed")?;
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

    #[test]
    fn scopes_are_a_list_or_a_line() {
        for text in [r#"{"scopes": ["a", "b"]}"#, r#"{"scopes": "a b"}"#, r#"{"scope": "a b"}"#] {
            let oauth: super::OAuthSettings = serde_json::from_str(text).unwrap();
            assert_eq!(oauth.scopes, ["a", "b"]);
        }
    }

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
