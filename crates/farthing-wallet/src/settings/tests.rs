use farthing_core::limits::Cap;

use super::*;

fn load(config: &str, given: &[(&str, &str)]) -> Result<Settings> {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("config.toml"), config).unwrap();
    let sources = Sources::default().with("home", home.path().to_str().unwrap())?;
    Settings::load(given.iter().try_fold(sources, |sources, (name, value)| sources.with(name, *value))?)
}

fn error(config: &str, given: &[(&str, &str)]) -> String {
    load(config, given).err().expect("an error").to_string()
}

#[test]
fn by_default_nobody_has_turned_spending_on() {
    let settings = load("", &[]).unwrap();
    assert_eq!(settings.limits, Limits::default());
    assert_eq!(settings.networks.iter().map(|(network, _)| network.name).collect::<Vec<_>>(), DEFAULT_NETWORKS);
    assert_eq!(settings.catalogues.len(), DEFAULT_CATALOGUES.len());
}

#[test]
fn a_file_reads_the_same_as_editors_save_it_and_yields_to_the_environment() {
    let clean = "# límites\nspend = true\nX402_MAX_PER_CALL_ATOMIC = 5\nnetworks = [\"arc\", \"Base = http://127.0.0.1:1/a=b\"]\nwait_seconds = 9\n";
    for config in [clean.to_owned(), clean.replace('\n', "\r\n"), format!("\u{feff}{}", clean.trim_end())] {
        let settings = load(&config, &[("FARTHING_WAIT_SECONDS", " 3\n")]).unwrap();
        assert_eq!(
            (settings.limits.spend, settings.limits.caps[Cap::PerCall].map(Usdc::atomic)),
            (Some(true), Some(5))
        );
        assert_eq!((settings.networks[1].1.as_str(), settings.wait.as_secs()), ("http://127.0.0.1:1/a=b", 3));
    }
}

#[test]
fn every_setting_refuses_an_unreadable_value_by_name_without_quoting_it() {
    for name in SETTING_NAMES.iter().filter(|name| **name != sources::HOME) {
        let message = error("", &[(name, "se\u{7}cret/value")]);
        assert!(message.starts_with(name) && !message.contains("cret/value"), "{message}");
    }
}

#[test]
fn an_empty_value_never_stands_for_the_default() {
    for name in ["X402_MAX_PER_DAY_ATOMIC", "FARTHING_SPEND", "AGENT_PRIVATE_KEY", "FARTHING_NETWORKS"] {
        assert!(error("", &[(name, "")]).starts_with(name));
    }
}

#[test]
fn a_mistake_in_the_file_is_named_without_quoting_the_line() {
    assert!(error("spned = 1", &[]).contains("spned: no such setting"));
    assert!(error("spend = 1\nFARTHING_SPEND = 0", &[]).contains("set twice"));
    let message = error("\nagent_private_key = hunter2", &[]);
    assert!(message.contains("config.toml: line 2") && !message.contains("hunter2"), "{message}");
}

#[test]
fn what_came_along_from_a_web_page_is_named() {
    for (config, cause) in [
        ("spend = true\nworkspace\u{a0}= 'a'", "line 2 has a no-break space (U+00A0)"),
        ("\u{feff}networks = [\r\n\u{2003}'base',\r\n]", "line 2 has an unusual space (U+2003)"),
        ("# “café”\nagent_private_key = “hunter2”", "line 2 has a curly quote (U+201C)"),
        ("spend = true\u{200b}", "line 1 has an invisible character (U+200B)"),
        ("```toml\nspend = true\n```", "line 1 is a Markdown code fence"),
        ("\u{feff}spend = \n# “café”", "line 1, column "),
        ("agent_private_key = '‘hunter2’'", "AGENT_PRIVATE_KEY: it has a curly quote (U+2018)"),
    ] {
        let message = error(config, &[]);
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn of_two_switches_off_wins_and_is_named() {
    let settings = load("", &[("FARTHING_SPEND", "1"), ("THREEWS_AGENT_PAY_ENABLED", "0")]).unwrap();
    assert_eq!((settings.limits.spend, settings.spend_setting), (Some(false), "THREEWS_AGENT_PAY_ENABLED"));
}
