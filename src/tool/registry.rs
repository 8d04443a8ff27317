//! The tools on offer, in an order that never changes between requests.

use std::convert::Infallible;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::files::{edit, notebook, read, search, write};
use super::shell::{bash, wait};
use super::{Arguments, Context, Prepared, Tool, arguments, ask, todo, web};
use crate::context::Scope;
use crate::protocol::{Tier, ToolCall, ToolSpec, tool_name};
use crate::text::did_you_mean;

const CORE: [&str; 4] = ["bash", "read", "write", "edit"];
/// Up to this window, descriptions of more tools cost more than they give.
const SMALL_WINDOW: u64 = 16_384;

/// Which tools to offer.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Selection {
    /// All of them, or the core in a small window.
    #[default]
    Fitting,
    All,
    Named(Vec<String>),
}

impl FromStr for Selection {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let names = text.split(',').map(str::trim).flat_map(|name| match name {
            "core" => CORE.to_vec(),
            "none" | "" => Vec::new(),
            name => vec![tool_name::canonical(name)],
        });
        Ok(if text == "all" { Self::All } else { Self::Named(names.map(String::from).collect()) })
    }
}

/// Where a tool comes from.
#[derive(Debug, Clone, PartialEq, strum::Display)]
pub enum Origin {
    #[strum(to_string = "built-in")]
    BuiltIn,
    /// Supplied by the program that embeds the agent.
    #[strum(to_string = "program")]
    Program,
    #[strum(to_string = "{0} script")]
    Script(Scope),
    /// The tool comes from the MCP server of this name.
    #[strum(to_string = "MCP {0}")]
    Mcp(String),
}

/// A tool, with its description and where it comes from.
#[derive(Clone)]
pub struct Registered {
    pub origin: Origin,
    pub spec: ToolSpec,
    pub tool: Arc<dyn Tool>,
    /// The bytes of `spec` as JSON.
    size: usize,
}

/// An ordered set of tools. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct Registry {
    tools: Vec<Arc<Registered>>,
}

impl Registry {
    pub fn built_in() -> Self {
        let tools: [Arc<dyn Tool>; _] = [
            Arc::new(bash::Bash),
            Arc::new(read::Read),
            Arc::new(write::Write),
            Arc::new(edit::Edit),
            Arc::new(search::Grep),
            Arc::new(search::Glob),
            Arc::new(search::Ls),
            Arc::new(wait::Wait),
            Arc::new(todo::Todo),
            Arc::new(ask::Ask),
            Arc::new(web::Fetch::default()),
            Arc::new(web::WebSearch),
            Arc::new(notebook::NotebookRead),
            Arc::new(notebook::NotebookEdit),
        ];
        let mut registry = Self::default();
        tools.into_iter().for_each(|tool| registry.add(tool, Origin::BuiltIn));
        registry
    }

    /// It takes the place of any tool of the same name.
    pub fn add(&mut self, tool: Arc<dyn Tool>, origin: Origin) {
        let spec = tool.spec();
        self.tools.retain(|other| other.spec.name != spec.name);
        let size = serde_json::to_vec(&spec).map_or(0, |json| json.len());
        self.tools.push(Arc::new(Registered { origin, spec, tool, size }));
    }

    pub fn iter(&self) -> impl Iterator<Item = &Registered> {
        self.tools.iter().map(Arc::as_ref)
    }

    pub fn filter(&self, wanted: impl Fn(&Registered) -> bool) -> Self {
        Self { tools: self.tools.iter().filter(|tool| wanted(tool)).cloned().collect() }
    }

    /// Fails if `selection` names a tool that is not here. Those of MCP servers come later.
    pub fn check(&self, selection: &Selection) -> Result<()> {
        let Selection::Named(names) = selection else { return Ok(()) };
        let mut names = names.iter().filter(|name| !name.starts_with("mcp__"));
        names.try_for_each(|name| self.find(name).map(drop))
    }

    /// Whether `selection` could not take any tool besides these.
    pub fn covers(&self, selection: &Selection) -> bool {
        matches!(selection, Selection::Named(names) if names.iter().all(|name| self.find(name).is_ok()))
    }

    pub fn select(&self, selection: &Selection, context_window: u64) -> Self {
        self.filter(|Registered { origin, spec, .. }| match selection {
            Selection::Fitting if context_window > SMALL_WINDOW => true,
            Selection::Fitting => *origin == Origin::Program || CORE.contains(&spec.name.as_str()),
            Selection::All => true,
            Selection::Named(names) => names.contains(&spec.name),
        })
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.tools.iter().map(|tool| tool.spec.clone()).collect()
    }

    /// The bytes that describing them takes.
    pub fn size(&self) -> usize {
        self.tools.iter().map(|tool| tool.size).sum()
    }

    pub fn names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.spec.name.as_str()).collect()
    }

    pub fn find(&self, name: &str) -> Result<Arc<Registered>> {
        let named = |name| self.tools.iter().find(|tool| tool.spec.name == name);
        match named(name).or_else(|| named(tool_name::canonical(name))) {
            Some(tool) => Ok(tool.clone()),
            None if self.tools.is_empty() => bail!("tools are switched off; answer in text."),
            None => {
                let mut hint = did_you_mean(name, self.names());
                if hint.is_empty() && named("bash").is_some() {
                    hint = " A command in `bash` may do it.".into();
                }
                bail!(
                    "there is no tool `{name}`.{hint} The tools are: {}.",
                    self.names().join(", ")
                )
            }
        }
    }

    pub fn only_reads(&self, call: &ToolCall) -> bool {
        self.find(&call.name).is_ok_and(|found| found.tool.tier() == Tier::Read)
    }
}

impl Registered {
    pub fn prepare(&self, call: &ToolCall, context: &Context) -> Result<Prepared> {
        let mut arguments: Arguments = call.arguments.clone();
        if call.name == "append_file" {
            arguments.insert("append".into(), true.into());
        }
        arguments::conform(&mut arguments, &self.spec.parameters);
        let mut prepared = self.tool.prepare(arguments, context)?;
        prepared.intent.tool.clone_from(&self.spec.name);
        prepared.intent.tier = self.tool.tier();
        Ok(prepared)
    }
}
