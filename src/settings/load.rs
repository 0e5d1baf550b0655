//! Reads the settings, and words their errors without quoting a secret.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use config::{Config, ConfigError, File, FileFormat};
use serde::{Deserialize, Deserializer, de};

use super::{LogFormat, Settings, environment};
use crate::{spelling, text_file};

const DEFAULT_FILE: &str = "offboard.toml";
const MAX_CONNECTIONS: u32 = 16;

impl Settings {
    /// Reads `file`, or `offboard.toml` if it is there, and then the environment.
    pub fn load(file: Option<&Path>) -> Result<Settings> {
        let path = file.unwrap_or(Path::new(DEFAULT_FILE));
        let variables = environment::variables()?;
        let has_file = file.is_some() || path.exists();
        let text = if has_file {
            text_file::read(path)?
        } else if variables.contains_key("OFFBOARD_DATABASE__URL") {
            String::new()
        } else {
            bail!("there is no {DEFAULT_FILE} here; pass --config FILE, or set OFFBOARD_DATABASE__URL");
        };
        let folder = std::path::absolute(path)?.parent().context("the settings path is not a file")?.to_owned();
        let settings = parse(&text, variables, folder).with_context(|| format!("in {}", path.display()))?;
        Ok(Settings { has_file, ..settings })
    }
}

fn parse(text: &str, variables: BTreeMap<String, String>, folder: PathBuf) -> Result<Settings> {
    // config's own syntax error would print the line, which may hold a password.
    let mut file: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
        let remedy = text_file::toml_remedy(text.lines().nth(line - 1).unwrap_or_default());
        anyhow!("line {line} is not valid TOML: {}; {remedy}", error.message())
    })?;
    environment::apply(&variables, &mut file);
    let mut settings: Settings = Config::builder()
        .add_source(File::from_str(&file.to_string(), FileFormat::Toml))
        .build()
        .and_then(Config::try_deserialize)
        .map_err(|error| anyhow!(explain(error)))?;

    ensure!(!settings.worker.poll.is_zero(), "worker.poll must be above zero");
    ensure!(!settings.worker.lock_timeout.is_zero(), "worker.lock_timeout must be above zero");
    ensure!(settings.worker.rows_per_transaction > 0, "worker.rows_per_transaction must be above zero");
    ensure!(
        settings.worker.connections.is_none_or(|connections| (1..=MAX_CONNECTIONS).contains(&connections)),
        "worker.connections must be from 1 to {MAX_CONNECTIONS}"
    );
    ensure!(settings.worker.max_wal_backlog >= ByteSize::mb(1), "worker.max_wal_backlog must be at least \"1 MB\"");
    ensure!(settings.export.as_ref().is_none_or(|export| !export.expiry.is_zero()), "export.expiry must be above zero");

    let secret_files = settings.hooks.values_mut().filter_map(|hook| hook.secret_file.as_mut());
    let always = [&mut settings.policy, &mut settings.seal.key_file];
    for path in secret_files.chain(&mut settings.database.password_file).chain(always) {
        *path = folder.join(&path);
    }
    settings.folder = folder;
    Ok(settings)
}

fn explain(error: ConfigError) -> String {
    match error {
        ConfigError::At { error, key: Some(key), .. } => format!("{key}: {}", explain(*error)),
        ConfigError::At { error, .. } => explain(*error),
        ConfigError::Type { expected, key, .. } => format!("{}: expected {expected}", key.unwrap_or_default()),
        ConfigError::Message(message) if message.starts_with("invalid type") => {
            format!(
                "expected {}",
                message.rsplit(", expected ").next().unwrap_or_default().replace("struct", "the section")
            )
        }
        ConfigError::Message(message) if message.starts_with("unknown field") => {
            let mut names = message.split('`').skip(1).step_by(2);
            let given = names.next().unwrap_or_default();
            let known = format!("the known ones are {}", names.clone().collect::<Vec<&str>>().join(", "));
            format!("unknown setting `{given}`; {}", spelling::suggest(given, names, &known))
        }
        other => other.to_string(),
    }
}

/// config would round 1.6 to 2.
pub(super) fn whole_number<'de, D: Deserializer<'de>, T: From<u32>>(deserializer: D) -> Result<T, D::Error> {
    let text = String::deserialize(deserializer)?;
    text.trim()
        .replace('_', "")
        .parse::<u32>()
        .map(T::from)
        .map_err(|_| de::Error::custom(format!("`{text}` is not a whole number from 0 to {}", u32::MAX)))
}

