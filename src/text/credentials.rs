//! Finds the credentials in a settings file, whether it is dotenv, INI, YAML, JSON, TOML or XML.

use super::truncate;

const MAX_VALUE_BYTES: usize = 4096;
/// A run of letters and digits this long was made by a generator.
const RANDOM_RUN: usize = 20;
/// With letters of both cases, this is long enough.
const RANDOM_MIXED_RUN: usize = 16;

/// A name that has one of these words, or a word that ends in one, is a credential's.
#[rustfmt::skip]
const SECRET_ENDINGS: &[&str] = &[
    "token", "secret", "password", "passwd", "passphrase", "credential", "credentials", "apikey",
    "secretkey", "accesskey", "privatekey",
];
/// These count only as the last word, and as a whole one.
#[rustfmt::skip]
const SECRET_LAST_WORDS: &[&str] = &[
    "key", "pass", "pw", "pwd", "pat", "auth", "authorization", "cookie", "salt", "pepper", "jwt",
    "dsn", "webhook",
];
/// A name that ends in one of these only says something about a credential.
#[rustfmt::skip]
const PLAIN_LAST_WORDS: &[&str] = &[
    "file", "path", "dir", "url", "uri", "endpoint", "host", "name", "user", "username", "id",
    "type", "env", "var", "command", "helper", "store", "provider", "header", "ttl", "expiry",
    "length", "limit", "count", "at", "in", "enabled", "algorithm", "backend", "prefix", "arn",
];
/// These say that a key is no secret.
const PUBLIC_WORDS: &[&str] = &["public", "publishable", "cache", "primary", "sort", "signing"];

/// A secret value, and what it is called where it was found.
#[derive(Debug, Clone, PartialEq)]
pub struct Credential {
    pub name: String,
    pub value: String,
}

/// Whether a variable or a setting called `name` holds a credential: `NPM_TOKEN`, `_authToken`.
pub fn is_secret_name(name: &str) -> bool {
    let words = words_of(name);
    let Some(last) = words.last().map(String::as_str) else { return false };
    if PLAIN_LAST_WORDS.contains(&last) || ["max", "min", "num"].contains(&words[0].as_str()) {
        return false;
    }
    let is_secret = |word: &String| SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending));
    if words.iter().any(is_secret) || words.ends_with(&["key".into(), "data".into()]) {
        return true;
    }
    let is_public = words.iter().any(|word| PUBLIC_WORDS.contains(&word.as_str()));
    SECRET_LAST_WORDS.contains(&last) && !is_public && !["PWD", "key"].contains(&name)
}

fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lowercase = false;
    for c in name.chars() {
        if c.is_ascii_uppercase() && follows_lowercase {
            spaced.push(' ');
        }
        follows_lowercase = c.is_ascii_lowercase();
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(String::from).collect()
}

/// Whether `value` could be a credential at all, and is no switch, path or stand-in for one.
pub fn is_plausible(value: &str) -> bool {
    let is_reference = value.starts_with("${")
        || value.starts_with("$(")
        || value.starts_with(['<', '{', '[', '%'])
        || value.strip_prefix('$').is_some_and(|name| !name.contains(char::is_lowercase));
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start))
        && !looks_random(&value.replace('/', ""));
    let is_switch = ["true", "false", "none", "null"].contains(&value.to_lowercase().as_str());
    let is_blanked = value.chars().all(|c| "*xX.".contains(c));
    value.len() >= 4 && !is_reference && !is_path && !is_switch && !is_blanked
}

/// Whether `value` has a long run of letters and digits, with some of each.
pub fn looks_random(value: &str) -> bool {
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| {
        let is_mixed = run.contains(char::is_uppercase) && run.contains(char::is_lowercase);
        run.len() >= if is_mixed { RANDOM_MIXED_RUN } else { RANDOM_RUN }
            && run.contains(|c: char| c.is_ascii_digit())
            && run.contains(|c: char| c.is_ascii_alphabetic())
    })
}

