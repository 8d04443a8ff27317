//! The tools on offer, in an order that never changes between requests.

use std::convert::Infallible;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::files::patch::{self, Patch};
use super::files::{edit, notebook, read, screen, search, write};
use super::shell::{bash, wait};
use super::{Arguments, Context, Prepared, Tool, arguments, ask, todo, web};
use crate::config::Settings;
use crate::context::Scope;
use crate::guidance;
use crate::protocol::Refusal;
use crate::protocol::{Note, Tier, ToolCall, ToolKind, ToolSpec, tool_name};
use crate::text::did_you_mean;

const CORE: [&str; 4] = ["bash", "read", "write", "edit"];
/// Up to this window, descriptions of more tools cost more than they give.
const SMALL_WINDOW: u64 = 16_384;

/// Which tools to offer.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Selection {
    /// All of them, or in a small window the core and those of MCP servers.
    #[default]
    Fitting,
    All,
    Named(Vec<String>),
}

impl Selection {
    /// Whether the user has asked for no tool beyond the core.
    pub fn is_within_core(&self) -> bool {
        match self {
            Self::Fitting => true,
            Self::All => false,
            Self::Named(names) => names.iter().all(|name| CORE.contains(&name.as_str())),
        }
    }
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
    pub size: usize,
}

/// An ordered set of tools. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct Registry {
    tools: Vec<Arc<Registered>>,
    /// These can be called, but the model is not told of them.
    deferred: Vec<Arc<Registered>>,
    /// Whether `edit` is described as `apply_patch`. Both forms can be called either way.
    prefers_patches: bool,
}

