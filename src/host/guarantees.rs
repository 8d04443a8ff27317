//! Tries each guarantee of the sandbox with a real command, on files and ports that are made for it.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tokio::net::TcpListener;

use super::sandbox::{self, Enclosure, HomeView, Sandbox};
use super::{capture, process};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Returns each guarantee, and whether it holds on this system. The files are made in `folder`.
pub async fn try_all(folder: &Path) -> Result<Vec<(&'static str, bool)>> {
    let root = tempfile::tempdir_in(folder)?;
    let root = root.path().canonicalize()?;
    let home = root.join("home");
    let project = root.join("project");
    for name in ["project/.git/HEAD", "project/.git/hooks/a", "home/.ssh/key", "home/.tool/old"] {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&root))?;
        fs::write(path, "text")?;
    }
    let enclosure = Enclosure::new(Some(home.clone()), root.join("caches"));
    let any_port = (Ipv4Addr::LOCALHOST, 0).into();
    let users = TcpListener::bind(any_port).await?;
    let own = enclosure.listen(any_port)?;
    let own_port = own.as_ref().map(TcpListener::local_addr).transpose()?.map(|at| at.port());
    let sandbox = Sandbox {
        writable: vec![project.clone()],
        frozen: vec![project.join(".git/hooks")],
        hidden: vec![home.join(".ssh")],
        home: HomeView::Private,
        proxy_port: own_port,
        enclosure,
        ..Sandbox::default()
    };
    let succeeds = async |script: &str| -> Result<bool> {
        let command = process::confined_shell(script, &project, &sandbox)?;
        Ok(capture::run(command, TIMEOUT, 1000).await?.code == 0)
    };
    let connect = |port| format!("exec 3<>/dev/tcp/127.0.0.1/{port}");
    let is_private = succeeds("echo a > ../home/.tool/new && test -s ../home/.tool/old").await?
        && !home.join(".tool/new").exists();
    let has_localhost = succeeds(&connect(own_port.unwrap_or_default())).await?;
    let reaches_users = succeeds(&connect(users.local_addr()?.port())).await?;
    let mut all = vec![
        ("commands write in the project", succeeds("echo a > file").await?),
        ("other folders are read-only", !succeeds("echo a > ../file").await?),
        ("keys are hidden", !succeeds("grep -q text ../home/.ssh/key").await?),
        ("git's hooks are read-only", !succeeds("echo a > .git/hooks/a || mv .git old").await?),
        ("the home's hidden folders are private", is_private),
        ("commands have a network", has_localhost),
        ("your localhost is out of reach", !reaches_users),
    ];
    // The shell cannot open one, and nothing else is sure to be installed.
    if !sandbox::has_unix_sockets() {
        all.push(("commands can use Unix sockets", false));
    }
    Ok(all)
}