/// What stands before the `@` of `url`, which lacks its scheme.
fn login_in(url: &str) -> Option<&str> {
    let after_colon = url.split_once(':').map_or("", |(_, rest)| rest);
    let after_port = after_colon.trim_start_matches(|c: char| c.is_ascii_digit());
    let has_port = after_port.len() < after_colon.len() && after_port.starts_with(['/', '?']);
    if let Some((login, _)) = url.split('/').next()?.rsplit_once('@') {
        return Some(login).filter(|login| !has_port || !login.contains(':'));
    }
    // A generated password may hold a `/` that nobody has encoded.
    let (login, _) = url.split_once('@')?;
    let (user, password) = login.split_once(':')?;
    let classes = [char::is_uppercase, char::is_lowercase, char::is_numeric];
    let is_generated = classes.iter().all(|class| password.contains(class));
    if is_generated && !has_port && !user.contains(['/', '.', '[']) { Some(login) } else { None }
}

/// The password in `authority`, which is the text that follows a URL's `://`.
pub fn url_password(authority: &str) -> Option<std::ops::Range<usize>> {
    const STAND_INS: &[&str] = &["password", "passwd", "pass", "secret", "token", "x-oauth-basic"];
    let authority = truncate::head(authority, MAX_VALUE_BYTES);
    let end = authority.find(|c: char| c.is_whitespace() || "\"'`<>".contains(c));
    let login = login_in(authority.get(..end.unwrap_or(authority.len()))?)?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let is_encoded = password.starts_with('%') && password.len() > 8 && !password.contains('(');
    let is_real = (is_plausible(password) || is_encoded)
        && password != user
        && !STAND_INS.contains(&password.to_lowercase().as_str());
    if is_real {
        Some(user.len() + 1..login.len())
    } else if looks_random(user) {
        // Many services take a token in place of the user's name.
        Some(0..user.len())
    } else {
        None
    }
}

/// The credential in a variable or a setting, if it holds one.
pub fn in_setting(name: &str, value: &str) -> Option<Credential> {
    let value = value.trim();
    if let Some((_, authority)) = value.split_once("://")
        && let Some(password) = url_password(authority).and_then(|span| authority.get(span))
    {
        return Some(Credential { name: format!("{name} password"), value: password.into() });
    }
    let schemes = ["Bearer ", "Basic ", "Token ", "token "];
    let value = schemes.iter().find_map(|scheme| value.strip_prefix(scheme)).unwrap_or(value);
    if !is_secret_name(name) || !is_plausible(value) {
        return None;
    }
    Some(Credential { name: name.into(), value: value.into() })
}

/// The credentials in `text` that their names give away.
pub fn named_in(text: &str) -> Vec<Credential> {
    let settings = text.lines().flat_map(settings_in);
    settings.filter_map(|(name, value)| in_setting(name, value)).collect()
}

/// The same for a file that exists to hold secrets, where whatever looks random counts too.
pub fn all_in(text: &str, file_name: &str) -> Vec<Credential> {
    let mut found = named_in(text);
    let mut add =
        |name: &str, value: &str| found.push(Credential { name: name.into(), value: value.into() });
    let words: Vec<_> = text.split_whitespace().collect();
    if file_name.ends_with("netrc") {
        for pair in words.windows(2).filter(|pair| pair[0] == "password") {
            add("password", pair[1]);
        }
    } else if file_name.ends_with("pgpass") {
        for password in text.lines().filter_map(|line| line.splitn(5, ':').nth(4)) {
            add("password", password);
        }
    } else if let [only] = words[..]
        && !only.trim_end_matches('=').contains(['=', ':'])
        && is_plausible(only)
    {
        add(file_name, only);
    } else if !text.contains("-----BEGIN") {
        for line in text.lines() {
            // An item of a list, or a line of a block, has no name of its own.
            let bare = (file_name, line.trim_matches([' ', '\t', '-', '"', '\'', ',']));
            let (name, value) = settings_in(line).next().unwrap_or(bare);
            if looks_random(value) && !value.contains(' ') && in_setting(name, value).is_none() {
                add(name, value);
            }
        }
    }
    found
}

