//! The names of the files that something would later run or obey, outside any sandbox.

/// In a root of the project.
#[rustfmt::skip]
pub const IN_PROJECT: &[&str] = &[
    // The agent.
    ".agents", ".mcp.json",
    // Hook managers.
    ".husky", ".pre-commit-config.yaml", "lefthook.yml", "lefthook.yaml", "lefthook.toml",
    "lefthook-local.yml", ".lefthook.yml", ".lefthook", ".overcommit.yml", ".lintstagedrc",
    ".lintstagedrc.json", "lint-staged.config.js",
    // Shells and editors.
    ".envrc", ".vscode/tasks.json", ".vscode/settings.json", ".vscode/mcp.json", ".zed/tasks.json",
    ".zed/settings.json", ".idea/watcherTasks.xml", ".devcontainer", ".nvim.lua", ".exrc",
    ".idea/workspace.xml", "mise.toml", ".mise.toml", "mise.local.toml",
    // Other agents.
    ".claude/settings.json", ".claude/settings.local.json", ".claude/hooks", ".codex",
    ".cursor/mcp.json", ".cursor/hooks.json", ".gemini/settings.json", "opencode.json",
    "opencode.jsonc", ".opencode", ".pi",
];

/// In git's folders.
pub const IN_GIT: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];
