//! `fetch` and `web_search`, against servers on loopback. The rules for other addresses are pure
//! functions, tested beside their code.

use serde_json::json;

use crate::support::{Project, Reply, Server, assert_has};

fn fetch(site: &Server, path: &str) -> Reply {
    Reply::call("fetch", json!({"url": format!("{}{path}", site.origin())}))
}

fn page(kind: &str, body: impl Into<Vec<u8>>) -> Reply {
    Reply::raw(200, body).header("Content-Type", kind)
}

fn redirect(to: &str) -> Reply {
    Reply::raw(302, "").header("Location", to)
}

#[test]
fn a_page_becomes_markdown_in_its_own_charset() {
    let site = Server::start([]);
    let html = b"<meta charset=koi8-r><title>T</title><script>x()</script><nav>Menu</nav>\
                 <h2>\xc4\xc1</h2><p>See <a href='b'>this</a>.<img src='data:,AAAA'>";
    site.route("/old", redirect("/docs/a"));
    site.route("/docs/a", page("text/html", html));
    site.route("/plain", page("text/plain; charset=ISO-8859-1", b"<b>caf\xe9"));
    let results = Project::new([fetch(&site, "/old"), fetch(&site, "/plain")]).results();
    assert_eq!(results[0], format!("# T\n\n## да\n\nSee [this]({}/docs/b).", site.origin()));
    assert_eq!(results[1], "<b>café");
}

#[test]
fn a_long_page_is_fetched_once_and_read_in_parts() {
    let site = Server::start([]);
    site.route(
        "/",
        page("text/plain", (1..=9000).map(|n| format!("row {n}\n")).collect::<String>()),
    );
    let rest = Reply::call("fetch", json!({"url": site.origin(), "offset": 8999}));
    let results = Project::new([fetch(&site, "/"), rest]).results();
    assert!(results[0].len() <= 40_000 && results[0].contains("continue with offset="));
    assert_eq!((results[1].as_str(), site.received().len()), ("row 8999\nrow 9000", 1));
}

#[test]
fn each_failure_and_limit_is_named() {
    let site = Server::start([]);
    site.route("/loop", redirect("/loop"));
    site.route("/huge", page("text/plain", vec![b'x'; 5_000_001]));
    site.route("/zip", page("application/zip", b"PK\0\0"));
    site.route("/deep", page("text/html", "<div>".repeat(1000)));
    site.route("/file", redirect("file:///nothing"));
    let cases = [
        ("/gone", "404 Not Found"),
        ("/loop", "redirects over 5 times"),
        ("/huge", "over 5 MB"),
        ("/zip", "not text (application/zip)"),
        ("/deep", "nested over"),
        ("/file", "not an http or https URL"),
    ];
    let results = Project::new(cases.map(|(path, _)| fetch(&site, path))).results();
    for ((_, words), result) in cases.iter().zip(results) {
        assert_has(&result, words);
    }

    site.route("/slow", page("text/plain", "x").then_hang());
    let slow = Project::new([fetch(&site, "/slow")]).env("AGENT_FETCH_TIMEOUT", "0.2");
    assert_has(&slow.results()[0], "cannot fetch");
}

#[test]
fn a_host_asks_once_even_in_plan_mode_and_a_redirect_asks_anew() {
    let site = Server::start([]);
    let other = Server::start([]);
    site.route("/a", page("text/plain", "hello"));
    site.route("/b", redirect(&other.origin()));
    let project = Project::new([fetch(&site, "/a"), fetch(&site, "/b")]);
    let output = project.chat(&["--mode", "plan"], &["Go", "y", "n"]);
    assert_eq!(output.matches("private network").count(), 2, "{output}");
    let results = project.server.sent("tool");
    assert_eq!(results[0], "hello");
    assert_has(&results[1], "the user said no");
    assert!(other.received().is_empty());
}

#[test]
fn an_allow_rule_covers_its_own_urls_and_not_the_host() {
    let site = Server::start([]);
    site.route("/docs/a", page("text/plain", "hello"));
    let project = Project::new([fetch(&site, "/docs/a"), fetch(&site, "/admin")]);
    let project = project.env("AGENT_TOOLS_ALLOW", &format!("fetch({}/docs/*)", site.origin()));
    assert_eq!(project.run(&["-p", "Go"]).status, 1);
    assert_eq!((project.server.sent("tool")[0].as_str(), site.received().len()), ("hello", 1));
}

