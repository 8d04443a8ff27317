//! `agent local`: from nothing to a model on this computer.

use std::net::TcpListener;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::dialog::{self, DefaultAnswer};
use super::examine::examined;
use super::meter::{self, Meter};
use crate::command::profile;
use crate::config::{Config, Profile, Profiles, variable};
use crate::host::{self, unix};
use crate::present::console;
use crate::provider::endpoint::Launcher;
use crate::provider::local::Library;
use crate::provider::local::hub::Repository;
use crate::provider::{Choice, Remote, local};

const PROFILE: &str = "local";
const DEFAULT_PORT: &str = ":11434";

#[derive(Debug, Default, clap::Args)]
pub struct Local {
    /// An Ollama model, a GGUF file or a Hugging Face repository; by default, one that fits
    #[arg(value_name = "MODEL")]
    wanted: Option<String>,
    /// Download the model, and Ollama if it is missing, without asking
    #[arg(long)]
    download: bool,
}

/// Gets the model and its server ready, and makes them the default profile.
pub async fn set_up(config: &Config, options: &Local, base_url: Option<&str>) -> Result<Remote> {
    let saved = Profiles::load(config)?
        .all
        .remove(PROFILE)
        .filter(|profile| profile.autostart)
        .unwrap_or_default();
    let library = find_server(config, options, base_url, saved.base_url).await?;
    let wanted = options.wanted.clone().or(saved.model);
    let wanted = wanted.unwrap_or_else(|| local::default_model(unix::memory()).into());
    let model = obtain(config, options, &library, &wanted).await?;

    let profile = Profile { model: Some(model), autostart: true, ..library.0.route.choice.profile };
    let mut choice = profile::save(config, PROFILE, profile, true)?.route.choice;
    choice.profile.context_window = config.settings.context_window;
    let usual = Choice::from_settings(config).ok().flatten().and_then(|usual| usual.name);
    let how = match usual.as_deref() {
        Some(PROFILE) if config.settings.model.is_none() => "From now on, plain `agent` uses it.",
        _ => "Your settings name another model, so come back with `agent --profile local`.",
    };
    console::err(&format!("Saved as the profile {PROFILE}. {how}"));
    Ok(examined(config, Remote::new(config, choice)?).await)
}

impl Local {
    async fn agrees_to(&self, question: String) -> Result<()> {
        if !self.download {
            ensure!(dialog::is_possible(), "{question} Add --download to agree.");
            let agreed =
                host::blocking(move || dialog::agrees(&question, DefaultAnswer::Yes)).await?;
            ensure!(agreed, "nothing was downloaded");
        }
        Ok(())
    }
}

async fn find_server(
    config: &Config,
    options: &Local,
    flagged: Option<&str>,
    saved: Option<String>,
) -> Result<Library> {
    let at = |url: Option<&str>| {
        let profile = Profile {
            provider: Some("ollama".into()),
            base_url: url.map(Into::into),
            ..Profile::default()
        };
        Remote::new(config, Choice { profile, ..Choice::default() }).map(Library)
    };
    let is_moved = variable("OLLAMA_HOST").is_some()
        || config.settings.providers.changed.contains_key("ollama");
    let named = match flagged {
        None if is_moved => Some(at(None)?.0.route.address.to_string()),
        url => url.map(String::from),
    };
    let discover = &config.settings.discover;
    let candidates: Vec<_> = match &named {
        Some(url) => vec![url],
        None => saved.iter().chain(discover).collect(),
    };
    for url in candidates {
        let library = at(Some(url))?;
        if library.is_there().await {
            return Ok(library);
        }
    }
    let usual = discover.iter().find(|url| url.contains(DEFAULT_PORT)).cloned();
    let url = match named.or(saved).or(usual) {
        Some(url) => url,
        None => format!("http://{}", TcpListener::bind("127.0.0.1:0")?.local_addr()?),
    };
    // OLLAMA_HOST=0.0.0.0 is common, but a server of ours is for this computer alone.
    let library = at(Some(&url.replace("//0.0.0.0", "//127.0.0.1")))?;
    let address = &library.0.route.address;
    ensure!(
        address.is_loopback(),
        "no Ollama answers at {address}. Start it there, or unset OLLAMA_HOST."
    );
    let launcher = Launcher::new(&config.folders);
    if launcher.program().is_none() {
        let how = "Ollama is not installed. Get it from https://ollama.com/download, and run `agent local` again.";
        let command = launcher.install_command().context(how)?;
        options.agrees_to(format!("Ollama is not installed. Install it with `{command}`?")).await?;
        launcher.install(&command).await?;
    }
    console::err(&format!("Starting Ollama at {address}..."));
    launcher.ensure_running(address).await?;
    ensure!(
        library.is_there().await,
        "something other than Ollama listens at {address}. Set OLLAMA_HOST to a free port."
    );
    Ok(library)
}

/// Returns the model's name in Ollama.
async fn obtain(
    config: &Config,
    options: &Local,
    library: &Library,
    wanted: &str,
) -> Result<String> {
    let mut meter = Meter::default();
    if wanted.to_lowercase().ends_with(".gguf") {
        let path = config.folders.resolve(wanted);
        ensure!(path.is_file(), "there is no file {}. Check the path.", path.display());
        let name = name_for(&path);
        library.import(&name, &path, &config.folders, &mut |progress| meter.show(progress)).await?;
        return Ok(name);
    }
    let repository = Repository::parse(wanted);
    let name = repository.as_ref().map_or(wanted.into(), Repository::model_name);
    ensure!(
        !library.is_in_cloud(&name).await,
        "{name} runs in Ollama's cloud, and not on this computer. To send your code there, use \
         `agent --model ollama/{name}`."
    );
    if library.has(&name).await {
        return Ok(name);
    }
    if let Some(repository) = repository {
        match repository.file().await? {
            Some(file) => {
                let id = &repository.id;
                let size = meter::size(file.size);
                let what = format!("{} of {id}", file.path);
                options.agrees_to(format!("Download {what} ({size}) from Hugging Face?")).await?;
                let folder = config.folders.data.join("downloads").join(id.replace('/', "--"));
                let path = repository
                    .download(&file, &folder, &mut |progress| meter.show(progress))
                    .await?;
                let mut show = |progress: local::Progress| meter.show(progress);
                let imported = library.import(&name, &path, &config.folders, &mut show).await;
                // Ollama has its own copy now, or has no use for one.
                std::fs::remove_dir_all(folder)?;
                imported.map_err(|error| {
                    anyhow!("{error:#}. The download is deleted. {}", repository.alternatives())
                })?;
                return Ok(name);
            }
            // Ollama's own names may have a slash too.
            None if wanted.starts_with(&repository.id) => {}
            None => bail!(
                "Hugging Face has no repository {}. Check the name; a private one needs HF_TOKEN.",
                repository.id
            ),
        }
    }
    options
        .agrees_to(format!("Download {wanted} from Ollama's library? It may be several gigabytes."))
        .await?;
    library.pull(wanted, &mut |progress| meter.show(progress)).await?;
    Ok(wanted.into())
}

fn name_for(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = stem.replace(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c), "-");
    let name: String = name.trim_matches(['-', '.']).chars().take(80).collect();
    if name.is_empty() { "model".into() } else { name }
}