pub(super) fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ByteSize, D::Error> {
    let text = String::deserialize(deserializer)?;
    text.trim()
        .parse()
        .map_err(|_| de::Error::custom(format!("`{text}` is not a size; write one as \"500 MB\" or \"1.5 GB\"")))
}

pub(super) fn log_format<'de, D: Deserializer<'de>>(deserializer: D) -> Result<LogFormat, D::Error> {
    let text = String::deserialize(deserializer)?;
    text.trim().parse().map_err(|_| de::Error::custom(format!("`{text}` is not a format; write \"text\" or \"json\"")))
}

/// A port alone is refused, since it could mean this machine or the whole network.
pub(super) fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(deserializer)?;
    text.trim().to_lowercase().replace("localhost:", "127.0.0.1:").parse().map_err(|_| {
        let help = "write \"127.0.0.1:8750\" for this machine alone, or \"0.0.0.0:8750\" for every network";
        de::Error::custom(format!("`{text}` is not an IP address and a port; {help}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        parse(text, BTreeMap::new(), PathBuf::new()).unwrap_err().to_string()
    }

    #[test]
    fn a_misspelt_setting_gets_the_nearest_spelling() {
        let message = error("[database]\nurl = 'postgres://'\n[worker]\ngrase = '1s'");
        assert!(message.contains("`grase`") && message.contains("did you mean `grace`?"), "{message}");
    }

    #[test]
    fn no_error_quotes_the_password() {
        for text in [
            "[database]\nurl = postgres://u:hunter2@h/d",
            "database = 'postgres://u:hunter2@h/d'",
            "[database]\nurl = ['hunter2']",
        ] {
            assert!(!error(text).contains("hunter2"), "{}", error(text));
        }
    }

    #[test]
    fn a_word_a_number_or_an_address_is_read_as_people_type_it() {
        let text = "database.url = 'postgres://'\nlog.format = ' JSON'\nhttp.listen = 'Localhost:80'\nworker.max_per_hour = '1_000'";
        let settings = parse(text, BTreeMap::new(), PathBuf::new()).unwrap();
        assert!(matches!(settings.log.format, LogFormat::Json));
        assert_eq!(
            (settings.http.unwrap().listen.to_string(), settings.worker.max_per_hour),
            ("127.0.0.1:80".into(), 1000)
        );
        assert!(error(&text.replace("JSON", "yaml")).contains("log.format: ` yaml` is not a format"));
        assert!(error(&text.replace("'Localhost:80'", "80")).contains("127.0.0.1:8750"));
    }

    #[test]
    fn a_fraction_is_not_rounded() {
        assert!(error("[database]\nurl = 'postgres://'\n[worker]\nmax_per_hour = 1.6").contains("whole number"));
    }

    #[test]
    fn a_variable_finds_a_name_whatever_its_case_and_punctuation() {
        let text = "database.url = 'postgres://'\nhooks.Billing.url = 'a'\nstores.'s.one'.url = 'a'";
        for names in [["HOOKS__BILLING", "STORES__S_ONE"], ["HOOKS__Billing", "stores__s.one"]] {
            let variables = [names[0], names[1], "HOOKS__Crm", "HOOKS__SEARCH"]
                .map(|name| (format!("OFFBOARD_{name}__URL"), "b".to_owned()));
            let settings = parse(text, variables.into(), PathBuf::new()).unwrap();
            assert_eq!(settings.hooks.keys().collect::<Vec<_>>(), ["Billing", "Crm", "search"]);
            assert_eq!((settings.hooks["Billing"].url.expose(), settings.stores["s.one"].url.as_str()), ("b", "b"));
        }
    }

    #[test]
    fn the_environment_overrides_the_file() {
        let variables = BTreeMap::from([("OFFBOARD_WORKER__MAX_PER_HOUR".to_owned(), "3".to_owned())]);
        let settings =
            parse("[database]\nurl = 'postgres://'\n[worker]\nmax_per_hour = 9", variables, "/etc".into()).unwrap();
        assert_eq!((settings.worker.max_per_hour, settings.policy), (3, "/etc/policy.toml".into()));
    }
}
