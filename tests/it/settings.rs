//! Layers of settings, and mistakes in them.

use crate::support::{Project, assert_has};

const CONFIG: &str = "../.agent/config.toml";

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let model = |project: &Project, flags: &[&str]| {
        project.run(&[&["-p", "Hi"], flags].concat());
        project.server.requests().pop().unwrap()["model"].clone()
    };
    let project = Project::new([]).file(CONFIG, "\u{feff}default_model = \"filed\"\r\n");
    assert_eq!(model(&project, &["-m", "flagged"]), "flagged");
    assert_eq!(model(&project, &[]), "m");
    assert_eq!(model(&project.env("AGENT_MODEL", ""), &[]), "filed");
}

#[test]
fn an_unknown_name_is_a_warning_with_the_nearest() {
    let finished = Project::new([]).file(CONFIG, "\n[bash]\ntimeout_defalt = 3").run(&["-p", "Hi"]);
    assert_eq!(finished.status, 0);
    assert_has(&finished.stderr, "config.toml:3: unknown setting `timeout_defalt`");
    assert_has(&finished.stderr, "Did you mean `timeout_default`?");
}

#[test]
fn an_invalid_value_is_an_error_that_says_where() {
    for (text, message) in [
        ("\nmode = \"ful\"", "Did you mean `full`?"),
        ("\nretries = \"many\"", "config.toml:2: `retries`"),
        ("temperature = \"0.6\"", "expected a number."),
        (
            "[[providers.custom.lab.models]]\nid = 'a'\n[[providers.custom.lab.models]]\nid = 'b'\n\
             parameters = '8B'",
            "config.toml:5: `parameters`: invalid type: string \"8B\", expected a whole number.",
        ),
        ("\n\nmodel = unquoted", "config.toml:3:"),
        ("model = 'a'\rretries = 'many'\r", "config.toml:2: `retries`"),
    ] {
        let finished = Project::new([]).file(CONFIG, text).run(&["-p", "Hi"]);
        assert_eq!(finished.status, 2);
        assert_has(&finished.stderr, message);
    }
    let finished = Project::new([]).env("AGENT_CONTEXT_WINDOW", "0").run(&["-p", "Hi", "--json"]);
    assert_has(finished.json()["error"].as_str().unwrap(), "AGENT_CONTEXT_WINDOW");
}

#[test]
fn an_unknown_name_in_a_list_costs_only_itself() {
    let project = Project::new([]).env("AGENT_BASE_URL", "").env("AGENT_MODEL", "p/m");
    let settings = format!(
        "[providers.custom.p]\nbase_url = '{}'\n[[providers.custom.p.models]]\nid = 'm'\n\
         cost = {{ input = 1, output = 2, tiers = [] }}\ninput = ['text']\nmax_tokens = 777\n\
         supports_vision = false\n[providers.custom.p.models.compat]\na = 1\nb = 2",
        project.server.url()
    );
    let project = project.file(CONFIG, settings);
    let warnings = project.run(&["-p", "Hi"]).stderr;
    for (line, name) in [(5, "tiers"), (6, "input"), (9, "compat")] {
        assert_has(&warnings, &format!("config.toml:{line}: unknown setting `{name}`"));
    }
    assert_eq!(warnings.matches("unknown setting").count(), 3);
    assert_eq!(project.server.requests()[0]["max_tokens"], 777);
}

#[test]
fn a_misspelt_provider_gets_a_warning() {
    let project =
        Project::new([]).file("../.agent/config.toml", "providers.antropic.default_model = 'x'");
    assert_has(&project.run(&["-p", "Go"]).stderr, "Did you mean `anthropic`?");
}