impl Registry {
    pub fn built_in(settings: &Settings) -> Self {
        let tools: [Arc<dyn Tool>; _] = [
            Arc::new(bash::Bash { default_timeout: settings.bash.timeout_default }),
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
        for tool in tools {
            registry.add(tool, Origin::BuiltIn);
        }
        registry
    }

    /// It takes the place of any tool of the same name.
    pub fn add(&mut self, tool: Arc<dyn Tool>, origin: Origin) {
        let spec = tool.spec();
        self.tools.retain(|other| other.spec.name != spec.name);
        let size = size_of(&spec);
        self.tools.push(Arc::new(Registered { origin, spec, tool, size }));
    }

    /// Puts `tool` in the place of the built-in tool of its kind, if that is here.
    pub fn replace(&mut self, tool: Arc<dyn Tool>) {
        let is_it =
            |old: &&mut Arc<Registered>| old.origin == Origin::BuiltIn && old.kind() == tool.kind();
        if let Some(old) = self.tools.iter_mut().find(is_it) {
            let spec = tool.spec();
            *old =
                Arc::new(Registered { origin: Origin::BuiltIn, size: size_of(&spec), spec, tool });
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Registered> {
        self.tools.iter().map(Arc::as_ref)
    }

    pub fn filter(&self, wanted: impl Fn(&Registered) -> bool) -> Self {
        let keep =
            |tools: &[Arc<Registered>]| tools.iter().filter(|t| wanted(t)).cloned().collect();
        Self { tools: keep(&self.tools), deferred: keep(&self.deferred), ..*self }
    }

    /// Adds `more`, of which only those that are `loaded` are described to the model.
    pub fn with_deferred(mut self, more: &Self, loaded: &[&str]) -> Self {
        for tool in &more.tools {
            let is_loaded = loaded.contains(&tool.spec.name.as_str());
            if is_loaded { &mut self.tools } else { &mut self.deferred }.push(tool.clone());
        }
        self
    }

    pub fn with_all_offered(&self) -> Self {
        Self { tools: [&self.tools[..], &self.deferred].concat(), deferred: Vec::new(), ..*self }
    }

    /// Fails if `selection` names a tool that is not here. Those of MCP servers come later.
    pub fn check(&self, selection: &Selection) -> Result<()> {
        let Selection::Named(names) = selection else { return Ok(()) };
        for name in names.iter().filter(|name| !name.starts_with("mcp__")) {
            let meant = &self.find(name)?.spec.name;
            ensure!(meant == name, "there is no tool `{name}`. Did you mean `{meant}`?");
        }
        Ok(())
    }

    /// Whether `selection` could not take any tool besides these.
    pub fn covers(&self, selection: &Selection) -> bool {
        matches!(selection, Selection::Named(names) if names.iter().all(|name| self.names().contains(&name.as_str())))
    }

    pub fn select(&self, selection: &Selection, context_window: u64) -> Self {
        self.filter(|Registered { origin, spec, .. }| match selection {
            Selection::Fitting if context_window > SMALL_WINDOW => true,
            Selection::Fitting => {
                matches!(origin, Origin::Program | Origin::Mcp(_))
                    || CORE.contains(&spec.name.as_str())
            }
            Selection::All => true,
            Selection::Named(names) => names
                .iter()
                .any(|name| *name == spec.name || tool_name::is_server_of(name, &spec.name)),
        })
    }

    /// What a small model is offered unless the user chooses: of the built-in tools only the core,
    /// with only the parameters that every call needs. The others are still understood.
    pub fn simplified(&self) -> Self {
        let simplify = |tool: &Arc<Registered>| {
            if tool.origin != Origin::BuiltIn {
                return Some(tool.clone());
            }
            if !CORE.contains(&tool.spec.name.as_str()) {
                return None;
            }
            let spec = guidance::simple_spec(&tool.spec, tool.kind())?;
            Some(Arc::new(Registered { size: size_of(&spec), spec, ..Registered::clone(tool) }))
        };
        Self { tools: self.tools.iter().filter_map(simplify).collect(), ..self.clone() }
    }

    pub fn has(&self, kind: ToolKind) -> bool {
        self.iter().any(|tool| tool.kind() == kind)
    }

    pub fn preferring_patches(self, prefers_patches: bool) -> Self {
        Self { prefers_patches, ..self }
    }

    /// The description that stands in for the tool's own, if one does.
    fn other_spec(&self, tool: &Registered) -> Option<ToolSpec> {
        // A tool of the user's may have the name already.
        if self.prefers_patches && tool.takes_patches() && !self.names().contains(&patch::NAME) {
            return Some(patch::spec());
        }
        None
    }

    /// The tools as the model is told about them.
    pub fn specs(&self) -> Vec<ToolSpec> {
        self.iter().map(|tool| self.other_spec(tool).unwrap_or_else(|| tool.spec.clone())).collect()
    }

    /// The bytes that describing them takes.
    pub fn size(&self) -> usize {
        self.iter().map(|tool| self.other_spec(tool).map_or(tool.size, |it| size_of(&it))).sum()
    }

    pub fn names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.spec.name.as_str()).collect()
    }

    pub fn find(&self, name: &str) -> Result<Arc<Registered>> {
        let callable = || self.tools.iter().chain(&self.deferred);
        let named = |name| callable().find(|tool| tool.spec.name == name);
        let offered = callable().map(|tool| tool.spec.name.as_str());
        match tool_name::meant(name, offered).and_then(named) {
            Some(tool) => Ok(tool.clone()),
            None if self.tools.is_empty() => bail!("tools are switched off; answer in text."),
            None => {
                let mut hint = did_you_mean(name, self.names());
                if hint.is_empty() && self.has(ToolKind::Shell) {
                    hint = " A command in `bash` may do it.".into();
                }
                bail!(
                    "there is no tool `{name}`.{hint} The tools are: {}.",
                    self.names().join(", ")
                )
            }
        }
    }

    /// Has the tool that `call` means check it, and say what it would do.
    pub fn prepare(&self, call: &ToolCall, context: &Context) -> Result<Prepared> {
        let found = self.find(&call.name)?;
        let mut tool = &*found;
        let mut arguments: Arguments = call.arguments.clone();
        if tool_name::is_alike(&call.name, "append_file") {
            arguments.insert("append".into(), true.into());
        }
        let spec = tool.tool.spec();
        // Other people's tools may well take more than they describe.
        let is_ours = tool.origin == Origin::BuiltIn;
        let schema = if is_ours { arguments::accepted(&spec) } else { spec.parameters.clone() };
        arguments::conform(&mut arguments, &schema);
        let label = if is_ours { arguments::take_label(&mut arguments) } else { None };

        let mut patch = None;
        if tool.takes_patches() {
            patch = Patch::in_arguments(&arguments);
        } else if is_ours
            && tool.kind() == ToolKind::Shell
            && let Some(edit) = self.iter().find(|tool| tool.takes_patches())
        {
            patch = patch::command::patch_in(&arguments, context)?;
            if patch.is_some() {
                tool = edit;
            }
        }
        let mut note = None;
        let prepared = match patch {
            Some(patch) => patch.prepare(context),
            None if tool.takes_patches() && call.name == patch::NAME => {
                bail!("`input` is missing. Call again with the patch as `input`.")
            }
            None => {
                if is_ours {
                    note = arguments::note_unknown(&arguments, &schema);
                }
                tool.prepare_screened(arguments, context)
            }
        };
        let mut prepared = match (prepared, &note) {
            (Err(error), Some(note)) if !error.is::<Refusal>() => bail!("{error:#}\n{note}"),
            (prepared, _) => prepared?,
        };
        prepared.intent.tool.clone_from(&tool.spec.name);
        prepared.intent.tier = tool.tool.tier();
        prepared.intent.label = label;
        Ok(with_additions(prepared, note))
    }

    pub fn only_reads(&self, call: &ToolCall) -> bool {
        self.find(&call.name).is_ok_and(|found| !found.tool.runs_alone(&call.arguments))
    }
}

fn size_of(spec: &ToolSpec) -> usize {
    serde_json::to_vec(spec).map_or(0, |json| json.len())
}

impl Registered {
    pub fn kind(&self) -> ToolKind {
        self.tool.kind()
    }

    fn takes_patches(&self) -> bool {
        self.origin == Origin::BuiltIn && self.spec.name == "edit"
    }

    fn prepare_screened(&self, mut arguments: Arguments, context: &Context) -> Result<Prepared> {
        let takes_path = self.origin == Origin::BuiltIn
            && self.tool.spec().parameters["properties"]["path"].is_object();
        let path = arguments.get("path").and_then(|path| path.as_str()).map(String::from);
        let path = path.filter(|path| takes_path && !path.is_empty());
        let prepare = || {
            if self.tool.tier() != Tier::Read {
                screen::unmask(arguments.values_mut(), path.as_deref(), context)?;
            }
            self.tool.prepare(arguments, context)
        };
        match &path {
            Some(path) => {
                screen::prepare((&self.spec.name, self.tool.tier()), path, context, prepare)
            }
            None => prepare(),
        }
    }
}

/// Gives the call's output its label, and `note`.
fn with_additions(
    Prepared { intent, action, must_finish }: Prepared,
    note: Option<Note>,
) -> Prepared {
    let label = intent.label.clone();
    let prepared = Prepared::new(intent, async move |context| {
        let mut output = action(context).await?;
        output.notes.extend(note);
        output.detail.label = label;
        Ok(output)
    });
    Prepared { must_finish, ..prepared }
}