/// Each name on the line that a `=`, `:` or `>` follows, with what comes next.
fn settings_in(line: &str) -> impl Iterator<Item = (&str, &str)> {
    line.match_indices(['=', ':', '>']).filter_map(|(at, separator)| {
        let before = truncate::tail(line.get(..at)?, 100).trim_end_matches([' ', '\t', '"', '\'']);
        let name =
            before.rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c)).next()?;
        let after = truncate::head(line.get(at + 1..)?, MAX_VALUE_BYTES).trim_start();
        if after.starts_with("//") {
            return Some(("URL", line.get(at..)?));
        }
        let value = match after.chars().next()? {
            '"' => before_closing_quote(after.get(1..)?),
            '\'' => after.split('\'').nth(1)?,
            _ if separator == ">" => after.split('<').next()?,
            _ => after.split(" #").next()?.trim_end().trim_end_matches([',', ';']),
        };
        if name.is_empty() { None } else { Some((name, value)) }
    })
}

fn before_closing_quote(text: &str) -> &str {
    let mut is_escaped = false;
    let closes = |c: char| {
        let was_escaped = is_escaped;
        is_escaped = c == '\\' && !was_escaped;
        c == '"' && !was_escaped
    };
    text.split(closes).next().unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str, file_name: &str) -> Vec<String> {
        let mut values: Vec<_> = all_in(text, file_name).into_iter().map(|it| it.value).collect();
        values.dedup();
        values
    }

    #[test]
    fn names_are_read_word_by_word() {
        let secret = "GITHUB_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD _authToken db_pass apiKey \
                      SECRET_KEY_BASE MYSQL_PWD client-key-data";
        let plain = "PWD OLDPWD SSH_AUTH_SOCK MAX_TOKENS GIT_AUTHOR_NAME TOKEN_FILE KEYMAP MONKEY \
                     STRIPE_PUBLISHABLE_KEY TOKENIZERS_PARALLELISM GIT_ASKPASS PORT";
        assert_eq!(secret.split(' ').find(|name| !is_secret_name(name)), None);
        assert_eq!(plain.split(' ').find(|name| is_secret_name(name)), None);
    }

    #[test]
    fn each_usual_format_gives_up_its_value() {
        for (name, text) in [
            (".env", "DEBUG=1\r\nPORT=3000\r\nexport DB_PASSWORD='pa55 word' # ours\r\n"),
            ("a.yaml", "db:\n  password: pa55 word\n  token: ${TOKEN}\n"),
            ("a.json", r#"{"name":"a","headers":{"Authorization":"Bearer pa55 word"}}"#),
            ("a.xml", "<server><id>a</id><password>pa55 word</password></server>"),
            (".pgpass", "db:5432:app:me:pa55 word\n"),
        ] {
            assert_eq!(values(text, name), ["pa55 word"], "{text}");
        }
        for (name, text) in [
            (".npmrc", "//packages.example/:_authToken=pa55word\n"),
            (".netrc", "machine a.example login me password pa55word\n"),
            (".git-credentials", "https://me:pa55word@a.example\n"),
            ("master.key", "pa55word\n"),
        ] {
            assert_eq!(values(text, name), ["pa55word"], "{text}");
        }
        assert_eq!(
            values("A=1\nSTRIPE=a1b2c3d4e5f6a7b8c9d0e1\n", ".env"),
            ["a1b2c3d4e5f6a7b8c9d0e1"]
        );
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn every_value_is_part_of_the_text(text in r#"(token|é|://|[=:>@'" <#\n]|a1b2){0,20}"#) {
            assert!(all_in(&text, "a").iter().all(|found| text.contains(&found.value)));
        }
    }
}
