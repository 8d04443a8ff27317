//! The names of the files that hold secrets, in a project and in the home folder.

use std::path::{Path, PathBuf};

use crate::host::file;
use crate::text::credentials::{self, Credential};
use crate::text::encoding;

/// A larger file is data, and is not searched for credentials.
const MAX_FILE_BYTES: u64 = 1_000_000;

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk", ".netrc",
    "_netrc", ".pgpass", ".pypirc", ".git-credentials", ".envrc", ".env", ".dev.vars", ".secrets",
    ".htpasswd", ".vault-token", ".vault_pass", ".s3cfg", ".dockercfg", "kubeconfig",
];
const ENDINGS: &[&str] =
    &["pem", "key", "p12", "pfx", "p8", "ppk", "jks", "keystore", "env", "kdbx"];
/// `.env.example` and its like hold no real values.
const SAMPLE_WORDS: &[&str] = &["example", "sample", "template", "dist", "defaults"];

/// These are ordinary settings, until someone puts a credential into them.
#[rustfmt::skip]
const SETTINGS_NAMES: &[&str] = &[
    ".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", "pip.conf", ".mcp.json", "mcp.json",
    "auth.json", "gradle.properties", "local.properties", "local.settings.json",
    "settings.local.json", ".terraformrc", "credentials", ".my.cnf",
];
const SETTINGS_ENDINGS: &[&str] = &["tfvars", "tfstate"];
/// So is a file of data whose name starts like one of these, as `secrets.prod.yaml` does.
const SETTINGS_STARTS: &[&str] =
    &["secret", ".secret", "credentials", "client_secret", "service-account", "serviceaccount"];
const DATA_ENDINGS: &[&str] = &["json", "yaml", "yml", "toml", "ini", "xml", "properties", "txt"];

/// Where programs keep their logins, from the home folder.
#[rustfmt::skip]
const HOME_LOGINS: &[&str] = &[
    // Keys and general logins.
    ".ssh", ".gnupg", ".netrc", ".git-credentials", ".config/git/credentials", ".pgpass",
    ".password-store", ".local/share/keyrings", ".config/gh/hosts.yml", ".config/glab-cli",
    ".config/hub",
    // Package managers.
    ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials",
    ".local/share/gem/credentials", ".config/pypoetry/auth.toml", ".local/share/uv/credentials",
    ".composer/auth.json", ".config/composer/auth.json", ".m2/settings-security.xml",
    ".config/dart/pub-credentials.json", ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens", ".huggingface/token",
    // Cloud tools.
    ".aws", ".azure", ".config/gcloud", ".kube/config", ".docker/config.json",
    ".config/containers/auth.json", ".terraform.d/credentials.tfrc.json", ".vault-token", ".s3cfg",
    ".config/doctl", ".fly/config.yml", ".config/rclone/rclone.conf", ".pulumi/credentials.json",
    ".config/.wrangler/config", ".local/share/com.vercel.cli/auth.json", ".config/netlify",
    ".databrickscfg", ".kaggle/kaggle.json",
    // Other agents.
    ".claude/.credentials.json", ".claude.json", ".codex/auth.json", ".gemini/oauth_creds.json",
    ".gemini/.env", ".qwen/oauth_creds.json", ".local/share/opencode/auth.json",
    ".pi/agent/auth.json", ".config/github-copilot",
];
/// These count only if they hold a login. Most just name a mirror, which an install needs.
#[rustfmt::skip]
const REGISTRY_SETTINGS: &[&str] = &[
    ".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".config/pnpm/rc", ".config/pip/pip.conf",
    ".pip/pip.conf", ".config/uv/uv.toml", ".condarc", ".m2/settings.xml",
    ".gradle/gradle.properties", ".bundle/config", ".terraformrc",
];
/// These also count only if they hold a login.
const OTHER_SETTINGS: &[&str] =
    &[".my.cnf", ".claude/settings.json", ".codex/config.toml", ".cursor/mcp.json"];
/// This is valid in any format, and is not taken for a credential.
const BLANKED: &str = "xxxxxxxx";

/// The files and folders in `home` that hold logins, or would if they existed.
pub fn logins(home: &Path) -> Vec<PathBuf> {
    let settings = REGISTRY_SETTINGS.iter().chain(OTHER_SETTINGS).map(|name| home.join(name));
    let logins = HOME_LOGINS.iter().map(|name| home.join(name));
    logins.chain(settings.filter(|path| holds_credential(path))).collect()
}

/// The package managers' settings in `home` that hold a login, each with its text without that. A tool
/// that found no settings at all would look for private packages in a public registry.
pub fn registry_settings(home: &Path) -> Vec<(PathBuf, String)> {
    let mut all = Vec::new();
    for path in REGISTRY_SETTINGS.iter().map(|name| home.join(name)) {
        let Some(mut text) = read(&path) else { continue };
        let mut credentials = credentials_in(&path, &text);
        credentials.sort_by_key(|credential| std::cmp::Reverse(credential.value.len()));
        for credential in &credentials {
            text = text.replace(&credential.value, BLANKED);
        }
        if !credentials.is_empty() && credentials_in(&path, &text).is_empty() {
            all.push((file::real_path(&path), text));
        }
    }
    all
}

/// Whether the file at `path` is a secret, wherever it lies.
pub fn is_secret(path: &Path) -> bool {
    has_secret_name(path) || (is_settings_file(path) && holds_credential(path))
}

/// Whether the name alone makes it a secret.
pub fn has_secret_name(path: &Path) -> bool {
    // An editor's backup ends in `~`.
    let name = lowercase_name(path).trim_end_matches('~').to_owned();
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    let is_variant =
        [".env.", ".env-", ".env_", ".env ", ".dev.vars."].iter().any(|it| name.starts_with(it));
    let by_name = NAMES.contains(&name.as_str())
        || ENDINGS.contains(&ending)
        || (is_variant && !is_sample(&name));
    // A Python environment is often a folder named `.env`.
    by_name && !path.is_dir()
}

fn is_settings_file(path: &Path) -> bool {
    let name = lowercase_name(path);
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    let is_data = DATA_ENDINGS.contains(&ending)
        && SETTINGS_STARTS.iter().any(|start| name.starts_with(start));
    (SETTINGS_NAMES.contains(&name.as_str()) || SETTINGS_ENDINGS.contains(&ending) || is_data)
        && !is_sample(&name)
}

fn is_sample(name: &str) -> bool {
    name.split(['.', '-', '_']).any(|word| SAMPLE_WORDS.contains(&word))
}

fn lowercase_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn holds_credential(path: &Path) -> bool {
    read(path).is_some_and(|text| !credentials_in(path, &text).is_empty())
}

/// The credentials in `text`, which is what the file at `path` holds.
pub fn credentials_in(path: &Path, text: &str) -> Vec<Credential> {
    let name = lowercase_name(path);
    let first_word = name.trim_start_matches('.').split(['.', '-', '_']).next().unwrap_or_default();
    if has_secret_name(path) || ["token", "secret", "secrets"].contains(&first_word) {
        credentials::all_in(text, &name)
    } else {
        credentials::named_in(text)
    }
}

/// The text of a file that may hold credentials, unless it is binary or too large.
pub fn read(path: &Path) -> Option<String> {
    let bytes =
        file::read(path, MAX_FILE_BYTES).ok().filter(|bytes| !encoding::is_binary(bytes))?;
    Some(encoding::decode(&bytes).into_owned())
}
