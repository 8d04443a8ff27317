//! `agent doctor` and `agent models`, which ask the endpoint.

use anyhow::Result;

use super::args::Args;
use super::setup;
use crate::command::doctor::Diagnosis;
use crate::command::hides_own;
use crate::command::model::listing;
use crate::config::Config;
use crate::present::console;
use crate::provider::Inspector;

pub async fn doctor(args: &Args, json: bool) -> Result<u8> {
    let report = match Config::load(args.overrides()) {
        Ok(config) => {
            let (mut diagnosis, _) = Diagnosis::make(&config, setup::found(&config).await).await;
            diagnosis.check_files(&config, hides_own);
            diagnosis
        }
        Err(error) => Diagnosis::without_settings(&error),
    };
    console::out(&if json { serde_json::to_string(&report)? } else { report.to_string() })?;
    Ok(u8::from(!report.ok))
}

pub async fn list(args: &Args) -> Result<u8> {
    let remote = setup::found(&Config::load(args.overrides())?).await?;
    remote.route.credential.check()?;
    match Inspector::new(&remote).list().await {
        Ok(models) => console::out(&listing(&models, &remote.facts.id))?,
        Err(error) => return Ok(super::launch::failed(error.into())),
    }
    Ok(0)
}
