use super::*;
use crate::testing::TestProject;

const RANDOM: &str = "7Qx2Lk9Vb4Rt6Yw1Zn8Hc3Jm5Pd0Fs";

fn with_env_file(text: &str) -> (TestProject, Secrets) {
    let project = TestProject::new();
    std::fs::write(project.config.folders.cwd.join(".env"), text).unwrap();
    let secrets = Secrets::of(&project.config);
    (project, secrets)
}

#[test]
fn a_secret_is_named_and_ordinary_values_are_left() {
    let (_project, secrets) =
        with_env_file("DEBUG=1\nPORT=3000\nAPP_TOKEN=a1b2c3d4e5\nDB_PASSWORD=postgres\n");
    for (text, expected) in [
        ("1 3000 a1b2c3d4e5.", "1 3000 [hidden: APP_TOKEN]."),
        (
            "{'DB_PASSWORD': 'postgres'} on postgres",
            "{'DB_PASSWORD': '[hidden: DB_PASSWORD]'} on postgres",
        ),
    ] {
        assert_eq!(secrets.mask(text.into()), expected);
    }
}

#[test]
fn a_secret_shows_by_its_form() {
    let (_project, secrets) = with_env_file("");
    let key = |line: &str| {
        format!("1\t-----BEGIN RSA PRIVATE KEY-----\n2\t{line}\n3\t-----END RSA PRIVATE KEY-----")
    };
    for (text, expected) in [
        ("db://me:s3cr@t@a.test/x".into(), "db://me:[hidden: URL password]@a.test/x".into()),
        (format!("https://{RANDOM}@a.test"), "https://[hidden: URL password]@a.test".into()),
        (format!("é ghp_{RANDOM}, é"), "é [hidden: GitHub token], é".into()),
        (key(&RANDOM.repeat(2)), key("[hidden: private key]")),
    ] {
        assert_eq!(secrets.mask(text), expected);
    }
    for plain in [
        "db://user:password@a.test db://me:${PASSWORD}@a.test ssh://git@a.test:22/a@b",
        "npm_config_cache sk-learn-tutorial-part-1-of-the-notes AKIAIOSFODNN7EXAMPLE",
        "if line == \"-----BEGIN PRIVATE KEY-----\" { parse_the_rest_of_the_key() }",
    ] {
        assert_eq!(secrets.mask(plain.into()), plain);
    }
}

#[test]
fn a_mask_gets_its_value_back_or_is_refused() {
    let (_project, secrets) = with_env_file("APP_TOKEN=a1b2c3d4e5\n");
    let unmask = |text, old: &str| secrets.unmask(text, || old.into()).ok();
    assert_eq!(unmask("B=[hidden: APP_TOKEN]", "A=a1b2c3d4e5").unwrap(), "B=a1b2c3d4e5");
    assert_eq!(unmask("B=[hidden:APP_TOKEN]", "A=a1b2c3d4e5").unwrap(), "B=a1b2c3d4e5");
    assert_eq!(unmask("B=[hidden: APP_TOKEN]", "A=1"), None);
    assert_eq!(unmask("[hidden: URL password]", "a://b:one1@c a://b:two2@c"), None);
    assert_eq!(unmask("[hidden: a joke] [hidden: ", "").unwrap(), "[hidden: a joke] [hidden: ");
}

#[test]
fn an_approved_file_is_shown_until_the_conversation_ends() {
    let text = format!("APP_TOKEN=a1b2c3d4e5\nOTHER=ghp_{RANDOM}\n");
    let (project, secrets) = with_env_file(&text);
    secrets.reveal(&project.config.folders.cwd.join(".env"));
    assert_eq!(secrets.mask(text.clone()), text);
    secrets.conceal();
    assert_eq!(secrets.mask(text), "APP_TOKEN=[hidden: APP_TOKEN]\nOTHER=[hidden: OTHER]\n");
}

proptest::proptest! {
    #![proptest_config(crate::testing::seeded(100))]

    #[test]
    fn masking_leaves_no_value_and_can_be_repeated(
        text in r"(a1b2c3d4e5|://|sk-|-----BEGIN PRIVATE KEY-----|[é:@\\ \n]|A1b2C3d4){0,20}",
    ) {
        let (_project, secrets) = with_env_file("APP_TOKEN=a1b2c3d4e5\n");
        let masked = secrets.mask(text);
        assert!(!masked.contains("a1b2c3d4e5"));
        assert!(!secrets.mask(masked).contains("[hidden: [hidden"));
    }
}

#[test]
fn a_value_is_found_however_it_is_escaped() {
    let (_project, secrets) = with_env_file("A_TOKEN=\"äb\\\"cd\\\\ef99\"\nB_PASSWORD=12345678\n");
    for text in [r#"äb"cd\ef99"#, r#"äb\"cd\\ef99"#, r#"äb"cd\\ef99"#, r#"\u00e4b\"cd\\ef99"#] {
        assert_eq!(secrets.mask(text.into()), "[hidden: A_TOKEN]");
    }
    assert!(!secrets.mask("('B_PASSWORD', '12345678')".into()).contains("1234"));
}

#[test]
fn a_password_may_hold_a_slash_but_a_port_is_none() {
    let (_project, secrets) = with_env_file("MAX_TOKEN=4096\n");
    let masked = secrets.mask("db://app:Zz8/kQ9+w0rd11@db/app".into());
    assert_eq!(masked, "db://app:[hidden: URL password]@db/app");
    for plain in ["http://localhost:8000?to=a@b.test", "http://web:80/Ab1@2x", "MAX_TOKEN=4096"] {
        assert_eq!(secrets.mask(plain.into()), plain);
    }
}

#[test]
fn whatever_looks_random_in_a_file_of_secrets_counts() {
    const VALUE: &str = "k8Hd72nDk29sLq0PzX";
    for (name, before) in [
        ("secrets.yaml", "stripe: "),
        ("secrets.yaml", "api_keys:\n  - "),
        ("secrets.yaml", "token: >-\n  "),
        (".env~", "STRIPE="),
        (".env copy", "STRIPE="),
    ] {
        let (project, secrets) = with_env_file("");
        let path = project.config.folders.cwd.join(name);
        std::fs::write(&path, format!("{before}{VALUE}\n")).unwrap();
        assert!(secret_files::is_secret(&path), "{name} {before}");
        assert_ne!(secrets.mask(VALUE.into()), VALUE, "{name} {before}");
    }
}