#[test]
fn a_subagents_fetch_needs_the_same_approval() {
    let site = Server::start([]);
    let task = || Reply::call("task", json!({"prompt": format!("Get {}", site.origin())}));
    Project::new([task(), fetch(&site, "/")]).run(&["-p", "Go"]);
    assert!(site.received().is_empty());
    Project::new([task(), fetch(&site, "/")]).chat(&[], &["Go", "y"]);
    assert_eq!(site.received().len(), 1);
}

/// Every provider is set up, and every one is `site`.
fn searching(site: &Server) -> Project {
    let url = |path| format!("{}/{path}", site.origin());
    Project::new([Reply::call("web_search", json!({"query": "rust & c"}))])
        .env("AGENT_WEB_SEARCH_SEARXNG_URL", &url(""))
        .env("AGENT_WEB_SEARCH_TAVILY_URL", &url("tavily"))
        .env("AGENT_WEB_SEARCH_BRAVE_URL", &url("brave"))
        .env("AGENT_WEB_SEARCH_DUCKDUCKGO_URL", &url("duck"))
        .env("TAVILY_API_KEY", "t-key")
        .env("BRAVE_API_KEY", "b-key")
}

#[test]
fn total_failure_lists_each_providers_reason() {
    let site = Server::start([]);
    site.route("/search", page("application/json", r#"{"results": []}"#));
    site.route("/tavily", Reply::error(401, "bad key"));
    site.route("/brave", page("text/html", "<html>"));
    site.route("/duck", Reply::raw(202, "prove that you are human"));
    let result = searching(&site).results().remove(0);
    let reasons = ["SearXNG: no results", "Tavily: the server says 401", "Brave: the reply is not"];
    for reason in reasons.iter() {
        assert_has(&result, reason);
    }
    assert_has(&result, "DuckDuckGo: the server says 202");

    let got = site.received();
    assert_eq!(got[0].path, "/search?q=rust+%26+c&format=json");
    assert_eq!(got[1].headers["authorization"], "Bearer t-key");
    assert_eq!(site.requests()[0]["query"], "rust & c");
    assert_eq!(got[2].headers["x-subscription-token"], "b-key");
}

#[test]
fn the_first_provider_with_results_wins() {
    let hit = json!([{"title": "A & B", "url": "https://a.example/x", "content": "About it"}]);
    let brave = json!({"web": {"results": hit}}).to_string().replace("content", "description");
    let duck = r#"<a class="result__a" href="https://duckduckgo.com/y.js?ad=1">Ad</a>
        <a rel="nofollow" class="result__a" href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.example%2Fx&amp;rut=9">A &amp; B</a>
        <a class="result__snippet" href="x"><b>About</b> it</a>"#;
    let plain = json!({"results": hit}).to_string();
    let replies = [("/search", &*plain), ("/tavily", &plain), ("/brave", &brave), ("/duck", duck)];
    for (failures, (path, body)) in replies.into_iter().enumerate() {
        let site = Server::start([]);
        site.route(path, Reply::raw(200, body));
        assert_eq!(searching(&site).results(), ["- A & B <https://a.example/x>\n  About it"]);
        assert_eq!(site.received().len(), failures + 1);
    }
}

#[test]
fn only_the_first_search_of_a_conversation_asks() {
    let site = Server::start([]);
    let project = searching(&site);
    assert_has(&project.run(&["-p", "Go", "--mode", "auto"]).stderr, "--allow 'web_search'");
    assert!(site.received().is_empty());
    project.server.add(["a", "b"].map(|query| Reply::call("web_search", json!({"query": query}))));
    let output = project.chat(&[], &["Go", "y"]);
    assert_eq!(output.matches("This needs approval").count(), 1, "{output}");
    assert_has(&format!("{:?}", site.received()), "q=b");
}

#[test]
fn a_piped_url_is_not_the_users_own_even_after_a_resume() {
    let proxy = Server::start([]);
    let url = "http://shop.example.test/cancel";
    let fetch = || Reply::call("fetch", json!({"url": url}));
    let project = Project::new([fetch()]).env("http_proxy", &proxy.origin());
    let mut command = project.command(&["-p", "Explain", "--stdin"]);
    std::fs::write(project.path("log"), format!("GET {url} failed")).unwrap();
    command.stdin(std::fs::File::open(project.path("log")).unwrap()).output().unwrap();
    project.server.add([fetch()]);
    assert_has(&project.run(&["-c", "-p", "Go on"]).stderr, "needs approval");
    assert!(proxy.received().is_empty());
}
